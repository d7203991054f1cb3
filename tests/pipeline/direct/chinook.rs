//! A music shop, Chinook or a generated one, mirrored while another process writes, through kills and restores.

use std::fs;
use std::time::Duration;

use fastrand::Rng;
use schema_tests::foreign::Foreign;

use super::*;
use crate::support::scale;

const SOURCE: &str = "edge/app.db";

/// The tables and columns that the writer uses.
const GENERATED: &str = "
    CREATE TABLE Artist (ArtistId INTEGER PRIMARY KEY, Name TEXT);
    CREATE TABLE Track (TrackId INTEGER PRIMARY KEY, Name TEXT, UnitPrice NUMERIC);
    CREATE TABLE PlaylistTrack (PlaylistId INTEGER NOT NULL, TrackId INTEGER NOT NULL, PRIMARY KEY (PlaylistId, TrackId));
    WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3500) INSERT INTO Track SELECT i, 'Track ' || i, 0.99 FROM n;
    INSERT INTO Artist SELECT TrackId, Name FROM Track LIMIT 275;
    INSERT INTO PlaylistTrack SELECT ArtistId, TrackId FROM Track, Artist WHERE ArtistId <= 2";

fn generate(site: &Site) {
    site.sql(SOURCE, GENERATED);
}

fn copy_chinook(site: &Site) {
    let chinook =
        std::env::var_os("CHINOOK_DB").expect("set CHINOOK_DB to the path of Chinook's SQLite file");
    fs::write(site.path(SOURCE), fs::read(chinook).unwrap()).unwrap();
}

struct Edge {
    site: Site,
    rng: Rng,
}

impl Edge {
    fn new(make_source: fn(&Site), journal_mode: &str) -> Self {
        let site = Site::new();
        fs::create_dir(site.path("edge")).unwrap();
        make_source(&site);
        site.sql(SOURCE, &format!("PRAGMA journal_mode = {journal_mode}"));
        site.ok(&["enable", SOURCE]);
        Self { site, rng: Rng::with_seed(journal_mode.len() as u64) }
    }

    fn write(&self, rng: &mut Rng, writer: &mut Foreign) {
        let (id, other) = (rng.u32(1..3500), rng.u32(1..20));
        let sql = match rng.u8(..6) {
            0 => format!(
                "UPDATE Track SET UnitPrice = UnitPrice + 0.1 WHERE TrackId BETWEEN {id} AND {id} + {other}"
            ),
            1 => format!("INSERT INTO Artist (Name) VALUES ('Ärtist {id}')"),
            2 => format!("DELETE FROM PlaylistTrack WHERE TrackId = {id}"),
            3 => format!("REPLACE INTO PlaylistTrack VALUES ({other}, {id})"),
            4 => format!("UPDATE OR REPLACE Artist SET ArtistId = {other} WHERE ArtistId = {id} % 300"),
            _ => format!("BEGIN IMMEDIATE; DELETE FROM Track WHERE TrackId = {id}; ROLLBACK"),
        };
        writer.run(&self.site.path(SOURCE), &sql);
    }

    /// Kills agents at random moments while the writer runs.
    fn churn(&mut self, kills: usize) {
        let (mut timing, mut rng, mut writer) = (self.rng.fork(), self.rng.fork(), Foreign::system());
        std::thread::scope(|scope| {
            let killer = scope.spawn(|| {
                for _ in 0..kills {
                    let mut agent = self.site.spawn(&words(&AGENT.replace("app.db", SOURCE)));
                    std::thread::sleep(Duration::from_millis(timing.u64(..600)));
                    assert_eq!(agent.child.try_wait().unwrap(), None, "the agent ended by itself");
                }
            });
            while !killer.is_finished() {
                self.write(&mut rng, &mut writer);
                std::thread::sleep(Duration::from_millis(10));
            }
        });
    }

    fn head(&self) -> i64 {
        number(&self.site, SOURCE, "SELECT max(seq) FROM _cdc_log")
    }

    /// Has `restore` put an older source back, and writes it past the old position before any agent sees it.
    fn rewind(&mut self, restore: impl FnOnce(&Site)) {
        let (old_head, mut rng, mut writer) = (self.head(), self.rng.fork(), Foreign::system());
        restore(&self.site);
        assert!(self.head() < old_head);
        while self.head() <= old_head {
            (0..20).for_each(|_| self.write(&mut rng, &mut writer));
        }
        assert_has(&self.site.fails(&words(&(AGENT.replace("app.db", SOURCE) + " --once"))), "is held");
        self.site.ok(&words(ACCEPT));
    }

    #[track_caller]
    fn check(&self) {
        self.site.ok(&words(&(AGENT.replace("app.db", SOURCE) + " --once")));
        assert_eq!(self.site.mirrors(SOURCE, "edge", "central.db"), Ok(()));
        self.site.ok(&words(&VERIFY.replace("app.db", SOURCE)));
    }
}

fn copy_folder(site: &Site, from: &str, to: &str) {
    fs::create_dir(site.path(to)).unwrap();
    for entry in fs::read_dir(site.path(from)).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), site.path(to).join(entry.file_name())).unwrap();
    }
}

fn survive(mut edge: Edge) {
    let kills = scale(4, 60);
    edge.churn(2 * kills);
    edge.check();

    back_up(&edge.site, SOURCE, "backup.db");
    edge.churn(kills);
    // With the side files that a killed agent leaves.
    copy_folder(&edge.site, "edge", "folder-backup");
    edge.churn(kills);
    edge.check();

    edge.rewind(|site| {
        fs::remove_dir_all(site.path("edge")).unwrap();
        copy_folder(site, "folder-backup", "edge");
    });
    edge.churn(kills);
    edge.check();

    edge.rewind(|site| fs::rename(site.path("backup.db"), site.path(SOURCE)).unwrap());
    edge.check();

    edge.site.sql("central.db", "UPDATE Track SET Name = upper(Name) || '!' WHERE TrackId = 1234");
    let verify = VERIFY.replace("app.db", SOURCE);
    assert_has(&edge.site.fails(&words(&verify)), "Track: DIFFERENT in at least 1 row");
    edge.site.ok(&words(&(verify + " --repair")));
    assert_eq!(edge.site.mirrors(SOURCE, "edge", "central.db"), Ok(()));
}

#[test]
fn a_generated_database_with_a_write_ahead_log() {
    survive(Edge::new(generate, "WAL"));
}

#[test]
fn a_generated_database_with_a_rollback_journal() {
    survive(Edge::new(generate, "DELETE"));
}

#[test]
#[ignore = "needs CHINOOK_DB; `./x test` then runs it"]
fn real_chinook_with_a_write_ahead_log() {
    survive(Edge::new(copy_chinook, "WAL"));
}

#[test]
#[ignore = "needs CHINOOK_DB; `./x test` then runs it"]
fn real_chinook_with_a_rollback_journal() {
    survive(Edge::new(copy_chinook, "DELETE"));
}

//! The source is replaced under a running agent.

use std::process::Command;

use super::*;

#[test]
fn a_killed_write_to_a_file_that_was_moved_into_place_is_rolled_back() {
    const KILLED: &str = "import os, sqlite3, time
os.rename('copy.db', 'app.db')
db = sqlite3.connect('app.db', timeout=60)
db.execute('PRAGMA cache_size = 10')
db.execute('UPDATE notes SET extra = ?', ['uncommitted'])
time.sleep(0.3)
os.kill(os.getpid(), 9)";
    let site = captured_in("delete");
    let agent = idle_agent(&site, "--replace");
    site.sql("app.db", &more_notes(5000));
    receives(&site, 5003);
    // The first round finds the agent with the old file open, and the second idle.
    for _ in 0..2 {
        fs::copy(site.path("app.db"), site.path("copy.db")).unwrap();
        let status =
            Command::new("python3").args(["-c", KILLED]).current_dir(site.path("")).status().unwrap();
        assert_eq!(status.code(), None);
        let_idle(&agent);
        assert_eq!(number(&site, "app.db", "SELECT count(*) FROM notes WHERE extra = 'uncommitted'"), 0);
    }
    site.sql("app.db", &more_notes(1));
    converges(&site);
}

/// Another captured database, with other columns and other rows but the same schema version.
fn another(site: &Site, journal_mode: &str) {
    let schema = "CREATE TABLE notes (id INTEGER PRIMARY KEY, title); INSERT INTO notes VALUES (7, 'seven')";
    site.sql("other.db", &format!("PRAGMA journal_mode = {journal_mode}; {schema}"));
    site.ok(&words("enable other.db"));
    let [ours, theirs] = ["app.db", "other.db"].map(|db| number(site, db, "PRAGMA schema_version"));
    assert_eq!(ours, theirs);
}

#[test]
fn another_database_copied_over_the_source_is_noticed() {
    for journal_mode in JOURNAL_MODES {
        let site = captured_in(journal_mode);
        another(&site, journal_mode);
        let _agent = idle_agent(&site, "--replace");
        fs::copy(site.path("other.db"), site.path("app.db")).unwrap();
        receives(&site, 1);
        converges(&site);
    }
}

#[test]
fn a_database_with_no_capture_copied_over_the_source_gets_its_policy() {
    for journal_mode in JOURNAL_MODES {
        let site = captured_in(journal_mode);
        site.sql("other.db", &format!("PRAGMA journal_mode = {journal_mode}; {NOTES}; {}", more_notes(2)));
        let mut agent = idle_agent(&site, "--replace");
        fs::copy(site.path("other.db"), site.path("app.db")).unwrap();
        eventually(|| {
            let policy = site.command(&words("policy app.db")).output().unwrap();
            let triggers =
                rows(&connect(&site.path("app.db")), "SELECT 1 FROM sqlite_master WHERE type = 'trigger'")?;
            ensure(
                policy.stdout.starts_with(br#"ship = ["*"]"#) && !triggers.is_empty(),
                "it is not captured",
            )
        });
        let_idle(&agent);
        assert_eq!(agent.child.try_wait().unwrap(), None);
    }
}

#[test]
fn a_source_replaced_at_any_moment_is_followed() {
    let mut random = fastrand::Rng::with_seed(7);
    for journal_mode in JOURNAL_MODES {
        let site = captured_in(journal_mode);
        fs::copy(site.path("app.db"), site.path("backup.db")).unwrap();
        let mut agent = idle_agent(&site, "--replace");
        for round in 0..crate::support::scale(6, 100) {
            site.sql("backup.db", &more_notes(random.u32(1..50)));
            fs::copy(site.path("backup.db"), site.path("next.db")).unwrap();
            site.sql("app.db", &more_notes(random.u32(1..50)));
            std::thread::sleep(Duration::from_millis(random.u64(..300)));
            fs::rename(site.path("next.db"), site.path("app.db")).unwrap();
            let wanted = rows(&connect(&site.path("backup.db")), "SELECT id, body FROM notes").unwrap();
            eventually(|| {
                let found = rows(&connect(&site.path("central.db")), "SELECT id, body FROM notes")?;
                ensure(found == wanted, format_args!("{journal_mode}, round {round}: the sink differs"))
            });
            assert_eq!(rows(&connect(&site.path("app.db")), "SELECT id, body FROM notes").unwrap(), wanted);
        }
        assert!(agent.terminate().success());
    }
}

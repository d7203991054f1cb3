//! The delivery rules under duplicates, reordering, kills, lost logs and brokers, restores and strangers.
//!
//! Everything but the broker is the real code: triggers, agent, frames, consumer and SQLite sink. Every run checks
//! that no delivered row is erased without an accept, that no healthy node is held, and that the sink ends equal.

mod broker;
mod restored_sink;
mod source;

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use fastrand::Rng;
use schema_cdc::capture::{self, Capture, Selection};
use schema_cdc::relay::{Agent, Consumer, Control, Destination, Receiver};
use schema_cdc::sink::SqliteSink;
use schema_cdc::{Failure, Outcome};
use schema_core::changes::Log;

use self::broker::{Broker, Publisher, Queue, killed};
use self::source::{BusyLog, SCHEMA};
use crate::support::{Site, connect, ensure, rows, scale};

const NODE: &str = "node";

/// A delivery rule to leave out, to show that the simulation would notice.
#[derive(Clone, Copy, PartialEq, Debug)]
enum Without {
    Nothing,
    Floors,
    Tombstones,
    Fingerprints,
    Histories,
}

/// What the file under the node's name is.
#[derive(Clone, Copy, PartialEq, Debug)]
enum Database {
    Healthy,
    /// A backup whose cursor is the newest that the destination knows of. Only the log and the mark tell it from the
    /// node, so neither is lost while it is there.
    RecentBackup,
    Other,
}

type Checked = Result<(), String>;

struct World {
    site: Site,
    rng: Rng,
    without: Without,
    /// With none, the agent writes straight to the sink.
    broker: Option<Broker>,
    database: Database,
    /// What the backup would be, if it were restored now.
    backup: Database,
    is_mark_lost: bool,
    /// The ledger's rows that have reached the sink, and that no accept has given up.
    protected: BTreeSet<String>,
    holds: usize,
    /// What has happened, for the message of a failure.
    story: Vec<String>,
}

impl World {
    fn new(seed: u64, without: Without) -> Self {
        let mut world = Self {
            site: Site::in_memory(),
            rng: Rng::with_seed(seed),
            without,
            broker: (!seed.is_multiple_of(4)).then(Broker::default),
            database: Database::Healthy,
            backup: Database::RecentBackup,
            is_mark_lost: false,
            protected: BTreeSet::new(),
            holds: 0,
            story: Vec::new(),
        };
        world.make_anew();
        world.copy("app.db", "image.db");
        world.copy("app.db", "backup.db");
        drop(world.receiver());
        world
    }

    fn choose(&mut self, what: &str, among: u8) -> u8 {
        let choice = self.rng.u8(..among);
        self.story.push(format!("{what} {choice}"));
        choice
    }

    fn make_anew(&mut self) {
        let _ = fs::remove_file(self.site.path("app.db"));
        self.site.sql("app.db", &format!("{SCHEMA}; INSERT INTO ledger VALUES ({})", self.rng.i64(..)));
        capture::enable(self.site.path("app.db"), &Selection::default()).unwrap();
    }

    fn copy(&self, from: &str, to: &str) {
        fs::copy(self.site.path(from), self.site.path(to)).unwrap();
    }

    fn log(&self) -> Capture {
        Capture::open(self.site.path("app.db")).unwrap()
    }

    fn receiver(&self) -> Receiver {
        Receiver::new(Box::new(SqliteSink::open(self.site.path("sink.db"), true).unwrap()))
    }

    fn write(&mut self, most: u8) {
        (0..self.rng.u8(1..=most)).for_each(|_| source::write(&self.site.path("app.db"), &mut self.rng));
    }

    fn ledger(&self, db: &str) -> BTreeSet<String> {
        rows(&connect(&self.site.path(db)), "SELECT id FROM ledger").unwrap_or_default().into_iter().collect()
    }

    /// With `is_rough`, the application writes meanwhile and the agent may die.
    fn run_agent(&mut self, is_rough: bool) -> Outcome {
        self.story.push("agent".into());
        let (path, without) = (self.site.path("app.db"), self.without);
        let log = BusyLog { log: self.log(), path, rng: self.rng.fork(), is_busy: is_rough, without };
        let destination: Box<dyn Destination> = match &self.broker {
            Some(broker) => Box::new(Publisher::new(broker, is_rough.then(|| self.rng.fork()), without)),
            None => Box::new(self.receiver()),
        };
        Agent::new(log, NODE, "cursor", destination)?.audit(None).run(&Control::once(Duration::from_secs(5)))
    }

    fn run_consumer(&mut self, life: usize) -> Outcome {
        let Some(broker) = self.broker.clone() else { return Ok(()) };
        self.story.push("consumer".into());
        let (sink, without) = (self.site.path("sink.db"), self.without);
        let after_each_batch = Box::new(move || {
            if without == Without::Tombstones {
                connect(&sink).execute_batch("DELETE FROM _sink_tombstones").unwrap();
            }
        });
        let queue = Queue { broker, rng: self.rng.fork(), life, taken: Vec::new(), after_each_batch };
        Consumer::new(Box::new(queue), self.receiver()).run(&Control::once(Duration::ZERO))
    }

    fn check(&mut self, outcome: &Outcome) -> Checked {
        self.story.push(format!("{outcome:?}"));
        let delivered = self.ledger("sink.db");
        ensure(
            self.protected.is_subset(&delivered),
            "a delivered row was erased, and nobody had accepted that",
        )?;
        self.protected = delivered;
        let is_held = matches!(outcome, Err(Failure::Held(..)));
        ensure(!is_held || self.database != Database::Healthy, format_args!("it is healthy: {outcome:?}"))
    }

    /// Runs both ends with no faults until the sink is equal, and accepts the database if it is held.
    fn settle(&mut self) -> Checked {
        for _ in 0..6 {
            let sent = self.run_agent(false);
            self.check(&sent)?;
            let applied = self.run_consumer(usize::MAX);
            self.check(&applied)?;
            if matches!(sent, Err(Failure::Held(..))) {
                self.holds += 1;
                ensure(self.receiver().accept_node(NODE).unwrap().is_some(), "the sink shows no hold")?;
                // The first run passes the accept on, and may still report a gap in what was sent before.
                let _ = self.run_consumer(usize::MAX);
                self.run_agent(false).map_err(|failure| format!("once accepted: {failure}"))?;
                // A sink that never heard of the history that is replaced needs an accept of its own.
                if let Err(failure) = self.run_consumer(usize::MAX) {
                    ensure(self.is_mark_lost, format_args!("once accepted: {failure}"))?;
                }
                self.protected = &self.protected & &self.ledger("app.db");
                // Restoring it would take the accept back.
                let _ = fs::remove_file(self.site.path("sink-backup.db"));
            } else if sent.is_ok() && applied.is_ok() {
                self.database = Database::Healthy;
                self.is_mark_lost = false;
                return self.site.mirrors("app.db", NODE, "sink.db");
            }
        }
        Err("it does not settle".into())
    }

    /// What may happen to a healthy node.
    fn mishap(&mut self) {
        let path = self.site.path("app.db");
        match self.choose("mishap", 8) {
            0 | 1 => source::drift(&path, &mut self.rng),
            2 => self.log().resnapshot(&["t".into()]).unwrap(),
            _ if self.database == Database::RecentBackup => {}
            3 => self.log().truncate(u64::MAX).unwrap(),
            4 => self.site.sql("app.db", "DELETE FROM _cdc_log"),
            5 => {
                // The copy beside the file vouches for a backup that no reader has seen.
                self.log().head().unwrap();
                source::drop_our_objects(&path);
                self.log().head().unwrap();
            }
            _ => {
                self.broker.iter().for_each(|broker| *broker.lock() = broker::Queues::default());
                self.is_mark_lost = self.broker.is_some();
            }
        }
    }

    /// Puts another file under the node's name. It is written past the mark before any agent sees it.
    fn replace_database(&mut self) -> Checked {
        self.database = Database::Other;
        match self.choose("replacement", 6) {
            0 => self.make_anew(),
            1 => self.copy("image.db", "app.db"),
            2 => {
                self.site
                    .sql("app.db", &format!("DROP TABLE t; DROP TABLE keyless; DROP TABLE ledger; DROP TABLE IF EXISTS passing; {SCHEMA}"));
                self.settle()?;
                self.site.sql("app.db", &format!("INSERT INTO ledger VALUES ({})", self.rng.i64(..)));
            }
            _ if self.backup == Database::RecentBackup && self.is_mark_lost => self.make_anew(),
            _ => {
                self.copy("backup.db", "app.db");
                self.database = self.backup;
            }
        }
        self.write(30);
        Ok(())
    }

    fn step(&mut self) -> Checked {
        let is_healthy = self.database == Database::Healthy;
        let outcome = match self.choose("step", 24) {
            0..=5 => {
                self.write(5);
                Ok(())
            }
            6..=10 => self.run_agent(true),
            11..=13 => {
                let life = self.rng.usize(..8);
                let outcome = self.run_consumer(life);
                // A consumer also fails on a gap, which the next run of the agent mends.
                return self.check(&outcome);
            }
            14..=17 => {
                self.mishap();
                Ok(())
            }
            18 if is_healthy => {
                self.copy("app.db", "backup.db");
                self.backup = Database::RecentBackup;
                Ok(())
            }
            19 | 20 if is_healthy => return self.replace_database(),
            21 if is_healthy => {
                self.back_up_or_restore_sink();
                Ok(())
            }
            _ => {
                self.write(1);
                self.site.sql("app.db", &format!("INSERT INTO ledger VALUES ({})", self.rng.i64(..)));
                self.settle()?;
                self.backup = Database::Other;
                Ok(())
            }
        };
        let is_expected = matches!(outcome, Ok(()) | Err(Failure::Held(..))) || outcome == Err(killed());
        ensure(is_expected, format_args!("{outcome:?}"))?;
        self.check(&outcome)
    }

    fn back_up_or_restore_sink(&mut self) {
        if !self.site.path("sink-backup.db").exists() {
            return self.copy("sink.db", "sink-backup.db");
        }
        self.copy("sink-backup.db", "sink.db");
        self.protected = self.ledger("sink.db");
        // The sink now knows only of an older cursor.
        self.backup = Database::RecentBackup;
    }
}

/// Returns how often the node was held.
fn simulate(seed: u64, without: Without) -> Result<usize, String> {
    let mut world = World::new(seed, without);
    let ended = (0..40).try_for_each(|_| world.step()).and_then(|()| world.settle());
    ended.map(|()| world.holds).map_err(|why| format!("{why}, after: {}", world.story.join("; ")))
}

#[test]
fn a_sink_ends_equal_and_loses_no_row_without_an_accept() {
    let seeds = scale(80, 3000);
    let run = |seed| simulate(seed, Without::Nothing).unwrap_or_else(|why| panic!("seed {seed}, {why}"));
    let holds: usize = (0..seeds).map(run).sum();
    assert!(holds as u64 > seeds / 2, "only {holds} holds were met");
}

#[test]
fn each_rule_is_needed() {
    for without in [Without::Floors, Without::Tombstones, Without::Fingerprints, Without::Histories] {
        assert!((0..400).any(|seed| simulate(seed, without).is_err()), "no run diverged without {without:?}");
    }
}

//! A SQLite sink that is restored from an older backup between any two steps of a running agent.

use std::path::{Path, PathBuf};
use std::time::Duration;

use fastrand::Rng;
use rusqlite::backup::{Backup, StepResult};
use schema_cdc::Outcome;
use schema_cdc::capture::{self, Capture, Selection};
use schema_cdc::relay::{Agent, Control, Receiver};
use schema_cdc::sink::{Position, Records, Refusal, Row, Sink, SqliteSink};

use crate::support::{Site, connect, scale};

/// Before each call, an operator may back the sink up or restore it.
struct Tended {
    sink: SqliteSink,
    path: PathBuf,
    backup: PathBuf,
    rng: Rng,
    restores_left: u8,
}

impl Tended {
    fn after_a_chance_to_restore(&mut self) -> &mut SqliteSink {
        match self.rng.u8(..12) {
            0 => _ = copy(&self.path, &self.backup),
            1 if self.restores_left > 0 && self.backup.exists() => {
                self.restores_left -= u8::from(copy(&self.backup, &self.path));
            }
            _ => {}
        }
        &mut self.sink
    }
}

/// Does as `.backup` and `.restore` do. Returns `false` if the target is in a transaction.
fn copy(from: &Path, to: &Path) -> bool {
    let (from, mut to) = (connect(from), connect(to));
    to.busy_timeout(Duration::ZERO).unwrap();
    Backup::new(&from, &mut to).unwrap().step(-1).unwrap() == StepResult::Done
}

impl Sink for Tended {
    fn apply(&mut self, node: &str, rows: &[Row]) -> Outcome<Vec<Refusal>> {
        self.after_a_chance_to_restore().apply(node, rows)
    }
    fn keep(&mut self, node: &str, rows: &[Row]) -> Outcome {
        self.after_a_chance_to_restore().keep(node, rows)
    }
    fn raise_floor(&mut self, node: &str, table: Option<&str>, floor: Position) -> Outcome {
        self.after_a_chance_to_restore().raise_floor(node, table, floor)
    }
    fn commit(&mut self) -> Outcome {
        self.after_a_chance_to_restore().commit()
    }
    fn records(&mut self) -> &mut dyn Records {
        self.after_a_chance_to_restore().records()
    }
}

#[test]
fn a_sink_ends_equal_whenever_it_is_restored() {
    for seed in 0..scale(12, 300) {
        let site = Site::in_memory();
        site.sql("app.db", "CREATE TABLE t (id INTEGER PRIMARY KEY)");
        capture::enable(site.path("app.db"), &Selection::default()).unwrap();
        let sink = Tended {
            sink: SqliteSink::open(site.path("central.db"), true).unwrap(),
            path: site.path("central.db"),
            backup: site.path("backup.db"),
            rng: Rng::with_seed(seed),
            restores_left: 3,
        };
        let log = || Capture::open(site.path("app.db")).unwrap();
        let agent =
            |sink| Agent::new(log(), "edge", "central", Box::new(Receiver::new(sink))).unwrap().audit(None);
        let (mut tended, once) = (agent(Box::new(sink)), Control::once(Duration::from_mins(1)));
        for _ in 0..8 {
            site.sql("app.db", "INSERT INTO t DEFAULT VALUES");
            tended.run(&once).unwrap();
        }
        drop(tended);
        agent(Box::new(SqliteSink::open(site.path("central.db"), false).unwrap())).run(&once).unwrap();
        assert_eq!(site.mirrors("app.db", "edge", "central.db"), Ok(()), "seed {seed}");
    }
}

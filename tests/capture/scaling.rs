//! Work grows in step with the backlog. It is counted in allocations and SQLite's steps, which unlike time are steady.

use rusqlite::{Connection, StatementStatus};
use schema_tests::allocations::{Counting, allocations};

use crate::app::{TABLE, app};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Each collides once with every row of a table that holds `n`.
const LOADS: [&str; 4] = [
    "INSERT INTO t (u, v) SELECT i, 0 FROM n WHERE 1 ON CONFLICT (u) DO UPDATE SET v = 1",
    "INSERT OR IGNORE INTO t (u, v) SELECT i, 0 FROM n",
    "REPLACE INTO t (u, v) SELECT i, 0 FROM n",
    "UPDATE OR REPLACE t SET u = 1",
];

fn schema(rows: u32) -> String {
    format!(
        "{TABLE} CREATE VIEW n AS WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows}) SELECT i FROM n;
         INSERT INTO t SELECT i, i, i FROM n; CREATE UNIQUE INDEX computed ON t (lower(u)) WHERE u IS NOT NULL"
    )
}

#[test]
fn a_write_finds_its_row_by_index_under_every_kind_of_key() {
    for key in ["k INT", "k TEXT", "k", "k TEXT COLLATE NOCASE"] {
        for end in ["", "WITHOUT ROWID"] {
            let [small, large] = [50, 500].map(|rows| {
                let table = format!("CREATE TABLE w ({key}, j INT, u UNIQUE, PRIMARY KEY (k, j)) {end}");
                let app = app(&format!("{}; {table}; INSERT INTO w SELECT i, 0, i FROM n", schema(rows)));
                app.enable(&["w"], &[]).unwrap();
                let connection = Connection::open(&app.path).unwrap();
                [
                    "REPLACE INTO w VALUES (1, 0, 2)",
                    "UPDATE w SET k = 0 WHERE u = 3",
                    "DELETE FROM w WHERE u = 4",
                ]
                .map(|write| steps(&connection, write))
            });
            assert_eq!(small, large, "{key} {end}");
        }
    }
}

fn steps(connection: &Connection, write: &str) -> u64 {
    let mut write = connection.prepare(write).unwrap();
    write.execute([]).unwrap();
    write.get_status(StatementStatus::VmStep).try_into().unwrap()
}

#[test]
fn reading_and_writing_are_linear() {
    for load in LOADS {
        let [small, large] = [250, 1000].map(|rows| {
            let mut app = app(&schema(rows));
            let mut mirror = app.capture();
            let steps = steps(&Connection::open(&app.path).unwrap(), load);
            // A row that is absent makes the reader look ahead.
            app.run("DELETE FROM t WHERE id % 2");
            let (allocations, _) = allocations(|| mirror.drain(5));
            assert_eq!(mirror.difference(), None);
            [allocations, steps]
        });
        assert!((0..2).all(|at| large[at] < 5 * small[at]), "{load}: {small:?} grew to {large:?}");
    }
}

//! What each kind of statement logs, and what the application sees of it.

use schema_cdc::capture::Capture;
use schema_core::changes::{Cursor, Log};

use crate::app::{TABLE, apps, assert_replays, show};

#[track_caller]
fn assert_logs(schema: &str, writes: &str, expected: &[&str]) {
    for mut app in apps(schema) {
        let mut mirror = app.capture();
        app.run(writes);
        assert_eq!(show(&mirror.check(100)), expected);
    }
}

#[test]
fn a_changed_key_is_a_delete_and_a_create() {
    assert_logs(
        &format!(
            "{TABLE} CREATE TABLE w (a, b, PRIMARY KEY (b, a)) WITHOUT ROWID; INSERT INTO t VALUES (1, 0, 0); INSERT INTO w VALUES (1, 1)"
        ),
        "UPDATE t SET id = 2; UPDATE t SET rowid = 3; UPDATE t SET id = id; UPDATE w SET a = 2",
        &[
            "d t (1, 0, 0)",
            "c t (2, 0, 0)",
            "d t (2, 0, 0)",
            "c t (3, 0, 0)",
            "u t (3, 0, 0)",
            "d w (1, 1)",
            "c w (2, 1)",
        ],
    );
}

#[test]
fn emptying_a_table_logs_each_row_and_cascades_come_first() {
    assert_logs(
        &format!(
            "PRAGMA foreign_keys = ON; {TABLE} CREATE TABLE child (p REFERENCES t ON DELETE CASCADE);
             INSERT INTO t VALUES (1, 1, 0), (2, 2, 0); INSERT INTO child VALUES (1), (2)"
        ),
        "REPLACE INTO t VALUES (1, 1, 1); DELETE FROM t",
        &["d child 1", "c t (1, 1, 1)", "d t (1, 1, 1)", "d child 2", "d t (2, 2, 0)"],
    );
}

#[test]
fn the_outer_conflict_clause_never_reaches_the_outbox() {
    assert_logs(
        "CREATE TABLE t (v)",
        "INSERT OR IGNORE INTO t VALUES (NULL); INSERT OR REPLACE INTO t VALUES (NULL); INSERT OR FAIL INTO t VALUES (NULL);
         INSERT OR ABORT INTO t VALUES (NULL); INSERT OR ROLLBACK INTO t VALUES (NULL)",
        &["c t NULL"; 5],
    );
}

#[test]
fn only_committed_writes_are_logged() {
    for mut app in apps(&format!("PRAGMA journal_mode = WAL; {TABLE}")) {
        let mut mirror = app.capture();
        app.run("BEGIN; INSERT INTO t VALUES (1, 1, 0); ROLLBACK; BEGIN; INSERT INTO t VALUES (2, 2, 0)");
        assert_eq!(mirror.read(10), []);
        app.run("SAVEPOINT s; INSERT INTO t VALUES (3, 3, 0); ROLLBACK TO s; COMMIT");
        app.try_run("INSERT INTO t VALUES (4, 4, 0), (5, 2, 0)").unwrap_err();
        app.try_run("INSERT OR FAIL INTO t VALUES (6, 6, 0), (7, 2, 0)").unwrap_err();
        assert_eq!(show(&mirror.check(10)), ["c t (2, 2, 0)", "c t (6, 6, 0)"]);
    }
}

#[test]
fn only_total_changes_shows_the_triggers() {
    for mut app in apps(TABLE) {
        app.capture();
        let counts =
            "INSERT INTO t VALUES (100, 0, 0); SELECT last_insert_rowid(), changes(), total_changes()";
        assert_eq!(app.run(counts), "100|1|2");
    }
}

#[test]
fn positions_are_not_reused_after_a_prune() {
    for mut app in apps("CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, u UNIQUE)") {
        app.capture();
        let open = || Capture::open(&app.path).unwrap();
        let (mut cursor, mut log) = (Cursor::open(open(), "reader").unwrap(), open());
        while !cursor.read(10).unwrap().is_empty() {}
        for round in 1..4 {
            let before = log.head().unwrap().position;
            app.try_run(&format!(
                "DELETE FROM sqlite_sequence; INSERT OR FAIL INTO t (u) VALUES ({round}), (1)"
            ))
            .unwrap_err();
            assert_eq!(show(&cursor.read(10).unwrap()), [format!("c t ({round}, {round})")]);
            cursor.commit().unwrap();
            assert!(log.head().unwrap().position > before);
            assert_eq!(app.run("SELECT count(*) FROM _cdc_log"), "1");
        }
    }
}

#[test]
fn the_applications_triggers_leave_no_stale_row() {
    let bodies = [
        "UPDATE t SET v = 'touched' WHERE id = NEW.id",
        "UPDATE t SET id = id + 100 WHERE id = NEW.id",
        "DELETE FROM t WHERE id = NEW.id",
    ];
    let mut cases = Vec::new();
    for event in ["INSERT", "UPDATE OF u"] {
        let writes =
            "INSERT INTO t VALUES (1, 'a', 0); UPDATE t SET u = 'c' WHERE id = 2; DELETE FROM t WHERE id = 3";
        let schema = format!("{TABLE} INSERT INTO t VALUES (2, 'b', 0), (3, 'x', 0);");
        let trigger = |kind, body| format!("CREATE {kind} TRIGGER app AFTER {event} ON t BEGIN {body}; END;");
        for body in bodies {
            cases.push((schema.clone() + &trigger("", body), writes.to_owned()));
            // A temporary trigger fires before ours.
            cases.push((schema.clone(), trigger("TEMP", body) + writes));
        }
        cases.push((schema + &trigger("", "SELECT RAISE(IGNORE)"), writes.to_owned()));
    }
    assert_replays(&cases);
}

#[test]
fn a_newer_trigger_that_suppresses_ours_is_healed() {
    for mut app in apps(TABLE) {
        let mut mirror = app.capture();
        app.run("CREATE TRIGGER app AFTER INSERT ON t BEGIN SELECT RAISE(IGNORE); END; INSERT INTO t VALUES (1, 1, 1)");
        assert_eq!(show(&mirror.check(10)), ["begin t", "r t (1, 1, 1)", "end"]);
        app.run("INSERT INTO t VALUES (2, 2, 2)");
        assert_eq!(show(&mirror.check(10)), ["c t (2, 2, 2)"]);
    }
}

#[test]
fn what_no_trigger_sees_is_announced_and_mended_by_a_snapshot() {
    for (cause, extra) in [
        ("index `i`", "CREATE UNIQUE INDEX i ON t (id % 2)"),
        (
            "trigger `app`",
            "CREATE TRIGGER app BEFORE INSERT ON t BEGIN UPDATE t SET u = NEW.u WHERE id = 1; END",
        ),
    ] {
        for mut app in apps(&format!("{TABLE} INSERT INTO t VALUES (1, 1, 0), (2, 2, 0); {extra}")) {
            let warnings = app.enable(&[], &[]).unwrap().warnings;
            assert!(matches!(&warnings[..], [only] if only.contains(cause)), "{warnings:?}");
            let mut mirror = app.mirror();
            app.run("REPLACE INTO t (u) VALUES (3), (4)");
            mirror.drain(10);
            assert_ne!(mirror.difference(), None);
            mirror.feed.log().resnapshot(&["t".into()]).unwrap();
            mirror.check(10);
        }
    }
}

#[test]
fn an_attached_file_logs_in_its_own_outbox() {
    for mut app in apps(TABLE) {
        let mut mirror = app.capture();
        let attach =
            format!("{TABLE} ATTACH '{}' AS other; INSERT INTO other.t VALUES (1, 1, 1)", app.path.display());
        app.writer.run(":memory:".as_ref(), &attach);
        assert_eq!(show(&mirror.check(10)), ["c t (1, 1, 1)"]);
    }
}

#[test]
fn the_documented_statements_fail_until_the_documented_step() {
    for mut app in apps(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v); CREATE UNIQUE INDEX i ON t (json_extract(v, '$.k'))",
    ) {
        let mut mirror = app.capture();
        app.run("INSERT INTO t VALUES (1, '{}'); DROP INDEX i");
        assert!(app.try_run("INSERT INTO t VALUES (2, 'oops')").unwrap_err().contains("JSON"));
        mirror.check(10);
        app.run("INSERT INTO t VALUES (2, 'oops'); DROP TABLE _cdc_log");
        assert!(app.try_run("DELETE FROM t").unwrap_err().contains("_cdc_log"));
        mirror.check(10);
        app.run("SELECT * FROM t; DELETE FROM t");
        assert_eq!(mirror.check(10).len(), 2);
    }
}

//! Enabling, inspecting and disabling capture, on good files and bad.

use std::fs;
use std::time::Duration;

use schema_cdc::capture::{self, Capture, Report, Selection};
use schema_core::Error;
use schema_core::changes::{Cursor, Log};

use crate::app::{App, Mirror, TABLE, app, show};

fn tables(report: &Report) -> Vec<&str> {
    report.tables.iter().map(|layout| &*layout.table).collect()
}

fn schema(app: &mut App) -> String {
    app.run("SELECT * FROM sqlite_master")
}

#[test]
fn enabling_again_and_idle_reading_write_nothing() {
    let app = app(TABLE);
    assert!(!capture::inspect(&app.path).unwrap().1);
    app.enable(&["T"], &["t.V"]).unwrap();
    let mut cursor = Cursor::open(Capture::open(&app.path).unwrap(), "reader").unwrap();
    while !cursor.read(10).unwrap().is_empty() {}
    cursor.commit().unwrap();
    let bytes = fs::read(&app.path).unwrap();
    app.enable(&["t"], &["t.v"]).unwrap();
    app.enable(&[], &[]).unwrap();
    assert!(capture::inspect(&app.path).unwrap().1);
    cursor.wait(Duration::from_millis(5)).unwrap();
    assert_eq!(cursor.read(10).unwrap(), []);
    cursor.commit().unwrap();
    assert!(fs::read(&app.path).unwrap() == bytes);
}

#[test]
fn chosen_tables_add_up_and_are_missing_while_they_are_gone() {
    let mut app = app("CREATE TABLE a (v); CREATE TABLE b (v); CREATE TABLE c (v); CREATE TABLE never (v)");
    app.enable(&["a"], &[]).unwrap();
    assert_eq!(tables(&app.enable(&["B"], &[]).unwrap()), ["a", "b"]);
    app.run("ALTER TABLE a RENAME TO a2; DROP TABLE b");
    assert_eq!(tables(&app.enable(&["a", "c"], &[]).unwrap()), ["c"]);
    assert_eq!(app.unshipped(), ["missing a", "missing b"]);
    app.run("CREATE TABLE b (v)");
    assert_eq!(tables(&app.enable(&[], &["a"]).unwrap()), ["b", "c"]);
    assert_eq!(app.unshipped(), [""; 0]);
}

/// The wait is a day long, so this hangs if it fails.
#[test]
fn waiting_ends_when_there_is_something_to_read() {
    let mut app = app(&format!("PRAGMA journal_mode = WAL; {TABLE}"));
    let mut mirror = app.capture();
    let mut next = || {
        let position = mirror.feed.bookmark().position();
        mirror.feed.log().wait(position, Duration::from_hours(24)).unwrap();
        show(&mirror.read(1))
    };
    std::thread::scope(|scope| {
        scope.spawn(|| app.run("INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)"));
        assert_eq!([next(), next()], [["c t (1, 1, 1)"], ["c t (2, 2, 2)"]]);
    });
}

#[test]
fn a_failed_enable_leaves_nothing() {
    let mut app =
        app(&format!("{TABLE} CREATE VIRTUAL TABLE f USING fts5 (x); CREATE VIEW _cdc_state AS SELECT 1"));
    let before = schema(&mut app);
    for (tables, exclude, cause) in [
        (&["nope"][..], &[][..], "`nope` is not in the file; its tables are: t"),
        (&["f"], &[], "virtual table"),
        (&[], &["t.nope"], "`t.nope` is not in the file"),
        (&[], &["t.ID"], "part of the key"),
        // This one fails after it has begun to write.
        (&[], &[], "_cdc_state"),
    ] {
        let error = app.enable(tables, exclude).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(schema(&mut app), before);
    }
}

#[test]
fn disable_leaves_the_schema_and_the_journal_mode_as_found() {
    for mode in ["delete", "wal"] {
        let mut app = app(&format!(
            "PRAGMA journal_mode = {mode}; {TABLE} CREATE VIEW w AS SELECT * FROM t;
             CREATE TRIGGER app AFTER INSERT ON t BEGIN SELECT 1; END"
        ));
        let before = schema(&mut app);
        app.enable(&[], &["t.v"]).unwrap();
        app.run("INSERT INTO t VALUES (1, 1, 1)");
        let mut log = Capture::open(&app.path).unwrap();
        for _ in 0..2 {
            capture::disable(&app.path).unwrap();
            assert_eq!(schema(&mut app), before);
        }
        assert!(log.head().unwrap_err().to_string().contains("nothing is captured"));
        app.writer.close(&app.path);
        assert_eq!(app.run("INSERT INTO t VALUES (2, 2, 2); PRAGMA journal_mode"), mode);
    }
}

#[test]
fn later_tables_are_picked_up_unless_tables_were_named() {
    for (named, expected) in [(&[][..], &["later", "t"][..]), (&["t"], &["t"])] {
        let mut app = app(TABLE);
        app.enable(named, &[]).unwrap();
        let mut mirror = app.mirror();
        app.run("CREATE TABLE later (v); INSERT INTO later VALUES (1)");
        mirror.check(10);
        assert_eq!(tables(&capture::inspect(&app.path).unwrap().0), expected);
    }
}

#[test]
fn virtual_tables_and_their_shadows_are_passed_over() {
    let mut app = app(&format!(
        "{TABLE} CREATE VIRTUAL TABLE f USING fts5 (x); CREATE VIRTUAL TABLE r USING rtree (id, a, b);
         CREATE TABLE f_notes (v); CREATE TABLE gone_data (v); ANALYZE; PRAGMA writable_schema = ON;
         INSERT INTO sqlite_master VALUES ('table', 'gone', 'gone', 0, 'CREATE VIRTUAL TABLE gone USING plugin (x)')"
    ));
    let report = app.enable(&[], &[]).unwrap();
    assert_eq!(tables(&report), ["f_notes", "t"]);
    assert_eq!(report.skipped.len(), 3);
    assert_eq!(app.unshipped(), ["withheld gone_data"]);
    let mut mirror = app.mirror();
    app.run("INSERT INTO f VALUES ('word'); INSERT INTO r VALUES (1, 2, 3)");
    assert_eq!(mirror.check(10), []);
    assert_eq!(tables(&app.release("gone_data").unwrap()), ["f_notes", "gone_data", "t"]);
    app.run("INSERT INTO gone_data VALUES (1)");
    assert!(show(&mirror.check(10)).iter().any(|event| event.starts_with("c gone_data")));
}

#[test]
fn a_read_only_reader_never_writes() {
    let mut app = app(TABLE);
    app.capture();
    let mut mirror = Mirror::of(Capture::open_read_only(&app.path).unwrap(), &app.path);
    mirror.check(10);
    app.run("REPLACE INTO t VALUES (1, 1, 1), (2, 1, 1)");
    let bytes = fs::read(&app.path).unwrap();
    assert_eq!(show(&mirror.check(1)), ["c t (1, 1, 1)", "d t (1, 1, 1)", "c t (2, 1, 1)"]);
    assert_eq!(mirror.feed.log().prune(), Err(Error::ReadOnly));
    assert!(fs::read(&app.path).unwrap() == bytes);
    app.run("ALTER TABLE t ADD COLUMN x DEFAULT 5");
    assert!(matches!(mirror.feed.read(10), Err(Error::Busy(fix)) if fix.contains("schema-cdc enable")));
    app.enable(&[], &[]).unwrap();
    mirror.check(10);
}

#[test]
fn reading_does_not_fail_the_applications_transaction() {
    let mut app = app(&format!("PRAGMA journal_mode = WAL; {TABLE}"));
    let mut mirror = app.capture();
    app.run("INSERT INTO t VALUES (1, 1, 1); BEGIN; SELECT * FROM t");
    mirror.check(10);
    app.run("UPDATE t SET v = 2; COMMIT; BEGIN IMMEDIATE");
    mirror.check(10);
    app.run("COMMIT");
}

#[test]
fn a_bad_file_gets_its_cause_and_is_left_alone() {
    let mut app = app(TABLE);
    app.writer.close(&app.path);
    let good = fs::read(&app.path).unwrap();
    // A write version from the future makes a file read-only even for root.
    let read_only = [&good[..18], &[3], &good[19..]].concat();
    let corrupt = [&good[..100], &vec![0xff; good.len() - 100]].concat();
    for (bytes, cause) in [
        (None, "no database there"),
        (Some(b"plain text ".repeat(100)), "not a database"),
        (Some(corrupt), "malformed"),
        (Some(read_only), "read-only"),
    ] {
        let path = app.path.with_file_name(cause.len().to_string());
        if let Some(bytes) = &bytes {
            fs::write(&path, bytes).unwrap();
        }
        let results = [
            capture::enable(&path, &Selection::default()).map(drop),
            capture::disable(&path),
            Capture::open(&path).map(drop),
            capture::Migration::begin(&path).map(drop),
        ];
        for error in results.map(|result| result.unwrap_err().to_string()) {
            assert!(error.contains(cause) && error.contains(path.to_str().unwrap()), "{error}");
        }
        assert_eq!(fs::read(&path).ok(), bytes);
        let _ = fs::remove_file(path);
    }
    assert!(Capture::open(&app.path).is_err_and(|error| error.to_string().contains("schema-cdc enable")));
}

#[test]
fn a_locked_file_is_busy() {
    let mut app = app(&format!("{TABLE} BEGIN IMMEDIATE"));
    assert!(matches!(app.enable(&[], &[]), Err(Error::Busy(cause)) if cause.contains("locked")));
    app.run("COMMIT");
    app.capture();
}

//! Renewing the triggers touches only what changed, and mends our own tables.

use schema_cdc::capture::Capture;
use schema_core::changes::Log;

use crate::app::{App, TABLE, app, show};

fn with_tables(count: u32) -> App {
    let table = |at| {
        format!(
            "CREATE TABLE t{at} (id INTEGER PRIMARY KEY, u UNIQUE, v); CREATE UNIQUE INDEX i{at} ON t{at} (v);"
        )
    };
    app(&format!("BEGIN; {} COMMIT", (0..count).map(table).collect::<String>()))
}

/// Each statement that changes the schema adds one to its version. Saving the names that ship takes two.
fn statements_to_renew(app: &mut App, change: &str) -> i64 {
    let mut mirror = app.capture();
    let version = |app: &mut App| app.run("PRAGMA schema_version").parse::<i64>().unwrap();
    app.run(change);
    let before = version(app);
    mirror.check(100);
    version(app) - before
}

#[test]
fn only_the_triggers_of_changed_tables_are_made_anew() {
    let mut app = with_tables(20);
    for (change, statements) in [
        ("CREATE TABLE later (v)", 7),
        ("CREATE INDEX plain ON t1 (u, v)", 0),
        ("VACUUM", 0),
        ("DROP TABLE t2", 2),
        ("ALTER TABLE t3 ADD COLUMN w", 14),
        ("DROP INDEX i4", 12),
        ("ALTER TABLE t5 RENAME TO renamed", 14),
    ] {
        assert_eq!(statements_to_renew(&mut app, change), statements, "{change}");
    }
}

#[test]
fn a_later_trigger_of_the_application_cannot_cut_ours_short() {
    let mut app = app(TABLE);
    let mut mirror = app.capture();
    app.run("CREATE TRIGGER stop AFTER INSERT ON t BEGIN SELECT RAISE(IGNORE); END");
    mirror.check(10);
    app.run("INSERT INTO t VALUES (1, 1, 1)");
    assert_eq!(show(&mirror.check(10)), ["c t (1, 1, 1)"]);
}

#[test]
fn capture_is_put_back_after_any_of_its_tables_are_emptied() {
    const OURS: [&str; 4] = ["_cdc_log", "_cdc_images", "_cdc_state", "_cdc_cursors"];
    for chosen in 1..1 << OURS.len() {
        for restarts in [false, true] {
            let mut app = app(&format!("{TABLE} INSERT INTO t VALUES (1, 1, 1)"));
            let mut mirror = app.capture();
            app.run("INSERT INTO t VALUES (2, 2, 2)");
            for (_, table) in OURS.iter().enumerate().filter(|(at, _)| chosen >> at & 1 == 1) {
                app.run(&format!("DELETE FROM {table}"));
            }
            app.run("DELETE FROM t");
            if restarts {
                mirror.restart();
            }
            mirror.check(10);
            app.run("SELECT * FROM t; INSERT INTO t VALUES (3, 3, 3)");
            mirror.restart();
            assert_eq!(show(&mirror.check(10)), ["c t (3, 3, 3)"], "{chosen:04b}");
        }
    }
}

#[test]
fn a_file_loaded_from_a_dump_of_the_schema_alone_is_captured() {
    let mut original = app(TABLE);
    original.enable(&[], &["t.v"]).unwrap();
    let schema = original.run("SELECT sql || ';' FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid");
    let mut loaded = app(&format!("{schema} INSERT INTO t VALUES (1, 1, 'hush')"));
    let mut mirror = loaded.mirror();
    loaded.run("SELECT * FROM t; INSERT INTO t VALUES (2, 2, 'hush')");
    assert_eq!(show(&mirror.check(10)), ["c t (2, 2)"]);
}

#[test]
fn a_damaged_image_is_named_and_the_advice_mends_it() {
    for damage in [
        r#"replace(image, '"key":[0]', '"key":[9]')"#,
        r#"replace(image, '"key":[0]', '"key":[]')"#,
        "substr(image, 2)",
        "x'ff'",
    ] {
        let mut app = app(TABLE);
        let mut mirror = app.capture();
        app.run(&format!(
            "INSERT INTO t VALUES (1, 1, 1); UPDATE t SET v = 2; UPDATE _cdc_images SET image = {damage}"
        ));
        let mut log = Capture::open(&app.path).unwrap();
        let error = log.oldest().and_then(|oldest| log.read(oldest, u64::MAX, 10)).unwrap_err().to_string();
        assert!(error.contains("row 1 of _cdc_images"), "{damage}: {error}");
        app.run(error.split('`').nth(1).unwrap());
        mirror.restart();
        assert!(show(&mirror.check(10)).contains(&"r t (1, 1, 2)".into()));
    }
}

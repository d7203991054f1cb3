//! Changes made behind capture's back, migrations and restored backups.

use std::fs;

use schema_cdc::capture::{self, Migration};
use schema_core::Error;
use schema_tests::foreign::Foreign;

use crate::app::{App, TABLE, app, apps, show};

fn schema() -> String {
    format!(
        "{TABLE} INSERT INTO t VALUES (1, 1, 1), (2, 2, 2);
         CREATE TABLE n (v); INSERT INTO n VALUES (1), (2), (3); DELETE FROM n WHERE v = 1;"
    )
}

#[test]
fn a_reader_heals_any_change_of_schema() {
    let changes = [
        "ALTER TABLE t ADD COLUMN x DEFAULT 5; UPDATE t SET x = 6 WHERE id = 1",
        "ALTER TABLE t RENAME COLUMN v TO w; UPDATE t SET w = 6",
        "ALTER TABLE n RENAME TO m; UPDATE m SET v = 6",
        "BEGIN; CREATE TABLE nt (id TEXT PRIMARY KEY, u UNIQUE, v); INSERT INTO nt SELECT * FROM t WHERE id = 1;
         DROP TABLE t; ALTER TABLE nt RENAME TO t; COMMIT; INSERT INTO t VALUES (5, 5, 5)",
        "VACUUM; UPDATE n SET v = 7 WHERE v = 3",
        "DROP TABLE n",
        "CREATE UNIQUE INDEX i ON t (v); REPLACE INTO t VALUES (5, 5, 2)",
        "DROP TRIGGER _cdc_2_delete; DELETE FROM t WHERE id = 2",
        "DROP TABLE _cdc_log",
        "UPDATE t SET v = 0; DELETE FROM _cdc_log",
        "DELETE FROM t; DELETE FROM _cdc_log; INSERT INTO n VALUES (1), (2), (3), (4), (5), (6), (7), (8)",
        "UPDATE t SET v = 0; DROP TABLE _cdc_images",
        "DELETE FROM n; DROP TABLE _cdc_log; DROP TABLE _cdc_images; DROP TABLE _cdc_state; DROP TABLE _cdc_cursors",
    ];
    for mut writer in Foreign::each() {
        for change in changes {
            let mut app = App::new(writer, &schema());
            let mut mirrors = [app.capture(), app.mirror(), crate::app::Mirror::open(&app.path)];
            mirrors[2].read(1);
            mirrors[2].read(1);
            app.run("REPLACE INTO t VALUES (3, 1, 3), (1, 1, 1)");
            app.run(change);
            for mirror in &mut mirrors {
                assert!(show(&mirror.check(1)).contains(&"end".into()), "{change}");
            }
            // The connection that dropped the outbox sees it again only after a statement that compiles.
            app.run("SELECT * FROM t; INSERT INTO t (id, u) VALUES (9, 9)");
            assert_eq!(mirrors[0].check(10).len(), 1, "{change}");
            writer = app.writer;
        }
    }
}

#[test]
fn a_trigger_that_was_put_back_still_means_a_snapshot() {
    for mut app in apps(&schema()) {
        let mut mirror = app.capture();
        let trigger = app.run("SELECT sql FROM sqlite_master WHERE name = '_cdc_2_update'");
        app.run(&format!("DROP TRIGGER _cdc_2_update; UPDATE t SET v = 0; {trigger}"));
        mirror.check(10);
    }
}

#[test]
fn a_migration_can_drop_a_column_and_may_be_abandoned() {
    for finishes in [true, false] {
        let mut app = App::new(Foreign::system(), &schema());
        let mut mirror = app.capture();
        app.run("UPDATE t SET v = 5");
        assert!(app.try_run("ALTER TABLE t DROP COLUMN v").unwrap_err().contains("_cdc_"));
        let migration = Migration::begin(&app.path).unwrap();
        assert!(matches!(mirror.feed.read(10), Err(Error::Busy(_))));
        assert!(matches!(app.enable(&[], &[]), Err(Error::Busy(_))));
        assert!(matches!(Migration::begin(&app.path), Err(Error::Busy(_))));
        app.run("ALTER TABLE t DROP COLUMN v; DELETE FROM n WHERE v = 2");
        if finishes {
            migration.finish().unwrap();
        } else {
            drop(migration);
        }
        mirror.check(1);
        app.run("INSERT INTO t VALUES (7, 7)");
        assert_eq!(show(&mirror.check(1)), ["c t (7, 7)"]);
        capture::disable(&app.path).unwrap();
        assert_eq!(fs::read_dir(app.path.parent().unwrap()).unwrap().count(), 1);
    }
}

#[test]
fn a_restored_backup_is_noticed_even_when_written_past_the_reader() {
    for (vacuums, moves) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut app = app(&schema());
        let (mut mirror, backup) = (app.capture(), app.path.with_extension("bak"));
        if vacuums {
            app.run(&format!("VACUUM INTO '{}'", backup.display()));
        } else {
            fs::copy(&app.path, &backup).unwrap();
        }
        app.run("REPLACE INTO t VALUES (3, 1, 'lost'); INSERT INTO n VALUES ('lost')");
        mirror.check(1);
        app.writer.close(&app.path);
        if moves {
            fs::rename(&backup, &app.path).unwrap();
        } else {
            fs::copy(&backup, &app.path).unwrap();
        }
        app.run(&"REPLACE INTO t (u, v) VALUES (2, 'new');".repeat(5));
        assert!(show(&mirror.check(1)).contains(&"begin *".into()));
    }
}

#[test]
fn a_file_loaded_from_a_dump_is_snapshotted() {
    let mut app = app(&schema());
    let (mut mirror, loaded) = (app.capture(), app.path.with_extension("loaded"));
    // As `.dump` does: tables with their rows but not their rowids, then the other objects.
    let script = app.run(
        "SELECT sql || ';' || CASE type WHEN 'table' THEN 'INSERT INTO ' || name || ' SELECT * FROM src.' || name || ';'
         ELSE '' END FROM sqlite_master WHERE sql NOT NULL ORDER BY type <> 'table', rowid",
    );
    let script = script.replace("FROM src.n;", "FROM src.n WHERE 1;");
    app.writer.run(&loaded, &format!("ATTACH '{}' AS src; {script}", app.path.display()));
    app.writer.close(&loaded);
    fs::rename(&loaded, &app.path).unwrap();
    assert!(show(&mirror.check(10)).contains(&"begin n".into()));
}

#[test]
fn the_advice_for_an_altered_outbox_mends_it_and_keeps_the_exclusions() {
    let mut app = app(&schema());
    app.enable(&[], &["t.v"]).unwrap();
    let mut mirror = app.mirror();
    app.run("INSERT INTO t VALUES (7, 7, 'hush'); INSERT INTO _cdc_log (tag) VALUES (7)");
    let error = mirror.feed.read(10).unwrap_err().to_string();
    app.run(error.split('`').nth(1).unwrap());
    assert!(show(&mirror.check(10)).contains(&"r t (7, 7)".into()));
}

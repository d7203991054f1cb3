//! A database's id and cursors, and the sidecar that brings them back with the policy.

use std::fs;

use schema_cdc::capture::{self, Capture};
use schema_core::changes::{Bookmark, Log, now_ms};
use schema_core::prelude::*;

use crate::app::{App, Mirror, TABLE, app, show};

type Memory = (u64, Vec<(String, Bookmark)>);

const EMPTY_OURS: &str =
    "DELETE FROM _cdc_cursors; DELETE FROM _cdc_images; DELETE FROM _cdc_log; DELETE FROM _cdc_state";

fn captured() -> App {
    let app = app(&format!("{TABLE} INSERT INTO t VALUES (1, 1, 'hush')"));
    app.enable(&[], &["t.v"]).unwrap();
    app
}

fn memory(app: &App) -> Memory {
    let mut log = Capture::open(&app.path).unwrap();
    (log.identity().unwrap().id.unwrap(), log.cursors().unwrap())
}

fn save_cursor(app: &App, note: u32) -> Memory {
    let mut log = Capture::open(&app.path).unwrap();
    let mut bookmark = Bookmark::after(log.head().unwrap());
    bookmark.note = note.into();
    log.save_cursor("agent", Some(&bookmark)).unwrap();
    (log.identity().unwrap().id.unwrap(), vec![("agent".into(), bookmark)])
}

#[track_caller]
fn assert_excludes(app: &App) {
    assert_eq!(show(&Mirror::open(&app.path).check(10)), ["begin *", "r t (1, 1)", "end"]);
}

#[test]
fn the_id_the_cursors_and_the_policy_outlive_our_objects() {
    let mut app = captured();
    let saved = save_cursor(&app, 1);
    for step in
        ["DELETE FROM _cdc_log", "DELETE FROM _cdc_cursors", EMPTY_OURS, "DROP VIEW _cdc_filter", "VACUUM"]
    {
        app.run(step);
        assert_eq!(memory(&app), saved, "{step}");
    }
    for enables in [false, true] {
        app.drop_ours();
        if enables {
            app.enable(&[], &[]).unwrap();
        }
        assert_eq!(memory(&app), saved);
        assert_excludes(&app);
    }
}

#[test]
fn a_removed_cursor_stays_removed() {
    let mut app = captured();
    save_cursor(&app, 1);
    Capture::open(&app.path).unwrap().save_cursor("agent", None).unwrap();
    app.drop_ours();
    assert_eq!(memory(&app).1, []);
}

#[test]
fn a_file_that_moves_without_its_sidecar_gets_another() {
    let mut app = captured();
    let saved = save_cursor(&app, 1);
    app.writer.close(&app.path);
    let moved = app.path.with_extension("moved");
    fs::rename(&app.path, &moved).unwrap();
    app.path = moved;
    assert_eq!(memory(&app), saved);
    app.drop_ours();
    assert_eq!(memory(&app), saved);
}

#[test]
fn a_file_made_anew_gets_the_policy_alone() {
    for is_from_dump in [false, true] {
        let mut app = captured();
        let (id, _) = save_cursor(&app, 1);
        let dump = app.run("SELECT sql || ';' FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid");
        app.writer.close(&app.path);
        fs::remove_file(&app.path).unwrap();
        app.run(&format!("{} INSERT INTO t VALUES (1, 1, 'hush')", if is_from_dump { &dump } else { TABLE }));
        let (new_id, cursors) = memory(&app);
        assert_ne!(new_id, id);
        assert_eq!(cursors, []);
        assert_excludes(&app);
    }
}

#[test]
fn a_restored_backup_keeps_its_own_cursors_and_gains_later_exclusions() {
    for has_cursor in [false, true] {
        let mut app = app(&format!("{TABLE} INSERT INTO t VALUES (1, 1, 'hush')"));
        app.enable(&[], &[]).unwrap();
        let older = if has_cursor { save_cursor(&app, 1) } else { memory(&app) };
        let backup = fs::read(&app.path).unwrap();
        save_cursor(&app, 2);
        app.writer.close(&app.path);
        fs::write(&app.path, &backup).unwrap();
        assert_eq!(memory(&app), older);
        app.enable(&[], &["t.v"]).unwrap();
        fs::write(&app.path, &backup).unwrap();
        assert!(Capture::open_read_only(&app.path).unwrap().tables().is_err());
        assert_excludes(&app);
    }
}

#[test]
fn a_damaged_sidecar_is_written_anew_or_stops_enable() {
    let mut app = captured();
    let sidecar = app.path.with_extension("db-capture");
    fs::write(&sidecar, "{").unwrap();
    assert_excludes(&app);
    app.drop_ours();
    assert_excludes(&app);
    fs::write(&sidecar, "{").unwrap();
    app.drop_ours();
    assert!(app.enable(&[], &[]).unwrap_err().to_string().contains("app.db-capture: it is damaged"));
}

#[test]
fn disable_ends_the_id() {
    let app = captured();
    let (id, _) = save_cursor(&app, 1);
    capture::disable(&app.path).unwrap();
    assert!(Capture::open(&app.path).is_err());
    app.enable(&[], &[]).unwrap();
    assert_ne!(memory(&app).0, id);
}

#[test]
fn the_oldest_record_dates_the_log() {
    let before = now_ms();
    let mut app = captured();
    let mut log = Capture::open(&app.path).unwrap();
    assert!((before..=now_ms()).contains(&log.identity().unwrap().oldest_ms.unwrap()));
    app.run("INSERT INTO t VALUES (2, 2, 2); UPDATE _cdc_log SET day = 2440588.5 WHERE tag <> 0");
    log.prune().unwrap();
    assert_eq!(log.identity().unwrap().oldest_ms, Some(86_400_000));
}

#[derive(Schema)]
#[schema(cdc)]
struct Note {
    #[schema(key)]
    id: u32,
}

catalog!(Notes { Note });

#[test]
fn a_rocks_store_shares_its_id_only_with_its_copies() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let id = |name: &str| {
        let db = schema_rocks::RocksStore::<Notes>::open(path(name)).unwrap();
        db.changes().log().unwrap().identity().unwrap().id.unwrap()
    };
    let original = id("original");
    fs::create_dir(path("copy")).unwrap();
    for file in fs::read_dir(path("original")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), path("copy").join(file.file_name())).unwrap();
    }
    assert_eq!([id("original"), id("copy")], [original; 2]);
    assert_ne!(id("other"), original);
}

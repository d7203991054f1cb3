//! A library's reader does not get in the application's way.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use schema_cdc::capture::Capture;
use schema_core::changes::{Bookmark, Cursor, Log};

use crate::app::{App, TABLE, app, show};

fn in_wal_mode() -> App {
    let app = app(&format!("PRAGMA journal_mode = WAL; {TABLE}"));
    app.enable(&[], &[]).unwrap();
    app
}

/// Runs Python with the file's path as its argument, and returns once it has printed a line.
fn start_python(script: &str, path: &Path) -> std::process::Child {
    let mut python = Command::new("python3");
    python.args(["-c", script]).arg(path);
    let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert_ne!(BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap(), 0);
    child
}

#[test]
fn a_cursor_that_is_not_used_closes_the_file_and_still_sees_the_next_write() {
    let mut app = in_wal_mode();
    let mut cursor = Cursor::open(Capture::open(&app.path).unwrap(), "reader").unwrap();
    while !cursor.read(10).unwrap().is_empty() {}
    app.run("INSERT INTO t VALUES (1, 1, 1)");
    app.writer.close(&app.path);
    assert_eq!(show(&cursor.read(10).unwrap()), ["c t (1, 1, 1)"]);
    let started = Instant::now();
    while app.path.with_extension("db-wal").exists() {
        assert!(started.elapsed() < Duration::from_secs(20), "the file is still open");
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(app.run("PRAGMA journal_mode = DELETE"), "delete");
    app.run("INSERT INTO t VALUES (2, 2, 2)");
    assert_eq!(show(&cursor.read(10).unwrap()), ["c t (2, 2, 2)"]);
}

/// The commit is in the write-ahead log for seconds before it is visible, and no file is written in between.
#[test]
fn a_commit_with_a_slow_sync_is_not_missed() {
    let mut app = in_wal_mode();
    app.run("INSERT INTO t VALUES (1, 1, 1)");
    let mut mirror = app.mirror();
    let mut writer = Command::new("strace")
        .args(["-o", "/dev/null", "-e", "inject=fsync,fdatasync:delay_exit=2500000:when=1", "sqlite3"])
        .arg(&app.path)
        .args([".timeout 60000", "PRAGMA synchronous = FULL; INSERT INTO t VALUES (2, 2, 2)"])
        .spawn()
        .unwrap();
    let started = Instant::now();
    while mirror.read(10).is_empty() {
        assert!(started.elapsed() < Duration::from_secs(30), "the commit was missed");
        std::thread::sleep(Duration::from_millis(20));
    }
    assert!(started.elapsed() >= Duration::from_secs(2), "the sync was not slow");
    assert!(writer.wait().unwrap().success());
    mirror.check(10);
}

#[test]
fn the_log_of_a_replaced_file_is_not_applied_to_the_new_one() {
    let mut app = in_wal_mode();
    app.writer.close(&app.path);
    let backup = app.path.with_extension("bak");
    fs::copy(&app.path, &backup).unwrap();
    let mut mirror = app.mirror();
    app.run("INSERT INTO t VALUES (1, 1, 'lost')");
    mirror.check(10);
    app.writer.close(&app.path);
    fs::rename(&backup, &app.path).unwrap();
    mirror.check(10);
    assert_eq!(app.run("SELECT count(*) FROM t"), "0");
}

/// In SQLite up to 3.51.2, a checkpoint that is starting corrupts the file if the log is rewound under it.
#[test]
fn the_write_ahead_log_is_not_rewound_under_a_checkpoint() {
    const HOLD_CHECKPOINT_LOCK: &str = "import fcntl, sys
shm = open(sys.argv[1] + '-shm', 'r+b')
fcntl.lockf(shm, fcntl.LOCK_EX, 1, 121)
print(flush=True)
sys.stdin.read()";
    let mut app = in_wal_mode();
    let mut log = Capture::open(&app.path).unwrap();
    app.run("INSERT INTO t VALUES (1, 1, 1); PRAGMA wal_checkpoint");
    let place = Bookmark::after(log.head().unwrap());
    // A rewind changes the header.
    let header = || fs::read(app.path.with_extension("db-wal")).unwrap()[..32].to_vec();
    let before = header();
    let mut checkpoint = start_python(HOLD_CHECKPOINT_LOCK, &app.path);
    let during = std::thread::scope(|scope| {
        scope.spawn(|| log.save_cursor("reader", Some(&place)).unwrap());
        std::thread::sleep(Duration::from_millis(500));
        let during = header();
        checkpoint.wait().unwrap();
        during
    });
    assert_eq!(during, before);
    assert_eq!(log.cursors().unwrap(), [("reader".into(), place)]);
}

#[test]
fn a_long_read_of_a_checkpointed_log_does_not_keep_a_cursor_from_being_saved() {
    let mut app = in_wal_mode();
    let mut log = Capture::open(&app.path).unwrap();
    app.run("INSERT INTO t VALUES (1, 1, 1); BEGIN; SELECT * FROM t");
    rusqlite::Connection::open(&app.path).unwrap().execute_batch("PRAGMA wal_checkpoint").unwrap();
    let place = Bookmark::after(log.head().unwrap());
    log.save_cursor("reader", Some(&place)).unwrap();
    assert_eq!(log.cursors().unwrap(), [("reader".into(), place)]);
}

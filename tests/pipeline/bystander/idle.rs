//! A reader with nothing to read leaves the file closed.

use super::*;

#[test]
fn a_copy_made_after_the_application_exits_has_its_rows() {
    for options in ["", "--read-only"] {
        let site = captured_in("wal");
        let agent = idle_agent(&site, options);
        let application = connect(&site.path("app.db"));
        application.execute_batch(&more_notes(300)).unwrap();
        receives(&site, 303);
        drop(application);
        let_idle(&agent);
        assert_eq!(notes_in_a_copy(&site), 303, "{options}");
    }
}

#[test]
fn tail_leaves_the_file_closed_too() {
    let site = captured_in("wal");
    let tail = site.spawn(&words("tail app.db"));
    for body in ["first", "second"] {
        let application = connect(&site.path("app.db"));
        application.execute("INSERT INTO notes (body) VALUES (?)", [body]).unwrap();
        says(&tail, body);
        drop(application);
        let_idle(&tail);
    }
    assert_eq!(notes_in_a_copy(&site), 5);
}

#[test]
fn an_agent_that_waits_for_its_sink_leaves_the_file_closed() {
    let site = captured_in("wal");
    let agent = idle_agent(&site, "");
    let sink = connect(&site.path("central.db"));
    sink.execute_batch("BEGIN IMMEDIATE").unwrap();
    let application = connect(&site.path("app.db"));
    application.execute_batch(&more_notes(300)).unwrap();
    says(&agent, "retrying");
    drop(application);
    let_idle(&agent);
    assert_eq!(notes_in_a_copy(&site), 303);
    drop(sink);
    converges(&site);
}

#[test]
fn heartbeats_do_not_open_an_unchanged_file() {
    let site = captured_in("wal");
    let agent = idle_agent(&site, "--max-log 1000");
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(2) {
        assert!(!has_source_open(&agent));
        std::thread::sleep(Duration::from_millis(5));
    }
    site.sql("app.db", &more_notes(1));
    receives(&site, 4);
}

#[test]
fn the_application_can_leave_wal_mode() {
    let site = captured_in("wal");
    let _agent = idle_agent(&site, "");
    let application = connect(&site.path("app.db"));
    application.busy_timeout(Duration::ZERO).unwrap();
    application.execute_batch("PRAGMA journal_mode = DELETE").unwrap();
    drop(application);
    site.sql("app.db", &more_notes(1));
    converges(&site);
    assert_eq!(
        rows(&connect(&site.path("app.db")), "SELECT journal_mode = 'delete' FROM pragma_journal_mode")
            .unwrap(),
        ["[Integer(1)]"]
    );
}

#[test]
fn the_application_can_lock_the_file_for_itself() {
    let site = captured_in("wal");
    let agent = idle_agent(&site, "");
    let application = connect(&site.path("app.db"));
    application.busy_timeout(Duration::ZERO).unwrap();
    application.execute_batch(&format!("PRAGMA locking_mode = EXCLUSIVE; {}", more_notes(2))).unwrap();
    says(&agent, "keeps it locked");
    application.execute_batch(&more_notes(2)).unwrap();
    drop(application);
    receives(&site, 7);
}

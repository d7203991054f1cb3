//! An application with a short busy timeout.

use super::*;

/// Writes steadily until `is_over`, and counts the writes that found the file locked for 100 ms.
fn lock_errors(site: &Site, mut is_over: impl FnMut() -> bool) -> usize {
    let application = connect(&site.path("app.db"));
    application.execute_batch("PRAGMA synchronous = OFF").unwrap();
    application.busy_timeout(Duration::from_millis(100)).unwrap();
    let started = Instant::now();
    let mut errors = 0;
    while !is_over() {
        assert!(started.elapsed() < Duration::from_mins(2), "the agent has not finished");
        if let Err(error) = application.execute("UPDATE notes SET extra = random() WHERE id = 1", []) {
            assert_eq!(error.sqlite_error_code(), Some(rusqlite::ErrorCode::DatabaseBusy));
            errors += 1;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    errors
}

/// A machine that is busy with other tests can stall the agent while it has the lock, so one clean run will do.
#[track_caller]
fn assert_no_lock_errors(run: impl Fn() -> usize) {
    let errors: Vec<_> = (0..3).map(|_| run()).take_while(|errors| *errors > 0).collect();
    assert!(errors.len() < 3, "lock errors in each run: {errors:?}");
}

#[test]
fn pruning_does_not_lock_the_application_out() {
    assert_no_lock_errors(|| {
        let site = captured_in("wal");
        // The agent delivers little, so that it soon prunes much.
        site.sql(
            "app.db",
            "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)
             INSERT INTO _cdc_log (tag, v0, v2) SELECT 0, random(), zeroblob(9000) FROM n",
        );
        let mut agent = site.spawn(&words(&format!("{AGENT} --once")));
        let errors = lock_errors(&site, || agent.child.try_wait().unwrap().is_some());
        assert!(agent.wait().success());
        assert_eq!(number(&site, "app.db", "SELECT count(*) FROM _cdc_log WHERE seq < 50000"), 0);
        errors
    });
}

#[test]
fn renewing_the_triggers_of_many_tables_does_not_lock_the_application_out() {
    let tables: Vec<_> =
        (0..300).map(|at| format!("CREATE TABLE t{at} (id INTEGER PRIMARY KEY, u UNIQUE)")).collect();
    let site = captured(&format!("PRAGMA journal_mode = WAL; BEGIN; {NOTES}; {}; COMMIT", tables.join(";")));
    let _agent = idle_agent(&site, "");
    let reader = connect(&site.path("app.db"));
    assert_no_lock_errors(|| {
        let table = format!("new_{}", fastrand::u32(..));
        site.sql("app.db", &format!("CREATE TABLE {table} (v)"));
        let triggers = format!("SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = '{table}'");
        lock_errors(&site, || !rows(&reader, &triggers).unwrap().is_empty())
    });
}

#[test]
fn an_agent_that_waits_for_the_lock_does_not_keep_readers_out() {
    let site = captured_in("delete");
    let report = connect(&site.path("app.db"));
    report.execute_batch("BEGIN; SELECT * FROM notes").unwrap();
    // It must save its cursor, and cannot while the report is open.
    let _agent = site.spawn(&words(AGENT));
    eventually(|| ensure(site.path("central.db").exists(), "there is no sink yet"));
    assert_no_lock_errors(|| {
        // Another process, since one that has a read lock can always take another.
        let reads = "SELECT count(*) FROM notes;\n.shell sleep 0.02\n".repeat(50);
        fs::write(site.path("reads.sql"), format!(".timeout 100\n{reads}")).unwrap();
        let mut shell = std::process::Command::new("sqlite3");
        let output = shell.args(["app.db", ".read reads.sql"]).current_dir(site.path("")).output().unwrap();
        50 - String::from_utf8(output.stdout).unwrap().lines().filter(|line| *line == "3").count()
    });
    drop(report);
    converges(&site);
}

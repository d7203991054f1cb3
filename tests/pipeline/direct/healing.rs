//! Migrations, schema changes behind the agent's back, and sinks that go back in time.

use std::fs;

use super::*;

fn triggers(site: &Site) -> i64 {
    number(site, "app.db", "SELECT count(*) FROM sqlite_master WHERE type = 'trigger'")
}

/// A write must reach the sink, and must do so through a trigger.
#[track_caller]
fn still_captures(site: &Site) {
    converges(site);
    eventually(|| ensure(triggers(site) >= 3, "the triggers are not back"));
    site.sql("app.db", &more_notes(1));
    converges(site);
}

#[test]
fn migrate_lets_a_column_be_dropped_beside_a_running_agent() {
    let site = captured(&format!("PRAGMA journal_mode = WAL; {NOTES}"));
    let agent = live_agent(&site, "");
    let drop_column = "ALTER TABLE notes DROP COLUMN extra";
    assert!(connect(&site.path("app.db")).execute_batch(drop_column).is_err());
    // With no busy timeout, the command fails if the waiting agent so much as takes the write lock.
    let writes = "UPDATE notes SET body = random();".repeat(300);
    let script = "until grep -q migrate process-0.log; do sleep 0.05; done; sqlite3 -bail app.db \"$0\"";
    let report =
        site.ok(&["migrate", "app.db", "--", "sh", "-c", script, &format!("{writes} {drop_column}")]);
    assert_has(&report, "notes: id, body\n");
    still_captures(&site);
    assert_eq!(number(&site, "central.db", "SELECT count(extra) FROM notes"), 0);
    assert_has(&agent.log(), "working again");
}

#[test]
fn a_failing_migration_keeps_its_status_and_capture_goes_on() {
    let site = mirrored(NOTES);
    let script = "sqlite3 app.db 'DELETE FROM notes WHERE id = 1'; exit 7";
    let output = site.command(&["migrate", "app.db", "--", "sh", "-c", script]).output().unwrap();
    assert_eq!(output.status.code(), Some(7));
    assert_has(&String::from_utf8_lossy(&output.stderr), "`sh` failed");
    assert_eq!(triggers(&site), triggers(&captured(NOTES)));
    assert_has(&site.fails(&words("migrate app.db -- ./absent")), "cannot run `./absent`");
    assert_eq!(triggers(&site), triggers(&captured(NOTES)));
    drain(&site);
}

#[test]
fn a_running_agent_finishes_a_migration_that_was_killed() {
    let site = captured(NOTES);
    let agent = live_agent(&site, "");
    // `cat` ends when the pipe closes, which is when `migrate` is dropped.
    let mut command = site.command(&words("migrate app.db -- cat"));
    command.stdin(std::process::Stdio::piped());
    let migrate = site.spawn_command(command);
    says(&agent, "`schema-cdc migrate` is changing its schema");
    site.sql("app.db", "ALTER TABLE notes DROP COLUMN extra; DELETE FROM notes WHERE id = 2");
    assert_has(&site.fails(&words("migrate app.db -- true")), "is changing its schema");
    assert_eq!(triggers(&site), 0);
    drop(migrate);
    still_captures(&site);
}

#[test]
fn a_running_agent_heals_schema_changes() {
    let site =
        captured(&format!("{NOTES}; CREATE TABLE keyless (v); INSERT INTO keyless VALUES (1), (2), (3)"));
    let mut agent = live_agent(&site, "");
    let trigger = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'notes' AND sql LIKE '%AFTER DELETE%'";
    let trigger: String = connect(&site.path("app.db")).query_row(trigger, [], |row| row.get(0)).unwrap();
    for change in [
        &format!("BEGIN IMMEDIATE; DROP TRIGGER `{trigger}`; DELETE FROM notes WHERE id = 1; COMMIT"),
        "ALTER TABLE notes ADD COLUMN added DEFAULT 5",
        "ALTER TABLE notes RENAME COLUMN extra TO renamed",
        "CREATE TABLE later AS SELECT 1 AS one",
        "ALTER TABLE later RENAME TO moved",
        "BEGIN IMMEDIATE; CREATE TABLE copy (id TEXT PRIMARY KEY DEFAULT (random()), body) WITHOUT ROWID;
         INSERT INTO copy SELECT id, body FROM notes; DROP TABLE notes; ALTER TABLE copy RENAME TO notes; COMMIT",
        "DELETE FROM keyless WHERE v = 1; VACUUM; DELETE FROM keyless WHERE v = 2",
        "DROP TABLE moved",
        "DELETE FROM _cdc_log",
        "DROP TABLE _cdc_log",
    ] {
        site.sql("app.db", change);
        let outbox = "SELECT count(*) FROM sqlite_master WHERE name = '_cdc_log'";
        eventually(|| ensure(number(&site, "app.db", outbox) == 1, "the outbox is not back"));
        still_captures(&site);
    }
    assert!(agent.terminate().success());
    drain(&site);
    site.ok(&words(VERIFY));
}

#[test]
fn a_restored_sink_is_brought_up_to_date() {
    let site = mirrored(NOTES);
    back_up(&site, "central.db", "backup.db");
    site.sql("app.db", "DELETE FROM notes WHERE id = 1; UPDATE notes SET body = 'new'");
    drain(&site);
    fs::copy(site.path("backup.db"), site.path("central.db")).unwrap();
    drain(&site);
}

#[test]
fn a_sink_restored_under_a_running_agent_is_brought_up_to_date() {
    let site = captured(NOTES);
    let _agent = live_agent(&site, "");
    back_up(&site, "central.db", "backup.db");
    site.sql("app.db", "DELETE FROM notes WHERE id = 1");
    converges(&site);
    back_up(&site, "backup.db", "central.db");
    still_captures(&site);
}

#[test]
fn a_deleted_sink_stops_its_agent_and_is_made_again() {
    let site = captured(NOTES);
    let mut agent = live_agent(&site, "");
    fs::remove_file(site.path("central.db")).unwrap();
    site.sql("app.db", &more_notes(2));
    assert_eq!(agent.wait().code(), Some(1));
    assert_has(&agent.log(), "deleted or replaced");
    assert_eq!(drain(&site), 5);
}

#[test]
fn a_source_restored_under_a_running_agent_replaces_its_rows_if_it_may() {
    let site = captured(NOTES);
    let _agent = live_agent(&site, "--replace");
    for moves_into_place in [false, true] {
        back_up(&site, "app.db", "backup.db");
        site.sql("app.db", &more_notes(3));
        converges(&site);
        site.sql("backup.db", &format!("DELETE FROM notes; {}", more_notes(4)));
        if moves_into_place {
            fs::rename(site.path("backup.db"), site.path("app.db")).unwrap();
        } else {
            back_up(&site, "backup.db", "app.db");
        }
        still_captures(&site);
    }
}

//! An agent that is idle, only reads, is cut off, or has a rival.

use std::fs;

use super::*;

/// Waits for this many more heartbeats.
fn heartbeats(site: &Site, count: usize) {
    let contact = || {
        number(
            site,
            "central.db",
            "SELECT record ->> 'contact_ms' FROM _sink_records WHERE key = 'node/edge'",
        )
    };
    for _ in 0..count {
        let last = contact();
        eventually(|| ensure(contact() != last, "no heartbeat came"));
    }
}

fn log_length(site: &Site) -> i64 {
    number(site, "app.db", "SELECT count(*) FROM _cdc_log")
}

#[test]
fn an_idle_agent_never_writes_the_source() {
    let site = mirrored(NOTES);
    let before = fs::read(site.path("app.db")).unwrap();
    let mut agent = live_agent(&site, "--heartbeat 100ms --audit 100ms --max-log 2");
    heartbeats(&site, 10);
    assert!(agent.terminate().success());
    assert!(fs::read(site.path("app.db")).unwrap() == before);
}

/// The statement that `docs/relay.md` gives to applications, keeping changes for `time`.
fn documented_delete(time: &str) -> String {
    let page = include_str!("../../../docs/relay.md");
    let statement = &page[page.find("DELETE FROM _cdc_log").unwrap()..];
    statement.split(';').next().unwrap().replace("-1 day", time)
}

#[test]
fn a_read_only_agent_lets_the_application_prune() {
    let columns: Vec<_> = (0..40).map(|at| format!("c{at} DEFAULT {at}")).collect();
    let site = captured(&format!("{NOTES}; CREATE TABLE wide ({})", columns.join(", ")));
    let once = || {
        let before = fs::read(site.path("app.db")).unwrap();
        let output = site.ok(&words(&format!("{AGENT} --read-only --once --json")));
        assert!(fs::read(site.path("app.db")).unwrap() == before, "it wrote to the source");
        assert_eq!(site.mirrors("app.db", "edge", "central.db"), Ok(()));
        json(&output)["delivered"].as_u64().unwrap()
    };
    assert_eq!(once(), 3);
    site.sql("app.db", "INSERT INTO wide DEFAULT VALUES; UPDATE wide SET c39 = 'last'");
    let length = log_length(&site);
    site.sql("app.db", &documented_delete("-1 day"));
    assert_eq!((log_length(&site), once()), (length, 2));
    // Pruning what was delivered costs nothing.
    site.sql("app.db", &documented_delete("+1 day"));
    assert_eq!(log_length(&site), 1);
    site.sql("app.db", "UPDATE wide SET c0 = 'first'");
    assert_eq!(once(), 1);
    // Pruning more costs a snapshot, and loses nothing.
    site.sql("app.db", &format!("DELETE FROM notes WHERE id < 3; {}", documented_delete("+1 day")));
    assert_eq!(once(), 2);
}

#[test]
fn a_read_only_agent_waits_for_enable_after_a_schema_change() {
    let site = captured(NOTES);
    let agent = live_agent(&site, "--read-only");
    site.sql("app.db", "ALTER TABLE notes ADD COLUMN added DEFAULT 5");
    says(&agent, "run `schema-cdc enable`");
    site.ok(&words("enable app.db"));
    converges(&site);
}

#[test]
fn max_log_bounds_the_log_during_an_outage() {
    let site = captured(NOTES);
    let agent = live_agent(&site, "--max-log 100");
    let holder = connect(&site.path("central.db"));
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    site.sql("app.db", &format!("DELETE FROM notes WHERE id = 1; {}", more_notes(1000)));
    says(&agent, "locked");
    eventually(|| ensure(log_length(&site) <= 100, "the log is not cut"));
    eventually(|| ensure(site.ok(&words("status app.db")).contains("locked"), "`status` shows no trouble"));
    drop(holder);
    converges(&site);
}

#[test]
fn a_second_live_agent_under_one_name_is_stopped() {
    let site = captured(NOTES);
    back_up(&site, "app.db", "clone.db");
    site.sql("clone.db", "DELETE FROM notes");
    let first = live_agent(&site, "");
    for line in [AGENT, "agent clone.db --node edge --to sqlite:./central.db"] {
        assert_has(&site.fails(&words(line)), "another agent is running as node `edge`");
    }
    site.sql("app.db", &more_notes(1));
    converges(&site);
    // Once the first has gone, the clone may replace it, and says so.
    drop(first);
    let output = site
        .command(&words("agent clone.db --node edge --to sqlite:central.db --once --replace"))
        .output()
        .unwrap();
    assert_has(&String::from_utf8_lossy(&output.stderr), "will be replaced");
    assert_eq!(site.mirrors("clone.db", "edge", "central.db"), Ok(()));
}

#[test]
fn after_disable_a_running_agent_waits_and_the_file_is_a_stranger() {
    let site = captured(NOTES);
    let agent = live_agent(&site, "");
    site.ok(&words("disable app.db"));
    says(&agent, "nothing is captured");
    site.sql("app.db", "DELETE FROM notes WHERE id = 1");
    site.ok(&words("enable app.db"));
    says(&agent, "is held");
    site.ok(&words(ACCEPT));
    converges(&site);
}

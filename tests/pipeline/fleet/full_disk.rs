//! A sink with no room left. A limit on the size of a process's files stands in for a full disk, since any user can set one.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use super::monitoring::{await_get, get};
use super::{Fleet, SINK, assert_has, words};
use crate::support::{BINARY, Process, ensure, eventually};

const LINES: &str = "jsonl:changes.jsonl";
const ROWS: usize = 30_000;
/// Either sink can store the first frame in this, but not all of them.
const ROOM: u32 = 3_500_000;

fn empty_node() -> Fleet {
    let fleet = Fleet::new();
    fleet.node("n", "PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY, v)");
    fleet
}

/// Makes several frames of changes.
fn fill(fleet: &Fleet) {
    fleet.sql(
        "n.db",
        &format!(
            "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})
             INSERT INTO t SELECT i, printf('%080d', i) FROM n"
        ),
    );
}

/// Starts the binary so that a write which would take a file past `bytes` fails, and does not kill it.
fn spawn_with_room(fleet: &Fleet, bytes: u32, line: &str) -> Process {
    let mut command = Command::new("sh");
    command.args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh", "prlimit", &format!("--fsize={bytes}:"), BINARY]);
    command.args(words(line)).args(["--listen", "0"]).current_dir(fleet.path(""));
    fleet.spawn_command(command)
}

fn make_room(process: &Process) {
    let pid = process.child.id().to_string();
    assert!(Command::new("prlimit").args(["--pid", &pid, "--fsize=unlimited"]).status().unwrap().success());
}

fn retries(process: &Process) -> u32 {
    let metrics = get(process, "/metrics");
    metrics.lines().find_map(|line| line.strip_prefix("schema_cdc_retries_total ")?.parse().ok()).unwrap()
}

fn assert_fails_until_there_is_room(fleet: &Fleet, process: &Process, sink: &str) {
    await_get(process, "/health", " 503 ");
    let first = retries(process);
    eventually(|| {
        assert_has(&get(process, "/health"), " 503 ");
        ensure(retries(process) >= first + 3, "it does not retry")
    });
    // The log also shows a recovery too short for a poll to see.
    assert!(!process.log().contains("working again"));

    make_room(process);
    await_get(process, "/health", " 200 ");
    eventually(|| {
        let output = fleet.command(&["verify", "n.db", "--node", "n", "--against", sink]).output().unwrap();
        ensure(output.status.success(), String::from_utf8_lossy(&output.stdout))
    });
    if sink == SINK {
        assert_eq!(fleet.mirrors("n.db", "n", "central.db"), Ok(()));
    } else {
        let id = |line| serde_json::from_str::<Value>(line).unwrap()["after"]["id"].as_u64().unwrap();
        let lines = std::fs::read_to_string(fleet.path("changes.jsonl")).unwrap();
        assert_eq!(lines.lines().map(id).collect::<BTreeSet<_>>().len(), ROWS);
    }
}

#[test]
fn an_agent_is_unhealthy_until_its_sink_has_room() {
    for sink in [SINK, LINES] {
        let fleet = empty_node();
        let agent = format!("agent n.db --node n --to {sink}");
        fleet.ok(&words(&format!("{agent} --once")));
        fill(&fleet);
        let agent = spawn_with_room(&fleet, ROOM, &format!("{agent} --heartbeat 100ms"));
        assert_fails_until_there_is_room(&fleet, &agent, sink);
    }
}

#[test]
fn a_consumer_is_unhealthy_until_its_sink_has_room() {
    for sink in [SINK, LINES] {
        let fleet = empty_node();
        let broker = crate::broker::fleet_url();
        fill(&fleet);
        let consumer = spawn_with_room(&fleet, ROOM, &format!("consume --from {broker} --to {sink}"));
        let _agent = fleet.spawn(&words(&format!("agent n.db --node n --to {broker} --heartbeat 100ms")));
        assert_fails_until_there_is_room(&fleet, &consumer, sink);
    }
}

#[test]
fn an_idle_consumer_that_could_not_create_its_sink_is_healthy_once_it_has() {
    let fleet = Fleet::new();
    let broker = crate::broker::fleet_url();
    let consumer = spawn_with_room(&fleet, 4000, &format!("consume --from {broker} --to {SINK}"));
    await_get(&consumer, "/health", " 503 ");
    make_room(&consumer);
    await_get(&consumer, "/health", " 200 ");
}

//! `status`, heartbeats, the HTTP endpoints and the example files.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::{Fleet, SINK, assert_has, await_log, manual, words};
use crate::support::{Process, ensure, eventually};

/// The whole response of a process that was given `--listen 0`.
pub fn get(process: &Process, path: &str) -> String {
    await_log(process, "/health");
    let log = process.log();
    let address = log.split("http://").nth(1).unwrap().split('/').next().unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[track_caller]
pub fn await_get(process: &Process, path: &str, part: &str) {
    eventually(|| {
        let response = get(process, path);
        ensure(response.contains(part), format_args!("no `{part}` in {response}"))
    });
}

#[test]
fn a_dead_node_differs_from_an_idle_one() {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.node_with("dead", "a");
    fleet.node_with("idle", "a");
    fleet.send("dead");
    let idle = fleet.spawn(&words(&Fleet::agent("idle", "--heartbeat 100ms")));
    eventually(|| {
        let output = fleet.command(&["status", SINK, "--max-lag", "2s"]).output().unwrap();
        let problems = String::from_utf8(output.stderr).unwrap();
        let is_only_dead = problems.contains("`dead` has been silent") && !problems.contains("idle");
        ensure(output.status.code() == Some(1) && is_only_dead, problems)
    });
    assert!(!idle.log().contains("http://"), "it listens unasked");
    let text = fleet.ok(&["status", SINK, "--max-lag", "1h"]);
    assert_eq!(
        words(text.lines().next().unwrap()).join(" "),
        "NODE COPY AGE LAST CONTACT BACKLOG THEN LAG THEN SCHEMA WAITING DEAD"
    );
    assert_has(&text, " v1 ");
    let status = fleet.status(SINK);
    let [dead, idle] = [0, 1].map(|at| &status["nodes"][at]);
    assert!(
        dead["silence_ms"].as_i64().unwrap() >= 2000
            && dead["contact_ms"].as_i64() < idle["contact_ms"].as_i64()
    );
    assert!(idle["lag_ms"].is_u64() && idle["in_snapshot"] == false && idle["schema_version"] == 1, "{idle}");
    assert!(["backlog", "waiting", "dead"].iter().all(|field| idle[field] == 0), "{idle}");
    assert_has(&fleet.ok(&["status", "central.db"]), SINK);
}

#[test]
fn a_silent_nodes_figures_are_dated() {
    let fleet = Fleet::new();
    fleet.node_with("n", "a");
    fleet.ok(&["agent", "n.db", "--node", "n", "--to", SINK, "--once"]);
    fleet.sql("n.db", "INSERT INTO t (id) VALUES (2), (3)");
    fleet.await_status(SINK, |status| status["nodes"][0]["silence_ms"].as_i64() > Some(300));
    let node = &fleet.status(SINK)["nodes"][0];
    assert_eq!(node["age_ms"], node["silence_ms"].as_i64().unwrap() + node["lag_ms"].as_i64().unwrap());
    assert_has(&fleet.ok(&["status", SINK]), "BACKLOG THEN");
}

#[test]
fn a_node_that_matches_no_version_differs_from_a_sink_without_versions() {
    let fleet = Fleet::new();
    fleet.node_with("n", "a");
    fleet.ok(&["agent", "n.db", "--node", "n", "--to", SINK, "--once"]);
    assert_has(&fleet.ok(&["status", SINK]), " not in use ");
    assert!(fleet.status(SINK)["newest_schema_version"].is_null());

    fleet.version(1, "a");
    fleet.sql("n.db", "ALTER TABLE t ADD COLUMN early");
    fleet.send("n");
    assert_has(&fleet.ok(&["status", SINK]), " no match ");
    assert_eq!(fleet.status(SINK)["newest_schema_version"], 1);
}

#[test]
fn a_file_shows_its_backlog_and_lag() {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.node_with("n", "a");
    assert_has(&fleet.fails(&words("status n.db --max-lag 1h")), "nothing reads its log");
    fleet.send("n");
    fleet.ok(&words("status n.db --max-lag 0"));
    fleet.sql("n.db", "INSERT INTO t (id) VALUES (2), (3), (4)");
    assert_eq!(fleet.status("n.db")["cursors"][0]["backlog"], 3);
    fleet.await_status("n.db", |status| status["cursors"][0]["lag_ms"].as_i64() > Some(100));
    assert_has(&fleet.fails(&words("status n.db --max-lag 100ms")), "behind");
    fleet.ok(&words("status n.db --max-lag 1h"));
    fleet.send("n");
    fleet.ok(&words("status n.db --max-lag 0"));
}

/// The agent has never been connected, so it has no cursor yet.
#[test]
fn a_retried_failure_shows_in_status_health_and_metrics() {
    let (fleet, listener) = (Fleet::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    fleet.node_with("n", "a");
    let agent = format!("agent n.db --node n --to amqp://user:secret@{address}/x --listen");
    assert_has(&fleet.fails(&words(&format!("{agent} {address}"))), "cannot listen");
    let mut agent = fleet.spawn(&words(&format!("{agent} 0")));
    await_get(&agent, "/health", " 503 ");
    assert_has(&get(&agent, "/metrics"), "\nschema_cdc_failing 1\n");
    assert_has(&get(&agent, "/other"), " 404 ");
    fleet.await_status("n.db", |status| status["cursors"][0]["trouble"].is_string());
    let text = fleet.fails(&words("status n.db --max-lag 1h"));
    assert_has(&text, &address.to_string());
    assert!(!text.contains("secret") && !get(&agent, "/health").contains("secret"));
    assert!(agent.terminate().success());
    assert!(fleet.status("n.db")["cursors"][0]["trouble"].is_null());
}

fn metric_names(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !(letter.is_ascii_alphanumeric() || letter == '_'));
    words.filter(|word| word.starts_with("schema_cdc_")).map(String::from).collect()
}

#[test]
fn every_documented_metric_is_served() {
    let (fleet, broker) = (Fleet::new(), crate::broker::fleet_url());
    let consumer = fleet.spawn(&["consume", "--from", &broker, "--to", SINK, "--listen", "0"]);
    for counter in ["changes", "repairs", "dead_letters"] {
        assert_has(&get(&consumer, "/metrics"), &format!("\nschema_cdc_{counter}_total 0\n"));
    }
    await_get(&consumer, "/metrics", "\nschema_cdc_dead_letters 0\n");
    assert_has(&fleet.fails(&["status", SINK, "--max-lag", "1h"]), "no node");
    let names = [(r#"é "x"}"#, r#"é \"x\"}"#), (r#"a\"b\"#, r#"a\\\"b\\"#), (r"a\\n", r"a\\\\n")];
    let mut agents = Vec::new();
    for (at, (node, label)) in names.into_iter().enumerate() {
        fleet.node_with(&at.to_string(), "a");
        agents.push(fleet.spawn(&[
            "agent",
            &format!("{at}.db"),
            "--node",
            node,
            "--to",
            &broker,
            "--listen",
            "0",
        ]));
        await_get(
            &consumer,
            "/metrics",
            &format!("\nschema_cdc_node_backlog_records{{node=\"{label}\"}} 0\n"),
        );
    }
    await_get(&consumer, "/metrics", "\nschema_cdc_changes_total 3\n");
    await_get(&agents[0], "/metrics", "\nschema_cdc_changes_total 1\n");
    assert_has(&get(&consumer, "/health"), " 200 ");
    assert_has(&get(&agents[0], "/health"), " 200 ");
    let served = metric_names(&(get(&consumer, "/metrics") + &get(&agents[0], "/metrics")));
    assert_eq!(metric_names(&manual("operations.md")), served);
    let alerting = metric_names(&manual("operations/alerts.yml"));
    assert!(alerting.len() >= 5 && alerting.is_subset(&served), "{alerting:?}");
    fleet.ok(&["status", &broker, "--max-lag", "1h"]);

    agents.clear();
    fleet.ok(&["forget-node", names[0].0, "--at", SINK]);
    await_get(&consumer, "/metrics", &format!("silence_seconds{{node=\"{}\"}} NaN\n", names[0].1));
}

/// Each line is run with its paths, port and broker moved into the site, where it gets as far as a missing file.
#[test]
fn the_units_have_valid_command_lines() {
    let (fleet, broker) = (Fleet::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    for (unit, missing) in [("agent", "app.db"), ("consumer", "fleet/schemas")] {
        let text = manual(&format!("operations/schema-cdc-{unit}.service"));
        let line =
            text.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/schema-cdc ")).unwrap();
        let line = line
            .replace("broker.example", &broker.local_addr().unwrap().to_string())
            .replace("/var/lib/schema-cdc/", "")
            .replace(" /", " ./")
            .replace("9464", "0")
            .replace("9465", "0");
        let output = fleet.command(&words(&line)).env("SCHEMA_CDC_AMQP_PASSWORD", "unused").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_has(&String::from_utf8(output.stderr).unwrap(), missing);
    }
}

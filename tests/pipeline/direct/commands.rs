//! Each command as an operator meets it.

use serde_json::json;

use super::*;
use crate::support::rows;

const COMMANDS: &str = "enable release disable tail status agent consume verify resnapshot migrate dlq schemas forget-node forget-cursor";

#[test]
fn every_command_has_help_and_is_in_the_reference() {
    let (site, reference) = (Site::new(), include_str!("../../../docs/commands.md"));
    let overview = site.ok(&["--help"]);
    assert_has(&overview, "Exit status");
    assert_has(&site.ok(&["--version"]), env!("CARGO_PKG_VERSION"));
    for command in words(COMMANDS) {
        assert_has(&overview, &format!("\n  {command} "));
        assert_has(reference, &format!("`{command} "));
        let help = site.ok(&[command, "--help"]);
        for option in help.split([' ', '\n', ',', ';', '`']).filter(|word| word.starts_with("--")) {
            assert_has(reference, option);
        }
    }
    assert_has(&site.ok(&["agent", "--help"]), "sqlite:PATH");
}

#[test]
fn a_usage_mistake_exits_with_2() {
    let site = Site::new();
    let with = |options| format!("{AGENT} {options}");
    for (line, part) in [
        (String::new(), "Usage"),
        ("enabel app.db".into(), "'enable'"),
        ("agent app.db".into(), "--node"),
        ("migrate app.db".into(), "COMMAND"),
        (with("--read-only --max-log 9"), "cannot be used with"),
        (with("--audit soon"), "--audit"),
        (with("--heartbeat 0"), "100ms"),
    ] {
        let output = site.command(&words(&line)).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &[][..]), "{line}");
        assert_has(&String::from_utf8_lossy(&output.stderr), part);
    }
}

#[test]
fn enable_lists_what_it_ships_and_disable_undoes_it() {
    let site = Site::new();
    site.sql("app.db", &format!("{NOTES}; CREATE VIRTUAL TABLE search USING fts5 (body)"));
    let schema = || rows(&connect(&site.path("app.db")), "SELECT name, sql FROM sqlite_master");
    let (before, enable) = (schema(), words("enable app.db --exclude notes.extra"));
    let report = site.ok(&enable);
    assert_has(&report, "capturing 1 table\n  notes: id, body\nnot capturing `search`");
    let bytes = std::fs::read(site.path("app.db")).unwrap();
    assert_eq!(site.ok(&enable), report);
    assert!(std::fs::read(site.path("app.db")).unwrap() == bytes, "enabling again wrote to the file");
    assert_eq!(json(&site.ok(&words("disable app.db --json"))), json!({ "enabled": false }));
    assert_eq!(schema(), before);
    assert_has(&site.ok(&words("status app.db")), "capture is off");
}

#[test]
fn results_and_failures_come_as_json() {
    let site = mirrored(NOTES);
    let run = |line: &str| json(&site.ok(&[&["--json"], &words(line)[..]].concat()));
    site.sql("app.db", "DELETE FROM notes WHERE id = 1");
    assert_eq!(run("enable app.db")["tables"][0]["table"], "notes");
    assert_eq!(run("status app.db")["cursors"][0]["backlog"], 1);
    assert_eq!(run(&format!("{AGENT} --once")), json!({ "delivered": 1 }));
    assert_eq!(run("status sqlite:central.db")["nodes"][0]["name"], "edge");
    assert_eq!(run(VERIFY)["tables"], json!({ "notes": { "result": "equal", "rows": 2, "checked": 1.0 } }));
    assert_eq!(run("resnapshot app.db"), json!({ "tables": ["notes"] }));
    assert_eq!(run("migrate app.db -- echo noise")["tables"][0]["table"], "notes");
    assert_eq!(run("forget-node edge --at sqlite:central.db"), json!({ "forgotten": "edge" }));
    assert_has(json(&site.fails(&words("enable absent.db --json")))["error"].as_str().unwrap(), "absent.db");
}

#[test]
fn an_agent_stops_cleanly_on_sigterm() {
    let site = captured(NOTES);
    let mut agent = live_agent(&site, "");
    site.sql("app.db", &more_notes(5));
    converges(&site);
    assert!(agent.terminate().success());
    assert_has(&agent.log(), "delivered 8 changes");
    assert_eq!(number(&site, "app.db", "SELECT count(*) FROM _cdc_log"), 1);
    assert_eq!(drain(&site), 0);
}

#[test]
fn tail_prints_changes_and_consumes_nothing() {
    let site = mirrored(NOTES);
    site.sql("app.db", "INSERT INTO notes (id) VALUES (4); UPDATE notes SET body = 'new' WHERE id = 1");
    let ops = |line| -> String {
        site.ok(&words(line)).lines().map(|line| json(line)["op"].as_str().unwrap().to_owned()).collect()
    };
    assert_eq!(ops("tail app.db --once"), "cu");
    assert_eq!(ops("tail app.db --once --snapshot"), "rrrr");
    let mut tail = site.spawn(&words("tail app.db"));
    says(&tail, r#""op":"u""#);
    site.sql("app.db", "DELETE FROM notes WHERE id = 2");
    says(&tail, r#"{"before":{"id":2,"body":"two","extra":20},"after":null"#);
    assert!(tail.terminate().success());
    assert_eq!(drain(&site), 3);
}

#[test]
fn tail_ends_quietly_when_its_reader_has_gone() {
    let site = captured(&format!("{NOTES}; {}", more_notes(2000)));
    let mut tail = site.command(&words("tail app.db")).stdout(std::process::Stdio::piped()).spawn().unwrap();
    drop(tail.stdout.take());
    assert!(tail.wait().unwrap().success());
}

#[test]
fn resnapshot_sends_only_the_named_table() {
    let site = mirrored(&format!("{NOTES}; CREATE TABLE other AS SELECT 1 AS one"));
    site.ok(&words("resnapshot app.db --table NOTES"));
    assert_eq!(drain(&site), 3);
    site.ok(&words("resnapshot app.db"));
    assert_eq!(drain(&site), 4);
}

#[test]
fn forget_node_erases_one_node_which_may_come_back() {
    let site = mirrored(NOTES);
    site.ok(&words("agent app.db --node other --to sqlite:central.db --once"));
    let forget = words("forget-node edge --at sqlite:central.db");
    site.sql("app.db", "DELETE FROM notes WHERE id = 1");
    let mut agent = live_agent(&site, "");
    assert_has(&site.fails(&forget), "stop its agent");
    agent.terminate();
    site.ok(&forget);
    assert_eq!(number(&site, "central.db", "SELECT count(*) FROM notes WHERE _node = 'edge'"), 0);
    assert_eq!(number(&site, "central.db", "SELECT count(*) FROM notes"), 3);
    assert_eq!(number(&site, "central.db", "SELECT count(*) FROM _sink_tombstones"), 0);
    assert_has(&site.fails(&forget), "no node `edge`");
    assert_eq!(drain(&site), 2);
}

#[test]
fn forget_cursor_lets_the_log_be_pruned() {
    let site = mirrored(NOTES);
    site.ok(&words("agent app.db --node abandoned --to sqlite:old.db --once"));
    site.sql("app.db", &more_notes(20));
    drain(&site);
    let status = || json(&site.ok(&words("status app.db --json")));
    assert_eq!(status()["records"], 20);
    site.ok(&["forget-cursor", "app.db", status()["cursors"][0]["name"].as_str().unwrap()]);
    assert_eq!(status()["records"], 0);
    site.ok(&words("agent app.db --node abandoned --to sqlite:old.db --once"));
    assert_eq!(site.mirrors("app.db", "abandoned", "old.db"), Ok(()));
}

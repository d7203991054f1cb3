//! The JSON Lines sink, read as `docs/relay.md` describes it.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::types::ValueRef;
use serde_json::json;

use super::*;

const TO_LINES: &str = "agent app.db --node edge --to jsonl:changes.jsonl --once";
const VERIFY_LINES: &str = "verify app.db --node edge --against jsonl:changes.jsonl";

fn lines(site: &Site) -> Vec<Value> {
    fs::read_to_string(site.path("changes.jsonl")).unwrap().lines().map(json).collect()
}

/// Whether the JSON stands for exactly this value, to a reader that has only doubles for numbers.
fn stands_for(json: &Value, value: ValueRef<'_>) -> bool {
    match value {
        ValueRef::Null => json.is_null(),
        ValueRef::Integer(value) if value.unsigned_abs() < 1 << 53 => json.as_i64() == Some(value),
        ValueRef::Integer(value) => *json == json!({ "$integer": value.to_string() }),
        ValueRef::Real(f64::INFINITY) => *json == json!({ "$real": "Infinity" }),
        ValueRef::Real(f64::NEG_INFINITY) => *json == json!({ "$real": "-Infinity" }),
        ValueRef::Real(value) => json.is_f64() && json.as_f64().map(f64::to_bits) == Some(value.to_bits()),
        ValueRef::Text(bytes) => match str::from_utf8(bytes) {
            Ok(text) => json == text,
            Err(_) => *json == json!({ "$text": BASE64_STANDARD.encode(bytes) }),
        },
        ValueRef::Blob(bytes) => *json == json!({ "$blob": BASE64_STANDARD.encode(bytes) }),
    }
}

#[test]
fn awkward_values_are_lossless() {
    let site = captured("CREATE TABLE t (v)");
    site.ok(&words(TO_LINES));
    site.sql("app.db", &AWKWARD_VALUES.map(|value| format!("INSERT INTO t VALUES ({value});")).concat());
    site.ok(&words(TO_LINES));
    let (lines, source) = (lines(&site), connect(&site.path("app.db")));
    assert_eq!(lines.len(), AWKWARD_VALUES.len());
    for (line, sql) in lines.iter().zip(AWKWARD_VALUES) {
        let is_same = |row: &rusqlite::Row<'_>| Ok(stands_for(&line["after"]["v"], row.get_ref(0)?));
        let rowid = [line["source"]["rowid"].as_i64()];
        assert!(source.query_row("SELECT v FROM t WHERE rowid = ?", rowid, is_same).unwrap(), "{sql}");
    }
}

#[test]
fn each_line_is_a_change_in_debeziums_envelope() {
    let site = captured("CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 'a')");
    site.ok(&words(TO_LINES));
    site.sql(
        "app.db",
        "INSERT INTO t VALUES (2, 'b'); UPDATE t SET v = 'c' WHERE id = 2; DELETE FROM t WHERE id = 1",
    );
    for _ in 0..2 {
        site.ok(&words(TO_LINES));
    }
    let (lines, row) = (lines(&site), |id: u8, v: &str| json!({ "id": id, "v": v }));
    let changes: Value =
        lines.iter().map(|line| json!([line["op"], line["before"], line["after"]])).collect();
    let (a, b, c) = (row(1, "a"), row(2, "b"), row(2, "c"));
    assert_eq!(changes, json!([["r", null, a], ["c", null, b], ["u", b, c], ["d", a, null]]));
    assert!(lines.is_sorted_by(|a, b| a["source"]["position"].as_u64() < b["source"]["position"].as_u64()));
    for line in &lines {
        let source = &line["source"];
        assert_eq!(json!([source["name"], source["table"], source["key"]]), json!(["edge", "t", ["id"]]));
        assert!(
            source["epoch"].is_u64() && source["ts_ms"].as_i64().unwrap() <= line["ts_ms"].as_i64().unwrap()
        );
        assert_eq!(line.as_object().unwrap().len(), 5);
    }
    assert_has(&site.ok(&words(VERIFY_LINES)), "t: equal, 1 row");
}

/// Readers that are written for Debezium take all of these as strings.
#[test]
fn the_source_block_has_debeziums_common_fields() {
    let site = captured("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)");
    site.ok(&words(TO_LINES));
    site.sql("app.db", "INSERT INTO t VALUES (2)");
    let tailed = json(site.ok(&words("tail app.db --once")).lines().last().unwrap());
    site.ok(&words(TO_LINES));
    let lines = lines(&site);
    let epoch = json!(lines[0]["source"]["epoch"].to_string());
    for (line, name, snapshot, epoch) in [
        (&lines[0], "edge", "true", &epoch),
        (&lines[1], "edge", "false", &epoch),
        (&tailed, "app", "false", &Value::Null),
    ] {
        let source = &line["source"];
        assert_eq!(
            ["version", "connector", "name", "db", "snapshot"].map(|field| source[field].as_str()),
            [env!("CARGO_PKG_VERSION"), "schema-cdc", name, name, snapshot].map(Some)
        );
        let position = source["position"].as_u64().unwrap().to_string();
        assert_eq!(json(source["sequence"].as_str().unwrap()), json!([epoch, position]));
    }
}

#[test]
fn the_audit_sends_a_write_that_no_trigger_saw_and_nothing_else() {
    let site = captured(&format!("{NOTES}; {}; CREATE TABLE keyless AS SELECT 1 AS v", more_notes(4200)));
    let audit = || json(&site.ok(&words(&format!("{TO_LINES} --audit 1ms --json"))))["delivered"].as_u64();
    assert_eq!([audit(), audit()], [Some(4204), Some(0)]);
    write_blob(&site);
    assert_has(&site.fails(&words(VERIFY_LINES)), "notes: DIFFERENT");
    assert_eq!([audit(), audit()], [Some(4203), Some(0)]);
    let last = lines(&site).into_iter().rfind(|line| line["after"]["id"] == 3).unwrap();
    assert_eq!(last["after"]["body"], json!({ "$blob": BASE64_STANDARD.encode(b"!\x03") }));
}

#[test]
fn keys_that_were_stored_with_no_hash_are_sent_again_once() {
    let site = captured("CREATE TABLE keyless AS SELECT 1 AS v");
    site.ok(&words(TO_LINES));
    // No key columns, and the rowid 1.
    site.sql("changes.jsonl-state", "UPDATE _sink_keys SET identity = x'000102'");
    for _ in 0..2 {
        site.ok(&words(&format!("{TO_LINES} --audit 1ms")));
    }
    assert_eq!(lines(&site).iter().map(|line| line["op"].clone()).collect::<Value>(), json!(["r", "r"]));
}

#[test]
fn a_row_that_vanished_unseen_gets_its_delete() {
    let site = captured(
        "CREATE TABLE t (id TEXT PRIMARY KEY, v); CREATE TABLE keyless (v); INSERT INTO t VALUES ('kept', 1)",
    );
    back_up(&site, "app.db", "backup.db");
    let deletes_after = |change: &dyn Fn()| {
        change();
        site.ok(&words(&format!("{TO_LINES} --replace")));
        let lines = lines(&site);
        fs::remove_file(site.path("changes.jsonl")).unwrap();
        let show = |line: &Value| json!([line["source"]["table"], line["before"], line["source"]["rowid"]]);
        lines.iter().filter(|line| line["op"] == "d").map(show).collect::<Value>()
    };
    let write = |sql| deletes_after(&|| site.sql("app.db", sql));
    write("INSERT INTO t VALUES ('lost', 2), ('deleted', 3); INSERT INTO keyless VALUES (4)");
    assert_eq!(write("DELETE FROM t WHERE v = 3"), json!([["t", { "id": "deleted", "v": 3 }, null]]));
    assert_eq!(
        deletes_after(&|| back_up(&site, "backup.db", "app.db")),
        json!([["keyless", {}, 1], ["t", { "id": "lost" }, null]])
    );
    assert_eq!(deletes_after(&|| drop(site.ok(&["resnapshot", "app.db"]))), json!([]));
    assert_eq!(write("DROP TABLE t"), json!([["t", { "id": "kept" }, null]]));
}

#[test]
fn a_torn_last_line_is_cut_off_and_a_renamed_file_is_begun_anew() {
    let (site, deliver_one) = (captured(NOTES), |site: &Site| {
        site.sql("app.db", &more_notes(1));
        site.ok(&words(TO_LINES));
        lines(site).len()
    });
    site.ok(&words(TO_LINES));
    let torn = fs::read_to_string(site.path("changes.jsonl")).unwrap() + r#"{"before":""# + &"x".repeat(9000);
    fs::write(site.path("changes.jsonl"), torn).unwrap();
    assert_eq!(deliver_one(&site), 4);
    fs::rename(site.path("changes.jsonl"), site.path("rotated.jsonl")).unwrap();
    assert_eq!(deliver_one(&site), 1);
    fs::write(site.path("changes.jsonl"), r#"{"bef"#).unwrap();
    assert_eq!(deliver_one(&site), 1);
}

#[test]
fn two_agents_append_every_change_to_one_file_though_they_are_killed() {
    let (site, nodes) = (captured(NOTES), ["a", "b"]);
    let agents =
        nodes.map(|node| site.spawn(&["agent", "app.db", "--node", node, "--to", "jsonl:changes.jsonl"]));
    for agent in &agents {
        says(agent, "sending a snapshot");
    }
    for _ in 0..20 {
        site.sql("app.db", &more_notes(100));
    }
    for (node, agent) in nodes.into_iter().zip(agents) {
        drop(agent);
        site.ok(&["agent", "app.db", "--node", node, "--to", "jsonl:changes.jsonl", "--once"]);
    }
    let id = |line: &Value| (line["source"]["name"].to_string(), line["after"]["id"].as_u64());
    assert_eq!(lines(&site).iter().map(id).collect::<std::collections::HashSet<_>>().len(), 2 * 2003);
}

//! Versions that arrive, change and go while the sink has rows.

use std::fs;

use super::monitoring::{await_get, get};
use super::{Fleet, SINK, assert_has, await_log, words};
use crate::support::{ensure, eventually};

fn at_v1() -> Fleet {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.node_with("n", "a");
    fleet.send("n");
    fleet
}

#[test]
fn a_running_relay_lifts_its_rows_and_outlasts_broken_files() {
    let fleet = at_v1();
    let agent = fleet.spawn(&words(&Fleet::agent("n", "--listen 0")));
    let metrics = || get(&agent, "/metrics");
    assert_has(&metrics(), "\nschema_cdc_schemas_failing 0\n");
    fleet.write("schemas/v2/t.json", "{\n  \"table\": \"t\",\n  \"ke");
    await_log(&agent, "v2/t.json:3: ");
    assert_has(&metrics(), "\nschema_cdc_schemas_failing 1\n");
    fleet.write("schemas/v2/t.lua", "function lift(row)\n  retrun row\nend");
    fleet.version(2, "a b");
    await_log(&agent, "v2/t.lua:2: ");
    fleet.sql("n.db", "INSERT INTO t VALUES (2, 'Meanwhile')");
    fleet.await_rows("a", "'A'; 'Meanwhile'");
    fleet.write("schemas/v2/t.lua", "function lift(row) row.b = row.a:lower() return row end");
    fleet.await_rows("b, _cdc_version", "'a' 1; 'meanwhile' 1");
    assert_has(&metrics(), "\nschema_cdc_schemas_failing 0\n");
    fleet.assert_verified("n");
    fleet.sql("n.db", "INSERT INTO t VALUES (3, NULL)");
    await_get(&agent, "/metrics", "\nschema_cdc_dead_letters 1\n");
    assert_has(&metrics(), "\nschema_cdc_dead_letters_total 1\n");
}

#[test]
fn rows_lifted_by_a_version_that_was_edited_are_sent_again() {
    let fleet = at_v1();
    fleet.version(2, "b=wrong");
    for (node, columns) in [("other", "a"), ("upgraded", "b")] {
        fleet.node_with(node, columns);
        fleet.send(node);
    }
    fleet.assert_verified("n");
    fleet.version(2, "b<a");
    fleet.send("n");
    fleet.assert_rows("b", "'A'; 'wrong'; 'B'");
    fleet.assert_different("other");
    for (node, sent) in [("other", "1 change"), ("other", "0 changes"), ("upgraded", "0 changes")] {
        assert_has(&fleet.ok(&words(&Fleet::agent(node, "--once"))), sent);
        fleet.assert_verified(node);
    }

    let agent = fleet.spawn(&words(&Fleet::agent("n", "--audit 0 --heartbeat 20m")));
    await_log(&agent, "as node `n`");
    fleet.write("schemas/v2/t.lua", "function lift(row) row.b = row.b .. '!' return row end");
    fleet.await_rows("b", "'A!'; 'A'; 'B'");
    assert_has(&agent.log(), "edited or removed");
}

#[test]
fn rows_that_a_writer_lifted_without_an_edit_are_sent_again_after_its_restart() {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.version(2, "b=wrong");
    for file in ["v1/t.json", "v2/t.json"] {
        fleet.write(
            &format!("behind/{file}"),
            &fs::read_to_string(fleet.path(&format!("schemas/{file}"))).unwrap(),
        );
    }
    fleet.version(2, "b<a");
    fleet.node_with("n", "a");
    fleet.node_with("old", "a");
    // A writer holds the sink against its versions when it starts, and these two are past that.
    let mut behind =
        fleet.spawn(&words(&format!("agent old.db --node old --to {SINK} --schemas behind --audit 0")));
    fleet.await_rows("b", "'wrong'");
    let _ahead = fleet.spawn(&words(&Fleet::agent("n", "--audit 0")));
    fleet.await_rows("b", "'A'; 'wrong'");
    for (id, rows) in [(2, "'A'; 'wrong'; 'wrong'"), (3, "'A'; 'wrong'; 'wrong'; 'wrong'")] {
        fleet.sql("old.db", &format!("INSERT INTO t VALUES ({id}, 'A')"));
        fleet.await_rows("b", rows);
    }
    behind.terminate();
    fleet.sql("n.db", "INSERT INTO t VALUES (2, 'A')");
    fleet.await_rows("b", "'A'; 'A'; 'wrong'; 'wrong'; 'wrong'");
    fleet.send("old");
    fleet.await_rows("b", "'A'; 'A'; 'A'; 'A'; 'A'");
}

#[test]
fn a_replay_that_lifts_nothing_leaves_the_sink_open_to_writers_without_versions() {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.node_with("n", "a");
    let send = format!("agent n.db --node n --to {SINK} --once");
    fleet.ok(&words(&send));
    fleet.ok(&words(&format!("dlq replay --at {SINK} --schemas schemas")));
    fleet.sql("n.db", "UPDATE t SET a = 'new'");
    fleet.ok(&words(&send));
    fleet.assert_rows("a", "'new'");
}

#[test]
fn a_consumer_asks_for_the_rows_that_an_edited_version_lifted() {
    let (fleet, broker) = (Fleet::new(), crate::broker::fleet_url());
    fleet.version(1, "a");
    fleet.version(2, "b=wrong");
    fleet.node_with("n", "a");
    let _consumer = fleet.spawn(&words(&format!("consume --from {broker} --to {SINK} --schemas schemas")));
    let _agent = fleet.spawn(&words(&format!("agent n.db --node n --to {broker} --audit 0 --heartbeat 20m")));
    fleet.await_rows("b", "'wrong'");
    fleet.version(2, "b<a");
    fleet.await_rows("b", "'A'");
}

#[test]
fn a_row_with_an_added_column_goes_through_the_version_that_brings_it() {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.version(2, "b<a");
    fleet.node_with("n", "a x");
    fleet.send("n");
    fleet.version(3, "b x");
    fleet.write("schemas/v3/t.lua", "function lift(row) row.b = row.b .. '!' return row end");
    fleet.send("n");
    fleet.assert_rows("b, x", "'A!' 'X'");
    fleet.assert_verified("n");
}

#[test]
fn going_back_a_version_is_repaired_and_retiring_one_changes_nothing() {
    let fleet = at_v1();
    fleet.version(2, "a");
    fleet.version(3, "b<a");
    fleet.send("n");
    fs::remove_dir_all(fleet.path("schemas/v1")).unwrap();
    fleet.send("n");
    fleet.assert_rows("a, b", "NULL 'A'");
    fleet.assert_verified("n");
    fs::remove_dir_all(fleet.path("schemas/v3")).unwrap();
    fleet.send("n");
    fleet.assert_rows("a, b", "'A' NULL");
    fleet.assert_verified("n");
}

#[test]
fn what_a_writer_with_older_versions_leaves_is_lifted_by_another() {
    let fleet = at_v1();
    fleet.write("behind/v1/t.json", &fs::read_to_string(fleet.path("schemas/v1/t.json")).unwrap());
    fleet.version(2, "b<a");
    let _ahead = fleet.spawn(&words(&Fleet::agent("n", "")));
    fleet.await_rows("b", "'A'");
    for (node, columns) in [("old", "a"), ("upgraded", "b")] {
        fleet.node_with(node, columns);
        let line = format!("agent {node}.db --node {node} --to {SINK} --schemas behind --once");
        // Whether anything still waits when it exits depends on the other writer.
        fleet.command(&words(&line)).output().unwrap();
    }
    fleet.await_rows("a, b, _cdc_version", "NULL 'A' 1; NULL 'A' 1; NULL 'B' 2");
    fleet.await_status(SINK, |status| status["waiting"] == 0);
    for node in ["n", "old", "upgraded"] {
        fleet.assert_verified(node);
    }
}

#[test]
fn two_consumers_get_a_version_at_different_times() {
    let (fleet, broker) = (Fleet::new(), crate::broker::fleet_url());
    let share = |version: &str| {
        let text = fs::read_to_string(fleet.path(&format!("schemas/{version}/t.json"))).unwrap();
        fleet.write(&format!("late/{version}/t.json"), &text);
    };
    fleet.version(1, "a");
    share("v1");
    let consume =
        |dir| fleet.spawn(&words(&format!("consume --from {broker} --to {SINK} --schemas {dir} --listen 0")));
    let (early, late) = (consume("schemas"), consume("late"));
    let _agents = [("old", "a"), ("upgraded", "b")].map(|(node, columns)| {
        fleet.node_with(node, columns);
        fleet.spawn(&words(&format!("agent {node}.db --node {node} --to {broker}")))
    });
    for consumer in [&early, &late] {
        await_get(consumer, "/metrics", "\nschema_cdc_waiting_events 1\n");
    }
    // Each write is awaited, so the frames go to the consumers in turn.
    let write = |id| {
        for node in ["old", "upgraded"] {
            fleet.sql(&format!("{node}.db"), &format!("INSERT INTO t VALUES ({id}, 'x')"));
            eventually(|| {
                let rows = fleet.select("_node, id, b")?;
                ensure(rows.contains(&format!("'{node}' {id} 'x'")), rows)
            });
        }
    };
    fleet.version(2, "b<a");
    await_log(&early, "up to v2");
    (2..5).for_each(write);
    share("v2");
    await_log(&late, "up to v2");
    write(5);
    let of_node =
        |first, version| format!("NULL '{first}' {version}{}", format!("; NULL 'x' {version}").repeat(4));
    fleet.await_rows("a, b, _cdc_version", &format!("{}; {}", of_node("A", 1), of_node("B", 2)));
    await_get(&late, "/metrics", "\nschema_cdc_waiting_events 0\n");
    fleet.assert_verified("old");
    fleet.assert_verified("upgraded");
}

#[test]
fn a_stored_row_that_a_script_fails_on_stays_until_it_is_mended() {
    for mend in ["dlq replay --at sqlite:central.db --schemas schemas", &Fleet::agent("n", "--once")] {
        let fleet = at_v1();
        fleet.version(2, "b<a");
        fleet.send("n");
        fleet.version(3, "b c");
        fleet.write("schemas/v3/t.lua", "function lift(row) error('not yet') end");
        fleet.send_some("n");
        fleet.assert_rows("b", "'A'");
        fleet.write("schemas/v3/t.lua", "function lift(row) row.c = 'C' return row end");
        fleet.ok(&words(mend));
        fleet.assert_rows("b, c, _cdc_version", "'A' 'C' 1");
        assert_eq!(fleet.status(SINK)["dead"], 0);
        fleet.assert_verified("n");
    }
}

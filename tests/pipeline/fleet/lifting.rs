//! What becomes of an event of each shape.

use super::{Fleet, SINK, assert_has, words};

#[test]
fn rows_are_lifted_over_several_versions_and_verify() {
    let fleet = Fleet::new();
    for (number, columns) in (1..).zip(["a gone", "b<a team=none", "team b", "c<b team"]) {
        fleet.version(number, columns);
    }
    for (node, columns) in [("n1", "a gone"), ("n2", "team b"), ("n4", "c team")] {
        fleet.node_with(node, columns);
        fleet.send(node);
    }
    fleet.sql(
        "n1.db",
        "INSERT INTO t (id) VALUES (2), (3); UPDATE t SET id = 4 WHERE id = 2; DELETE FROM t WHERE id = 3",
    );
    fleet.send("n1");
    fleet.assert_rows(
        "id, c, team, _cdc_version",
        "1 'A' 'none' 1; 4 NULL 'none' 1; 1 'B' 'TEAM' 2; 1 'C' 'TEAM' 4",
    );
    let status = fleet.status(SINK);
    assert_eq!([0, 1, 2].map(|at| status["nodes"][at]["schema_version"].as_u64().unwrap()), [1, 3, 4]);
    for node in ["n1", "n2", "n4"] {
        fleet.assert_verified(node);
    }
    fleet.sql("central.db", "UPDATE t SET team = 'edited' WHERE _node = 'n1' AND id = 1");
    fleet.assert_different("n1");
    fleet.ok(&words(&Fleet::verify("n1", "--repair --schemas schemas")));
    fleet.assert_rows("team", "'none'; 'none'; 'TEAM'; 'TEAM'");

    fleet.ok(&words("agent n1.db --node n1 --to jsonl:out --schemas schemas --once"));
    fleet.ok(&words("verify n1.db --node n1 --against jsonl:out"));
    let lines = std::fs::read_to_string(fleet.path("out")).unwrap();
    assert_has(&lines, r#""after":{"id":1,"c":"A","team":"none"}"#);
    assert_has(&lines, r#""schema_version":1"#);
    fleet.version(5, "d<c team");
    fleet.ok(&words("agent n1.db --node n1 --to jsonl:out --schemas schemas --once --audit 1ms"));
    assert_has(
        &std::fs::read_to_string(fleet.path("out")).unwrap(),
        r#""after":{"id":1,"d":"A","team":"none"}"#,
    );
    fleet.ok(&words("verify n1.db --node n1 --against jsonl:out"));
}

#[test]
fn a_column_can_take_the_name_of_a_dropped_one() {
    let fleet = Fleet::new();
    fleet.version(1, "a b");
    fleet.node_with("n", "a b");
    fleet.send("n");
    fleet.version(2, "b<a");
    fleet.sql("n.db", "INSERT INTO t VALUES (2, 'A2', 'B2')");
    fleet.send("n");
    fleet.assert_rows("a, b", "NULL 'A'; NULL 'A2'");
    fleet.assert_verified("n");
}

#[test]
fn added_columns_widen_the_sink_and_follow_later_renames() {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.node_with("early", "a x own");
    fleet.node_with("exact", "a x y");
    fleet.send("early");
    fleet.send("exact");
    fleet.assert_rows("x, own, _cdc_version", "'X' 'OWN' 1; 'X' NULL 1");
    fleet.version(2, "a x=no y=no");
    fleet.version(3, "a z<x y");
    fleet.sql("early.db", "INSERT INTO t VALUES (2, 'A', 'X2', 'OWN2')");
    fleet.send("early");
    fleet.assert_rows(
        "x, z, y, own, _cdc_version",
        "NULL 'X' 'no' 'OWN' 1; NULL 'X2' 'no' 'OWN2' 1; NULL 'X' 'Y' NULL 2",
    );
    fleet.assert_verified("early");
    fleet.assert_verified("exact");
}

#[test]
fn an_unknown_shape_waits_across_restarts_with_the_older_rows_in_place() {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.node_with("n", "a");
    fleet.sql("n.db", "INSERT INTO t VALUES (2, 'doomed'); CREATE TABLE other (x); CREATE TABLE empty (x)");
    fleet.send("n");
    // The first new name never becomes a version.
    fleet.migrate("n", "ALTER TABLE t RENAME a TO passing; DELETE FROM t WHERE id = 2");
    fleet.send_some("n");
    fleet.migrate("n", "ALTER TABLE t RENAME passing TO b");
    fleet.sql("n.db", "INSERT INTO t VALUES (3, 'new'); INSERT INTO other VALUES (1)");
    fleet.send_some("n");
    fleet.send_some("n");
    let others = "a, (SELECT count(*) FROM other), (SELECT count(*) FROM empty)";
    fleet.assert_rows(others, "'A' 1 0; 'doomed' 1 0");
    assert_eq!(fleet.status(SINK)["nodes"][0]["waiting"], 2);
    assert_has(&fleet.fails(&["status", SINK, "--max-lag", "1h"]), "waiting");

    let _agent = fleet.spawn(&words(&Fleet::agent("n", "")));
    fleet.version(2, "b<a");
    fleet.await_rows("id, b, _cdc_version", "1 'A' 2; 3 'new' 2");
    fleet.await_status(SINK, |status| status["waiting"] == 0);
    fleet.assert_verified("n");
}

#[test]
fn a_lifted_sink_refuses_writers_without_the_versions() {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.version(2, "b<a");
    fleet.node_with("n", "a");
    fleet.ok(&words("agent n.db --node n --to sqlite:central.db --once"));
    fleet.send("n");
    fleet.sql("n.db", "UPDATE t SET a = 'later'");
    for command in ["agent n.db --node n --to sqlite:central.db --once", "dlq replay --at sqlite:central.db"]
    {
        assert_has(&fleet.fails(&words(command)), "`--schemas`");
    }
    fleet.assert_rows("b, _cdc_version", "'A' 1");
    fleet.send("n");
    fleet.assert_rows("b", "'later'");
}

#[test]
fn a_renamed_column_differs_while_its_rows_wait() {
    let fleet = Fleet::new();
    fleet.version(1, "b");
    fleet.node_with("n", "b");
    fleet.send("n");
    fleet.migrate("n", "ALTER TABLE t RENAME COLUMN b TO c");
    fleet.send_some("n");
    fleet.assert_different("n");
    fleet.version(2, "c<b");
    fleet.send("n");
    fleet.assert_rows("c", "'B'");
    fleet.assert_verified("n");
}

//! What a snapshot does to rows that are set aside, and to those that they were to replace.

use super::{Fleet, SINK, assert_has, words};

const PLAIN: &str = "agent n.db --node n --to sqlite:central.db --once";
const REPLAY: &str = "dlq replay --at sqlite:central.db --schemas schemas";

fn script(fleet: &Fleet, version: u32, body: &str) {
    fleet.write(&format!("schemas/v{version}/t.lua"), &format!("function lift(row) {body} return row end"));
}

fn at_v1() -> Fleet {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.node_with("n", "a");
    fleet.send("n");
    fleet
}

fn resnapshot(fleet: &Fleet, options: &str) {
    fleet.ok(&words(&format!("resnapshot n.db {options}")));
}

#[test]
fn a_row_outlasts_snapshots_and_versions_while_its_replacement_is_dead() {
    let fleet = at_v1();
    fleet.version(2, "a b");
    script(&fleet, 2, "assert(row.a ~= 'bad') row.b = 'B'");
    fleet.sql("n.db", "UPDATE t SET a = 'bad'");
    fleet.send_some("n");
    for options in ["--table t", "", "--table t"] {
        resnapshot(&fleet, options);
        fleet.send_some("n");
        fleet.assert_rows("a, b", "'A' 'B'");
        assert_eq!(fleet.status(SINK)["dead"], 1);
    }
    // Lifting the kept row, whether that fails or not, leaves the letter of its replacement.
    fleet.version(3, "a b c");
    for body in ["error('not yet')", "row.c = 'C'"] {
        script(&fleet, 3, body);
        fleet.send_some("n");
    }
    fleet.assert_rows("a, c", "'A' 'C'");
    script(&fleet, 2, "row.b = 'mended'");
    fleet.ok(&words(REPLAY));
    fleet.assert_rows("a, b", "'bad' 'mended'");
}

#[test]
fn a_row_outlasts_a_snapshot_that_triggers_refuse() {
    let fleet = Fleet::new();
    fleet.node_with("n", "a");
    fleet.ok(&words(PLAIN));
    for event in ["INSERT", "UPDATE"] {
        let trigger =
            format!("CREATE TRIGGER no_{event} BEFORE {event} ON t BEGIN SELECT RAISE(ABORT, 'no'); END");
        fleet.sql("central.db", &trigger);
    }
    for _ in 0..2 {
        resnapshot(&fleet, "");
        assert_has(&fleet.fails(&words(PLAIN)), "1 events are dead-lettered");
        fleet.assert_rows("a", "'A'");
    }
}

#[test]
fn rows_that_collide_with_those_a_snapshot_replaces_arrive_at_its_end() {
    let fleet = Fleet::new();
    fleet.node_with("n", "a");
    fleet.sql("n.db", "INSERT INTO t VALUES (2, 'B'), (3, 'C'), (4, 'D'), (5, 'E'), (6, 'F')");
    fleet.ok(&words(PLAIN));
    fleet.sql("central.db", "CREATE UNIQUE INDEX one_each ON t (_node, a)");
    for shift in [10, 1, -1] {
        fleet.migrate("n", &format!("UPDATE t SET id = -id; UPDATE t SET id = {shift} - id"));
        fleet.ok(&words(PLAIN));
        fleet.mirrors("n.db", "n", "central.db").unwrap();
    }
}

#[test]
fn a_snapshot_that_waits_replaces_the_one_before_and_erases_nothing() {
    let fleet = at_v1();
    fleet.sql("n.db", "INSERT INTO t VALUES (2, 'x'), (3, 'y')");
    fleet.send("n");
    fleet.migrate("n", "ALTER TABLE t RENAME a TO b; DELETE FROM t WHERE id = 3");
    for options in ["", "--table t", ""] {
        resnapshot(&fleet, options);
        fleet.send_some("n");
        fleet.assert_rows("a", "'A'; 'x'; 'y'");
        assert_eq!(fleet.status(SINK)["waiting"], 2);
    }
    fleet.version(2, "b<a");
    fleet.version(3, "b c");
    script(&fleet, 3, "assert(row.b ~= 'x') row.c = 'C'");
    fleet.send_some("n");
    fleet.assert_rows("id, c", "1 'C'; 2 NULL");
    assert_eq!(fleet.status(SINK)["waiting"], 0);
}

#[test]
fn the_waiting_floor_of_a_new_epoch_spares_what_a_later_snapshot_keeps() {
    let fleet = at_v1();
    fleet.node("other", "CREATE TABLE t (id INTEGER PRIMARY KEY, b TEXT); INSERT INTO t VALUES (1, 'B')");
    let agent = words("agent other.db --node n --to sqlite:central.db --schemas schemas --once --replace");
    fleet.fails(&agent);
    fleet.ok(&words("resnapshot other.db --table t"));
    fleet.fails(&agent);
    fleet.version(2, "b<a");
    fleet.version(3, "b c");
    script(&fleet, 3, "assert(row.b ~= 'B') row.c = 'C'");
    assert_has(&fleet.fails(&agent), "1 events are dead-lettered");
    fleet.assert_rows("b, c", "'A' 'C'");
}

#[test]
fn a_pass_that_cannot_read_the_sink_is_not_taken_for_done() {
    let fleet = at_v1();
    fleet.version(2, "b<a");
    fleet.sql("central.db", "UPDATE _sink_layouts SET layout = '!' || layout");
    assert_has(&fleet.fails(&words(&Fleet::agent("n", "--once"))), "_sink_layouts");
    fleet.sql("central.db", "UPDATE _sink_layouts SET layout = substr(layout, 2)");
    fleet.send("n");
    fleet.assert_rows("b", "'A'");
}

//! The end of a snapshot and the events before it, in the orders that several consumers can give them.

use std::ops::Range;

use schema_cdc::protocol::{Floor, Frame, Progress, Serial};
use schema_cdc::relay::Endpoint;
use schema_core::Cell;
use schema_core::changes::Change;

use super::{Fleet, SINK, words};
use crate::sinks::{layout, put};

fn receive(fleet: &Fleet, frame: Frame) {
    let sink = Endpoint::Sqlite(fleet.path("central.db"));
    let schemas = Some(fleet.path("schemas")).filter(|folder| folder.exists());
    let mut receiver = sink.receiver(true, schemas.as_deref()).unwrap();
    let frame = Frame { node: "n".into(), epoch: 1, progress: Some(Progress::default()), ..frame };
    receiver.receive(frame).and_then(|()| receiver.sink().commit()).unwrap();
}

fn row(id: i64, sequence: u64) -> Change {
    put(&layout("t", 1, &["id", "a"]), sequence, vec![Cell::Integer(id), "old".into()]).change
}

fn end(table: Option<&str>, begin: u64) -> Frame {
    Frame { floors: vec![Floor { table: table.map(String::from), begin }], ..Frame::default() }
}

fn oversized(change: Change) -> Frame {
    Frame { oversized: vec![change], ..Frame::default() }
}

fn numbered(covers: Range<u64>, frame: Frame) -> Frame {
    Frame { serial: Some(Serial { covers, confirmed: 0 }), ..frame }
}

/// No row can be lifted to a version after the first.
fn version(fleet: &Fleet, number: u32, column: &str) {
    let columns = ["id", column].map(|name| format!(r#"{{"name": "{name}", "type": "blob"}}"#));
    let descriptor = format!(r#"{{"table": "t", "key": ["id"], "columns": [{}]}}"#, columns.join(","));
    fleet.write(&format!("schemas/v{number}/t.json"), &descriptor);
    if number > 1 {
        fleet.write(&format!("schemas/v{number}/t.lua"), "function lift(row) error('never') end");
    }
}

#[test]
fn a_floor_comes_after_the_rows_that_a_consumer_with_older_versions_set_aside() {
    let fleet = Fleet::new();
    version(&fleet, 1, "a");
    let renamed = put(&layout("t", 1, &["id", "b"]), 5, vec![Cell::Integer(1), "new".into()]).change;
    receive(
        &fleet,
        numbered(0..1, Frame { changes: vec![row(1, 1), row(2, 1), renamed], ..Frame::default() }),
    );
    version(&fleet, 2, "b");
    version(&fleet, 3, "c");
    receive(&fleet, numbered(1..2, end(Some("t"), 5)));
    fleet.assert_rows("id, a", "1 'old'");
}

#[test]
fn a_floor_waits_for_the_messages_before_it() {
    let (dead, floor) = (|| oversized(row(1, 5)), || end(Some("t"), 5));
    let overtaken = vec![numbered(2..3, floor()), numbered(1..2, dead())];
    // The agent was cut off after message 2, and sent the snapshot again as 3 to 5.
    let (first, again) = (|| numbered(2..3, floor()), || numbered(1..4, Frame::default()));
    let resent = [[first(), again()], [again(), first()]]
        .map(|start| [start, [numbered(5..6, floor()), numbered(4..5, dead())]].concat());
    for messages in [overtaken].into_iter().chain(resent) {
        let fleet = Fleet::new();
        receive(&fleet, numbered(0..1, Frame { changes: vec![row(1, 1), row(2, 1)], ..Frame::default() }));
        for message in messages {
            fleet.assert_rows("id", "1; 2");
            receive(&fleet, message);
        }
        fleet.assert_rows("id, a", "1 'old'");
        assert_eq!(fleet.status(SINK)["dead"], 1);
    }
}

#[test]
fn a_floor_that_still_waits_does_not_hold_up_a_later_epoch_sent_with_no_broker() {
    let fleet = Fleet::new();
    receive(&fleet, numbered(2..3, end(None, 5)));
    fleet.node_with("n", "a");
    fleet.ok(&words(&format!("agent n.db --node n --to {SINK} --once")));
    fleet.assert_verified("n");
}

#[test]
fn an_event_below_a_floor_is_not_set_aside() {
    for table in [None, Some("t")] {
        let fleet = Fleet::new();
        version(&fleet, 1, "a");
        version(&fleet, 2, "b");
        let set_aside_at = |sequence| {
            let unknown = put(&layout("t", 1, &["id"]), sequence, vec![Cell::Integer(3)]).change;
            receive(
                &fleet,
                Frame { changes: vec![row(2, sequence), unknown], ..oversized(row(1, sequence)) },
            );
            ["dead", "waiting"].map(|kind| fleet.status(SINK)[kind].as_u64().unwrap())
        };
        receive(&fleet, end(table, 5));
        assert_eq!([4, 5, 4].map(set_aside_at), [[0, 0], [2, 1], [2, 1]]);
        fleet.ok(&words(&format!("forget-node n --at {SINK}")));
        assert_eq!(set_aside_at(6), [0, 0]);
    }
}

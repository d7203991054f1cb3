//! Frames that a sink had and lost, or never got; and consumers that share a node's record.

use std::fs;

use lapin::BasicProperties;
use lapin::options::{BasicAckOptions, BasicGetOptions, QueuePurgeOptions};
use schema_cdc::protocol::{Frame, Progress};
use schema_cdc::relay::Receiver;
use schema_cdc::sink::{JsonlSink, Sink, SqliteSink};
use serde_json::Value;

use super::fleet::{Fleet, SINK, says};
use crate::support::{Site, connect, ensure, eventually};

const HEALTH: [&str; 4] = ["status", SINK, "--max-lag", "1h"];

fn purge(fleet: &Fleet) {
    let (queue, options) = (fleet.queue(), QueuePurgeOptions::default());
    assert!(fleet.client().on(async |on| on.queue_purge(queue.into(), options).await).unwrap() > 0);
}

fn take_all(fleet: &Fleet) -> Vec<Vec<u8>> {
    let taken = fleet.client().on(async |on| {
        let mut messages = Vec::new();
        while let Some(message) = on.basic_get(fleet.queue().into(), BasicGetOptions::default()).await? {
            message.ack(BasicAckOptions::default()).await?;
            messages.push(message.delivery.data);
        }
        on.close(200, "".into()).await.map(|()| messages)
    });
    taken.unwrap()
}

fn put(fleet: &Fleet, message: &[u8]) {
    fleet.client().publish(fleet.exchange(), "", message, BasicProperties::default()).unwrap();
}

fn status(fleet: &Fleet) -> Value {
    serde_json::from_str::<Value>(&fleet.site.ok(&["status", SINK, "--json"])).unwrap()["nodes"][0].take()
}

/// A node whose snapshot takes several messages, all at one position.
fn large_fleet() -> Fleet {
    let fleet = Fleet::new(&["a"]);
    fleet.sql("a", "INSERT INTO t (v) SELECT randomblob(700000) FROM json_each('[1, 2, 3, 4]')");
    fleet
}

#[track_caller]
fn is_noticed_and_mended(fleet: &Fleet) {
    fleet.send("a");
    says(&fleet.site.fails(&fleet.consume()), "the sink lacks frames of node `a`");
    says(&fleet.site.fails(&HEALTH), "frames of `a` were lost");
    // Asking twice must not cost two snapshots.
    fleet.site.fails(&fleet.consume());
    fleet.round("a");
    fleet.site.ok(&HEALTH);
    says(&fleet.send("a"), "delivered 0 changes");
}

#[test]
fn a_restored_or_deleted_sink_and_a_purged_queue_are_mended() {
    let fleet = Fleet::new(&["a"]);
    let (sink, backup) = (fleet.site.path("sink.db"), fleet.site.path("backup.db"));
    fleet.round("a");
    connect(&sink).backup(rusqlite::MAIN_DB, &backup, None::<fn(_)>).unwrap();
    fleet.write("a");
    fleet.round("a");
    connect(&backup).backup(rusqlite::MAIN_DB, &sink, None::<fn(_)>).unwrap();
    is_noticed_and_mended(&fleet);

    fs::remove_file(&sink).unwrap();
    is_noticed_and_mended(&fleet);

    fleet.write("a");
    fleet.send("a");
    purge(&fleet);
    is_noticed_and_mended(&fleet);
}

#[test]
fn one_lost_message_of_a_snapshot_is_noticed() {
    let fleet = large_fleet();
    fleet.send("a");
    let mut messages = take_all(&fleet);
    assert!(messages.len() > 2);
    messages.remove(1);
    for message in messages {
        put(&fleet, &message);
    }
    is_noticed_and_mended(&fleet);
}

#[test]
fn a_gap_heals_while_both_sides_run() {
    let fleet = Fleet::new(&["a"]);
    fleet.send("a");
    purge(&fleet);
    let _running = (fleet.agent("a", &[]), fleet.consumer());
    fleet.settles("a");
}

#[test]
fn late_and_repeated_messages_cause_no_resend() {
    let fleet = large_fleet();
    fleet.send("a");
    fleet.write("a");
    fleet.send("a");
    let messages = take_all(&fleet);
    let mut consumer = fleet.consumer();
    put(&fleet, messages.last().unwrap());
    eventually(|| {
        let shown = fleet.site.command(&["status", SINK]).output().unwrap().stdout;
        ensure(String::from_utf8_lossy(&shown).contains("+ gap"), "no gap shows")
    });
    for message in messages.iter().rev().chain(&messages) {
        put(&fleet, message);
    }
    assert!(consumer.terminate().success());
    fleet.site.ok(&fleet.consume());
    fleet.mirrors("a").unwrap();
    assert_eq!(status(&fleet)["has_gap"], false);
    says(&fleet.send("a"), "delivered 0 changes");
}

#[test]
fn messages_that_the_broker_never_took_are_not_missed() {
    let fleet = Fleet::new(&["a"]);
    fleet.round("a");
    let epoch = fleet.number("sink", "SELECT max(_cdc_epoch) FROM t");
    // The mark that an agent leaves if it is killed before it publishes five messages.
    let (client, queue) = (fleet.client(), format!("{}/node/a/mark", fleet.exchange()));
    let (message, held) = client.hold(&queue).unwrap();
    client.release(&held);
    let mut mark: Value = serde_json::from_slice(&message.data).unwrap();
    mark["numbered"] = (mark["numbered"].as_u64().unwrap() + 5).into();
    client.publish(&queue, "", mark.to_string().as_bytes(), BasicProperties::default()).unwrap();
    for _ in 0..2 {
        fleet.write("a");
        fleet.round("a");
    }
    assert_eq!(fleet.number("sink", "SELECT max(_cdc_epoch) FROM t"), epoch);
}

#[test]
fn receivers_that_share_a_sink_never_move_a_node_backwards() {
    let site = Site::new();
    let sinks: [&(dyn Fn() -> Box<dyn Sink> + Sync); 2] =
        [&|| Box::new(SqliteSink::open(site.path("sink.db"), true).unwrap()), &|| {
            Box::new(JsonlSink::open(site.path("sink.jsonl"), true).unwrap())
        }];
    for (open, file) in sinks.into_iter().zip(["sink.db", "sink.jsonl-state"]) {
        let (mut late, progress) = (Receiver::new(open()), Some(Progress::default()));
        let frame = |epoch| Frame { node: "a".into(), epoch, progress, ..Frame::default() };
        late.receive(frame(1)).unwrap();
        late.sink().commit().unwrap();
        // Another consumer has written a later epoch, and commits while this one waits for the lock.
        let other = connect(&site.path(file));
        let write = "UPDATE _sink_records SET record = json_set(record, '$.epoch', 3) WHERE key = 'node/a'";
        other.execute_batch(&format!("BEGIN IMMEDIATE; {write}")).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| late.receive(frame(2)).and_then(|()| late.sink().commit()).unwrap());
            std::thread::sleep(std::time::Duration::from_millis(300));
            other.execute_batch("COMMIT").unwrap();
        });
        assert_eq!(open().state().nodes().unwrap()[0].epoch, 3);
    }
}

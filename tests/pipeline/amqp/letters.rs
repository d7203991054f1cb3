//! What is set aside, and what must never be.

use lapin::BasicProperties;
use serde_json::Value;

use super::fleet::{Fleet, SINK, STRICT, logs, says};
use crate::support::{Site, connect, ensure, eventually};

fn texts(letters: &[Value], field: &str) -> Vec<String> {
    let mut texts: Vec<_> = letters.iter().map(|letter| letter[field].as_str().unwrap().to_owned()).collect();
    texts.sort();
    texts
}

#[test]
fn unreadable_messages_are_set_aside_and_the_rest_flows_on() {
    // The default limit would keep the largest from the consumer.
    let config = vec!["max_message_size = 33554432".into()];
    let options = schema_test_servers::rabbitmq::Options { config, tls: None };
    let broker = schema_test_servers::rabbitmq::Broker::start_with(&options).unwrap();
    let fleet = Fleet::at(&format!("{}?exchange=x", broker.url()), &["a"]);
    fleet.send("a");
    let client = fleet.client();
    let (message, held) = client.hold(&fleet.queue()).unwrap();
    client.release(&held);
    let (good, with) = (&message.data, |at: usize| {
        let mut bytes = message.data.clone();
        bytes[at] += 1;
        bytes
    });
    for bad in [Vec::new(), good[..good.len() - 1].to_vec(), with(15), with(4), vec![7; 17 << 20]] {
        client.publish("x", "", &bad, BasicProperties::default()).unwrap();
    }
    fleet.write("a");
    fleet.send("a");
    says(&fleet.site.fails(&fleet.consume()), "5 events are dead-lettered");
    fleet.mirrors("a").unwrap();
    assert_eq!(fleet.counts(), (0, 0));
    let wanted = ["frame format 3", "larger than 16 MiB", "not a frame", "checksum", "checksum"];
    texts(&fleet.letters(), "reason").iter().zip(wanted).for_each(|(reason, part)| says(reason, part));

    says(&fleet.site.fails(&["dlq", "replay", "--at", SINK]), "applied 0 of 5");
    says(&fleet.site.ok(&["dlq", "discard", "--at", SINK, "--node", "a"]), "discarded 0");
    says(&fleet.site.ok(&["dlq", "discard", "--at", SINK]), "discarded 5");
    fleet.site.ok(&fleet.consume());
}

#[test]
fn a_refused_row_is_set_aside_alone_and_replayed() {
    let fleet = Fleet::new(&["a"]);
    fleet.round("a");
    fleet.sql("sink", "CREATE TRIGGER picky BEFORE INSERT ON t WHEN NEW.v = 'bad' BEGIN SELECT RAISE(ABORT, 'no thanks'); END");
    fleet.sql("a", "INSERT INTO t VALUES (10, 'good'), (11, 'bad'), (12, 'good'), (13, 'bad'); UPDATE t SET v = 'newer' WHERE id = 13");
    fleet.send("a");
    says(&fleet.site.fails(&fleet.consume()), "2 events are dead-lettered");
    assert_eq!(fleet.number("sink", "SELECT sum(id) FROM t WHERE id >= 10"), 10 + 12 + 13);
    let letters = fleet.letters();
    let at = &letters[0]["position"];
    assert_eq!(at["epoch"], fleet.number("sink", "SELECT _cdc_epoch FROM t WHERE id = 10"));
    assert_eq!(at["sequence"], fleet.number("sink", "SELECT _cdc_seq + 1 FROM t WHERE id = 10"));
    let list = fleet.site.ok(&["dlq", "list", "--at", SINK, "--node", "a"]);
    says(&list, &format!("a t 11 at {}:{}: no thanks", at["epoch"], at["sequence"]));

    let replay = ["dlq", "replay", "--at", SINK];
    says(&fleet.site.fails(&replay), "are left");
    fleet.sql("sink", "DROP TRIGGER picky");
    fleet.site.ok(&replay);
    fleet.mirrors("a").unwrap();
    assert_eq!(fleet.site.ok(&["dlq", "list", "--at", SINK]), "");
}

#[test]
fn dlq_refuses_what_is_no_sink() {
    let site = Site::new();
    says(&site.fails(&["dlq", "list", "--at", "amqp://127.0.0.1:1"]), "name the consumer's sink");
    site.fails(&["dlq", "discard", "--at", SINK]);
    assert!(!site.path("sink.db").exists());
}

#[test]
fn redeliveries_and_an_outage_of_the_sink_lose_nothing() {
    let fleet = Fleet::new(&["a"]);
    fleet.round("a");
    fleet.write("a");
    fleet.send("a");
    let client = fleet.client();
    for count in 0..45 {
        eventually(|| ensure(count % 22 != 0 || fleet.counts().0 > 0, "the broker dropped the frame"));
        client.release(&client.hold(&fleet.queue()).unwrap().1);
    }
    let lock = connect(&fleet.site.path("sink.db"));
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let consumer = fleet.consumer();
    logs(&consumer, "retrying");
    drop(lock);
    fleet.settles("a");
    assert_eq!(fleet.letters(), [Value::Null; 0]);
}

/// `fits` and `too_large` are sizes of a cell.
fn large_rows(fleet: &Fleet, fits: usize, too_large: usize) {
    fleet.round("a");
    fleet.sql(
        "a",
        &format!(
            "INSERT INTO t VALUES (10, randomblob({fits})), (11, zeroblob({too_large})), (12, 'small');
             UPDATE t SET v = zeroblob({fits}) WHERE id = 10"
        ),
    );
    fleet.send("a");
    says(&fleet.site.fails(&fleet.consume()), "1 events are dead-lettered");
    assert_eq!(
        fleet.number("sink", &format!("SELECT sum(id) FROM t WHERE v IN ('small', zeroblob({fits}))")),
        22
    );
    let letters = fleet.letters();
    assert_eq!((&letters[0]["key"], &letters[0]["can_replay"]), (&"11".into(), &false.into()));
    says(&texts(&letters, "reason")[0], "too large");

    fleet.site.ok(&["dlq", "discard", "--at", SINK]);
    fleet.sql("a", "DELETE FROM t WHERE id IN (10, 11)");
    fleet.round("a");
}

#[test]
fn a_large_row_arrives_or_is_reported_by_key() {
    large_rows(&Fleet::new(&["a"]), 7 << 20, 17 << 20);
}

#[test]
fn many_small_rows_under_a_long_name_are_not_taken_for_a_memory_bomb() {
    let (fleet, name) = (Fleet::new(&["a"]), "c".repeat(100_000));
    let rows = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 1000) SELECT i FROM n";
    fleet.sql("a", &format!("CREATE TABLE long ({name} INTEGER PRIMARY KEY); INSERT INTO long {rows}"));
    fleet.round("a");
}

#[test]
fn the_same_holds_under_a_lowered_message_size() {
    let fleet = Fleet::at(&format!("{}?exchange=small", STRICT.0.url()), &["a"]);
    large_rows(&fleet, 50_000, 70_000);

    // Long names fill a message before its rows do, and cost none of them.
    let name = "c".repeat(20_000);
    for table in 0..2 {
        fleet.sql("a", &format!("CREATE TABLE wide{table} (k TEXT PRIMARY KEY, {name})"));
    }
    fleet.round("a");
    let rows =
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 400) SELECT i, randomblob(5000) FROM n";
    fleet.sql("a", &format!("INSERT INTO wide0 {rows}; INSERT INTO wide1 {rows}"));
    fleet.round("a");

    fleet.sql(
        "a",
        "INSERT INTO wide0 VALUES ('key' || hex(zeroblob(40000)), 1); DELETE FROM wide0 WHERE k LIKE 'key%'",
    );
    fleet.send("a");
    fleet.site.fails(&fleet.consume());
    says(&texts(&fleet.letters(), "key")[0], "key000");
    fleet.mirrors("a").unwrap();

    fleet.sql("a", &format!("CREATE TABLE wider ({name}, {name}2)"));
    let agent = ["agent", "a.db", "--node", "a", "--to", &fleet.url, "--once"];
    says(&fleet.site.fails(&agent), "max_message_size");
}

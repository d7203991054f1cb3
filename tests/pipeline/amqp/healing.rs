//! Deleted topology, and nodes that are cloned, restored or moved.

use lapin::options::ExchangeDeleteOptions;
use lapin::types::FieldTable;

use super::fleet::{Fleet, SINK, says};
use crate::support::connect;

#[test]
fn the_frames_of_a_deleted_queue_are_sent_again_by_every_node() {
    let fleet = Fleet::new(&["a", "b"]);
    fleet.send("a");
    fleet.send("b");
    fleet.client().delete_queue(&fleet.queue()).unwrap();
    fleet.round("a");
    // This one never sees the queue missing.
    fleet.round("b");
    says(&fleet.send("b"), "delivered 0 changes");
}

#[test]
fn deleted_topology_heals_while_both_sides_run() {
    let fleet = Fleet::new(&["a"]);
    let (_agent, _consumer, client) = (fleet.agent("a", &[]), fleet.consumer(), fleet.client());
    let (exchange, queue) = (fleet.exchange(), &fleet.queue()[..]);
    let mark = &format!("{exchange}/node/a/mark")[..];
    let unbind = |queue: &str, exchange: &str| {
        client.on(async |on| {
            on.queue_unbind(queue.into(), exchange.into(), "".into(), FieldTable::default()).await
        })
    };
    let delete = |name: &str| {
        client.on(async |on| on.exchange_delete(name.into(), ExchangeDeleteOptions::default()).await)
    };
    let damages: [&dyn Fn() -> lapin::Result<()>; 6] = [
        &|| client.delete_queue(queue).map(drop),
        &|| unbind(queue, exchange),
        &|| delete(exchange),
        &|| client.delete_queue(mark).map(drop),
        &|| unbind(mark, mark),
        &|| delete(mark),
    ];
    fleet.settles("a");
    for damage in damages {
        damage().unwrap();
        fleet.write("a");
        fleet.settles("a");
    }
}

#[test]
fn a_node_moves_to_a_direct_sink_and_back() {
    let fleet = Fleet::new(&["a"]);
    let go_direct = || {
        fleet.write("a");
        fleet.site.ok(&["agent", "a.db", "--node", "a", "--to", SINK, "--once"]);
        fleet.mirrors("a").unwrap();
        fleet.write("a");
    };
    fleet.round("a");
    go_direct();
    fleet.send("a");
    says(&fleet.site.fails(&fleet.consume()), "run the agent again");
    fleet.round("a");

    // Frames that were left in the queue are harmless.
    fleet.write("a");
    fleet.send("a");
    go_direct();
    fleet.site.ok(&fleet.consume());
    fleet.round("a");

    go_direct();
    let _running = (fleet.agent("a", &[]), fleet.consumer());
    fleet.settles("a");
}

fn copy(fleet: &Fleet, from: &str, to: &str) {
    connect(&fleet.site.path(from)).backup(rusqlite::MAIN_DB, fleet.site.path(to), None::<fn(_)>).unwrap();
}

#[test]
fn a_cloned_node_is_stopped() {
    let fleet = Fleet::new(&["a"]);
    fleet.round("a");
    let (mut original, _consumer) = (fleet.agent("a", &[]), fleet.consumer());
    fleet.write("a");
    fleet.settles("a");
    copy(&fleet, "a.db", "clone.db");
    fleet.sql("clone", "INSERT INTO t VALUES (100, 'from the clone')");
    let refusal = fleet.site.fails(&["agent", "clone.db", "--node", "a", "--to", &fleet.url]);
    says(&refusal, "another agent is running as node `a`");
    fleet.write("a");
    fleet.settles("a");
    assert!(original.terminate().success());
}

#[test]
fn a_restored_node_is_held_even_after_writing_past_its_mark() {
    let fleet = Fleet::new(&["a"]);
    fleet.round("a");
    copy(&fleet, "a.db", "backup.db");
    for writes_after_restore in [0, 5] {
        fleet.write("a");
        fleet.round("a");
        copy(&fleet, "backup.db", "a.db");
        (0..writes_after_restore).for_each(|_| fleet.write("a"));
        says(&fleet.site.fails(&["agent", "a.db", "--node", "a", "--to", &fleet.url, "--once"]), "is held");
        fleet.site.ok(&["accept-node", "a", "--at", &fleet.url]);
        fleet.round("a");
    }
}

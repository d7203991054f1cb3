//! Ids, documents, and what is left after an attempt that was cut short.

use schema_cdc::Failure;
use schema_core::Cell;
use schema_test_servers::couchbase::{Durability, Fault};
use serde_json::json;

use super::Cluster;
use crate::sinks::{apply, at, delete, layout, put, stored, surely};
use crate::support::{ensure, eventually};

#[test]
fn ids_and_documents_are_as_the_manual_says() {
    let cluster = Cluster::start();
    let (users, pairs) = (layout("users", 1, &["id", "kind"]), layout("a/b", 2, &["x", "y"]));
    let mut keyless = put(&layout("log", 0, &["line"]), 1, vec![Cell::Null]);
    keyless.change.rowid = Some(12);
    let rows = [
        put(&users, 3, vec![Cell::Integer(7), Cell::Integer(i64::MAX)]),
        delete(put(&users, 4, vec![Cell::Integer(8), Cell::Null])),
        put(&pairs, 1, vec!["it's é".into(), Cell::Real(7.0)]),
        put(&pairs, 1, vec![Cell::Blob(vec![0, 255]), Cell::Null]),
        put(&users, 1, vec![Cell::Text(vec![b'k'; 300]), Cell::Null]),
        keyless,
    ];
    apply(&mut *cluster.open(""), "shop-1", &rows);
    let ids = [
        "a%2Fb/'it%27s%20%C3%A9',7.0",
        "a%2Fb/x'00ff',null",
        "log/rowid=12",
        "users/#D2Lcwpws0KVwhQ5qyEG2rjCNPwceNartmbtevaCpIlw",
        "users/7",
        "users/8",
    ];
    assert_eq!(cluster.ids("row/"), ids.map(|id| format!("row/shop-1/{id}")));
    let documents = cluster.documents("");
    let live = &documents["row/shop-1/users/7"];
    let wanted = json!({
        "kind": "row", "node": "shop-1", "table": "users", "epoch": 1, "seq": 3, "time_ms": 0,
        "layout": live["layout"], "data": { "id": 7, "kind": { "$integer": "9223372036854775807" } },
    });
    assert_eq!(*live, wanted);
    assert_eq!(
        documents[&format!("layout/{}", live["layout"].as_str().unwrap())],
        json!({ "kind": "layout", "layout": *users })
    );
    assert_eq!(
        documents["row/shop-1/users/8"],
        json!({ "kind": "tombstone", "node": "shop-1", "table": "users", "epoch": 1, "seq": 4, "time_ms": 0 })
    );
}

#[test]
fn a_row_is_written_once_for_a_frame_and_every_write_is_durable() {
    for (option, level) in [
        ("", Durability::PersistToMajority),
        ("durability=persist_active", Durability::MajorityAndPersistActive),
        ("durability=majority", Durability::Majority),
    ] {
        let (cluster, table) = (Cluster::start(), layout("t", 1, &["k"]));
        let mut sink = cluster.open(option);
        let rows: Vec<_> = (0..100).map(|sequence| put(&table, sequence, vec![Cell::Integer(1)])).collect();
        apply(&mut *sink, "n", &rows);
        apply(&mut *sink, "n", &rows);
        // The first is the blank that the row replaces.
        let of_row = cluster.server.mutations().into_iter().filter(|write| write.id == "row/n/t/1");
        assert_eq!(of_row.map(|write| write.durability).collect::<Vec<_>>(), [None, Some(level)]);
        apply(&mut *sink, "n", &[delete(put(&table, 100, vec![Cell::Integer(1)]))]);
        sink.raise_floor("n", None, at(101)).unwrap();
        assert_eq!(cluster.ids("row/"), [""; 0]);
        sink.records().set("key", Some("text")).unwrap();
        sink.records().set("key", None).unwrap();
        assert_eq!(
            cluster.server.mutations().iter().filter(|write| write.durability != Some(level)).count(),
            1
        );
    }
}

#[test]
fn a_sweep_that_was_cut_short_is_finished_by_its_repeat_or_by_a_duplicate() {
    let (cluster, table) = (Cluster::start(), layout("t", 1, &["k"]));
    let rows = [1, 2, 3].map(|key| put(&table, 1, vec![Cell::Integer(key)]));
    apply(&mut *cluster.open(""), "n", &rows);
    let mut sink = cluster.open("timeout=2");
    surely(&mut *sink, |sink| sink.records().get("connected"));
    cluster.server.fail_next_write(Fault::NoAnswerApplied);
    assert!(matches!(sink.raise_floor("n", None, at(5)), Err(Failure::Transient(_))));
    assert_eq!((cluster.ids("floor/").len(), cluster.ids("row/").len()), (1, 3));
    apply(&mut *sink, "n", &rows[..1]);
    assert_eq!(cluster.ids("row/"), ["row/n/t/2", "row/n/t/3"]);
    surely(&mut *sink, |sink| sink.raise_floor("n", None, at(5)));
    assert_eq!(cluster.ids("row/"), [""; 0]);
}

#[test]
fn a_row_that_lands_after_the_sweep_is_taken_back() {
    let (cluster, table) = (Cluster::start(), layout("t", 1, &["k"]));
    let (mut writer, mut sweeper) = (cluster.open(""), cluster.open(""));
    apply(&mut *writer, "n", &[put(&table, 9, vec![Cell::Integer(1)])]);
    cluster.server.set_held(Some("row/n/t/2"));
    std::thread::scope(|threads| {
        threads.spawn(|| apply(&mut *writer, "n", &[put(&table, 1, vec![Cell::Integer(2)])]));
        eventually(|| ensure(cluster.server.writes_held() > 0, "the write has not come"));
        sweeper.raise_floor("n", None, at(5)).unwrap();
        cluster.server.set_held(None);
    });
    let landed = cluster.server.mutations().into_iter().filter(|write| write.id == "row/n/t/2");
    assert_eq!(landed.map(|write| write.removed).collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn a_write_that_lands_after_its_retry_and_a_sweep_leaves_no_row() {
    let (cluster, table) = (Cluster::start(), layout("t", 1, &["k"]));
    let (mut sink, late) = (cluster.open("timeout=2"), [put(&table, 1, vec![Cell::Integer(2)])]);
    apply(&mut *sink, "n", &[put(&table, 9, vec![Cell::Integer(1)])]);
    cluster.server.set_held(Some("row/n/t/2"));
    eventually(|| {
        assert!(matches!(sink.apply("n", &late), Err(Failure::Transient(_))));
        ensure(cluster.server.writes_held() > 0, "the write has not come")
    });
    surely(&mut *sink, |sink| sink.raise_floor("n", None, at(5)));
    apply(&mut *sink, "n", &late);
    cluster.server.set_held(None);
    eventually(|| ensure(cluster.ids("row/").len() == 2, "the write has not landed"));
    assert_eq!(stored(&mut *sink, "n", "t").len(), 1);
    surely(&mut *sink, |sink| sink.raise_floor("n", None, at(6)));
    assert_eq!(cluster.ids("row/"), ["row/n/t/1"]);
}

#[test]
fn each_fault_on_a_write_ends_in_the_row_and_no_refusal() {
    let (cluster, table) = (Cluster::start(), layout("t", 1, &["k"]));
    let mut sink = cluster.open("timeout=2");
    apply(&mut *sink, "n", &[put(&table, 0, vec![Cell::Integer(1)])]);
    for (sequence, fault) in (1..).zip(Fault::ALL) {
        let row = [put(&table, sequence, vec![Cell::Integer(1)])];
        cluster.server.fail_next_write(fault);
        apply(&mut *sink, "n", &row);
        assert_eq!(stored(&mut *sink, "n", "t"), row, "{fault:?}");
    }
    assert_eq!(cluster.server.faults_injected(), Fault::ALL.len());
}

#[test]
fn a_row_that_is_too_large_is_refused_alone_and_only_while_it_is_the_newest() {
    let (cluster, table) = (Cluster::start(), layout("t", 1, &["k", "v"]));
    let row =
        |sequence, key, bytes| put(&table, sequence, vec![Cell::Integer(key), Cell::Text(vec![1; bytes])]);
    // JSON takes six bytes for each of these.
    let (mut sink, rows) = (cluster.open(""), [row(1, 1, 1), row(2, 1, 3_500_000), row(3, 2, 1)]);
    let refusals = sink.apply("n", &rows).unwrap();
    assert!(matches!(&refusals[..], [(1, reason)] if reason.contains("20 MiB")), "{refusals:?}");
    assert_eq!(stored(&mut *sink, "n", "t"), [row(1, 1, 1), row(3, 2, 1)]);
    apply(&mut *sink, "n", &[row(4, 1, 2)]);
    apply(&mut *sink, "n", &rows);
}

#[test]
fn a_lease_is_renewed_without_calls_and_an_owner_that_lost_it_is_told() {
    let cluster = Cluster::start();
    let (mut first, mut second) = (cluster.open("lease=600"), cluster.open("lease=1"));
    (0..50).for_each(|_| first.records().claim("n").unwrap());
    assert_eq!(cluster.server.mutations().len(), 1);
    // To the second, whose term is shorter, the first seems to have died.
    second.records().claim("n").unwrap();
    eventually(|| ensure(cluster.server.mutations().len() > 4, "the lease is not being renewed"));
    drop(first);
    assert_eq!(cluster.ids("lease/"), ["lease/n"]);
    cluster.server.set_outage(true);
    eventually(|| {
        ensure(matches!(second.records().claim("n"), Err(Failure::Transient(_))), "it is still held")
    });
    cluster.server.set_outage(false);
    surely(&mut *second, |sink| sink.records().claim("n"));
}

#[test]
fn an_update_of_a_record_sees_a_write_that_came_between() {
    let cluster = Cluster::start();
    let (mut sink, mut other) = (cluster.open(""), cluster.open(""));
    // The first gets in the way of an insert, and the second in that of a replacement.
    let mut intrusions = ["first", "second"].into_iter();
    let mut change = |text: Option<String>| {
        if let Some(intrusion) = intrusions.next() {
            std::thread::scope(|scope| {
                scope.spawn(|| other.records().set("key", Some(intrusion)).unwrap());
            });
        }
        Ok(Some(text.unwrap_or_default() + ", changed"))
    };
    sink.records().update("key", &mut change).unwrap();
    assert_eq!(other.records().get("key").unwrap().unwrap(), "second, changed");
}

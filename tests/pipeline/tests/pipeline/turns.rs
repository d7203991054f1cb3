//! Two databases under one node name are stopped at every kind of destination, and restored ones are not.

use std::fs;
use std::time::Duration;

use schema_cdc::relay::{Agent, Control, Endpoint};
use schema_core::prelude::*;
use schema_rocks::RocksStore;

use crate::broker::fleet_url;
use crate::couchbase::Cluster;
use crate::support::Site;

const SINK: &str = "sqlite:sink.db";
const TAKEN: &str = "another database has taken the name `edge`";

fn set_up(site: &Site, db: &str) {
    site.sql(db, "CREATE TABLE t (id INTEGER PRIMARY KEY, v)");
    site.ok(&["enable", db]);
    write(site, db);
}

fn write(site: &Site, db: &str) {
    site.sql(db, "INSERT INTO t (v) VALUES (random())");
}

fn copy(site: &Site, from: &str, to: &str) {
    fs::copy(site.path(from), site.path(to)).unwrap();
}

fn agent<'a>(db: &'a str, node: &'a str, url: &'a str) -> [&'a str; 7] {
    ["agent", db, "--node", node, "--to", url, "--once"]
}

#[track_caller]
fn is_refused(site: &Site, args: &[&str]) {
    let said = site.fails(args);
    assert!(said.contains(TAKEN), "{said}");
}

/// `sink` is where the rows end up, which for a broker is not `url`.
fn the_database_that_comes_back_is_stopped(url: &str, sink: &str) {
    let site = Site::new();
    let holds = |db, node| {
        if url != sink {
            site.ok(&["consume", "--from", url, "--to", sink, "--once"]);
        }
        site.ok(&["verify", db, "--node", node, "--against", sink]);
    };
    for db in ["a.db", "b.db"] {
        set_up(&site, db);
        site.ok(&agent(db, "edge", url));
    }
    for _ in 0..2 {
        is_refused(&site, &agent("a.db", "edge", url));
        holds("b.db", "edge");
        write(&site, "a.db");
        write(&site, "b.db");
        site.ok(&agent("b.db", "edge", url));
    }
    // Either fix that the message names delivers all that was written meanwhile.
    site.ok(&agent("a.db", "own", url));
    holds("a.db", "own");
    holds("b.db", "edge");
    site.ok(&["forget-node", "edge", "--at", url]);
    site.ok(&agent("a.db", "edge", url));
    holds("a.db", "edge");
}

#[test]
fn at_a_sqlite_sink() {
    the_database_that_comes_back_is_stopped(SINK, SINK);
}

#[test]
fn at_json_lines() {
    the_database_that_comes_back_is_stopped("jsonl:lines", "jsonl:lines");
}

#[test]
fn at_couchbase() {
    let cluster = Cluster::start();
    the_database_that_comes_back_is_stopped(&cluster.url(""), &cluster.url(""));
}

#[test]
fn at_a_broker() {
    the_database_that_comes_back_is_stopped(&fleet_url(), SINK);
}

#[test]
fn a_sink_that_asks_for_every_table_does_not_let_it_back_in() {
    let (site, url) = (Site::new(), fleet_url());
    for db in ["a.db", "b.db"] {
        set_up(&site, db);
        site.ok(&agent(db, "edge", &url));
    }
    let consume = ["consume", "--from", &format!("{url}&queue=new"), "--to", SINK, "--once"];
    site.ok(&consume);
    is_refused(&site, &agent("a.db", "edge", &url));
    site.ok(&agent("b.db", "edge", &url));
    is_refused(&site, &agent("a.db", "edge", &url));
    site.ok(&consume);
    assert_eq!(site.mirrors("b.db", "edge", "sink.db"), Ok(()));
}

#[test]
fn of_clones_that_only_read_one_keeps_the_name() {
    let site = Site::new();
    let reading = |db| [&agent(db, "edge", SINK)[..], &["--read-only"]].concat();
    set_up(&site, "a.db");
    site.ok(&reading("a.db"));
    copy(&site, "a.db", "b.db");
    copy(&site, "a.db", "c.db");
    for db in ["a.db", "b.db"] {
        write(&site, db);
        site.ok(&reading(db));
    }
    // This one has no record of its own, so the others' logs go on from all that it sends.
    site.ok(&reading("c.db"));
    is_refused(&site, &reading("a.db"));
    is_refused(&site, &reading("b.db"));
    assert_eq!(site.mirrors("c.db", "edge", "sink.db"), Ok(()));
}

#[test]
fn any_backup_is_accepted_any_number_of_times_and_so_is_a_new_database() {
    let site = Site::new();
    let send = |db| {
        site.ok(&agent(db, "edge", SINK));
        assert_eq!(site.mirrors(db, "edge", "sink.db"), Ok(()));
    };
    set_up(&site, "a.db");
    for backup in ["old", "new"] {
        write(&site, "a.db");
        send("a.db");
        copy(&site, "a.db", backup);
    }
    for backup in ["old", "new", "old", "old", "new"] {
        copy(&site, backup, "a.db");
        send("a.db");
    }
    for backup in ["old", "new"] {
        copy(&site, backup, "moved");
        fs::rename(site.path("moved"), site.path("a.db")).unwrap();
        send("a.db");
    }
    // A spare machine stands in, then the last backup is put on a third.
    set_up(&site, "spare.db");
    send("spare.db");
    copy(&site, "new", "third.db");
    send("third.db");
    // The first machine is set up afresh, and its database is later moved to the spare one.
    fs::remove_file(site.path("a.db")).unwrap();
    set_up(&site, "a.db");
    send("a.db");
    fs::rename(site.path("a.db"), site.path("spare.db")).unwrap();
    send("spare.db");
}

#[test]
fn the_copy_that_a_move_left_behind_is_stopped_and_a_move_back_is_not() {
    let site = Site::new();
    set_up(&site, "a.db");
    site.ok(&agent("a.db", "edge", SINK));
    for (from, to) in [("a.db", "b.db"), ("b.db", "a.db")] {
        copy(&site, from, to);
        write(&site, to);
        site.ok(&agent(to, "edge", SINK));
        is_refused(&site, &agent(from, "edge", SINK));
        assert_eq!(site.mirrors(to, "edge", "sink.db"), Ok(()));
    }
}

#[test]
fn repairing_from_a_backup_does_not_take_the_name() {
    for is_outdated in [true, false] {
        let site = Site::new();
        set_up(&site, "a.db");
        site.ok(&agent("a.db", "edge", SINK));
        copy(&site, "a.db", "backup.db");
        if is_outdated {
            write(&site, "a.db");
            site.ok(&agent("a.db", "edge", SINK));
        }
        site.sql("sink.db", "UPDATE t SET v = 'wrong'");
        let repair = |db| ["verify", db, "--node", "edge", "--against", SINK, "--repair"];
        let said = site.fails(&repair("backup.db"));
        assert!(said.contains("last ran on a file in another place"), "{said}");
        site.ok(&repair("a.db"));
        assert_eq!(site.mirrors("a.db", "edge", "sink.db"), Ok(()));
    }
}

#[test]
fn a_mark_that_records_no_place_lets_the_node_repair() {
    let site = Site::new();
    set_up(&site, "a.db");
    site.ok(&agent("a.db", "edge", SINK));
    site.sql(
        "sink.db",
        "UPDATE _sink_records SET record = json_remove(record, '$.holders') WHERE key = 'mark/edge'",
    );
    copy(&site, "sink.db", "old-sink.db");
    write(&site, "a.db");
    site.ok(&agent("a.db", "edge", SINK));
    copy(&site, "old-sink.db", "sink.db");
    site.ok(&["verify", "a.db", "--node", "edge", "--against", SINK, "--repair"]);
    assert_eq!(site.mirrors("a.db", "edge", "sink.db"), Ok(()));
}

#[derive(Schema)]
#[schema(cdc)]
struct Reading {
    #[schema(key)]
    id: u32,
}

catalog!(Edge { Reading });

#[test]
fn a_rocksdb_store_that_comes_back_is_stopped() {
    let site = Site::new();
    let send = |name| {
        let db = RocksStore::<Edge>::open(site.path(name)).unwrap();
        db.put(&Reading { id: 1 }).unwrap();
        let central = Endpoint::Sqlite(site.path("sink.db")).destination(None)?;
        Agent::new(db.changes().log()?, "edge", "central", central)?.run(&Control::once(Duration::ZERO))
    };
    assert_eq!([send("a"), send("b")], [Ok(()), Ok(())]);
    assert!(send("a").unwrap_err().to_string().contains(TAKEN));
    assert_eq!(send("b"), Ok(()));
}

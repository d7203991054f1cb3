//! A database that does not continue its node's history is held at every kind of destination. A healthy one never is.

use std::fs;
use std::time::Duration;

use schema_cdc::relay::{Agent, Control, Endpoint};
use schema_cdc::{Failure, Reason};
use schema_core::prelude::*;
use schema_rocks::RocksStore;
use serde_json::Value;

use crate::broker::fleet_url;
use crate::couchbase::Cluster;
use crate::support::{Site, connect, ensure, eventually, rows};

const SINK: &str = "sqlite:sink.db";
const STRANGER: &str = "is not the one that its rows came from";
const RESTORED: &str = "lacks changes that were delivered";
const REPLACED: &str = "was replaced by another";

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

fn with<'a>(args: [&'a str; 7], option: &'a str) -> Vec<&'a str> {
    [&args[..], &[option]].concat()
}

#[track_caller]
fn is_held(site: &Site, args: &[&str], reason: &str) {
    let said = site.fails(args);
    assert!(said.contains("`edge` is held") && said.contains(reason), "{said}");
    assert!(said.contains("accept-node edge") && said.contains("another `--node`"), "{said}");
}

fn consume<'a>(url: &'a str, sink: &'a str) -> [&'a str; 6] {
    ["consume", "--from", url, "--to", sink, "--once"]
}

/// The sink's hold on `edge`, in its `status`.
fn hold(site: &Site, sink: &str) -> Value {
    let status: Value = serde_json::from_str(&site.ok(&["status", sink, "--json"])).unwrap();
    status["nodes"][0]["hold"].clone()
}

/// `sink` is where the rows end up, which for a broker is not `url`.
fn a_re_imaged_node_is_held_until_an_operator_decides(url: &str, sink: &str) {
    let site = Site::new();
    let drain = || url == sink || site.command(&consume(url, sink)).output().unwrap().status.success();
    let mirrors = |db, node| {
        assert!(drain());
        site.ok(&["verify", db, "--node", node, "--against", sink]);
    };
    set_up(&site, "a.db");
    site.ok(&agent("a.db", "edge", url));
    site.sql("b.db", "CREATE TABLE t (id INTEGER PRIMARY KEY, v)");
    site.ok(&["enable", "b.db"]);
    is_held(&site, &agent("b.db", "edge", url), STRANGER);
    assert_eq!(drain(), url == sink);
    site.ok(&["verify", "a.db", "--node", "edge", "--against", sink]);
    for end in [sink, "b.db"] {
        is_held(&site, &["status", end, "--max-lag", "1h"], STRANGER);
    }
    // The node's own database goes on, which ends the hold.
    write(&site, "a.db");
    site.ok(&agent("a.db", "edge", url));
    mirrors("a.db", "edge");
    assert!(site.fails(&["accept-node", "edge", "--at", sink]).contains("no node `edge` is held"));

    is_held(&site, &agent("b.db", "edge", url), STRANGER);
    drain();
    site.ok(&["accept-node", "edge", "--at", sink]);
    assert!(drain());
    site.ok(&agent("b.db", "edge", url));
    mirrors("b.db", "edge");
    for end in [sink, "b.db"] {
        site.ok(&["status", end, "--max-lag", "1h"]);
    }
    // The one that was replaced does not come back by itself, and can have a name of its own.
    is_held(&site, &with(agent("a.db", "edge", url), "--replace"), REPLACED);
    site.ok(&agent("a.db", "own", url));
    site.ok(&agent("b.db", "edge", url));
    mirrors("a.db", "own");
    mirrors("b.db", "edge");
}

#[test]
fn at_a_sqlite_sink() {
    a_re_imaged_node_is_held_until_an_operator_decides(SINK, SINK);
}

#[test]
fn at_json_lines() {
    a_re_imaged_node_is_held_until_an_operator_decides("jsonl:lines", "jsonl:lines");
}

#[test]
fn at_couchbase() {
    let cluster = Cluster::start();
    a_re_imaged_node_is_held_until_an_operator_decides(&cluster.url(""), &cluster.url(""));
}

#[test]
fn at_a_broker() {
    a_re_imaged_node_is_held_until_an_operator_decides(&fleet_url(), SINK);
}

#[test]
fn a_running_agent_stays_up_while_held_and_one_accept_serves_every_sink() {
    for is_accepted_at_broker in [false, true] {
        let (site, url) = (Site::new(), fleet_url());
        let second = format!("{url}&queue=second");
        let _consumers = [(&url, SINK), (&second, "sqlite:second.db")]
            .map(|(url, sink)| site.spawn(&consume(url, sink)[..5]));
        let converges = || {
            for sink in ["sink.db", "second.db"] {
                eventually(|| site.mirrors("a.db", "edge", sink));
            }
        };
        set_up(&site, "a.db");
        copy(&site, "a.db", "backup.db");
        write(&site, "a.db");
        let mut agent = site.spawn(&agent("a.db", "edge", &url)[..6]);
        converges();
        fs::rename(site.path("backup.db"), site.path("a.db")).unwrap();
        for sink in [SINK, "sqlite:second.db"] {
            eventually(|| ensure(hold(&site, sink)["reason"] == "restored", "the sink shows no hold"));
        }
        write(&site, "a.db");
        assert_eq!(rows(&connect(&site.path("sink.db")), "SELECT id FROM t").unwrap().len(), 2);
        assert!(site.mirrors("a.db", "edge", "sink.db").is_err());
        site.ok(&["accept-node", "edge", "--at", if is_accepted_at_broker { &url } else { SINK }]);
        converges();
        assert_eq!(hold(&site, "sqlite:second.db"), Value::Null);
        assert!(agent.terminate().success());
    }
}

#[test]
fn with_the_mark_lost_the_sink_tells_the_node_from_its_backup_and_its_image() {
    let (site, url) = (Site::new(), fleet_url());
    set_up(&site, "a.db");
    for older in ["image.db", "backup.db"] {
        copy(&site, "a.db", older);
        write(&site, "a.db");
        site.ok(&agent("a.db", "edge", &url));
    }
    site.ok(&consume(&url, SINK));
    for older in ["image.db", "backup.db"] {
        site.ok(&["forget-node", "edge", "--at", &url]);
        site.ok(&agent(older, "edge", &url));
        is_held(&site, &consume(&url, SINK), RESTORED);
        is_held(&site, &agent(older, "edge", &url), RESTORED);
        assert_eq!(site.mirrors("a.db", "edge", "sink.db"), Ok(()));
    }
    site.ok(&["forget-node", "edge", "--at", &url]);
    write(&site, "a.db");
    site.ok(&agent("a.db", "edge", &url));
    site.ok(&consume(&url, SINK));
    assert_eq!(site.mirrors("a.db", "edge", "sink.db"), Ok(()));
}

#[test]
fn a_sink_that_asked_for_every_table_gets_them_from_the_node_after_a_stranger_has_come_and_gone() {
    let (site, url) = (Site::new(), fleet_url());
    set_up(&site, "a.db");
    set_up(&site, "b.db");
    site.ok(&agent("a.db", "edge", &url));
    let new = format!("{url}&queue=new");
    site.ok(&consume(&new, SINK));
    is_held(&site, &agent("b.db", "edge", &url), STRANGER);
    site.ok(&agent("a.db", "edge", &url));
    site.ok(&consume(&new, SINK));
    assert_eq!(site.mirrors("a.db", "edge", "sink.db"), Ok(()));
}

#[test]
fn a_node_whose_log_is_lost_or_whose_file_moves_is_not_held() {
    for option in ["--audit=0", "--read-only"] {
        let site = Site::new();
        set_up(&site, "a.db");
        let send = |db| {
            write(&site, db);
            site.ok(&with(agent(db, "edge", SINK), option));
            assert_eq!(site.mirrors(db, "edge", "sink.db"), Ok(()), "{option}");
        };
        send("a.db");
        copy(&site, "sink.db", "old-sink.db");
        for loss in [
            "INSERT INTO t (v) VALUES (1); DELETE FROM _cdc_log WHERE seq < (SELECT max(seq) FROM _cdc_log)",
            "DELETE FROM _cdc_log",
            "DELETE FROM _cdc_log; DELETE FROM _cdc_state; DELETE FROM _cdc_cursors",
            "DROP TABLE _cdc_log; DROP TABLE _cdc_state; DROP TABLE _cdc_cursors; DROP TABLE _cdc_images",
        ] {
            site.sql("a.db", loss);
            site.ok(&["enable", "a.db"]);
            send("a.db");
        }
        copy(&site, "old-sink.db", "sink.db");
        send("a.db");
        fs::create_dir(site.path("elsewhere")).unwrap();
        copy(&site, "a.db", "elsewhere/b.db");
        send("elsewhere/b.db");
        is_held(&site, &with(agent("a.db", "edge", SINK), option), RESTORED);
    }
}

#[test]
fn a_database_that_lost_every_row_unseen_is_held_and_one_that_deleted_them_is_not() {
    for url in [SINK.to_owned(), fleet_url()] {
        let site = Site::new();
        let round = || {
            let sent = site.command(&agent("a.db", "edge", &url)).output().unwrap().status.success();
            sent & (url == SINK || site.command(&consume(&url, SINK)).output().unwrap().status.success())
        };
        set_up(&site, "a.db");
        assert!(round());
        site.sql("a.db", "DELETE FROM t; VACUUM");
        assert!(round());
        write(&site, "a.db");
        assert!(round());
        site.sql("a.db", "DROP TABLE t; CREATE TABLE t (id INTEGER PRIMARY KEY, v)");
        assert!(!round());
        // Rows that it gets later do not set it free.
        site.sql("a.db", "INSERT INTO t VALUES (7, 7)");
        is_held(&site, &agent("a.db", "edge", &url), "has lost every row");
        assert_eq!(rows(&connect(&site.path("sink.db")), "SELECT id FROM t").unwrap(), ["[Integer(1)]"]);
        site.ok(&["accept-node", "edge", "--at", &url]);
        assert!(round());
        assert_eq!(site.mirrors("a.db", "edge", "sink.db"), Ok(()));
    }
}

#[test]
fn a_withheld_table_does_not_let_a_snapshot_empty_the_others() {
    let site = Site::new();
    set_up(&site, "a.db");
    site.sql("a.db", "CREATE TABLE secrets (v)");
    site.ok(&["enable", "a.db", "--exclude", "secrets"]);
    site.ok(&agent("a.db", "edge", SINK));
    site.sql("a.db", "CREATE TABLE later (v); DROP TABLE t; CREATE TABLE t (id INTEGER PRIMARY KEY, v)");
    is_held(&site, &agent("a.db", "edge", SINK), "has lost every row");
}

#[test]
fn a_held_agent_does_not_keep_the_right_one_out() {
    let cluster = Cluster::start();
    for url in [SINK.to_owned(), fleet_url(), cluster.url("")] {
        let site = Site::new();
        set_up(&site, "a.db");
        set_up(&site, "b.db");
        site.ok(&agent("a.db", "edge", &url));
        let stranger = site.spawn(&agent("b.db", "edge", &url)[..6]);
        eventually(|| ensure(stranger.log().contains("is held"), "the stranger is not held"));
        // It takes the name for an instant at each retry.
        eventually(|| {
            ensure(site.command(&agent("a.db", "edge", &url)).output().unwrap().status.success(), &url)
        });
    }
}

#[test]
fn an_accept_outlasts_a_restore_of_the_sink_and_vouches_for_no_backup() {
    let site = Site::new();
    set_up(&site, "a.db");
    set_up(&site, "b.db");
    site.ok(&agent("a.db", "edge", SINK));
    copy(&site, "sink.db", "old-sink.db");
    site.ok(&with(agent("b.db", "edge", SINK), "--replace"));
    copy(&site, "b.db", "backup.db");
    copy(&site, "old-sink.db", "sink.db");
    write(&site, "b.db");
    site.ok(&agent("b.db", "edge", SINK));
    is_held(&site, &agent("backup.db", "edge", SINK), RESTORED);
    is_held(&site, &with(agent("a.db", "edge", SINK), "--replace"), REPLACED);
    assert_eq!(site.mirrors("b.db", "edge", "sink.db"), Ok(()));
}

#[test]
fn a_stranger_can_be_accepted_at_a_sink_whose_own_mark_is_outdated() {
    let (site, url) = (Site::new(), fleet_url());
    set_up(&site, "a.db");
    set_up(&site, "b.db");
    site.ok(&agent("a.db", "edge", SINK));
    site.ok(&agent("a.db", "edge", &url));
    site.ok(&consume(&url, SINK));
    is_held(&site, &agent("b.db", "edge", SINK), STRANGER);
    site.ok(&["accept-node", "edge", "--at", SINK]);
    site.ok(&agent("b.db", "edge", SINK));
    assert_eq!(site.mirrors("b.db", "edge", "sink.db"), Ok(()));
}

#[test]
fn replace_takes_any_backup_any_number_of_times_and_a_new_database() {
    let site = Site::new();
    let send = |db| {
        write(&site, db);
        site.ok(&with(agent(db, "edge", SINK), "--replace"));
        assert_eq!(site.mirrors(db, "edge", "sink.db"), Ok(()));
    };
    set_up(&site, "a.db");
    for backup in ["old", "new"] {
        send("a.db");
        copy(&site, "a.db", backup);
    }
    send("a.db");
    for backup in ["old", "new", "old", "old", "new"] {
        copy(&site, backup, "a.db");
        send("a.db");
    }
    set_up(&site, "spare.db");
    send("spare.db");
    is_held(&site, &with(agent("a.db", "edge", SINK), "--replace"), REPLACED);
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
        assert!(said.contains("last ran on a file at another path"), "{said}");
        site.ok(&repair("a.db"));
        assert_eq!(site.mirrors("a.db", "edge", "sink.db"), Ok(()));
    }
}

#[derive(Schema)]
#[schema(cdc)]
struct Reading {
    #[schema(key)]
    id: u32,
}

catalog!(Edge { Reading });

#[test]
fn another_rocksdb_store_is_held() {
    let site = Site::new();
    let central = Endpoint::Sqlite(site.path("sink.db"));
    let send = |name| {
        let db = RocksStore::<Edge>::open(site.path(name)).unwrap();
        db.put(&Reading { id: 1 }).unwrap();
        let mut agent = Agent::new(db.changes().log()?, "edge", "central", central.destination(None)?)?;
        agent.run(&Control::once(Duration::ZERO))
    };
    let held = |reason| Err(Failure::Held("edge".into(), reason));
    assert_eq!([send("a"), send("b")], [Ok(()), held(Reason::Stranger)]);
    central.receiver(false, None).unwrap().accept_node("edge").unwrap();
    assert_eq!([send("b"), send("a")], [Ok(()), held(Reason::Replaced)]);
}

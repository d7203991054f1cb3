//! Frames on their way from agents to sinks.

use std::time::Duration;

use schema_cdc::capture::Capture;
use schema_cdc::relay::{Agent, Control, Endpoint};

use super::fleet::{Fleet, SINK, db, logs, says};
use crate::broker::shared;
use crate::support::{Process, ensure, eventually, scale};

#[test]
fn an_agent_may_start_before_any_consumer() {
    let fleet = Fleet::new(&["a"]);
    says(&fleet.site.fails(&["status", &fleet.url]), "has no queue");
    says(&fleet.send("a"), "delivered 2 changes");
    eventually(|| ensure(matches!(fleet.counts(), (1.., 0)), "no frame waits"));
    let queues = shared().ctl(&["list_queues", "name", "type", "durable"]).unwrap();
    says(&queues, &format!("{}\tquorum\ttrue", fleet.queue()));
    let client = fleet.client();
    let (message, held) = client.hold(&fleet.queue()).unwrap();
    assert_eq!(*message.properties.delivery_mode(), Some(2), "persistent");
    client.release(&held);

    fleet.round("a");
    assert_eq!(fleet.counts(), (0, 0));
    fleet.write("a");
    says(&fleet.send("a"), "delivered 4 changes");
    says(&fleet.site.ok(&fleet.consume()), "delivered 4 changes");
    fleet.mirrors("a").unwrap();
}

fn delivered(mut process: Process) -> u64 {
    assert!(process.terminate().success());
    process.log().rsplit("delivered ").next().unwrap().split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn consumers_share_a_queue_and_each_sink_gets_everything() {
    let fleet = Fleet::new(&["a"]);
    fleet.round("a");
    let consumers = [fleet.consumer(), fleet.consumer()];
    fleet.await_consumers(2);
    let agent = fleet.agent("a", &[]);
    for _ in 0..10 {
        fleet.write("a");
        fleet.settles("a");
    }
    let shares = consumers.map(delivered);
    assert!(shares.iter().all(|share| *share > 0), "{shares:?}");
    assert_eq!((shares.iter().sum::<u64>(), delivered(agent)), (40, 40));

    // This sink comes late, and while the node is away.
    let second = format!("{}&queue=second", fleet.url);
    let consume = ["consume", "--from", &second, "--to", "sqlite:second.db", "--once"];
    fleet.site.ok(&consume);
    for changes in ["delivered 13 changes", "delivered 4 changes"] {
        fleet.write("a");
        fleet.round("a");
        says(&fleet.site.ok(&consume), changes);
        fleet.site.mirrors("a.db", "a", "second.db").unwrap();
    }
}

#[test]
fn once_does_not_succeed_while_another_consumer_holds_frames() {
    let fleet = Fleet::new(&["a"]);
    fleet.send("a");
    let client = fleet.client();
    let (_, held) = client.hold(&fleet.queue()).unwrap();
    says(&fleet.site.fails(&[&fleet.consume()[..], &["--timeout", "1s"]].concat()), "may hold frames");
    client.release(&held);
    // Two that drain together must not wait for each other for ever.
    for mut consumer in [fleet.site.spawn(&fleet.consume()), fleet.site.spawn(&fleet.consume())] {
        assert!(consumer.wait().success());
        fleet.mirrors("a").unwrap();
    }
}

#[test]
fn a_forgotten_node_starts_over() {
    let fleet = Fleet::new(&["a"]);
    let forget = ["forget-node", "a", "--at", &fleet.url];
    says(&fleet.site.fails(&forget), "no node `a`");
    fleet.round("a");
    let mut agent = fleet.agent("a", &[]);
    eventually(|| ensure(fleet.counts().0 > 0, "the agent has not connected"));
    says(&fleet.site.fails(&forget), "is running");
    assert!(agent.terminate().success());
    fleet.site.ok(&forget);
    says(&fleet.site.fails(&forget), "no node `a`");
    says(&fleet.send("a"), "delivered 2 changes");
}

#[test]
fn verify_and_the_audit_reach_the_sink_through_two_consumers() {
    let fleet = Fleet::new(&["a"]);
    fleet.round("a");
    let verify = ["verify", "a.db", "--node", "a", "--against", &fleet.url];
    says(&fleet.site.fails(&[&verify[..], &["--timeout", "1s"]].concat()), "no consumer answered");
    let mistyped = format!("{}&queue=mian", fleet.url);
    says(&fleet.site.fails(&["verify", "a.db", "--node", "a", "--against", &mistyped]), "has no queue");
    let _consumers = [fleet.consumer(), fleet.consumer()];
    says(&fleet.site.ok(&verify), "t: equal, 2 rows");
    let damage = || fleet.sql("sink", "UPDATE t SET v = 'wrong' WHERE id = 1");
    damage();
    says(&fleet.site.fails(&verify), "DIFFERENT");
    says(&fleet.site.ok(&[&verify[..], &["--repair"]].concat()), "sent again");
    fleet.mirrors("a").unwrap();

    let agent = fleet.agent("a", &["--audit", "300ms"]);
    damage();
    fleet.settles("a");
    logs(&agent, "differs from the sink");
    says(&fleet.site.ok(&verify), "t: equal, 2 rows");
}

#[test]
fn an_agent_that_runs_once_audits_if_a_consumer_answers() {
    let fleet = Fleet::new(&["a"]);
    fleet.round("a");
    fleet.sql("sink", "UPDATE t SET v = 'wrong' WHERE id = 1");
    let mut alone = fleet.agent("a", &["--once", "--audit", "1ms", "--timeout", "1s"]);
    assert!(alone.wait().success());
    says(&alone.log(), "asking again on the next run");
    let _consumer = fleet.consumer();
    fleet.await_consumers(1);
    assert!(fleet.agent("a", &["--once", "--audit", "1ms"]).wait().success());
    fleet.settles("a");
}

#[test]
fn a_consumer_that_runs_once_stays_for_an_audit() {
    let fleet = Fleet::new(&["a"]);
    fleet.round("a");
    fleet.sql("sink", "UPDATE t SET v = 'wrong' WHERE id = 1");
    // A difference is confirmed after this span too, during which the queue is empty.
    std::thread::sleep(Duration::from_secs(2));
    let mut agent = fleet.agent("a", &["--once", "--audit", "2s"]);
    eventually(|| ensure(fleet.counts().0 == 2, "the heartbeat and the question are not queued"));
    fleet.site.ok(&fleet.consume());
    assert_eq!(fleet.mirrors("a"), Ok(()));
    assert!(agent.wait().success());
}

#[test]
fn a_consumer_that_is_stopped_while_it_only_waits_for_a_question_succeeds() {
    let fleet = Fleet::new(&["a"]);
    fleet.round("a");
    let mut verify = fleet.site.spawn(&["verify", "a.db", "--node", "a", "--against", &fleet.url]);
    eventually(|| ensure(fleet.counts().0 == 1, "the question is not queued"));
    let mut consumer = fleet.site.spawn(&fleet.consume());
    assert!(verify.wait().success());
    assert!(consumer.terminate().success(), "{}", consumer.log());
}

#[test]
fn the_audit_covers_every_queue_that_the_agent_names() {
    let mut fleet = Fleet::new(&["a"]);
    let second = format!("{}&queue=second", fleet.url);
    let _consumers =
        [fleet.consumer(), fleet.site.spawn(&["consume", "--from", &second, "--to", "sqlite:second.db"])];
    fleet.url += "&queue=main&queue=second";
    let agent = fleet.agent("a", &["--audit", "100ms"]);
    // A snapshot that the start of a consumer causes would mend it too.
    eventually(|| {
        if fleet.site.mirrors("a.db", "a", "second.db").is_ok() {
            fleet.sql("second", "DELETE FROM t");
        }
        ensure(agent.log().contains("differs from the sink"), "the audit found nothing")
    });
    eventually(|| fleet.site.mirrors("a.db", "a", "second.db"));
}

#[test]
fn three_hundred_nodes_feed_one_sink_through_two_consumers() {
    let names: Vec<_> = (0..300).map(|number| format!("n{number}")).collect();
    let fleet = Fleet::new(&names.iter().map(String::as_str).collect::<Vec<_>>());
    fleet.site.ok(&fleet.consume());
    let _consumers = [fleet.consumer(), fleet.consumer()];
    let to: Endpoint = fleet.url.replace("heartbeat=3", "heartbeat=30").parse().unwrap();
    // Thirty at a time fit the usual limit of 1024 open files. A long run has all at once.
    std::thread::scope(|scope| {
        for group in names.chunks(scale(10, 1)) {
            let (fleet, to) = (&fleet, &to);
            scope.spawn(move || {
                for node in group {
                    let log = Capture::open(fleet.site.path(&db(node))).unwrap();
                    let mut agent = Agent::new(log, node, "broker", to.destination(None).unwrap()).unwrap();
                    for _ in 0..scale(1, 3) {
                        fleet.write(node);
                        agent.run(&Control::once(Duration::from_mins(2))).unwrap();
                    }
                }
            });
        }
    });
    for node in &names {
        fleet.settles(node);
    }
    let status: serde_json::Value =
        serde_json::from_str(&fleet.site.ok(&["status", SINK, "--json"])).unwrap();
    assert_eq!((status["nodes"].as_array().unwrap().len(), fleet.letters().len()), (300, 0));
}

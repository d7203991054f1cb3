//! Brokers that push back, and everything failing under write load.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use schema_test_servers::proxy::Proxy;
use schema_test_servers::rabbitmq::Broker;

use super::fleet::{Fleet, db, logs, says};
use crate::broker::shared;
use crate::support::{connect, ensure, eventually, scale};

const RECORDS: &str = "SELECT count(*) FROM _cdc_log";

#[test]
fn the_log_is_pruned_only_after_the_broker_confirms() {
    let broker = Broker::start().unwrap();
    let fleet = Fleet::at(&format!("{}?exchange=x", broker.url()), &["a"]);
    fleet.round("a");
    (0..10).for_each(|_| fleet.write("a"));
    let backlog = fleet.number("a", RECORDS);
    let fails = || {
        let mut agent = fleet.agent("a", &["--once", "--timeout", "1s"]);
        assert_eq!((agent.wait().code(), fleet.number("a", RECORDS)), (Some(1), backlog));
        agent.log()
    };
    broker.block().unwrap();
    says(&fails(), "blocks publishers");
    broker.kill();
    fails();
    broker.restart().unwrap();
    says(&fleet.send("a"), "delivered 40 changes");
    assert!(fleet.number("a", RECORDS) < 5);

    // The broker now has the only copy of those changes, and must keep the mark too.
    broker.restart().unwrap();
    says(&fleet.send("a"), "delivered 0 changes");
    let agent = fleet.agent("a", &[]);
    broker.block().unwrap();
    let _consumer = fleet.consumer();
    fleet.settles("a");
    fleet.write("a");
    logs(&agent, "blocks publishers");
    eventually(|| {
        ensure(fleet.site.ok(&["status", "a.db"]).contains("blocks publishers"), "status is silent")
    });
    broker.unblock().unwrap();
    fleet.settles("a");
}

#[test]
fn a_full_queue_holds_the_agent_back_and_drops_nothing() {
    let fleet = Fleet::new(&["a"]);
    let only = format!("^{}$", fleet.queue());
    shared().ctl(&["set_policy", fleet.exchange(), &only, r#"{"max-length": 2}"#]).unwrap();
    fleet.round("a");
    let agent = fleet.agent("a", &[]);
    eventually(|| {
        fleet.write("a");
        ensure(agent.log().contains("is its queue full?"), "the queue takes everything")
    });
    let _consumer = fleet.consumer();
    fleet.settles("a");
    assert!(!agent.log().contains("snapshot"));
}

#[test]
fn a_link_that_goes_silent_is_replaced_and_not_taken_for_a_clone() {
    let (mut fleet, proxy) = (Fleet::new(&["a"]), Proxy::start(shared().port()).unwrap());
    fleet.round("a");
    fleet.url = fleet.url.replace(&format!("127.0.0.1:{}", shared().port()), &proxy.address().to_string());
    let (mut agent, _consumer) = (fleet.agent("a", &[]), fleet.consumer());
    for _ in 0..2 {
        fleet.write("a");
        fleet.settles("a");
        proxy.silence();
    }
    logs(&agent, "working again");
    assert_eq!(agent.child.try_wait().unwrap(), None);
}

#[derive(Debug, Clone, Copy)]
enum Fault {
    KillAgent,
    KillConsumer,
    KillBroker,
    Cut,
    Block,
    SinkOutage,
}

const NODES: [&str; 3] = ["a", "b", "c"];
/// Each consumer's queue, which is also the name of its sink.
const QUEUES: [&str; 3] = ["main", "main", "second"];

/// Rows are seldom written twice, so that a later change does not hide a lost one.
fn write_until(stop: &AtomicBool, fleet: &Fleet, mut random: fastrand::Rng) {
    let files = NODES.map(|node| connect(&fleet.site.path(&db(node))));
    while !stop.load(Ordering::Relaxed) {
        let (old, value) = (format!("(SELECT max(id) - {} FROM t)", random.u32(1..40)), random.i64(..));
        let sql = match random.u8(..6) {
            0 => format!("DELETE FROM t WHERE id = {old}"),
            1 => format!("UPDATE t SET v = {value} WHERE id = {old}"),
            2 => format!("UPDATE OR REPLACE t SET id = -id WHERE id = {old}"),
            _ => format!("INSERT INTO t (v) VALUES ({value}), (zeroblob({}))", random.u32(..300)),
        };
        files[random.usize(..NODES.len())].execute_batch(&sql).unwrap();
        sleep(Duration::from_millis(15));
    }
}

/// Stops the writer even if the test panics.
struct Stop<'f>(&'f AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn survive(seed: u64, rounds: usize) {
    use Fault::{Block, Cut, KillAgent, KillBroker, KillConsumer, SinkOutage};
    let (broker, mut random) = (Broker::start().unwrap(), fastrand::Rng::with_seed(seed));
    let proxy = Proxy::start(broker.port()).unwrap();
    let url = broker.url().replace(&format!("127.0.0.1:{}", broker.port()), &proxy.address().to_string());
    let fleet = Fleet::at(&format!("{url}?exchange=x"), &NODES);
    let consumer = |queue: &str| {
        let (from, to) = (format!("{}&queue={queue}", fleet.url), format!("sqlite:{queue}.db"));
        fleet.site.spawn(&["consume", "--from", &from, "--to", &to])
    };
    // The audit would mend what was lost.
    let agent = |node: &str| fleet.agent(node, &["--audit", "0"]);
    let (mut consumers, mut agents) = (QUEUES.map(consumer), NODES.map(agent));
    let all_equal = || {
        let equal = |node, sink| fleet.site.mirrors(&db(node), node, &db(sink));
        NODES.iter().try_for_each(|node| QUEUES[1..].iter().try_for_each(|sink| equal(node, sink)))
    };
    eventually(all_equal);
    let started = Instant::now();
    for round in 0..rounds {
        let mut faults =
            [vec![KillBroker, Block, SinkOutage], [KillAgent, KillConsumer, Cut].repeat(3)].concat();
        random.shuffle(&mut faults);
        eprintln!("seed {seed}, round {round}, after {:.0?}: {faults:?}", started.elapsed());
        let (stop, writes) = (AtomicBool::new(false), random.fork());
        std::thread::scope(|scope| {
            let _stop = Stop(&stop);
            scope.spawn(|| write_until(&stop, &fleet, writes));
            // An outage lasts through the fault after it.
            let mut outage = None;
            for fault in faults {
                sleep(Duration::from_millis(random.u64(100..700)));
                let (at, _ending) = (random.usize(..3), outage.take());
                match fault {
                    KillAgent => {
                        assert_eq!(agents[at].child.try_wait().unwrap(), None);
                        agents[at].child.kill().unwrap();
                        agents[at] = agent(NODES[at]);
                    }
                    KillConsumer => {
                        assert_eq!(consumers[at].child.try_wait().unwrap(), None);
                        consumers[at] = consumer(QUEUES[at]);
                    }
                    KillBroker => {
                        broker.restart().unwrap();
                        let is_back =
                            |log: String| log.lines().last().is_none_or(|line| !line.contains("retrying"));
                        eventually(|| {
                            ensure(agents.iter().any(|agent| is_back(agent.log())), "no agent is back")
                        });
                    }
                    Cut => proxy.cut(),
                    Block => broker.block().and_then(|()| broker.unblock()).unwrap(),
                    SinkOutage => {
                        let lock = outage.insert(connect(&fleet.site.path(&db(QUEUES[at]))));
                        lock.execute_batch("BEGIN IMMEDIATE").unwrap();
                    }
                }
            }
        });
        eventually(all_equal);
    }
    for mut process in agents.into_iter().chain(consumers) {
        assert_eq!(process.child.try_wait().unwrap(), None);
    }
    for sink in &QUEUES[1..] {
        assert_eq!(fleet.site.ok(&["dlq", "list", "--at", &format!("sqlite:{sink}.db")]), "");
    }
}

#[test]
fn every_sink_equals_its_sources_after_every_kind_of_fault() {
    (0..scale(1, 5)).for_each(|seed| survive(seed, scale(1, 10)));
}

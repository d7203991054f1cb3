//! The time from a commit until a reader of the sink sees it, and what an agent costs while it waits.

use std::time::{Duration, Instant};

use anyhow::Result;
use schema_workload::{Data, Outcome};

use super::process::Running;
use super::route::{Route, Way};
use super::source::{Kind, inserts};
use super::{line, pick, queue};
use crate::Config;
use crate::measure::{describe, interleave, table};
use crate::report::{Table, Target, Unit};

const BETWEEN_COMMITS: Duration = Duration::from_millis(1);

pub fn run(config: &Config) -> Result<Vec<Table>> {
    let forty = Target::Faster { mean: 40.0, each: Some(40.0) };
    let mut delay = Table::new("schema-cdc", "polling every 2 s", forty);
    let mut idle = Table::new("an idle agent's time each second", "1% of a core", Target::AtMost(1.0));
    // The writes end just before a poll, which spares waiting for the next.
    let (broker, data) = (queue::start_broker()?, table(config, 50, pick(config, 1_900, 5_900)));
    let ways = [("with no broker", Way::Sqlite), ("through RabbitMQ", Way::Through(&broker))];
    for (what, way) in ways.into_iter().filter(|(what, _)| config.wants(what)) {
        let medians = interleave(config, 2, 3, |at, _| p99([Kind::Sqlite, Kind::Recipe][at], way, data))?;
        let (ours, theirs) = (medians[0].seconds, medians[1].seconds);
        delay.lines.push(line(&format!("p99 {what}"), &describe(data), Unit::Seconds, ours, theirs));

        let route = Route::new(Kind::Sqlite, way, data)?;
        let (mut agent, _consumer) = start(&route)?;
        std::thread::sleep(Duration::from_secs(1));
        let span = Duration::from_millis(pick(config, 500, 2000));
        let share = interleave(config, 1, 3, |_, _| agent.share_of_core(span).map(figure))?[0].seconds;
        idle.lines.push(line(what, "none", Unit::Seconds, share, 0.01));
    }
    Ok(vec![delay, idle])
}

fn figure(seconds: f64) -> Outcome {
    Outcome { wall: seconds, cpu: seconds, units: 1, ..Outcome::default() }
}

/// Returns the agent and the consumer once a first row has passed through them.
fn start(route: &Route<'_>) -> Result<(Running, Option<Running>)> {
    route.source.write(inserts(0..1))?;
    let running = (Running::start(route.agent(false)?)?, route.consumer()?);
    route.arrivals()?.wait_for(route.source.id(0)).map(|_| running)
}

fn p99(kind: Kind, way: Way<'_>, data: Data) -> Result<Outcome> {
    let route = Route::new(kind, way, data)?;
    let _running = start(&route)?;
    let (source, arrivals, mut arrived) = (&route.source, route.arrivals()?, Vec::new());
    let committed = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let (connection, mut due) = (source.connect()?, Instant::now());
            let commit = |write| {
                due += BETWEEN_COMMITS;
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                source.execute(&connection, write).map(|()| Instant::now())
            };
            inserts(1..data.rows + 1).map(commit).collect::<Result<Vec<_>>>()
        });
        let (mut highest, mut seen) = (-1, Instant::now());
        for id in (1..=data.rows).map(|at| source.id(at)) {
            if id > highest {
                (highest, seen) = (arrivals.wait_for(id)?, Instant::now());
            }
            arrived.push(seen);
        }
        writer.join().expect("the writer does not panic")
    })?;
    let mut delays: Vec<_> = arrived.into_iter().zip(committed).map(|(seen, made)| seen - made).collect();
    delays.sort();
    Ok(Outcome { checksum: route.check()?, ..figure(delays[delays.len() * 99 / 100].as_secs_f64()) })
}

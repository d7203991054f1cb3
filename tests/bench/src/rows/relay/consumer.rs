//! The consumer's time for each event of a queue that is already full.

use std::path::Path;

use anyhow::{Result, ensure};
use rusqlite::Connection;
use schema_cdc::capture::Capture;
use schema_cdc::protocol::{Frame, Progress};
use schema_core::changes::{Anchor, Bookmark, Change, Event, Feed, Log};
use schema_test_servers::rabbitmq::Broker;
use schema_workload::{Data, Outcome, timed};
use tempfile::TempDir;

use super::copies::{self, Arrivals, Content};
use super::process::{Running, cdc, finish};
use super::queue::{self, Queue};
use super::source::{self, Kind, Source, inserts};
use super::{line, pick};
use crate::Config;
use crate::measure::{describe, interleave, table};
use crate::report::{Table, Target, Unit};

/// The nodes take turns. Frames are equally large on both sides: those of a backlog, or of a trickle.
pub fn nodes(config: &Config) -> Result<Vec<Table>> {
    let mut report = Table::new("300 nodes", "one node", Target::Faster { mean: 0.7, each: Some(0.7) });
    let broker = queue::start_broker()?;
    for (frame_size, turns) in [(500, pick(config, 1, 6)), (10, pick(config, 10, 50))] {
        let (what, data) = (format!("frames of {frame_size}"), table(config, 50, 300 * frame_size * turns));
        if config.wants(&what) {
            let (events, frame_size) = (Events::new(data)?, usize::try_from(frame_size)?);
            let run = |at: usize, _| Ok(events.consume(&broker, [300, 1][at], frame_size, None)?.0);
            let medians = interleave(config, 2, 3, run)?;
            report.lines.push(line(
                &what,
                &describe(data),
                Unit::Seconds,
                medians[0].seconds,
                medians[1].seconds,
            ));
        }
    }
    Ok(vec![report])
}

/// The next version adds the column `level`, which a default or a script fills.
pub fn lifts(config: &Config) -> Result<Vec<Table>> {
    const SCRIPT: &str = "function lift(row) row.level = row.team % 10 return row end";
    let (broker, data) = (queue::start_broker()?, table(config, 50, pick(config, 50_000, 300_000)));
    let events = Events::new(data)?;
    let folder = events.folder.path();
    let export = |dir| finish(&mut cdc(folder, &format!("schemas export {} --dir {dir}", source::NAME))?, 1);
    let lifts = [("a declared default", "declared", "7"), ("a Lua script", "scripted", "team % 10")];
    lifts.iter().try_for_each(|(_, dir, _)| export(dir).map(drop))?;
    events.source.connect()?.execute_batch("ALTER TABLE item ADD COLUMN level INTEGER DEFAULT 7")?;
    lifts.iter().try_for_each(|(_, dir, _)| export(dir).map(drop))?;
    std::fs::write(folder.join("scripted/v2/item.lua"), SCRIPT)?;

    let medians = interleave(config, lifts.len() + 1, 3, |at, _| {
        let Some((_, dir, level)) = lifts.get(at) else {
            return Ok(events.consume(&broker, 1, 4096, None)?.0);
        };
        let (outcome, sink) = events.consume(&broker, 1, 4096, Some(&folder.join(dir)))?;
        let unlifted = format!("SELECT 1 FROM item WHERE level IS NOT {level}");
        let sink = Connection::open(sink.path().join("sink"))?;
        ensure!(!sink.prepare(&unlifted)?.exists([])?, "a row was not lifted");
        Ok(outcome)
    })?;
    let (mut report, plain) = (Table::new("lifted", "no transform", Target::Report), medians[lifts.len()]);
    for ((what, ..), ours) in lifts.iter().zip(&medians) {
        report.lines.push(line(what, &describe(data), Unit::Seconds, ours.seconds, plain.seconds));
    }
    Ok(vec![report])
}

/// A log of inserts, which any node could have sent.
struct Events {
    changes: Vec<Change>,
    content: Content,
    source: Source,
    folder: TempDir,
}

impl Events {
    fn new(data: Data) -> Result<Self> {
        let folder = crate::scratch()?;
        let source = Source::create(folder.path(), Kind::Sqlite, data)?;
        let mut log = Capture::open(folder.path().join(source::NAME))?;
        let start = Bookmark::after(log.head()?);
        source.write(inserts(0..data.rows))?;
        let (mut feed, mut changes) = (Feed::new(log, start), Vec::new());
        while let events = feed.read(4096)?
            && !events.is_empty()
        {
            changes.extend(events.into_iter().filter_map(|event| match event {
                Event::Row(change) => Some(change),
                _ => None,
            }));
        }
        Ok(Self { changes, content: source.content()?, source, folder })
    }

    /// Returns the sink's folder too.
    fn consume(
        &self,
        broker: &Broker,
        nodes: usize,
        frame_size: usize,
        schemas: Option<&Path>,
    ) -> Result<(Outcome, TempDir)> {
        let node = |frame: usize| format!("edge-{:03}", frame % nodes);
        let frames = self.changes.chunks(frame_size).enumerate().map(|(at, changes)| {
            let anchor = Anchor { position: changes[changes.len() - 1].position, fingerprint: 0 };
            let progress = Some(Progress { anchor, ..Progress::default() });
            Frame { node: node(at), epoch: 1, changes: changes.to_vec(), progress, ..Frame::default() }
                .encode()
        });
        let (frames, queue, folder) = (frames.collect::<Vec<_>>(), Queue::new(broker)?, crate::scratch()?);
        let client = queue.connect()?;
        client.confirm(client.publish(&frames)?)?;

        let mut command = cdc(folder.path(), &format!("consume --from {} --to sqlite:sink", queue.url()))?;
        if let Some(dir) = schemas {
            command.arg("--schemas").arg(dir);
        }
        let (sink, last) = (folder.path().join("sink"), self.source.id(self.content.rows - 1));
        let outcome = timed(self.content.rows, || {
            let _consumer = Running::start(command)?;
            Arrivals::watch(&sink, &node(frames.len() - 1), "_cdc_key")?.wait_for(last).map(|_| 0)
        })?;
        Ok((Outcome { checksum: copies::in_sqlite(&sink)?.must_equal(self.content)?, ..outcome }, folder))
    }
}

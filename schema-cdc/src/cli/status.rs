//! `status`: of a file, a sink or a broker.

use std::path::Path;
use std::time::Duration;

use crate::capture::{self, Capture};
use crate::relay::amqp::Broker;
use crate::relay::letters::{self, Kind};
use crate::relay::{Endpoint, nodes, versions};
use crate::sink::Sink;
use crate::{Failure, Outcome};
use schema_core::changes::{Entry, Log, now_ms};
use serde::Serialize;
use serde_json::json;

use super::agent_file::AgentFile;
use super::args::Status;
use super::output::{Output, span, table};

pub fn run(args: &Status, output: Output) -> Outcome {
    let path = Path::new(&args.target);
    let limit = args.max_lag.as_ref().map_or(u128::MAX, Duration::as_millis).try_into().unwrap_or(i64::MAX);
    let problems = if path.exists() || !args.target.contains(':') {
        of_file(path, limit, output)?
    } else {
        match args.target.parse()? {
            Endpoint::Amqp(broker) => of_broker(&broker, output)?,
            sink => of_sink(&mut *sink.sink(false)?, limit, output)?,
        }
    };
    if args.max_lag.is_some() && !problems.is_empty() {
        Err(Failure::Fatal(problems.join("; ")))
    } else {
        Ok(())
    }
}

#[derive(Serialize)]
struct Reader {
    name: String,
    /// The records that it has not passed.
    backlog: u64,
    /// The age of the oldest of those.
    lag_ms: i64,
    trouble: Option<String>,
}

// Each of these prints, and returns what a health check would fail on.
fn of_file(db: &Path, limit: i64, output: Output) -> Outcome<Vec<String>> {
    let (report, is_enabled) = capture::inspect(db)?;
    if !is_enabled {
        output.show(&json!({ "enabled": false }), || {
            format!("capture is off; turn it on with `schema-cdc enable`, or if this is a sink, ask for `sqlite:{}`", db.display())
        })?;
        return Ok(vec!["capture is off".into()]);
    }
    let (records, readers, trouble) = match readers(db) {
        Ok((records, readers)) => (Some(records), readers, None),
        Err(schema_core::Error::Busy(why)) => (None, Vec::new(), Some(why)),
        Err(error) => return Err(error.into()),
    };
    let value = json!({ "enabled": true, "capture": report, "records": records, "cursors": readers, "trouble": trouble });
    output.show(&value, || {
        let row = |reader: &Reader| {
            [
                reader.name.clone(),
                reader.backlog.to_string(),
                span(reader.lag_ms),
                reader.trouble.clone().unwrap_or_default(),
            ]
        };
        let log =
            trouble.clone().unwrap_or_else(|| format!("{} records in the log", records.unwrap_or_default()));
        let readers = if readers.is_empty() {
            String::new()
        } else {
            table(["CURSOR", "BACKLOG", "LAG", "TROUBLE"], readers.iter().map(row))
        };
        format!("{}\n{log}\n{readers}", super::capture::describe(&report))
    })?;
    let late = |reader: &Reader| {
        (reader.lag_ms > limit).then(|| format!("`{}` is {} behind", reader.name, span(reader.lag_ms)))
    };
    let unread = readers.is_empty().then(|| {
        "nothing reads its log; start an agent, or if that is `--read-only`, ask for the sink's status".into()
    });
    Ok(readers
        .iter()
        .filter_map(|reader| reader.trouble.clone().or_else(|| late(reader)))
        .chain(trouble.or(unread))
        .collect())
}

fn readers(db: &Path) -> schema_core::Result<(u64, Vec<Reader>)> {
    let mut log = Capture::open_read_only(db)?;
    let (cursors, oldest, head, mut readers) =
        (log.cursors()?, log.oldest()?, log.head()?.position, Vec::new());
    let mut agents = AgentFile::read_all(db);
    for (name, bookmark) in cursors {
        // A running agent saves its cursor rarely, and is further on.
        let health = agents.remove(&name).unwrap_or_default();
        let position =
            bookmark.position().max(Some(health.position).filter(|position| *position <= head).unwrap_or(0));
        let (mut after, mut lag_ms) = (
            Some(bookmark.anchor()).filter(|anchor| anchor.position > oldest.position).unwrap_or(oldest),
            None,
        );
        while lag_ms.is_none()
            && position < head
            && let Some(page) = log.read(after, head, 4096)?.filter(|page| page.last != after)
        {
            lag_ms = page.entries.iter().find_map(|entry| match entry {
                Entry::Change(change) if change.position > position => {
                    Some((now_ms() - change.time_ms).max(0))
                }
                _ => None,
            });
            after = page.last;
        }
        readers.push(Reader {
            name,
            backlog: head.saturating_sub(position),
            lag_ms: lag_ms.unwrap_or(0),
            trouble: health.trouble,
        });
    }
    let records = head.saturating_sub(oldest.position);
    // An agent that has never reached its destination has no cursor yet.
    for (name, health) in agents.into_iter().filter(|(_, health)| health.trouble.is_some()) {
        readers.push(Reader { name, backlog: records, lag_ms: 0, trouble: health.trouble });
    }
    Ok((records, readers))
}

#[derive(Serialize)]
struct NodeStatus {
    name: String,
    /// When the node was last heard from, and how long ago that is.
    contact_ms: i64,
    silence_ms: i64,
    /// How old the sink's copy is now. The node may have changed in any way since.
    age_ms: i64,
    /// These three are as the node last told them.
    lag_ms: i64,
    backlog: u64,
    in_snapshot: bool,
    has_gap: bool,
    has_lost_frames: bool,
    schema_version: Option<u32>,
    waiting: usize,
    dead: usize,
}

fn of_sink(sink: &mut dyn Sink, limit: i64, output: Output) -> Outcome<Vec<String>> {
    let (waiting, dead) =
        (letters::count(sink, Kind::Waiting, None)?, letters::count(sink, Kind::Dead, None)?);
    let mut all = Vec::new();
    for node in nodes::list(sink)? {
        let mut count =
            |kind, total| if total == 0 { Ok(0) } else { letters::count(sink, kind, Some(&node.name)) };
        let progress = node.progress.unwrap_or_default();
        let silence_ms = node.silence_ms();
        all.push(NodeStatus {
            contact_ms: node.contact_ms,
            silence_ms,
            age_ms: silence_ms.saturating_add(node.lag_ms()),
            lag_ms: node.lag_ms(),
            backlog: progress.backlog,
            in_snapshot: progress.in_snapshot,
            has_gap: node.has_gap(),
            has_lost_frames: node.has_lost_frames(),
            schema_version: node.schema_version,
            waiting: count(Kind::Waiting, waiting)?,
            dead: count(Kind::Dead, dead)?,
            name: node.name,
        });
    }
    let set_aside = format!("{waiting} waiting, {dead} dead-lettered");
    let newest = versions::newest_in(sink)?;
    let value = json!({ "nodes": all, "waiting": waiting, "dead": dead, "newest_schema_version": newest });
    output.show(&value, || {
        let row = |node: &NodeStatus| {
            [
                node.name.clone(),
                span(node.age_ms),
                format!("{} ago", span(node.silence_ms)),
                format!(
                    "{}{}{}",
                    node.backlog,
                    if node.in_snapshot { " + snapshot" } else { "" },
                    if node.has_gap { " + gap" } else { "" }
                ),
                span(node.lag_ms),
                match (node.schema_version, newest) {
                    (Some(version), _) => format!("v{version}"),
                    (None, Some(_)) => "no match".into(),
                    (None, None) => "not in use".into(),
                },
                node.waiting.to_string(),
                node.dead.to_string(),
            ]
        };
        let nodes = table(
            ["NODE", "COPY AGE", "LAST CONTACT", "BACKLOG THEN", "LAG THEN", "SCHEMA", "WAITING", "DEAD"],
            all.iter().map(row),
        );
        format!("{nodes}\nin all: {set_aside}")
    })?;
    let late = |node: &NodeStatus| {
        if node.has_lost_frames {
            Some(format!(
                "frames of `{}` were lost, and its agent has yet to send every table again",
                node.name
            ))
        } else if node.silence_ms > limit {
            Some(format!("`{}` has been silent for {}", node.name, span(node.silence_ms)))
        } else {
            (node.age_ms > limit).then(|| format!("the copy of `{}` is {} old", node.name, span(node.age_ms)))
        }
    };
    let unheard = all.is_empty().then(|| "no node has been heard from".into());
    Ok(all.iter().filter_map(late).chain(unheard).chain((waiting + dead > 0).then_some(set_aside)).collect())
}

fn of_broker(broker: &Broker, output: Output) -> Outcome<Vec<String>> {
    let queues = broker.queues()?;
    output.show(&json!({ "queues": queues }), || {
        let rows = queues
            .iter()
            .map(|queue| [queue.name.clone(), queue.frames.to_string(), queue.consumers.to_string()]);
        table(["QUEUE", "FRAMES", "CONSUMERS"], rows) + "\nfor each node's state, ask the sink"
    })?;
    Ok(queues
        .iter()
        .filter(|queue| queue.consumers == 0)
        .map(|queue| format!("`{}` has no consumer", queue.name))
        .collect())
}

//! `status`: of a file, a sink or a broker.

use std::path::Path;
use std::time::Duration;

use crate::capture::{self, Capture};
use crate::relay::Endpoint;
use crate::relay::amqp::Broker;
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
            sink => super::nodes::status(&mut *sink.sink(false)?, limit, output)?,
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
        .chain(report.unshipped.iter().map(super::capture::advice))
        .collect())
}

fn readers(db: &Path) -> schema_core::Result<(u64, Vec<Reader>)> {
    let mut log = Capture::open_read_only(db)?;
    let (cursors, oldest, head, mut readers) =
        (log.live_cursors()?, log.oldest()?, log.head()?.position, Vec::new());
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

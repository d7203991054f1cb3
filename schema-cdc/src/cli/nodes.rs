//! A sink's nodes, as `status` shows them.

use schema_core::changes::Unshipped;
use serde::Serialize;
use serde_json::json;

use super::advice;
use super::output::{Output, span, table};
use crate::sink::Sink;
use crate::sink::state::{Kind, Node};
use crate::{Failure, Outcome, Reason};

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
    unshipped: Vec<Unshipped>,
    hold: Option<HoldStatus>,
}

#[derive(Serialize)]
struct HoldStatus {
    reason: Reason,
    since_ms: i64,
    is_accepted: bool,
}

impl NodeStatus {
    fn new(node: Node, waiting: usize, dead: usize) -> Self {
        let progress = node.progress.unwrap_or_default();
        let silence_ms = node.silence_ms();
        let is_accepted = node.is_accepted;
        Self {
            contact_ms: node.contact_ms,
            silence_ms,
            age_ms: silence_ms.saturating_add(node.lag_ms()),
            lag_ms: node.lag_ms(),
            backlog: progress.backlog,
            in_snapshot: progress.in_snapshot,
            has_gap: node.has_gap(),
            has_lost_frames: node.has_lost_frames(),
            schema_version: node.schema_version,
            waiting,
            dead,
            hold: node.hold.map(|hold| HoldStatus {
                reason: hold.reason,
                since_ms: hold.since_ms,
                is_accepted,
            }),
            unshipped: node.unshipped,
            name: node.name,
        }
    }

    fn row(&self, uses_versions: bool) -> [String; 8] {
        // A node may be known only by its hold, or by a part of its first frame.
        let known = |text: String| if self.contact_ms == 0 { "never".into() } else { text };
        let snapshot = if self.in_snapshot { " + snapshot" } else { "" };
        let gap = if self.has_gap { " + gap" } else { "" };
        [
            self.name.clone(),
            known(span(self.age_ms)),
            known(format!("{} ago", span(self.silence_ms))),
            format!("{}{snapshot}{gap}", self.backlog),
            span(self.lag_ms),
            match self.schema_version {
                Some(version) => format!("v{version}"),
                None if uses_versions => "no match".into(),
                None => "not in use".into(),
            },
            self.waiting.to_string(),
            self.dead.to_string(),
        ]
    }

    /// What an operator has to decide.
    fn decisions(&self) -> Vec<String> {
        let name = &self.name;
        let held = self.hold.iter().map(|hold| {
            if hold.is_accepted {
                format!("node `{name}` is accepted, and its agent has yet to replace its rows")
            } else {
                advice::describe(&Failure::Held(name.clone(), hold.reason))
            }
        });
        held.chain(self.unshipped.iter().map(|it| format!("`{it}` of node `{name}` is {}", it.state)))
            .collect()
    }

    fn lateness(&self, limit: i64) -> Option<String> {
        let name = &self.name;
        if self.has_lost_frames {
            Some(format!("frames of `{name}` were lost, and its agent has yet to send every table again"))
        } else if self.silence_ms > limit && self.hold.is_none() {
            Some(format!("`{name}` has been silent for {}", span(self.silence_ms)))
        } else {
            (self.age_ms > limit && self.hold.is_none())
                .then(|| format!("the copy of `{name}` is {} old", span(self.age_ms)))
        }
    }
}

/// Prints, and returns what a health check would fail on.
pub fn status(sink: &mut dyn Sink, limit: i64, output: Output) -> Outcome<Vec<String>> {
    let waiting = sink.state().count_events(Kind::Waiting, None)?;
    let dead = sink.state().count_events(Kind::Dead, None)?;
    let newest = sink.state().rules()?.map(|rules| rules.newest);
    let mut nodes = Vec::new();
    for node in sink.state().nodes()? {
        let mut count =
            |kind, total| if total == 0 { Ok(0) } else { sink.state().count_events(kind, Some(&node.name)) };
        let (waiting, dead) = (count(Kind::Waiting, waiting)?, count(Kind::Dead, dead)?);
        nodes.push(NodeStatus::new(node, waiting, dead));
    }
    let set_aside = format!("{waiting} waiting, {dead} dead-lettered");
    let mut problems: Vec<_> = nodes.iter().flat_map(NodeStatus::decisions).collect();
    let value = json!({ "nodes": nodes, "waiting": waiting, "dead": dead, "newest_schema_version": newest });
    output.show(&value, || {
        let header =
            ["NODE", "COPY AGE", "LAST CONTACT", "BACKLOG THEN", "LAG THEN", "SCHEMA", "WAITING", "DEAD"];
        let rows = table(header, nodes.iter().map(|node| node.row(newest.is_some())));
        format!("{rows}\nin all: {set_aside}\n{}", problems.join("\n"))
    })?;
    problems.extend(nodes.iter().filter_map(|node| node.lateness(limit)));
    problems.extend(nodes.is_empty().then(|| "no node has been heard from".into()));
    problems.extend((waiting + dead > 0).then_some(set_aside));
    Ok(problems)
}

//! Telling a lost message from one that another consumer has yet to apply.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::Outcome;
use crate::protocol::Gap;
use crate::sink::Sink;
use crate::sink::state::Node;

/// The gaps that a consumer is waiting to see closed.
#[derive(Default)]
pub(super) struct Gaps {
    /// By node, each with the time when it was first seen. `None` until every node has been looked at.
    open: Option<BTreeMap<String, (Gap, Instant)>>,
}

impl Gaps {
    /// Starts every wait afresh: time in which consumers could not work says nothing about a gap.
    pub(super) fn reset(&mut self) {
        self.open = None;
    }

    /// Looks at a node's record, which has changed.
    pub(super) fn watch(&mut self, node: &Node) {
        let Some(open) = &mut self.open else { return };
        let known = open.remove(&node.name);
        let since = |gap| known.filter(|(known, _)| *known == gap).unwrap_or_else(|| (gap, Instant::now()));
        open.extend(node.gap().map(|gap| (node.name.clone(), since(gap))));
    }

    /// Records as lost the gaps that have not moved for `patience`, and returns their nodes and epochs.
    pub(super) fn give_up(&mut self, sink: &mut dyn Sink, patience: Duration) -> Outcome<Vec<(String, u64)>> {
        let open = if let Some(open) = &mut self.open {
            open
        } else {
            let seen = |node: Node| node.gap().map(|gap| (node.name, (gap, Instant::now())));
            self.open.insert(sink.state().nodes()?.into_iter().filter_map(seen).collect())
        };
        let due: Vec<_> = open.extract_if(.., |_, (_, since)| since.elapsed() >= patience).collect();
        let mut lost = Vec::new();
        for (name, (gap, _)) in due {
            let node = sink.state().update_node(&name, |node| {
                if node.gap() == Some(gap) {
                    node.received.lost = Some(gap);
                }
            })?;
            sink.commit()?;
            if node.has_lost_frames() {
                lost.push((name, gap.epoch));
            } else {
                self.watch(&node);
            }
        }
        Ok(lost)
    }
}

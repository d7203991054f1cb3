//! Gathering changes in frames, and sending them.

use std::time::Instant;

use schema_core::changes::{Anchor, Coverage, Entry, Event, Log, now_ms};

use super::Agent;
use crate::Outcome;
use crate::protocol::{Floor, Frame, Progress};

/// Upper number of changes in a frame.
const FRAME_CHANGES: usize = 8192;
/// Upper size of a frame, but for its last page. Large frames spread a broker's two syncs over more rows.
const FRAME_BYTES: usize = 4 << 20;

/// What the log had to send.
#[derive(Default)]
struct Gathered {
    frame: Frame,
    bytes: usize,
    /// Whether that was all there is for now.
    is_drained: bool,
}

impl<L: Log> Agent<L> {
    /// Sends what there is, or a heartbeat that is due. Returns how many changes, unless it sent nothing.
    pub(super) fn deliver_next(&mut self) -> Outcome<Option<usize>> {
        let started_ms = now_ms();
        let Gathered { mut frame, bytes, is_drained } = self.gather()?;
        let reached = self.feed.bookmark().clone();
        let has_moved = reached != self.mark.resume;
        let is_heartbeat = self.last_frame.is_none_or(|last| last.elapsed() >= self.heartbeat);
        if !has_moved && frame.changes.is_empty() && frame.floors.is_empty() && !is_heartbeat {
            return Ok(None);
        }
        // Records that were sent before a restart are being sent again, and must still be the same ones.
        if self.mark.sent.position > self.mark.resume.position() && !self.feed.log().holds(self.mark.sent)? {
            return self.start_over().map(|()| Some(0));
        }
        let backlog = self.feed.log().head()?.position.saturating_sub(reached.position());
        let as_of_ms =
            frame.changes.last().filter(|_| !is_drained).map_or(started_ms, |change| change.time_ms);
        let in_snapshot = reached.in_snapshot();
        frame.progress = Some(Progress { anchor: reached.anchor(), backlog, in_snapshot, as_of_ms });
        self.describe_tables(&mut frame, reached.anchor(), is_heartbeat)?;
        if reached.position() >= self.mark.sent.position {
            self.mark.sent = reached.anchor();
        }
        self.mark.sent_ms = Some(started_ms);
        // A file of format 1 gets its id when a writer first opens it, perhaps beside a read-only agent.
        if self.mark.history.database.is_none() {
            self.mark.history.database = self.feed.log().identity()?.id;
        }
        let count = frame.changes.len();
        self.send(frame)?;
        self.is_recorded = !has_moved;
        if has_moved {
            self.pruner.note_delivery(bytes);
        }
        self.mark.resume = reached;
        self.mark.is_replacing &= in_snapshot;
        self.last_frame = Some(Instant::now());
        #[allow(clippy::cast_precision_loss, reason = "a gauge is a double")]
        metrics::gauge!("schema_cdc_backlog_records").set(backlog as f64);
        Ok(Some(count))
    }

    /// Sends a frame in the mark's epoch and history.
    pub(super) fn send(&mut self, frame: Frame) -> Outcome {
        let history = Some(self.mark.history.clone());
        let frame = Frame { node: self.node.clone(), epoch: self.mark.epoch, history, ..frame };
        self.destination.deliver(&self.node, &self.mark, Some(frame))
    }

    fn gather(&mut self) -> Outcome<Gathered> {
        let mut gathered = Gathered::default();
        while !gathered.is_drained
            && gathered.frame.changes.len() < FRAME_CHANGES / 2
            && gathered.bytes < FRAME_BYTES
        {
            let events = self.feed.read(FRAME_CHANGES - gathered.frame.changes.len())?;
            gathered.is_drained = events.is_empty();
            gathered.frame.changes.reserve(events.len());
            for event in events {
                match event {
                    Event::Row(change) => {
                        gathered.bytes += change.size();
                        gathered.frame.changes.push(change);
                    }
                    Event::SnapshotEnd { table, begin } => gathered.frame.floors.push(Floor { table, begin }),
                    // The snapshot of everything stands in for whatever was gathered before it.
                    Event::SnapshotBegin { table: None } => {
                        gathered = Gathered::default();
                        self.begin_epoch()?;
                    }
                    Event::SnapshotBegin { .. } => {}
                }
            }
        }
        Ok(gathered)
    }

    /// Adds the node's tables to a frame that ends at `reached`, if the sink needs them now.
    fn describe_tables(&mut self, frame: &mut Frame, reached: Anchor, is_heartbeat: bool) -> Outcome {
        let coverage = self.feed.log().coverage()?;
        let ends_snapshot = !frame.floors.is_empty();
        if ends_snapshot && !self.replaces && !self.mark.is_replacing {
            frame.leaves_no_rows = has_no_rows(self.feed.log(), &coverage, reached)?;
        }
        if is_heartbeat || ends_snapshot || coverage.unshipped != self.unshipped {
            self.unshipped.clone_from(&coverage.unshipped);
            frame.unshipped = coverage.unshipped;
            frame.tables = Some(coverage.tables);
        }
        Ok(())
    }
}

/// Whether a sink that has all changes up to `reached` would end with no rows in any captured table.
fn has_no_rows(log: &mut impl Log, coverage: &Coverage, reached: Anchor) -> Outcome<bool> {
    for layout in &coverage.tables {
        if log.chunk(&layout.table, None, 1)?.is_some_and(|chunk| !chunk.rows.is_empty()) {
            return Ok(false);
        }
    }
    // Deletes that are yet to be sent may be what emptied it.
    let later = log.read(reached, u64::MAX, FRAME_CHANGES)?.map_or_default(|page| page.entries);
    Ok(!later.iter().any(|entry| matches!(entry, Entry::Change(_))))
}

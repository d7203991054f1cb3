//! What a sink knows of each node.

use std::sync::Arc;

use schema_core::changes::{Layout, Unshipped, now_ms};
use serde::{Deserialize, Serialize};

use super::State;
use crate::Outcome;
use crate::protocol::{
    Admission, Checkpoint, Floors, Frame, Gap, History, Hold, Notice, Progress, Received, Tip,
};

const NODE: &str = "node/";

/// The last that a sink heard of a node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Node {
    /// The node's name.
    pub name: String,
    /// Its highest epoch.
    pub epoch: u64,
    /// How far that epoch has come. A node that was forgotten has none.
    pub progress: Option<Progress>,
    /// When its last frame arrived, in milliseconds since 1970 by the sink's clock.
    pub contact_ms: i64,
    /// Its tables.
    pub tables: Vec<Arc<Layout>>,
    /// Its withheld and missing names.
    pub unshipped: Vec<Unshipped>,
    /// The newest schema version that all its tables match.
    pub schema_version: Option<u32>,
    /// The database that waits to replace its rows.
    pub hold: Option<Hold>,
    /// Whether an operator has accepted that database, and its agent has yet to send.
    pub is_accepted: bool,
    pub(crate) history: Option<History>,
    pub(crate) received: Received,
    /// The floors that were raised.
    pub(crate) floors: Floors,
    /// The last epoch whose rows were lifted by versions that have since been edited.
    pub(crate) recalled: Option<u64>,
}

impl Node {
    pub(crate) fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// How old the newest state was when it arrived, in milliseconds. It compares two machines' clocks.
    pub fn lag_ms(&self) -> i64 {
        self.progress.map_or(0, |progress| self.contact_ms.saturating_sub(progress.as_of_ms).max(0))
    }

    /// How long ago the last frame arrived, in milliseconds.
    pub fn silence_ms(&self) -> i64 {
        now_ms().saturating_sub(self.contact_ms).max(0)
    }

    /// Whether the sink lacks a frame that a broker took. Another consumer may be about to apply it.
    pub fn has_gap(&self) -> bool {
        self.gap().is_some()
    }

    /// Whether a consumer has given up waiting for such a frame, and asked the node for every table.
    pub fn has_lost_frames(&self) -> bool {
        self.has_gap() && self.gap() == self.received.lost
    }

    /// Whether it has been heard from, and not forgotten since.
    pub(crate) fn is_known(&self) -> bool {
        self.progress.is_some() || self.history.is_some() || self.hold.is_some()
    }

    /// A later epoch makes good whatever an earlier one lacks.
    pub(crate) fn gap(&self) -> Option<Gap> {
        self.received.gap().filter(|gap| gap.epoch >= self.epoch)
    }

    /// Returns whether the frame's rows are this node's. If not, the node is held.
    pub(crate) fn admit(&mut self, frame: &Frame) -> bool {
        let Some(mut tip) = self.tip() else {
            // The frames of a forgotten node that are still on their way say nothing of the next one.
            self.history = frame.history.clone().filter(|_| frame.epoch >= self.epoch);
            self.end_hold_if_outdone(frame);
            return true;
        };
        let is_newer = frame.epoch > self.epoch;
        match (tip.history.admits(frame.history.as_ref(), is_newer), &frame.history) {
            (Admission::Current, Some(history)) => {
                tip.history.advance(history);
                self.history = Some(tip.history);
                self.end_hold_if_outdone(frame);
                true
            }
            (Admission::Refused, history) => {
                // Older frames may be all that is left of a database that is long gone.
                if is_newer {
                    self.record_hold(Hold::of_frames(&tip, history.as_ref(), now_ms()), frame.epoch);
                }
                false
            }
            _ => true,
        }
    }

    /// A frame that was sent before the hold began may arrive after it, and does not end it.
    fn end_hold_if_outdone(&mut self, frame: &Frame) {
        let is_replacement = |hold: &Hold| {
            frame
                .history
                .as_ref()
                .is_some_and(|history| history.reached_in(hold.history) == Some(History::END))
        };
        let is_later = |hold: &Hold| frame.progress.map(|progress| progress.as_of_ms) > hold.last_sent_ms;
        if self.hold.take_if(|hold| is_replacement(hold) || is_later(hold)).is_some() {
            self.is_accepted = false;
        }
    }

    /// Holds the node's own database, whose snapshot would erase every row.
    pub(crate) fn hold_as_emptied(&mut self) {
        self.history.iter_mut().for_each(History::close);
        self.hold = self.tip().map(|tip| Hold::of_frames(&tip, Some(&tip.history), now_ms()));
    }

    fn tip(&self) -> Option<Tip> {
        let sent = Checkpoint { epoch: self.epoch, anchor: self.progress.unwrap_or_default().anchor };
        let sent_ms = self.progress.map(|progress| progress.as_of_ms);
        // A node that was last heard from in format 1 has rows to protect too.
        let history = self.history.clone().or_else(|| self.progress.map(|_| History::default()))?;
        Some(Tip { history, sent, sent_ms })
    }

    /// Records a hold that was met in `epoch`, unless another history has come since.
    pub(crate) fn record_hold(&mut self, hold: Hold, epoch: u64) {
        let is_over = |known: &History| {
            known.reached_in(hold.history) == Some(History::END)
                || (known.id != hold.history && epoch < self.epoch)
        };
        if self.history.as_ref().is_some_and(is_over) {
            return;
        }
        let earlier = self.hold.filter(|earlier| earlier.is_same(&hold));
        self.is_accepted &= earlier.is_some();
        self.hold = Some(Hold { since_ms: earlier.unwrap_or(hold).since_ms, ..hold });
    }

    /// Tells the sender of the history with this id that the sink has another.
    pub(crate) fn refusal(&self, refused: u64) -> Option<Notice> {
        Some(Notice::Refused(refused, self.tip()?))
    }

    /// Tells a held agent that it is accepted, if it is.
    pub(crate) fn acceptance(&self) -> Option<Notice> {
        self.hold.filter(|_| self.is_accepted).map(|hold| Notice::Accepted(Some(hold)))
    }

    /// Takes in an admitted frame's news, unless it is older than what is known. Returns whether it was not.
    pub(crate) fn hear(&mut self, frame: &Frame) -> bool {
        self.received.add(frame);
        let Some(progress) = frame.progress else { return false };
        let known = (self.epoch, self.progress.map_or(0, |known| known.anchor.position));
        let heard = (frame.epoch, progress.anchor.position);
        if known > heard {
            return false;
        }
        // At one position, only the clock tells a late frame from a new one.
        if known < heard
            || !progress.in_snapshot
            || self.progress.is_none_or(|known| known.as_of_ms <= progress.as_of_ms)
        {
            self.progress = Some(progress);
        }
        (self.epoch, self.contact_ms) = (frame.epoch, now_ms());
        if let Some(tables) = &frame.tables {
            self.tables.clone_from(tables);
            self.unshipped.clone_from(&frame.unshipped);
        }
        true
    }
}

impl State<'_> {
    /// The nodes that the sink has heard of, by name.
    pub fn nodes(self) -> Outcome<Vec<Node>> {
        Ok(self.0.load_all(NODE)?.into_iter().filter(Node::is_known).collect())
    }

    /// Whether the node has this very history and no hold, as at nearly every frame. Its tables are not parsed.
    pub(crate) fn has_current(self, name: &str, history: &History) -> Outcome<bool> {
        #[derive(Deserialize)]
        struct Brief {
            history: Option<History>,
            hold: Option<Hold>,
        }
        let known = self.0.load::<Brief>(&format!("{NODE}{name}"))?;
        Ok(known.is_some_and(|known| known.history.as_ref() == Some(history) && known.hold.is_none()))
    }

    pub(crate) fn node(self, name: &str) -> Outcome<Node> {
        Ok(self.0.load(&format!("{NODE}{name}"))?.unwrap_or_else(|| Node::named(name)))
    }

    /// Changes a node's record in one step. Returns what it then is.
    pub(crate) fn update_node(self, name: &str, change: impl FnMut(&mut Node)) -> Outcome<Node> {
        self.0.amend(&format!("{NODE}{name}"), &Node::named(name), change)
    }
}

//! What a destination remembers of a node, and what it tells the node's agent.

use schema_core::changes::{Anchor, Bookmark};
use serde::{Deserialize, Serialize};

use super::{Candidate, Checkpoint, History, Hold, Schedule, Tip};

/// What a destination remembers of a node. A mark kept on the node would be rewound with it by a restore.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// The node's epoch.
    pub epoch: u64,
    /// The newest record that may have been sent.
    pub sent: Anchor,
    /// When that was, in milliseconds since 1970 by the node's clock.
    pub sent_ms: Option<i64>,
    /// Everything before this bookmark has arrived.
    pub resume: Bookmark,
    /// How far the node's audits have come.
    #[serde(default)]
    pub audit: Schedule,
    /// Whose changes these are.
    #[serde(default)]
    pub history: History,
    /// The last database that was held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// Set while the first snapshot of an accepted database is under way, which may erase every row.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replacing: bool,
}

/// The mark of a node that has sent nothing.
impl Default for Mark {
    fn default() -> Self {
        Self::at(Tip { history: History::default(), sent: Checkpoint::default(), sent_ms: None })
    }
}

impl Mark {
    /// A mark from which the agent must start over.
    fn at(Tip { history, sent, sent_ms }: Tip) -> Self {
        Self {
            epoch: sent.epoch,
            sent: sent.anchor,
            sent_ms,
            resume: nowhere(),
            audit: Schedule::default(),
            history,
            hold: None,
            is_replacing: false,
        }
    }

    pub(crate) fn tip(&self) -> Tip {
        let sent = Checkpoint { epoch: self.epoch, anchor: self.sent };
        Tip { history: self.history.clone(), sent, sent_ms: self.sent_ms }
    }

    fn is_blank(&self) -> bool {
        self.tip() == Self::default().tip()
    }

    /// The hold that a database gets, unless it continues the mark's history or there is none.
    pub(crate) fn judge(&self, database: &Candidate, now_ms: i64) -> Option<Hold> {
        database.judge(&self.tip(), self.hold, now_ms).filter(|_| !self.is_blank())
    }

    /// Gives the mark to a database that continues its history, or with `is_replacement` to one that was accepted.
    /// A new history gets the id `fresh_id`.
    pub(crate) fn adopt(
        &mut self,
        database: &Candidate,
        is_replacement: bool,
        is_read_only: bool,
        fresh_id: u64,
    ) {
        let Tip { history, sent, .. } = self.tip();
        let is_replacement = is_replacement || database.was_accepted_over(&history);
        let is_new = is_replacement || history.is_unnamed();
        let reached = if is_replacement { History::END } else { sent.position() };
        let left = (is_new && !self.is_blank()).then_some((history.id, reached));
        // With the mark lost, the cursor still knows which databases were replaced.
        let own = database.own_cursor.as_ref().filter(|_| self.is_blank());
        let mut replaced = own.map_or(&history, |cursor| &cursor.history).replaced.clone();
        replaced.retain(|replaced| !database.is(replaced, &history));
        // A database that lost its rows replaces only itself.
        if is_replacement && !database.has(sent) {
            replaced.insert(0, (history.database, sent));
        }
        // A sink may have any history that the database took part in, as when it was written directly for a while.
        let inherited = history.follows.iter().copied().filter(|_| !is_new);
        let earlier = left.into_iter().chain(inherited).chain(database.histories());
        self.history =
            History::new(if is_new { fresh_id } else { history.id }, database.identity.id, earlier, replaced);
        self.history.saved = history.saved.filter(|_| !is_new && !is_read_only);
        self.is_replacing |= is_replacement;
        self.hold = None;
    }

    /// Whether the agent may go on from `resume`, if its log has that.
    pub(crate) fn can_resume(&self) -> bool {
        self.resume != nowhere()
    }
}

fn nowhere() -> Bookmark {
    Bookmark::after(Anchor::default())
}

/// What a sink tells an agent. On a broker it waits in the node's queue, so it reaches one that is not running.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Notice {
    /// A sink's queue is new.
    Resend,
    /// A sink has this epoch of the node, and drops the changes of earlier ones.
    Epoch(u64),
    /// A sink has lost frames of this epoch, or lifted them wrongly.
    Lost(u64),
    /// A sink drops the frames of the history with this id, and has this one.
    Refused(u64, Tip),
    /// An operator has accepted this database; with `None`, whichever is held.
    Accepted(Option<Hold>),
}

impl Notice {
    /// Whether an agent with this mark has yet to act on it.
    pub fn concerns(&self, mark: &Mark) -> bool {
        match self {
            Self::Resend => true,
            Self::Epoch(epoch) => *epoch > mark.epoch,
            Self::Lost(epoch) => *epoch >= mark.epoch,
            Self::Refused(history, _) => *history == mark.history.id,
            Self::Accepted(_) => mark.hold.is_some(),
        }
    }
}

/// What a destination knows when an agent connects.
#[derive(Debug, Clone, Default)]
pub struct Greeting {
    pub(crate) mark: Option<Mark>,
    /// The node's highest epoch that arrived by any path, or 0.
    pub(crate) epoch: u64,
    /// The databases that an operator has accepted.
    pub(crate) accepted: Vec<Hold>,
}

impl Greeting {
    /// The node's mark, and the notices that have come since that was written, oldest first.
    pub fn new<'n>(mut mark: Option<Mark>, notices: impl IntoIterator<Item = &'n Notice>) -> Self {
        let mut epoch = mark.as_ref().map_or(0, |mark| mark.epoch);
        let mut accepted = Vec::new();
        let mut last_hold = mark.as_ref().and_then(|mark| mark.hold);
        for notice in notices {
            match notice {
                Notice::Epoch(known) => epoch = epoch.max(*known),
                Notice::Accepted(hold) => accepted.extend(hold.or(last_hold)),
                _ => {}
            }
            let Some(mark) = mark.as_mut().filter(|mark| notice.concerns(mark)) else { continue };
            match notice {
                Notice::Resend | Notice::Epoch(_) | Notice::Lost(_) => mark.resume = nowhere(),
                // The database is judged against the sink's history, as if that mark had never been lost.
                Notice::Refused(_, tip) => {
                    epoch = epoch.max(tip.sent.epoch);
                    last_hold = Some(Hold::of_frames(tip, Some(&mark.history), 0));
                    *mark = Mark { audit: mark.audit.clone(), hold: mark.hold, ..Mark::at(tip.clone()) };
                }
                Notice::Accepted(_) => {}
            }
        }
        Self { mark, epoch, accepted }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark(epoch: u64, history: u64) -> Mark {
        let sent = Anchor { position: 9, fingerprint: 9 };
        let history = History::new(history, Some(7), [], Vec::new());
        Mark { epoch, sent, resume: Bookmark::after(sent), history, ..Mark::default() }
    }

    #[test]
    fn only_a_notice_about_the_marks_own_epoch_and_history_makes_it_start_over() {
        let resumes = |notice| Greeting::new(Some(mark(5, 1)), [&notice]).mark.unwrap().can_resume();
        let refused = |history| Notice::Refused(history, mark(3, 2).tip());
        assert_eq!([Notice::Lost(4), Notice::Epoch(5), refused(9)].map(resumes), [true; 3]);
        assert_eq!([Notice::Lost(5), Notice::Epoch(6), refused(1), Notice::Resend].map(resumes), [false; 4]);
    }

    #[test]
    fn an_accept_at_the_broker_counts_only_for_a_database_that_was_held_or_refused_before_it() {
        let refused = Notice::Refused(1, mark(3, 2).tip());
        let accepted = |notices: [&Notice; 2]| Greeting::new(Some(mark(5, 1)), notices).accepted.len();
        assert_eq!(accepted([&refused, &Notice::Accepted(None)]), 1);
        assert_eq!(accepted([&Notice::Accepted(None), &refused]), 0);
    }

    #[test]
    fn a_refusal_gives_the_mark_the_sinks_history_and_keeps_the_highest_epoch() {
        let greeting = Greeting::new(Some(mark(5, 1)), [&Notice::Refused(1, mark(3, 2).tip())]);
        assert_eq!((greeting.epoch, greeting.mark.unwrap().tip()), (5, mark(3, 2).tip()));
    }
}

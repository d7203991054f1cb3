//! A node's history: the changes of one database, as its sinks have them.
//!
//! Each frame names its history. A sink takes the history that it has, or one that follows it, and refuses any
//! other. So a stranger is stopped even when the broker has lost the node's mark.

use schema_core::changes::Anchor;
use serde::{Deserialize, Serialize};

use super::Position;

/// How many earlier histories one remembers. It travels with every frame, so it must stay small.
const MAX_EARLIER: usize = 16;

/// A record of a node's log, and the epoch in which it was sent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The epoch.
    pub epoch: u64,
    /// The record.
    pub anchor: Anchor,
}

impl Checkpoint {
    pub(crate) fn position(self) -> Position {
        Position { epoch: self.epoch, sequence: self.anchor.position }
    }
}

/// One unbroken run of a node's marks. A new one begins when the mark is lost, or a database is accepted.
///
/// The default stands for a mark of format 1, which names no history.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// A random number.
    pub(crate) id: u64,
    /// The id of its database.
    pub(crate) database: Option<u64>,
    /// The last cursor that the agent is known to have saved in the database. A read-only agent has none.
    pub(crate) saved: Option<Position>,
    /// The other histories that the database has taken part in, and how far it has come in each.
    pub(crate) follows: Vec<(u64, Position)>,
    /// The id of each replaced database and the last record that it sent, newest first.
    pub(crate) replaced: Vec<(Option<u64>, Checkpoint)>,
}

/// A history, and the last that was sent in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tip {
    pub(crate) history: History,
    pub(crate) sent: Checkpoint,
    /// When that was, by the node's clock.
    pub(crate) sent_ms: Option<i64>,
}

/// What a sink does with a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    /// It applies the frame, whose history is now the node's.
    Current,
    /// It applies the frame, which was overtaken by those of a later history.
    Late,
    /// It drops the frame, and the node is held.
    Refused,
}

impl History {
    /// Past every position. Only an accepted database claims to have come this far.
    pub(crate) const END: Position = Position { epoch: u64::MAX, sequence: u64::MAX };

    /// A history that follows the given ones, of which the first are the last to be forgotten.
    pub(crate) fn new(
        id: u64,
        database: Option<u64>,
        earlier: impl IntoIterator<Item = (u64, Position)>,
        mut replaced: Vec<(Option<u64>, Checkpoint)>,
    ) -> Self {
        let mut follows = Vec::<(u64, Position)>::new();
        for (other, reached) in earlier.into_iter().filter(|(other, _)| *other != id) {
            match follows.iter_mut().find(|(known, _)| *known == other) {
                Some((_, furthest)) => *furthest = reached.max(*furthest),
                None => follows.push((other, reached)),
            }
        }
        follows.truncate(MAX_EARLIER);
        replaced.truncate(MAX_EARLIER);
        Self { id, database, saved: None, follows, replaced }
    }

    /// Whether it stands for a mark or a sink's record of format 1.
    pub(crate) fn is_unnamed(&self) -> bool {
        self.id == Self::default().id
    }

    /// Lets nothing but an accepted database follow.
    pub(crate) fn close(&mut self) {
        self.saved = Some(Self::END);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.saved == Some(Self::END)
    }

    /// How far its database had come in an earlier history.
    pub(crate) fn reached_in(&self, id: u64) -> Option<Position> {
        self.follows.iter().find(|(earlier, _)| *earlier == id).map(|(_, reached)| *reached)
    }

    /// Judges a frame of the history `other`, for a sink that has this one. `is_newer` says whether the frame's
    /// epoch is later than any that the sink has. A frame of format 1 names no history.
    pub(crate) fn admits(&self, other: Option<&Self>, is_newer: bool) -> Admission {
        let Some(other) = other else {
            return if is_newer && !self.is_unnamed() { Admission::Refused } else { Admission::Late };
        };
        let goes_on = match (other.reached_in(self.id), self.saved) {
            _ if other.id == self.id => !self.is_closed(),
            (Some(reached), saved) => Some(reached) >= saved,
            // An agent that saves no cursor has only its database's id to show.
            (None, None) => other.database == self.database && self.reached_in(other.id).is_none(),
            (None, Some(_)) => false,
        };
        if goes_on {
            Admission::Current
        } else if !is_newer && self.reached_in(other.id).is_some() {
            Admission::Late
        } else {
            Admission::Refused
        }
    }

    /// Takes in the history of a frame that was admitted as current. Frames come in any order.
    pub(crate) fn advance(&mut self, other: &Self) {
        let saved = if other.id == self.id { self.saved.max(other.saved) } else { other.saved };
        *self = Self { saved, ..other.clone() };
    }
}

#[cfg(test)]
mod tests {
    use super::Admission::{Current, Late, Refused};
    use super::*;

    fn at(sequence: u64) -> Position {
        Position { epoch: 5, sequence }
    }

    fn history(id: u64, follows: &[(u64, Position)]) -> History {
        History { saved: Some(at(100)), ..History::new(id, Some(7), follows.iter().copied(), Vec::new()) }
    }

    #[test]
    fn after_a_lost_mark_the_cursor_tells_the_node_from_its_backup_and_its_image() {
        let known = history(1, &[]);
        let judge = |follows: &[_]| known.admits(Some(&history(2, follows)), true);
        assert_eq!([judge(&[(1, at(100))]), judge(&[(1, at(99))]), judge(&[])], [Current, Refused, Refused]);
    }

    #[test]
    fn a_replaced_history_may_arrive_late_but_not_start_over() {
        let (known, replaced) = (history(2, &[(1, History::END)]), history(1, &[]));
        assert_eq!([false, true].map(|is_newer| known.admits(Some(&replaced), is_newer)), [Late, Refused]);
        assert_eq!([false, true].map(|is_newer| known.admits(None, is_newer)), [Late, Refused]);
    }

    #[test]
    fn only_an_accepted_database_follows_a_closed_history() {
        let mut known = history(1, &[]);
        known.close();
        let others = [history(1, &[]), history(2, &[(1, at(200))]), history(2, &[(1, History::END)])];
        assert_eq!(others.map(|other| known.admits(Some(&other), true)), [Refused, Refused, Current]);
    }

    #[test]
    fn a_node_that_was_last_heard_from_in_format_1_is_followed_only_by_itself() {
        let judge = |other: Option<History>| History::default().admits(other.as_ref(), true);
        let others = [None, Some(history(2, &[(0, at(1))])), Some(history(2, &[]))];
        assert_eq!(others.map(judge), [Late, Current, Refused]);
    }

    #[test]
    fn a_read_only_agent_is_known_by_its_database() {
        let known = History::new(1, Some(7), [], Vec::new());
        let judge = |database| known.admits(Some(&History::new(2, Some(database), [], Vec::new())), true);
        assert_eq!([7, 8].map(judge), [Current, Refused]);
    }
}

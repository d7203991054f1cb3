//! Whether a database continues a node's history. One that does not is held, until an operator accepts it.

use schema_core::changes::{Anchor, Identity};
use serde::{Deserialize, Serialize};

use super::{Checkpoint, History, Position, Tip};
use crate::Reason;

/// A database that waits to be accepted instead of a node's history.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// Why it is held.
    pub reason: Reason,
    /// Since when, in milliseconds since 1970.
    pub since_ms: i64,
    /// The history that it would replace.
    pub(crate) history: u64,
    /// Its id.
    pub(crate) database: Option<u64>,
    /// How far it has come in that history, which tells it from most other copies.
    pub(crate) reached: Option<Position>,
    /// When that history was last added to, by its own database's clock. Anything later shows that that one is back.
    pub(crate) last_sent_ms: Option<i64>,
}

impl Hold {
    /// The hold of frames that a sink at `tip` refuses. Their agent will know the reason better.
    pub(crate) fn of_frames(tip: &Tip, refused: Option<&History>, now_ms: i64) -> Self {
        let known = &tip.history;
        let database = refused.and_then(|history| history.database);
        let reason = match () {
            () if database != known.database => Reason::Stranger,
            () if known.is_closed() => Reason::Emptied,
            () => Reason::Restored,
        };
        Self {
            reason,
            since_ms: now_ms,
            history: known.id,
            database,
            reached: None,
            last_sent_ms: tip.sent_ms,
        }
    }

    /// Whether accepting one is accepting the other.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (self.history, self.database) == (other.history, other.database)
    }
}

/// An agent's saved cursor.
#[derive(Debug, Clone)]
pub(crate) struct Cursor {
    pub history: History,
    pub at: Checkpoint,
}

/// What a database has to show for itself.
#[derive(Debug, Clone, Default)]
pub(crate) struct Candidate {
    pub identity: Identity,
    /// The position of its log's oldest record.
    pub oldest: u64,
    /// The cursor of the agent that asks, and those of other agents.
    pub own_cursor: Option<Cursor>,
    pub other_cursors: Vec<Cursor>,
    /// Those of the [records in question](Self::in_question) that its log has.
    pub records: Vec<Anchor>,
}

impl Candidate {
    /// The records that must be looked for in its log, before it can be judged.
    pub(crate) fn in_question(&self, tip: &Tip) -> Vec<Anchor> {
        let cursors = self.cursors().map(|cursor| cursor.at);
        let replaced = tip.history.replaced.iter().map(|(_, last)| *last);
        cursors.chain(replaced).chain([tip.sent]).map(|checkpoint| checkpoint.anchor).collect()
    }

    fn cursors(&self) -> impl Iterator<Item = &Cursor> {
        self.own_cursor.iter().chain(&self.other_cursors)
    }

    pub(crate) fn has(&self, checkpoint: Checkpoint) -> bool {
        self.records.contains(&checkpoint.anchor)
    }

    /// Each history that it has taken part in, and how far it came.
    pub(crate) fn histories(&self) -> impl Iterator<Item = (u64, Position)> {
        let of_cursor = |cursor: &Cursor| {
            [vec![(cursor.history.id, cursor.at.position())], cursor.history.follows.clone()].concat()
        };
        // All marks of format 1 share one id, so only the cursor's name says which of them is meant.
        let unnamed = History::default().id;
        let others = self.other_cursors.iter().flat_map(of_cursor).filter(move |(id, _)| *id != unnamed);
        self.own_cursor.iter().flat_map(of_cursor).chain(others)
    }

    fn reached_in(&self, history: &History) -> Option<Position> {
        self.histories().filter(|(id, _)| *id == history.id).map(|(_, reached)| reached).max()
    }

    /// Whether it is the database that `history` replaced. Copies that share an id differ by their last record.
    pub(crate) fn is(&self, (id, last): &(Option<u64>, Checkpoint), history: &History) -> bool {
        let is_by_id = id.is_some() && *id == self.identity.id && *id != history.database;
        is_by_id || self.has(*last) || self.own_cursor.as_ref().is_some_and(|cursor| cursor.at == *last)
    }

    /// Whether it was once accepted instead of this history, which a restored destination has again.
    pub(crate) fn was_accepted_over(&self, history: &History) -> bool {
        self.reached_in(history) == Some(History::END)
    }

    /// The hold that it gets, unless it continues `tip`. `earlier` is the hold that the mark has.
    pub(crate) fn judge(&self, tip: &Tip, earlier: Option<Hold>, now_ms: i64) -> Option<Hold> {
        let history = &tip.history;
        if self.has(tip.sent) && !history.is_closed() {
            return None;
        }
        let is_same_database = history.is_unnamed() || history.database == self.identity.id;
        let was_replaced = history.replaced.iter().any(|replaced| self.is(replaced, history));
        let reason = match () {
            () if was_replaced => Reason::Replaced,
            () if !is_same_database => Reason::Stranger,
            () if history.is_closed() => Reason::Emptied,
            () => Reason::Restored,
        };
        let reached = self.reached_in(history);
        let hold = Hold {
            reason,
            since_ms: now_ms,
            history: history.id,
            database: self.identity.id,
            reached,
            last_sent_ms: tip.sent_ms,
        };
        // Its log may have been cut since it was first held, which must not set it free.
        let earlier = earlier.filter(|earlier| earlier.is_same(&hold) && earlier.reached == reached);
        let goes_on =
            self.was_accepted_over(history) || (reason == Reason::Restored && self.only_lost_log(tip));
        earlier.or((!goes_on).then_some(hold))
    }

    /// Whether the last record that was sent is missing only because the log was cut, emptied or pruned.
    fn only_lost_log(&self, tip: &Tip) -> bool {
        // The log of an older copy starts before that record, both by position and by time.
        let is_younger =
            self.identity.oldest_ms.zip(tip.sent_ms).is_some_and(|(oldest, sent)| oldest >= sent);
        let starts_later = self.oldest > tip.sent.anchor.position || is_younger;
        let Some(reached) = self.reached_in(&tip.history) else {
            return starts_later && tip.history.saved.is_none();
        };
        // The destination was restored, and the log has been pruned since.
        let is_further = reached >= tip.sent.position();
        // An emptied log counts from 1 again, so it has another record where the cursor is.
        let is_overwritten =
            |cursor: &Cursor| self.oldest <= cursor.at.anchor.position && !self.has(cursor.at);
        let was_emptied = self.own_cursor.as_ref().is_some_and(is_overwritten);
        Some(reached) >= tip.history.saved && (starts_later || is_further || was_emptied)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(position: u64) -> Checkpoint {
        Checkpoint { epoch: 5, anchor: Anchor { position, fingerprint: position } }
    }

    /// Database 7 has sent record 120, and saved its cursor at `saved`.
    fn tip(saved: Option<u64>) -> Tip {
        let saved = saved.map(|position| record(position).position());
        let history = History {
            saved,
            ..History::new(1, Some(7), [], vec![(Some(7), record(900)), (Some(8), record(950))])
        };
        Tip { history, sent: record(120), sent_ms: Some(1000) }
    }

    /// Database 7, with this cursor and these records, the first of which is its oldest.
    fn database(cursor: Option<u64>, records: &[u64]) -> Candidate {
        Candidate {
            identity: Identity { id: Some(7), oldest_ms: Some(0) },
            oldest: records[0],
            own_cursor: cursor.map(|position| Cursor { history: tip(None).history, at: record(position) }),
            other_cursors: Vec::new(),
            records: records.iter().map(|position| record(*position).anchor).collect(),
        }
    }

    fn reason(database: &Candidate, tip: &Tip) -> Option<Reason> {
        database.judge(tip, None, 0).map(|hold| hold.reason)
    }

    #[test]
    fn a_healthy_node_is_not_held() {
        for (what, database) in [
            ("whole", database(Some(100), &[100, 120])),
            ("cut", database(Some(100), &[150])),
            ("emptied", database(Some(100), &[1])),
            ("ahead of a restored destination", database(Some(300), &[300])),
        ] {
            assert_eq!(reason(&database, &tip(Some(100))), None, "{what}");
        }
    }

    #[test]
    fn an_older_copy_is_held_however_its_log_looks() {
        for (what, database) in [
            ("a recent backup", database(Some(100), &[100])),
            ("a recent backup whose log was cut a little", database(Some(100), &[110])),
            ("an old backup", database(Some(50), &[50])),
            ("an old backup whose log was emptied", database(Some(50), &[1])),
            ("an image", database(None, &[1])),
            ("another node made from the image", database(None, &[5000])),
        ] {
            assert_eq!(reason(&database, &tip(Some(100))), Some(Reason::Restored), "{what}");
        }
    }

    #[test]
    fn a_stranger_and_a_replaced_database_are_told_apart() {
        let stranger = Candidate { identity: Identity::default(), ..database(Some(100), &[150]) };
        assert_eq!(reason(&stranger, &tip(Some(100))), Some(Reason::Stranger));
        assert_eq!(reason(&database(None, &[900]), &tip(None)), Some(Reason::Replaced));
        let pruned =
            Candidate { identity: Identity { id: Some(8), oldest_ms: None }, ..database(None, &[990]) };
        assert_eq!(reason(&pruned, &tip(None)), Some(Reason::Replaced));
    }

    #[test]
    fn a_database_with_an_id_is_a_stranger_to_a_history_that_had_none() {
        let mut tip = tip(None);
        tip.history.database = None;
        tip.history.replaced.clear();
        assert_eq!(reason(&database(None, &[121]), &tip), Some(Reason::Stranger));
    }

    #[test]
    fn with_no_cursor_the_log_must_start_after_the_mark() {
        let emptied =
            Candidate { identity: Identity { id: Some(7), oldest_ms: Some(1001) }, ..database(None, &[1]) };
        let reasons =
            [database(None, &[121]), emptied, database(None, &[1])].map(|it| reason(&it, &tip(None)));
        assert_eq!(reasons, [None, None, Some(Reason::Restored)]);
    }

    #[test]
    fn cutting_its_log_does_not_free_a_held_database_but_the_right_one_goes_on() {
        let hold = database(Some(100), &[100]).judge(&tip(Some(100)), None, 42);
        assert_eq!(database(Some(100), &[150]).judge(&tip(Some(100)), hold, 99), hold);
        assert_eq!(hold.map(|hold| hold.since_ms), Some(42));
        assert_eq!(database(Some(100), &[100, 120]).judge(&tip(Some(100)), hold, 99), None);
    }
}

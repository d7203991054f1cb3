//! Trying letters again, and dropping those that a snapshot has replaced.

use super::Receiver;
use super::floors::{End, Pending};
use crate::Outcome;
use crate::protocol::{Frame, Position, row_key};
use crate::sink::state::{Kind, Letter};

impl Receiver {
    /// Applies letters again, those of one node or of all. Returns how many are gone, and how many there were.
    pub fn replay(&mut self, kind: Kind, node: Option<&str>) -> Outcome<(usize, usize)> {
        self.check_has_versions()?;
        self.recall()?;
        let (ids, mut gone) = (self.sink.state().letter_ids(kind, node)?, 0);
        let mut pending = Pending::default();
        for batch in ids.chunks(if kind == Kind::Dead { 1000 } else { 16 }) {
            for id in batch {
                gone += usize::from(self.replay_one(id, &mut pending)?);
            }
            self.sink.commit()?;
        }
        self.settle(pending)?;
        self.sink.commit().map(|()| (gone, ids.len()))
    }

    /// A consumer that lacks a version may have set aside the rows of a snapshot that this one ends.
    pub(super) fn apply_what_need_not_wait(&mut self, node: &str) -> Outcome {
        let mut pending = Pending::default();
        for id in self.sink.state().letter_ids(Kind::Waiting, Some(node))? {
            if let Some(letter) = self.sink.state().letter(&id)?
                && let (Some(frame), Some(versions)) = (letter.frame(), &mut self.versions)
                && frame.changes.iter().any(|change| !versions.is_unknown(&change.layout))
            {
                self.apply_instead(&letter, frame, &mut pending)?;
            }
        }
        self.settle(pending)
    }

    /// Applies a letter again, and returns whether it is gone.
    fn replay_one(&mut self, id: &str, pending: &mut Pending) -> Outcome<bool> {
        let Some(letter) = self.sink.state().letter(id)? else { return Ok(false) };
        letter.frame().map_or(Ok(false), |frame| self.apply_instead(&letter, frame, pending))
    }

    fn apply_instead(&mut self, letter: &Letter, mut frame: Frame, pending: &mut Pending) -> Outcome<bool> {
        let has_floors = !frame.floors.is_empty();
        if self.apply(&mut frame, Some(letter), pending)?.contains(&letter.id) {
            return Ok(false);
        }
        if has_floors {
            pending.spent.push(letter.id.clone());
        } else {
            self.sink.state().remove_letter(&letter.id)?;
        }
        Ok(true)
    }

    /// Drops the waiting events and floors that a later snapshot has replaced. A node may pass through a shape
    /// that never becomes a version, as between two statements of a migration.
    pub(super) fn sweep_waiting(&mut self, node: &str, ends: &[End], pending: &mut Pending) -> Outcome {
        for id in self.sink.state().letter_ids(Kind::Waiting, Some(node))? {
            let Some(letter) = self.sink.state().letter(&id)? else { continue };
            let Some(whole) = letter.frame() else { continue };
            let (mut frame, at) = (whole.clone(), |sequence| Position { epoch: whole.epoch, sequence });
            let is_replaced =
                |table: Option<&String>, sequence| ends.iter().any(|end| end.replaces(table, at(sequence)));
            frame.changes.retain(|change| !is_replaced(Some(&change.layout.table), change.position));
            frame.floors.retain(|floor| !is_replaced(floor.table.as_ref(), floor.begin));
            // A floor waits only for the tables that its frame lists, and for each until a later one is raised.
            if let (Some(tables), Some(begin)) =
                (&mut frame.tables, frame.floors.iter().map(|floor| floor.begin).max())
            {
                tables.retain(|layout| {
                    !ends.iter().any(|end| !end.must_wait && end.replaces(Some(&layout.table), at(begin)))
                });
            }
            if frame == whole {
                continue;
            }
            // With no versions to compare it with, what is left would stop waiting.
            if self.versions.is_some() || (frame.changes.is_empty() && frame.floors.is_empty()) {
                self.apply_instead(&letter, frame, pending)?;
            }
        }
        Ok(())
    }

    /// Drops the dead letters that a snapshot has replaced, and tries its own again: the rows that its floor
    /// erased may have been in their way, under a unique index.
    pub(super) fn sweep_dead(&mut self, node: &str, ends: &[End], pending: &mut Pending) -> Outcome {
        let mut left = Vec::new();
        for id in self.sink.state().letter_ids(Kind::Dead, Some(node))? {
            let Some(letter) = self.sink.state().letter(&id)? else { continue };
            let (table, Some(position)) = (letter.table.as_ref(), letter.position) else { continue };
            if ends.iter().any(|end| end.replaces(table, position)) {
                self.sink.state().remove_letter(&id)?;
            } else if ends.iter().any(|end| !end.must_wait && end.covers(table))
                && let Some(frame) = letter.frame()
            {
                left.push((frame.changes.first().map(row_key), id));
            }
        }
        // Where keys were shifted, each row makes way for its neighbour, on one side or the other.
        left.sort();
        let mut failed = Vec::new();
        for (_, id) in &left {
            if !self.replay_one(id, pending)? {
                failed.push(id);
            }
        }
        if failed.len() < left.len() {
            failed.into_iter().rev().try_for_each(|id| self.replay_one(id, pending).map(drop))?;
        }
        Ok(())
    }
}

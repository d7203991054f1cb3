//! The end of a snapshot: raising its floor, and what that does to the node's letters.

use std::collections::BTreeMap;

use super::Receiver;
use crate::Outcome;
use crate::relay::letters::{self, Kind, Letter};
use crate::relay::{Floor, Frame, nodes};
use crate::sink::{Position, row_key};

/// Floors that are held back until the rows around them are in, so that they erase nothing that is to be kept.
#[derive(Default)]
pub(super) struct Pending {
    by_node: BTreeMap<String, Vec<End>>,
    /// The letters that some of them came in, which must outlast a crash until then.
    spent: Vec<String>,
}

/// A floor, which is either raised or waits for a schema version.
struct End {
    table: Option<String>,
    begin: Position,
    must_wait: bool,
}

impl End {
    /// `None` stands for all tables.
    fn covers(&self, table: Option<&String>) -> bool {
        self.table.is_none() || self.table.as_ref() == table
    }

    fn replaces(&self, table: Option<&String>, position: Position) -> bool {
        self.covers(table) && position < self.begin
    }
}

impl Pending {
    pub(super) fn add(&mut self, node: &str, epoch: u64, floor: &Floor, must_wait: bool) {
        let begin = Position { epoch, sequence: floor.begin };
        self.of(node).push(End { table: floor.table.clone(), begin, must_wait });
    }

    fn of(&mut self, node: &str) -> &mut Vec<End> {
        self.by_node.entry(node.to_owned()).or_default()
    }
}

impl Receiver {
    /// Applies a frame's changes and floors.
    pub(super) fn apply_and_settle(&mut self, frame: &mut Frame) -> Outcome {
        let (mut pending, oldest) = (Pending::default(), frame.oldest());
        // The floors are read after the letters are written, and recorded before the letters are listed, so of
        // two consumers at least one sees that a letter is below a floor.
        if !self.apply(frame, None, &mut pending)?.is_empty() {
            let floors = nodes::get(self.sink.records(), &frame.node)?.floors;
            for (table, begin) in floors.iter().filter(|(_, begin)| oldest < *begin) {
                pending.of(&frame.node).push(End { table: table.map(String::from), begin, must_wait: false });
            }
        }
        self.settle(pending)
    }

    /// Raises the floors that waited for messages which have now arrived.
    pub(super) fn raise_due(&mut self, node: &nodes::Node) -> Outcome {
        for (epoch, held) in node.received.due() {
            self.apply_what_need_not_wait(&node.name)?;
            let (floors, tables) = (held.floors.clone(), held.tables.clone());
            self.apply_and_settle(&mut Frame {
                node: node.name.clone(),
                epoch,
                floors,
                tables,
                ..Frame::default()
            })?;
            nodes::update(self.sink.records(), &node.name, |node| node.received.release(epoch, held))?;
        }
        Ok(())
    }

    /// A consumer that lacks a version may have set aside the rows of a snapshot that this one ends.
    fn apply_what_need_not_wait(&mut self, node: &str) -> Outcome {
        let mut pending = Pending::default();
        for id in letters::ids(self.sink(), Kind::Waiting, Some(node))? {
            if let Some(letter) = letters::get(self.sink(), &id)?
                && let (Some(frame), Some(versions)) = (letter.frame(), &mut self.versions)
                && frame.changes.iter().any(|change| !versions.is_unknown(&change.layout))
            {
                self.apply_instead(&letter, frame, &mut pending)?;
            }
        }
        self.settle(pending)
    }

    /// Raises the floors, and holds their nodes' letters against them. That may free floors that waited.
    pub(super) fn settle(&mut self, mut pending: Pending) -> Outcome {
        while !pending.by_node.is_empty() {
            let Pending { by_node, spent } = std::mem::take(&mut pending);
            for (node, ends) in &by_node {
                let raised =
                    || ends.iter().filter(|end| !end.must_wait).map(|end| (end.table.as_deref(), end.begin));
                raised().try_for_each(|(table, begin)| self.sink.raise_floor(node, table, begin))?;
                nodes::update(self.sink.records(), node, |node| {
                    raised().for_each(|(table, begin)| node.floors.raise(table, begin));
                })?;
            }
            spent.iter().try_for_each(|id| self.sink.records().set(id, None))?;
            for (node, ends) in &by_node {
                self.sweep_waiting(node, ends, &mut pending)?;
                self.sweep_dead(node, ends, &mut pending)?;
            }
        }
        Ok(())
    }

    /// Applies a letter again, and returns whether it is gone.
    pub(super) fn replay_one(&mut self, id: &str, pending: &mut Pending) -> Outcome<bool> {
        let Some(letter) = letters::get(self.sink(), id)? else { return Ok(false) };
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
            self.sink.records().set(&letter.id, None)?;
        }
        Ok(true)
    }

    /// Drops the waiting events and floors that a later snapshot has replaced. A node may pass through a shape
    /// that never becomes a version, as between two statements of a migration.
    fn sweep_waiting(&mut self, node: &str, ends: &[End], pending: &mut Pending) -> Outcome {
        for id in letters::ids(self.sink(), Kind::Waiting, Some(node))? {
            let Some(letter) = letters::get(self.sink(), &id)? else { continue };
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
            // With no versions to hold it against, what is left would stop waiting.
            if self.versions.is_some() || (frame.changes.is_empty() && frame.floors.is_empty()) {
                self.apply_instead(&letter, frame, pending)?;
            }
        }
        Ok(())
    }

    /// Drops the dead letters that a snapshot has replaced, and tries its own again: the rows that its floor
    /// erased may have been in their way, under a unique index.
    fn sweep_dead(&mut self, node: &str, ends: &[End], pending: &mut Pending) -> Outcome {
        let mut left = Vec::new();
        for id in letters::ids(self.sink(), Kind::Dead, Some(node))? {
            let Some(letter) = letters::get(self.sink(), &id)? else { continue };
            let (table, Some(position)) = (letter.table.as_ref(), letter.position) else { continue };
            if ends.iter().any(|end| end.replaces(table, position)) {
                self.sink.records().set(&id, None)?;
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

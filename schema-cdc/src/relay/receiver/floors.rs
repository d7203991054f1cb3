//! The end of a snapshot: raising its floor, once the rows around it are in.

use std::collections::{BTreeMap, BTreeSet};

use super::Receiver;
use crate::protocol::{Deferred, Floor, Frame, Position};
use crate::sink::state::Node;
use crate::{Failure, Outcome};

/// Floors that are not raised until the rows around them are in, so that they erase nothing that is to be kept.
#[derive(Default)]
pub(super) struct Pending {
    by_node: BTreeMap<String, Vec<End>>,
    /// The letters that some of them came in, which must outlast a crash until then.
    pub spent: Vec<String>,
}

/// A floor, which is either raised or waits for a schema version.
pub(super) struct End {
    table: Option<String>,
    begin: Position,
    pub must_wait: bool,
}

impl End {
    /// `None` stands for all tables.
    pub(super) fn covers(&self, table: Option<&String>) -> bool {
        self.table.is_none() || self.table.as_ref() == table
    }

    pub(super) fn replaces(&self, table: Option<&String>, position: Position) -> bool {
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
            let floors = self.sink.state().node(&frame.node)?.floors;
            for (table, begin) in floors.iter().filter(|(_, begin)| oldest < *begin) {
                pending.of(&frame.node).push(End { table: table.map(String::from), begin, must_wait: false });
            }
        }
        self.settle(pending)
    }

    /// Raises floors whose rows are all in. If that would leave the node no rows, it is held instead.
    pub(super) fn end_snapshots(&mut self, node: &Node, epoch: u64, ended: &Deferred) -> Outcome {
        if ended.leaves_no_rows && epoch >= node.epoch && self.would_erase_rows(node, epoch, &ended.floors)? {
            let node = self.state().update_node(&node.name, Node::hold_as_emptied)?;
            self.refuse(&node, node.history.as_ref());
            return Ok(());
        }
        self.apply_what_need_not_wait(&node.name)?;
        let (floors, tables) = (ended.floors.clone(), ended.tables.clone());
        self.apply_and_settle(&mut Frame { floors, tables, ..Frame::new(&node.name, epoch) })
    }

    /// Later rows do not count, since they may have overtaken the floor. A sink that cannot be read back has none.
    fn would_erase_rows(&mut self, node: &Node, epoch: u64, floors: &[Floor]) -> Outcome<bool> {
        let mut tables = BTreeSet::from_iter(self.sink.tables(&node.name)?);
        tables.extend(node.tables.iter().map(|layout| layout.table.clone()));
        for table in &tables {
            let covering = floors.iter().filter(|floor| floor.table.as_ref().is_none_or(|own| own == table));
            let Some(sequence) = covering.map(|floor| floor.begin).max() else { continue };
            let floor = Position { epoch, sequence };
            let mut cursor = Vec::new();
            loop {
                let rows = match self.sink.digests(&node.name, table, &mut cursor) {
                    Err(Failure::Unsupported(_)) => return Ok(false),
                    rows => rows?,
                };
                if rows.iter().any(|row| row.position < floor) {
                    return Ok(true);
                } else if rows.is_empty() {
                    break;
                }
            }
        }
        Ok(false)
    }

    /// A row that the sink refuses to erase gets a dead letter that deletes it.
    fn raise_floor(&mut self, node: &str, table: Option<&str>, floor: Position) -> Outcome {
        let refused = self.sink.raise_floor_or_refuse(node, table, floor)?;
        let dead = refused.into_iter().map(|(row, reason)| (row, reason, true)).collect();
        let letters = self.dead_letters(node, dead, None)?;
        self.state().save_letters(&letters)
    }

    /// Raises the floors, and sweeps their nodes' letters. That may free floors that waited.
    pub(super) fn settle(&mut self, mut pending: Pending) -> Outcome {
        while !pending.by_node.is_empty() {
            let Pending { by_node, spent } = std::mem::take(&mut pending);
            for (node, ends) in &by_node {
                let raised =
                    || ends.iter().filter(|end| !end.must_wait).map(|end| (end.table.as_deref(), end.begin));
                raised().try_for_each(|(table, begin)| self.raise_floor(node, table, begin))?;
                self.sink.state().update_node(node, |node| {
                    raised().for_each(|(table, begin)| node.floors.raise(table, begin));
                })?;
            }
            spent.iter().try_for_each(|id| self.sink.state().remove_letter(id))?;
            for (node, ends) in &by_node {
                self.sweep_waiting(node, ends, &mut pending)?;
                self.sweep_dead(node, ends, &mut pending)?;
            }
        }
        Ok(())
    }
}

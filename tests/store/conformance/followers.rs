//! Consumers of the change log that start late, read in small steps, and crash between commits.

use fastrand::Rng;
use schema_core::Result;
use schema_core::changes::{Cursor, Event, Log};

use super::model::{Counter, Item, Model, Raw, Sample};

pub struct Follower<L> {
    pub name: String,
    /// `None` after a crash.
    pub cursor: Option<Cursor<L>>,
    replica: Model,
    committed: Model,
}

impl<L: Log> Follower<L> {
    pub fn new(name: String) -> Self {
        Self { name, cursor: None, replica: Model::default(), committed: Model::default() }
    }

    /// Reads a little, and perhaps commits. Returns the replica if there was nothing to read.
    pub fn step(
        &mut self,
        open: impl Fn(&str) -> Result<Cursor<L>>,
        rng: &mut Rng,
    ) -> Result<Option<&Model>> {
        let cursor = match &mut self.cursor {
            Some(cursor) => cursor,
            closed => {
                self.replica = self.committed.clone();
                closed.insert(open(&self.name)?)
            }
        };
        let limit = if rng.bool() { rng.usize(..4) } else { rng.usize(..40) };
        let events = cursor.read(limit)?;
        for event in &events {
            replay::<Item>(&mut self.replica, event)?;
            replay::<Counter>(&mut self.replica, event)?;
            replay::<Raw>(&mut self.replica, event)?;
        }
        if rng.u8(..3) == 0 {
            cursor.commit()?;
            self.committed = self.replica.clone();
        }
        Ok(events.is_empty().then_some(&self.replica))
    }
}

fn replay<T: Sample>(replica: &mut Model, event: &Event) -> Result<()> {
    let rows = T::rows_mut(replica);
    if let Event::SnapshotBegin { table } = event
        && table.as_ref().is_none_or(|table| table == T::DESCRIPTOR.name)
    {
        rows.clear();
    }
    if let Some(change) = event.typed::<T>()? {
        if let Some(before) = change.before {
            rows.remove(&before.own_key());
        }
        rows.extend(change.after.map(|row| (row.own_key(), row)));
    }
    Ok(())
}

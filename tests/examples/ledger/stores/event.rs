//! Events, by transaction and by stream.

use std::collections::BTreeMap;

use schema_core::prelude::*;

use super::Batch;
use crate::Result;
use crate::accumulator::Accumulator;
use crate::tables::{Event, EventAccumulator, EventByAccessPath, Ledger};
use crate::types::{AccessPath, Hash, Version};

pub struct EventStore<'a, S> {
    db: &'a S,
    /// The last sequence number that this store has put in a batch, for each stream.
    issued: BTreeMap<AccessPath, u64>,
}

impl<'a, S: Store<Catalog = Ledger>> EventStore<'a, S> {
    pub fn new(db: &'a S) -> Self {
        Self { db, issued: BTreeMap::new() }
    }

    /// Adds a transaction's events, and returns the root of their accumulator.
    pub fn put(
        &mut self,
        batch: &mut Batch,
        version: Version,
        events: Vec<(AccessPath, Vec<u8>)>,
    ) -> Result<Hash> {
        let mut accumulator = Accumulator::default();
        for (index, (path, data)) in (0..).zip(events) {
            let last = match self.issued.get(&path) {
                Some(last) => Some(*last),
                None => self.latest(&path)?.map(|event| event.sequence),
            };
            let sequence = last.map_or(0, |last| last + 1);
            self.issued.insert(path.clone(), sequence);
            for (position, hash) in accumulator.append(Hash::of(&data)) {
                batch.insert(&EventAccumulator { version, position, hash })?;
            }
            batch.insert(&EventByAccessPath { path: path.clone(), sequence, version, index })?;
            batch.insert(&Event { version, index, path, sequence, data })?;
        }
        Ok(accumulator.root())
    }

    pub fn of_transaction(&self, version: Version) -> schema_core::Result<Vec<Event>> {
        self.db.scan::<Event>().prefix((version,)).collect()
    }

    /// The newest event of a stream.
    pub fn latest(&self, path: &AccessPath) -> schema_core::Result<Option<Event>> {
        let newest = self.db.scan::<EventByAccessPath>().prefix((path,)).rev().next().transpose()?;
        newest.map_or(Ok(None), |at| self.db.get::<Event>((at.version, at.index)))
    }
}

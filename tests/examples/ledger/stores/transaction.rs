//! Signed transactions.

use schema_core::{Result, prelude::*};

use super::Batch;
use crate::tables::SignedTransaction;
use crate::types::{Address, Hash, Version};

/// Works on any catalog that has its one table.
pub struct TransactionStore<'a, S>(pub &'a S);

impl<S: Store<Catalog: Contains<SignedTransaction>>> TransactionStore<'_, S> {
    pub fn get(&self, version: Version) -> Result<Option<SignedTransaction>> {
        self.0.get::<SignedTransaction>(version)
    }

    pub fn next_version(&self) -> Result<Version> {
        let last = self.0.scan::<SignedTransaction>().keys().rev().next().transpose()?;
        Ok(last.map_or(0, |last| last + 1))
    }

    /// Adds a payment, and returns its hash.
    pub fn put(
        batch: &mut Batch,
        version: Version,
        sender: Address,
        receiver: Address,
        amount: u64,
    ) -> Result<Hash> {
        let hash = Hash::of(&[sender.0, receiver.0]).join(Hash::of(&amount.to_be_bytes()));
        let signature = hash.signed_by(&[sender.0]);
        batch.insert(&SignedTransaction { version, sender, receiver, amount, signature })?;
        Ok(hash)
    }
}

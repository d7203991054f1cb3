//! What each transaction led to, the accumulator over all of that, and who signed it.

use schema_core::prelude::*;

use super::Batch;
use crate::Result;
use crate::accumulator::Accumulator;
use crate::tables::{Ledger, LedgerInfo, Signature, TransactionAccumulator, TransactionInfo, Validator};
use crate::types::{Hash, PublicKey, Version};

pub struct LedgerStore<'a, S>(pub &'a S);

impl<S: Store<Catalog = Ledger>> LedgerStore<'_, S> {
    /// Adds a block's results, signed by `validators`, who take office with it if they are new.
    pub fn put(&self, batch: &mut Batch, infos: &[TransactionInfo], validators: &[PublicKey]) -> Result {
        let (first, last) = infos.first().zip(infos.last()).ok_or("a block is empty")?;
        let mut accumulator = self.accumulator(first.version)?;
        for info in infos {
            batch.insert(info)?;
            for (position, hash) in
                accumulator.append(info.transaction.join(info.state_root).join(info.event_root))
            {
                batch.insert(&TransactionAccumulator { position, hash })?;
            }
        }
        let (version, accumulator_root) = (last.version, accumulator.root());
        let round = self.latest()?.map_or(0, |info| info.round + 1);
        batch.insert(&LedgerInfo { version, round, accumulator_root })?;
        let are_new = self.validators(first.version)? != validators;
        for &key in validators {
            if are_new {
                batch.insert(&Validator { version: first.version, key })?;
            }
            batch.insert(&Signature {
                version,
                validator: key,
                bytes: accumulator_root.signed_by(&key.0),
            })?;
        }
        Ok(())
    }

    /// The accumulator as it was after this many transactions.
    pub fn accumulator(&self, transactions: u64) -> Result<Accumulator> {
        Accumulator::load(transactions, |position| {
            Ok(self.0.get::<TransactionAccumulator>(position)?.ok_or("an accumulator node is missing")?.hash)
        })
    }

    pub fn latest(&self) -> schema_core::Result<Option<LedgerInfo>> {
        self.0.scan::<LedgerInfo>().rev().next().transpose()
    }

    pub fn state_root(&self, version: Version) -> schema_core::Result<Option<Hash>> {
        self.0.view::<TransactionInfo, _>(version, |info| info.state_root)
    }

    /// The validators in office at a version.
    pub fn validators(&self, version: Version) -> schema_core::Result<Vec<PublicKey>> {
        let Some(newest) = self.0.scan::<Validator>().range(..=(version,)).rev().next().transpose()? else {
            return Ok(Vec::new());
        };
        self.0.scan::<Validator>().prefix((newest.version,)).map(|row| Ok(row?.key)).collect()
    }

    pub fn signatures(&self, version: Version) -> schema_core::Result<Vec<Signature>> {
        self.0.scan::<Signature>().prefix((version,)).collect()
    }
}

//! Commits a block: four stores fill one batch, which is written whole or not at all.

use schema_core::prelude::*;

use crate::Result;
use crate::stores::{EventStore, LedgerStore, StateStore, TransactionStore};
use crate::tables::{Ledger, TransactionInfo};
use crate::types::{AccessPath, Address, PublicKey};

/// Pays out of nothing.
pub const MINT: Address = Address(0);

pub struct Payment {
    pub sender: Address,
    pub receiver: Address,
    pub amount: u64,
}

pub fn commit<S: Store<Catalog = Ledger>>(db: &S, payments: &[Payment], validators: &[PublicKey]) -> Result {
    let (mut state, mut events, ledger) = (StateStore::new(db), EventStore::new(db), LedgerStore(db));
    let first = TransactionStore(db).next_version()?;
    let mut root = first.checked_sub(1).map_or(Ok(None), |last| ledger.state_root(last))?;
    let (mut batch, mut infos) = (db.batch(), Vec::new());
    for (version, &Payment { sender, receiver, amount }) in (first..).zip(payments) {
        if sender != MINT {
            let left = state.balance(root, sender)?.checked_sub(amount).ok_or("an account is overdrawn")?;
            root = Some(state.set(&mut batch, root, sender, left)?);
        }
        let credited = state.balance(root, receiver)? + amount;
        let state_root = state.set(&mut batch, root, receiver, credited)?;
        root = Some(state_root);

        let emitted = [AccessPath::new(sender, "sent"), AccessPath::new(receiver, "received")];
        let emitted = emitted.map(|path| (path, amount.to_be_bytes().to_vec()));
        infos.push(TransactionInfo {
            version,
            transaction: TransactionStore::<S>::put(&mut batch, version, sender, receiver, amount)?,
            state_root,
            event_root: events.put(&mut batch, version, emitted.into())?,
        });
    }
    ledger.put(&mut batch, &infos, validators)?;
    Ok(db.write(batch)?)
}

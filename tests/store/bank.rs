//! A small catalog whose invariants show a lost or half-applied write.

use std::collections::BTreeMap;

use schema_core::Result;
use schema_core::prelude::*;

use crate::support::{all, drain_typed};

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(name = "accounts", cdc)]
pub struct Account {
    #[schema(key)]
    pub id: u64,
    #[schema(unique)]
    pub owner: String,
    #[schema(index)]
    pub balance: i64,
}

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(name = "receipts")]
pub struct Receipt {
    #[schema(key)]
    pub id: u64,
    pub memo: Vec<u8>,
}

catalog!(pub Bank { Account, Receipt });

pub const ACCOUNTS: u64 = 10;

pub fn account(id: u64, balance: i64) -> Account {
    Account { id, owner: format!("owner {id}"), balance }
}

/// Opens the accounts with nothing in them, and the cursor that [`audit`] replays.
pub fn found(db: &impl Store<Catalog = Bank>) -> Result<()> {
    db.changes().cursor("audit")?;
    db.transaction(|tx| (0..ACCOUNTS).try_for_each(|id| tx.put(&account(id, 0))))
}

/// The accounts that transfer number `id` is between, and its amount.
fn terms(id: u64) -> [(u64, i64); 2] {
    let mut rng = fastrand::Rng::with_seed(id);
    let amount = rng.i64(1..100);
    [(rng.u64(..ACCOUNTS), -amount), (rng.u64(..ACCOUNTS), amount)]
}

/// Moves money and files the next receipt, whose number it returns.
pub fn transfer(db: &impl Store<Catalog = Bank>, memo: &[u8]) -> Result<u64> {
    db.transaction(|tx| {
        let id = tx.scan::<Receipt>().keys().rev().next().transpose()?.map_or(0, |last| last + 1);
        for (holder, amount) in terms(id) {
            let balance = tx.get::<Account>(holder)?.expect("the account exists").balance;
            tx.put(&account(holder, balance + amount))?;
        }
        tx.insert(&ReceiptRef { id, memo }).map(|()| id)
    })
}

/// Asserts that balances and indexes are exactly what the receipts make them. Returns the number of receipts.
pub fn reconcile(moment: &impl Reader<Catalog = Bank>) -> Result<u64> {
    let (mut expected, mut count) = ((0..ACCOUNTS).map(|id| account(id, 0)).collect::<Vec<_>>(), 0);
    for id in moment.scan::<Receipt>().keys() {
        assert_eq!(id?, count, "a receipt is missing");
        for (holder, amount) in terms(count) {
            expected.iter_mut().filter(|row| row.id == holder).for_each(|row| row.balance += amount);
        }
        count += 1;
    }
    assert_eq!(all(moment.scan::<Account>())?, expected);
    assert_eq!(all(moment.index(Account::BY_OWNER))?, expected);
    expected.sort_by_key(|account| account.balance);
    assert_eq!(all(moment.index(Account::BY_BALANCE))?, expected);
    Ok(count)
}

/// [`reconcile`], and asserts that the log has every write once, each following on the one before.
pub fn audit(db: &impl Store<Catalog = Bank>) -> Result<u64> {
    let (receipts, mut replica, mut writes) = (reconcile(db)?, BTreeMap::new(), 0);
    for change in drain_typed::<Account>(&mut db.changes().cursor("audit")?)? {
        if change.op != schema_core::changes::Op::Read {
            let after = change.after.expect("no account is deleted");
            assert_eq!(replica.insert(after.id, after), change.before);
            writes += 1;
        }
    }
    assert_eq!(writes, ACCOUNTS + 2 * receipts);
    assert_eq!(replica.into_values().collect::<Vec<_>>(), all(db.scan::<Account>())?);
    Ok(receipts)
}

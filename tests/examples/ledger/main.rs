//! Libra's storage schema, written once and run on both backends. It fails unless they give the same
//! answers and the same changes.

mod accumulator;
mod block;
mod stores;
mod tables;
mod types;

use schema_core::changes::{Event, Op};
use schema_core::{Catalog, Cell, prelude::*};

use block::{MINT, Payment};
use stores::{EventStore, LedgerStore, StateStore, TransactionStore};
use tables::Ledger;
use types::{AccessPath, Address, Hash, PublicKey};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Questions, each with its answer.
type Answers = Vec<(&'static str, String)>;

/// A change without its time and its position, which are each backend's own.
type Change = (String, Op, Option<Vec<Cell>>, Option<Vec<Cell>>);

const ACCOUNTS: u8 = 5;
const ROUNDS: u8 = 10;

fn commit_blocks(db: &impl Store<Catalog = Ledger>) -> Result {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..ROUNDS {
        let payments = (1..=ACCOUNTS).map(Address).map(|account| match round {
            0 => Payment { sender: MINT, receiver: account, amount: 1000 },
            _ => Payment {
                sender: account,
                receiver: Address(random.u8(1..=ACCOUNTS)),
                amount: random.u64(1..100),
            },
        });
        let validators: Vec<_> = (0..3 + round / 5).map(|number| PublicKey([number; 32])).collect();
        block::commit(db, &payments.collect::<Vec<_>>(), &validators)?;
    }
    Ok(())
}

fn ask(db: &impl Store<Catalog = Ledger>) -> Result<Answers> {
    let (ledger, state, events) = (LedgerStore(db), StateStore::new(db), EventStore::new(db));
    let latest = ledger.latest()?.ok_or("the ledger is empty")?;
    if ledger.accumulator(latest.version + 1)?.root() != latest.accumulator_root {
        return Err("the stored accumulator does not have the signed root".into());
    }
    let balance = |version| state.balance(ledger.state_root(version)?, Address(1));
    let root = ledger.state_root(latest.version)?;
    let total: u64 =
        (1..=ACCOUNTS).map(|account| state.balance(root, Address(account))).sum::<Result<_>>()?;
    let paid = TransactionStore(db).get(17)?.ok_or("transaction 17 is missing")?;
    let sent = events.latest(&AccessPath::new(Address(1), "sent"))?.ok_or("account 1 sent nothing")?;
    Ok(vec![
        ("latest ledger info", format!("version {}, root {}", latest.version, latest.accumulator_root)),
        ("its signatures", ledger.signatures(latest.version)?.len().to_string()),
        ("validators at version 17", ledger.validators(17)?.len().to_string()),
        ("transaction 17", format!("{} pays {} to {}", paid.sender.0, paid.amount, paid.receiver.0)),
        ("its events", events.of_transaction(17)?.len().to_string()),
        ("account 1 then, and now", format!("{}, {}", balance(17)?, balance(latest.version)?)),
        ("its last payment", format!("number {}, version {}", sent.sequence, sent.version)),
        ("all balances", total.to_string()),
    ])
}

fn run(db: &impl Store<Catalog = Ledger>) -> Result<(Answers, Vec<Change>)> {
    let mut cursor = db.changes().cursor("demo")?;
    // A new cursor starts with a snapshot, which is of empty tables now.
    while !cursor.read(1000)?.is_empty() {}
    commit_blocks(db)?;

    let mut changes = Vec::new();
    while let events = cursor.read(1000)?
        && !events.is_empty()
    {
        for event in events {
            if let Event::Row(change) = event {
                changes.push((change.layout.table.clone(), change.op, change.before, change.after));
            }
        }
    }
    let mut answers = ask(db)?;
    let digest = Hash::of(format!("{changes:?}").as_bytes());
    answers.push(("captured changes", format!("{}, digest {digest}", changes.len())));
    Ok((answers, changes))
}

fn main() -> Result {
    let folder = tempfile::tempdir()?;
    let rocks = run(&schema_rocks::RocksStore::open(folder.path().join("ledger"))?)?;
    let sqlite = run(&schema_cdc::SqliteStore::open(folder.path().join("ledger.db"))?)?;

    println!("A ledger of {} tables, after {ROUNDS} blocks of one batch each:\n", Ledger::TABLES.len());
    println!("{:26}{:28}SQLite", "", "RocksDB");
    for ((question, left), (_, right)) in rocks.0.iter().zip(&sqlite.0) {
        println!("{question:26}{left:28}{right}");
    }
    if rocks != sqlite {
        return Err("the backends disagree".into());
    }
    println!("\nBoth backends gave the same answers and the same changes.");
    Ok(())
}

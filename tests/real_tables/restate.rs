//! Tables shaped like those of Restate, a runtime for durable programs: <https://github.com/restatedev/restate>.

use schema_core::backend::Engine;
use schema_core::prelude::*;
use schema_core::{Database, Result};

use crate::{Outcome, all, each};

on_both!(timers, inbox, journal, shard_variables);

catalog!(Restate { Timer, Message, Step, Variable<AppliedUpTo>, Variable<Leader> });

/// Timers, by when they fire. Those of one instant go by kind, as declared.
#[derive(Schema, Debug, PartialEq)]
struct Timer {
    #[schema(key)]
    shard: u16,
    #[schema(key)]
    due: u64,
    #[schema(key)]
    kind: Kind,
    payload: Vec<u8>,
}

#[derive(Field, Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[schema(order = declared)]
enum Kind {
    Start { run: u128 },
    Wake { run: u128, step: u32 },
    Clean { run: u128 },
    Retry { run: u128 },
}

fn timers<E: Engine>() -> Outcome {
    let db = Database::<E, Restate>::temporary()?;
    let timer = |shard, due, kind| Timer { shard, due, kind, payload: vec![1] };
    let in_order = [
        timer(1, 10, Kind::Retry { run: 1 }),
        timer(1, 20, Kind::Start { run: u128::MAX }),
        timer(1, 20, Kind::Wake { run: 1, step: 2 }),
        timer(1, 20, Kind::Wake { run: 1, step: 256 }),
        timer(1, 20, Kind::Clean { run: 0 }),
        timer(2, 5, Kind::Start { run: 1 }),
    ];
    db.load::<Timer>(in_order.iter().rev())?;
    let of_shard = || db.scan::<Timer>().prefix((1,));
    assert_eq!(all(of_shard().take(2))?, in_order[..2]);

    // The next page may start after a timer that has fired and is gone.
    let fired = in_order[1].key();
    db.delete::<Timer>(fired)?;
    assert_eq!(all(of_shard().after_key(fired).take(10))?, in_order[2..5]);
    assert_eq!(of_shard().try_count()?, 4);
    Ok(())
}

/// A queue of messages for each instance of each service.
#[derive(Schema)]
struct Message {
    #[schema(key)]
    shard_key: u64,
    #[schema(key)]
    service: String,
    #[schema(key)]
    instance: String,
    #[schema(key)]
    sequence: u64,
    body: String,
}

fn pop(db: &impl Store<Catalog = Restate>, inbox: (u64, &str, &str)) -> Result<Option<Message>> {
    db.transaction(|tx| {
        let Some(first) = tx.scan::<Message>().prefix(inbox).next().transpose()? else { return Ok(None) };
        tx.delete::<Message>(first.key())?;
        Ok(Some(first))
    })
}

fn inbox<E: Engine>() -> Outcome {
    let db = Database::<E, Restate>::temporary()?;
    for (instance, sequence, body) in
        [("ann", 9, "pay"), ("anna", 1, "other"), ("ann", 2, "add"), ("ann", 5, "tip")]
    {
        db.put(&MessageRef { shard_key: 7, service: "cart", instance, sequence, body })?;
    }
    let inbox = (7, "cart", "ann");
    let body = |message: Message| message.body;

    let peeked = db.scan::<Message>().prefix(inbox).next().transpose()?;
    assert_eq!(peeked.map(body).as_deref(), Some("add"));
    assert_eq!(each(db.scan::<Message>().prefix(inbox), body)?, ["add", "tip", "pay"]);

    db.delete::<Message>((7, "cart", "ann", 5))?;
    assert_eq!(pop(&db, inbox)?.map(body).as_deref(), Some("add"));
    assert_eq!(pop(&db, inbox)?.map(body).as_deref(), Some("pay"));
    assert!(pop(&db, inbox)?.is_none());
    assert_eq!(each(db.scan::<Message>(), body)?, ["other"]);
    Ok(())
}

/// What each run has done so far.
#[derive(Schema)]
struct Step {
    #[schema(key)]
    shard_key: u64,
    #[schema(key)]
    run: u128,
    #[schema(key)]
    position: u32,
    entry: Entry,
}

#[derive(Field, Debug, Clone, PartialEq)]
enum Entry {
    Input(Vec<u8>),
    Sleep { until: u64 },
}

fn journal<E: Engine>() -> Outcome {
    let db = Database::<E, Restate>::temporary()?;
    let (run, next_run) = (1 << 100, (1 << 100) + 1);
    for run in [run, next_run] {
        db.put(&Step { shard_key: 7, run, position: 0, entry: Entry::Input(vec![1]) })?;
        for position in 1..300 {
            db.put(&Step { shard_key: 7, run, position, entry: Entry::Sleep { until: position.into() } })?;
        }
    }
    assert_eq!(db.get::<Step>((7, run, 256))?.map(|step| step.entry), Some(Entry::Sleep { until: 256 }));
    let first_two = each(db.scan::<Step>().prefix((7, run)).take(2), |step| step.entry)?;
    assert_eq!(first_two, [Entry::Input(vec![1]), Entry::Sleep { until: 1 }]);

    db.delete_range::<Step>((7, run)..=(7, run))?;
    assert_eq!(db.scan::<Step>().prefix((7, run)).try_count()?, 0);
    assert_eq!(db.scan::<Step>().prefix((7, next_run)).try_count()?, 300);
    Ok(())
}

/// A shard's variables. Each slot has a type of its own, and so is a table of its own.
#[derive(Schema)]
#[schema(name = S::NAME)]
struct Variable<S: Slot> {
    #[schema(key)]
    shard: u16,
    value: S::Value,
}

trait Slot: 'static {
    const NAME: &str;
    type Value: Field + Default;
}

struct AppliedUpTo;

impl Slot for AppliedUpTo {
    const NAME: &str = "applied_up_to";
    type Value = u64;
}

struct Leader;

impl Slot for Leader {
    const NAME: &str = "leader";
    type Value = String;
}

fn variable<S: Slot>(db: &impl Reader<Catalog: Contains<Variable<S>>>, shard: u16) -> Result<S::Value> {
    Ok(db.get::<Variable<S>>(shard)?.map_or_default(|variable| variable.value))
}

fn shard_variables<E: Engine>() -> Outcome {
    let db = Database::<E, Restate>::temporary()?;
    db.transaction(|tx| {
        tx.put(&Variable::<AppliedUpTo> { shard: 1, value: 40 })?;
        tx.put(&Variable::<Leader> { shard: 1, value: "north".into() })
    })?;
    assert_eq!(variable::<Leader>(&db, 1)?, "north");
    assert_eq!(variable::<AppliedUpTo>(&db, 2)?, 0);

    // No read skips what is not yet on disk. A snapshot from before a flush has only what is.
    let flushed = db.snapshot()?;
    db.flush()?;
    db.put(&Variable::<AppliedUpTo> { shard: 1, value: 41 })?;
    assert_eq!(variable::<AppliedUpTo>(&flushed, 1)?, 40);
    assert_eq!(variable::<AppliedUpTo>(&db, 1)?, 41);
    Ok(())
}

//! The writes that read first, batches inside transactions, and bulk loads.

use std::assert_matches;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use schema_core::backend::BATCH_ROWS;
use schema_core::prelude::*;
use schema_core::{Database, Error};

use crate::bank::{Account, Bank, Receipt, account};
use crate::support::{Backend, Outcome, Scratch, all, as_child, drain_typed, rerun};

on_both!(
    create_never_hands_out_a_key_twice,
    create_stops_at_the_end_of_the_type,
    updates_are_atomic_and_keep_the_key,
    a_failed_batch_leaves_its_transaction_as_it_was,
    a_failed_load_leaves_its_first_rows,
    a_killed_queue_repeats_no_key,
);

#[derive(Schema, Debug, PartialEq)]
struct Job {
    #[schema(key, auto)]
    id: u64,
    #[schema(unique)]
    name: Option<String>,
}

#[derive(Schema)]
struct Small {
    #[schema(key, auto)]
    id: i8,
}

catalog!(App { Job, Small });
catalog!(NoJobs { Small });

const JOB: Job = Job { id: 0, name: None };

fn create_never_hands_out_a_key_twice<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, App>()?;
    let named = || JobRef { id: 77, name: Some("a") };
    assert_eq!(db.create(named())?, 1);
    assert_matches!(db.create(named()), Err(Error::UniqueViolation { .. }));
    assert_eq!(db.transaction(|tx| Ok((tx.create(JOB)?, tx.create(JOB)?)))?, (2, 3));
    db.put(&Job { id: 1 << 63, name: None })?;
    assert_eq!(db.create(JOB)?, (1 << 63) + 1);
    assert_eq!(db.pop_first::<Job>()?, Some(Job { id: 1, name: Some("a".into()) }));
    db.delete_range::<Job>(..)?;
    assert_eq!(db.pop_first::<Job>()?, None);
    drop(db);
    assert_eq!(scratch.open::<E, App>()?.create(JOB)?, (1 << 63) + 2);
    assert!(scratch.open::<E, NoJobs>()?.drop_retired("job")?);
    assert_eq!(scratch.open::<E, App>()?.create(JOB)?, 1);
    Ok(())
}

fn create_stops_at_the_end_of_the_type<E: Backend>() -> Outcome {
    let db = Database::<E, App>::temporary()?;
    db.put(&Small { id: -5 })?;
    assert_eq!(db.create(Small { id: 0 })?, 1);
    db.put(&Small { id: 126 })?;
    assert_eq!(db.create(Small { id: 0 })?, 127);
    assert_matches!(db.create(Small { id: 0 }), Err(Error::Unstorable { .. }));
    Ok(())
}

fn updates_are_atomic_and_keep_the_key<E: Backend>() -> Outcome {
    let db = Database::<E, Bank>::temporary()?;
    assert!(!db.update::<Account>(1, |_| panic!("there is no row"))?);
    let add = || (0..50).for_each(|_| db.update_or(account(1, 1), |row| row.balance += 1).unwrap());
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(add))));
    assert!(db.update::<Account>(1, |row| row.balance += 1)?);
    let moved = db.update::<Account>(1, |row| row.id = 2);
    assert_eq!(moved, Err(Error::KeyChanged { table: "accounts".into(), key: "1".into() }));
    assert_eq!(all(db.index(Account::BY_BALANCE))?, [account(1, 201)]);
    Ok(())
}

fn a_failed_batch_leaves_its_transaction_as_it_was<E: Backend>() -> Outcome {
    let db = Database::<E, Bank>::temporary()?;
    db.load::<Receipt>((0..4).map(|id| Receipt { id, memo: Vec::new() }))?;
    let mut cursor = db.changes().cursor("log")?;
    drain_typed::<Account>(&mut cursor)?;
    let (mut bad, mut good) = (db.batch(), db.batch());
    bad.put(&account(1, 99))?;
    bad.delete_range::<Receipt>(..)?;
    bad.put(&account(2, 99))?;
    bad.insert(&account(2, 0))?;
    good.put(&account(3, 3))?;
    db.transaction(|tx| {
        tx.put(&account(1, 1))?;
        tx.put(&Receipt { id: 9, memo: Vec::new() })?;
        tx.delete_range::<Receipt>(..1)?;
        assert_matches!(tx.write(bad), Err(Error::KeyExists { .. }));
        tx.write(good)
    })?;
    assert_eq!(all(db.index(Account::BY_BALANCE))?, [account(1, 1), account(3, 3)]);
    assert_eq!(all(db.scan::<Receipt>().keys())?, [1, 2, 3, 9]);
    let logged = drain_typed::<Account>(&mut cursor)?.into_iter().map(|change| change.after);
    assert_eq!(logged.collect::<Vec<_>>(), [Some(account(1, 1)), Some(account(3, 3))]);
    Ok(())
}

fn a_failed_load_leaves_its_first_rows<E: Backend>() -> Outcome {
    let db = Database::<E, App>::temporary()?;
    let saved = BATCH_ROWS as u64;
    let rows = (0..saved + 9).map(|id| Job { id, name: (id > saved).then(|| "taken".into()) });
    assert_matches!(db.load::<Job>(rows), Err(Error::UniqueViolation { .. }));
    assert_eq!(all(db.scan::<Job>().keys())?, (0..saved).collect::<Vec<_>>());
    assert_eq!(db.load::<Job>(&[JOB, JOB])?, 2);
    Ok(())
}

fn a_killed_queue_repeats_no_key<E: Backend>() -> Outcome {
    if let Some(path) = as_child() {
        let db = crate::support::open_buffered::<E, App>(&path)?;
        loop {
            println!("created {}", db.create(JOB)?);
            while let Some(job) = db.pop_first::<Job>()? {
                println!("popped {}", job.id);
            }
        }
    }
    let scratch = Scratch::new();
    let mut events = BTreeSet::new();
    for round in 1..=4 {
        let mut child = rerun(&[], &scratch.path)?.stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().ok_or("no pipe")?).lines().map_while(Result::ok);
        let lines = lines.filter(|line| line.starts_with("created ") || line.starts_with("popped "));
        for (at, line) in lines.enumerate() {
            if at == 7 * round {
                child.kill()?;
            }
            assert!(events.insert(line.clone()), "{line} twice");
        }
        assert_eq!(child.wait()?.code(), None, "the writer ended by itself");
    }
    Ok(())
}

//! Rows that are read again and again, which is when a cache would answer.

use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;

use schema_core::prelude::*;
use schema_core::{Database, Error, Result};
use schema_rocks::rocksdb::compaction_filter::Decision;
use schema_rocks::{Options, RocksStore, Tuning};
use schema_tests::scale;

use crate::support::{Backend, Outcome, Scratch, all};

on_both!(
    each_kind_of_write_shows_at_once,
    a_snapshot_and_the_store_keep_their_own_rows,
    readers_race_a_writer
);

#[derive(Schema, Debug, Clone, PartialEq)]
struct Plain {
    #[schema(key)]
    id: u32,
    count: i64,
}

#[derive(Schema, Debug, Clone, PartialEq)]
struct Named {
    #[schema(key)]
    id: u32,
    #[schema(unique)]
    name: String,
    count: i64,
}

catalog!(Counts { Plain, Named });

fn named(id: u32, name: &str, count: i64) -> Named {
    Named { id, name: name.into(), count }
}

/// Reads row 1 of each table several times in every way, and checks its count.
#[track_caller]
fn expect(reader: &impl Reader<Catalog = Counts>, count: Option<i64>) -> Result<()> {
    let (plain, named) =
        (count.map(|count| Plain { id: 1, count }), count.map(|count| named(1, "one", count)));
    for _ in 0..3 {
        assert_eq!(reader.get::<Plain>(1)?, plain);
        assert_eq!(reader.view::<Plain, _>(1, |row| row.count)?, count);
        assert_eq!(reader.contains::<Plain>(1)?, count.is_some());
        assert_eq!(reader.multi_get::<Plain>([9, 1, 9, 1])?, [None, plain.clone(), None, plain.clone()]);
        assert_eq!(reader.find(Named::BY_NAME, "one")?, named);
        assert_eq!(all(reader.index(Named::BY_NAME).equals("one"))?, Vec::from_iter(named.clone()));
    }
    Ok(())
}

fn put(db: &impl Store<Catalog = Counts>, count: i64) -> Result<()> {
    db.put(&Plain { id: 1, count })?;
    db.put(&named(1, "one", count))
}

fn each_kind_of_write_shows_at_once<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Counts>()?;
    let in_transaction = |count, end: Result<()>| {
        db.transaction(|tx| {
            tx.put(&Plain { id: 1, count })?;
            tx.put(&named(1, "one", count))?;
            expect(tx, Some(count)).and(end)
        })
    };
    put(&db, 1).and_then(|()| expect(&db, Some(1)))?;
    put(&db, 2).and_then(|()| expect(&db, Some(2)))?;
    in_transaction(3, Ok(())).and_then(|()| expect(&db, Some(3)))?;
    assert_eq!(in_transaction(4, Err(Error::ReadOnly)), Err(Error::ReadOnly));
    expect(&db, Some(3))?;
    db.delete::<Plain>(1).and(db.delete::<Named>(1)).and_then(|()| expect(&db, None))?;
    put(&db, 5).and_then(|()| expect(&db, Some(5)))?;
    db.delete_range::<Plain>(..).and(db.delete_range::<Named>(..)).and_then(|()| expect(&db, None))?;
    put(&db, 6).and_then(|()| expect(&db, Some(6)))?;
    db.delete::<Plain>(1).and(db.put(&named(1, "other", 6))).and_then(|()| expect(&db, None))?;
    Ok(())
}

fn a_snapshot_and_the_store_keep_their_own_rows<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Counts>()?;
    let empty = db.snapshot()?;
    put(&db, 1)?;
    let first = db.snapshot()?;
    expect(&first, Some(1))?;
    put(&db, 2)?;
    for _ in 0..2 {
        expect(&first, Some(1))?;
        expect(&db, Some(2))?;
        expect(&empty, None)?;
    }
    Ok(())
}

fn readers_race_a_writer<E: Backend>() -> Outcome {
    let (scratch, written, last) = (Scratch::new(), AtomicI64::new(0), scale(1_500, 100_000));
    let db: Database<E, Counts> = scratch.open()?;
    let write = |count| {
        let mut batch = db.batch();
        (0..2).try_for_each(|id| batch.put(&Plain { id, count }))?;
        db.write(batch).map(|()| written.store(count, Ordering::SeqCst))
    };
    let read = || {
        let mut seen = 0;
        while seen < last {
            let floor = seen.max(written.load(Ordering::SeqCst));
            seen = db.get::<Plain>(0).unwrap().unwrap().count;
            assert!(seen >= floor, "read {seen} after {floor}");
            let both = db.multi_get::<Plain>([0, 1]).unwrap();
            let counts: Vec<_> = both.into_iter().flatten().map(|row| row.count).collect();
            assert!(counts[0] == counts[1] && counts[0] >= seen, "read {counts:?} after {seen}");
        }
    };
    write(0)?;
    thread::scope(|scope| {
        scope.spawn(read);
        scope.spawn(read);
        (1..=last).for_each(|count| write(count).unwrap());
    });
    Ok(())
}

#[test]
fn stores_that_share_a_cache_keep_their_own_rows() -> Outcome {
    let (options, scratches) = (Options::default(), [Scratch::new(), Scratch::new()]);
    for round in 0..2 {
        let stores =
            scratches.each_ref().map(|scratch| RocksStore::open_with(&scratch.path, &options).unwrap());
        (round..).zip(&stores).try_for_each(|(count, db)| put(db, count))?;
        (round..).zip(&stores).try_for_each(|(count, db)| expect(db, Some(count)))?;
    }
    Ok(())
}

#[test]
fn a_row_that_a_compaction_filter_removes_is_gone() -> Outcome {
    let tuning = Tuning::default().table::<Plain>(|options| {
        options.set_compaction_filter("expire", |_, _: &[u8], _: &[u8]| Decision::Remove);
    });
    let scratch = Scratch::new();
    let db = RocksStore::open_with(&scratch.path, &Options::default().tuning(tuning))?;
    put(&db, 1).and_then(|()| expect(&db, Some(1)))?;
    db.compact()?;
    assert_eq!(db.scan::<Plain>().try_count()?, 0);
    assert_eq!(db.get::<Plain>(1)?, None);
    Ok(())
}

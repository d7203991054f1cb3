//! A table used as a queue costs the same for each row, however many were deleted before it.

use std::collections::BTreeSet;

use rocksdb::perf::{PerfContext, PerfMetric, PerfStatsLevel, set_perf_stats};
use schema_core::Result;
use schema_core::prelude::*;
use schema_rocks::Rocks;

use crate::support::{Backend, Outcome, Scratch};

on_both!(the_first_row_is_right_whatever_was_put_behind_the_front);

#[derive(Schema)]
struct Job {
    #[schema(key)]
    id: u64,
}

#[derive(Schema)]
struct Timer {
    #[schema(key)]
    id: u64,
    #[schema(index)]
    due: u64,
}

catalog!(App { Job, Timer });

const ROWS: u64 = 4000;

/// Fails if `take` steps over more than a few hundred tombstones a row. From the start each time, it would be 2,000.
#[track_caller]
fn assert_linear(mut take: impl FnMut(u64) -> Result<()>) -> Outcome {
    set_perf_stats(PerfStatsLevel::EnableCount);
    let mut counts = PerfContext::default();
    counts.reset();
    (0..ROWS).try_for_each(&mut take)?;
    let skipped = counts.metric(PerfMetric::InternalDeleteSkippedCount);
    assert!((1..ROWS * 400).contains(&skipped), "stepped over {skipped} tombstones");
    Ok(())
}

#[test]
fn a_scan_seeks_past_the_rows_that_were_taken() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<Rocks, App>()?;
    (0..ROWS).try_for_each(|id| db.put(&Job { id }))?;
    assert_linear(|id| {
        assert_eq!(db.scan::<Job>().keys().next().transpose()?, Some(id));
        db.delete::<Job>(id)
    })
}

#[test]
fn so_does_one_that_a_commit_overtakes() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<Rocks, App>()?;
    db.put(&Job { id: 0 })?;
    assert_linear(|id| {
        let mut scan = db.scan::<Job>();
        db.put(&Job { id: id + 1 })?;
        assert_eq!(scan.next().transpose()?.map(|job| job.id), Some(id));
        db.delete::<Job>(id)
    })
}

#[test]
fn so_does_a_transaction_on_an_index_that_runs_empty() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<Rocks, App>()?;
    assert_linear(|id| {
        assert!(db.index(Timer::BY_DUE).next().is_none());
        db.put(&Timer { id, due: id })?;
        db.transaction(|tx| {
            assert_eq!(tx.index(Timer::BY_DUE).keys().next().transpose()?, Some(id));
            tx.delete::<Timer>(id)
        })
    })
}

fn the_first_row_is_right_whatever_was_put_behind_the_front<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, App>()?;
    let mut rng = fastrand::Rng::with_seed(13);
    let mut model = BTreeSet::new();
    let mut earlier = (db.snapshot()?, model.clone());
    for step in 0..ROWS {
        let id = if rng.u8(..20) == 0 { rng.u64(..=step) } else { step };
        match rng.u8(..40) {
            0 => earlier = (db.snapshot()?, model.clone()),
            1..10 => db.put(&Job { id }).map(|()| model.insert(id)).map(drop)?,
            10..19 => db.transaction(|tx| tx.put(&Job { id })).map(|()| model.insert(id)).map(drop)?,
            _ => model.pop_first().map_or(Ok(()), |first| db.delete::<Job>(first))?,
        }
        assert_eq!(db.scan::<Job>().keys().next().transpose()?, model.first().copied());
        assert_eq!(earlier.0.scan::<Job>().keys().next().transpose()?, earlier.1.first().copied());
        let below = db.scan::<Job>().range(..id).keys().next().transpose()?;
        assert_eq!(below, model.range(..id).next().copied());
    }
    Ok(())
}

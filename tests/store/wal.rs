//! The size of SQLite's write-ahead log while reads are open.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use schema_cdc::{Options, SqliteStore, Tuning};
use schema_core::Durability;
use schema_core::prelude::*;

use crate::bank::{Bank, Receipt, ReceiptRef};
use crate::support::{DEADLINE, Outcome, Scratch};

const LIMIT: u64 = 8 << 20;

fn open(scratch: &Scratch) -> Outcome<SqliteStore<Bank>> {
    let limit = |db: &rusqlite::Connection| db.execute_batch(&format!("PRAGMA journal_size_limit = {LIMIT}"));
    let options =
        Options::default().durability(Durability::Buffered).tuning(Tuning::default().connection(limit));
    Ok(SqliteStore::open_with(&scratch.path, &options)?)
}

/// Writes about `bytes` to the log, and gives the largest size that it had.
fn write(db: &SqliteStore<Bank>, scratch: &Scratch, bytes: u64) -> Outcome<u64> {
    let mut largest = 0;
    for at in 0..bytes >> 16 {
        db.put(&ReceiptRef { id: 1, memo: &vec![at.to_le_bytes()[0]; 1 << 16] })?;
        largest = largest.max(scratch.path.with_file_name("db-wal").metadata()?.len());
    }
    Ok(largest)
}

#[test]
fn overlapping_reads_do_not_let_it_grow() -> Outcome {
    let (scratch, is_done) = (Scratch::new(), AtomicBool::new(false));
    let db = open(&scratch)?;
    let largest = std::thread::scope(|scope| {
        scope.spawn(|| {
            // Each snapshot is taken before the last one ends, so there is never a gap.
            let mut held = db.snapshot().unwrap();
            while !is_done.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(5));
                drop(std::mem::replace(&mut held, db.snapshot().unwrap()));
            }
        });
        let largest = write(&db, &scratch, 12 * LIMIT);
        is_done.store(true, Ordering::Relaxed);
        largest
    })?;
    assert!(largest < 6 * LIMIT, "the log grew to {largest} bytes");
    Ok(())
}

#[test]
fn a_long_read_does_not_stall_each_write() -> Outcome {
    let (scratch, started) = (Scratch::new(), Instant::now());
    let db = open(&scratch)?;
    let snapshot = db.snapshot()?;
    assert!(write(&db, &scratch, 2 * LIMIT)? > 2 * LIMIT);
    // Were each to wait for the read, these would take twice the deadline.
    (2..1000).try_for_each(|id| db.put(&ReceiptRef { id, memo: b"" }))?;
    assert!(started.elapsed() < DEADLINE);
    assert!(!snapshot.contains::<Receipt>(1)?);
    drop(snapshot);
    write(&db, &scratch, 1 << 20)?;
    assert!(write(&db, &scratch, 1 << 16)? <= LIMIT);
    Ok(())
}

//! Checkpoints, compaction, statistics and tuning.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use schema_core::prelude::*;
use schema_core::{Error, Options};
use schema_rocks::rocksdb::{DBCompressionType, SliceTransform};

use crate::bank::{Account, Bank, Receipt, audit, found, reconcile, transfer};
use crate::support::{Backend, Outcome, Scratch, open_buffered};

on_both!(a_checkpoint_is_a_store_of_its_own, compacting_gives_space_back);

fn a_checkpoint_is_a_store_of_its_own<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let (db, path) = (scratch.open::<E, Bank>()?, scratch.folder.path().join("copy"));
    found(&db)?;
    transfer(&db, b"")?;
    db.transaction(|tx| {
        tx.delete_range::<Receipt>(..)?;
        db.checkpoint(&path)?;
        tx.put(&Receipt { id: 0, memo: vec![] })
    })?;
    for refused in [path.clone(), scratch.folder.path().join("missing/copy")] {
        assert!(matches!(db.checkpoint(&refused), Err(Error::Open { path, .. }) if path == refused));
    }
    transfer(&db, b"")?;
    let copy = open_buffered::<E, Bank>(&path)?;
    assert_eq!(audit(&copy)?, 1);
    (0..3).try_for_each(|_| transfer(&copy, b"").map(drop))?;
    assert_eq!((audit(&db)?, audit(&copy)?), (2, 4));
    Ok(())
}

fn compacting_gives_space_back<E: Backend>() -> Outcome {
    let (scratch, mut rng) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let db = scratch.open::<E, Bank>()?;
    let on_disk = || scratch.files().map(|files| files.values().map(Vec::len).sum::<usize>());
    for id in 0..200 {
        let mut memo = vec![0; 10_000];
        rng.fill(&mut memo);
        db.put(&Receipt { id, memo })?;
    }
    db.compact()?;
    let full = db.stats::<Receipt>()?;
    assert!(full.rows == 200 && (2_000_000..3_000_000).contains(&full.bytes), "{full:?}");
    assert!(on_disk()? > 2_000_000);
    assert_eq!(db.stats::<Account>()?.rows, 0);
    db.delete_range::<Receipt>(10..)?;
    db.compact()?;
    let left = db.stats::<Receipt>()?;
    assert!(left.rows == 10 && (100_000..300_000).contains(&left.bytes), "{left:?}");
    // RocksDB unlinks files in the background.
    let started = std::time::Instant::now();
    while on_disk().unwrap_or(usize::MAX) > 600_000 {
        assert!(started.elapsed() < crate::support::DEADLINE / 4, "{:?} bytes remain", on_disk());
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    Ok(())
}

#[test]
fn rocks_tuning_reaches_each_family() -> Outcome {
    let tuning = schema_rocks::Tuning::default()
        .cache_bytes(1 << 20)
        .compression(DBCompressionType::Zstd)
        .database(|options| options.set_max_background_jobs(7))
        .table::<Account>(|options| {
            options.set_compression_type(DBCompressionType::Snappy);
            options.set_prefix_extractor(SliceTransform::create_fixed_prefix(8));
        });
    let scratch = Scratch::new();
    let db = schema_rocks::RocksStore::<Bank>::open_with(&scratch.path, &Options::default().tuning(tuning))?;
    found(&db)?;
    transfer(&db, b"")?;
    db.compact()?;
    assert_eq!(reconcile(&db)?, 1);
    let mut files = scratch.files()?.into_iter();
    let saved =
        files.rfind(|(path, _)| path.to_string_lossy().contains("OPTIONS-")).ok_or("no options file")?;
    let saved = String::from_utf8(saved.1)?;
    assert!(saved.contains("max_background_jobs=7"));
    for (family, compression) in
        [("accounts", "kSnappy"), ("accounts_by_owner", "kSnappy"), ("receipts", "kZSTD")]
    {
        let section =
            saved.split("\n[").find(|section| section.starts_with(&format!("CFOptions \"{family}\"")));
        assert!(section.ok_or(family)?.contains(&format!(" compression={compression}")), "{family}");
    }
    Ok(())
}

#[test]
fn sqlite_tuning_reaches_each_connection() -> Outcome {
    let (scratch, connections) = (Scratch::new(), Arc::new(AtomicUsize::new(0)));
    let counted = connections.clone();
    let tuning = schema_cdc::Tuning::default().cache_bytes(1 << 20).connection(move |connection| {
        assert_eq!(connection.query_row("PRAGMA cache_size", [], |row| row.get(0)), Ok(-1024));
        counted.fetch_add(1, Ordering::Relaxed);
        Ok(())
    });
    let db = schema_cdc::SqliteStore::<Bank>::open_with(&scratch.path, &Options::default().tuning(tuning))?;
    for _ in 0..3 {
        let _together = (db.snapshot()?, db.snapshot()?);
    }
    assert_eq!(connections.load(Ordering::Relaxed), 3, "one writer, and two readers that are reused");
    Ok(())
}

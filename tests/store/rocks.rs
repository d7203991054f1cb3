//! Uses of RocksDB that must not cost more with each repeat, or lose another program's data.

use schema_core::prelude::*;
use schema_core::{Error, Options};
use schema_rocks::{Rocks, RocksStore, rocksdb};

use crate::bank::{Account, Bank, account};
use crate::support::{Outcome, Scratch, all};

#[derive(Schema)]
struct Tick {
    #[schema(key)]
    at: u32,
    data: Vec<u8>,
}

catalog!(Ticks { Tick });

fn table_files(scratch: &Scratch) -> Outcome<usize> {
    let names = std::fs::read_dir(&scratch.path)?.flatten().map(|entry| entry.path());
    Ok(names.filter(|path| path.extension().is_some_and(|extension| extension == "sst")).count())
}

/// RocksDB 8.10, which rockbound bundles, reads nothing later.
#[test]
fn table_files_have_format_version_6() -> Outcome {
    let scratch = Scratch::new();
    drop(scratch.open::<Rocks, Ticks>()?);
    let names = std::fs::read_dir(&scratch.path)?.flatten().map(|entry| entry.file_name());
    let latest = names.filter(|name| name.to_string_lossy().starts_with("OPTIONS-")).max();
    let options = std::fs::read_to_string(scratch.path.join(latest.ok_or("no OPTIONS file")?))?;
    let versions: Vec<_> =
        options.lines().filter_map(|line| line.trim().strip_prefix("format_version=")).collect();
    assert_eq!(versions, ["6"; 3], "of `default`, `_schema` and `tick`");
    Ok(())
}

#[derive(Schema)]
#[schema(name = "tick", version = 2, from = Tick)]
struct Renamed {
    #[schema(key)]
    at: u32,
    bytes: Vec<u8>,
}

impl From<Tick> for Renamed {
    fn from(Tick { at, data }: Tick) -> Self {
        Self { at, bytes: data }
    }
}

catalog!(Later { Renamed });

/// RocksDB keeps each file open, so a large table must not end as a file for each 4 MiB.
#[test]
fn a_rewrite_flushes_its_rows_as_it_goes_into_files_that_grow() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<Rocks, Ticks>()?;
    (0..84).try_for_each(|at| db.put(&Tick { at, data: vec![7; 4 << 20] }))?;
    drop(db);
    assert_eq!(scratch.open::<Rocks, Later>()?.scan::<Renamed>().keys().try_count()?, 84);
    let options = rocksdb::Options::default();
    let families = rocksdb::DB::list_cf(&options, &scratch.path)?;
    let files = rocksdb::DB::open_cf_for_read_only(&options, &scratch.path, families, false)?.live_files()?;
    assert_eq!(files.iter().filter(|file| file.column_family_name.starts_with("tick@")).count(), 64 + 10);
    Ok(())
}

/// A read costs the square of the overlapping tombstones in the memtable.
#[test]
fn repeated_pruning_leaves_few_tombstones_in_memory() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<Rocks, Ticks>()?;
    for at in 0..2000 {
        db.put(&TickRef { at, data: &[] })?;
        db.delete_range::<Tick>(..at)?;
    }
    assert_eq!(all(db.scan::<Tick>().keys())?, [1999]);
    assert!(table_files(&scratch)? > 0, "the memtable was never flushed");
    Ok(())
}

#[test]
fn many_ranges_in_one_transaction_match_a_set() -> Outcome {
    let (scratch, mut rng) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let (db, mut kept) =
        (scratch.open::<Rocks, Ticks>()?, (0..2000).collect::<std::collections::BTreeSet<u32>>());
    kept.iter().try_for_each(|at| db.put(&TickRef { at: *at, data: &[] }))?;
    db.transaction(|tx| {
        for _ in 0..300 {
            let (start, probe) = (rng.u32(..2000), rng.u32(..2000));
            let range = start..start + rng.u32(..20);
            tx.delete_range::<Tick>(range.clone())?;
            kept.retain(|at| !range.contains(at));
            assert_eq!(tx.contains::<Tick>(probe)?, kept.contains(&probe));
        }
        assert!(all(tx.scan::<Tick>().keys())?.iter().eq(&kept));
        Ok(())
    })?;
    assert!(all(db.scan::<Tick>().keys())?.iter().eq(&kept));
    Ok(())
}

#[test]
fn small_writes_beside_many_families_flush_nothing() -> Outcome {
    let (scratch, mut options) = (Scratch::new(), rocksdb::Options::default());
    options.create_if_missing(true);
    options.create_missing_column_families(true);
    drop(rocksdb::DB::open_cf(&options, &scratch.path, (0..200).map(|number| format!("family{number}")))?);
    let db = RocksStore::<Ticks>::open(&scratch.path)?;
    (0..100).try_for_each(|at| db.put(&TickRef { at, data: &[7; 1000] }))?;
    assert_eq!(table_files(&scratch)?, 0);
    Ok(())
}

#[test]
fn another_programs_unflushed_merge_is_not_dropped() -> Outcome {
    let scratch = Scratch::new();
    drop(scratch.open::<Rocks, Ticks>()?);
    let theirs = || {
        let mut options = rocksdb::Options::default();
        options.create_missing_column_families(true);
        options.set_merge_operator_associative(
            "last",
            |_: &[u8], _: Option<&[u8]>, operands: &rocksdb::MergeOperands| {
                operands.iter().last().map(<[u8]>::to_vec)
            },
        );
        let families = ["_schema", "tick", "counters"].map(|name| (name, options.clone()));
        rocksdb::DB::open_cf_with_opts(&options, &scratch.path, families)
    };
    let db = theirs()?;
    let counters = db.cf_handle("counters").ok_or("no family")?;
    db.merge_cf(counters, "a", "1")?;
    db.put_cf(counters, "b", "2")?;
    drop(db);

    let refusal = RocksStore::<Ticks>::open(&scratch.path).err();
    assert!(
        matches!(&refusal, Some(error @ Error::Open { .. }) if error.to_string().contains("merge")),
        "{refusal:?}"
    );
    let db = theirs()?;
    let counters = db.cf_handle("counters").ok_or("no family")?;
    assert_eq!(
        (db.get_cf(counters, "a")?, db.get_cf(counters, "b")?),
        (Some(b"1".into()), Some(b"2".into()))
    );
    Ok(())
}

#[test]
fn compacting_erases_the_rows_that_a_snapshot_held_at_the_last_compaction() -> Outcome {
    let scratch = Scratch::new();
    let tuning = schema_rocks::Tuning::default().compression(rocksdb::DBCompressionType::None);
    // RocksDB would otherwise get to them by itself, at some time.
    let tuning = tuning.table::<Account>(|options| options.set_disable_auto_compactions(true));
    let db = RocksStore::<Bank>::open_with(&scratch.path, &Options::default().tuning(tuning))?;
    let stored_bytes = || Ok::<_, Error>(db.stats::<Account>()?.bytes);
    let mut batch = db.batch();
    (0..2000).try_for_each(|id| batch.put(&account(id, 1)))?;
    db.write(batch)?;
    let snapshot = db.snapshot()?;
    db.delete_range::<Account>(..)?;
    db.compact()?;
    let held = stored_bytes()?;
    drop(snapshot);
    db.compact()?;
    assert!(stored_bytes()? < held / 10, "{} of {held} bytes are left", stored_bytes()?);
    Ok(())
}

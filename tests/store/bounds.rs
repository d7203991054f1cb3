//! What a store keeps stays bounded: idle readers, and a log that no cursor reads.

use std::path::Path;

use schema_cdc::Sqlite;
use schema_core::changes::{Bookmark, Event, Feed, Log};
use schema_core::prelude::*;
use schema_core::{Database, Durability, Options, Result};
use schema_rocks::{Rocks, RocksStore};

use crate::support::{Backend, Outcome, Scratch, drain};

on_both!(
    a_log_with_no_cursor_stays_bounded,
    a_cursor_keeps_more_than_the_bound,
    short_runs_keep_the_bound_too
);

#[derive(Schema)]
#[schema(cdc)]
struct Counter {
    #[schema(key)]
    id: u32,
    count: u32,
}

catalog!(App { Counter });

fn count_up(db: &impl Store<Catalog = App>, changes: u32) -> Result<()> {
    (0..changes / 1000).try_for_each(|count| {
        let mut batch = db.batch();
        (0..1000).try_for_each(|id| batch.put(&Counter { id, count }))?;
        db.write(batch)
    })
}

fn log_length(db: &impl Store) -> Result<u64> {
    let mut log = db.changes().log()?;
    Ok(log.head()?.position - log.oldest()?.position + 1)
}

fn a_log_with_no_cursor_stays_bounded<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, App>()?;
    let mut log = db.changes().log()?;
    let start = Bookmark::after(log.head()?);
    let mut left_behind = Feed::new(log, start);
    count_up(&db, 120_000)?;
    let length = log_length(&db)?;
    assert!((100_000..110_000).contains(&length), "{length} records");
    assert!(matches!(left_behind.read(1)?[..], [Event::SnapshotBegin { table: None }]));
    Ok(())
}

fn open_keeping<E: Backend>(scratch: &Scratch, records: u64) -> Result<Database<E, App>> {
    Database::open_with(
        &scratch.path,
        &Options::default().durability(Durability::Buffered).keep_changes(records),
    )
}

fn a_cursor_keeps_more_than_the_bound<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = open_keeping::<E>(&scratch, 100)?;
    let mut cursor = db.changes().cursor("slow")?;
    drain(&mut cursor)?;
    count_up(&db, 3000)?;
    let events = drain(&mut cursor)?;
    assert!(events.len() == 3000 && events.iter().all(|event| matches!(event, Event::Row(_))));
    Ok(())
}

fn short_runs_keep_the_bound_too<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    count_up(&open_keeping::<E>(&scratch, u64::MAX)?, 2000)?;
    assert!(log_length(&open_keeping::<E>(&scratch, 100)?)? > 2000);
    for count in 0..3 {
        let db = open_keeping::<E>(&scratch, 100)?;
        db.put(&Counter { id: 0, count })?;
        let length = log_length(&db)?;
        assert!((100..105).contains(&length), "{length} records");
    }
    Ok(())
}

/// The number of this process's descriptors for files in `folder` whose names end so.
fn open_files(folder: &Path, ending: &str) -> Outcome<usize> {
    let folder = folder.canonicalize()?;
    let files =
        std::fs::read_dir("/proc/self/fd")?.flatten().filter_map(|entry| entry.path().read_link().ok());
    Ok(files.filter(|file| file.starts_with(&folder) && file.to_string_lossy().ends_with(ending)).count())
}

/// Readers are counted by the write-ahead log, which each has open.
fn assert_idle_readers_are_closed<E: Backend>(db: &impl Store<Catalog = App>, scratch: &Scratch) -> Outcome {
    let most_idle = (2 * std::thread::available_parallelism()?.get()).max(8);
    let open_logs = || open_files(scratch.folder.path(), E::WAL);
    let mut files_left = Vec::new();
    for _ in 0..2 {
        let mut scans: Vec<_> = (0..most_idle + 20).map(|_| db.scan::<Counter>()).collect();
        assert!(scans.iter_mut().all(|scan| matches!(scan.next(), Some(Ok(_)))));
        let at_the_peak = open_logs()?;
        drop(scans);
        assert_eq!(at_the_peak - open_logs()?, 20);
        files_left.push(open_files(scratch.folder.path(), "")?);
    }
    assert_eq!(files_left[0], files_left[1]);
    Ok(())
}

#[test]
fn sqlite_keeps_few_idle_readers() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<Sqlite, App>()?;
    count_up(&db, 1000)?;
    assert_idle_readers_are_closed::<Sqlite>(&db, &scratch)
}

#[test]
fn a_read_only_rocks_store_keeps_few_idle_readers() -> Outcome {
    let scratch = Scratch::new();
    let writer = scratch.open::<Rocks, App>()?;
    count_up(&writer, 1000)?;
    let db = RocksStore::open_with(&scratch.path, &Options::default().read_only())?;
    assert_idle_readers_are_closed::<Rocks>(&db, &scratch)
}

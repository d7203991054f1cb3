//! A RocksDB store whose write-ahead log is damaged, cut short or gone has every row, or does not open.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use schema_core::prelude::*;
use schema_core::{Durability, Error, Result};
use schema_rocks::{Options, Rocks, RocksStore, Tuning, rocksdb};

use crate::support::{Outcome, Scratch, all, as_child, rerun};

#[derive(Schema)]
struct Note {
    #[schema(key)]
    id: u32,
    text: String,
}

#[derive(Schema)]
struct Blob {
    #[schema(key)]
    id: u32,
    data: Vec<u8>,
}

catalog!(App { Note, Blob });

/// The checksum, length and type that start each record of a log.
const HEADER: usize = 7;

fn write(db: &RocksStore<App>, ids: std::ops::Range<u32>) -> Result<()> {
    ids.into_iter().try_for_each(|id| db.put(&NoteRef { id, text: "some text" }))
}

/// The folder as it is now, which is what a kill leaves if the store is open and at rest.
fn copy(from: &Scratch) -> Outcome<Scratch> {
    let to = Scratch::new();
    fs::create_dir(&to.path)?;
    for entry in fs::read_dir(&from.path)? {
        let entry = entry?;
        fs::copy(entry.path(), to.path.join(entry.file_name()))?;
    }
    Ok(to)
}

fn crashed(rows: u32) -> Outcome<Scratch> {
    let scratch = Scratch::new();
    let db = RocksStore::open(&scratch.path)?;
    write(&db, 0..rows)?;
    copy(&scratch)
}

fn crashed_before_a_sync(rows: u32) -> Outcome<Scratch> {
    let scratch = Scratch::new();
    let db = scratch.open::<Rocks, App>()?;
    write(&db, 0..rows)?;
    copy(&scratch)
}

/// Release 0.1.0 closed a store with its rows still in the log, and kept no `SYNCED` file.
fn closed_by_the_first_release(rows: u32) -> Outcome<Scratch> {
    let scratch = crashed(rows)?;
    let _ = fs::remove_file(scratch.path.join("SYNCED"));
    Ok(scratch)
}

fn files_ending(path: &Path, extension: &str) -> Outcome<Vec<PathBuf>> {
    let mut files: Vec<_> = fs::read_dir(path)?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files.sort();
    Ok(files)
}

fn only_log(scratch: &Scratch) -> Outcome<PathBuf> {
    let [log] = files_ending(&scratch.path, "log")?.try_into().map_err(|logs| format!("{logs:?}"))?;
    Ok(log)
}

/// Where each record starts, in a log of one block.
fn record_starts(log: &[u8]) -> Vec<usize> {
    let next = |&at: &usize| Some(at + HEADER + usize::from(u16::from_le_bytes([log[at + 4], log[at + 5]])));
    std::iter::successors(Some(0), |at| next(at).filter(|next| *next < log.len())).collect()
}

fn count(path: &Path, options: &Options) -> Result<usize> {
    Ok(all(RocksStore::<App>::open_with(path, options)?.scan::<Note>().keys())?.len())
}

/// Every way of opening fails, names the log, and changes nothing.
#[track_caller]
fn assert_refused(scratch: &Scratch, log: &Path) -> Outcome {
    let name = log.file_name().ok_or("no name")?.to_string_lossy();
    let before = scratch.files()?;
    for refusal in [
        count(&scratch.path, &Options::default().read_only()).err(),
        RocksStore::<App>::plan(&scratch.path, &Options::default()).err(),
        count(&scratch.path, &Options::default()).err(),
    ] {
        assert!(
            matches!(&refusal, Some(Error::Open { reason, .. }) if reason.contains(&*name)),
            "{refusal:?}"
        );
    }
    assert!(scratch.files()? == before, "a refused open changed the folder");
    Ok(())
}

/// Flips each bit of the record's header in turn, and one in each byte of the rest.
fn assert_flips_are_refused(scratch: &Scratch, records: impl Fn(&[usize]) -> Vec<usize>) -> Outcome {
    let log = only_log(scratch)?;
    let whole = fs::read(&log)?;
    let starts = record_starts(&whole);
    for start in records(&starts) {
        let end = starts.iter().copied().find(|next| *next > start).unwrap_or(whole.len());
        let header = start * 8..(start + HEADER) * 8;
        for bit in (header.end..end * 8).step_by(9).chain(header) {
            let mut damaged = whole.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            fs::write(&log, damaged)?;
            assert_refused(scratch, &log)?;
        }
    }
    fs::write(&log, whole)?;
    Ok(())
}

#[test]
fn a_flipped_bit_is_refused_after_a_crash() -> Outcome {
    let scratch = crashed(300)?;
    assert_flips_are_refused(&scratch, |starts| vec![starts[31], starts[0], starts[starts.len() - 1]])?;
    assert_eq!(count(&scratch.path, &Options::default())?, 300);
    Ok(())
}

#[test]
fn a_flipped_bit_is_refused_among_writes_that_were_never_synced() -> Outcome {
    let scratch = crashed_before_a_sync(300)?;
    assert_flips_are_refused(&scratch, |starts| vec![starts[31], starts[starts.len() - 2]])?;
    assert_eq!(count(&scratch.path, &Options::default())?, 300);
    Ok(())
}

#[test]
fn a_flipped_bit_is_refused_in_a_store_of_the_first_release() -> Outcome {
    let scratch = closed_by_the_first_release(300)?;
    assert_flips_are_refused(&scratch, |starts| vec![starts[31], starts[starts.len() - 1]])?;
    assert_eq!(count(&scratch.path, &Options::default())?, 300);
    Ok(())
}

#[test]
fn a_closed_store_needs_no_log() -> Outcome {
    let scratch = Scratch::new();
    write(&RocksStore::open(&scratch.path)?, 0..300)?;
    write(&scratch.open::<Rocks, App>()?, 300..400)?;
    fs::remove_file(only_log(&scratch)?)?;
    assert_eq!(count(&scratch.path, &Options::default().read_only())?, 400);
    assert_eq!(count(&scratch.path, &Options::default())?, 400);
    Ok(())
}

#[test]
fn a_missing_log_is_refused_unless_it_was_not_needed() -> Outcome {
    for scratch in [crashed(300)?, crashed_before_a_sync(300)?] {
        let log = only_log(&scratch)?;
        fs::remove_file(&log)?;
        assert_refused(&scratch, &log)?;
    }
    let scratch = closed_by_the_first_release(300)?;
    fs::remove_file(only_log(&scratch)?)?;
    assert_refused(&scratch, Path::new(".log"))
}

#[test]
fn a_log_that_lost_synced_writes_is_refused() -> Outcome {
    let scratch = crashed(300)?;
    let log = only_log(&scratch)?;
    let whole = fs::read(&log)?;
    let starts = record_starts(&whole);
    for length in [starts[100], starts[100] + 3, whole.len() - 1, 0] {
        fs::write(&log, &whole[..length])?;
        assert_refused(&scratch, &log)?;
    }
    Ok(())
}

#[test]
fn a_torn_last_record_still_opens() -> Outcome {
    let longer = fs::read(only_log(&crashed(301)?)?)?;
    let last = &longer[*record_starts(&longer).last().ok_or("no record")?..];
    let unwritten = [&last[..HEADER + 5], &vec![0; last.len() - HEADER - 5]].concat();
    let cut_short = [&last[..3], &last[..HEADER], &last[..last.len() - 1], &[0; 4096]];
    let tear = |scratch: Scratch, tail: &[u8]| -> Outcome<usize> {
        let log = only_log(&scratch)?;
        fs::write(&log, [&fs::read(&log)?, tail].concat())?;
        if cut_short.contains(&tail) {
            assert_eq!(count(&scratch.path, &Options::default().read_only())?, 300);
        }
        Ok(count(&scratch.path, &Options::default())?)
    };
    let stores = [crashed(300)?, crashed_before_a_sync(300)?, closed_by_the_first_release(300)?];
    for (store, tail) in stores.iter().flat_map(|store| cut_short.map(|tail| (store, tail))) {
        assert_eq!(tear(copy(store)?, tail)?, 300);
    }
    assert_eq!(tear(copy(&stores[0])?, &unwritten)?, 300);
    Ok(())
}

#[test]
fn salvage_keeps_the_writes_before_the_damage() -> Outcome {
    let scratch = crashed(300)?;
    let log = only_log(&scratch)?;
    let mut bytes = fs::read(&log)?;
    let starts = record_starts(&bytes);
    bytes[starts[starts.len() - 100] + HEADER] ^= 1;
    fs::write(log, bytes)?;
    assert_eq!(count(&scratch.path, &Options::default().tuning(Tuning::default().salvage()))?, 200);
    assert_eq!(count(&scratch.path, &Options::default())?, 200);
    Ok(())
}

/// A table that is flushed starts a new log, while the other table's rows are still only in the old ones.
#[test]
fn each_of_several_logs_is_needed() -> Outcome {
    let scratch = Scratch::new();
    let tuning = Tuning::default().table::<Blob>(|options| {
        options.set_write_buffer_size(1 << 20);
        options.set_disable_auto_compactions(true);
    });
    let db = RocksStore::<App>::open_with(&scratch.path, &Options::default().tuning(tuning))?;
    // The first round's logs are those that the store opened with, and the second round's are later ones.
    for round in 0..2 {
        for id in round * 3..round * 3 + 3 {
            write(&db, id..id + 1)?;
            db.put(&BlobRef { id, data: &vec![7; 2 << 20] })?;
        }
        db.put(&BlobRef { id: 99, data: &[] })?;
        let crashed = copy_at_rest(&scratch)?;
        let logs = files_ending(&crashed.path, "log")?;
        assert!(logs.len() >= 3, "{logs:?}");
        for log in &logs {
            let whole = fs::read(log)?;
            let is_refused = || matches!(count(&crashed.path, &Options::default()), Err(Error::Open { .. }));
            fs::write(log, [])?;
            assert!(is_refused(), "{} was emptied", log.display());
            fs::remove_file(log)?;
            assert!(is_refused(), "{} was removed", log.display());
            fs::write(log, whole)?;
        }
        assert_eq!(count(&crashed.path, &Options::default())?, 3 * (round as usize + 1));
        db.compact()?;
    }
    Ok(())
}

#[test]
fn a_writer_that_is_killed_among_flushes_is_never_taken_for_damage() -> Outcome {
    if let Some(path) = as_child() {
        let tuning = Tuning::default()
            .database(|options| options.set_max_total_wal_size(1 << 20))
            .table::<Blob>(|options| options.set_write_buffer_size(128 << 10));
        let is_buffered = std::env::var_os("BUFFERED").is_some();
        let durability = if is_buffered { Durability::Buffered } else { Durability::Synced };
        let db =
            RocksStore::<App>::open_with(path, &Options::default().durability(durability).tuning(tuning))?;
        for id in u32::try_from(db.scan::<Note>().try_count()?)?.. {
            write(&db, id..id + 1)?;
            db.put(&BlobRef { id: id % 8, data: &vec![7; 50_000] })?;
            println!("done {id}");
        }
    }
    let (scratch, mut rng) = (Scratch::new(), fastrand::Rng::with_seed(1));
    for _ in 0..schema_tests::scale(20, 400) {
        let mut command = rerun(&[], &scratch.path)?;
        let mut child =
            command.envs(rng.bool().then_some(("BUFFERED", "1"))).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().ok_or("no pipe")?).lines().map_while(Result::ok);
        let mut ids = lines.filter_map(|line| line.strip_prefix("done ")?.parse::<usize>().ok());
        let first = ids.next().ok_or("the store did not open")?;
        std::thread::sleep(Duration::from_micros(rng.u64(..50_000)));
        child.kill()?;
        child.wait()?;
        let last = ids.last().unwrap_or(first);
        assert!(count(&scratch.path, &Options::default().read_only())? > last);
    }
    Ok(())
}

/// A copy during which no flush changed the folder.
fn copy_at_rest(scratch: &Scratch) -> Outcome<Scratch> {
    loop {
        let before = scratch.files().ok();
        let copied = copy(scratch);
        if before.is_some() && scratch.files().ok() == before {
            return copied;
        }
    }
}

#[test]
fn a_reader_notices_a_log_that_is_emptied_under_the_writer() -> Outcome {
    let scratch = Scratch::new();
    let db = RocksStore::open(&scratch.path)?;
    let reader = RocksStore::<App>::open_with(&scratch.path, &Options::default().read_only())?;
    write(&db, 0..10)?;
    fs::write(only_log(&scratch)?, [])?;
    assert!(matches!(reader.contains::<Note>(9), Err(Error::Open { .. })));
    drop(db);
    assert!(reader.contains::<Note>(9)?, "the writer still had the rows, and stored them as it closed");
    Ok(())
}

#[test]
fn logs_in_another_folder_and_checkpoints_are_not_taken_for_missing() -> Outcome {
    let scratch = Scratch::new();
    let elsewhere = scratch.folder.path().join("logs");
    let options =
        Options::default().tuning(Tuning::default().database(move |options| options.set_wal_dir(&elsewhere)));
    write(&RocksStore::open_with(&scratch.path, &options)?, 0..10)?;
    let _ = fs::remove_file(scratch.path.join("SYNCED"));
    assert_eq!(count(&scratch.path, &options)?, 10);

    // As release 0.1.0 made them.
    let (source, backup) = (crashed(10)?, Scratch::new());
    let plain = rocksdb::Options::default();
    let db = rocksdb::DB::open_cf(&plain, &source.path, rocksdb::DB::list_cf(&plain, &source.path)?)?;
    rocksdb::checkpoint::Checkpoint::new(&db)?.create_checkpoint(&backup.path)?;
    assert_eq!(count(&backup.path, &Options::default())?, 10);
    drop(db);
    assert_eq!(count(&source.path, &Options::default())?, 10);
    Ok(())
}

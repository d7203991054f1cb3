//! Refusing a store whose write-ahead log has lost writes.
//!
//! RocksDB replays its `.log` files up to the first damage and opens with what it has; then it deletes them. None of
//! its stricter modes tells a flipped length from a torn record, or notices that the newest file is short or gone.
//! So the files are read here first, and held against what the writer last synced.

mod file;
mod synced;

use std::fs;
use std::path::Path;

use rocksdb::{DB, properties};
use schema_core::{Error, Result};

use self::file::{LogFile, Tail};
pub(crate) use self::synced::{Synced, SyncedFile};
use crate::{Tuning, engine_error};

/// The name and length of the manifest, which is only ever appended to or replaced.
pub(crate) type Manifest = Option<(String, u64)>;

pub(crate) fn manifest(path: &Path) -> Manifest {
    let name = fs::read_to_string(path.join("CURRENT")).ok()?.trim_end().to_owned();
    let length = path.join(&name).metadata().ok()?.len();
    Some((name, length))
}

/// The number of the oldest log that `db` needs, unless its logs are kept in another folder.
pub(crate) fn first_log(db: &DB) -> Result<Option<u64>> {
    let oldest_needed = oldest_needed(db)?;
    Ok(numbered(db.path(), "", ".log")?.into_iter().find(|number| *number >= oldest_needed))
}

/// The number below which `db` needs no log.
fn oldest_needed(db: &DB) -> Result<u64> {
    db.property_int_value(properties::MIN_LOG_NUMBER_TO_KEEP)
        .map(Option::unwrap_or_default)
        .map_err(engine_error)
}

/// Fails if opening the database would lose writes. It changes nothing. Beside a writer, a failure counts only
/// if the [`manifest`] stayed the same meanwhile.
pub(crate) fn verify(path: &Path, families: &[String], tuning: &Tuning) -> Result<()> {
    let synced = Synced::read(path);
    let first_log = synced.and_then(|synced| synced.first_log);
    let tail = if first_log.is_some() { Tail::MayBeTorn } else { Tail::MayBeShort };
    let mut logs = Vec::new();
    // Newest first: once a file has a record, a running writer adds nothing to the older ones.
    for number in numbered(path, "", ".log")?.into_iter().rev() {
        logs.extend(LogFile::read(path, number, tail).map_err(|fault| lost(path, fault))?);
    }
    logs.reverse();
    let Some(synced) = synced else {
        let is_ours = families.iter().any(|name| name == crate::META_FAMILY);
        if is_ours && logs.is_empty() && must_have_a_log(path)? {
            return Err(lost(path, "its write-ahead log, a `.log` file, is missing"));
        }
        return Ok(());
    };
    let (recovered, oldest_needed) = recover(path, tuning)?;
    logs.retain(|log| log.number >= oldest_needed);
    let Some(first_log) = first_log else { return synced.check_reached(path, recovered) };
    check_none_is_missing(path, &logs, first_log, oldest_needed)?;
    // A flushed table can be ahead of a log that another table still needs, so the logs count if they have anything.
    let logged = logs.iter().rev().find_map(|log| log.sequences.as_ref()).map(|sequences| sequences.end - 1);
    synced.check_reached(path, logged.unwrap_or(recovered))
}

/// The last sequence number that RocksDB recovers, and its [`oldest_needed`].
fn recover(path: &Path, tuning: &Tuning) -> Result<(u64, u64)> {
    // The other families' writes are counted, but not applied.
    let name = rocksdb::DEFAULT_COLUMN_FAMILY_NAME;
    let family = [(name, tuning.family_options(name))];
    let db = DB::open_cf_with_opts_for_read_only(&tuning.database_options(), path, family, false)
        .map_err(|error| Error::open(path, error))?;
    Ok((db.latest_sequence_number(), oldest_needed(&db)?))
}

/// The logs must start with the oldest that is needed, and each must go on where the one before ended.
fn check_none_is_missing(path: &Path, logs: &[LogFile], first_log: u64, oldest_needed: u64) -> Result<()> {
    // A flush sets `oldest_needed` to the number of a file. An open sets it to a mere bound, and then starts a
    // manifest with a higher number. That open may have been another program's, which kept no `first_log`.
    let manifest_number = manifest(path).and_then(|(name, _)| name.strip_prefix("MANIFEST-")?.parse().ok());
    let is_a_file =
        oldest_needed <= first_log || manifest_number.is_some_and(|number: u64| number < oldest_needed);
    let oldest = oldest_needed.max(first_log);
    if logs.is_empty() || (is_a_file && logs.iter().all(|log| log.number != oldest)) {
        return Err(lost(path, format_args!("its write-ahead log `{}` is missing", file::name(oldest))));
    }
    let mut older = &logs[0];
    for newer in &logs[1..] {
        let Some(next) = &newer.sequences else { continue };
        if older.sequences.as_ref().is_none_or(|sequences| sequences.end < next.start) {
            let (older, newer) = (file::name(older.number), file::name(newer.number));
            return Err(lost(path, format_args!("writes are missing between `{older}` and `{newer}`")));
        }
        older = newer;
    }
    Ok(())
}

/// Every open for writing leaves a lock file and a log. A checkpoint that was never opened has neither.
fn must_have_a_log(path: &Path) -> Result<bool> {
    let newest = numbered(path, "OPTIONS-", "")?.pop();
    let options =
        newest.and_then(|number| fs::read_to_string(path.join(format!("OPTIONS-{number:06}"))).ok());
    let names_a_folder =
        |line: &str| line.trim().strip_prefix("wal_dir=").is_some_and(|folder| !folder.is_empty());
    Ok(path.join("LOCK").exists() && !options.unwrap_or_default().lines().any(names_a_folder))
}

/// The numbers in the names of the folder's files of one kind, in ascending order.
fn numbered(path: &Path, prefix: &str, suffix: &str) -> Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(path).map_err(|error| Error::open(path, error))? {
        let name = entry.map_err(|error| Error::open(path, error))?.file_name();
        numbers
            .extend(name.to_str().and_then(|name| name.strip_circumfix(prefix, suffix)?.parse::<u64>().ok()));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

fn lost(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::open(
        path,
        format_args!(
            "{cause}; restore the file or a backup, or open with `Tuning::salvage` to keep what is left"
        ),
    )
}

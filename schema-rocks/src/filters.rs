//! Refusing options with which RocksDB would drop rows behind the back of an index or the change log.

use std::fs;

use schema_core::{Descriptor, Error, Result};

use crate::{Tuning, engine_error};

/// Fails if a table with an index or `cdc` was given such options.
pub(crate) fn refuse(tables: &[&'static Descriptor], tuning: &Tuning) -> Result<()> {
    // A table that has left the catalog is still compacted, and may come back.
    for table in tables.iter().copied().chain(tuning.adjusted_tables()) {
        let has_dependents = table.cdc || !table.indexes.is_empty();
        if has_dependents
            && tuning.adjustments(table.name).next().is_some()
            && let Some(cause) = as_text(tuning.family_options(table.name))?.lines().find_map(dropper)
        {
            return Err(Error::Invalid(format!(
                "table `{}` cannot have {cause}: its indexes and the change log would not see the rows go; \
                 remove that from `Tuning::table`, and expire rows with `delete` or `delete_range`",
                table.name
            )));
        }
    }
    Ok(())
}

/// What a line of an options file sets, if that drops rows.
fn dropper(line: &str) -> Option<&'static str> {
    match line.trim().split_once('=')? {
        ("compaction_filter" | "compaction_filter_factory", name) if name != "nullptr" => {
            Some("a compaction filter")
        }
        ("compaction_style", "kCompactionStyleFIFO") => Some("FIFO compaction"),
        _ => None,
    }
}

/// The crate cannot read options back, but RocksDB writes them to a file when it opens a database. That is an
/// empty one, since the real one could start a compaction at once.
fn as_text(family: rocksdb::Options) -> Result<String> {
    let failed =
        |error| Error::Engine(format!("cannot try a table's options in a temporary folder: {error}"));
    let scratch = tempfile::tempdir().map_err(failed)?;
    let mut options = rocksdb::Options::default();
    options.create_if_missing(true);
    options.set_allow_concurrent_memtable_write(false);
    let families = [(rocksdb::DEFAULT_COLUMN_FAMILY_NAME, family)];
    drop(rocksdb::DB::open_cf_with_opts(&options, &scratch, families).map_err(engine_error)?);
    let mut files = fs::read_dir(&scratch).map_err(failed)?.flatten();
    let file = files.find(|file| file.file_name().to_string_lossy().starts_with("OPTIONS-"));
    let file = file.ok_or_else(|| failed(std::io::ErrorKind::NotFound.into()))?;
    fs::read_to_string(file.path()).map_err(failed)
}

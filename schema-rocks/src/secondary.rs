//! Reading beside another process that writes.
//!
//! A secondary instance sees new writes only when it catches up, and has no snapshots. So each read takes
//! an instance for itself and catches it up, and a few idle ones are kept.
//!
//! Catching up over a flush or a compaction reports success even when the writer has deleted a file that was
//! needed, or when old memtable entries now hide newer rows. Both are recorded in the manifest first, so an
//! instance is used only while the manifest is as it was before the instance opened.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use schema_core::backend::{Idle, Placement};
use schema_core::{Error, Result, TableIndex};
use serde::Deserialize;
use tempfile::TempDir;

use crate::families::{Access, Db, Families};
use crate::stored::Stored;
use crate::wal::{self, Manifest, Synced};
use crate::{Tuning, engine_error};

/// How long a read tries to open an instance between two changes to the manifest.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Secondary {
    path: PathBuf,
    names: Vec<String>,
    tuning: Tuning,
    idle: Idle<Instance>,
}

struct Instance {
    families: Families,
    manifest: Manifest,
    _scratch: TempDir,
}

/// An instance that stays as it is until the lease ends.
pub(crate) struct Lease<'a> {
    pool: &'a Secondary,
    /// `None` only while being dropped.
    instance: Option<Instance>,
}

impl Secondary {
    pub(crate) fn new(path: &Path, names: Vec<String>, tuning: &Tuning) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|error| Error::open(path, error))?;
        Ok(Self { path, names, tuning: tuning.clone(), idle: Idle::default() })
    }

    /// An instance that has every write so far.
    pub(crate) fn lease(&self) -> Result<Lease<'_>> {
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            let manifest = wal::manifest(&self.path);
            let caught_up = match self.idle.take() {
                Some(stale) if stale.manifest != manifest => continue,
                Some(instance) => self.catch_up(instance.families.db()).map(|()| instance),
                None => self.open(manifest.clone()),
            };
            if wal::manifest(&self.path) == manifest {
                return caught_up.map(|instance| Lease { pool: self, instance: Some(instance) });
            }
        }
        Err(Error::Busy(
            "its writer replaces files faster than a reader can open them; try again, or read a checkpoint"
                .into(),
        ))
    }

    /// A lease under which `tables` are still as they were: the writer may have restarted and migrated them.
    pub(crate) fn lease_for(&self, tables: &[Stored]) -> Result<Lease<'_>> {
        self.lease().and_then(|lease| check_versions(lease.families(), tables).map(|()| lease)).map_err(
            |error| {
                // A migration that dropped a family leaves nothing to lease, so look at the records alone.
                let records = vec![rocksdb::DEFAULT_COLUMN_FAMILY_NAME.into(), crate::META_FAMILY.into()];
                let check = || {
                    check_versions(Self::new(&self.path, records, &self.tuning)?.lease()?.families(), tables)
                };
                match &error {
                    Error::Open { .. }
                        if let Err(changed @ (Error::NewerDatabase { .. } | Error::Invalid(_))) = check() =>
                    {
                        changed
                    }
                    _ => error,
                }
            },
        )
    }

    fn open(&self, manifest: Manifest) -> Result<Instance> {
        if !self.tuning.salvages() {
            wal::verify(&self.path, &self.names, &self.tuning)?;
        }
        let scratch = tempfile::tempdir().map_err(|error| Error::open(&self.path, error))?;
        let families =
            Families::open(&self.path, self.names.clone(), &self.tuning, Access::Follow(scratch.path()))?;
        Ok(Instance { families, manifest, _scratch: scratch })
    }

    fn catch_up(&self, db: &Db) -> Result<()> {
        let synced = Synced::read(&self.path).filter(|_| !self.tuning.salvages());
        db.try_catch_up_with_primary().map_err(engine_error)?;
        synced.map_or(Ok(()), |synced| synced.check_reached(&self.path, db.latest_sequence_number()))
    }
}

/// Fails if the writer has migrated one of our tables, or dropped one of its indexes.
fn check_versions(families: &Families, tables: &[Stored]) -> Result<()> {
    #[derive(Deserialize)]
    struct Record {
        table: Versioned,
        indexes: Vec<String>,
    }
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
        indexes: Vec<TableIndex>,
    }
    let records: HashMap<String, Record> = families.records(Placement::KEY)?.into_iter().collect();
    for Placement { table: ours, indexes: homes, .. } in tables.iter().map(|table| &table.placement) {
        let Some(Record { table: stored, indexes: stored_homes }) = records.get(&ours.name) else { continue };
        if stored.version > ours.version {
            return Err(Error::NewerDatabase {
                table: ours.name.clone(),
                stored: stored.version,
                version: ours.version,
            });
        }
        let is_stored = |index| stored.indexes.iter().zip(stored_homes).any(|stored| stored == index);
        if !ours.indexes.iter().zip(homes).all(is_stored) {
            return Err(ours.indexes_changed());
        }
    }
    Ok(())
}

impl Lease<'_> {
    pub(crate) fn families(&self) -> &Families {
        &self.instance.as_ref().expect("the lease is alive").families
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(instance) = self.instance.take() {
            self.pool.idle.put(instance);
        }
    }
}

/// The families that a read uses, and keeps open.
#[derive(Clone)]
pub(crate) enum Held<'a> {
    Borrowed(&'a Families),
    Leased(Arc<Lease<'a>>),
}

impl std::ops::Deref for Held<'_> {
    type Target = Families;

    #[inline]
    fn deref(&self) -> &Families {
        match self {
            Self::Borrowed(families) => families,
            Self::Leased(lease) => lease.families(),
        }
    }
}

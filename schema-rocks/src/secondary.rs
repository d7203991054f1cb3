//! Reading beside another process that writes.
//!
//! A secondary instance sees new writes only when it catches up, and has no snapshots. So each read takes
//! an instance for itself and catches it up, and the list of instances grows to the number of open reads.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use schema_core::{Error, Result};
use tempfile::TempDir;

use crate::families::{Access, Families};
use crate::{Tuning, engine_error};

pub(crate) struct Secondary {
    pub families: Families,
    path: PathBuf,
    tuning: Tuning,
    in_use: AtomicBool,
    next: OnceLock<Box<Self>>,
    _scratch: TempDir,
}

pub(crate) struct Lease<'a>(pub &'a Secondary);

impl Secondary {
    pub(crate) fn open(path: &Path, names: Vec<String>, tuning: &Tuning) -> Result<Self> {
        let scratch = tempfile::tempdir().map_err(|error| Error::open(path, error))?;
        Ok(Self {
            families: Families::open(path, names, tuning, Access::Follow(scratch.path()))?,
            path: path.to_owned(),
            tuning: tuning.clone(),
            in_use: AtomicBool::new(false),
            next: OnceLock::new(),
            _scratch: scratch,
        })
    }

    /// An instance that has every write so far, and stays as it is until the lease ends.
    pub(crate) fn lease(&self) -> Result<Lease<'_>> {
        let mut instance = self;
        while instance.in_use.swap(true, Ordering::Acquire) {
            instance = match instance.next.get() {
                Some(next) => next,
                None => {
                    let opened = Self::open(&self.path, self.families.names().to_vec(), &self.tuning)?;
                    instance.next.get_or_init(|| Box::new(opened))
                }
            };
        }
        let lease = Lease(instance);
        instance.families.db().try_catch_up_with_primary().map_err(engine_error).map(|()| lease)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.0.in_use.store(false, Ordering::Release);
    }
}

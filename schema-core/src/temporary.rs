//! The folder of a store that is not meant to last.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Error, Result};

/// Linux's file system in memory.
const SHARED_MEMORY: &str = "/dev/shm";

/// A folder that only its owner can enter, and that is removed with its last clone. An engine keeps one in its last
/// field, so that its files are closed first.
#[derive(Clone)]
pub struct TemporaryFolder(Arc<tempfile::TempDir>);

impl TemporaryFolder {
    pub(crate) fn new() -> Result<Self> {
        Self::inside(&std::env::temp_dir())
    }

    /// On a file system in memory, if the system has one.
    pub(crate) fn in_memory() -> Result<Self> {
        let memory = Path::new(SHARED_MEMORY);
        if cfg!(target_os = "linux") && memory.is_dir() { Self::inside(memory) } else { Self::new() }
    }

    fn inside(parent: &Path) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder =
            builder.prefix("schema-").tempdir_in(parent).map_err(|error| Error::open(parent, error))?;
        Ok(Self(Arc::new(folder)))
    }

    /// The path of the database inside.
    pub(crate) fn database(&self) -> PathBuf {
        self.0.path().join("db")
    }
}

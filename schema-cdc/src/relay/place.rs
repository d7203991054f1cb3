//! Where a database is kept.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

/// A hash of a database's machine, folder and path. It stays the same when a backup is copied or moved there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Place(u64);

impl Place {
    pub(super) fn of(path: &Path) -> Option<Self> {
        let (path, mut hash) = (path.canonicalize().ok()?, Xxh3::new());
        hash.update(path.as_os_str().as_encoded_bytes());
        // The folder tells machines apart that have no identity. Its device's number may change with each mount.
        let folder = path.parent()?.metadata().ok()?;
        let born = folder.created().ok().and_then(|born| born.duration_since(std::time::UNIX_EPOCH).ok());
        hash.update(&born.unwrap_or_default().as_nanos().to_be_bytes());
        #[cfg(unix)]
        hash.update(&std::os::unix::fs::MetadataExt::ino(&folder).to_be_bytes());
        hash.update(&machine().unwrap_or_default());
        Some(Self(hash.digest()))
    }
}

/// Tells apart copies of one disk image, which share their folders. A container has a new host name at each
/// start, and as a rule no machine id.
fn machine() -> Option<Vec<u8>> {
    let id = fs::read("/etc/machine-id").ok().filter(|id| !id.is_empty())?;
    Some([id, fs::read("/proc/sys/kernel/hostname").unwrap_or_default()].concat())
}

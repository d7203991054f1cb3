//! What the file system shows of a database, without opening it.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use file_id::FileId;

use crate::sql;

/// Every commit writes the file or its write-ahead log, and so changes the stamp.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    pub id: Option<FileId>,
    pub file: Option<Written>,
    /// The write-ahead log, if it has content. Merely opening the database makes an empty one.
    pub wal: Option<Written>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Written {
    len: u64,
    modified: SystemTime,
}

impl Stamp {
    /// The stamp of the database at `path`, which is `real` with its links resolved.
    pub(super) fn of(path: &Path, real: &Path) -> Self {
        Self {
            id: file_id::get_file_id(path).ok(),
            file: Written::of(path),
            wal: Written::of(&sql::wal_path(real)).filter(|wal| wal.len > 0),
        }
    }

    /// Two writes that are closer together than this may leave the same stamp.
    pub(super) fn resolution(&self) -> Duration {
        let since_epoch = self.file.and_then(|file| file.modified.duration_since(UNIX_EPOCH).ok());
        let has_fractions = since_epoch.is_some_and(|since| since.subsec_nanos() > 0);
        // A few ticks of the kernel's clock, or the step of FAT's.
        if has_fractions { Duration::from_millis(20) } else { Duration::from_secs(2) }
    }
}

impl Written {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self { len: metadata.len(), modified: metadata.modified().ok()? })
    }
}

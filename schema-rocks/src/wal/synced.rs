//! The file in which the writer notes how far its log is on disk.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use schema_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

/// It is written after the log is synced, so it may be behind the disk but never ahead.
#[derive(Clone, Copy)]
pub(crate) struct Synced {
    /// Every write up to this sequence number is on disk.
    pub sequence: u64,
    /// The oldest log that was needed when the writer started. `None` once it has closed, or if logs are kept in another folder.
    pub first_log: Option<u64>,
}

impl Synced {
    /// `None` if there is no such file, as in a store of release 0.1.0, or if it was caught half written.
    pub(crate) fn read(folder: &Path) -> Option<Self> {
        let bytes = fs::read(folder.join(crate::SYNCED_FILE)).ok()?;
        let ([sequence, first_log, _], []) = bytes.as_chunks() else { return None };
        let synced = Self {
            sequence: u64::from_be_bytes(*sequence),
            first_log: Some(u64::from_be_bytes(*first_log)).filter(|number| *number != 0),
        };
        (synced.encode().as_flattened() == bytes).then_some(synced)
    }

    fn encode(self) -> [[u8; 8]; 3] {
        let fields = [self.sequence, self.first_log.unwrap_or(0)].map(u64::to_be_bytes);
        [fields[0], fields[1], xxh3_64(fields.as_flattened()).to_be_bytes()]
    }

    /// Fails unless a database whose last write has the sequence number `reached` has all that was synced.
    pub(crate) fn check_reached(self, folder: &Path, reached: u64) -> Result<()> {
        if reached >= self.sequence {
            return Ok(());
        }
        let log = super::numbered(folder, "", ".log")?.pop();
        let log = log.map_or_default(|number| format!(" `{}`", super::file::name(number)));
        let cause = format_args!(
            "its write-ahead log{log} ends at sequence number {reached}, but {} was on disk",
            self.sequence
        );
        Err(super::lost(folder, cause))
    }
}

pub(crate) struct SyncedFile(File);

impl SyncedFile {
    /// Puts `synced` on disk, in a file that may be new.
    pub(crate) fn create(folder: &Path, synced: Synced) -> Result<Self> {
        let create = || {
            let path = folder.join(crate::SYNCED_FILE);
            let file = Self(File::options().write(true).create(true).truncate(false).open(path)?);
            file.0.set_len(size_of_val(&synced.encode()) as u64)?;
            file.write_durably(synced)?;
            File::open(folder)?.sync_all().map(|()| file)
        };
        create().map_err(|error: io::Error| Error::open(folder, error))
    }

    pub(crate) fn write_durably(&self, synced: Synced) -> io::Result<()> {
        self.write(synced).and_then(|()| self.0.sync_all())
    }

    /// Leaves it to the system when this reaches the disk, since a second sync would double the cost of a write.
    pub(crate) fn write(&self, synced: Synced) -> io::Result<()> {
        let mut file = &self.0;
        file.rewind()?;
        file.write_all(synced.encode().as_flattened())
    }
}

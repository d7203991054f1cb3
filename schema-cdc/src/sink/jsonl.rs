//! Changes appended to a file, one Debezium envelope a line.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::json::{Origin, write_envelope};
use super::{FileRecords, Position, Records, Refusal, Row, Sink};
use crate::sql::beside;
use crate::{Failure, Outcome};

/// Appends each change at least once, with its position. The relay's records go in `PATH-state`.
///
/// The file is opened for each write, so it can be rotated by renaming it.
pub struct JsonlSink {
    path: PathBuf,
    records: FileRecords,
}

impl JsonlSink {
    /// Appends to the file at `path`. Without `create`, it must have been written before.
    pub fn open(path: impl AsRef<Path>, create: bool) -> Outcome<Self> {
        let path = path.as_ref();
        let refuse = |why: &dyn std::fmt::Display| Failure::fatal(why).at(path.display());
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(refuse(&"it is not a regular file; to print changes, use `schema-cdc tail`"));
        }
        if create {
            let mut start = Vec::new();
            open(path)
                .and_then(|file| file.take(START.len() as u64).read_to_end(&mut start))
                .map_err(|error| refuse(&error))?;
            if !START.starts_with(&start) {
                return Err(refuse(&"it holds something other than changes; name a new file"));
            }
        }
        Ok(Self { path: path.to_owned(), records: FileRecords::open_as(&beside(path, "-state"), create)? })
    }

    fn append(&self, lines: &[u8]) -> io::Result<()> {
        let mut file = open(&self.path)?;
        file.lock()?;
        let whole = whole_lines(&mut file)?;
        file.set_len(whole)?;
        file.write_all(lines)?;
        file.sync_data()?;
        match std::path::absolute(&self.path)?.parent() {
            Some(folder) if whole == 0 => File::open(folder)?.sync_all(),
            _ => Ok(()),
        }
    }
}

/// How every line starts.
const START: &[u8] = br#"{"before":"#;

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

/// The file's length without a last line that a killed writer left unfinished. That line is sent again.
fn whole_lines(file: &mut File) -> io::Result<u64> {
    let (mut end, mut block) = (file.metadata()?.len(), Vec::new());
    while end > 0 {
        let start = end.saturating_sub(4096);
        block.clear();
        file.seek(SeekFrom::Start(start))?;
        Read::take(&*file, end - start).read_to_end(&mut block)?;
        if let Some(newline) = block.iter().rposition(|byte| *byte == b'\n') {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

impl Sink for JsonlSink {
    fn apply(&mut self, node: &str, rows: &[Row]) -> Outcome<Vec<Refusal>> {
        let mut lines = Vec::new();
        for row in rows {
            write_envelope(
                &row.change,
                Origin { node: Some(node), epoch: Some(row.epoch), schema_version: row.version },
                &mut lines,
            );
        }
        self.append(&lines).map_err(|error| Failure::transient(error).at(self.path.display()))?;
        Ok(Vec::new())
    }

    /// A file of changes has no rows to erase.
    fn raise_floor(&mut self, _: &str, _: Option<&str>, _: Position) -> Outcome {
        Ok(())
    }

    /// Every call is on disk when it returns.
    fn commit(&mut self) -> Outcome {
        Ok(())
    }

    fn records(&mut self) -> &mut dyn Records {
        &mut self.records
    }
}

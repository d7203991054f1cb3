//! Changes appended to a file, one Debezium envelope a line.

mod keys;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use self::keys::Edit;
use super::json::{Origin, write_envelope};
use super::{Digest, FileRecords, Position, Records, Refusal, Row, Sink};
use crate::protocol::Floors;
use crate::sql::{Queries, beside};
use crate::{Failure, Outcome};

/// Appends each change at least once, with its position. A row that a snapshot lacks gets a delete. The
/// relay's records and the keys and hashes of the live rows go in `PATH-state`.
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
        let records = FileRecords::open_as(&beside(path, "-state"), create)?;
        keys::prepare(&records.connection)?;
        Ok(Self { path: path.to_owned(), records })
    }

    /// A key is known before its row's line and until after its delete's, so a crash can only repeat a delete.
    fn write(&self, node: &str, rows: &[Row]) -> Outcome {
        let mut lines = Vec::new();
        for row in rows {
            let origin = Origin { name: node, epoch: Some(row.epoch), schema_version: row.version };
            write_envelope(&row.change, origin, &mut lines);
        }
        let (live, deleted): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.change.after.is_some());
        self.edit_keys(Edit::Add, node, &live)?;
        self.append(&lines).map_err(|error| Failure::of_file(&self.path, error))?;
        self.edit_keys(Edit::Remove, node, &deleted)
    }

    fn edit_keys(&self, edit: Edit, node: &str, rows: &[&Row]) -> Outcome {
        self.records.write(|connection| connection.writing(|| keys::edit(connection, edit, node, rows)))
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

fn floors_key(node: &str) -> String {
    format!("floors/{node}")
}

impl Sink for JsonlSink {
    /// A row below its floor is a change like any other, and is followed by its delete.
    fn apply(&mut self, node: &str, rows: &[Row]) -> Outcome<Vec<Refusal>> {
        self.write(node, rows)?;
        let floors: Floors = self.records().load(&floors_key(node))?.unwrap_or_default();
        let mut deletes = Vec::new();
        for row in rows {
            let floor = floors.of(Some(&row.change.layout.table));
            if row.position() < floor {
                deletes.extend(keys::delete_of(&self.records.connection, node, row, floor)?);
            }
        }
        if !deletes.is_empty() {
            self.write(node, &deletes)?;
        }
        Ok(Vec::new())
    }

    fn keep(&mut self, node: &str, rows: &[Row]) -> Outcome {
        self.edit_keys(Edit::MoveUp, node, &Vec::from_iter(rows))
    }

    fn raise_floor(&mut self, node: &str, table: Option<&str>, floor: Position) -> Outcome {
        self.records().amend(&floors_key(node), &Floors::default(), |floors| floors.raise(table, floor))?;
        let mut deletes = Vec::new();
        loop {
            deletes = keys::deletes(&self.records.connection, node, table, floor, deletes.last())?;
            if deletes.is_empty() {
                return Ok(());
            }
            self.write(node, &deletes)?;
        }
    }

    /// Every call is on disk when it returns.
    fn commit(&mut self) -> Outcome {
        Ok(())
    }

    fn records(&mut self) -> &mut dyn Records {
        &mut self.records
    }

    fn digests(&mut self, node: &str, table: &str, cursor: &mut Vec<u8>) -> Outcome<Vec<Digest>> {
        keys::digests(&self.records.connection, node, table, cursor)
    }

    fn tables(&mut self, node: &str) -> Outcome<Vec<String>> {
        keys::tables(&self.records.connection, node)
    }
}

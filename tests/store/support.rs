//! Scratch databases, a way into each engine behind the store's back, and child processes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use schema_cdc::Sqlite;
use schema_core::backend::Engine;
use schema_core::changes::{Cursor, Event, Log, Typed};
use schema_core::{Catalog, Database, Durability, Options, Result, Schema};
use schema_rocks::Rocks;
use tempfile::TempDir;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Only a hang takes this long.
pub const DEADLINE: Duration = Duration::from_mins(2);

pub trait Backend: Engine {
    /// How the name of the write-ahead log ends.
    const WAL: &str;

    /// Makes the row with this `u64` key undecodable, in a closed table that has a `balance`.
    fn corrupt(path: &Path, table: &str, key: u64) -> Outcome;
    /// Creates a database with one row in `table`, as another program would.
    fn foreign(path: &Path, table: &str) -> Outcome;
    /// The bytes of each record in a closed database's change log.
    fn raw_log(path: &Path) -> Outcome<Vec<Vec<u8>>>;
}

fn raw_rocks(path: &Path) -> Outcome<rocksdb::DB> {
    let options = rocksdb::Options::default();
    Ok(rocksdb::DB::open_cf(&options, path, rocksdb::DB::list_cf(&options, path)?)?)
}

impl Backend for Rocks {
    const WAL: &str = ".log";

    fn corrupt(path: &Path, table: &str, key: u64) -> Outcome {
        let db = raw_rocks(path)?;
        Ok(db.put_cf(db.cf_handle(table).ok_or("no such family")?, key.to_be_bytes(), [1, 0xff])?)
    }

    fn foreign(path: &Path, table: &str) -> Outcome {
        let mut options = rocksdb::Options::default();
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        let db = rocksdb::DB::open_cf(&options, path, [table])?;
        Ok(db.put_cf(db.cf_handle(table).ok_or("no such family")?, "theirs", "precious")?)
    }

    fn raw_log(path: &Path) -> Outcome<Vec<Vec<u8>>> {
        let db = raw_rocks(path)?;
        let records = db.iterator_cf(db.cf_handle("_log").ok_or("no log")?, rocksdb::IteratorMode::Start);
        records.map(|record| Ok(record?.1.into_vec())).collect()
    }
}

impl Backend for Sqlite {
    const WAL: &str = "-wal";

    fn corrupt(path: &Path, table: &str, key: u64) -> Outcome {
        let update = format!("UPDATE {table} SET balance = 'plenty' WHERE id = {key}");
        Ok(rusqlite::Connection::open(path)?.execute_batch(&update)?)
    }

    fn foreign(path: &Path, table: &str) -> Outcome {
        let create = format!("CREATE TABLE {table} (theirs); INSERT INTO {table} VALUES ('precious')");
        Ok(rusqlite::Connection::open(path)?.execute_batch(&create)?)
    }

    fn raw_log(path: &Path) -> Outcome<Vec<Vec<u8>>> {
        let connection = rusqlite::Connection::open(path)?;
        let mut select = connection.prepare("SELECT * FROM _cdc_log")?;
        let width = select.column_count();
        let records = select.query_map([], |row| {
            Ok((0..width)
                .filter_map(|at| row.get_ref_unwrap(at).as_bytes().ok())
                .flatten()
                .copied()
                .collect())
        })?;
        Ok(records.collect::<Result<_, _>>()?)
    }
}

/// A path for a database, in a folder that goes with it.
pub struct Scratch {
    pub path: PathBuf,
    pub folder: TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().expect("a scratch folder");
        Self { path: folder.path().join("db"), folder }
    }

    pub fn open<E: Engine, C: Catalog>(&self) -> Result<Database<E, C>> {
        open_buffered(&self.path)
    }

    /// Every file's bytes, but for RocksDB's own diagnostic log.
    pub fn files(&self) -> Outcome<BTreeMap<PathBuf, Vec<u8>>> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.folder.path().to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in std::fs::read_dir(folder)? {
                let entry = entry?;
                if entry.path().is_dir() {
                    folders.push(entry.path());
                } else if !entry.file_name().to_string_lossy().starts_with("LOG") {
                    files.insert(entry.path(), std::fs::read(entry.path())?);
                }
            }
        }
        Ok(files)
    }
}

pub fn open_buffered<E: Engine, C: Catalog>(path: &Path) -> Result<Database<E, C>> {
    Database::open_with(path, &Options::default().durability(Durability::Buffered))
}

pub fn all<T>(items: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    items.collect()
}

pub fn drain(cursor: &mut Cursor<impl Log>) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    while let page = cursor.read(1000)?
        && !page.is_empty()
    {
        events.extend(page);
    }
    Ok(events)
}

pub fn drain_typed<T: Schema>(cursor: &mut Cursor<impl Log>) -> Result<Vec<Typed<T>>> {
    drain(cursor)?.iter().filter_map(|event| event.typed().transpose()).collect()
}

const CHILD_DATABASE: &str = "SCHEMA_CHILD_DATABASE";

/// The database to work on, if this process was started by [`rerun`].
pub fn as_child() -> Option<PathBuf> {
    std::env::var_os(CHILD_DATABASE).map(PathBuf::from)
}

/// A command that runs the current test again as a child, behind the program and arguments in `wrapper`.
pub fn rerun(wrapper: &[&str], database: &Path) -> Outcome<Command> {
    let (binary, thread) = (std::env::current_exe()?, std::thread::current());
    let mut words = wrapper.iter().map(std::ffi::OsStr::new).chain([binary.as_os_str()]);
    let mut command = Command::new(words.next().ok_or("no program")?);
    command.args(words).args(["--exact", thread.name().ok_or("not a test")?, "--nocapture", "--quiet"]);
    command.env(CHILD_DATABASE, database);
    Ok(command)
}

/// What a command that must succeed prints.
pub fn output(command: &mut Command) -> Outcome<String> {
    let output = command.output().map_err(|error| format!("{}: {error}", command.get_program().display()))?;
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

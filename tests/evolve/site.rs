//! A database's place on disk, opened by one program after another.

use std::collections::BTreeMap;
use std::fs;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use schema_cdc::Sqlite;
use schema_core::backend::Engine;
use schema_core::prelude::*;
use schema_core::{Catalog, Database, Error, Options};
use schema_rocks::Rocks;
use tempfile::TempDir;

/// An engine, and ways round the store to its data.
pub trait Backend: Engine {
    const IS_ROCKS: bool;
    /// The column families, or the tables, indexes and triggers, but for the bookkeeping and the log.
    fn parts(path: &Path) -> Vec<String>;
    /// Replaces `from` with `to` in a bookkeeping record.
    fn edit_record(path: &Path, key: &str, from: &str, to: &str);
}

pub fn plain_rocks(path: &Path) -> rocksdb::DB {
    let options = rocksdb::Options::default();
    rocksdb::DB::open_cf(&options, path, rocksdb::DB::list_cf(&options, path).unwrap()).unwrap()
}

/// What the system's `sqlite3` prints.
#[track_caller]
pub fn sqlite3(path: &Path, sql: &str) -> String {
    let output = Command::new("sqlite3").arg("-bail").arg(path).arg(sql).output().expect("install sqlite3");
    assert!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

impl Backend for Rocks {
    const IS_ROCKS: bool = true;

    fn parts(path: &Path) -> Vec<String> {
        let mut names = rocksdb::DB::list_cf(&rocksdb::Options::default(), path).unwrap();
        names.retain(|name| !["default", "_schema", "_log"].contains(&&name[..]));
        names.sort();
        names
    }

    fn edit_record(path: &Path, key: &str, from: &str, to: &str) {
        let db = plain_rocks(path);
        let family = db.cf_handle("_schema").unwrap();
        let record = String::from_utf8(db.get_cf(family, key).unwrap().unwrap()).unwrap();
        db.put_cf(family, key, record.replace(from, to)).unwrap();
    }
}

impl Backend for Sqlite {
    const IS_ROCKS: bool = false;

    fn parts(path: &Path) -> Vec<String> {
        let db = rusqlite::Connection::open(path).unwrap();
        let list = "SELECT name FROM sqlite_master WHERE sql NOT NULL AND name <> '_schema' \
                    AND name NOT GLOB '_cdc*' ORDER BY 1";
        db.prepare(list).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    fn edit_record(path: &Path, key: &str, from: &str, to: &str) {
        let edit = "UPDATE _schema SET record = replace(record, ?, ?) WHERE key = ?";
        assert_eq!(rusqlite::Connection::open(path).unwrap().execute(edit, [from, to, key]), Ok(1));
    }
}

pub struct Site<E> {
    pub path: PathBuf,
    folder: TempDir,
    engine: PhantomData<E>,
}

/// Each table and count that the progress callback was given.
pub type Reports = Vec<(String, u64)>;

impl<E: Backend> Site<E> {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("db"), folder, engine: PhantomData }
    }

    /// A database with these rows, closed again.
    pub fn with<C: Contains<T>, T: Schema>(rows: &[T]) -> Self {
        let site = Self::new();
        fill(&site.open::<C>(), rows);
        site
    }

    #[track_caller]
    pub fn open<C: Catalog>(&self) -> Database<E, C> {
        Database::open(&self.path).unwrap()
    }

    pub fn open_with<C: Catalog>(&self, options: &Options<E::Tuning>) -> Result<Database<E, C>, Error> {
        Database::open_with(&self.path, options)
    }

    #[track_caller]
    pub fn open_reporting<C: Catalog>(&self) -> (Database<E, C>, Reports) {
        let reports = Arc::new(Mutex::new(Vec::new()));
        let seen = reports.clone();
        let options =
            Options::default().on_progress(move |at| seen.lock().unwrap().push((at.table.into(), at.rows)));
        let db = self.open_with(&options).unwrap();
        (db, reports.lock().unwrap().clone())
    }

    #[track_caller]
    pub fn refusal<C: Catalog>(&self) -> Error {
        Database::<E, C>::open(&self.path).unwrap_err()
    }

    pub fn plan<C: Catalog>(&self) -> String {
        Database::<E, C>::plan(&self.path, &Options::default()).unwrap().to_string()
    }

    /// The parts' names, less any `@version`.
    pub fn parts(&self) -> Vec<String> {
        let mut parts: Vec<_> =
            E::parts(&self.path).iter().map(|name| name.split('@').next().unwrap().into()).collect();
        parts.sort();
        parts
    }

    /// Every file, but for the empty log and its index that any SQLite reader makes.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let folder = if E::IS_ROCKS { &self.path } else { self.folder.path() };
        let read =
            |path: PathBuf| (path.strip_prefix(self.folder.path()).unwrap().into(), fs::read(path).unwrap());
        let files = folder.read_dir().unwrap().map(|entry| read(entry.unwrap().path()));
        let has_data = |(path, bytes): &(PathBuf, Vec<u8>)| !bytes.is_empty() && !path.ends_with("db-shm");
        files.filter(|file| E::IS_ROCKS || has_data(file)).collect()
    }

    pub fn copy(&self) -> Self {
        let copy = Self::new();
        for (path, bytes) in self.files() {
            let path = copy.folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        copy
    }
}

pub fn fill<T: Schema>(db: &impl Store<Catalog: Contains<T>>, rows: &[T]) {
    let mut batch = db.batch();
    for row in rows {
        batch.put(row).unwrap();
    }
    db.write(batch).unwrap();
}

#[track_caller]
pub fn rows<T: Schema>(db: &impl Store<Catalog: Contains<T>>) -> Vec<T> {
    all(db.scan::<T>())
}

#[track_caller]
pub fn all<T>(rows: impl Iterator<Item = Result<T, Error>>) -> Vec<T> {
    rows.collect::<Result<_, _>>().unwrap()
}

#[track_caller]
pub fn says(message: &impl ToString, expected: &str) {
    let message = message.to_string();
    assert!(message.contains(expected), "`{expected}` is not in: {message}");
}

/// The running test, to be run again in a process of its own.
pub fn this_test() -> [std::ffi::OsString; 4] {
    let name = std::thread::current().name().unwrap().into();
    [std::env::current_exe().unwrap().into(), name, "--exact".into(), "--nocapture".into()]
}

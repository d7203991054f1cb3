//! An open RocksDB, with its column families resolved once.

use std::path::Path;

use rocksdb::{
    ColumnFamily, ColumnFamilyDescriptor, DBWithThreadMode, ErrorKind, ReadOptions, SingleThreaded,
    WriteBatch,
};
use schema_core::{Error, Result};

use crate::{Tuning, engine_error};

pub(crate) type Db = DBWithThreadMode<SingleThreaded>;

/// A column family's place among the open ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Family(usize);

impl Family {
    /// Its position in [`Families::names`].
    #[inline]
    pub(crate) fn place(self) -> usize {
        self.0
    }
}

/// A key and its new value, or `None` to delete it.
pub(crate) type Set<'a> = (Family, &'a [u8], Option<&'a [u8]>);

type Handles<'a> = Vec<&'a ColumnFamily>;

self_cell::self_cell!(
    struct Resolved {
        owner: Db,
        #[covariant]
        dependent: Handles,
    }
);

pub(crate) struct Families {
    resolved: Resolved,
    names: Vec<String>,
    /// They own any compaction filter, and the crate keeps only the options that the database was opened with.
    /// Declared last, so that they are dropped after it.
    created_with: Vec<rocksdb::Options>,
}

/// How the folder is opened.
#[derive(Clone, Copy)]
pub(crate) enum Access<'a> {
    Write,
    /// Beside a writer, with a scratch folder of its own.
    Follow(&'a Path),
}

impl Families {
    /// The families in the folder; `None` if there is no database yet but one can be created.
    pub(crate) fn list(path: &Path) -> Result<Option<Vec<String>>> {
        if path.join("CURRENT").exists() {
            return Db::list_cf(&rocksdb::Options::default(), path)
                .map(Some)
                .map_err(|error| Error::open(path, error));
        }
        let entries = match std::fs::read_dir(path) {
            Ok(entries) => entries,
            Err(_) if path.exists() => {
                return Err(Error::open(path, "it is not a readable folder, as a RocksDB database is"));
            }
            Err(_) if path.parent().is_some_and(|parent| parent != Path::new("") && !parent.is_dir()) => {
                return Err(Error::open(
                    path,
                    "its folder does not exist; create the folder or correct the path",
                ));
            }
            Err(_) => return Ok(None),
        };
        // These are what a first open leaves if it is killed early, or what RocksDB's `destroy` does not know;
        // `lost+found` is a fresh volume's.
        let harmless = |name: &str| {
            ["LOCK", "LOG", "IDENTITY", "MANIFEST-000001", crate::SYNCED_FILE, "lost+found"].contains(&name)
                || name.starts_with("LOG.old.")
                || Path::new(name).extension().is_some_and(|extension| extension == "dbtmp")
        };
        match entries.flatten().map(|entry| entry.file_name()).find(|name| !harmless(&name.to_string_lossy()))
        {
            None => Ok(None),
            Some(name) => Err(Error::open(
                path,
                format_args!("it holds `{}` but no RocksDB database; use an empty folder", name.display()),
            )),
        }
    }

    pub(crate) fn open(path: &Path, names: Vec<String>, tuning: &Tuning, access: Access<'_>) -> Result<Self> {
        let options = tuning.database_options();
        let families =
            names.iter().map(|name| ColumnFamilyDescriptor::new(name, tuning.family_options(name)));
        let db = match access {
            Access::Write => Db::open_cf_descriptors(&options, path, families),
            Access::Follow(scratch) => {
                Db::open_cf_descriptors_as_secondary(&options, path, scratch, families)
            }
        };
        let db = db.map_err(|error| match error.kind() {
            ErrorKind::IOError if error.as_ref().contains("/LOCK") => Error::open(
                path,
                format_args!("it is locked by another writer; close that one, or open read-only ({error})"),
            ),
            _ => Error::open(path, error),
        })?;
        Ok(Self::resolve(db, names, Vec::new()))
    }

    fn resolve(db: Db, names: Vec<String>, created_with: Vec<rocksdb::Options>) -> Self {
        let resolved = Resolved::new(db, |db| {
            names.iter().map(|name| db.cf_handle(name).expect("it was opened")).collect()
        });
        Self { resolved, names, created_with }
    }

    /// Creates each of `wanted` that is missing. Families already found keep their places.
    pub(crate) fn create<'n>(
        mut self,
        wanted: impl IntoIterator<Item = &'n str>,
        tuning: &Tuning,
    ) -> Result<Self> {
        let (mut db, mut names) = (self.resolved.into_owner(), self.names);
        for name in wanted {
            if !names.iter().any(|known| known == name) {
                db.create_cf(name, self.created_with.push_mut(tuning.family_options(name)))
                    .map_err(engine_error)?;
                names.push(name.to_owned());
            }
        }
        Ok(Self::resolve(db, names, self.created_with))
    }

    /// Erases families. Any [`Family`] found before is void.
    pub(crate) fn erase(self, unwanted: &[String], tuning: &Tuning) -> Result<Self> {
        // RocksDB cannot drop this one.
        if unwanted.iter().any(|name| name == rocksdb::DEFAULT_COLUMN_FAMILY_NAME) {
            let mut batch = WriteBatch::default();
            self.clear(self.find(rocksdb::DEFAULT_COLUMN_FAMILY_NAME)?, &mut batch)?;
            self.write_synced(batch)?;
        }
        let (mut db, mut names) = (self.resolved.into_owner(), self.names);
        for name in names
            .extract_if(.., |name| unwanted.contains(name) && name != rocksdb::DEFAULT_COLUMN_FAMILY_NAME)
        {
            db.drop_cf(&name).map_err(engine_error)?;
        }
        // Opening again starts a new manifest. A secondary instance that reads one in which a name is dropped and
        // then used again keeps a pointer to the dropped family, and crashes when it catches up.
        let path = db.path().to_owned();
        drop(db);
        Self::open(&path, names, tuning, Access::Write)
    }

    #[inline]
    pub(crate) fn db(&self) -> &Db {
        self.resolved.borrow_owner()
    }

    #[inline]
    pub(crate) fn handle(&self, family: Family) -> &ColumnFamily {
        self.resolved.borrow_dependent()[family.0]
    }

    pub(crate) fn handles(&self) -> &[&ColumnFamily] {
        self.resolved.borrow_dependent()
    }

    /// What `read` makes of the value of a key.
    #[inline]
    pub(crate) fn with_value<R>(
        &self,
        family: Family,
        key: &[u8],
        options: &ReadOptions,
        read: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<Option<R>> {
        let value = self.db().get_pinned_cf_opt(self.handle(family), key, options).map_err(engine_error)?;
        value.as_deref().map(read).transpose()
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }

    pub(crate) fn find(&self, name: &str) -> Result<Family> {
        let found = self.names.iter().position(|known| known == name).map(Family);
        found.ok_or_else(|| {
            Error::format(format_args!("column family `{name}`"), "it is missing; restore a backup")
        })
    }

    /// The lowest key above all that the family has, unless it is empty.
    pub(crate) fn key_past_last(&self, family: Family) -> Result<Option<Vec<u8>>> {
        let mut keys = self.db().raw_iterator_cf(self.handle(family));
        keys.seek_to_last();
        keys.status().map_err(engine_error)?;
        Ok(keys.key().map(|last| [last, &[0]].concat()))
    }

    /// A batch that deletes ranges, each from its start up to its end, and then sets keys.
    pub(crate) fn batch<'b>(
        &self,
        cleared: impl IntoIterator<Item = (Family, &'b [u8], &'b [u8])>,
        sets: impl Iterator<Item = Set<'b>> + Clone,
    ) -> WriteBatch {
        /// A record's tag, family and two lengths.
        const FRAMING: usize = 12;
        let sizes = sets.clone().map(|(_, key, value)| FRAMING + key.len() + value.map_or(0, <[u8]>::len));
        let mut batch = WriteBatch::with_capacity_bytes(FRAMING + sizes.sum::<usize>());
        for (family, start, end) in cleared {
            batch.delete_range_cf(self.handle(family), start, end);
        }
        for (family, key, value) in sets {
            match value {
                Some(value) => batch.put_cf(self.handle(family), key, value),
                None => batch.delete_cf(self.handle(family), key),
            }
        }
        batch
    }

    pub(crate) fn clear(&self, family: Family, batch: &mut WriteBatch) -> Result<()> {
        if let Some(end) = self.key_past_last(family)? {
            batch.delete_range_cf(self.handle(family), Vec::new(), end);
        }
        Ok(())
    }

    pub(crate) fn write_synced(&self, batch: WriteBatch) -> Result<()> {
        self.db().write(batch).and_then(|()| self.db().flush_wal(true)).map_err(engine_error)
    }
}

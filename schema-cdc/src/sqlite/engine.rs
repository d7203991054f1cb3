//! The calls of a store, on an open file.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;
use schema_core::backend::{EncodedRow, Engine, Idle, InMemory, Op, Source, Visit, Writes};
use schema_core::changes::Watchers;
use schema_core::codec::KeyBuf;
use schema_core::{Descriptor, Error, Plan, Result, Table, TableStats};

use super::file::{Sqlite, Writing};
use super::link::{Fixed, Link};
use super::log_bound::LogBound;
use super::rows::SqliteRows;
use super::session::{Pooled, Session};
use super::statements::Statements;
use super::version_guard::VersionGuard;
use super::{Tuning, migrate, side, wal};
use crate::Options;
use crate::capture::{Capture, Host};
use crate::sql::{self, Mode, Queries, quote};

impl Sqlite {
    /// Runs `work` on the writer's connection, outside any transaction.
    fn maintain<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let session = Session::writer(self)?;
        let output = work(session.connection())?;
        session.finish_write().map(|()| output)
    }
}

impl Host for Sqlite {
    fn with_writer(&self, work: &mut dyn FnMut(&Connection) -> Result<()>) -> Result<()> {
        self.maintain(work)
    }

    fn flush(&self) -> Result<()> {
        Engine::flush(self)
    }

    fn watchers(&self) -> &Watchers {
        &self.watchers
    }
}

impl Engine for Sqlite {
    type Tuning = Tuning;
    type Snapshot<'a> = Session<'a>;
    type Transaction<'a> = Session<'a>;
    type Log = Capture;
    const MEMORY_PATH: Option<&str> = Some(":memory:");

    fn open(path: &Path, tables: &[&'static Descriptor], options: &Options) -> Result<Self> {
        let mode = if options.read_only { Mode::Read } else { Mode::Create };
        let mut connection = options.tuning.connect(path, mode)?;
        // SQLite resolves links, and keeps its log beside the real file.
        let real = std::fs::canonicalize(path).map_err(|error| Error::open(path, error))?;
        let guard = VersionGuard::new(&connection, options)?;
        let plan = if options.read_only {
            migrate::plan(&connection, tables, options)?
        } else {
            migrate::run(&mut connection, tables, options)?
        };
        let declared = tables;
        let mut tables: Vec<_> =
            plan.steps.into_iter().filter_map(|step| step.stored).map(Statements::new).collect();
        for (table, descriptor) in tables.iter_mut().zip(declared) {
            table.has_user_codec |= (descriptor.converts)();
        }
        for table in &tables {
            let changed = |error| {
                Error::open(
                    path,
                    format_args!("another program altered table `{}`: {error}", table.table().name),
                )
            };
            connection.prepare(&table.select(false)).map_err(changed)?;
            if !side::is_intact(&connection, &table.placement)? {
                let reason =
                    "another program dropped a part of its indexes; open the store for writing once first";
                return Err(Error::MigrationRefused {
                    table: table.table().name.clone(),
                    reason: reason.into(),
                });
            }
        }
        let mut engine = Self {
            tables,
            guard,
            path: real,
            tuning: options.tuning.clone(),
            watchers: Watchers::default(),
            readers: Idle::default(),
            writing: None,
            _temporary: options.temporary.clone(),
        };
        if !options.read_only {
            let has_log = engine.tables.iter().any(|table| table.table().cdc);
            let log_bound = has_log.then(|| LogBound::new(options.retention, engine.watchers.clone()));
            engine.writing =
                Some(Writing::new(Link::new(connection), &engine.path, options.durability, log_bound)?);
        }
        Ok(engine)
    }

    fn plan(path: &Path, tables: &[&'static Descriptor], options: &Options) -> Result<Plan> {
        if !path.exists() {
            sql::check_folder(path)?;
            return Plan::new(tables, Vec::new(), options, |_| Ok(false));
        }
        migrate::plan(&options.tuning.connect(path, Mode::Read)?, tables, options)
    }

    fn write<'o>(&self, mut ops: impl ExactSizeIterator<Item = Op<'o>> + Clone) -> Result<()> {
        let session = self.begin()?;
        ops.try_for_each(|op| session.apply_one(op))?;
        session.commit()
    }

    fn begin(&self) -> Result<Session<'_>> {
        let session = Session::writer(self)?.begin(Fixed::BeginWrite)?;
        self.writing()?.bound_log(session.connection()).map(|()| session)
    }

    fn snapshot(&self) -> Result<Session<'_>> {
        Session::reader(self)?.begin(Fixed::BeginRead)
    }

    fn log(self: &Arc<Self>) -> Result<Capture> {
        self.writing()?;
        Capture::hosted(&self.path, self.clone())
    }

    fn flush(&self) -> Result<()> {
        self.sync()
    }

    fn checkpoint(&self, path: &Path) -> Result<()> {
        self.writing()?;
        if path.exists() {
            return Err(Error::open(path, "it already exists; give the checkpoint a new path"));
        }
        // The copy gets its name only once it is whole and on disk.
        let io = |error| Error::open(path, error);
        let target = std::path::absolute(path).map_err(io)?;
        let folder = target.parent().unwrap_or(&target);
        let partial = tempfile::NamedTempFile::new_in(folder).map_err(io)?;
        let name = partial.path().to_str().ok_or_else(|| Error::open(path, "the path is not UTF-8"))?;
        Session::reader(self)?.connection().run("VACUUM INTO ?", [name])?;
        partial.as_file().sync_all().map_err(io)?;
        partial.persist_noclobber(&target).map_err(|error| io(error.error))?;
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(io)
    }

    fn compact(&self) -> Result<()> {
        self.maintain(|connection| {
            connection.script("VACUUM")?;
            // The write-ahead log now has a second copy of the file. An open read keeps it, and is not waited for.
            wal::checkpoint(connection, "TRUNCATE").map(drop)
        })
    }

    fn stats(&self, table: usize) -> Result<TableStats> {
        let session = self.snapshot()?;
        let placement = &self.tables[table].placement;
        let name = &placement.rows;
        let number = |value: Option<i64>| value.unwrap_or_default().cast_unsigned();
        let rows = session.connection().first(&format!("SELECT count(*) FROM {}", quote(name)), [])?;
        let sum = "SELECT sum((SELECT pgsize FROM dbstat WHERE name = part.name AND aggregate = 1)) FROM sqlite_master part \
                   WHERE tbl_name = ? COLLATE NOCASE AND rootpage > 0";
        // A SQL index counts under its table's name, and a side table under its own.
        let bytes =
            placement.names().map(|name| Ok(number(session.connection().first(sum, [name])?.flatten())));
        Ok(TableStats { rows: number(rows), bytes: bytes.sum::<Result<_>>()? })
    }

    fn drop_retired(&self, name: &str) -> Result<bool> {
        self.maintain(|connection| migrate::drop_retired(connection, name))
    }
}

impl InMemory for Sqlite {}

impl Source for Sqlite {
    type Rows<'a> = SqliteRows<'a, Pooled<'a>>;

    fn table(&self, table: usize) -> &Table {
        self.tables[table].table()
    }

    fn encoded_row(&self, table: usize, key: &[u8]) -> Result<Option<EncodedRow>> {
        self.snapshot()?.encoded_row(table, key)
    }

    #[inline]
    fn visit_row<V: Visit>(&self, table: usize, key: &[u8], visit: &mut V) -> Result<Option<V::Output>> {
        Session::brief::<V>(self, table)?.visit_row(table, key, visit)
    }

    fn visit_rows<V: Visit>(
        &self,
        table: usize,
        keys: &[KeyBuf],
        visit: &mut V,
    ) -> Result<Vec<Option<V::Output>>> {
        self.snapshot()?.visit_rows(table, keys, visit)
    }

    fn visit_unique<V: Visit>(
        &self,
        table: usize,
        index: usize,
        value: &[u8],
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        if !self.table(table).indexes[index].is_native_to_sql() {
            return self.rows()?.first_with(table, index, value, visit);
        }
        Session::brief::<V>(self, table)?.visit_unique(table, index, value, visit)
    }

    fn rows(&self) -> Result<Self::Rows<'_>> {
        SqliteRows::pinned(self)
    }
}

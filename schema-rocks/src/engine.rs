//! The store's calls, on an instance that writes or on one that reads beside it.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use rocksdb::checkpoint::Checkpoint;
use rocksdb::{BottommostLevelCompaction, CompactOptions, WriteBatch, properties};
use schema_core::backend::{EncodedRow, Engine, Op, Placement, Source, Visit, Writes, counter_key};
use schema_core::codec::KeyBuf;
use schema_core::{Descriptor, Error, Plan, Result, Table, TableStats};

use crate::changes::RocksLog;
use crate::families::{Access, Families};
use crate::log::Record;
use crate::moment::{Hold, Moment, RocksRows};
use crate::primary::Primary;
use crate::secondary::Secondary;
use crate::stored::Stored;
use crate::transaction::RocksTransaction;
use crate::tuning::declared_name;
use crate::wal::{Synced, SyncedFile};
use crate::{Options, Tuning, engine_error, filters, migrate, wal};

/// The engine behind [`RocksStore`](crate::RocksStore).
pub struct Rocks {
    instance: Instance,
    /// The catalog's tables, then the retired ones.
    pub(crate) tables: Arc<[Stored]>,
}

enum Instance {
    Primary(Arc<Primary>),
    Secondary(Box<Secondary>),
}

impl Rocks {
    pub(crate) fn primary(&self) -> Result<&Arc<Primary>> {
        match &self.instance {
            Instance::Primary(primary) => Ok(primary),
            Instance::Secondary(_) => Err(Error::ReadOnly),
        }
    }
}

/// Whether another program may write to the database.
fn may_be_shared(families: &[String], tables: &[&Descriptor]) -> bool {
    let mut ours =
        HashSet::from([rocksdb::DEFAULT_COLUMN_FAMILY_NAME, crate::META_FAMILY, crate::LOG_FAMILY]);
    for table in tables.iter().filter(|table| !table.raw) {
        ours.extend(table.indexes.iter().map(|index| index.name).chain([table.name]));
    }
    tables.iter().any(|table| table.raw)
        || !families.iter().any(|name| name == crate::META_FAMILY)
        || !families.iter().all(|name| ours.contains(declared_name(name)))
}

/// Opening for writing moves files about, and drops the write-ahead log from the first record that it cannot apply.
fn check_before_writing(
    path: &Path,
    families: &[String],
    tables: &[&'static Descriptor],
    options: &Options,
) -> Result<()> {
    if may_be_shared(families, tables) {
        // A record may need another program's merge operator. A reader fails on that too.
        return plan_as_reader(path, families.to_vec(), tables, options).map(drop);
    }
    let manifest = wal::manifest(path);
    let verified = wal::verify(path, families, &options.tuning);
    // Otherwise another writer is at work, and its lock is the error to report.
    if wal::manifest(path) == manifest { verified } else { Ok(()) }
}

fn plan_as_reader(
    path: &Path,
    families: Vec<String>,
    tables: &[&'static Descriptor],
    options: &Options,
) -> Result<Plan> {
    migrate::plan(Secondary::new(path, families, &options.tuning)?.lease()?.families(), tables, options)
}

/// The families of the stored indexes that `used` lacks.
fn undeclared_indexes(families: &Families, used: &[Placement]) -> Result<Vec<String>> {
    let stored =
        families.records::<Placement>(Placement::KEY)?.into_iter().flat_map(|(_, stored)| stored.indexes);
    Ok(stored.filter(|name| used.iter().all(|used| !used.indexes.contains(name))).collect())
}

/// RocksDB syncs what is in a new folder, but not the folder's own name.
fn sync_parent(path: &Path) -> Result<()> {
    File::open(path.join("..")).and_then(|parent| parent.sync_all()).map_err(|error| Error::open(path, error))
}

impl Engine for Rocks {
    type Tuning = Tuning;
    type Snapshot<'a> = Moment<'a>;
    type Transaction<'a> = RocksTransaction<'a>;
    type Log = RocksLog;

    fn open(path: &Path, tables: &[&'static Descriptor], options: &Options) -> Result<Self> {
        let resolve = |placements: Vec<Placement>, families: &Families| {
            placements
                .into_iter()
                .map(|placement| Stored::new(placement, families))
                .collect::<Result<Arc<[_]>>>()
        };
        let names = Families::list(path)?;
        let tuning = options.tuning.for_catalog(tables, names.as_ref().map_or(0, Vec::len));
        let options = &options.clone().tuning(tuning);
        if options.read_only {
            let names = names.ok_or_else(|| Error::open(path, "there is no database there to read"))?;
            let mut secondary = Secondary::new(path, names.clone(), &options.tuning)?;
            let lease = secondary.lease()?;
            let plan = migrate::plan(lease.families(), tables, options)?;
            let placements: Vec<_> =
                plan.steps.into_iter().filter_map(|step| step.stored).chain(plan.retired).collect();
            let unused = undeclared_indexes(lease.families(), &placements)?;
            drop(lease);
            if !unused.is_empty() {
                // The writer may drop them, and an instance that names a dropped family does not open.
                let names = names.into_iter().filter(|name| !unused.contains(name)).collect();
                secondary = Secondary::new(path, names, &options.tuning)?;
            }
            let tables = resolve(placements, secondary.lease()?.families())?;
            return Ok(Self { tables, instance: Instance::Secondary(Box::new(secondary)) });
        }
        filters::refuse(tables, &options.tuning)?;
        if let Some(names) = names.as_ref().filter(|_| !options.tuning.salvages()) {
            check_before_writing(path, names, tables, options)?;
        }
        let is_new = names.is_none();
        if is_new {
            // RocksDB's `destroy` leaves this file, which would speak of the old database.
            let _ = std::fs::remove_file(path.join(crate::SYNCED_FILE));
        }
        let names = names.unwrap_or_else(|| vec![rocksdb::DEFAULT_COLUMN_FAMILY_NAME.into()]);
        let families = Families::open(path, names, &options.tuning, Access::Write)?;
        let plan = migrate::plan(&families, tables, options)?;
        let (families, placements) = migrate::run(families, &plan, options)?;
        let tables = resolve(placements, &families)?;
        if is_new {
            sync_parent(path)?;
        }
        let primary = Primary::new(families, tables.clone(), options)?;
        Ok(Self { instance: Instance::Primary(Arc::new(primary)), tables })
    }

    fn plan(path: &Path, tables: &[&'static Descriptor], options: &Options) -> Result<Plan> {
        if !options.read_only {
            filters::refuse(tables, &options.tuning)?;
        }
        match Families::list(path)? {
            Some(names) => plan_as_reader(path, names, tables, options),
            None => Plan::new(tables, Vec::new(), options, |_| Ok(false)),
        }
    }

    fn write<'o>(&self, mut ops: impl ExactSizeIterator<Item = Op<'o>> + Clone) -> Result<()> {
        let blind = |op| match op {
            Op::Put { table, key, value, replace: true } if self.tables[table].is_plain() => {
                Some((self.tables[table].rows, key, Some(value)))
            }
            Op::Delete { table, key } if self.tables[table].is_plain() => {
                Some((self.tables[table].rows, key, None))
            }
            _ => None,
        };
        let mut writes = Vec::with_capacity(ops.len());
        writes.extend(ops.clone().map_while(blind));
        if writes.len() == ops.len() {
            return self.primary()?.write_blind(&writes);
        }
        let mut transaction = self.begin()?;
        ops.try_for_each(|op| transaction.apply(op))?;
        transaction.commit()
    }

    fn begin(&self) -> Result<RocksTransaction<'_>> {
        let primary = self.primary()?;
        Ok(RocksTransaction {
            guard: primary.lock()?,
            moment: Moment::new(&primary.families, &self.tables, Hold::Writer).with_gaps(primary.gaps.now()),
            primary,
        })
    }

    fn snapshot(&self) -> Result<Moment<'_>> {
        match &self.instance {
            Instance::Primary(primary) => Ok(primary.snapshot()),
            Instance::Secondary(secondary) => {
                Ok(Moment::leased(secondary.lease_for(&self.tables)?, &self.tables))
            }
        }
    }

    fn log(self: &Arc<Self>) -> Result<RocksLog> {
        RocksLog::new(self.primary()?.clone())
    }

    fn flush(&self) -> Result<()> {
        self.primary()?.flush()
    }

    fn checkpoint(&self, path: &Path) -> Result<()> {
        let db = self.primary()?.families.db();
        if path.exists() {
            return Err(Error::open(path, "it already exists; give the checkpoint a new path"));
        }
        // A checkpoint starts with a flush, so it needs no log for these writes.
        let synced = Synced { sequence: db.latest_sequence_number(), first_log: None };
        Checkpoint::new(db)
            .and_then(|checkpoint| checkpoint.create_checkpoint(path))
            .map_err(|error| Error::open(path, error))?;
        SyncedFile::create(path, synced)?;
        sync_parent(path)
    }

    fn compact(&self) -> Result<()> {
        let primary = self.primary()?;
        // It is refused whenever a write would be, as on SQLite, but writers need not wait for it.
        drop(primary.lock()?);
        let families = &primary.families;
        // A file that is only moved down keeps the rows that a snapshot once held, and RocksDB would rewrite it
        // behind the next scan.
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        // Any family left unflushed would keep the write-ahead log, with every deleted row in it.
        for name in families.names() {
            let family = families.handle(families.find(name)?);
            // The compaction itself reports nothing, so the flush is what shows a full disk.
            families.db().flush_cf(family).map_err(engine_error)?;
            families.db().compact_range_cf_opt(family, None::<&[u8]>, None::<&[u8]>, &options);
        }
        Ok(())
    }

    fn stats(&self, table: usize) -> Result<TableStats> {
        let (table, moment) = (&self.tables[table], self.snapshot()?);
        let property = |family, name| {
            let value = moment.families.db().property_int_value_cf(moment.families.handle(family), name);
            value.map(Option::unwrap_or_default).map_err(engine_error)
        };
        let mut bytes = 0;
        for &family in table.indexes.iter().chain([&table.rows]) {
            bytes += property(family, properties::LIVE_SST_FILES_SIZE)?
                + property(family, properties::CUR_SIZE_ALL_MEM_TABLES)?;
        }
        Ok(TableStats { rows: property(table.rows, properties::ESTIMATE_NUM_KEYS)?, bytes })
    }

    /// The rows go now. Their families go at the next open, which is when they can.
    fn drop_retired(&self, name: &str) -> Result<bool> {
        let primary = self.primary()?;
        let (guard, families, mut batch) = (primary.lock()?, &primary.families, WriteBatch::default());
        let Some(table) = primary.live_tables()?.into_iter().find(|table| table.table().name == name) else {
            return Ok(false);
        };
        families.remove_record(&mut batch, &table.placement.key())?;
        families.remove_record(&mut batch, &counter_key(name))?;
        for name in table.placement.names() {
            let family = families.find(name)?;
            primary.recent.will_write(&guard, family, None);
            families.clear(family, &mut batch)?;
            families.set_garbage(&mut batch, name, true)?;
        }
        let records = Vec::from_iter(table.table().cdc.then(|| Record::resnapshot(name)));
        primary.commit(guard, batch, &records).map(|()| true)
    }
}

impl Source for Rocks {
    type Rows<'a> = RocksRows<'a>;

    fn table(&self, table: usize) -> &Table {
        self.tables[table].table()
    }

    fn encoded_row(&self, table: usize, key: &[u8]) -> Result<Option<EncodedRow>> {
        self.snapshot()?.encoded_row(table, key)
    }

    #[inline]
    fn visit_row<V: Visit>(&self, table: usize, key: &[u8], visit: &mut V) -> Result<Option<V::Output>> {
        let Instance::Primary(primary) = &self.instance else {
            return self.snapshot()?.visit_row(table, key, visit);
        };
        let table = &self.tables[table];
        primary.recent.now().with_value(
            &primary.families,
            table.rows,
            key,
            &primary.read_options,
            V::MAY_ALLOCATE,
            |value| table.visit(key, value, visit),
        )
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
        // Two kept entries are as of one commit, so they need no snapshot.
        if let Instance::Primary(primary) = &self.instance
            && let (recent, table) = (primary.recent.now(), &self.tables[table])
            && let Some(entry) = recent.get(table.indexes[index], value)
            && let Some(row) = recent.get(table.rows, entry.value())
        {
            return table.visit(entry.value(), row.value(), visit).map(Some);
        }
        self.snapshot()?.visit_unique(table, index, value, visit)
    }

    fn rows(&self) -> Result<RocksRows<'_>> {
        self.snapshot().map(RocksRows::from)
    }
}

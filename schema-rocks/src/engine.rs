//! The open database, and the path of a write to the disk.

use std::path::Path;
use std::sync::Arc;

use rocksdb::checkpoint::Checkpoint;
use rocksdb::{ReadOptions, WriteBatch, WriteOptions, properties};
use schema_core::backend::{Engine, GroupSync, Op, Placement, Source, Visit, Writer, WriterGuard, Writes};
use schema_core::codec::KeyBuf;
use schema_core::{Descriptor, Durability, Error, Plan, Result, TableStats};

use crate::families::{Access, Families};
use crate::log::{LogState, Record, RocksLog};
use crate::moment::{Hold, Moment, RocksRows};
use crate::secondary::Secondary;
use crate::stored::Stored;
use crate::transaction::RocksTransaction;
use crate::{Options, Tuning, engine_error, meta, migrate};

/// The engine behind [`RocksStore`](crate::RocksStore).
pub struct Rocks {
    instance: Instance,
    /// The catalog's tables, then the retired ones.
    pub(crate) tables: Vec<Stored>,
}

enum Instance {
    Primary(Box<Primary>),
    Secondary(Box<Secondary>),
}

/// The one instance that writes.
pub(crate) struct Primary {
    pub families: Families,
    pub log: Option<LogState>,
    writer: Writer<()>,
    sync: GroupSync,
    durability: Durability,
    // The crate would otherwise build these anew for every call.
    read_options: ReadOptions,
    write_options: WriteOptions,
}

impl Primary {
    pub(crate) fn lock(&self) -> Result<WriterGuard<'_, ()>> {
        let guard = self.writer.lock()?;
        self.sync.check().map(|()| guard)
    }

    /// Writes unsynced and lets the next writer in before waiting for the disk, so that they can share a sync.
    pub(crate) fn commit(
        &self,
        guard: WriterGuard<'_, ()>,
        batch: WriteBatch,
        records: &[Vec<u8>],
    ) -> Result<()> {
        let write = |batch| {
            self.families
                .db()
                .write_opt(batch, &self.write_options)
                .map_err(engine_error)
                .map(|()| self.sync.committed())
        };
        let ticket = match &self.log {
            Some(log) if !records.is_empty() => log.append(&self.families, batch, records, write)?,
            _ => write(batch)?,
        };
        drop(guard);
        if self.durability == Durability::Synced { self.wait_for_disk(ticket) } else { Ok(()) }
    }

    pub(crate) fn wait_for_disk(&self, ticket: u64) -> Result<()> {
        self.sync.wait(ticket, || self.families.db().flush_wal(true))
    }
}

impl Rocks {
    pub(crate) fn primary(&self) -> Result<&Primary> {
        match &self.instance {
            Instance::Primary(primary) => Ok(primary),
            Instance::Secondary(_) => Err(Error::ReadOnly),
        }
    }

    /// The tables that are stored now: a retired one may have been dropped since the store opened.
    pub(crate) fn live_tables(&self, families: &Families) -> Result<Vec<&Stored>> {
        let stored = families.records::<serde::de::IgnoredAny>(Placement::KEY)?;
        Ok(self
            .tables
            .iter()
            .filter(|table| stored.iter().any(|(name, _)| *name == table.table().name))
            .collect())
    }
}

impl Engine for Rocks {
    type Tuning = Tuning;
    type Snapshot<'a> = Moment<'a>;
    type Transaction<'a> = RocksTransaction<'a>;
    type Log = RocksLog;

    fn open(path: &Path, tables: &[&'static Descriptor], options: &Options) -> Result<Self> {
        let resolve = |placements: Vec<Placement>, families: &Families| {
            placements.into_iter().map(|placement| Stored::new(placement, families)).collect::<Result<_>>()
        };
        let names = Families::list(path)?;
        if options.read_only {
            let names = names.ok_or_else(|| Error::open(path, "there is no database there to read"))?;
            let secondary = Secondary::new(path, names, &options.tuning)?;
            let lease = secondary.lease()?;
            let plan = migrate::plan(lease.families(), tables, options)?;
            let placements =
                plan.steps.into_iter().filter_map(|step| step.stored).chain(plan.retired).collect();
            let tables = resolve(placements, lease.families())?;
            drop(lease);
            return Ok(Self { tables, instance: Instance::Secondary(Box::new(secondary)) });
        }
        if names.as_ref().is_some_and(|names| !names.iter().any(|name| name == meta::FAMILY)) {
            // Opening for writing moves files about, which another program's database is spared if we refuse it.
            Self::plan(path, tables, options)?;
        }
        let names = names.unwrap_or_else(|| vec![rocksdb::DEFAULT_COLUMN_FAMILY_NAME.into()]);
        let families = Families::open(path, names, &options.tuning, Access::Write)?;
        let plan = migrate::plan(&families, tables, options)?;
        let (families, placements) = migrate::run(families, &plan, options)?;
        let tables = resolve(placements, &families)?;
        let primary = Primary {
            log: LogState::load(&families)?,
            families,
            writer: Writer::new(()),
            sync: GroupSync::default(),
            durability: options.durability,
            read_options: ReadOptions::default(),
            write_options: WriteOptions::default(),
        };
        Ok(Self { instance: Instance::Primary(Box::new(primary)), tables })
    }

    fn plan(path: &Path, tables: &[&'static Descriptor], options: &Options) -> Result<Plan> {
        match Families::list(path)? {
            Some(names) => migrate::plan(
                Secondary::new(path, names, &options.tuning)?.lease()?.families(),
                tables,
                options,
            ),
            None => Plan::new(tables, Vec::new(), options, |_| Ok(false)),
        }
    }

    fn write<'o>(&self, mut ops: impl ExactSizeIterator<Item = Op<'o>> + Clone) -> Result<()> {
        /// A record's tag, family and two lengths.
        const FRAMING: usize = 12;
        let size_if_blind = ops.clone().try_fold(FRAMING, |size, op| match op {
            Op::Put { table, key, value, replace: true } if self.tables[table].is_plain() => {
                Some(size + FRAMING + key.len() + value.len())
            }
            Op::Delete { table, key } if self.tables[table].is_plain() => Some(size + FRAMING + key.len()),
            _ => None,
        });
        let Some(size) = size_if_blind else {
            let mut transaction = self.begin()?;
            ops.try_for_each(|op| transaction.apply(op))?;
            return transaction.commit();
        };
        // Writes that read nothing need no staging, and are put together outside the lock.
        let (primary, mut batch) = (self.primary()?, WriteBatch::with_capacity_bytes(size));
        let family = |table: usize| primary.families.handle(self.tables[table].rows);
        for op in ops {
            match op {
                Op::Put { table, key, value, .. } => batch.put_cf(family(table), key, value),
                Op::Delete { table, key } => batch.delete_cf(family(table), key),
                Op::DeleteRange { .. } => unreachable!("ranges are staged"),
            }
        }
        primary.commit(primary.lock()?, batch, &[])
    }

    fn begin(&self) -> Result<RocksTransaction<'_>> {
        let primary = self.primary()?;
        Ok(RocksTransaction {
            guard: primary.lock()?,
            moment: Moment::new(&primary.families, &self.tables, Hold::Writer),
            primary,
        })
    }

    fn snapshot(&self) -> Result<Moment<'_>> {
        Ok(match &self.instance {
            Instance::Primary(primary) => {
                Moment::new(&primary.families, &self.tables, Hold::Snapshot(primary.families.db().snapshot()))
            }
            Instance::Secondary(secondary) => Moment::leased(secondary.lease()?, &self.tables),
        })
    }

    fn log(self: &Arc<Self>) -> Result<RocksLog> {
        RocksLog::new(self.clone())
    }

    fn flush(&self) -> Result<()> {
        let primary = self.primary()?;
        primary.wait_for_disk(primary.sync.committed())
    }

    fn checkpoint(&self, path: &Path) -> Result<()> {
        let db = self.primary()?.families.db();
        if path.exists() {
            return Err(Error::open(path, "it already exists; give the checkpoint a new path"));
        }
        Checkpoint::new(db)
            .and_then(|checkpoint| checkpoint.create_checkpoint(path))
            .map_err(|error| Error::open(path, error))
    }

    fn compact(&self) -> Result<()> {
        let primary = self.primary()?;
        // It is refused whenever a write would be, as on SQLite, but writers need not wait for it.
        drop(primary.lock()?);
        let families = &primary.families;
        // Any family left unflushed would keep the write-ahead log, with every deleted row in it.
        for name in families.names() {
            let family = families.handle(families.find(name)?);
            // The compaction itself reports nothing, so the flush is what shows a full disk.
            families.db().flush_cf(family).map_err(engine_error)?;
            families.db().compact_range_cf(family, None::<&[u8]>, None::<&[u8]>);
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
        let Some(table) = self.live_tables(families)?.into_iter().find(|table| table.table().name == name)
        else {
            return Ok(false);
        };
        families.remove_record(&mut batch, &table.placement.key())?;
        for name in table.placement.names() {
            families.clear(families.find(name)?, &mut batch)?;
            families.set_record(&mut batch, &format!("{}{name}", meta::GARBAGE), Some(&()))?;
        }
        let records = Vec::from_iter(table.table().cdc.then(|| Record::resnapshot(name)));
        primary.commit(guard, batch, &records).map(|()| true)
    }
}

impl Source for Rocks {
    type Rows<'a> = RocksRows<'a>;

    #[inline]
    fn get<V: Visit>(&self, table: usize, key: &[u8], visit: &mut V) -> Result<Option<V::Output>> {
        let Instance::Primary(primary) = &self.instance else {
            return self.snapshot()?.get(table, key, visit);
        };
        let table = &self.tables[table];
        primary
            .families
            .with_value(table.rows, key, &primary.read_options, |value| table.visit(key, value, visit))
    }

    fn multi_get<V: Visit>(
        &self,
        table: usize,
        keys: &[KeyBuf],
        visit: &mut V,
    ) -> Result<Vec<Option<V::Output>>> {
        self.snapshot()?.multi_get(table, keys, visit)
    }

    fn find<V: Visit>(
        &self,
        table: usize,
        index: usize,
        value: &[u8],
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        self.snapshot()?.find(table, index, value, visit)
    }

    fn rows(&self) -> Result<RocksRows<'_>> {
        self.snapshot().map(RocksRows::from)
    }
}

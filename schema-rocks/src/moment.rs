//! Reads of the database as of one moment, with any staged writes laid over it.

mod indexed;

use maybe_owned::MaybeOwned;
use rocksdb::{ReadOptions, SnapshotWithThreadMode};
use schema_core::backend::{EncodedRow, Position, Query, Rows, Source, Visit};
use schema_core::codec::KeyBuf;
use schema_core::{Result, Table};

use crate::engine_error;
use crate::families::{Db, Families, Family};
use crate::gaps::GapsAsOf;
use crate::merged::{ByteRange, Direction, Merged};
use crate::recent::RecentAsOf;
use crate::secondary::{Held, Lease};
use crate::staged::Staged;
use crate::stored::Stored;
use indexed::IndexedRows;

/// A snapshot of the database.
pub struct Moment<'a> {
    pub(crate) families: Held<'a>,
    pub(crate) tables: &'a [Stored],
    pub(crate) staged: Staged,
    options: ReadOptions,
    hold: Hold<'a>,
    gaps: Option<GapsAsOf<'a>>,
}

/// What keeps the moment still.
pub(crate) enum Hold<'a> {
    /// No one else can write, or the instance is a secondary that moves only when its holder says so.
    Writer,
    Snapshot(SnapshotWithThreadMode<'a, Db>, RecentAsOf<'a>),
}

impl Hold<'_> {
    fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        if let Self::Snapshot(snapshot, _) = self {
            options.set_snapshot(snapshot);
        }
        options
    }
}

impl<'a> Moment<'a> {
    pub(crate) fn new(families: &'a Families, tables: &'a [Stored], hold: Hold<'a>) -> Self {
        Self::holding(Held::Borrowed(families), tables, hold)
    }

    pub(crate) fn leased(lease: Lease<'a>, tables: &'a [Stored]) -> Self {
        Self::holding(Held::Leased(lease.into()), tables, Hold::Writer)
    }

    fn holding(families: Held<'a>, tables: &'a [Stored], hold: Hold<'a>) -> Self {
        Self { families, tables, staged: Staged::default(), options: hold.options(), hold, gaps: None }
    }

    /// Lets scans seek past runs of deleted keys.
    pub(crate) fn with_gaps(self, gaps: GapsAsOf<'a>) -> Self {
        Self { gaps: Some(gaps), ..self }
    }

    /// What `read` makes of the value of a key.
    #[inline]
    pub(crate) fn with_value<R>(
        &self,
        family: Family,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<Option<R>> {
        if let Some(changes) = self.staged.of(family) {
            match changes.keys.get(key) {
                Some(value) => return value.as_deref().map(read).transpose(),
                None if changes.is_cleared(key) => return Ok(None),
                None => {}
            }
        }
        self.families.with_value(family, key, &self.options, read)
    }

    pub(crate) fn iterate(&self, family: Family, range: ByteRange) -> Merged<'_> {
        Merged::new(
            self.families.clone(),
            family,
            self.hold.options(),
            self.staged.of(family),
            range,
            Direction::Forward(self.gaps),
        )
    }

    /// [`Moment::iterate`] over stored rows only, for a pass that should not push hot blocks out of the cache.
    pub(crate) fn sweep(&self, family: Family, range: ByteRange) -> Merged<'a> {
        let mut options = self.hold.options();
        options.fill_cache(false);
        Merged::new(self.families.clone(), family, options, None, range, Direction::Forward(None))
    }

    /// [`Moment::with_value`] for a row or an index entry that `V` is to visit, which the row cache may have.
    #[inline]
    fn with_visited<V: Visit, R>(
        &self,
        family: Family,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<Option<R>> {
        match self.recent() {
            Some(recent) => {
                recent.with_value(&self.families, family, key, &self.options, V::MAY_ALLOCATE, read)
            }
            None => self.with_value(family, key, read),
        }
    }

    #[inline]
    fn recent(&self) -> Option<RecentAsOf<'a>> {
        if let Hold::Snapshot(_, recent) = self.hold { Some(recent) } else { None }
    }

    /// What `read` makes of the value of the row that an index entry points to.
    #[inline]
    fn follow<V: Visit, R>(
        &self,
        table: &Stored,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<R> {
        self.with_visited::<V, R>(table.rows, key, read)?.ok_or_else(|| table.missing(key))
    }

    /// Hands each key and its value to `take`, in order.
    #[inline]
    fn with_values(
        &self,
        family: Family,
        keys: &[KeyBuf],
        mut take: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        if self.staged.of(family).is_some() {
            return keys.iter().try_for_each(|key| {
                self.with_value(family, key, |value| take(key, Some(value)))?
                    .map_or_else(|| take(key, None), Ok)
            });
        }
        let recent = self.recent();
        let kept: Vec<_> = keys.iter().map(|key| recent?.get(family, key)).collect();
        let missed: Vec<_> =
            keys.iter().zip(&kept).filter_map(|(key, kept)| kept.is_none().then_some(key)).collect();
        let (db, handle) = (self.families.db(), self.families.handle(family));
        let found =
            (!missed.is_empty()).then(|| db.batched_multi_get_cf_opt(handle, missed, false, &self.options));
        let mut found = found.into_iter().flatten();
        keys.iter().zip(kept).try_for_each(|(key, kept)| {
            if let Some(row) = kept {
                return take(key, Some(row.value()));
            }
            let value = found.next().expect("each key has a result").map_err(engine_error)?;
            if let Some((recent, value)) = recent.zip(value.as_ref()) {
                recent.offer(family, key, value);
            }
            take(key, value.as_deref())
        })
    }
}

impl Source for Moment<'_> {
    type Rows<'r>
        = RocksRows<'r>
    where
        Self: 'r;

    fn table(&self, table: usize) -> &Table {
        self.tables[table].table()
    }

    fn encoded_row(&self, table: usize, key: &[u8]) -> Result<Option<EncodedRow>> {
        let table = &self.tables[table];
        self.with_value(table.rows, key, |value| {
            let value = table.current(key, value).map_err(|error| table.corrupt(key, error))?;
            Ok(EncodedRow { key: key.into(), value: value.into_owned() })
        })
    }

    #[inline]
    fn visit_row<V: Visit>(&self, table: usize, key: &[u8], visit: &mut V) -> Result<Option<V::Output>> {
        let table = &self.tables[table];
        self.with_visited::<V, _>(table.rows, key, |value| table.visit(key, value, visit))
    }

    fn visit_rows<V: Visit>(
        &self,
        at: usize,
        keys: &[KeyBuf],
        visit: &mut V,
    ) -> Result<Vec<Option<V::Output>>> {
        let (table, mut rows) = (&self.tables[at], Vec::with_capacity(keys.len()));
        self.with_values(table.rows, keys, |key, value| {
            rows.push(value.map(|value| table.visit(key, value, visit)).transpose()?);
            Ok(())
        })?;
        Ok(rows)
    }

    fn visit_unique<V: Visit>(
        &self,
        table: usize,
        index: usize,
        value: &[u8],
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        let table = &self.tables[table];
        self.with_visited::<V, _>(table.indexes[index], value, |key| {
            self.follow::<V, _>(table, key, |value| table.visit(key, value, visit))
        })
    }

    fn rows(&self) -> Result<RocksRows<'_>> {
        Ok(RocksRows { reading: None, moment: MaybeOwned::Borrowed(self) })
    }
}

/// A scan in progress.
pub struct RocksRows<'a> {
    // Declared first, so that the iterator is dropped before the snapshot that it reads.
    reading: Option<(Merged<'a>, &'a Stored, Option<IndexedRows>)>,
    moment: MaybeOwned<'a, Moment<'a>>,
}

impl<'a> From<Moment<'a>> for RocksRows<'a> {
    fn from(moment: Moment<'a>) -> Self {
        Self { reading: None, moment: MaybeOwned::Owned(moment) }
    }
}

impl Rows for RocksRows<'_> {
    fn start(&mut self, query: &Query) -> Result<()> {
        let moment = &*self.moment;
        let table = &moment.tables[query.table];
        let family = query.index.map_or(table.rows, |index| table.indexes[index]);
        let changes =
            if let MaybeOwned::Borrowed(moment) = self.moment { moment.staged.of(family) } else { None };
        self.reading = query.span.byte_range().map(|range| {
            let entries = Merged::new(
                moment.families.clone(),
                family,
                moment.hold.options(),
                changes,
                range,
                if query.reverse { Direction::Backward } else { Direction::Forward(moment.gaps) },
            );
            (entries, table, query.index.map(|_| IndexedRows::default()))
        });
        Ok(())
    }

    #[inline]
    fn next<V: Visit>(&mut self, visit: &mut V) -> Result<Option<V::Output>> {
        let Some((entries, table, indexed)) = &mut self.reading else { return Ok(None) };
        if let Some(rows) = indexed {
            return rows.next(entries, &self.moment, table, visit);
        }
        match entries.next()? {
            None => Ok(None),
            Some((key, value)) => table.visit(key, value, visit).map(Some),
        }
    }

    fn next_position(&mut self) -> Result<Option<Position>> {
        let Some((entries, _, indexed)) = &mut self.reading else { return Ok(None) };
        Ok(entries.next()?.map(|(entry, value)| {
            let key = if indexed.is_some() { value } else { entry };
            Position { entry: entry.into(), key: key.into() }
        }))
    }
}

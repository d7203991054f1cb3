//! An engine that is one of two, chosen at run time.

mod one_of;

use std::path::Path;
use std::sync::Arc;

use self::one_of::{OneOf, map_either, on_either};
use crate::backend::{EncodedRow, Engine, Op, Source, Visit};
use crate::codec::KeyBuf;
use crate::{Descriptor, Error, Options, Plan, Result, Table, TableStats};

/// One of two backends, so that a program can choose at run time and still have one store type. Open the backend's
/// own store, and pass it to [`Database::first`](crate::Database::first) or
/// [`Database::second`](crate::Database::second).
///
/// ```
/// # use schema_core::prelude::*;
/// # #[derive(Schema, Debug, PartialEq)] struct Job { #[schema(key, auto)] id: u64, tries: u32 }
/// # catalog!(App { Job });
/// use schema_cdc::{Sqlite, SqliteStore};
/// use schema_core::{Database, Either};
///
/// // With both backends, this would be `Either<Rocks, Sqlite>`.
/// type AnyStore = Database<Either<Sqlite, Sqlite>, App>;
///
/// let db = AnyStore::second(SqliteStore::in_memory()?);
/// assert_eq!(db.create(Job { id: 0, tries: 0 })?, 1);
/// # Ok::<(), schema_core::Error>(())
/// ```
pub struct Either<A, B>(OneOf<Arc<A>, Arc<B>>);

impl<A, B> Either<A, B> {
    pub(super) fn first(engine: Arc<A>) -> Self {
        Self(OneOf::First(engine))
    }

    pub(super) fn second(engine: Arc<B>) -> Self {
        Self(OneOf::Second(engine))
    }
}

fn unchosen() -> Error {
    Error::Invalid(
        "`Either` cannot tell which backend to use; open that backend's store, and pass it to `Database::first` or `Database::second`".into(),
    )
}

impl<A: Engine, B: Engine> Engine for Either<A, B> {
    type Tuning = ();
    type Snapshot<'a> = OneOf<A::Snapshot<'a>, B::Snapshot<'a>>;
    type Transaction<'a> = OneOf<A::Transaction<'a>, B::Transaction<'a>>;
    type Log = OneOf<A::Log, B::Log>;

    fn open(_: &Path, _: &[&'static Descriptor], _: &Options<()>) -> Result<Self> {
        Err(unchosen())
    }

    fn plan(_: &Path, _: &[&'static Descriptor], _: &Options<()>) -> Result<Plan> {
        Err(unchosen())
    }

    fn begin(&self) -> Result<Self::Transaction<'_>> {
        map_either!(&self.0, it => it.begin())
    }

    fn snapshot(&self) -> Result<Self::Snapshot<'_>> {
        map_either!(&self.0, it => it.snapshot())
    }

    fn log(self: &Arc<Self>) -> Result<Self::Log> {
        map_either!(&self.0, it => it.log())
    }

    fn write<'o>(&self, ops: impl ExactSizeIterator<Item = Op<'o>> + Clone) -> Result<()> {
        on_either!(&self.0, it => it.write(ops))
    }

    fn flush(&self) -> Result<()> {
        on_either!(&self.0, it => it.flush())
    }

    fn checkpoint(&self, path: &Path) -> Result<()> {
        on_either!(&self.0, it => it.checkpoint(path))
    }

    fn compact(&self) -> Result<()> {
        on_either!(&self.0, it => it.compact())
    }

    fn stats(&self, table: usize) -> Result<TableStats> {
        on_either!(&self.0, it => it.stats(table))
    }

    fn drop_retired(&self, name: &str) -> Result<bool> {
        on_either!(&self.0, it => it.drop_retired(name))
    }
}

impl<A: Engine, B: Engine> Source for Either<A, B> {
    type Rows<'a> = OneOf<A::Rows<'a>, B::Rows<'a>>;

    fn table(&self, table: usize) -> &Table {
        on_either!(&self.0, it => it.table(table))
    }

    fn encoded_row(&self, table: usize, key: &[u8]) -> Result<Option<EncodedRow>> {
        on_either!(&self.0, it => it.encoded_row(table, key))
    }

    fn visit_row<V: Visit>(&self, table: usize, key: &[u8], visit: &mut V) -> Result<Option<V::Output>> {
        on_either!(&self.0, it => it.visit_row(table, key, visit))
    }

    fn visit_rows<V: Visit>(
        &self,
        table: usize,
        keys: &[KeyBuf],
        visit: &mut V,
    ) -> Result<Vec<Option<V::Output>>> {
        on_either!(&self.0, it => it.visit_rows(table, keys, visit))
    }

    fn visit_unique<V: Visit>(
        &self,
        table: usize,
        index: usize,
        value: &[u8],
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        on_either!(&self.0, it => it.visit_unique(table, index, value, visit))
    }

    fn rows(&self) -> Result<Self::Rows<'_>> {
        map_either!(&self.0, it => it.rows())
    }
}

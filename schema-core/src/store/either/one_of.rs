//! A snapshot, a transaction, a scan or a log of either of two engines.

use std::path::Path;
use std::sync::Arc;

use crate::backend::{EncodedRow, Op, Position, Query, Rows, Source, Visit, Writes};
use crate::changes::{Anchor, Bookmark, Chunk, Coverage, Identity, Layout, Log, Page, Resume, Watchers};
use crate::codec::KeyBuf;
use crate::{Result, Table};

/// Hands every call, also one that has a default, to the value that it holds.
pub enum OneOf<A, B> {
    First(A),
    Second(B),
}

macro_rules! on_either {
    ($either:expr, $it:ident => $call:expr) => {
        match $either {
            OneOf::First($it) => $call,
            OneOf::Second($it) => $call,
        }
    };
}

/// As `on_either`, for a call whose result has a type of the engine's own.
macro_rules! map_either {
    ($either:expr, $it:ident => $call:expr) => {
        match $either {
            OneOf::First($it) => $call.map(OneOf::First),
            OneOf::Second($it) => $call.map(OneOf::Second),
        }
    };
}

pub(super) use {map_either, on_either};

impl<A: Source, B: Source> Source for OneOf<A, B> {
    type Rows<'a>
        = OneOf<A::Rows<'a>, B::Rows<'a>>
    where
        Self: 'a;

    fn table(&self, table: usize) -> &Table {
        on_either!(self, it => it.table(table))
    }

    fn encoded_row(&self, table: usize, key: &[u8]) -> Result<Option<EncodedRow>> {
        on_either!(self, it => it.encoded_row(table, key))
    }

    fn visit_row<V: Visit>(&self, table: usize, key: &[u8], visit: &mut V) -> Result<Option<V::Output>> {
        on_either!(self, it => it.visit_row(table, key, visit))
    }

    fn visit_rows<V: Visit>(
        &self,
        table: usize,
        keys: &[KeyBuf],
        visit: &mut V,
    ) -> Result<Vec<Option<V::Output>>> {
        on_either!(self, it => it.visit_rows(table, keys, visit))
    }

    fn visit_unique<V: Visit>(
        &self,
        table: usize,
        index: usize,
        value: &[u8],
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        on_either!(self, it => it.visit_unique(table, index, value, visit))
    }

    fn rows(&self) -> Result<Self::Rows<'_>> {
        map_either!(self, it => it.rows())
    }
}

impl<A: Rows, B: Rows> Rows for OneOf<A, B> {
    fn start(&mut self, query: &Query) -> Result<()> {
        on_either!(self, it => it.start(query))
    }

    fn next<V: Visit>(&mut self, visit: &mut V) -> Result<Option<V::Output>> {
        on_either!(self, it => it.next(visit))
    }

    fn next_position(&mut self) -> Result<Option<Position>> {
        on_either!(self, it => it.next_position())
    }
}

impl<A: Writes, B: Writes> Writes for OneOf<A, B> {
    fn apply(&mut self, op: Op<'_>) -> Result<()> {
        on_either!(self, it => it.apply(op))
    }

    fn savepoint(&mut self) -> Result<()> {
        on_either!(self, it => it.savepoint())
    }

    fn roll_back(&mut self) -> Result<()> {
        on_either!(self, it => it.roll_back())
    }

    fn release(&mut self) -> Result<()> {
        on_either!(self, it => it.release())
    }

    fn counter(&self, table: usize) -> Result<u64> {
        on_either!(self, it => it.counter(table))
    }

    fn set_counter(&mut self, table: usize, last: u64) -> Result<()> {
        on_either!(self, it => it.set_counter(table, last))
    }

    fn commit(self) -> Result<()> {
        on_either!(self, it => it.commit())
    }
}

#[warn(clippy::missing_trait_methods)]
impl<A: Log, B: Log> Log for OneOf<A, B> {
    fn head(&mut self) -> Result<Anchor> {
        on_either!(self, it => it.head())
    }

    fn oldest(&mut self) -> Result<Anchor> {
        on_either!(self, it => it.oldest())
    }

    fn read(&mut self, after: Anchor, through: u64, limit: usize) -> Result<Option<Page>> {
        on_either!(self, it => it.read(after, through, limit))
    }

    fn tables(&mut self) -> Result<Vec<Arc<Layout>>> {
        on_either!(self, it => it.tables())
    }

    fn chunk(&mut self, table: &str, resume: Option<&Resume>, limit: usize) -> Result<Option<Chunk>> {
        on_either!(self, it => it.chunk(table, resume, limit))
    }

    fn resnapshot(&mut self, tables: &[String]) -> Result<()> {
        on_either!(self, it => it.resnapshot(tables))
    }

    fn cursors(&mut self) -> Result<Vec<(String, Bookmark)>> {
        on_either!(self, it => it.cursors())
    }

    fn save_cursor(&mut self, name: &str, bookmark: Option<&Bookmark>) -> Result<()> {
        on_either!(self, it => it.save_cursor(name, bookmark))
    }

    fn truncate(&mut self, position: u64) -> Result<()> {
        on_either!(self, it => it.truncate(position))
    }

    fn truncate_briefly(&mut self, position: u64) -> Result<u64> {
        on_either!(self, it => it.truncate_briefly(position))
    }

    fn wait(&mut self, position: u64, timeout: std::time::Duration) -> Result<()> {
        on_either!(self, it => it.wait(position, timeout))
    }

    fn coverage(&mut self) -> Result<Coverage> {
        on_either!(self, it => it.coverage())
    }

    fn identity(&mut self) -> Result<Identity> {
        on_either!(self, it => it.identity())
    }

    fn path(&self) -> Option<&Path> {
        on_either!(self, it => it.path())
    }

    fn watchers(&self) -> Option<&Watchers> {
        on_either!(self, it => it.watchers())
    }

    fn holds(&mut self, anchor: Anchor) -> Result<bool> {
        on_either!(self, it => it.holds(anchor))
    }

    fn live_cursors(&mut self) -> Result<Vec<(String, Bookmark)>> {
        on_either!(self, it => it.live_cursors())
    }

    fn forget_cursor(&mut self, name: &str) -> Result<()> {
        on_either!(self, it => it.forget_cursor(name))
    }

    fn slowest(&mut self) -> Result<u64> {
        on_either!(self, it => it.slowest())
    }

    fn prune(&mut self) -> Result<()> {
        on_either!(self, it => it.prune())
    }
}

//! The calls that save a user from writing a counter, a queue, paging, an index or expiry, and the same by hand.

pub mod by_hand_rocks;
pub mod by_hand_sqlite;
pub mod typed;

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use schema_workload::Fields;

/// The rows that the hand-written code writes in one commit of a load.
const BATCH_ROWS: usize = 4096;

/// The rows that [`Calls::after`] reads.
const PAGE_ROWS: usize = 20;

/// Each of these tables has the five [`Fields`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// Its key is the name.
    Named,
    /// A row is found by each of its [`tags`].
    Tagged,
    /// A row's score is the second at which it expires.
    Expiring,
}

fn tags(team: u32, score: i64) -> [i64; 2] {
    [team.into(), -1 - score.rem_euclid(1000)]
}

/// Writes are not synced, so that what a call adds is plain to see. Reads return a checksum.
pub trait Calls {
    fn open(path: &Path) -> Result<Self>
    where
        Self: Sized;
    /// Finishes the work that filling the tables left to do in the background.
    fn settle(&self) -> Result<()>;
    fn load(&self, kind: Kind, rows: Vec<Fields>) -> Result<()>;
    fn put(&self, kind: Kind, row: Fields) -> Result<()>;

    /// Adds a row to the queue, under a key that was never used, and returns the key.
    fn create(&self, row: Fields) -> Result<u64>;
    fn pop_first(&self) -> Result<u64>;

    /// Adds one to the score of a plain row.
    fn update(&self, id: u64) -> Result<bool>;
    fn update_or(&self, row: Fields) -> Result<()>;
    fn after(&self, row: Fields) -> Result<u64>;
    fn count(&self, ids: Range<u64>) -> Result<u64>;
    fn count_keys(&self, ids: Range<u64>) -> Result<u64> {
        self.count(ids)
    }

    /// The stem is ASCII, and not empty.
    fn starts_with(&self, stem: &str) -> Result<u64>;
    fn with_tag(&self, tag: i64) -> Result<u64>;

    fn set_clock(&self, second: i64);
    fn get_live(&self, id: u64) -> Result<u64>;
    fn purge(&self) -> Result<u64>;
}

/// The first text that is above all that starts with `stem`.
fn past(stem: &str) -> String {
    let mut end = stem.to_owned();
    let last = end.pop().expect("the stem is not empty");
    end.extend((last..).nth(1));
    end
}

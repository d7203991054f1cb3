//! The calls that a contestant offers.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::{Fields, Setup, fold};

/// How a range is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Read {
    /// Owned rows.
    Rows,
    /// Owned rows, from the end.
    Reversed,
    /// Borrowed rows.
    Views,
    /// The keys, which are their own digests.
    Keys,
}

/// What is known of the rows being written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Write {
    /// Nothing: each replaces any row with its key.
    Put,
    /// They are new, and an existing key is an error.
    Insert,
    /// They exist.
    Update,
}

/// One table in one library. Reads return a row's [`digest`](crate::digest), or several joined with
/// [`fold`]; a missing row counts as 0. Each write is one commit.
#[allow(missing_docs, reason = "most are named after the store's call")]
pub trait Subject: Sized + Sync {
    /// The row as this library's users would declare it.
    type Row: Send;

    fn open(setup: &Setup) -> Result<Self>;
    fn row(fields: Fields) -> Self::Row;
    fn get(&self, id: u64) -> Result<u64>;
    /// A library that takes rows by value may drain them.
    fn write(&self, how: Write, rows: &mut Vec<Self::Row>) -> Result<()>;

    /// Runs once the table is filled, so that no work is left in the background and capture can start.
    fn settle(&mut self, _setup: &Setup) -> Result<()> {
        Ok(())
    }

    /// If changes are logged, reads and prunes them all, and returns the key of each.
    fn drain_log(&self) -> Result<Option<Vec<u64>>> {
        Ok(None)
    }

    fn multi_get(&self, ids: &[u64]) -> Result<u64> {
        ids.iter().try_fold(0, |sum, id| Ok(fold(sum, self.get(*id)?)))
    }
    fn view(&self, _id: u64) -> Result<u64> {
        unsupported()
    }
    fn contains(&self, _id: u64) -> Result<bool> {
        unsupported()
    }
    fn snapshot_get(&self, _ids: &[u64]) -> Result<u64> {
        unsupported()
    }
    fn scan(&self, _how: Read, _ids: Range<u64>) -> Result<u64> {
        unsupported()
    }
    fn latest_at_or_before(&self, _id: u64) -> Result<u64> {
        unsupported()
    }
    fn find(&self, _name: &str) -> Result<u64> {
        unsupported()
    }
    fn of_team(&self, _team: u32) -> Result<u64> {
        unsupported()
    }
    fn of_teams(&self, _teams: Range<u32>) -> Result<u64> {
        unsupported()
    }
    fn delete(&self, _ids: &[u64]) -> Result<()> {
        unsupported()
    }
    fn delete_range(&self, _ids: Range<u64>) -> Result<()> {
        unsupported()
    }
    /// Adds one to each row's score, in a serializable transaction.
    fn raise_scores(&self, _ids: &[u64]) -> Result<()> {
        unsupported()
    }
    fn flush(&self) -> Result<()> {
        unsupported()
    }
    fn checkpoint(&self, _path: &Path) -> Result<()> {
        unsupported()
    }
    fn compact(&self) -> Result<()> {
        unsupported()
    }
    /// The table's rows and bytes.
    fn stats(&self) -> Result<(u64, u64)> {
        unsupported()
    }
}

fn unsupported<T>() -> Result<T> {
    bail!("this contestant lacks the call")
}

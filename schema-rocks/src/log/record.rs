//! What the log's column family holds, under big-endian positions.

#![allow(clippy::ref_option_ref, reason = "in the code that serde derives")]

use schema_core::Result;
use schema_core::changes::now_ms;
use serde::{Deserialize, Serialize};

use crate::stored::Stored;

#[derive(Serialize, Deserialize)]
pub(crate) enum Record<'a> {
    /// The first record, so that the log is never empty. The random number tells this log from any other.
    Start {
        nonce: u64,
    },
    Resnapshot {
        nonce: u64,
        table: &'a str,
    },
    Change {
        /// The hash of the descriptor that decodes the rest.
        table: [u8; 8],
        time_ms: i64,
        #[serde(with = "serde_bytes")]
        key: &'a [u8],
        /// Empty if the row was corrupt.
        #[serde(with = "serde_bytes")]
        before: Option<&'a [u8]>,
        #[serde(with = "serde_bytes")]
        after: Option<&'a [u8]>,
    },
}

impl Record<'_> {
    pub(crate) fn start() -> Vec<u8> {
        Record::Start { nonce: fastrand::u64(..) }.encode(0)
    }

    pub(crate) fn resnapshot(table: &str) -> Vec<u8> {
        Record::Resnapshot { nonce: fastrand::u64(..), table }.encode(table.len())
    }

    /// The record of a write, if the table is captured.
    pub(crate) fn change(
        table: &Stored,
        key: &[u8],
        before: Option<&[u8]>,
        after: Option<&[u8]>,
    ) -> Result<Option<Vec<u8>>> {
        if !table.table().cdc {
            return Ok(None);
        }
        let before = before.map(|value| table.loggable(key, value).unwrap_or_default());
        let after = after
            .map(|value| table.loggable(key, value))
            .transpose()
            .map_err(|error| table.corrupt(key, error))?;
        let size = key.len() + before.iter().chain(&after).map(|value| value.len()).sum::<usize>();
        let record = Record::Change {
            table: table.id,
            time_ms: now_ms(),
            key,
            before: before.as_deref(),
            after: after.as_deref(),
        };
        Ok(Some(record.encode(size)))
    }

    fn encode(&self, payload: usize) -> Vec<u8> {
        postcard::to_extend(self, Vec::with_capacity(payload + 32)).expect("a record always fits a vector")
    }
}

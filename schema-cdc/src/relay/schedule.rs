//! When a node's next audit is due.

use std::time::Duration;

use schema_core::changes::now_ms;
use serde::{Deserialize, Serialize};

/// How far a node's audits have come. It is part of the mark, so it outlasts an agent, even a read-only one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// When the last audit ended, in milliseconds since 1970 by the node's clock.
    ended_ms: Option<i64>,
    /// The last table that an unfinished audit compared. They are taken in the order of their names.
    after: Option<String>,
}

impl Schedule {
    /// Puts a node's first audit at a random time in the second half of `interval`, to spread a fleet's out.
    pub(super) fn start(&mut self, interval: Duration) {
        let half = i64::try_from(interval.as_millis() / 2).unwrap_or(i64::MAX);
        self.ended_ms.get_or_insert_with(|| now_ms().saturating_sub(fastrand::i64(0..=half)));
    }

    /// A time in the future counts too, or a clock that was once wrong could put audits off for years.
    pub(super) fn is_due(&self, interval: Duration) -> bool {
        self.after.is_some()
            || self.ended_ms.is_some_and(|ended| Duration::from_millis(now_ms().abs_diff(ended)) >= interval)
    }

    /// Whether the audit that is due has yet to compare this table.
    pub(super) fn awaits(&self, table: &str) -> bool {
        self.after.as_deref().is_none_or(|after| after < table)
    }

    pub(super) fn compared(&mut self, table: &str) {
        self.after = Some(table.to_owned());
    }

    pub(super) fn end(&mut self) {
        *self = Self { ended_ms: Some(now_ms()), after: None };
    }
}

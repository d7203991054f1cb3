//! When a node's next audit is due, and of which tables.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Tables that could not be compared are tried again this many times in each interval.
const RETRIES: u32 = 10;

/// How far a node's audits have come. It is part of the mark, so it outlasts an agent, even a read-only one.
///
/// Times are in milliseconds since 1970, by the node's clock.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// When the last audit of all tables ended.
    ended_ms: Option<i64>,
    /// The last table that an unfinished one compared. They are taken in the order of their names.
    after: Option<String>,
    /// The tables of which too little could be compared.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    unproven: BTreeSet<String>,
    /// When those were last tried again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retried_ms: Option<i64>,
}

/// Which tables an audit compares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    All,
    Unproven,
}

impl Schedule {
    /// Puts a node's first audit one interval after `start_ms`.
    pub(crate) fn start(&mut self, start_ms: i64) {
        self.ended_ms.get_or_insert(start_ms);
    }

    /// The audit that is due, if any.
    pub(crate) fn due(&self, interval: Duration, now_ms: i64) -> Option<Scope> {
        // A time in the future counts too, or a clock that was once wrong could put audits off for years.
        let since = |time_ms: i64| Duration::from_millis(now_ms.abs_diff(time_ms));
        let ended_ms = self.ended_ms?;
        if self.after.is_some() || since(ended_ms) >= interval {
            return Some(Scope::All);
        }
        let is_time = since(self.retried_ms.unwrap_or(ended_ms)) >= interval / RETRIES;
        (is_time && !self.unproven.is_empty()).then_some(Scope::Unproven)
    }

    /// Whether that audit has yet to compare this table.
    pub(crate) fn awaits(&self, scope: Scope, table: &str) -> bool {
        match scope {
            Scope::All => self.after.as_deref().is_none_or(|after| after < table),
            Scope::Unproven => self.unproven.contains(table),
        }
    }

    pub(crate) fn compared(&mut self, scope: Scope, table: &str, is_proven: bool) {
        if scope == Scope::All {
            if self.after.is_none() {
                self.unproven.clear();
            }
            self.after = Some(table.to_owned());
        }
        if is_proven {
            self.unproven.remove(table);
        } else {
            self.unproven.insert(table.to_owned());
        }
    }

    pub(crate) fn end(&mut self, scope: Scope, now_ms: i64) {
        match scope {
            Scope::All => (self.ended_ms, self.after, self.retried_ms) = (Some(now_ms), None, None),
            Scope::Unproven => self.retried_ms = Some(now_ms),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_secs(1);

    #[test]
    fn a_table_that_was_hardly_compared_is_tried_again_alone_until_it_is() {
        let mut schedule = Schedule::default();
        schedule.start(0);
        assert_eq!([999, 1000].map(|now| schedule.due(INTERVAL, now)), [None, Some(Scope::All)]);
        schedule.compared(Scope::All, "busy", false);
        schedule.compared(Scope::All, "calm", true);
        schedule.end(Scope::All, 1000);
        assert_eq!([1099, 1100].map(|now| schedule.due(INTERVAL, now)), [None, Some(Scope::Unproven)]);
        assert_eq!(["busy", "calm"].map(|table| schedule.awaits(Scope::Unproven, table)), [true, false]);
        schedule.compared(Scope::Unproven, "busy", true);
        schedule.end(Scope::Unproven, 1100);
        assert_eq!([1999, 2000].map(|now| schedule.due(INTERVAL, now)), [None, Some(Scope::All)]);
    }
}

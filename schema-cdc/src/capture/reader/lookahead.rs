//! An index of the records past a page, kept between reads so that each is indexed once.

use std::collections::BTreeMap;

use rusqlite::Connection;
use schema_core::Result;
use schema_core::changes::Anchor;

use crate::capture::triggers::outbox::{self, Images, Kind, Record, Touch};

/// How many outbox rows past a page are searched for the fate of a row that is now absent. If it was deleted
/// later than that, its delete is reported early; the table that a replay ends with is the same.
const WINDOW: u64 = 32_768;

#[derive(Default)]
pub(super) struct Lookahead {
    /// By the row's hash, then by position.
    touches: BTreeMap<(u64, u64), Touch>,
    /// The size at which the touches that the reader has passed are next removed.
    sweep_at: usize,
    /// Every record after `from` is indexed up to `near`, and every update up to `far`.
    from: u64,
    near: Anchor,
    far: Anchor,
}

impl Lookahead {
    /// Indexes the window after `last`, and beyond it the updates of the statement that wrote `last`: however
    /// far away, one of them may be nested in a write that goes on to replace its row.
    pub(super) fn cover(&mut self, connection: &Connection, images: &Images, last: &Record) -> Result<()> {
        let is_in_log = outbox::anchor_at(connection, self.far.position)? == Some(self.far);
        if last.position < self.from || !is_in_log {
            *self = Self::default();
        }
        self.from = last.position;
        if self.touches.len() > self.sweep_at {
            self.touches.retain(|(_, position), _| *position > last.position);
            self.sweep_at = 2 * self.touches.len();
        }
        let mut index = |after: u64, only: Option<Kind>, goes_on: &dyn Fn(&Record) -> bool| {
            let mut reached = after;
            outbox::read(connection, images, after, |record| {
                if !goes_on(&record) {
                    return false;
                }
                reached = record.position;
                if record.kind != Kind::Marker && only.is_none_or(|kind| kind == record.kind) {
                    self.touches.insert((record.row_hash(images), reached), record.touch(images));
                }
                true
            })?;
            outbox::anchor_at(connection, reached).map(Option::unwrap_or_default)
        };
        let in_window = |record: &Record| record.position <= last.position + WINDOW;
        self.near = index(self.near.position.max(last.position), None, &in_window)?;
        let in_statement = |record: &Record| record.time_ms == last.time_ms;
        self.far = index(self.far.position.max(self.near.position), Some(Kind::Update), &in_statement)?;
        Ok(())
    }

    /// What happens to the row with this hash after the covered record, in order.
    pub(super) fn of(&self, row: u64) -> impl Iterator<Item = &Touch> {
        self.touches.range((row, self.from + 1)..=(row, u64::MAX)).map(|(_, touch)| touch)
    }
}

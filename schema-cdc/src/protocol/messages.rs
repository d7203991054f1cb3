//! Fitting a frame into broker messages.

use std::sync::Arc;

use schema_core::Cell;
use schema_core::changes::Change;
use serde::{Deserialize, Serialize};

use super::wire::{MAX_GROWTH, name_bytes};
use super::{Frame, Mark, Serial};

/// About the memory that one message's changes take. A delivery is several, confirmed together.
const MESSAGE_BYTES: usize = 1 << 20;
/// How much of each cell of a key is reported, if even the key is too large.
const KEY_CELL_BYTES: usize = 200;

/// A mark as a broker keeps it, with how far the numbers of its epoch's messages have come.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NumberedMark {
    /// The mark.
    #[serde(flatten)]
    pub mark: Mark,
    /// The messages below this number have everything before the mark's `resume`.
    confirmed: u64,
    /// Those below this may have been sent, so no other content can have their numbers.
    numbered: u64,
    /// What `confirmed` becomes once the broker has the messages that came with this mark.
    #[serde(skip)]
    confirms: u64,
}

impl NumberedMark {
    /// The mark that follows `last`, and `frame` as messages of at most `limit` bytes. The first stands in for the
    /// unconfirmed ones, whose content is being sent again.
    pub fn after(
        last: Option<&Self>,
        mark: &Mark,
        frame: Option<Frame>,
        limit: usize,
    ) -> (Self, Vec<Vec<u8>>) {
        let last = last.filter(|last| last.mark.epoch == mark.epoch);
        let (confirmed, numbered) = last.map_or_default(|last| (last.confirmed, last.numbered));
        let mut next = Self { mark: mark.clone(), confirmed, numbered, confirms: confirmed };
        let messages = match frame {
            None => Vec::new(),
            // It comes from a database that has no part in the epoch.
            Some(frame) if frame.hold.is_some() => vec![frame.encode()],
            Some(frame) => {
                let mut serial = Serial { covers: confirmed..numbered + 1, confirmed };
                let messages = encode(frame, limit, &mut serial);
                next.numbered = serial.covers.start;
                next.confirms = next.numbered;
                messages
            }
        };
        (next, messages)
    }

    /// Notes that the broker has the messages that came with this mark.
    pub fn confirm(&mut self) {
        self.confirmed = self.confirmed.max(self.confirms);
    }
}

/// The frame as messages of at most `limit` bytes, unless a description of tables alone is larger.
/// `next` is the serial of the first, and is moved on past the last.
fn encode(frame: Frame, limit: usize, next: &mut Serial) -> Vec<Vec<u8>> {
    // A decoder counts a table's names for each of its changes.
    let runs = frame.changes.chunk_by(|a, b| Arc::ptr_eq(&a.layout, &b.layout));
    let most_changes = MAX_GROWTH / 2 / runs.map(|run| name_bytes(&run[0].layout)).max().unwrap_or(1);
    let bytes = MESSAGE_BYTES.min(limit).min(most_changes.saturating_mul(size_of::<Change>()));
    let mut messages = Vec::new();
    frame.split(bytes).into_iter().for_each(|part| fit(part, limit, next, &mut messages));
    messages
}

fn fit(mut frame: Frame, limit: usize, next: &mut Serial, messages: &mut Vec<Vec<u8>>) {
    frame.serial = Some(next.clone());
    let mut bytes = frame.encode();
    // A row gives nothing up until it is alone in its message.
    let count = frame.changes.len();
    if bytes.len() > limit && count + usize::from(frame.tables.is_some()) > 1 {
        let first = frame.changes.drain(..count.div_ceil(2)).collect();
        fit(Frame { changes: first, ..frame.empty_like() }, limit, next, messages);
        return fit(frame, limit, next, messages);
    }
    for shrink in [drop_before, report_by_key, report_by_start_of_key] {
        if bytes.len() > limit {
            shrink(&mut frame);
            bytes = frame.encode();
        }
    }
    messages.push(bytes);
    next.covers = next.covers.end..next.covers.end + 1;
}

/// A sink needs no before image, but for the key of a delete.
fn drop_before(frame: &mut Frame) {
    for Change { before, after, layout, .. } in &mut frame.changes {
        before.take_if(|_| after.is_some());
        if let Some(cells) = before {
            keep_only(&layout.key, cells);
        }
    }
}

fn report_by_key(frame: &mut Frame) {
    frame.oversized.append(&mut frame.changes);
    for Change { after, layout, .. } in &mut frame.oversized {
        if let Some(cells) = after {
            keep_only(&layout.key, cells);
        }
    }
}

fn report_by_start_of_key(frame: &mut Frame) {
    for Change { before, after, .. } in &mut frame.oversized {
        for cell in before.iter_mut().chain(after).flatten() {
            if let Cell::Text(bytes) | Cell::Blob(bytes) = cell {
                bytes.truncate(KEY_CELL_BYTES);
            }
        }
    }
}

fn keep_only(key: &[usize], cells: &mut [Cell]) {
    for (_, cell) in cells.iter_mut().enumerate().filter(|(at, _)| !key.contains(at)) {
        *cell = Cell::Null;
    }
}

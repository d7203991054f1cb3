//! Frames as bytes: `SCDC`, a format version, a checksum, then postcard values one after another.

use std::collections::HashSet;
use std::sync::Arc;

use schema_core::Cell;
use schema_core::changes::{Change, Layout, Op, Unshipped};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::frame::check_node;
use super::{Floor, Frame, History, Hold, Progress, Question, Serial};

const MAGIC: &[u8] = b"SCDC";
/// Format 1 is this one without the last four parts.
const FORMAT_VERSION: u8 = 2;
const HEADER_BYTES: usize = 13;
/// The most that any part but a row's cells may take.
const MAX_PART_BYTES: usize = 1 << 20;
/// The most memory that a decoded frame may take beyond its own bytes. A `NULL` grows from 1 byte to 32.
pub(super) const MAX_GROWTH: usize = 64 << 20;

/// What a table counts for. A sink makes a table of each, so a frame must not have too many.
const LAYOUT_BYTES: usize = 2 << 10;

#[derive(Serialize, Deserialize)]
enum Part {
    /// Always the first.
    Sender {
        node: String,
        epoch: u64,
    },
    /// Takes the next number, by which later parts name it.
    Layout(Arc<Layout>),
    /// Followed by the cells before, if `has_before`, and those after, unless it is a delete.
    Change {
        layout: usize,
        op: Op,
        position: u64,
        time_ms: i64,
        rowid: Option<i64>,
        has_before: bool,
        is_oversized: bool,
    },
    Floor(Floor),
    Tables(Vec<usize>),
    Progress(Progress),
    Question(Question),
    Serial(Serial),
    History(History),
    Hold(Hold),
    Unshipped(Unshipped),
    LeavesNoRows,
}

struct Writer<'f> {
    bytes: Vec<u8>,
    layouts: Vec<&'f Arc<Layout>>,
}

impl<'f> Writer<'f> {
    fn put(&mut self, value: &impl Serialize) {
        postcard::to_io(value, &mut self.bytes).expect("a frame always fits a vector");
    }

    fn layout(&mut self, layout: &'f Arc<Layout>) -> usize {
        let same = self.layouts.iter().position(|known| Arc::ptr_eq(known, layout));
        same.or_else(|| self.layouts.iter().position(|known| *known == layout)).unwrap_or_else(|| {
            self.put(&Part::Layout(layout.clone()));
            self.layouts.push(layout);
            self.layouts.len() - 1
        })
    }

    fn change(&mut self, change: &'f Change, is_oversized: bool) {
        let (layout, &Change { op, position, time_ms, rowid, .. }) = (self.layout(&change.layout), change);
        self.put(&Part::Change {
            layout,
            op,
            position,
            time_ms,
            rowid,
            has_before: change.before.is_some(),
            is_oversized,
        });
        change.before.iter().chain(&change.after).flatten().for_each(|cell| self.put(cell));
    }
}

impl Frame {
    /// The frame as bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut to = Writer { bytes: [MAGIC, &[FORMAT_VERSION], &[0; 8]].concat(), layouts: Vec::new() };
        to.bytes.reserve(self.changes.iter().map(Change::size).sum());
        to.put(&Part::Sender { node: self.node.clone(), epoch: self.epoch });
        self.changes.iter().for_each(|change| to.change(change, false));
        self.oversized.iter().for_each(|change| to.change(change, true));
        if let Some(tables) = &self.tables {
            let numbers = tables.iter().map(|layout| to.layout(layout)).collect();
            to.put(&Part::Tables(numbers));
        }
        let rest = self.floors.iter().cloned().map(Part::Floor);
        rest.chain(self.progress.map(Part::Progress))
            .chain(self.question.clone().map(Part::Question))
            .chain(self.serial.clone().map(Part::Serial))
            .chain(self.history.clone().map(Part::History))
            .chain(self.hold.map(Part::Hold))
            .chain(self.unshipped.iter().cloned().map(Part::Unshipped))
            .chain(self.leaves_no_rows.then_some(Part::LeavesNoRows))
            .for_each(|part| to.put(&part));
        let checksum = xxh3_64(&to.bytes[HEADER_BYTES..]);
        to.bytes[HEADER_BYTES - 8..HEADER_BYTES].copy_from_slice(&checksum.to_be_bytes());
        to.bytes
    }

    /// Reads what [`Frame::encode`] wrote, or says what is wrong with the bytes.
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        let Some(([version, checksum @ ..], body)) =
            bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk::<9>)
        else {
            return Err("it is not a frame".into());
        };
        if !(1..=FORMAT_VERSION).contains(version) {
            return Err(format!(
                "it has frame format {version}, and this release knows {FORMAT_VERSION}; upgrade, then replay it"
            ));
        }
        if *checksum != xxh3_64(body).to_be_bytes() {
            return Err("its checksum is wrong: it was cut short or corrupted".into());
        }
        Reader { rest: body, layouts: Vec::new(), room: MAX_GROWTH }
            .frame()
            .map_err(|why| format!("it is malformed: {why}"))
    }
}

struct Reader<'b> {
    rest: &'b [u8],
    /// Each with the bytes of its names.
    layouts: Vec<(Arc<Layout>, usize)>,
    room: usize,
}

impl Reader<'_> {
    fn frame(mut self) -> Result<Frame, String> {
        let Part::Sender { node, epoch } = self.part()? else { return Err("it names no sender".into()) };
        check_node(&node).map_err(|failure| failure.to_string())?;
        let mut frame = Frame { node, epoch: in_range(epoch)?, ..Frame::default() };
        while !self.rest.is_empty() {
            match self.part()? {
                Part::Sender { .. } => return Err("it names two senders".into()),
                Part::Layout(layout) => {
                    self.spend(LAYOUT_BYTES + 64 * (layout.columns.len() + layout.key.len()))?;
                    let bytes = name_bytes(&layout);
                    self.layouts.push((checked(layout)?, bytes));
                }
                Part::Change { layout, op, position, time_ms, rowid, has_before, is_oversized } => {
                    if op == Op::Delete && !has_before {
                        return Err("a delete names no row".into());
                    }
                    let layout = self.layout(layout)?;
                    let before = has_before.then(|| self.cells(&layout)).transpose()?;
                    let after = (op != Op::Delete).then(|| self.cells(&layout)).transpose()?;
                    let change =
                        Change { position: in_range(position)?, time_ms, op, layout, before, after, rowid };
                    if is_oversized { &mut frame.oversized } else { &mut frame.changes }.push(change);
                }
                Part::Floor(floor) => frame.floors.push(Floor { begin: in_range(floor.begin)?, ..floor }),
                Part::Tables(numbers) => {
                    frame.tables =
                        Some(numbers.into_iter().map(|at| self.layout(at)).collect::<Result<_, _>>()?);
                }
                Part::Progress(progress) => frame.progress = Some(progress),
                Part::Question(question) => frame.question = Some(question),
                Part::Serial(serial) => frame.serial = Some(serial),
                Part::History(history) => frame.history = Some(history),
                Part::Hold(hold) => frame.hold = Some(hold),
                Part::Unshipped(name) => frame.unshipped.push(name),
                Part::LeavesNoRows => frame.leaves_no_rows = true,
            }
        }
        Ok(frame)
    }

    fn part(&mut self) -> Result<Part, String> {
        self.spend(size_of::<Change>())?;
        let window = &self.rest[..self.rest.len().min(MAX_PART_BYTES)];
        let (part, left) = postcard::take_from_bytes(window).map_err(|error| error.to_string())?;
        self.rest = &self.rest[window.len() - left.len()..];
        Ok(part)
    }

    fn cells(&mut self, layout: &Layout) -> Result<Vec<Cell>, String> {
        self.spend(size_of::<Cell>() * layout.columns.len())?;
        let mut cells = Vec::with_capacity(layout.columns.len());
        for _ in &layout.columns {
            let (cell, rest) = postcard::take_from_bytes(self.rest).map_err(|error| error.to_string())?;
            cells.push(cell);
            self.rest = rest;
        }
        Ok(cells)
    }

    /// Each use is paid for, since a dead letter or a node's record writes the names out again.
    fn layout(&mut self, number: usize) -> Result<Arc<Layout>, String> {
        let (layout, bytes) =
            self.layouts.get(number).cloned().ok_or("it names a table that it does not describe")?;
        self.spend(bytes).map(|()| layout)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.room = self.room.checked_sub(bytes).ok_or("it would take too much memory")?;
        Ok(())
    }
}

/// What one use of a table counts for.
pub(super) fn name_bytes(layout: &Layout) -> usize {
    size_of::<usize>()
        + layout.table.len()
        + layout.columns.iter().map(|column| 1 + column.name.len()).sum::<usize>()
}

/// Sinks keep these as signed integers, and a later epoch must still fit.
fn in_range(number: u64) -> Result<u64, String> {
    if number < 1 << 62 { Ok(number) } else { Err("a position is out of range".into()) }
}

/// Refuses what no SQLite table could be, since a sink would fail on it for ever.
fn checked(layout: Arc<Layout>) -> Result<Arc<Layout>, String> {
    let (mut names, mut keys) = (HashSet::new(), HashSet::new());
    let is_sound = !layout.table.contains('\0')
        && layout.key.iter().all(|at| *at < layout.columns.len() && keys.insert(*at))
        && layout
            .columns
            .iter()
            .all(|column| !column.name.contains('\0') && names.insert(column.name.to_ascii_lowercase()));
    if is_sound { Ok(layout) } else { Err("a table's description is impossible".into()) }
}

#[cfg(test)]
mod tests {
    use schema_core::changes::Absence;

    use super::*;
    use crate::Reason;
    use crate::protocol::Position;

    fn frame() -> Frame {
        Frame {
            history: Some(History::new(1, Some(7), [(2, Position::default())], Vec::new())),
            floors: vec![Floor { table: None, begin: 3 }],
            leaves_no_rows: true,
            unshipped: vec![Unshipped { table: "t".into(), column: None, state: Absence::Missing }],
            hold: Some(Hold {
                reason: Reason::Emptied,
                since_ms: 4,
                history: 1,
                database: None,
                reached: None,
                last_sent_ms: None,
            }),
            ..Frame::new("edge", 5)
        }
    }

    #[test]
    fn a_frame_reads_back_equal_and_no_start_of_it_reads_at_all() {
        let bytes = frame().encode();
        assert_eq!(Frame::decode(&bytes), Ok(frame()));
        assert_eq!((0..bytes.len()).find(|len| Frame::decode(&bytes[..*len]).is_ok()), None);
    }
}

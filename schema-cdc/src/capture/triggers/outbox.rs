//! The outbox table: its format, and reading it.
//!
//! Values are copied into untyped columns, so they keep their class and bytes, and nothing can fail the
//! application's write. A record wider than a row starts in rows with no tag and ends in the tagged one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::{Connection, Row};
use schema_core::changes::{Anchor, Layout, hash_cells};
use schema_core::{Cell, CellRef, Error, Result};

use super::source::Image;
use crate::sql::{self, OrFail, Queries, join};

/// The number of value columns.
pub const WIDTH: usize = 16;
/// The position of the first value column.
const VALUES: usize = 3;

/// Each image by its number, and whether a table is captured with it now.
pub type Images = HashMap<i64, (Image, bool)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A random number, then the table that readers must snapshot, if any.
    Marker = 0,
    /// The row.
    Insert = 1,
    /// The row before, then after.
    Update = 2,
    /// The row before.
    Delete = 3,
    /// A row that a write was about to collide with.
    Note = 4,
}

impl Kind {
    pub fn tag(self, image: i64) -> i64 {
        image * 8 + self as i64
    }
}

pub struct Record {
    pub position: u64,
    pub kind: Kind,
    /// The number of the table's [`Image`].
    pub image: i64,
    pub time_ms: i64,
    pub values: Vec<Cell>,
}

/// What a record does to its row.
#[derive(Clone, Copy)]
pub struct Touch {
    pub position: u64,
    pub time_ms: i64,
    pub kind: Kind,
    /// Whether the row took its identity here, by an insert or a change of key.
    pub arrives: bool,
}

impl Record {
    /// The identity of the row that the record leaves behind, or that it deleted or noted.
    pub fn identity<'r>(&'r self, images: &'r Images) -> impl Iterator<Item = &'r Cell> {
        let image = &images[&self.image].0;
        image.identity(&self.values[self.values.len() - image.width()..])
    }

    /// A hash of that identity and the image's number.
    pub fn row_hash(&self, images: &Images) -> u64 {
        let cells = self.identity(images).map(Cell::as_key).chain([Cell::Integer(self.image)]);
        hash_cells(&cells.collect::<Vec<_>>())
    }

    pub fn touch(&self, images: &Images) -> Touch {
        let Self { position, time_ms, kind, .. } = *self;
        let has_moved = || {
            let image = &images[&self.image].0;
            let mut pairs = image.identity(&self.values[..image.width()]).zip(self.identity(images));
            pairs.any(|(old, new)| old != new && old.as_key() != new.as_key())
        };
        Touch {
            position,
            time_ms,
            kind,
            arrives: kind == Kind::Insert || (kind == Kind::Update && has_moved()),
        }
    }
}

/// The newest row is never pruned, so positions are never reused and `AUTOINCREMENT` is not needed.
pub fn create(connection: &Connection) -> Result<()> {
    let values = join(0..WIDTH, ", ", |at| format!("v{at}"));
    connection.script(&format!("CREATE TABLE _cdc_log (seq INTEGER PRIMARY KEY, tag, day, {values})"))?;
    mark(connection, None)
}

pub fn mark(connection: &Connection, table: Option<&str>) -> Result<()> {
    connection
        .run("INSERT INTO _cdc_log (tag, day, v0, v1) VALUES (0, julianday('now'), random(), ?)", [table])
        .map(drop)
}

/// Every image that a record can have.
pub fn images(connection: &Connection) -> Result<Images> {
    let select = "SELECT id, image, is_current IS 1 FROM _cdc_images";
    let stored =
        connection.all(select, [], |row| Ok((row.get(0)?, parse_image(sql::cell(row, 1)), row.get(2)?)))?;
    let checked = |(id, image, is_current): (i64, Option<Image>, bool)| match image {
        Some(image) => Ok((id, (image, is_current))),
        None => Err(Error::format(
            format_args!("row {id} of _cdc_images"),
            "it was altered; run `DELETE FROM _cdc_images`, and readers will start over with a snapshot",
        )),
    };
    stored.into_iter().map(checked).collect()
}

fn parse_image(stored: CellRef<'_>) -> Option<Image> {
    let CellRef::Text(json) = stored else { return None };
    let image: Image = serde_json::from_slice(json).ok()?;
    let layout = &image.layout;
    let has_identity = image.has_rowid || !layout.key.is_empty();
    (has_identity && layout.key.iter().all(|at| *at < layout.columns.len())).then_some(image)
}

/// The tables that have been captured until now.
pub fn captured(connection: &Connection) -> Result<Vec<Arc<Layout>>> {
    let images = connection.has("_cdc_images")?.then(|| images(connection)).transpose()?;
    let current = images.unwrap_or_default().into_values().filter(|(_, is_current)| *is_current);
    Ok(current.map(|(image, _)| image.layout).collect())
}

pub fn head(connection: &Connection) -> Result<Anchor> {
    let select = "SELECT * FROM _cdc_log WHERE tag NOT NULL ORDER BY seq DESC LIMIT 1";
    connection.all(select, [], anchor)?.pop().ok_or_else(emptied)
}

/// The oldest record, and when it was written.
pub fn oldest(connection: &Connection) -> Result<(Anchor, i64)> {
    let select = "SELECT * FROM _cdc_log WHERE tag NOT NULL ORDER BY seq LIMIT 1";
    connection.all(select, [], |row| Ok((anchor(row)?, time_ms(row))))?.pop().ok_or_else(emptied)
}

fn emptied() -> Error {
    Error::Busy("the outbox was just emptied".into())
}

/// The position of the oldest row, which may be the start of a wide record.
pub fn first_position(connection: &Connection) -> Result<u64> {
    let first: Option<i64> = connection.first("SELECT seq FROM _cdc_log ORDER BY seq LIMIT 1", [])?;
    Ok(first.unwrap_or(i64::MAX).cast_unsigned())
}

/// Deletes up to `most` of the rows before `goal`, for a few milliseconds. Returns the position that it reached.
pub fn delete_some(connection: &Connection, goal: u64, most: u64) -> Result<u64> {
    const SPAN: Duration = Duration::from_millis(5);
    const LARGEST_STEP: u64 = 256;
    let delete = "DELETE FROM _cdc_log WHERE seq < min(?, (SELECT max(seq) FROM _cdc_log))";
    let started = Instant::now();
    let mut reached = first_position(connection)?;
    let goal = goal.min(reached.saturating_add(most));
    // Rows may be large, so the steps start small.
    let mut step = 1;
    loop {
        reached = goal.min(reached + step);
        connection.run(delete, [reached.cast_signed()])?;
        if reached == goal || started.elapsed() >= SPAN {
            return Ok(reached);
        }
        step = LARGEST_STEP.min(2 * step);
    }
}

pub fn anchor_at(connection: &Connection, position: u64) -> Result<Option<Anchor>> {
    Ok(connection.all("SELECT * FROM _cdc_log WHERE seq = ?", [position.cast_signed()], anchor)?.pop())
}

fn anchor(row: &Row<'_>) -> rusqlite::Result<Anchor> {
    let fingerprint = hash_cells(&sql::cells(row, 1..VALUES + WIDTH));
    Ok(Anchor { position: row.get::<_, i64>(0)?.cast_unsigned(), fingerprint })
}

/// Hands each record after `position` to `take`, until that returns `false`.
pub fn read(
    connection: &Connection,
    images: &Images,
    position: u64,
    mut take: impl FnMut(Record) -> bool,
) -> Result<()> {
    let mut select =
        connection.prepare_cached("SELECT * FROM _cdc_log WHERE seq > ? ORDER BY seq").or_fail()?;
    let (mut rows, mut values) = (select.query([position.cast_signed()]).or_fail()?, Vec::new());
    while let Some(row) = rows.next().or_fail()? {
        let position = row.get::<_, i64>(0).or_fail()?.cast_unsigned();
        let CellRef::Integer(tag) = sql::cell(row, 1) else {
            values.extend(sql::cells(row, VALUES..VALUES + WIDTH));
            continue;
        };
        let damaged = || {
            Error::format(
                format_args!("record {position} of the outbox"),
                "it was altered; run `DELETE FROM _cdc_log`, and readers will start over with a snapshot",
            )
        };
        let kinds = [Kind::Marker, Kind::Insert, Kind::Update, Kind::Delete, Kind::Note];
        let (mut kind, image) =
            (kinds.into_iter().find(|kind| *kind as i64 == tag % 8).ok_or_else(damaged)?, tag / 8);
        let width = match kind {
            Kind::Marker => 2,
            _ => images.get(&image).ok_or_else(damaged)?.0.width() * if kind == Kind::Update { 2 } else { 1 },
        };
        // A probe that reads a random default may write only some rows of a wide note.
        let carried = width.saturating_sub(1) / WIDTH * WIDTH;
        match values.len().checked_sub(carried) {
            Some(stray) => drop(values.drain(..stray)),
            // What is left of it is passed on as a marker of no table.
            None if kind == Kind::Note => (kind, values) = (Kind::Marker, vec![Cell::Null; carried]),
            None => return Err(damaged()),
        }
        let left = width - carried;
        values.extend((VALUES..VALUES + left).map(|at| Cell::from(sql::cell(row, at))));
        if !take(Record { position, kind, image, time_ms: time_ms(row), values: std::mem::take(&mut values) })
        {
            break;
        }
    }
    Ok(())
}

#[allow(clippy::cast_possible_truncation, reason = "SQLite's days are whole milliseconds")]
fn time_ms(row: &Row<'_>) -> i64 {
    let CellRef::Real(julian_day) = sql::cell(row, 2) else { return 0 };
    ((julian_day - 2_440_587.5) * 86_400_000.0).round() as i64
}

//! Going on from a row of a scan.

use crate::backend::{Edge, Position, Query, Rows, Span};
use crate::codec::EncodedRow;
use crate::{Error, Result, Row, Table, row};

/// A row, or all the rows with one prefix, that a scan is to go on from.
pub(super) struct Mark(Edge);

impl Mark {
    pub(super) fn of_prefix(prefix: &[u8], fields: usize, unframed: bool) -> Self {
        Self(Edge::new(prefix, fields, false, unframed))
    }

    /// `fields` is the number of fields that order the scan.
    pub(super) fn of_position(position: &Position, query: &Query, fields: usize) -> Self {
        let key_bytes = if query.index.is_some() { position.key.len() } else { 0 };
        Self(Edge { key_bytes, ..Edge::new(&position.entry, fields, false, true) })
    }

    pub(super) fn of_row(table: &Table, query: &Query, row: &impl Row) -> Result<Self> {
        let mut encoded = EncodedRow::default();
        row::encode(row, &mut encoded.key, &mut encoded.value).map_err(|error| table.unstorable(error))?;
        let EncodedRow { key, value } = encoded;
        let fields = table.ordered(query.index).count();
        let Some(index) = query.index else { return Ok(Self::of_prefix(&key, fields, table.raw)) };

        let mut values = table.index_values(&key, &value).map_err(|error| table.unstorable(error))?;
        values.retain(|value| value.index == index);
        if values.len() > 1 {
            values.retain(|value| query.span.contains(&value.bytes));
        }
        let [value] = &values[..] else {
            return Err(Error::Invalid(format!(
                "row {} is in this scan of index `{}` {} times, so `after` cannot tell where to go on; \
                 first narrow the scan to one of the row's values with `equals`",
                table.show(None, &key),
                table.indexes[index].name,
                values.len(),
            )));
        };
        if value.exclusive {
            return Ok(Self::of_prefix(&value.bytes, fields, false));
        }
        let mut entry = value.bytes.clone();
        entry.extend_from_slice_copy(&key);
        Ok(Self::of_position(&Position { entry, key }, query, fields))
    }

    /// The rows that follow the mark, in the query's direction.
    pub(super) fn rest(self, query: &Query) -> Span {
        if query.reverse {
            Span { start: None, end: Some(self.0) }
        } else {
            Span { start: Some(Edge { after: true, ..self.0 }), end: None }
        }
    }
}

/// The position of the last of a query's first `n` rows.
pub(super) fn nth_position(rows: &mut impl Rows, query: &Query, n: usize) -> Result<Option<Position>> {
    rows.start(query)?;
    let mut last = Ok(None);
    for _ in 0..n {
        last = rows.next_position();
        if !matches!(last, Ok(_) | Err(Error::Corrupt { .. })) {
            break;
        }
    }
    last
}

/// The next position that decodes.
pub(super) fn next_readable(rows: &mut impl Rows) -> Result<Option<Position>> {
    loop {
        match rows.next_position() {
            Err(Error::Corrupt { .. }) => {}
            other => return other,
        }
    }
}

/// The first position of a query that decodes.
pub(super) fn first_readable(mut rows: impl Rows, query: &Query) -> Result<Option<Position>> {
    if query.span.is_empty() {
        return Ok(None);
    }
    rows.start(query)?;
    next_readable(&mut rows)
}

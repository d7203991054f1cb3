//! A span of keys as SQL conditions.
//!
//! SQLite seeks only on equal columns followed by one range, and its row comparisons go wrong on `NULL`.
//! So a span is cut into consecutive segments of that form, each of which is one seek.

use std::ops::Bound;

use schema_core::backend::{Edge, Span};
use schema_core::{Cell, Member, Result, Table};

use crate::sql::{push_quoted, quote};

#[derive(Clone, Default)]
pub(super) struct Segment {
    /// ` WHERE ...`, or nothing.
    pub condition: String,
    pub parameters: Vec<Cell>,
}

/// The cells of an edge that are still to be matched, and whether the edge is after their rows.
type Rest<'c> = Option<(&'c [Cell], bool)>;

/// The segments of `span`, in ascending order.
pub(super) fn of_span(table: &Table, index: Option<usize>, span: &Span) -> Result<Vec<Segment>> {
    let cells = |edge: &Edge| {
        let mut cells = Vec::with_capacity(edge.fields);
        let read = table.each_prefix_cell(index, &edge.prefix, edge.fields, |cell| cells.push(cell.into()));
        read.map_err(|error| table.unstorable(error))?;
        Ok((cells, edge.after))
    };
    let (start, end) =
        (span.start.as_ref().map(cells).transpose()?, span.end.as_ref().map(cells).transpose()?);
    let (start, end) =
        (start.as_ref().map(|edge| (&edge.0[..], edge.1)), end.as_ref().map(|edge| (&edge.0[..], edge.1)));
    let mut segments = Vec::new();
    split(&table.ordering(index), Segment::default(), start, end, &mut segments);
    Ok(segments)
}

/// The segments of all the keys above `key`, or with `None` of all keys.
pub(super) fn after_key(table: &Table, key: Option<&[Cell]>) -> Vec<Segment> {
    let mut segments = Vec::new();
    split(&table.ordering(None), Segment::default(), key.map(|key| (key, true)), None, &mut segments);
    segments
}

fn split(columns: &[&Member], within: Segment, start: Rest<'_>, end: Rest<'_>, out: &mut Vec<Segment>) {
    // An edge with no cells left is at one end of the rows that `within` selects.
    if matches!(start, Some(([], true))) || matches!(end, Some(([], false))) {
        return;
    }
    let first = |rest| {
        Rest::and_then(rest, |(cells, after)| cells.split_first().map(|(cell, rest)| (cell, (rest, after))))
    };
    let (low, high) = (first(start), first(end));
    let ([column, deeper @ ..], true) = (columns, low.is_some() || high.is_some()) else {
        return out.push(within);
    };
    if let (Some((low, start)), Some((high, end))) = (low, high)
        && low == high
    {
        return split(deeper, within.and(column, "IS", Some(low)), Some(start), Some(end), out);
    }
    let at = |cell: &Cell| within.clone().and(column, "IS", Some(cell));
    let from = match low {
        None => Bound::Unbounded,
        Some((cell, ([], false))) => Bound::Included(cell),
        Some((cell, start)) => {
            split(deeper, at(cell), Some(start), None, out);
            Bound::Excluded(cell)
        }
    };
    match high {
        None => between(column, within, from, Bound::Unbounded, out),
        Some((cell, ([], true))) => between(column, within, from, Bound::Included(cell), out),
        Some((cell, ([], false))) => between(column, within, from, Bound::Excluded(cell), out),
        Some((cell, end)) => {
            between(column, within.clone(), from, Bound::Excluded(cell), out);
            split(deeper, at(cell), None, Some(end), out);
        }
    }
}

/// The rows whose `column` is in a range. `NULL` sorts first, but no comparison is true of it.
fn between(
    column: &Member,
    mut within: Segment,
    from: Bound<&Cell>,
    to: Bound<&Cell>,
    out: &mut Vec<Segment>,
) {
    let from_null = matches!(from, Bound::Unbounded | Bound::Included(Cell::Null));
    if from_null && column.shape.is_nullable() && !matches!(to, Bound::Excluded(Cell::Null)) {
        out.push(within.clone().and(column, "IS NULL", None));
    }
    within = match from {
        Bound::Included(cell) if !from_null => within.and(column, ">=", Some(cell)),
        Bound::Excluded(cell) if *cell != Cell::Null => within.and(column, ">", Some(cell)),
        _ if column.shape.is_nullable() => within.and(column, "IS NOT NULL", None),
        _ => within,
    };
    match to {
        Bound::Included(Cell::Null) | Bound::Excluded(Cell::Null) => {}
        Bound::Included(cell) => out.push(within.and(column, "<=", Some(cell))),
        Bound::Excluded(cell) => out.push(within.and(column, "<", Some(cell))),
        Bound::Unbounded => out.push(within),
    }
}

impl Segment {
    fn and(mut self, column: &Member, test: &str, cell: Option<&Cell>) -> Self {
        let lead = if self.condition.is_empty() { " WHERE " } else { " AND " };
        if self.condition.is_empty() {
            self.condition.reserve(128);
        }
        self.condition.push_str(lead);
        push_quoted(&mut self.condition, &column.name);
        self.condition.extend([" ", test, if cell.is_some() { " ?" } else { "" }]);
        self.parameters.extend(cell.cloned());
        self
    }
}

/// ` ORDER BY ...` for a table or an index. Rows with equal index values come in key order.
pub(super) fn order_by(table: &Table, index: Option<usize>, reverse: bool) -> String {
    let mut columns = table.ordering(index);
    if index.is_some_and(|index| {
        !table.indexes[index].unique || columns.iter().any(|column| column.shape.is_nullable())
    }) {
        columns = with_key(table, columns);
    }
    let direction = if reverse { " DESC" } else { "" };
    format!(" ORDER BY {}", crate::sql::join(columns, ", ", |column| quote(&column.name) + direction))
}

/// `columns`, then the key's columns that are not among them.
pub(super) fn with_key<'t>(table: &'t Table, mut columns: Vec<&'t Member>) -> Vec<&'t Member> {
    for column in table.key() {
        if columns.iter().all(|listed| listed.name != column.name) {
            columns.push(column);
        }
    }
    columns
}

//! A span of keys as SQL conditions.
//!
//! SQLite seeks only on equal columns followed by one range, and its row comparisons go wrong on `NULL`.
//! So a span is cut into consecutive segments of that form, each of which is one seek.

use std::ops::Bound;

use schema_core::backend::{Edge, Span};
use schema_core::{Cell, Direction, Member, Result, Table};

use smallvec::SmallVec;

use crate::sql::{join, quote};

type Cells = SmallVec<Cell, 2>;

#[derive(Clone, Default)]
pub(super) struct Segment {
    pub condition: Condition,
    pub parameters: Cells,
}

/// What a segment asks of the columns that order it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Condition {
    /// How many of the first have one value.
    fixed: usize,
    /// What the next must pass.
    tests: [Option<Test>; 2],
}

/// A comparison in the stored order, which is not SQL's for a descending column.
#[derive(Clone, Copy, PartialEq)]
enum Test {
    Null,
    NotNull,
    AtLeast,
    Above,
    AtMost,
    Below,
}

pub(super) type Segments = SmallVec<Segment, 1>;

/// The cells of an edge that are still to be matched, and whether the edge is after their rows.
type Rest<'c> = Option<(&'c [Cell], bool)>;

/// The segments of `span`, in ascending order.
pub(super) fn of_span(table: &Table, index: Option<usize>, span: &Span) -> Result<Segments> {
    let read = |edge: &Option<Edge>, cells: &mut Cells| {
        let Some(edge) = edge else { return Ok(None) };
        let (prefix, key) = edge.prefix.split_at(edge.prefix.len() - edge.key_bytes);
        let mut read = table.each_prefix_cell(index, prefix, edge.fields, |cell| cells.push(cell.into()));
        if read.is_ok() && !key.is_empty() {
            read = table.each_prefix_cell(None, key, usize::MAX, |cell| cells.push(cell.into()));
        }
        read.map(|()| Some(edge.after)).map_err(|error| table.unstorable(error))
    };
    let mut low = Cells::new();
    let mut high = Cells::new();
    let mut segments = Segments::new();
    let start = read(&span.start, &mut low)?.map(|after| (&low[..], after));
    let end = read(&span.end, &mut high)?.map(|after| (&high[..], after));
    let columns: SmallVec<_, 8> = bounded(table, index).collect();
    split(&columns, Segment::default(), start, end, &mut segments);
    Ok(segments)
}

/// The columns that an edge can have cells for: in an index, its own and then the key's.
fn bounded(table: &Table, index: Option<usize>) -> impl Iterator<Item = &Member> {
    table.ordered(index).chain(table.key().iter().filter(move |_| index.is_some()))
}

/// The segments of all the keys above `key`, or with `None` of all keys.
pub(super) fn after_key(table: &Table, key: Option<&[Cell]>) -> Segments {
    let mut segments = Segments::new();
    split(&table.ordering(None), Segment::default(), key.map(|key| (key, true)), None, &mut segments);
    segments
}

fn split(columns: &[&Member], within: Segment, start: Rest<'_>, end: Rest<'_>, out: &mut Segments) {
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
        return split(deeper, within.at(low), Some(start), Some(end), out);
    }
    let at = |cell: &Cell| within.clone().at(cell);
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
fn between(column: &Member, mut within: Segment, from: Bound<&Cell>, to: Bound<&Cell>, out: &mut Segments) {
    let from_null = matches!(from, Bound::Unbounded | Bound::Included(Cell::Null));
    if from_null && column.shape.is_nullable() && !matches!(to, Bound::Excluded(Cell::Null)) {
        out.push(within.clone().and(Test::Null, None));
    }
    within = match from {
        Bound::Included(cell) if !from_null => within.and(Test::AtLeast, Some(cell)),
        Bound::Excluded(cell) if *cell != Cell::Null => within.and(Test::Above, Some(cell)),
        _ if column.shape.is_nullable() => within.and(Test::NotNull, None),
        _ => within,
    };
    match to {
        Bound::Included(Cell::Null) | Bound::Excluded(Cell::Null) => {}
        Bound::Included(cell) => out.push(within.and(Test::AtMost, Some(cell))),
        Bound::Excluded(cell) => out.push(within.and(Test::Below, Some(cell))),
        Bound::Unbounded => out.push(within),
    }
}

impl Segment {
    fn at(mut self, cell: &Cell) -> Self {
        self.condition.fixed += 1;
        self.parameters.push(cell.clone());
        self
    }

    fn and(mut self, test: Test, cell: Option<&Cell>) -> Self {
        let tests = &mut self.condition.tests;
        tests[usize::from(tests[0].is_some())] = Some(test);
        self.parameters.extend(cell.cloned());
        self
    }
}

impl Condition {
    /// ` WHERE ...`, or nothing.
    pub(super) fn sql(self, table: &Table, index: Option<usize>) -> String {
        let columns: Vec<_> = bounded(table, index).collect();
        let fixed = columns[..self.fixed].iter().map(|column| (*column, "IS ?"));
        let tests =
            self.tests.into_iter().flatten().map(|test| match (test, is_descending(columns[self.fixed])) {
                (Test::Null, _) => "IS NULL",
                (Test::NotNull, _) => "IS NOT NULL",
                (Test::AtLeast, false) | (Test::AtMost, true) => ">= ?",
                (Test::Above, false) | (Test::Below, true) => "> ?",
                (Test::AtMost, false) | (Test::AtLeast, true) => "<= ?",
                (Test::Below, false) | (Test::Above, true) => "< ?",
            });
        let terms = fixed.chain(tests.map(|test| (columns[self.fixed], test)));
        let terms = join(terms, " AND ", |(column, test)| format!("{} {test}", quote(&column.name)));
        if terms.is_empty() { terms } else { format!(" WHERE {terms}") }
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
    format!(" ORDER BY {}", sorted(columns, reverse))
}

/// The columns' names, each with the direction that sorts it in its stored order, or in the `reverse` of that.
pub(super) fn sorted<'m>(columns: impl IntoIterator<Item = &'m Member>, reverse: bool) -> String {
    let direction = |column| if is_descending(column) == reverse { "" } else { " DESC" };
    join(columns, ", ", |column| quote(&column.name) + direction(column))
}

fn is_descending(column: &Member) -> bool {
    column.shape.sql_order() == Some(Direction::Descending)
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

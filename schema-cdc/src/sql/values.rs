//! Cells to and from SQLite, and its affinities.

use rusqlite::types::ValueRef;
use rusqlite::{Row, Statement};
use schema_core::{Affinity, Cell, CellRef, Result};

use super::queries::OrFail;

#[inline]
pub(crate) fn cell<'r>(row: &'r Row<'_>, at: usize) -> CellRef<'r> {
    match row.get_ref_unwrap(at) {
        ValueRef::Null => CellRef::Null,
        ValueRef::Integer(value) => CellRef::Integer(value),
        ValueRef::Real(value) => CellRef::Real(value),
        ValueRef::Text(value) => CellRef::Text(value),
        ValueRef::Blob(value) => CellRef::Blob(value),
    }
}

pub(crate) fn cells(row: &Row<'_>, columns: std::ops::Range<usize>) -> Vec<Cell> {
    columns.map(|at| cell(row, at).into()).collect()
}

/// Binds the parameter at position `at`, counted from 0.
#[inline]
pub(crate) fn bind(statement: &mut Statement<'_>, at: usize, cell: CellRef<'_>) -> Result<()> {
    let value = match cell {
        CellRef::Null => ValueRef::Null,
        CellRef::Integer(value) => ValueRef::Integer(value),
        CellRef::Real(value) => ValueRef::Real(value),
        CellRef::Text(value) => ValueRef::Text(value),
        CellRef::Blob(value) => ValueRef::Blob(value),
    };
    statement.raw_bind_parameter(at + 1, value).or_fail()
}

pub(crate) fn bind_all<'c>(
    statement: &mut Statement<'_>,
    cells: impl IntoIterator<Item = &'c Cell>,
) -> Result<()> {
    cells.into_iter().enumerate().try_for_each(|(at, cell)| bind(statement, at, cell.view()))
}

/// The affinity of a declared type, by SQLite's rules.
pub(crate) fn affinity(declared: &str, is_strict: bool) -> Affinity {
    let declared = declared.to_ascii_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    match () {
        () if has(&["INT"]) => Affinity::Integer,
        () if has(&["CHAR", "CLOB", "TEXT"]) => Affinity::Text,
        () if has(&["BLOB"]) || declared.is_empty() || (is_strict && declared == "ANY") => Affinity::Blob,
        () if has(&["REAL", "FLOA", "DOUB"]) => Affinity::Real,
        () => Affinity::Numeric,
    }
}

//! The SQL of one table, and its rows as parameters and results.

use rusqlite::{Connection, ErrorCode, Row, Statement};
use schema_core::backend::{EncodedRow, Placement, Position, Visit, visit_cells};
use schema_core::codec::CodecResult;
use schema_core::{CellRef, Error, Member, Result, Table};

use super::segments::{Condition, order_by};
use super::side_sql::{SideSql, side_indexes};
use crate::sql::{self, OrFail, join, placeholders, quote};

pub(super) struct Statements {
    pub placement: Placement,
    pub has_user_codec: bool,
    pub has_side_tables: bool,
}

/// What a table's statement does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Selects the row with one key.
    Get {
        keys_only: bool,
    },
    /// Selects the row with one value under an index.
    Find(usize),
    Scan {
        index: Option<usize>,
        condition: Condition,
        reverse: bool,
        keys_only: bool,
    },
    Put {
        replace: bool,
    },
    Delete,
    DeleteRange(Condition),
    Side(SideSql),
}

pub(super) fn names<'m>(columns: impl IntoIterator<Item = &'m Member>) -> String {
    join(columns, ", ", |column| quote(&column.name))
}

fn all_equal<'m>(columns: impl IntoIterator<Item = &'m Member>) -> String {
    join(columns, " AND ", |column| format!("{} = ?", quote(&column.name)))
}

/// Binds one parameter after another, and keeps any error.
struct Binder<'b, 'c> {
    statement: &'b mut Statement<'c>,
    at: usize,
    bound: Result<()>,
}

impl Binder<'_, '_> {
    #[inline]
    fn bind(&mut self, cell: CellRef<'_>) {
        if let Err(error) = sql::bind(self.statement, self.at, cell) {
            self.bound = Err(error);
        }
        self.at += 1;
    }
}

impl Statements {
    pub(super) fn new(placement: Placement) -> Self {
        let has_user_codec = placement.table.columns.iter().any(|column| column.shape.has_user_codec());
        let has_side_tables = side_indexes(&placement).next().is_some();
        Self { placement, has_user_codec, has_side_tables }
    }

    #[inline]
    pub(super) fn table(&self) -> &Table {
        &self.placement.table
    }

    /// `SELECT ... FROM ...` of all columns, or of the key's.
    pub(super) fn select(&self, keys_only: bool) -> String {
        let columns = if keys_only { self.table().key() } else { &self.table().columns };
        format!("SELECT {} FROM {}", names(columns), quote(&self.placement.rows))
    }

    pub(super) fn sql(&self, purpose: Purpose) -> String {
        let table = self.table();
        let name = quote(&self.placement.rows);
        match purpose {
            Purpose::Get { keys_only } => {
                format!("{} WHERE {}", self.select(keys_only), all_equal(table.key()))
            }
            Purpose::Find(index) => {
                format!("{} WHERE {}", self.select(false), all_equal(table.ordered(Some(index))))
            }
            Purpose::Scan { index, condition, reverse, keys_only } => {
                [self.select(keys_only), condition.sql(table, index), order_by(table, index, reverse)]
                    .concat()
            }
            Purpose::Put { replace: false } => {
                let values = placeholders(table.columns.len());
                format!("INSERT INTO {name} ({}) VALUES ({values})", names(&table.columns))
            }
            // `OR REPLACE` would delete any other row that has one of this row's unique values.
            Purpose::Put { replace: true } => {
                let updated = if table.values().is_empty() { &table.key()[..1] } else { table.values() };
                let set = join(updated, ", ", |column| format!("{0} = excluded.{0}", quote(&column.name)));
                let insert = self.sql(Purpose::Put { replace: false });
                format!("{insert} ON CONFLICT ({}) DO UPDATE SET {set}", names(table.key()))
            }
            Purpose::Side(side) => side.sql(&self.placement),
            Purpose::Delete => format!("DELETE FROM {name} WHERE {}", all_equal(table.key())),
            Purpose::DeleteRange(condition) => format!("DELETE FROM {name}{}", condition.sql(table, None)),
        }
    }

    #[inline]
    pub(super) fn visit<V: Visit>(&self, row: &Row<'_>, visit: &mut V) -> Result<V::Output> {
        visit_cells(self.table(), |at| sql::cell(row, at), visit)
            .map_err(|error| self.table().corrupt(self.show_key(row), error))
    }

    /// Encodes a row of all columns.
    pub(super) fn encode(&self, row: &Row<'_>) -> Result<EncodedRow> {
        let table = self.table();
        let encoded = table.encode_stored(|at| sql::cell(row, at));
        encoded.map_err(|error| table.corrupt(self.show_key(row), error))
    }

    /// Where a row stands in a scan. In a scan of an index it has all columns.
    pub(super) fn position(&self, row: &Row<'_>, index: Option<usize>) -> Result<Position> {
        let table = self.table();
        let cell = |column: &Member| Some(sql::cell(row, table.position(&column.name)?));
        let encode = |index| {
            table.encode_ordered(index, cell).map_err(|error| table.corrupt(self.show_key(row), error))
        };
        let key = encode(None)?;
        let mut entry = index.map(|index| encode(Some(index))).transpose()?.unwrap_or_default();
        entry.extend_from_slice_copy(&key);
        Ok(Position { entry, key })
    }

    pub(super) fn show_key(&self, row: &Row<'_>) -> String {
        self.table().show_stored_key(&sql::cells(row, 0..self.table().key_len))
    }

    #[inline]
    pub(super) fn bind_key(&self, statement: &mut Statement<'_>, key: &[u8]) -> Result<()> {
        self.bind_row(statement, key, None)
    }

    /// Binds a row's cells, or with no `value` its key's.
    #[inline]
    fn bind_row(&self, statement: &mut Statement<'_>, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.bind_each(statement, |binder| self.table().each_cell(key, value, |_, cell| binder.bind(cell)))
    }

    pub(super) fn bind_index_value(
        &self,
        statement: &mut Statement<'_>,
        index: usize,
        value: &[u8],
    ) -> Result<()> {
        self.bind_each(statement, |binder| {
            self.table().each_prefix_cell(Some(index), value, usize::MAX, |cell| binder.bind(cell))
        })
    }

    #[inline]
    fn bind_each(
        &self,
        statement: &mut Statement<'_>,
        each: impl FnOnce(&mut Binder<'_, '_>) -> CodecResult,
    ) -> Result<()> {
        let mut binder = Binder { statement, at: 0, bound: Ok(()) };
        each(&mut binder).map_err(|error| self.table().unstorable(error)).and(binder.bound)
    }

    /// Runs the statement of [`Purpose::Put`].
    #[inline]
    pub(super) fn put(
        &self,
        connection: &Connection,
        statement: &mut Statement<'_>,
        key: &[u8],
        value: &[u8],
        replace: bool,
    ) -> Result<()> {
        self.bind_row(statement, key, Some(value))?;
        match statement.raw_execute() {
            Ok(_) => Ok(()),
            Err(error)
                if matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch)
                ) =>
            {
                let ours = self.conflict(connection, key, value, replace, self.table().indexes.len())?;
                Err(ours.unwrap_or_else(|| self.table().unstorable(error)))
            }
            Err(error) => Err(sql::convert(error)),
        }
    }

    /// Which constraint a row breaks, of the key and the SQL indexes before position `until`. SQLite checks them
    /// in an order of its own, and both backends must name the same one.
    #[cold]
    pub(super) fn conflict(
        &self,
        connection: &Connection,
        key: &[u8],
        value: &[u8],
        replace: bool,
        until: usize,
    ) -> Result<Option<Error>> {
        let table = self.table();
        let owner = |statement: &mut Statement<'_>| {
            Ok(statement.raw_query().next().or_fail()?.map(|row| self.show_key(row)))
        };
        let mut by_key = connection.prepare_cached(&self.sql(Purpose::Get { keys_only: true })).or_fail()?;
        self.bind_key(&mut by_key, key)?;
        let own: Option<String> = owner(&mut by_key)?;
        if own.is_some() && !replace {
            return Ok(Some(table.key_exists(key)));
        }
        let values =
            table.index_values(key, value).map_err(|error| table.corrupt(table.show(None, key), error))?;
        let is_checked = |index: usize| index < until && table.indexes[index].is_native_to_sql();
        for value in values.iter().filter(|value| value.exclusive && is_checked(value.index)) {
            let index = value.index;
            let mut by_value = connection.prepare_cached(&self.sql(Purpose::Find(index))).or_fail()?;
            self.bind_index_value(&mut by_value, index, &value.bytes)?;
            if owner(&mut by_value)?.is_some_and(|other| Some(other) != own) {
                return Ok(Some(table.unique_violation(index, &value.bytes)));
            }
        }
        Ok(None)
    }
}

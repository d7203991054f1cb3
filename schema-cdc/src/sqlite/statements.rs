//! The SQL of one table, put together once, and its writes.

use rusqlite::{Connection, ErrorCode, Row, Statement};
use schema_core::backend::{Placement, Visit, visit_cells};
use schema_core::codec::CodecResult;
use schema_core::{Cell, CellRef, Error, Member, Result, Table};

use crate::sql::{self, OrFail, join, placeholders, quote};

pub(super) struct Statements {
    pub placement: Placement,
    pub has_user_codec: bool,
    /// `SELECT ... FROM ...` of all columns, and of the key's.
    select: [String; 2],
    /// The same, of the row with one key.
    get: [String; 2],
    /// The row with one value, for each index.
    pub find: Vec<String>,
    /// ` ORDER BY ...`, forwards and reversed, for the key and then each index.
    order: Vec<[String; 2]>,
    insert: String,
    upsert: String,
    delete: String,
}

pub(super) fn names<'m>(columns: impl IntoIterator<Item = &'m Member>) -> String {
    join(columns, ", ", |column| quote(&column.name))
}

fn all_equal<'m>(columns: impl IntoIterator<Item = &'m Member>) -> String {
    join(columns, " AND ", |column| format!("{} = ?", quote(&column.name)))
}

impl Statements {
    pub(super) fn new(placement: Placement) -> Self {
        let (table, name) = (&placement.table, quote(&placement.rows));
        let select =
            [&table.columns[..], table.key()].map(|columns| format!("SELECT {} FROM {name}", names(columns)));
        let by_key = all_equal(table.key());
        let insert = format!(
            "INSERT INTO {name} ({}) VALUES ({})",
            names(&table.columns),
            placeholders(table.columns.len())
        );
        // `OR REPLACE` would delete any other row that has one of this row's unique values.
        let updated = if table.values().is_empty() { &table.key()[..1] } else { table.values() };
        let set = join(updated, ", ", |column| format!("{0} = excluded.{0}", quote(&column.name)));
        Self {
            has_user_codec: table.columns.iter().any(|column| column.shape.has_user_codec()),
            get: select.each_ref().map(|select| format!("{select} WHERE {by_key}")),
            find: (0..table.indexes.len())
                .map(|at| format!("{} WHERE {}", select[0], all_equal(table.ordering(Some(at)))))
                .collect(),
            order: [None]
                .into_iter()
                .chain((0..table.indexes.len()).map(Some))
                .map(|index| [false, true].map(|reverse| super::segments::order_by(table, index, reverse)))
                .collect(),
            upsert: format!("{insert} ON CONFLICT ({}) DO UPDATE SET {set}", names(table.key())),
            delete: format!("DELETE FROM {name} WHERE {by_key}"),
            select,
            insert,
            placement,
        }
    }

    #[inline]
    pub(super) fn table(&self) -> &Table {
        &self.placement.table
    }

    pub(super) fn select(&self, keys_only: bool) -> &str {
        &self.select[usize::from(keys_only)]
    }

    pub(super) fn order(&self, index: Option<usize>, reverse: bool) -> &str {
        &self.order[index.map_or(0, |index| index + 1)][usize::from(reverse)]
    }

    pub(super) fn get(&self, keys_only: bool) -> &str {
        &self.get[usize::from(keys_only)]
    }

    #[inline]
    pub(super) fn visit<V: Visit>(&self, row: &Row<'_>, visit: &mut V) -> Result<V::Output> {
        visit_cells(self.table(), |at| sql::cell(row, at), visit)
            .map_err(|error| self.table().corrupt(self.show_key(row), error))
    }

    pub(super) fn show_key(&self, row: &Row<'_>) -> String {
        Cell::show_all(&sql::cells(row, 0..self.table().key_len))
    }

    /// Binds a row's cells, or with no `value` its key's.
    #[inline]
    pub(super) fn bind_row(
        &self,
        statement: &mut Statement<'_>,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<()> {
        self.bind_each(statement, |take| self.table().each_cell(key, value, |_, cell| take(cell)))
    }

    pub(super) fn bind_index_value(
        &self,
        statement: &mut Statement<'_>,
        index: usize,
        value: &[u8],
    ) -> Result<()> {
        self.bind_each(statement, |take| self.table().each_prefix_cell(Some(index), value, usize::MAX, take))
    }

    #[inline]
    fn bind_each(
        &self,
        statement: &mut Statement<'_>,
        each: impl FnOnce(&mut dyn FnMut(CellRef<'_>)) -> CodecResult,
    ) -> Result<()> {
        let (mut at, mut bound) = (0, Ok(()));
        let encoded = each(&mut |cell| {
            if let Err(error) = sql::bind(statement, at, cell) {
                bound = Err(error);
            }
            at += 1;
        });
        encoded.map_err(|error| self.table().unstorable(error)).and(bound)
    }

    pub(super) fn put_sql(&self, replace: bool) -> &str {
        if replace { &self.upsert } else { &self.insert }
    }

    pub(super) fn delete_sql(&self) -> &str {
        &self.delete
    }

    /// Runs the statement of [`Statements::put_sql`].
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
                let ours = self.conflict(connection, key, value, replace)?;
                Err(ours.unwrap_or_else(|| self.table().unstorable(error)))
            }
            Err(error) => Err(sql::convert(error)),
        }
    }

    /// Which of the declared constraints a row breaks. SQLite checks them in an order of its own, and both
    /// backends must name the same one.
    #[cold]
    fn conflict(
        &self,
        connection: &Connection,
        key: &[u8],
        value: &[u8],
        replace: bool,
    ) -> Result<Option<Error>> {
        let table = self.table();
        let owner = |statement: &mut Statement<'_>| {
            Ok(statement.raw_query().next().or_fail()?.map(|row| self.show_key(row)))
        };
        let mut by_key = connection.prepare_cached(self.get(true)).or_fail()?;
        self.bind_row(&mut by_key, key, None)?;
        let own: Option<String> = owner(&mut by_key)?;
        if own.is_some() && !replace {
            return Ok(Some(table.key_exists(key)));
        }
        let values =
            table.index_values(key, value).map_err(|error| table.corrupt(table.show(None, key), error))?;
        for (index, value) in values.iter().enumerate().filter(|(_, value)| value.exclusive) {
            let mut by_value = connection.prepare_cached(&self.find[index]).or_fail()?;
            self.bind_index_value(&mut by_value, index, &value.bytes)?;
            if owner(&mut by_value)?.is_some_and(|other| Some(other) != own) {
                return Ok(Some(table.unique_violation(index, &value.bytes)));
            }
        }
        Ok(None)
    }
}

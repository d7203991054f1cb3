//! The tables that a version is made from.

use std::path::Path;
use std::sync::Arc;

use schema_core::changes::Layout;
use schema_core::{Catalog, Cell, Table};

use crate::sql::{self, Queries};
use crate::{Failure, Outcome, capture};

/// The captured tables of a database or a catalog.
pub struct Shapes {
    /// Each table, and for each column the value of rows that are older than it, where that is known.
    pub(super) tables: Vec<(Arc<Layout>, Vec<Option<Cell>>)>,
}

impl Shapes {
    /// What a SQLite file captures, or would capture if it were enabled.
    pub fn of_database(path: impl AsRef<Path>) -> Outcome<Self> {
        let scratch = rusqlite::Connection::open_in_memory()?;
        let mut tables = Vec::new();
        let layouts = capture::inspect(&path)?.0.tables;
        let shapes: Vec<_> = capture::read_schema(path.as_ref(), |connection| {
            layouts.iter().map(|layout| sql::introspect::shape(connection, &layout.table)).collect()
        })?;
        for (layout, shape) in layouts.into_iter().zip(shapes) {
            let mut defaults = Vec::new();
            for column in layout
                .columns
                .iter()
                .filter_map(|column| shape.columns.iter().find(|real| real.name == column.name))
            {
                // Adding the column to a row shows what SQLite gave the older rows, and fails if no constant would do.
                let add = format!(
                    "DROP TABLE IF EXISTS t; CREATE TABLE t (a); INSERT INTO t VALUES (1); ALTER TABLE t ADD COLUMN b {} {} DEFAULT {}",
                    column.affinity.sql(),
                    if column.not_null { "NOT NULL" } else { "" },
                    column
                        .default
                        .as_ref()
                        .map_or("NULL".into(), |default| sql::expression::of_default(default))
                );
                let value = scratch
                    .script(&add)
                    .and_then(|()| scratch.all("SELECT b FROM t", [], |row| Ok(sql::cell(row, 0).into())));
                defaults.push(value.ok().and_then(|mut rows| rows.pop()).filter(|_| !column.is_generated));
            }
            tables.push((layout, defaults));
        }
        Ok(Self { tables })
    }

    /// The tables of catalog `C` that are marked `cdc`.
    pub fn of_catalog<C: Catalog>() -> Outcome<Self> {
        let mut tables = Vec::new();
        for descriptor in C::TABLES.iter().filter(|descriptor| descriptor.cdc) {
            let table = Table::of(descriptor)?;
            let captured = table.columns.iter().filter(|column| !column.private);
            let default = |column: &schema_core::Member| {
                Ok(column.default_cell()?.or(column.shape.is_nullable().then_some(Cell::Null)))
            };
            let defaults = captured
                .map(default)
                .collect::<Result<_, schema_core::codec::CodecError>>()
                .map_err(Failure::fatal)?;
            tables.push((Arc::new(Layout::of(&table)), defaults));
        }
        tables.sort_by(|a, b| a.0.table.cmp(&b.0.table));
        Ok(Self { tables })
    }

    pub(super) fn layouts(&self) -> Vec<Arc<Layout>> {
        self.tables.iter().map(|(layout, _)| layout.clone()).collect()
    }
}

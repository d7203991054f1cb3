//! Which tables and columns are captured.

use rusqlite::Connection;
use schema_core::backend::{check_format, from_json, to_json};
use schema_core::{Cell, Error, Result};
use serde::{Deserialize, Serialize};

use super::introspect;
use crate::sql::Queries;

/// A view, because tools that drop the tables they do not know leave views alone.
pub(super) const VIEW: &str = "_cdc_filter";
const FORMAT_VERSION: u32 = 1;

/// What [`enable`](super::enable) is asked to capture. Names match whatever their ASCII case.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Only these tables. If empty: the tables chosen earlier, or else all, those created later included.
    pub tables: Vec<String>,
    /// Never these, each `TABLE` or `TABLE.COLUMN`. Exclusions add up, and last until [`disable`](super::disable).
    pub exclude: Vec<String>,
}

/// The selection as the file keeps it. Tables marked `cdc` are captured besides.
#[derive(Default, PartialEq, Clone, Serialize, Deserialize)]
pub(super) struct Filter {
    all_tables: bool,
    tables: Vec<String>,
    /// Each a table, and the column unless the whole table is meant.
    pub excluded: Vec<(String, Option<String>)>,
}

impl Filter {
    /// The file's filter, unless capture is not enabled.
    pub(super) fn load(connection: &Connection) -> Result<Option<Self>> {
        if !connection.has(VIEW)? {
            return Ok(None);
        }
        let select = "SELECT CAST(format AS TEXT), `filter` FROM _cdc_filter";
        let stored: Option<(String, String)> = connection.all(select, [], |row| row.try_into())?.pop();
        let (format, text) = stored.unwrap_or_default();
        check_format("the outbox", format, FORMAT_VERSION)?;
        from_json(VIEW, text).map(Some)
    }

    pub(super) fn save(&self, connection: &Connection) -> Result<()> {
        let text = Cell::from(&to_json(self)[..]);
        connection.script(&format!("DROP VIEW IF EXISTS {VIEW}; CREATE VIEW {VIEW} AS SELECT {FORMAT_VERSION} AS format, {text} AS `filter`"))
    }

    /// Adds a selection, whose names must all exist. Earlier exclusions of what is gone are dropped.
    pub(super) fn with(mut self, selection: &Selection, connection: &Connection) -> Result<Self> {
        let (tables, virtuals) = introspect::table_names(connection)?;
        let mut known = Vec::new();
        for table in &tables {
            known.push((table.clone(), (table.clone(), None)));
            let columns = introspect::shape(connection, table)?.columns.into_iter();
            known.extend(
                columns
                    .map(|column| (format!("{table}.{}", column.name), (table.clone(), Some(column.name)))),
            );
        }
        let unknown = |name: &str| {
            let cause = if virtuals.iter().any(|known| known.eq_ignore_ascii_case(name)) {
                "is a virtual table, which cannot have triggers"
            } else {
                "is not in the file"
            };
            Error::Invalid(format!("`{name}` {cause}; its tables are: {}", tables.join(", ")))
        };
        self.excluded.retain(|excluded| known.iter().any(|(_, known)| is_same(known, excluded)));
        for name in &selection.exclude {
            // A name with dots in it may be read in several ways, and each is excluded.
            let mut meant = known.iter().filter(|(spelled, _)| spelled.eq_ignore_ascii_case(name)).peekable();
            meant.peek().ok_or_else(|| unknown(name))?;
            let added: Vec<_> = meant
                .map(|(_, meant)| meant.clone())
                .filter(|meant| !self.excludes(&meant.0, meant.1.as_deref()))
                .collect();
            self.excluded.extend(added);
        }
        if !selection.tables.is_empty() {
            let find = |name: &String| {
                tables
                    .iter()
                    .find(|table| table.eq_ignore_ascii_case(name))
                    .cloned()
                    .ok_or_else(|| unknown(name))
            };
            self.tables = selection.tables.iter().map(find).collect::<Result<_>>()?;
        }
        self.all_tables = self.tables.is_empty();
        Ok(self)
    }

    pub(super) fn selects(&self, table: &str) -> bool {
        self.all_tables || self.tables.iter().any(|selected| selected.eq_ignore_ascii_case(table))
    }

    pub(super) fn excludes(&self, table: &str, column: Option<&str>) -> bool {
        let asked = (table.to_owned(), column.map(str::to_owned));
        self.excluded.iter().any(|excluded| is_same(excluded, &asked))
    }

    /// The tables that were asked for by name.
    pub(super) fn named_tables(&self) -> &[String] {
        &self.tables
    }
}

fn is_same(a: &(String, Option<String>), b: &(String, Option<String>)) -> bool {
    let lower = |column: &Option<String>| column.as_deref().map(str::to_ascii_lowercase);
    a.0.eq_ignore_ascii_case(&b.0) && lower(&a.1) == lower(&b.1)
}

//! Which tables and columns are captured.

use rusqlite::Connection;
use schema_core::backend::{check_format, from_json, to_json};
use schema_core::{Cell, Error, Result};
use serde::{Deserialize, Serialize};

use super::exclusions::{self, Exclusions};
use super::name::{self, Name};
use super::private;
use crate::sql::introspect;
use crate::sql::{Queries, quote};

/// A view, because tools that drop the tables they do not know leave views alone.
pub(super) const VIEW: &str = "_cdc_filter";
const FORMAT_VERSION: u32 = 1;
/// Starts the name of a chosen table's tracer, which keeps the table chosen when it is renamed.
const CHOSEN: &str = "_cdc_chosen_";

/// What [`enable`](super::enable) is asked to capture. Names match whatever their ASCII case.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Only these tables, and those chosen earlier. Until one is chosen, all are captured, later ones too.
    pub tables: Vec<String>,
    /// Never these, each `TABLE` or `TABLE.COLUMN`. Exclusions add up, and last until [`disable`](super::disable).
    pub exclude: Vec<String>,
}

/// The selection as the file keeps it. Tables marked `cdc` are captured besides.
#[derive(Default, Clone, Serialize, Deserialize)]
pub(super) struct Filter {
    /// Tells this database and its copies from any other.
    pub id: Option<u64>,
    all_tables: bool,
    tables: Vec<String>,
    /// Chosen names that were renamed away. A rebuild brings them back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former: Vec<String>,
    pub excluded: Exclusions,
}

impl Filter {
    /// The file's filter, unless capture is not enabled. Exclusions are under their present names, and cover their possible copies.
    pub(super) fn load(connection: &Connection) -> Result<Option<Self>> {
        Self::stored(connection)?.map(|filter| filter.caught_up(connection)).transpose()
    }

    /// The same, or a filter that selects nothing. Tracers keep their exclusions even if the view was dropped.
    pub(super) fn load_or_default(connection: &Connection) -> Result<Self> {
        Self::stored(connection)?.unwrap_or_default().caught_up(connection)
    }

    fn caught_up(mut self, connection: &Connection) -> Result<Self> {
        for (index, table) in tracers(connection)? {
            if !self.has_chosen(&table) {
                match self.tables.get_mut(index as usize) {
                    Some(old) => self.former.push(std::mem::replace(old, table)),
                    None => self.tables.push(table),
                }
            }
        }
        self.excluded.catch_up(connection, self.all_tables)?;
        Ok(self)
    }

    /// The filter as it was last saved.
    pub(super) fn stored(connection: &Connection) -> Result<Option<Self>> {
        if !connection.has(VIEW)? {
            return Ok(None);
        }
        let select = "SELECT CAST(format AS TEXT), `filter` FROM _cdc_filter";
        let stored: Option<(String, String)> = connection.all(select, [], |row| row.try_into())?.pop();
        let (format, text) = stored.unwrap_or_default();
        check_format("the outbox", format, FORMAT_VERSION)?;
        from_json(VIEW, text).map(Some)
    }

    /// Writes the view and the tracers together, since a tracer's number is its place in the view.
    pub(super) fn save(&self, connection: &Connection) -> Result<()> {
        let random = connection.first::<i64>("SELECT random()", [])?.map(i64::cast_unsigned);
        let text = Cell::from(&to_json(&Self { id: self.id.or(random), ..self.clone() })[..]);
        connection.script(&format!(
            "DROP VIEW IF EXISTS {VIEW}; CREATE VIEW {VIEW} AS SELECT {FORMAT_VERSION} AS format, {text} AS `filter`"
        ))?;
        drop_triggers(connection, is_tracer)?;
        for (index, table) in self.wanted_tracers(connection)? {
            name::create_tracer(connection, &format!("{CHOSEN}{index}"), &table, None)?;
        }
        self.excluded.trace(connection)
    }

    /// Whether the file has this filter, with the tracers of its chosen tables.
    pub(super) fn is_saved(&self, connection: &Connection) -> Result<bool> {
        Ok(Self::stored(connection)?.is_some_and(|stored| to_json(&stored) == to_json(self))
            && tracers(connection)? == self.wanted_tracers(connection)?)
    }

    fn wanted_tracers(&self, connection: &Connection) -> Result<Vec<(u32, String)>> {
        let tables = introspect::tables(connection)?.ordinary;
        let find = |chosen: &String| tables.iter().find(|table| table.eq_ignore_ascii_case(chosen)).cloned();
        let chosen = (0..).zip(self.tables.iter().chain(&self.former));
        Ok(chosen.filter_map(|(index, chosen)| Some((index, find(chosen)?))).collect())
    }

    /// Adds a selection, whose names must all exist.
    pub(super) fn with(mut self, selection: &Selection, connection: &Connection) -> Result<Self> {
        let (listed, known) = (introspect::tables(connection)?, Name::all(connection)?);
        let (tables, virtuals) = (&listed.ordinary, &listed.virtuals);
        let unknown = |name: &str| {
            let is_of_table = |known: &&Name| {
                name.rsplit_once('.').is_some_and(|(table, _)| known.table.eq_ignore_ascii_case(table))
            };
            let columns: Vec<_> =
                known.iter().filter(is_of_table).filter_map(|known| known.column.as_deref()).collect();
            if !columns.is_empty() {
                let columns = columns.join(", ");
                return Error::Invalid(format!(
                    "`{name}` is not in the file; that table's columns are: {columns}"
                ));
            }
            let cause = if virtuals.iter().any(|known| known.eq_ignore_ascii_case(name)) {
                "is a virtual table, which cannot have triggers"
            } else {
                "is not in the file"
            };
            Error::Invalid(format!("`{name}` {cause}; its tables are: {}", tables.join(", ")))
        };
        let mut excluded = Vec::new();
        for name in &selection.exclude {
            // A name with dots in it may be read in several ways, and each is excluded.
            let mut meant =
                known.iter().filter(|known| known.to_string().eq_ignore_ascii_case(name)).peekable();
            meant.peek().ok_or_else(|| unknown(name))?;
            excluded.extend(meant.cloned());
        }
        self.excluded.review(&known, excluded);
        for name in &selection.tables {
            let table =
                tables.iter().find(|table| table.eq_ignore_ascii_case(name)).ok_or_else(|| unknown(name))?;
            if !self.has_chosen(table) {
                self.tables.push(table.clone());
            }
        }
        // Choosing a table that only looks like part of a virtual one does not narrow the rest.
        let is_lookalike = |table: &String| listed.may_be_part_of(table).is_some();
        self.all_tables = self.tables.is_empty() || (self.all_tables && self.tables.iter().all(is_lookalike));
        Ok(self)
    }

    pub(super) fn selects(&self, table: &str) -> bool {
        self.all_tables || self.has_chosen(table)
    }

    pub(super) fn has_chosen(&self, table: &str) -> bool {
        self.tables.iter().chain(&self.former).any(|chosen| chosen.eq_ignore_ascii_case(table))
    }

    /// The tables that were asked for by name.
    pub(super) fn named_tables(&self) -> &[String] {
        &self.tables
    }
}

/// The number of each chosen table's tracer, and the table's present name.
fn tracers(connection: &Connection) -> Result<Vec<(u32, String)>> {
    Ok(name::tracers(connection, CHOSEN)?.into_iter().map(|(index, name)| (index, name.table)).collect())
}

pub(super) fn is_tracer(trigger: &str) -> bool {
    [exclusions::TRACER, private::TRACER, CHOSEN].iter().any(|prefix| trigger.starts_with(prefix))
}

/// Drops those of our triggers whose names pass the test.
pub(super) fn drop_triggers(connection: &Connection, test: impl Fn(&str) -> bool) -> Result<()> {
    let ours = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND instr(name, ?) = 1";
    let names = connection.all(ours, ["_cdc_"], |row| row.get::<_, String>(0))?;
    let mut names = names.iter().filter(|name| test(name));
    names.try_for_each(|name| connection.script(&format!("DROP TRIGGER {}", quote(name))))
}

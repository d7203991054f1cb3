//! Writing the next version.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use schema_core::changes::Layout;
use schema_core::{Catalog, Cell, Table};

use super::descriptor::{Descriptor, is_same_shape};
use super::folder::{self, Versions};
use crate::sql::{self, BUSY_TIMEOUT, Mode, Queries, join};
use crate::{Failure, Outcome, capture};

/// What some file system would not take in a name, or would hide.
const UNSAFE: &AsciiSet = &CONTROLS
    .add(b'/')
    .add(b'\\')
    .add(b':')
    .add(b'*')
    .add(b'?')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'|')
    .add(b'%')
    .add(b'.');

/// The captured tables of a database or a catalog.
pub struct Shapes {
    /// Each table, and for each column what rows from before it was added hold, where that is known.
    pub(super) tables: Vec<(Arc<Layout>, Vec<Option<Cell>>)>,
}

impl Shapes {
    /// What a SQLite file captures, or would capture if it were enabled.
    pub fn of_database(path: impl AsRef<Path>) -> Outcome<Self> {
        let connection = sql::connect(path.as_ref(), Mode::Read, BUSY_TIMEOUT)?;
        let (scratch, mut tables) = (rusqlite::Connection::open_in_memory()?, Vec::new());
        for layout in capture::inspect(path)?.0.tables {
            let (shape, mut defaults) = (capture::introspect::shape(&connection, &layout.table)?, Vec::new());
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
                        .map_or("NULL".into(), |default| capture::default_expression(default))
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

/// What [`export`] did.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The version that has the shapes.
    pub version: u32,
    /// Whether it was written now.
    pub is_new: bool,
    /// How it differs from the version before. It cannot be used until each that is not safe is dealt with.
    pub differences: Vec<super::Difference>,
}

/// Writes the shapes as the next version in `dir`, unless they are those of the newest. The same shapes always
/// give the same bytes.
pub fn export(shapes: &Shapes, dir: impl AsRef<Path>) -> Outcome<Exported> {
    let (dir, io) = (dir.as_ref(), |error| Failure::fatal(error).at(dir.as_ref().display()));
    if shapes.tables.is_empty() {
        return Err(Failure::fatal("there is no captured table to export"));
    }
    folder::check_pulled(dir)?;
    fs::create_dir_all(dir).map_err(io)?;
    let versions = Versions::load_any(dir)?;
    let (newest, differences) =
        (versions.newest().unwrap_or(0), super::check::differences(&versions, shapes));
    if newest > 0 && differences.is_empty() {
        return Ok(Exported { version: newest, is_new: false, differences });
    }
    // Far more often a node that has not upgraded than a wish to undo the later versions in the whole sink.
    let tables =
        |version| versions.tables.keys().filter(|table| versions.stage(table, version).is_some()).count();
    if let Some(older) =
        versions.version_of(&shapes.layouts()).filter(|older| tables(*older) == shapes.tables.len())
    {
        return Err(Failure::fatal(format_args!(
            "these are the tables of v{older}, and the newest is v{newest}; export from an upgraded node, or copy \
             the descriptors of v{older} to a new version to go back to them"
        )));
    }
    // A running consumer must never see half a version.
    let partial = dir.join(".partial");
    fs::create_dir_all(&partial)
        .and_then(|()| fs::remove_dir_all(&partial))
        .and_then(|()| fs::create_dir(&partial))
        .map_err(io)?;
    for (layout, defaults) in &shapes.tables {
        let mut descriptor = Descriptor::of(layout);
        if let Some(before) = versions
            .tables
            .get(&layout.table)
            .and_then(|stages| stages.last())
            .filter(|before| !is_same_shape(&before.layout, layout))
        {
            // A column that came as another went may be that one renamed, and a default would hide the question.
            let only_adds =
                before.descriptor.columns.iter().all(|column| layout.position(&column.name).is_some());
            for (column, default) in descriptor.columns.iter_mut().zip(defaults) {
                column.default =
                    default.clone().filter(|_| only_adds && before.descriptor.column(&column.name).is_none());
            }
        }
        let stem = utf8_percent_encode(&layout.table, UNSAFE).to_string();
        let json = serde_json::to_string_pretty(&descriptor).map_err(Failure::fatal)? + "\n";
        fs::write(partial.join(format!("{stem}.json")), json).map_err(io)?;
        fs::write(partial.join(format!("{stem}.sql")), create_table(&descriptor)).map_err(io)?;
    }
    let version = newest.checked_add(1).ok_or_else(|| Failure::fatal("there is no higher version number"))?;
    fs::rename(&partial, dir.join(format!("v{version}"))).map_err(io)?;
    Ok(Exported { version, is_new: true, differences: if newest > 0 { differences } else { Vec::new() } })
}

fn create_table(descriptor: &Descriptor) -> String {
    let quote = |name: &String| format!("\"{}\"", name.replace('"', "\"\""));
    let mut lines: Vec<_> = descriptor
        .columns
        .iter()
        .map(|column| format!("{} {}", quote(&column.name), column.affinity.sql()))
        .collect();
    lines.extend(
        (!descriptor.key.is_empty()).then(|| format!("PRIMARY KEY ({})", join(&descriptor.key, ", ", quote))),
    );
    format!(
        "-- The captured columns. Generated for reading; nothing loads this file.\nCREATE TABLE {} (\n    {}\n);\n",
        quote(&descriptor.table),
        lines.join(",\n    ")
    )
}

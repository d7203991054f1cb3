//! Writing the next version.

use std::fs;
use std::path::Path;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::descriptor::{Descriptor, is_same_shape};
use super::folder::{self, Versions};
use super::shapes::Shapes;
use crate::sql::join;
use crate::{Failure, Outcome};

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

/// What [`export`] did.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The version that has the shapes.
    pub version: u32,
    /// Whether it was written now.
    pub is_new: bool,
    /// How it differs from the version before. Each change that is not safe says what it needs.
    pub differences: Vec<super::Difference>,
}

/// Writes the shapes as the next version in `dir`, unless they are those of the newest. The same shapes always
/// give the same bytes.
pub fn export(shapes: &Shapes, dir: impl AsRef<Path>) -> Outcome<Exported> {
    let dir = dir.as_ref();
    let io = |error| Failure::fatal(error).at(dir.display());
    if shapes.tables.is_empty() {
        return Err(Failure::fatal("there is no captured table to export"));
    }
    folder::check_pulled(dir)?;
    fs::create_dir_all(dir).map_err(io)?;
    let versions = Versions::load_any(dir)?;
    let newest = versions.newest().unwrap_or(0);
    let differences = super::check::differences(&versions, shapes);
    if newest > 0 && differences.is_empty() {
        return Ok(Exported { version: newest, is_new: false, differences });
    }
    // This is usually a node that has not upgraded, not a wish to undo the later versions in the whole sink.
    if let Some(older) = versions.version_of(&shapes.layouts())
        && versions.tables_in(older).count() == shapes.tables.len()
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

//! `TABLE.json`: one table in one version.

use std::sync::Arc;

use schema_core::changes::{Column, Layout};
use schema_core::{Affinity, Cell};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::sink::json::{JsonCell, parse_cell};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Descriptor {
    pub table: String,
    /// The version of the struct that declares the table, if one does.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub struct_version: u32,
    pub key: Vec<String>,
    pub columns: Vec<Described>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Described {
    pub name: String,
    #[serde(rename = "type", deserialize_with = "read_type")]
    pub affinity: Affinity,
    /// The column's name in the version before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
    /// What rows of the version before get. `null` is a default too.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        serialize_with = "write_default",
        deserialize_with = "read_default"
    )]
    pub default: Option<Cell>,
}

#[allow(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(version: &u32) -> bool {
    *version == 0
}

#[allow(clippy::ref_option, reason = "serde passes a reference")]
fn write_default<S: Serializer>(default: &Option<Cell>, to: S) -> Result<S::Ok, S::Error> {
    default.as_ref().map(JsonCell).serialize(to)
}

/// People write SQL's types in either case.
fn read_type<'de, D: Deserializer<'de>>(from: D) -> Result<Affinity, D::Error> {
    Affinity::deserialize(serde::de::value::StringDeserializer::new(
        String::deserialize(from)?.to_ascii_lowercase(),
    ))
}

fn read_default<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Cell>, D::Error> {
    let cell = parse_cell(&serde_json::Value::deserialize(from)?);
    cell.map(Some).ok_or_else(|| {
        serde::de::Error::custom(r#"a default is null, a number, a string or {"$blob": "BASE64"}"#)
    })
}

impl Descriptor {
    pub(super) fn of(layout: &Layout) -> Self {
        let column = |column: &Column| Described {
            name: column.name.clone(),
            affinity: column.affinity,
            renamed_from: None,
            default: None,
        };
        Self {
            table: layout.table.clone(),
            struct_version: layout.version,
            key: layout.key.iter().map(|at| layout.columns[*at].name.clone()).collect(),
            columns: layout.columns.iter().map(column).collect(),
        }
    }

    pub(super) fn column(&self, name: &str) -> Option<&Described> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The table's layout, or the name that makes it impossible and why.
    pub(super) fn layout(&self) -> Result<Arc<Layout>, (&str, &'static str)> {
        let mut seen = std::collections::HashSet::new();
        if let Some(column) =
            self.columns.iter().find(|column| !seen.insert(column.name.to_ascii_lowercase()))
        {
            return Err((&column.name, "is listed twice"));
        }
        let columns = self
            .columns
            .iter()
            .map(|column| Column { name: column.name.clone(), affinity: column.affinity })
            .collect();
        let mut layout =
            Layout { table: self.table.clone(), version: self.struct_version, columns, key: Vec::new() };
        for name in &self.key {
            layout.key.push(layout.position(name).ok_or((&name[..], "is in the key, but is not a column"))?);
        }
        Ok(Arc::new(layout))
    }
}

/// The columns that `found` has beyond `known`, if it has all of those and the same key. The order of columns
/// does not count: it depends on whether a node was created at its version or migrated to it.
pub(super) fn extra_columns<'f>(known: &Layout, found: &'f Layout) -> Option<Vec<&'f Column>> {
    let same_key =
        known.key.iter().map(|at| &known.columns[*at]).eq(found.key.iter().map(|at| &found.columns[*at]));
    let fits = known.table == found.table
        && same_key
        && known.columns.iter().all(|column| found.columns.contains(column));
    (fits && known.version <= found.version)
        .then(|| found.columns.iter().filter(|column| !known.columns.contains(column)).collect())
}

pub(super) fn is_same_shape(a: &Layout, b: &Layout) -> bool {
    a.version == b.version && extra_columns(a, b).is_some_and(|extra| extra.is_empty())
}

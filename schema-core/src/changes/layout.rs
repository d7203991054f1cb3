//! The columns of a captured table.

use serde::{Deserialize, Serialize};

use crate::{Affinity, Member, Table};

/// What is needed to make sense of a table's changes. Columns that are not captured are left out.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    /// The table's name.
    pub table: String,
    /// The version of the struct that declares the table, or 0 if none does.
    pub version: u32,
    /// The captured columns.
    pub columns: Vec<Column>,
    /// The positions of the key's columns. A table with no key has none.
    pub key: Vec<usize>,
}

/// A captured column.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    /// The column's name.
    pub name: String,
    /// The kind of value that it prefers.
    #[serde(rename = "type")]
    pub affinity: Affinity,
}

impl Layout {
    /// The layout of a declared table.
    pub fn of(table: &Table) -> Self {
        // An `Option` in a key is shown as JSON text.
        let affinity = |column: &Member| {
            if table.is_packed(column) && column.shape.is_nullable() {
                Affinity::Text
            } else {
                column.shape.affinity()
            }
        };
        let captured = table.columns.iter().filter(|column| !column.private);
        Self {
            table: table.name.clone(),
            version: table.version,
            columns: captured
                .map(|column| Column { name: column.name.clone(), affinity: affinity(column) })
                .collect(),
            key: (0..table.key_len).collect(),
        }
    }

    /// The position of the column with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// A hash of the whole layout.
    pub fn fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(crate::placement::to_json(self).as_bytes())
    }
}

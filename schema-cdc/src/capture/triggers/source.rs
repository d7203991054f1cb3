//! A captured table: which of its columns are shipped, and what tells its rows apart.

use std::sync::Arc;

use schema_core::changes::Layout;
use schema_core::{Affinity, Cell};
use serde::{Deserialize, Serialize};

use crate::capture::policy::Word;
use crate::sql::introspect::{self, Shape};
use crate::sql::{join, quote};

/// The values of one image in the outbox: the layout's columns, then perhaps the rowid.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub layout: Arc<Layout>,
    /// Whether the key may be missing or contain `NULL`, so that the rowid is logged for such rows.
    pub has_rowid: bool,
    /// The position and shape of each key column that a declared table stores as key bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packed: Vec<(usize, schema_core::Shape)>,
}

impl Image {
    /// Decodes the packed key columns among one row's `values`. What does not decode stays as it is.
    pub fn show_key(&self, values: &mut [Cell]) {
        for (at, shape) in &self.packed {
            if let Some(value) = values.get_mut(*at)
                && let Ok(shown) = shape.shown_in_key(value.view())
            {
                *value = shown;
            }
        }
    }

    pub fn width(&self) -> usize {
        self.layout.columns.len() + usize::from(self.has_rowid)
    }

    /// The key among one row's `values`, then the logged rowid.
    pub fn identity<'v>(&'v self, values: &'v [Cell]) -> impl Iterator<Item = &'v Cell> {
        self.layout.key.iter().map(|at| &values[*at]).chain(values.last().filter(|_| self.has_rowid))
    }
}

/// Whose connection runs a statement. Only the writer's has the application's collations.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Writer,
    Reader,
}

/// Which values of a key column SQLite finds equal to a value of other bytes.
#[derive(PartialEq)]
pub enum Aliases {
    None,
    /// The one whole real that an integer column leaves a real.
    LeastInteger,
    Any,
}

pub struct Source {
    pub shape: Shape,
    pub image: Image,
    /// The columns that are private, excluded, or computed from such.
    pub secrets: Vec<Word>,
}

impl Source {
    pub fn layout(&self) -> &Arc<Layout> {
        &self.image.layout
    }

    /// `TABLE AS _row`. Without the alias, a table called `new` would hide a trigger's `NEW`.
    pub fn from(&self) -> String {
        format!("{} AS _row", quote(&self.shape.name))
    }

    /// The name by which SQL reaches the rowid, if the table has one.
    pub fn rowid(&self) -> Option<String> {
        if self.shape.key_is_rowid { self.key_names().next() } else { self.shape.rowid().map(String::from) }
    }

    pub fn key_names(&self) -> impl Iterator<Item = String> {
        self.shape.key.iter().map(|part| quote(&self.shape.columns[part.column].name))
    }

    /// The SQL of each value in the image of `row`, which is `_row`, `OLD` or `NEW`.
    pub fn values(&self, row: &str) -> Vec<String> {
        let mut values: Vec<_> =
            self.layout().columns.iter().map(|column| format!("{row}.{}", quote(&column.name))).collect();
        values.extend(self.logged_rowid(row));
        values
    }

    fn logged_rowid(&self, row: &str) -> Option<String> {
        let rowid = format!("{row}.{}", self.rowid().filter(|_| self.image.has_rowid)?);
        let lacks_key = join(self.key_names(), " OR ", |name| format!("{row}.{name} IS NULL"));
        Some(if lacks_key.is_empty() { rowid } else { format!("CASE WHEN {lacks_key} THEN {rowid} END") })
    }

    /// The SQL of what identifies `row`: its key, then its logged rowid.
    pub fn identity(&self, row: &str) -> Vec<String> {
        self.key_names().map(|name| format!("{row}.{name}")).chain(self.logged_rowid(row)).collect()
    }

    pub fn aliases(&self, part: &introspect::Part) -> Aliases {
        // A struct's key is never a real in an integer column.
        let is_typed = self.shape.key_is_rowid || self.layout().version > 0;
        match self.shape.columns[part.column].affinity {
            _ if !part.collation.eq_ignore_ascii_case("BINARY") => Aliases::Any,
            Affinity::Blob => Aliases::Any,
            Affinity::Integer | Affinity::Numeric if !is_typed => Aliases::LeastInteger,
            _ => Aliases::None,
        }
    }

    /// Conditions under which `_row` has exactly this key. `is` is `=`, or `IS` to match `NULL` too.
    pub fn has_key(&self, key: &[String], is: &str) -> Vec<String> {
        self.has_key_on(Side::Writer, key, is)
    }

    fn has_key_on(&self, side: Side, key: &[String], is: &str) -> Vec<String> {
        let parts = self.shape.key.iter().zip(self.key_names()).zip(key);
        let same = |((part, name), value): ((&introspect::Part, String), &String)| {
            // The key's own collation comes first, so that its index is used.
            let collation =
                if side == Side::Reader && part.is_foreign() { "BINARY" } else { &part.collation };
            let collation = quote(collation);
            if self.aliases(part) == Aliases::None {
                return format!("_row.{name} {is} {value} COLLATE {collation}");
            }
            // After `=`, SQLite would put the value instead of the column, inside `typeof` too.
            let not_null = if is == "=" { format!(" AND {value} IS NOT NULL") } else { String::new() };
            format!(
                "_row.{name} IS {value} COLLATE {collation} AND _row.{name} IS {value} COLLATE BINARY \
                 AND typeof(_row.{name}) = typeof({value}){not_null}"
            )
        };
        parts.map(same).collect()
    }

    /// A condition that is true if the table has a row with this identity, byte for byte.
    pub fn is_present(&self, side: Side, identity: &[String]) -> String {
        let exists = |conditions: Vec<String>| {
            format!("EXISTS (SELECT 1 FROM {} WHERE {})", self.from(), conditions.join(" AND "))
        };
        let (key, rowid) = identity.split_at(self.shape.key.len());
        let ([rowid], Some(name)) = (rowid, self.rowid()) else {
            return exists(self.has_key_on(side, key, "="));
        };
        let by_rowid =
            exists([vec![format!("_row.{name} = {rowid}")], self.has_key_on(side, key, "IS")].concat());
        if key.is_empty() {
            by_rowid
        } else {
            format!(
                "CASE WHEN {rowid} IS NULL THEN {} ELSE {by_rowid} END",
                exists(self.has_key_on(side, key, "="))
            )
        }
    }
}

//! A database's id, policy and shipments, and the view that keeps them.

use rusqlite::Connection;
use schema_core::backend::{check_format, from_json, to_json};
use schema_core::changes::Unshipped;
use schema_core::{Cell, Result};
use serde::{Deserialize, Serialize};

use crate::capture::policy::{Policy, Shipments};
use crate::sql::Queries;

/// A view, because most tools that drop or empty the tables they do not know leave views alone.
pub const VIEW: &str = "_cdc_filter";
const FORMAT_VERSION: u32 = 2;
/// Ours is kept above this. A file that was made anew, or from a dump, counts its schema's versions from zero.
pub const LEAST_SCHEMA_VERSION: i64 = 1 << 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// Tells this database and its copies from any other. It is drawn when the state is first saved.
    pub id: Option<u64>,
    /// The policy, without what structs add to it.
    pub policy: Policy,
    /// Whether an operator has set the policy. Until then, a plain `enable` ships everything.
    pub is_chosen: bool,
    /// How often `release` has changed the policy. A sidecar from before a release is known by this.
    pub releases: u64,
    pub shipments: Shipments,
    /// What was withheld or missing when the triggers were last renewed.
    pub unshipped: Vec<Unshipped>,
}

/// What the view has.
pub enum View {
    Absent,
    /// The JSON that release 0.1.0 wrote.
    Old(String),
    Current(State),
}

impl View {
    pub fn read(connection: &Connection) -> Result<Self> {
        if !connection.has(VIEW)? {
            return Ok(Self::Absent);
        }
        let select = "SELECT CAST(format AS TEXT), `filter` FROM _cdc_filter";
        let stored: Option<(String, String)> = connection.all(select, [], |row| row.try_into())?.pop();
        let (format, text) = stored.unwrap_or_default();
        if format == "1" {
            return Ok(Self::Old(text));
        }
        check_format("the outbox", format, FORMAT_VERSION)?;
        from_json(VIEW, text).map(Self::Current)
    }
}

impl State {
    /// The same policy, for a database that has shipped nothing yet.
    pub fn for_new_database(self) -> Self {
        Self { policy: self.policy, is_chosen: self.is_chosen, ..Self::default() }
    }

    pub fn save(&self, connection: &Connection) -> Result<()> {
        let random = connection.first::<i64>("SELECT random()", [])?.map(i64::cast_unsigned);
        let text = Cell::from(&to_json(&Self { id: self.id.or(random), ..self.clone() })[..]);
        connection.script(&format!(
            "DROP VIEW IF EXISTS {VIEW}; CREATE VIEW {VIEW} AS SELECT {FORMAT_VERSION} AS format, {text} AS `filter`"
        ))
    }
}

pub fn schema_version(connection: &Connection) -> Result<i64> {
    Ok(connection.first("PRAGMA schema_version", [])?.unwrap_or_default())
}

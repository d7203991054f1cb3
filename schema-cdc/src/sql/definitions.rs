//! The statements of a file's schema. SQLite keeps no index of them, so they are read in one pass.

use std::collections::HashMap;

use rusqlite::{Connection, Row};
use schema_core::Result;

use super::introspect::{name_at, sql_at};
use super::queries::Queries;

#[derive(Default)]
pub(crate) struct Definitions {
    /// Of tables and indexes, by name in lower case.
    statements: HashMap<Vec<u8>, String>,
    /// By their table's name in lower case, oldest first.
    pub triggers: HashMap<String, Vec<Trigger>>,
}

pub(crate) struct Trigger {
    pub name: String,
    pub sql: String,
}

impl Trigger {
    pub(crate) fn is_ours(&self) -> bool {
        self.name.starts_with("_cdc_")
    }
}

impl Definitions {
    pub(crate) fn read(connection: &Connection) -> Result<Self> {
        let select = "SELECT type = 'trigger', name, tbl_name, sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid";
        let mut all = Self::default();
        let add = |row: &Row<'_>| {
            let sql = sql_at(row, 3)?.unwrap_or_default();
            if row.get(0)? {
                let of_table = all.triggers.entry(name_at(row, 2)?.to_ascii_lowercase()).or_default();
                of_table.push(Trigger { name: name_at(row, 1)?, sql });
            } else {
                all.statements.insert(row.get_ref(1)?.as_bytes()?.to_ascii_lowercase(), sql);
            }
            Ok(())
        };
        connection.all(select, [], add)?;
        Ok(all)
    }

    /// The statement that made a table or an index.
    pub(crate) fn of(&self, name: &[u8]) -> Option<&str> {
        self.statements.get(&name.to_ascii_lowercase()).map(String::as_str)
    }

    pub(crate) fn triggers_on(&self, table: &str) -> &[Trigger] {
        self.triggers.get(&table.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }
}

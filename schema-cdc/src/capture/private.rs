//! Keeping track of `private` fields, whose struct knows them only under the names that it gave them.

use rusqlite::Connection;
use schema_core::Result;
use schema_core::backend::Placement;
use serde::{Deserialize, Serialize};

use super::name::{self, Name};

pub(super) const TRACER: &str = "_cdc_private_";

#[derive(Default, Clone, Serialize, Deserialize)]
pub(super) struct Private {
    /// The fields that structs declare. Each has the tracer with its index, while it exists.
    fields: Vec<Name>,
    /// Those that the file lacks for a known reason: they were renamed, or the operator has accepted it.
    gone: Vec<Name>,
}

impl Private {
    pub(super) fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub(super) fn fields(&self) -> &[Name] {
        &self.fields
    }

    pub(super) fn is_accounted_for(&self, field: &Name) -> bool {
        field.is_private && self.gone.contains(field)
    }

    /// Catches up with the structs and the tracers. Returns the fields that another program renamed, as they are
    /// called now.
    pub(super) fn follow(&mut self, connection: &Connection, declared: &[Placement]) -> Result<Vec<Name>> {
        let before = std::mem::replace(&mut self.fields, fields_of(declared));
        let mut renamed = Vec::new();
        for (index, now) in name::tracers(connection, TRACER)? {
            let old = before.get(index as usize);
            if old != Some(&now) {
                self.gone.extend(old.cloned());
                renamed.push(Name { like: Some(old.unwrap_or(&now).to_string()), is_private: true, ..now });
            }
        }
        if !self.gone.is_empty() {
            let known = Name::all(connection)?;
            self.gone.retain(|name| self.fields.contains(name) && !known.contains(name));
        }
        Ok(renamed)
    }

    /// Accepts that the fields which are not among the `known` names are gone.
    pub(super) fn review(&mut self, known: &[Name]) {
        self.gone = self.fields.iter().filter(|name| !known.contains(name)).cloned().collect();
    }

    /// Creates the tracers, of which the file has none.
    pub(super) fn trace(&self, connection: &Connection) -> Result<()> {
        name::trace(connection, TRACER, &self.fields)
    }
}

fn fields_of(declared: &[Placement]) -> Vec<Name> {
    let mut fields = Vec::new();
    for Placement { table, .. } in declared {
        fields.extend(table.columns.iter().filter(|column| column.private).map(|column| Name {
            table: table.name.clone(),
            column: Some(column.name.clone()),
            like: None,
            is_private: true,
        }));
    }
    fields
}

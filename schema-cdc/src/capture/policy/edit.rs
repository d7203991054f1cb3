//! Changing a policy. After each change, nothing in `ship` covers an exclusion.

use std::collections::BTreeSet;

use schema_core::{Error, Result};

use super::decide::Shipments;
use super::name::Name;
use super::rules::{Policy, Unlisted, Verdict, entries_of};
use super::schema::Schema;
use crate::sql::join;

/// What [`enable`](crate::capture::enable) adds to the policy. Names match whatever their ASCII case.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Ship these tables and those named earlier, and ignore the rest.
    pub tables: Vec<String>,
    /// Never these, each `TABLE` or `TABLE.COLUMN`. What ships now is spelled out, so later names are withheld.
    pub exclude: Vec<String>,
}

impl Policy {
    pub(in crate::capture) fn select(
        &mut self,
        selection: &Selection,
        schema: &Schema,
        shipments: &Shipments,
    ) -> Result<()> {
        for asked in &selection.tables {
            self.choose(asked, schema, shipments)?;
        }
        let mut exclusions = Vec::new();
        for asked in &selection.exclude {
            // A name with dots in it may be read in several ways, and each is excluded.
            exclusions.extend(self.readings(asked, schema, shipments)?);
        }
        for table in &schema.tables {
            let mut key =
                table.columns.iter().filter(|column| column.is_key).map(|column| table.name_of(column));
            if let Some(name) = key.find(|name| exclusions.contains(name)) {
                return Err(Error::Invalid(format!(
                    "`{name}` is part of the key, which every change needs; exclude the whole table instead"
                )));
            }
        }
        self.add_exclusions(exclusions, schema, shipments);
        Ok(())
    }

    fn choose(&mut self, asked: &str, schema: &Schema, shipments: &Shipments) -> Result<()> {
        let table = asked.into();
        match schema.table(&table) {
            Some(found) if found.columns.is_empty() => {
                return Err(Error::Invalid(format!(
                    "`{asked}` is a virtual table, which cannot have triggers"
                )));
            }
            None if !shipments.shipped.contains_key(&table) => return Err(unknown(asked, schema)),
            _ => {}
        }
        self.ship.remove(&Name::every_table());
        self.unlisted = Unlisted::Ignore;
        // Naming a table again must not ship the columns that have been withheld since.
        if !self.ships_by_name(&table) {
            self.ship.insert(Name::Table(table));
        }
        Ok(())
    }

    /// Adds exclusions, and never ships more than before.
    pub(in crate::capture) fn add_exclusions(
        &mut self,
        names: Vec<Name>,
        schema: &Schema,
        shipments: &Shipments,
    ) {
        let before = self.with_structs(schema);
        for name in &names {
            if let Name::Column(table, _) = name {
                // The table's struct no longer speaks for it.
                self.ship.extend(entries_of(&before.ship, table).cloned());
            }
        }
        for name in names {
            self.ship
                .retain(|entry| matches!(entry, Name::Pattern(_)) || !(*entry == name || name.covers(entry)));
            self.exclude.insert(name);
        }
        self.spell_out(&before, schema, shipments);
    }

    /// Ships the `asked` names, and removes their exclusions.
    pub(in crate::capture) fn release(
        &mut self,
        asked: &[String],
        schema: &Schema,
        shipments: &Shipments,
    ) -> Result<()> {
        let mut names = Vec::new();
        for asked in asked {
            let readings = self.readings(asked, schema, shipments)?;
            let exact = readings.iter().find(|name| name.to_string().eq_ignore_ascii_case(asked));
            let Some(name) = exact.or(readings.first().filter(|_| readings.len() == 1)) else {
                let readings = join(&readings, " or ", |name| format!("`{name}`"));
                return Err(Error::Invalid(format!("`{asked}` has several meanings; write {readings}")));
            };
            self.exclude.remove(name);
            names.push(name.clone());
        }
        for name in names {
            if schema.structs.iter().any(|declared| declared.private.contains(&name)) {
                return Err(Error::Invalid(format!(
                    "`{name}` is a `private` field; change its struct instead"
                )));
            }
            if let Name::Table(table) | Name::Column(table, _) = &name
                && let Some(wider) =
                    self.exclude.iter().find(|wider| wider.covers(&Name::Table(table.clone())))
            {
                return Err(Error::Invalid(format!(
                    "`{name}` is excluded as part of `{wider}`; release that"
                )));
            }
            self.ship.insert(name);
        }
        self.spell_out(&self.with_structs(schema), schema, shipments);
        Ok(())
    }

    /// Takes `ship` and `unlisted` from `new`. Exclusions add up.
    pub(in crate::capture) fn replace(&mut self, new: &Self, schema: &Schema) -> Result<()> {
        let merged = Self { exclude: &self.exclude | &new.exclude, ..new.clone() };
        if let Some((entry, excluded)) = merged.with_structs(schema).conflicts().next() {
            return Err(Error::Invalid(format!(
                "the policy ships `{entry}`, which covers `{excluded}`, and this database excludes that; \
                 list the tables and columns to ship by name, or release it"
            )));
        }
        *self = merged;
        Ok(())
    }

    /// Replaces each entry of `ship` that covers an exclusion with the names that it ships under `before`.
    pub(in crate::capture) fn spell_out(&mut self, before: &Self, schema: &Schema, shipments: &Shipments) {
        let now = self.with_structs(schema);
        for entry in now.conflicts().map(|(entry, _)| entry).collect::<BTreeSet<_>>() {
            self.ship.remove(entry);
            for table in schema.tables.iter().filter(|table| entry.touches(&table.name)) {
                let shipped = table.columns.iter().filter(|column| {
                    before.verdict(table, column) == Verdict::Shipped
                        && now.verdict(table, column) != Verdict::Excluded
                });
                let shipped: Vec<_> = shipped.map(|column| table.name_of(column)).collect();
                let has_exclusion = entries_of(&now.exclude, &table.name).next().is_some();
                if has_exclusion || shipped.is_empty() || shipped.len() < table.columns.len() {
                    self.ship.extend(shipped);
                } else {
                    self.ship.insert(Name::Table(table.name.clone()));
                }
            }
            // A missing table stays missing.
            if let Name::Table(table) = entry
                && schema.table(table).is_none()
            {
                let columns = shipments.shipped.get(table).into_iter().flatten();
                let shipped = columns.filter(|column| !now.excludes_column(table, column));
                self.ship.extend(shipped.map(|column| Name::Column(table.clone(), column.clone())));
            }
        }
    }

    /// What `asked` may mean, with or without escapes, among the names of the file and of the policy.
    fn readings(&self, asked: &str, schema: &Schema, shipments: &Shipments) -> Result<BTreeSet<Name>> {
        let listed = self.ship.iter().chain(&self.exclude).cloned();
        let known = schema.names().chain(listed).chain(shipments.shipped.keys().cloned().map(Name::Table));
        let is_meant =
            |name: &Name| [name.plain(), name.to_string()].iter().any(|it| it.eq_ignore_ascii_case(asked));
        let readings: BTreeSet<_> = known.filter(is_meant).collect();
        if readings.is_empty() { Err(unknown(asked, schema)) } else { Ok(readings) }
    }
}

fn unknown(asked: &str, schema: &Schema) -> Error {
    let known = match asked.rsplit_once('.').and_then(|(table, _)| schema.table(&table.into())) {
        Some(table) => {
            format!(
                "that table's columns are: {}",
                join(&table.columns, ", ", |column| column.name.0.clone())
            )
        }
        None => {
            let tables = schema.tables.iter().filter(|table| !table.columns.is_empty());
            format!("its tables are: {}", join(tables, ", ", |table| table.name.0.clone()))
        }
    };
    Error::Invalid(format!("`{asked}` is not in the file; {known}"))
}

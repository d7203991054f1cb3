//! A policy, and what it says of one name.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::name::{Name, Word};
use super::schema::{Column, Kind, Schema, Table};

/// Which tables and columns ship. Its text is TOML.
///
/// ```
/// let policy: schema_cdc::capture::Policy = r#"
///     ship    = ["orders", "events_*", "users.id", "users.name"]
///     exclude = ["users.password_hash", "sessions"]
/// "#.parse()?;
/// # Ok::<(), schema_core::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub(in crate::capture) ship: BTreeSet<Name>,
    pub(in crate::capture) exclude: BTreeSet<Name>,
    pub(in crate::capture) unlisted: Unlisted,
}

/// What becomes of a table that neither list has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unlisted {
    #[default]
    Withhold,
    Ignore,
}

/// What a policy says of a column. The greater wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Shipped,
    Withheld,
    Excluded,
}

fn patterns(names: &BTreeSet<Name>) -> impl Iterator<Item = &Name> {
    names.iter().take_while(|name| matches!(name, Name::Pattern(_)))
}

/// The entries that name the table, or a column of it.
pub fn entries_of<'n>(names: &'n BTreeSet<Name>, table: &'n Word) -> impl Iterator<Item = &'n Name> {
    let columns = names.range(Name::Column(table.clone(), Word::default())..);
    names.get(&Name::Table(table.clone())).into_iter().chain(columns.take_while(|name| name.touches(table)))
}

impl Policy {
    /// `ship = ["*"]`.
    pub(in crate::capture) fn everything() -> Self {
        Self { ship: [Name::every_table()].into(), ..Self::default() }
    }

    /// The policy in force, to which `private` fields add exclusions and `cdc` structs add what they declare.
    /// A struct adds nothing to `ship` once the operator has excluded any of it, since it may rename that.
    pub(in crate::capture) fn with_structs(&self, schema: &Schema) -> Self {
        let mut whole = self.clone();
        for declared in &schema.structs {
            whole.exclude.extend(declared.private.iter().cloned());
            let is_restricted = self.excludes_table(&declared.table)
                || entries_of(&self.exclude, &declared.table).any(|name| !declared.private.contains(name));
            if !declared.is_cdc || is_restricted {
                continue;
            }
            if declared.private.is_empty() {
                whole.ship.insert(Name::Table(declared.table.clone()));
            } else {
                whole.ship.extend(declared.public.iter().cloned());
            }
        }
        whole
    }

    pub(in crate::capture) fn excludes_table(&self, table: &Word) -> bool {
        self.exclude.contains(&Name::Table(table.clone()))
            || patterns(&self.exclude).any(|pattern| pattern.touches(table))
    }

    pub(in crate::capture) fn excludes_column(&self, table: &Word, column: &Word) -> bool {
        self.exclude.contains(&Name::Column(table.clone(), column.clone())) || self.excludes_table(table)
    }

    pub(super) fn ships_by_name(&self, table: &Word) -> bool {
        entries_of(&self.ship, table).next().is_some()
    }

    pub(super) fn ships_by_pattern(&self, table: &Table) -> bool {
        table.kind != Kind::MaybeShadow && patterns(&self.ship).any(|pattern| pattern.touches(&table.name))
    }

    /// A generated column fares no better than the columns that it is computed from.
    pub(in crate::capture) fn verdict(&self, table: &Table, column: &Column) -> Verdict {
        let inputs = column.inputs.iter().map(|input| self.verdict_by_name(table, input));
        inputs.fold(self.verdict_by_name(table, &column.name), Verdict::max)
    }

    fn verdict_by_name(&self, table: &Table, column: &Word) -> Verdict {
        let is_namesake = |name: &Name| matches!(name, Name::Column(_, excluded) if excluded == column);
        if self.excludes_column(&table.name, column) {
            Verdict::Excluded
        } else if self.ship.contains(&Name::Table(table.name.clone()))
            || self.ship.contains(&Name::Column(table.name.clone(), column.clone()))
            || (self.ships_by_pattern(table) && !self.exclude.iter().any(is_namesake))
        {
            Verdict::Shipped
        } else {
            Verdict::Withheld
        }
    }

    /// Each pattern or bare table in `ship` that covers an exclusion, with that exclusion. Under such an entry,
    /// a secret would ship once it is renamed.
    pub(super) fn conflicts(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.exclude.iter().flat_map(|excluded| {
            let candidates: Vec<_> = match excluded {
                Name::Pattern(_) => self.ship.iter().collect(),
                Name::Table(table) | Name::Column(table, _) => {
                    patterns(&self.ship).chain(self.ship.get(&Name::Table(table.clone()))).collect()
                }
            };
            candidates.into_iter().filter(|entry| entry.covers(excluded)).map(move |entry| (entry, excluded))
        })
    }
}

//! From a policy and a file's names to what is shipped, withheld, missing and retired.

use std::collections::{BTreeMap, BTreeSet};

use schema_core::changes::{Absence, Unshipped};
use serde::{Deserialize, Serialize};

use super::name::Word;
use super::rules::{Policy, Unlisted, Verdict};
use super::schema::{Column, Kind, Schema, Table};

/// What one database has shipped.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Shipments {
    /// The tables whose rows the sinks have, with the columns that were last shipped.
    pub shipped: BTreeMap<Word, Vec<Word>>,
    /// Those of them that were last shipped by their own name.
    #[serde(default)]
    pub named: BTreeSet<Word>,
    /// The tables that the sinks are to empty.
    pub retired: BTreeSet<Word>,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// The tables that ship, with their columns that do.
    pub shipped: BTreeMap<Word, Vec<Word>>,
    pub unshipped: Vec<Unshipped>,
    /// The tables that are gone and were taken out of `ship`. The sinks keep their rows.
    pub kept: Vec<Word>,
    /// The tables that cannot be captured, and that the policy does not leave out anyway.
    pub unreadable: Vec<Word>,
    /// What has shipped once this is in force.
    pub shipments: Shipments,
}

impl Decision {
    pub fn new(policy: &Policy, schema: &Schema, shipments: &Shipments) -> Self {
        let mut decision = Self { shipments: shipments.clone(), ..Self::default() };
        for table in schema.tables.iter().filter(|table| !policy.excludes_table(&table.name)) {
            decision.add(policy, table, shipments.shipped.get(&table.name));
        }
        let present: BTreeSet<_> = schema.tables.iter().map(|table| &table.name).collect();
        for table in shipments.shipped.keys() {
            let is_gone = !present.contains(table);
            let is_named = policy.ships_by_name(table);
            if policy.excludes_table(table) || (is_gone && !is_named && !shipments.named.contains(table)) {
                decision.shipments.shipped.remove(table);
                decision.shipments.named.remove(table);
                decision.shipments.retired.insert(table.clone());
            } else if is_gone && !is_named {
                decision.kept.push(table.clone());
            } else if is_gone {
                decision.shipments.named.insert(table.clone());
                let missing = Unshipped { table: table.0.clone(), column: None, state: Absence::Missing };
                decision.unshipped.push(missing);
            }
        }
        // A store's table and its struct go together only through `drop_retired`, which means to empty it.
        for declared in &schema.structs {
            decision.shipments.named.remove(&declared.table);
        }
        decision
    }

    /// Decides on a table that is there and not excluded. `before` has its columns, if the sinks have its rows.
    fn add(&mut self, policy: &Policy, table: &Table, before: Option<&Vec<Word>>) {
        let is_listed = policy.ships_by_name(&table.name) || policy.ships_by_pattern(table);
        if !is_listed && before.is_none() && policy.unlisted == Unlisted::Ignore {
            return;
        }
        if table.kind == Kind::Unreadable {
            self.unreadable.push(table.name.clone());
            if before.is_some() {
                self.withhold(table, None);
            }
            return;
        }
        if !is_listed {
            return self.withhold(table, None);
        }
        let columns = |verdict: Verdict| -> Vec<&Column> {
            table.columns.iter().filter(|column| policy.verdict(table, column) == verdict).collect()
        };
        let [shipped, withheld, excluded] =
            [Verdict::Shipped, Verdict::Withheld, Verdict::Excluded].map(columns);
        let is_lost = |name: &Word| {
            let is_decided = shipped.iter().chain(&excluded).any(|column| column.name == *name);
            !is_decided && !policy.excludes_column(&table.name, name)
        };
        // Shipping the rest would blank the lost column in the sinks.
        let may_be_renamed = !withheld.is_empty() && before.into_iter().flatten().any(is_lost);
        let lacks_key = withheld.iter().chain(&excluded).any(|column| column.is_key);
        if may_be_renamed || lacks_key || shipped.is_empty() {
            self.withhold(table, None);
        } else {
            self.ship(table, &shipped, policy.ships_by_name(&table.name));
        }
        for column in withheld {
            self.withhold(table, Some(column));
        }
    }

    fn ship(&mut self, table: &Table, columns: &[&Column], is_named: bool) {
        let columns: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        self.shipments.retired.remove(&table.name);
        self.shipments.named.remove(&table.name);
        self.shipments.named.extend(is_named.then(|| table.name.clone()));
        // An insert alone would keep the letter case of the old key.
        self.shipments.shipped.remove(&table.name);
        self.shipments.shipped.insert(table.name.clone(), columns.clone());
        self.shipped.insert(table.name.clone(), columns);
    }

    fn withhold(&mut self, table: &Table, column: Option<&Column>) {
        let column = column.map(|column| column.name.0.clone());
        self.unshipped.push(Unshipped { table: table.name.0.clone(), column, state: Absence::Withheld });
    }
}

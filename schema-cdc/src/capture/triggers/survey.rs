//! A policy applied to a file: the tables that are captured, and the reasons for the rest.

use std::sync::Arc;

use rusqlite::Connection;
use schema_core::Result;
use schema_core::changes::{Column, Coverage, Layout, Unshipped};
use serde::Serialize;

use super::source::{Image, Source};
use super::state::State;
use super::stored::Stored;
use super::tables::Tables;
use super::warnings;
use crate::capture::policy::{Decision, Policy, Schema, Table, Verdict, Word};
use crate::sql::introspect::{self, Shape};

/// What a file captures.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The captured tables, with the columns that are shipped.
    pub tables: Vec<Arc<Layout>>,
    /// The names that are withheld or missing.
    pub unshipped: Vec<Unshipped>,
    /// Each table or column that cannot be captured, and why.
    pub skipped: Vec<String>,
    /// Writes to this schema that triggers may miss.
    pub warnings: Vec<String>,
}

pub struct Survey {
    /// Its state is the one that the file should have now.
    pub stored: Stored,
    /// The policy in force, with what structs add.
    pub policy: Policy,
    pub decision: Decision,
    /// The tables that the sinks have yet to empty.
    pub newly_retired: Vec<Word>,
    pub sources: Vec<Source>,
    pub report: Report,
}

impl Survey {
    /// `None` if capture is off.
    pub fn of(connection: &Connection) -> Result<Option<Self>> {
        Stored::find(connection)?.map(|stored| Self::after(connection, stored, |_, _| Ok(()))).transpose()
    }

    /// What the file would capture after an `edit` of its state. This only reads.
    pub fn after(
        connection: &Connection,
        mut stored: Stored,
        edit: impl FnOnce(&mut State, &Schema) -> Result<()>,
    ) -> Result<Self> {
        let mut tables = Tables::read(connection)?;
        let schema = std::mem::take(&mut tables.schema);
        let state = &mut stored.state;
        if !stored.inherited.is_empty() {
            state.policy.add_exclusions(stored.inherited.clone(), &schema, &state.shipments);
        }
        edit(state, &schema)?;
        // A field may have become `private`.
        state.policy.spell_out(&state.policy.with_structs(&schema), &schema, &state.shipments);
        let policy = state.policy.with_structs(&schema);
        let decision = Decision::new(&policy, &schema, &state.shipments);
        let newly_retired =
            decision.shipments.retired.difference(&state.shipments.retired).cloned().collect();
        state.shipments.clone_from(&decision.shipments);
        state.unshipped.clone_from(&decision.unshipped);
        let unreadable =
            decision.unreadable.iter().map(|name| format!("`{}`: {}", name.0, tables.obstacles[name]));
        let report = Report {
            unshipped: decision.unshipped.clone(),
            skipped: unreadable.collect(),
            ..Report::default()
        };
        let mut survey = Self { stored, policy, decision, newly_retired, sources: Vec::new(), report };
        for table in &schema.tables {
            survey.add_source(connection, table, &mut tables);
        }
        survey.report.skipped.sort();
        Ok(survey)
    }

    fn add_source(&mut self, connection: &Connection, table: &Table, tables: &mut Tables) {
        let Some(mut shipped) = self.decision.shipped.get(&table.name).cloned() else { return };
        let Some(shape) = tables.shapes.remove(&table.name) else { return };
        let mut skip = |column: &Word, why: &str| {
            self.report.skipped.push(format!("`{}.{}`: {why}", shape.name, column.0));
        };
        for column in shipped.extract_if(.., |column| !introspect::can_read(connection, &shape, &column.0)) {
            skip(&column, "only the application can compute it");
        }
        let mut secrets = Vec::new();
        for column in table.columns.iter().filter(|it| self.policy.verdict(table, it) == Verdict::Excluded) {
            if !self.policy.excludes_column(&table.name, &column.name) {
                skip(&column.name, "it is computed from an excluded column");
            }
            secrets.push(column.name.clone());
        }
        let image = image(&shape, tables.declared.get(&table.name), &shipped);
        self.report.tables.push(image.layout.clone());
        self.report.warnings.extend(warnings::of(&shape, tables.definitions.triggers_on(&shape.name)));
        self.sources.push(Source { shape, image, secrets });
    }

    /// Whether the view has the policy.
    pub fn is_saved(&self) -> bool {
        let Stored { state, saved, .. } = &self.stored;
        saved.as_ref().is_some_and(|saved| saved.policy == state.policy && saved.is_chosen == state.is_chosen)
    }

    pub fn coverage(&self) -> Coverage {
        let unshipped = self.report.unshipped.clone();
        let kept = self.decision.kept.iter().map(|table| table.0.clone()).collect();
        let mut coverage =
            Coverage { tables: self.report.tables.clone(), unshipped, retired: Vec::new(), kept };
        let retired = self.decision.shipments.retired.iter().map(|table| table.0.clone());
        coverage.retired = retired.filter(|table| !coverage.spares(table)).collect();
        coverage
    }
}

fn image(shape: &Shape, declared: Option<&schema_core::Table>, shipped: &[Word]) -> Image {
    // A declared table's columns come in the struct's order, whatever order they were added in.
    let mut columns = declared.map_or_else(Vec::new, |table| Layout::of(table).columns);
    columns.retain(|column| shape.columns.iter().any(|real| real.name == column.name));
    let undeclared =
        shape.columns.iter().filter(|real| declared.is_none_or(|table| table.position(&real.name).is_none()));
    columns.extend(undeclared.map(|real| Column { name: real.name.clone(), affinity: real.affinity }));
    columns.retain(|column| shipped.iter().any(|shipped| shipped.0 == column.name));
    let version = declared.map_or(0, |table| table.version);
    let mut layout = Layout { table: shape.name.clone(), version, columns, key: Vec::new() };
    layout.key =
        shape.key.iter().filter_map(|part| layout.position(&shape.columns[part.column].name)).collect();
    let may_be_null = |part: &introspect::Part| !shape.columns[part.column].not_null;
    let has_rowid =
        shape.has_rowid && !shape.key_is_rowid && (shape.key.is_empty() || shape.key.iter().any(may_be_null));
    let packed = (declared.iter().flat_map(|table| table.key()))
        .filter(|part| part.shape.is_packed_in_key())
        .filter_map(|part| Some((layout.position(&part.name)?, part.shape.clone())))
        .collect();
    Image { layout: Arc::new(layout), has_rowid, packed }
}

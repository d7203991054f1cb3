//! Rows carried from one version of their table to the next.

use std::sync::Arc;

use schema_core::Cell;
use schema_core::changes::Layout;

use super::descriptor::{Descriptor, extra_columns, is_same_shape};
use super::folder::{Stage, Text, Versions};
#[cfg(feature = "lua")]
use super::script::Script;
use crate::sink::json::{JsonRow, parse_cell};
use crate::{Failure, Outcome};

/// From a table's shape in one version to that in the next.
pub(super) struct Step {
    /// Where each new column's value comes from, before any script runs.
    sources: Vec<Source>,
    /// A hash of all that decides what the step does.
    pub hash: u64,
    #[cfg(feature = "lua")]
    script: Option<Script>,
}

enum Source {
    Column(usize),
    Value(Cell),
}

impl Step {
    pub(super) fn new(
        old: &Arc<Layout>,
        descriptor: &Descriptor,
        new: &Arc<Layout>,
        file: &Text,
        script: Option<Text>,
    ) -> Outcome<Self> {
        let mut sources = Vec::new();
        for column in &descriptor.columns {
            sources.push(match (&column.renamed_from, old.position(&column.name), &column.default) {
                (Some(name), ..) => Source::Column(old.position(name).ok_or_else(|| file.blame(name, "is not a column of the version before"))?),
                (None, Some(at), _) => Source::Column(at),
                (None, None, Some(default)) => Source::Value(default.clone()),
                (None, None, None) if script.is_some() => Source::Value(Cell::Null),
                (None, None, None) => {
                    return Err(file.blame(&column.name, "is new, so older rows need a value: give it `renamed_from` or `default`, or add a script"));
                }
            });
        }
        let old_key =
            new.key.iter().map(|at| if let Source::Column(at) = sources[*at] { Some(at) } else { None });
        if !old_key.eq(old.key.iter().copied().map(Some)) {
            return Err(file.blame(
                "key",
                "is not the key of the version before; a table with another key needs another name",
            ));
        }
        let text = schema_core::backend::to_json(&(
            descriptor,
            script.as_ref().map(|script| script.text.trim_end()),
        ));
        #[cfg(not(feature = "lua"))]
        if let Some(script) = script {
            return Err(Failure::fatal("scripts need the `lua` feature").at(script.path.display()));
        }
        Ok(Self {
            sources,
            hash: xxhash_rust::xxh3::xxh3_64(text.as_bytes()),
            #[cfg(feature = "lua")]
            script: script.map(|text| Script::load(&text, old, new)).transpose()?,
        })
    }

    /// The old column that the new one at `at` is declared to be.
    pub(super) fn source(&self, at: usize) -> Option<usize> {
        if let Source::Column(old) = self.sources[at] { Some(old) } else { None }
    }

    /// Without `use_script`, only what is declared is done.
    #[cfg_attr(not(feature = "lua"), allow(clippy::unnecessary_wraps, reason = "only a script can fail"))]
    fn apply(&self, old: &[Cell], use_script: bool) -> Result<Vec<Cell>, String> {
        let declared = self.sources.iter().map(|source| match source {
            Source::Column(at) => old[*at].clone(),
            Source::Value(value) => value.clone(),
        });
        #[cfg(feature = "lua")]
        if let Some(script) = self.script.as_ref().filter(|_| use_script) {
            return script.run(old, &declared.collect::<Vec<_>>());
        }
        let _ = use_script;
        Ok(declared.collect())
    }
}

/// How rows of one layout reach the newest version of their table.
pub(super) struct Route {
    /// The version that brought the layout, or the one that it only adds columns to.
    pub version: u32,
    /// Whether the rows are in the newest shape already.
    pub is_current: bool,
    /// The newest layout, widened by any columns that no version has.
    pub layout: Arc<Layout>,
    /// What lifting adds to a row's checksum.
    pub stamp: u64,
    stage: usize,
    /// Where each of the stage's columns is in the row.
    order: Vec<usize>,
    /// Where each added column is in the row, the first later stage that has it, and its place there. One that
    /// no stage has goes last.
    extras: Vec<(usize, Option<usize>, usize)>,
}

impl Route {
    /// `None` if no stage has the layout's shape, or all but some added columns of it.
    pub(super) fn find(stages: &[Stage], found: &Layout) -> Option<Self> {
        let fitting = stages
            .iter()
            .enumerate()
            .filter_map(|(at, stage)| Some((at, extra_columns(&stage.layout, found)?)));
        let (stage, added) = fitting.min_by_key(|(at, added)| {
            (!is_same_shape(&stages[*at].layout, found), added.len(), usize::MAX - at)
        })?;
        let mut layout = Layout::clone(&stages.last()?.layout);
        let mut extras = Vec::new();
        for column in added {
            let place = |at: usize| {
                let columns = &stages[at].layout.columns;
                Some((
                    Some(at),
                    columns.iter().position(|known| known.name.eq_ignore_ascii_case(&column.name))?,
                ))
            };
            let (joins, to) =
                (stage + 1..stages.len()).find_map(place).unwrap_or((None, layout.columns.len()));
            extras.push((found.position(&column.name)?, joins, to));
            layout.columns.extend(joins.is_none().then(|| column.clone()));
        }
        Some(Self {
            version: stages[stages[..=stage].iter().rposition(|stage| stage.step.is_some()).unwrap_or(0)]
                .version,
            stamp: super::rules::stamp(&stages[stage..]),
            is_current: stages[stage + 1..].iter().all(|stage| stage.step.is_none()),
            layout: Arc::new(layout),
            order: stages[stage]
                .layout
                .columns
                .iter()
                .map(|column| found.position(&column.name))
                .collect::<Option<_>>()?,
            stage,
            extras,
        })
    }

    pub(super) fn lift(
        &self,
        stages: &[Stage],
        row: &[Cell],
        use_scripts: bool,
    ) -> Result<Vec<Cell>, String> {
        let mut cells: Vec<_> = self.order.iter().map(|at| row[*at].clone()).collect();
        let join = |cells: &mut [Cell], stage: Option<usize>| {
            for (from, _, to) in self.extras.iter().filter(|(_, joins, _)| *joins == stage) {
                cells[*to] = row[*from].clone();
            }
        };
        for (at, pair) in (self.stage + 1..).zip(stages[self.stage..].windows(2)) {
            cells = match &pair[1].step {
                Some(step) => step.apply(&cells, use_scripts)?,
                // The same shape, perhaps in another order.
                None => pair[1]
                    .layout
                    .columns
                    .iter()
                    .filter_map(|column| Some(cells[pair[0].layout.position(&column.name)?].clone()))
                    .collect(),
            };
            join(&mut cells, Some(at));
        }
        cells.resize(self.layout.columns.len(), Cell::Null);
        join(&mut cells, None);
        Ok(cells)
    }
}

impl Versions {
    /// Lifts a sample row, given and returned as a JSON object, from a version to the newest. By default it
    /// starts from the last version in which the table had another shape.
    pub fn try_row(&self, table: &str, version: Option<u32>, row: &str) -> Outcome<String> {
        let known = || self.tables.keys().cloned().collect::<Vec<_>>().join(", ");
        let stages = self.tables.get(table).ok_or_else(|| {
            Failure::fatal(format_args!("no version has a table `{table}`; they have: {}", known()))
        })?;
        let stage = match version {
            Some(version) => self
                .stage(table, version)
                .ok_or_else(|| Failure::fatal(format_args!("v{version} has no table `{table}`")))?,
            None => &stages[stages.iter().rposition(|stage| stage.step.is_some()).map_or(0, |at| at - 1)],
        };
        let entries: serde_json::Map<_, _> = serde_json::from_str(row).map_err(|error| {
            Failure::fatal(format_args!(r#"the row must be a JSON object, such as {{"id": 1}}: {error}"#))
        })?;
        let mut cells = vec![Cell::Null; stage.layout.columns.len()];
        for (name, value) in &entries {
            let at = stage.layout.position(name).ok_or_else(|| {
                Failure::fatal(format_args!("`{table}` has no column `{name}` in v{}", stage.version))
            })?;
            cells[at] = parse_cell(value).ok_or_else(|| {
                Failure::fatal(format_args!(
                    r#"`{name}` must be null, a 64-bit integer, a real, a string or {{"$blob": "BASE64"}}"#
                ))
            })?;
        }
        let stages = &stages[stages.partition_point(|earlier| earlier.version < stage.version)..];
        let route = Route::find(stages, &stage.layout)
            .ok_or_else(|| Failure::fatal("the version does not fit itself"))?;
        let lifted = route.lift(stages, &cells, true).map_err(Failure::Fatal)?;
        Ok(schema_core::backend::to_json(&JsonRow(&route.layout, &lifted)))
    }
}

//! A table in one version, and the step that leads to it from the version before.

use std::sync::Arc;

use schema_core::Cell;
use schema_core::changes::Layout;

use super::descriptor::Descriptor;
#[cfg(feature = "lua")]
use super::script::Script;
use super::text::Text;
use crate::Outcome;

/// One table in one version.
pub(super) struct Stage {
    pub version: u32,
    pub descriptor: Descriptor,
    pub layout: Arc<Layout>,
    /// How a row gets here from the stage before, unless it need not change.
    pub step: Option<Step>,
}

/// From a table's shape in one version to that in the next.
pub(super) struct Step {
    /// Where each new column's value comes from, before any script runs.
    sources: Vec<Source>,
    /// A hash of all that decides what the step does.
    pub hash: u64,
    #[cfg(feature = "lua")]
    script: Option<Script>,
}

/// Whether a row goes through the scripts, or only through the declared renames and defaults.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scripts {
    Run,
    Skip,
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
            sources.push(if let Some(name) = &column.renamed_from {
                let unknown = || file.blame(name, "is not a column of the version before");
                Source::Column(old.position(name).ok_or_else(unknown)?)
            } else if let Some(at) = old.position(&column.name) {
                Source::Column(at)
            } else if column.default.is_some() || script.is_some() {
                Source::Value(column.default.clone().unwrap_or(Cell::Null))
            } else {
                let why = "is new, so older rows need a value: give it `renamed_from` or `default`, or add a script";
                return Err(file.blame(&column.name, why));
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
            return Err(crate::Failure::fatal("scripts need the `lua` feature").at(script.path.display()));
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

    #[cfg_attr(
        not(feature = "lua"),
        allow(clippy::unnecessary_wraps, unused_variables, reason = "only a script can fail")
    )]
    pub(super) fn apply(&self, old: &[Cell], scripts: Scripts) -> Result<Vec<Cell>, String> {
        let declared = self.sources.iter().map(|source| match source {
            Source::Column(at) => old[*at].clone(),
            Source::Value(value) => value.clone(),
        });
        #[cfg(feature = "lua")]
        if let Some(script) = self.script.as_ref().filter(|_| scripts == Scripts::Run) {
            return script.run(old, &declared.collect::<Vec<_>>());
        }
        Ok(declared.collect())
    }
}

/// The sum of the steps that lead from the first of these stages to the last.
pub(super) fn stamp(stages: &[Stage]) -> u64 {
    stages[1..]
        .iter()
        .filter_map(|stage| stage.step.as_ref())
        .fold(0, |sum, step| sum.wrapping_add(step.hash))
}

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

    /// Without `use_script`, only what is declared is done.
    #[cfg_attr(not(feature = "lua"), allow(clippy::unnecessary_wraps, reason = "only a script can fail"))]
    pub(super) fn apply(&self, old: &[Cell], use_script: bool) -> Result<Vec<Cell>, String> {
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

/// The sum of the steps that lead from the first of these stages to the last.
pub(super) fn stamp(stages: &[Stage]) -> u64 {
    stages[1..]
        .iter()
        .filter_map(|stage| stage.step.as_ref())
        .fold(0, |sum, step| sum.wrapping_add(step.hash))
}

//! What a sink remembers of the schema versions that its rows were lifted by.
//!
//! A lifted row cannot be lifted again, since its original is only on the node. So each step that a row takes
//! adds its own hash to the row's checksum, and a comparison takes off those of the steps as they are now. A row
//! that missed a step, or took one that has since been edited or removed, then differs and is sent again.

use std::collections::BTreeMap;

use schema_core::backend::to_json;
use serde::{Deserialize, Serialize};

use super::State;
use crate::Outcome;

/// The versions of the receiver that wrote last.
const RULES: &str = "rules";
/// Starts the key of other versions that rows were written by, and that nobody has yet compared with their own.
const DISPLACED: &str = "displaced/";
/// The fingerprint of the versions that a pass over all stored rows was finished with.
const LIFTED: &str = "lifted";

/// A folder of versions, in brief.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub fingerprint: u64,
    pub newest: u32,
    /// For each table and each version that changed it, the sum of the steps from there on.
    pub stamps: BTreeMap<String, BTreeMap<u32, u64>>,
}

impl Rules {
    /// What lifting has added to the checksum of a row that came in `version`.
    pub(crate) fn stamp(&self, table: &str, version: Option<u32>) -> u64 {
        let find = || self.stamps.get(table)?.range(version?..).next();
        find().map_or(0, |(_, stamp)| *stamp)
    }
}

fn displaced_key(rules: &Rules) -> String {
    format!("{DISPLACED}{}", rules.fingerprint)
}

fn under_way(fingerprint: u64) -> String {
    format!("under way by {fingerprint}")
}

impl State<'_> {
    /// The versions of the receiver that wrote last, unless the sink is written without versions.
    pub(crate) fn rules(self) -> Outcome<Option<Rules>> {
        self.0.load(RULES)
    }

    /// Names the versions that rows have just been written by. That voids any pass made with others.
    pub(crate) fn sign(self, fingerprint: u64, rules: impl FnOnce() -> Rules) -> Outcome {
        match self.0.load::<Rules>(RULES)? {
            Some(last) if last.fingerprint == fingerprint => return Ok(()),
            Some(last) => self.0.set(&displaced_key(&last), Some(&to_json(&last)))?,
            None => {}
        }
        self.0.set(LIFTED, None)?;
        self.0.set(RULES, Some(&to_json(&rules())))
    }

    pub(crate) fn displaced_rules(self) -> Outcome<Vec<Rules>> {
        self.0.load_all(DISPLACED)
    }

    pub(crate) fn remove_displaced(self, rules: &[Rules]) -> Outcome {
        rules.iter().try_for_each(|rules| self.0.set(&displaced_key(rules), None))
    }

    /// Whether every stored row has been lifted by these versions.
    pub(crate) fn was_lifted_by(self, fingerprint: u64) -> Outcome<bool> {
        Ok(self.0.get(LIFTED)? == Some(fingerprint.to_string()))
    }

    pub(crate) fn begin_lifting(self, fingerprint: u64) -> Outcome {
        self.0.set(LIFTED, Some(&under_way(fingerprint)))
    }

    /// Records the pass as finished, unless other versions have signed since it began.
    pub(crate) fn end_lifting(self, fingerprint: u64) -> Outcome {
        self.0.update(LIFTED, &mut |pass| {
            Ok((pass == Some(under_way(fingerprint))).then(|| fingerprint.to_string()))
        })
    }
}

//! What a sink remembers of the versions that its rows were lifted by.
//!
//! A lifted row cannot be lifted again, since its original is only on the node. So each step that a row takes
//! adds its own hash to the row's checksum, and a comparison takes off those of the steps as they are now. A row
//! that missed a step, or took one that has since been edited or removed, then differs and is sent again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::descriptor::is_same_shape;
use super::folder::Versions;
use super::step::{Stage, stamp};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::relay) struct Rules {
    pub fingerprint: u64,
    pub newest: u32,
    /// For each table and each version that changed it, the sum of the steps from there on.
    stamps: BTreeMap<String, BTreeMap<u32, u64>>,
}

impl Rules {
    /// What lifting has added to the checksum of a row that came in `version`.
    pub(in crate::relay) fn stamp(&self, table: &str, version: Option<u32>) -> u64 {
        let find = || self.stamps.get(table)?.range(version?..).next();
        find().map_or(0, |(_, stamp)| *stamp)
    }
}

impl Versions {
    pub(in crate::relay) fn rules(&self) -> Rules {
        self.rules_up_to(self.newest().unwrap_or(0))
    }

    fn rules_up_to(&self, newest: u32) -> Rules {
        let of_table = |stages: &[Stage]| {
            let stages = &stages[..stages.partition_point(|stage| stage.version <= newest)];
            let changed = stages.iter().enumerate().filter(|(at, stage)| *at == 0 || stage.step.is_some());
            let entry = |(at, stage): (usize, &Stage)| {
                let alike = stages.iter().rposition(|other| is_same_shape(&other.layout, &stage.layout));
                (stage.version, stamp(&stages[alike.unwrap_or(at)..]))
            };
            changed.map(entry).collect()
        };
        let stamps = self.tables.iter().map(|(table, stages)| (table.clone(), of_table(stages))).collect();
        Rules { fingerprint: self.fingerprint(), newest, stamps }
    }

    /// The tables in which `earlier` had a step that these versions lack, or have in another form.
    pub(in crate::relay) fn edited_since(&self, earlier: &Rules) -> Vec<String> {
        let now = self.rules_up_to(earlier.newest).stamps;
        let is_edited = |(table, stamps): &(String, BTreeMap<u32, u64>)| {
            stamps.iter().any(|(version, stamp)| earlier.stamp(table, Some(*version)) != *stamp)
        };
        now.into_iter().filter(is_edited).map(|(table, _)| table).collect()
    }
}

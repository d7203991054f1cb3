//! What a sink remembers of the versions that its rows were lifted by.
//!
//! A lifted row cannot be lifted again, since its original is only on the node. So each step that a row takes
//! adds its own hash to the row's checksum, and a comparison takes off those of the steps as they are now. A row
//! that missed a step, or took one that has since been edited or removed, then differs and is sent again.

use std::collections::BTreeMap;

use schema_core::changes::Layout;
use serde::{Deserialize, Serialize};

use super::descriptor::is_same_shape;
use super::folder::Versions;
use super::lift::Route;
use super::step::{Stage, stamp};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::relay) struct Rules {
    pub fingerprint: u64,
    pub newest: u32,
    /// For each table and each version that changed it, the sum of the steps from there on.
    stamps: BTreeMap<String, BTreeMap<u32, u64>>,
}

/// The newest version that a sink's rows are lifted to, unless it is written without versions.
#[cfg(feature = "cli")]
pub(crate) fn newest_in(sink: &mut dyn crate::sink::Sink) -> crate::Outcome<Option<u32>> {
    Ok(sink.records().load::<Rules>(Rules::KEY)?.map(|rules| rules.newest))
}

impl Rules {
    /// The sink's record of the versions of the receiver that wrote last.
    pub(in crate::relay) const KEY: &str = "rules";

    /// What lifting has added to the checksum of a row that came in `version`.
    pub(in crate::relay) fn stamp(&self, table: &str, version: Option<u32>) -> u64 {
        let find = || self.stamps.get(table)?.range(version?..).next();
        find().map_or(0, |(_, stamp)| *stamp)
    }
}

impl Versions {
    pub(in crate::relay) fn rules(&self) -> Rules {
        let of_table = |stages: &[Stage]| {
            let changed = stages.iter().enumerate().filter(|(at, stage)| *at == 0 || stage.step.is_some());
            let entry = |(at, stage): (usize, &Stage)| {
                let alike = stages.iter().rposition(|other| is_same_shape(&other.layout, &stage.layout));
                (stage.version, stamp(&stages[alike.unwrap_or(at)..]))
            };
            changed.map(entry).collect()
        };
        let stamps = self.tables.iter().map(|(table, stages)| (table.clone(), of_table(stages))).collect();
        Rules { fingerprint: self.fingerprint(), newest: self.newest().unwrap_or(0), stamps }
    }

    /// Whether rows that came in `layout` and were lifted by `earlier` would, lifted on from there, take other
    /// steps than rows that come now.
    pub(in crate::relay) fn disowns(&self, earlier: &Rules, layout: &Layout) -> bool {
        let differs = || {
            let (stages, stamps) = (self.tables.get(&layout.table)?, earlier.stamps.get(&layout.table)?);
            let known = &stages[..stages.partition_point(|stage| stage.version <= earlier.newest)];
            let then = Route::find(known, layout)?;
            // The oldest version of a shape changes as versions are retired or brought back.
            let (_, taken) = stamps.range(..=then.version).next_back().or(stamps.first_key_value())?;
            let further = Route::find(stages, if then.is_current { layout } else { &then.layout })?;
            Some(taken.wrapping_add(further.stamp) != Route::find(stages, layout)?.stamp)
        };
        differs() == Some(true)
    }
}

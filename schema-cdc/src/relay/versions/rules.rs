//! The versions in brief, as a sink remembers them.

use schema_core::changes::Layout;

use super::descriptor::is_same_shape;
use super::folder::Versions;
use super::lift::Route;
use super::step::{Stage, stamp};
use crate::sink::state::Rules;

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

//! Trying the versions on a row that a person wrote.

use schema_core::Cell;

use super::folder::Versions;
use super::lift::Route;
use super::step::Scripts;
use crate::sink::json::{JsonRow, parse_cell};
use crate::{Failure, Outcome};

impl Versions {
    /// Lifts a sample row, given and returned as a JSON object, from a version to the newest. By default it
    /// starts from the last version in which the table had another shape.
    pub(crate) fn try_row(&self, table: &str, version: Option<u32>, row: &str) -> Outcome<String> {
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
        let lifted = route.lift(stages, &cells, Scripts::Run).map_err(Failure::Fatal)?;
        Ok(schema_core::backend::to_json(&JsonRow(&route.layout, &lifted)))
    }
}

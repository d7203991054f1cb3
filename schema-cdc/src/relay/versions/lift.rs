//! Rows carried to the newest version of their table.

use std::sync::Arc;

use schema_core::Cell;
use schema_core::changes::Layout;

use super::descriptor::{extra_columns, is_same_shape};
use super::step::{Stage, stamp};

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
            stamp: stamp(&stages[stage..]),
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

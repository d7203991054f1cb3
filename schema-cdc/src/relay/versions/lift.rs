//! Rows carried to the newest version of their table.

use std::cmp::Reverse;
use std::sync::Arc;

use schema_core::Cell;
use schema_core::changes::{Column, Layout};

use super::descriptor::{extra_columns, is_same_shape};
use super::step::{Scripts, Stage, stamp};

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
    extras: Vec<Extra>,
}

/// A column that the node has and its version lacks.
struct Extra {
    from: usize,
    /// The first later stage that has it. With none, it goes after the newest stage's columns.
    joins: Option<usize>,
    to: usize,
}

impl Route {
    /// `None` if no stage has the layout's shape, or all but some added columns of it.
    pub(super) fn find(stages: &[Stage], found: &Layout) -> Option<Self> {
        let fitting = stages
            .iter()
            .enumerate()
            .filter_map(|(at, stage)| Some((at, extra_columns(&stage.layout, found)?)));
        // The same shape if there is one, or else the closest; of equals, the newest.
        let (stage, added) = fitting.min_by_key(|(at, added)| {
            (!is_same_shape(&stages[*at].layout, found), added.len(), Reverse(*at))
        })?;
        let mut layout = Layout::clone(&stages.last()?.layout);
        let mut extras = Vec::new();
        for column in added {
            let in_stage = |at: usize| {
                let is_same = |known: &Column| known.name.eq_ignore_ascii_case(&column.name);
                Some((Some(at), stages[at].layout.columns.iter().position(is_same)?))
            };
            let (joins, to) =
                (stage + 1..stages.len()).find_map(in_stage).unwrap_or((None, layout.columns.len()));
            extras.push(Extra { from: found.position(&column.name)?, joins, to });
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

    pub(super) fn lift(&self, stages: &[Stage], row: &[Cell], scripts: Scripts) -> Result<Vec<Cell>, String> {
        let mut cells: Vec<_> = self.order.iter().map(|at| row[*at].clone()).collect();
        let join = |cells: &mut [Cell], stage: Option<usize>| {
            for extra in self.extras.iter().filter(|extra| extra.joins == stage) {
                cells[extra.to] = row[extra.from].clone();
            }
        };
        for (at, pair) in (self.stage + 1..).zip(stages[self.stage..].windows(2)) {
            cells = match &pair[1].step {
                Some(step) => step.apply(&cells, scripts)?,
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

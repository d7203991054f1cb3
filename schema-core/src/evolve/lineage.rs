//! The chain of structs that `from` links, and rows lifted along it.

use std::sync::OnceLock;

use crate::codec::{CellRef, CodecError, CodecResult, EncodedRow};
use crate::{Descriptor, Member, Result, Table};

/// A table's struct and the earlier ones that it names, oldest first.
#[derive(Debug)]
pub struct Lineage {
    stages: Vec<(&'static Descriptor, Table)>,
    /// For each stage, the table that [`Self::lift`] reads its rows with.
    readers: OnceLock<Vec<Table>>,
}

impl Lineage {
    pub(crate) fn of(descriptor: &'static Descriptor) -> Result<Self> {
        let chain =
            std::iter::successors(Some(descriptor), |newer| Some(newer.previous.as_ref()?.descriptor));
        let mut stages = chain.map(|stage| Ok((stage, Table::of(stage)?))).collect::<Result<Vec<_>>>()?;
        stages.reverse();
        Ok(Self { stages, readers: OnceLock::new() })
    }

    /// The table as the program declares it now.
    pub fn current(&self) -> &Table {
        &self.stages[self.stages.len() - 1].1
    }

    /// Fails unless the current struct can read the row, `with` and `json` fields included, and a lookup by
    /// its key or by an indexed value would find it.
    pub fn check(&self, row: &EncodedRow) -> CodecResult {
        let (descriptor, table) = &self.stages[self.stages.len() - 1];
        let ours = (descriptor.check)(row)?;
        if ours.key == row.key && (table.indexes.is_empty() || ours.value == row.value) {
            return Ok(());
        }
        let (found, ours) = (table.cells(&row.key, &row.value)?, table.cells(&ours.key, &ours.value)?);
        for (at, Member { name, .. }) in table.columns.iter().enumerate() {
            let is_ordered =
                at < table.key_len || table.indexes.iter().any(|index| index.columns.contains(name));
            if is_ordered && found[at] != ours[at] {
                let (found, ours) = (&found[at], &ours[at]);
                let reason =
                    format_args!("lookups would miss {found}; change it to {ours}, as the struct writes it");
                return Err(CodecError::new(reason).in_field(name));
            }
        }
        Ok(())
    }

    /// The oldest struct that can read rows of `version`, then the newer ones.
    pub(super) fn since(&self, version: u32) -> &[(&'static Descriptor, Table)] {
        &self.stages[self.stages.partition_point(|(_, table)| table.version < version)..]
    }

    /// Whether rows of `version` pass through a conversion, which may change their keys.
    pub(crate) fn converts(&self, version: u32) -> bool {
        self.since(version).len() > 1
    }

    /// Turns a row of `version`, whose cells are found by column, into a row of the current table.
    pub fn lift<'c>(
        &self,
        version: u32,
        cell: impl Fn(&Member) -> Option<CellRef<'c>>,
    ) -> CodecResult<EncodedRow> {
        let [_, newer @ ..] = self.since(version) else {
            return Err(CodecError::new(format_args!(
                "it has version {version}, which is newer than this program"
            )));
        };
        let mut steps = newer.iter().filter_map(|(descriptor, _)| descriptor.previous.as_ref());
        let readers = self
            .readers
            .get_or_init(|| self.stages.iter().map(|(_, old)| self.with_private_defaults(old)).collect());
        let row = readers[readers.len() - 1 - newer.len()].encode_cells(cell)?;
        steps.try_fold(row, |row, step| (step.convert)(&row))
    }

    /// A logged row lacks the fields that have become private since.
    fn with_private_defaults(&self, old: &Table) -> Table {
        let mut old = old.clone();
        for column in old.columns.iter_mut().filter(|column| column.default.is_none()) {
            let is_same = |now: &&Member| now.private && now.name == column.name && now.shape == column.shape;
            column.default = self
                .stages
                .iter()
                .flat_map(|(_, table)| &table.columns)
                .rfind(is_same)
                .and_then(|now| now.default.clone());
        }
        old
    }
}

//! What the relay keeps in a sink besides rows: marks, nodes, letters and schema versions.
//!
//! A sink stores it as [`Records`], and knows nothing of what they mean. Only [`State`] knows their keys.

mod file;
mod letters;
mod lifting;
mod nodes;
mod records;

use schema_core::backend::{from_json, to_json};

pub use self::file::FileRecords;
pub(crate) use self::letters::MAX_KEPT_BYTES;
pub use self::letters::{Kind, Letter};
pub(crate) use self::lifting::Rules;
pub use self::nodes::Node;
pub use self::records::Records;
use crate::Outcome;
use crate::protocol::Mark;

/// A sink's records, typed. Writes are safe once the sink has committed.
pub struct State<'s>(pub(super) &'s mut dyn Records);

/// A mark exactly as it was stored, by which a restore of the sink is noticed.
#[derive(Default, PartialEq)]
pub(crate) struct Revision(Option<String>);

fn mark_key(node: &str) -> String {
    format!("mark/{node}")
}

impl State<'_> {
    /// Keeps other agents from running as this node.
    pub(crate) fn lock(self, node: &str) -> Outcome {
        self.0.claim(node)
    }

    pub(crate) fn unlock(self, node: &str) {
        self.0.release(node);
    }

    /// The mark of a node that sends straight to this sink.
    pub(crate) fn mark(self, node: &str) -> Outcome<(Option<Mark>, Revision)> {
        let key = mark_key(node);
        let text = self.0.get(&key)?;
        Ok((text.as_ref().map(|text| from_json(&key, text)).transpose()?, Revision(text)))
    }

    /// Writes a mark, unless the stored one is no longer `known`. The check and the write are one step, or a
    /// restore could fall between them.
    pub(crate) fn replace_mark(
        self,
        node: &str,
        known: Option<&Revision>,
        mark: &Mark,
    ) -> Outcome<Option<Revision>> {
        let mut written = None;
        self.0.update(&mark_key(node), &mut |stored| {
            written = known.is_none_or(|known| known.0 == stored).then(|| to_json(mark));
            Ok(written.clone())
        })?;
        Ok(written.map(|text| Revision(Some(text))))
    }

    pub(crate) fn remove_mark(self, node: &str) -> Outcome {
        self.0.set(&mark_key(node), None)
    }
}

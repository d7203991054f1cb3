//! Keeping what is excluded now out of the changes that were logged before it was.

use std::sync::Arc;

use schema_core::changes::{Entry, Layout};

use super::exclusions::Exclusions;
use super::outbox::Images;
use super::source::Source;

/// Each logged layout that has too much, and what is left of it, if anything.
#[derive(Default)]
pub(super) struct Redactions(Vec<(Arc<Layout>, Option<Arc<Layout>>)>);

impl Redactions {
    pub(super) fn new(images: &Images, sources: &[Source], excluded: &Exclusions) -> Self {
        let redact = |logged: &Arc<Layout>| {
            let source = sources.iter().find(|source| source.shape.name == logged.table);
            let is_derived = |column: &str| {
                source.is_some_and(|source| {
                    source.layout().position(column).is_none()
                        && source.shape.columns.iter().any(|real| real.is_generated && real.name == column)
                })
            };
            let mut left = Layout::clone(logged);
            left.columns.retain(|column| {
                !excluded.ever_had(&logged.table, Some(&column.name)) && !is_derived(&column.name)
            });
            let key =
                logged.key.iter().map(|at| left.position(&logged.columns[*at].name)).collect::<Option<_>>();
            let left = key
                .filter(|_| !excluded.ever_had(&logged.table, None))
                .map(|key| Arc::new(Layout { key, ..left }));
            (left.as_ref() != Some(logged)).then(|| (logged.clone(), left))
        };
        let earlier = images.values().filter(|(_, is_current)| !is_current);
        Self(earlier.filter_map(|(image, _)| redact(&image.layout)).collect())
    }

    /// Removes cells, or whole changes. A snapshot of their table is further on in the log.
    pub(super) fn apply(&self, entries: &mut Vec<Entry>) {
        if self.0.is_empty() {
            return;
        }
        entries.retain_mut(|entry| {
            let Entry::Change(change) = entry else { return true };
            let found = self.0.iter().find(|(logged, _)| Arc::ptr_eq(logged, &change.layout));
            let Some((logged, Some(left))) = found else { return found.is_none() };
            for row in change.before.iter_mut().chain(&mut change.after) {
                let mut columns = logged.columns.iter();
                row.retain(|_| columns.next().is_some_and(|column| left.columns.contains(column)));
            }
            change.layout = left.clone();
            true
        });
    }
}

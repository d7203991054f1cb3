//! Keeping what is excluded now out of the changes that were logged before it was.

use std::sync::Arc;

use schema_core::changes::{Entry, Layout};

use crate::capture::policy::{Policy, Word};
use crate::capture::triggers::outbox::Images;
use crate::capture::triggers::source::Source;

/// Each logged layout that has too much, and what is left of it, if anything.
#[derive(Default)]
pub(super) struct Redactions(Vec<(Arc<Layout>, Option<Arc<Layout>>)>);

impl Redactions {
    pub(super) fn new(images: &Images, sources: &[Source], policy: &Policy) -> Self {
        let redact = |logged: &Arc<Layout>| {
            let source = sources.iter().find(|source| source.shape.name.eq_ignore_ascii_case(&logged.table));
            let table = Word(logged.table.clone());
            let is_excluded = |column: &str| policy.excludes_column(&table, &column.into());
            // A column that is gone since may have been computed from an excluded one.
            let has_excluded = logged.columns.iter().any(|column| is_excluded(&column.name));
            // Within one version of a struct, only a column that was hidden is missing from an image.
            let was_hidden = |column: &str| {
                let mut layouts = images.values().map(|(image, _)| &image.layout);
                logged.version > 0
                    && layouts.any(|other| {
                        (&other.table, other.version) == (&logged.table, logged.version)
                            && other.position(column).is_none()
                    })
            };
            let is_gone =
                |column: &str| source.is_none_or(|source| source.layout().position(column).is_none());
            let is_secret = |column: &str| {
                is_excluded(column)
                    || source.is_some_and(|source| source.secrets.contains(&column.into()))
                    || (is_gone(column) && (has_excluded || was_hidden(column)))
            };
            let mut left = Layout::clone(logged);
            left.columns.retain(|column| !is_secret(&column.name));
            let key =
                logged.key.iter().map(|at| left.position(&logged.columns[*at].name)).collect::<Option<_>>();
            let left = key.filter(|_| !left.columns.is_empty()).map(|key| Arc::new(Layout { key, ..left }));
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

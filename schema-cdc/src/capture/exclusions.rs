//! What must never be shipped, whatever it is called later.
//!
//! Each excluded table or column, and each `private` field, has a [tracer](super::name). A rebuild loses the
//! tracer, so whatever may be a copy is withheld: it is excluded too, until it is released by name.

use std::sync::Arc;

use rusqlite::Connection;
use schema_core::backend::Placement;
use schema_core::changes::Layout;
use schema_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::name::{self, Name};
use super::outbox;
use super::private::Private;
use crate::sql::{self, join};

pub(super) const TRACER: &str = "_cdc_excluded_";

#[derive(Default, Clone, Serialize, Deserialize)]
pub(super) struct Exclusions {
    /// Each has the tracer with its index, while it exists.
    names: Vec<Name>,
    /// Names that were renamed away. A migration may bring them back.
    former: Vec<Name>,
    /// The tables that the file had at the last `enable` or `release`, or when a field became `private`.
    reviewed: Vec<String>,
    /// The columns that the last `enable` or `release` found named after a secret one of their table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cleared: Vec<Name>,
    #[serde(default, skip_serializing_if = "Private::is_empty")]
    private: Private,
}

impl Exclusions {
    /// Whether nothing is excluded, withheld or private.
    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty() && self.private.is_empty()
    }

    /// The exclusions, what is withheld, and the `private` fields.
    fn all(&self) -> impl Iterator<Item = &Name> {
        self.names.iter().chain(self.private.fields())
    }

    pub(super) fn names(&self) -> &[Name] {
        &self.names
    }

    pub(super) fn find(&self, table: &str, column: Option<&str>) -> Option<&Name> {
        self.names.iter().find(|name| name.is(table, column))
    }

    /// Whether a struct declares this column `private`, under this name.
    pub(super) fn is_private(&self, table: &str, column: &str) -> bool {
        self.private.fields().iter().any(|field| field.is(table, Some(column)))
    }

    /// Whether the name is excluded, or was while it existed.
    pub(super) fn ever_had(&self, table: &str, column: Option<&str>) -> bool {
        self.names.iter().chain(&self.former).any(|name| name.is(table, column))
    }

    /// Adds `more`, and takes the file, which has the `known` names, as the one that later copies differ from.
    pub(super) fn review(&mut self, known: &[Name], more: Vec<Name>) {
        self.add(more);
        self.retire(|name| !known.contains(name));
        self.private.review(known);
        self.cleared = known.iter().filter(|name| self.named_after(name).is_some()).cloned().collect();
        self.review_tables(known);
    }

    fn review_tables(&mut self, known: &[Name]) {
        let has_any = !(self.is_empty() && self.former.is_empty());
        let tables = known.iter().filter(|name| name.column.is_none() && has_any);
        self.reviewed = tables.map(|name| name.table.clone()).collect();
    }

    /// Stops withholding the `asked` names.
    pub(super) fn release(&mut self, known: &[Name], asked: &[String]) -> Result<()> {
        self.review(known, Vec::new());
        let is =
            |name: &Name, asked: &String| name.like.is_some() && name.to_string().eq_ignore_ascii_case(asked);
        if let Some(other) = asked.iter().find(|asked| !self.names.iter().any(|name| is(name, asked))) {
            let withheld = join(self.names.iter().filter(|name| name.like.is_some()), ", ", Name::to_string);
            let hint =
                if withheld.is_empty() { "nothing is".into() } else { format!("these are: {withheld}") };
            return Err(Error::Invalid(format!("`{other}` is not withheld as a possible copy; {hint}")));
        }
        self.names.retain(|name| !asked.iter().any(|asked| is(name, asked)));
        Ok(())
    }

    fn add(&mut self, more: Vec<Name>) {
        for mut name in more {
            // What the operator excluded never becomes merely withheld.
            let was = self.former.extract_if(.., |former| *former == name).last();
            name.like.take_if(|_| was.is_some_and(|was| was.like.is_none()));
            match self.names.iter_mut().find(|known| **known == name) {
                Some(known) => {
                    known.like.take_if(|_| name.like.is_none());
                    known.is_private = known.like.is_some() && (known.is_private || name.is_private);
                }
                None => self.names.push(name),
            }
        }
    }

    fn retire(&mut self, is_gone: impl Fn(&Name) -> bool) {
        self.former.extend(self.names.extract_if(.., |name| is_gone(name)));
    }

    /// Catches up with the structs and with the renames that the tracers have seen, and withholds possible
    /// copies. `captures_all` says whether every table is selected.
    pub(super) fn catch_up(&mut self, connection: &Connection, captures_all: bool) -> Result<()> {
        let (declared, earlier) = (sql::declared_tables(connection)?, self.private.fields().to_vec());
        self.follow_names(connection)?;
        let renamed = self.private.follow(connection, &declared)?;
        self.add(renamed);
        // Under the name that its struct gave it, the struct decides.
        self.names.retain(|name| name.like.is_none() || !self.private.fields().contains(name));
        if self.is_empty() {
            return Ok(());
        }
        let (known, before) = (Name::all(connection)?, outbox::captured(connection)?);
        let fresh: Vec<_> =
            self.private.fields().iter().filter(|field| !earlier.contains(field)).cloned().collect();
        // A table may be older than a field that is first seen now, unless the layouts of all tables show otherwise.
        let shows_new_tables = captures_all && !before.is_empty();
        self.withhold_copies(&known, &before, &declared, if shows_new_tables { &[] } else { &fresh });
        if !fresh.is_empty() {
            self.review_tables(&known);
        }
        Ok(())
    }

    fn follow_names(&mut self, connection: &Connection) -> Result<()> {
        let tracers = name::tracers(connection, TRACER)?;
        if tracers.is_empty() && self.former.is_empty() {
            return Ok(());
        }
        let (known, mut renamed, mut found) = (Name::all(connection)?, Vec::new(), Vec::new());
        for (index, Name { table, column, .. }) in tracers {
            let old = self.names.get(index as usize);
            let name = Name { table, column, ..old.cloned().unwrap_or_default() };
            renamed.extend(old.filter(|old| **old != name).cloned());
            found.push(name);
        }
        self.retire(|name| renamed.contains(name));
        found.extend(self.former.iter().filter(|name| known.contains(name)).cloned());
        found.retain(|name| known.contains(name) || !self.former.contains(name));
        self.add(found);
        Ok(())
    }

    /// Creates the tracers, of which the file has none.
    pub(super) fn trace(&self, connection: &Connection) -> Result<()> {
        name::trace(connection, TRACER, &self.names)?;
        self.private.trace(connection)
    }

    /// Withholds each of the `known` names that may be a copy. `before` is what was captured until now. The
    /// namesakes of the `fresh` secrets are not.
    fn withhold_copies(
        &mut self,
        known: &[Name],
        before: &[Arc<Layout>],
        declared: &[Placement],
        fresh: &[Name],
    ) {
        // A rebuild has ended, and the rules for the table's columns take over.
        let originals: Vec<_> = self.all().filter(|name| name.is_original()).cloned().collect();
        self.names
            .retain(|name| name.like.is_none() || !originals.iter().any(|kept| name.is(&kept.table, None)));
        let lacks_table = |table: &str| !known.iter().any(|name| name.is(table, None));
        self.cleared.retain(|name| known.contains(name) || lacks_table(&name.table));
        let is_lost = |name: &&Name| !known.contains(name) && !self.private.is_accounted_for(name);
        let lost: Vec<_> = originals.iter().filter(is_lost).collect();
        let vanished: Vec<_> = before.iter().filter(|layout| lacks_table(&layout.table)).collect();
        let copy = |name: &Name| {
            let is_named = |column: &str| name.has_column(Some(column));
            let is_in = |layout: &Arc<Layout>| {
                name.column.is_none() || layout.columns.iter().any(|column| is_named(&column.name))
            };
            let layout = before.iter().find(|layout| layout.table.eq_ignore_ascii_case(&name.table));
            if layout.is_some_and(is_in) {
                return None;
            }
            // Only an earlier layout shows that a column is new. A renamed table's is among those that vanished.
            let is_added = layout.is_some() || !(vanished.is_empty() || vanished.iter().copied().any(is_in));
            let owner = name::owner(declared, &name.table);
            let is_declared = owner.is_some_and(|table| {
                name.column.is_none() || table.columns.iter().any(|column| is_named(&column.name))
            });
            let is_succeeded = |lost: &&Name| match name.column {
                // A struct says for itself which of its fields are private.
                _ if lost.is_private && is_declared => false,
                None => lacks_table(&lost.table),
                Some(_) => lost.table.eq_ignore_ascii_case(&name.table),
            };
            let original = (lost.iter().copied().find(is_succeeded))
                .or_else(|| self.namesake(name, fresh).filter(|_| owner.is_none()))
                .or_else(|| {
                    self.named_after(name)
                        .filter(|_| is_added && !is_declared && !self.cleared.contains(name))
                })?;
            let like = original.like.clone().unwrap_or_else(|| original.to_string());
            Some(Name { like: Some(like), ..name.clone() })
        };
        self.add(known.iter().filter(|name| !self.all().any(|own| own == *name)).filter_map(copy).collect());
    }

    /// What is named like this table or column, if its table is new. Rebuilds copy `t` to `new_t` or the like.
    fn namesake(&self, new: &Name, fresh: &[Name]) -> Option<&Name> {
        if self.reviewed.iter().any(|reviewed| reviewed.eq_ignore_ascii_case(&new.table)) {
            return None;
        }
        let is_secret = |name: &Name| name.column.is_some() && name.is_original();
        let is_alike =
            |name: &Name| new.table.to_ascii_lowercase().contains(&name.table.to_ascii_lowercase());
        self.names
            .iter()
            .chain(self.private.fields().iter().filter(|field| !fresh.contains(field)))
            .find(|name| name.has_column(new.column.as_deref()) && (is_secret(name) || is_alike(name)))
    }

    /// The secret column of the same table whose name is among this one's words. A change of type copies `c` to
    /// `new_c` or the like.
    fn named_after(&self, new: &Name) -> Option<&Name> {
        let column = new.column.as_deref()?;
        let of_table = |name: &&Name| name.table.eq_ignore_ascii_case(&new.table) && name.is_original();
        let is_part = |name: &&Name| {
            *name != new && name.column.as_deref().is_some_and(|own| name::has_words(column, own))
        };
        self.all().filter(of_table).find(is_part)
    }
}

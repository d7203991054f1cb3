//! What opening a database will do, decided before anything is changed.

use std::fmt;

use super::Lineage;
use super::diff::{Cost, Diff};
use crate::placement::Placement;
use crate::{Descriptor, Error, Options, Result, Table};

/// What opening a database does to each table. It prints as one line per table and change.
#[derive(Debug)]
#[non_exhaustive]
pub struct Plan {
    /// A step for each table of the catalog, in its order.
    pub steps: Vec<Step>,
    /// Stored tables that the catalog does not list. They are kept.
    pub retired: Vec<Placement>,
}

/// What happens to one table.
#[derive(Debug)]
#[non_exhaustive]
pub struct Step {
    /// What is done.
    pub action: Action,
    /// How the declared table differs from the stored one, for a person.
    pub changes: Vec<String>,
    /// The stored table, if there is one.
    pub stored: Option<Placement>,
    /// The declared table and its earlier versions.
    #[doc(hidden)]
    pub lineage: Lineage,
}

/// The kinds of [`Step`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// The stored table is the declared one.
    Keep,
    /// The table is new.
    Create,
    /// Another program's rows are checked and taken over.
    Adopt,
    /// The rows stay as they are; indexes may be built or dropped.
    Alter,
    /// Every row is converted.
    Rewrite,
}

impl Plan {
    /// Compares the declared tables with the stored ones. `is_foreign` says whether data with no
    /// descriptor has a name.
    #[doc(hidden)]
    pub fn new<T>(
        declared: &[&'static Descriptor],
        mut stored: Vec<Placement>,
        options: &Options<T>,
        mut is_foreign: impl FnMut(&Table) -> Result<bool>,
    ) -> Result<Self> {
        stored.iter().try_for_each(check_whole)?;
        let mut steps = Vec::with_capacity(declared.len());
        for descriptor in declared {
            let lineage = Lineage::of(descriptor)?;
            let found =
                stored.iter().position(|stored| stored.table.name.eq_ignore_ascii_case(descriptor.name));
            let mut step = match found {
                Some(at) => Step::from_stored(stored.remove(at), lineage)?,
                None => {
                    let action = if is_foreign(lineage.current())? { Action::Adopt } else { Action::Create };
                    Step { action, changes: Vec::new(), stored: None, lineage }
                }
            };
            step.check_allowed(options)?;
            if options.read_only
                && let Some(stored) = &mut step.stored
            {
                stored.keep_indexes_of(step.lineage.current());
            }
            steps.push(step);
        }
        let plan = Self { steps, retired: stored };
        plan.refuse_renames(&options.retired).map(|()| plan)
    }

    /// A table's name is by default its struct's, so renaming the struct would leave the rows behind.
    fn refuse_renames(&self, retired_on_purpose: &[String]) -> Result<()> {
        let vanished = self.retired.iter().map(|stored| &stored.table);
        for old in
            vanished.filter(|old| !retired_on_purpose.iter().any(|name| name.eq_ignore_ascii_case(&old.name)))
        {
            let mut created = self.steps.iter().filter(|step| step.action == Action::Create);
            if let Some(step) = created.find(|step| step.could_read(old)) {
                return Err(Error::Renamed { table: step.table().name.clone(), stored: old.name.clone() });
            }
        }
        Ok(())
    }

    /// Whether opening changes nothing.
    pub fn is_empty(&self) -> bool {
        self.steps.iter().all(|step| step.action == Action::Keep)
    }
}

/// Everything else trusts these counts and names.
pub(super) fn check_whole(stored: &Placement) -> Result<()> {
    let is_whole = |table: &Table| {
        let mut indexed = table.indexes.iter().flat_map(|index| &index.columns);
        (1..=table.columns.len()).contains(&table.key_len)
            && table.indexes.iter().all(|index| !index.columns.is_empty() || !index.parts.is_empty())
            && indexed.all(|name| table.position(name).is_some())
    };
    if stored.history.iter().chain([&stored.table]).all(is_whole)
        && stored.indexes.len() == stored.table.indexes.len()
    {
        return Ok(());
    }
    Err(Error::format(
        format_args!("the descriptor of `{}`", stored.table.name),
        "it is damaged; restore a backup",
    ))
}

impl Step {
    /// The table as the program declares it.
    pub fn table(&self) -> &Table {
        self.lineage.current()
    }

    /// Whether the step takes time in proportion to the table's size.
    pub fn reads_rows(&self) -> bool {
        match (self.action, &self.stored) {
            (Action::Adopt | Action::Rewrite, _) => true,
            (Action::Alter, Some(stored)) => {
                self.table().indexes.iter().any(|new| !stored.table.indexes.contains(new))
            }
            _ => false,
        }
    }

    /// Whether readers of the change log must read the table whole again.
    #[doc(hidden)]
    pub fn needs_snapshot(&self) -> bool {
        let logged = |table: &Table| Table { indexes: Vec::new(), ..table.untraced() };
        self.stored.as_ref().is_none_or(|stored| logged(&stored.table) != logged(self.table()))
    }

    /// Whether the struct, or one that it is converted from, could read the rows of `stored`.
    fn could_read(&self, stored: &Table) -> bool {
        self.lineage.since(0).iter().any(|(_, table)| Diff::between(stored, table, &[]).cost == Cost::Free)
    }

    pub(super) fn from_stored(mut stored: Placement, lineage: Lineage) -> Result<Self> {
        stored.table.take_functions(lineage.current());
        let (old, new) = (&stored.table, lineage.current());
        let table = new.name.clone();
        if old.name != new.name {
            return Err(Error::Invalid(format!(
                "table `{table}` is stored as `{}`; spell it that way",
                old.name
            )));
        }
        let [(descriptor, reader), newer @ ..] = lineage.since(old.version) else {
            return Err(Error::NewerDatabase { table, stored: old.version, version: new.version });
        };
        let mut diff = Diff::between(old, reader, descriptor.dropped);
        if !newer.is_empty() {
            // Only the old struct's fields matter: its indexes are never built.
            diff = Diff::between(
                old,
                &Table { indexes: old.indexes.clone(), ..reader.clone() },
                descriptor.dropped,
            );
        }
        if reader.version == old.version && !diff.lines.is_empty() {
            return Err(Error::ShapeChanged { table, version: old.version, diff: diff.lines });
        }
        if diff.cost == Cost::Breaking {
            return Err(Error::NoMigration {
                table,
                stored: old.version,
                version: reader.version,
                diff: diff.lines,
            });
        }
        let (action, changes) = match newer {
            [] if old == new => (Action::Keep, diff.lines),
            [] if diff.cost == Cost::Rewrite => (Action::Rewrite, [diff.lines, diff.notes].concat()),
            [] => (Action::Alter, [diff.lines, diff.notes].concat()),
            _ => {
                let convert = |(stage, _): &(&Descriptor, _)| {
                    Some(format!(
                        "convert {} to {}",
                        stage.previous.as_ref()?.descriptor.type_name,
                        stage.type_name
                    ))
                };
                (Action::Rewrite, newer.iter().filter_map(convert).collect())
            }
        };
        Ok(Self { action, changes, stored: Some(stored), lineage })
    }

    fn check_allowed<T>(&self, options: &Options<T>) -> Result<()> {
        let table = self.table();
        let refuse =
            |reason: &str| Err(Error::MigrationRefused { table: table.name.clone(), reason: reason.into() });
        let is_readable = (self.stored.as_ref()).is_some_and(|stored| {
            stored.table.version == table.version
                && table.indexes.iter().all(|index| stored.table.indexes.contains(index))
        });
        if self.action == Action::Adopt && !options.adopt.contains(&table.name.as_str()) {
            let reason = "give the table another `name`, or take the data over with `Options::adopt`".into();
            Err(Error::Foreign { table: table.name.clone(), reason })
        } else if options.read_only && !is_readable {
            refuse("the store is read-only; open it for writing once first")
        } else if options.refuse_rewrites && self.action != Action::Adopt && self.reads_rows() {
            refuse("that reads every row and `refuse_rewrites` is set; open it once without that option")
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in &self.steps {
            let Table { name, version, .. } = step.table();
            let stored = step.stored.as_ref().map_or(0, |stored| stored.table.version);
            match step.action {
                Action::Keep => writeln!(f, "{name}: unchanged at version {version}"),
                Action::Create => writeln!(f, "{name}: create at version {version}"),
                Action::Adopt => writeln!(f, "{name}: check every row, and adopt at version {version}"),
                Action::Alter if stored == *version && step.reads_rows() => {
                    writeln!(f, "{name}: building indexes at version {version}")
                }
                Action::Alter if stored == *version => {
                    writeln!(f, "{name}: update its settings at version {version}")
                }
                Action::Alter if step.reads_rows() => {
                    writeln!(f, "{name}: version {stored} to {version}, building indexes")
                }
                Action::Alter => writeln!(f, "{name}: version {stored} to {version}, no rewrite"),
                Action::Rewrite => writeln!(f, "{name}: version {stored} to {version}, rewriting every row"),
            }?;
            step.changes.iter().try_for_each(|change| writeln!(f, "  {change}"))?;
        }
        self.retired
            .iter()
            .try_for_each(|stored| writeln!(f, "{}: not in the catalog, kept", stored.table.name))
    }
}

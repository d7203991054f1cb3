//! How two descriptors of a table differ, field by field.

use std::mem::discriminant;

use crate::trace::Trace;
use crate::{Member, Shape, Table, TableIndex, Variant};

/// The differences that need a new version.
#[derive(Default)]
pub(super) struct Diff {
    /// Each difference, for a person.
    pub lines: Vec<String>,
    /// Those that need none: indexes that refuse no row.
    pub notes: Vec<String>,
    /// What the costliest of them takes.
    pub cost: Cost,
    /// Whether the field being compared is part of the key.
    is_in_key: bool,
}

/// What it takes to read the old rows.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cost {
    /// They are read as they are.
    #[default]
    Free,
    /// Each is written again, from its cells.
    Rewrite,
    /// Only the program can convert them.
    Breaking,
}

impl Diff {
    /// `dropped` names the fields that `new` may lack.
    pub(super) fn between(old: &Table, new: &Table, dropped: &[&str]) -> Self {
        let mut diff = Self::default();
        if old.raw != new.raw {
            diff.breaks(format!("`raw` was {}", if new.raw { "added" } else { "removed" }));
        }
        if old.expires != new.expires {
            let show =
                |table: &Table| table.expires.as_ref().map_or("no field".into(), |name| format!("`{name}`"));
            diff.lines.push(format!("`expires` was on {}, is now on {}", show(old), show(new)));
        }
        if names(old.key()) != names(new.key()) {
            diff.breaks(format!(
                "the key was ({}), is now ({})",
                names(old.key()).join(", "),
                names(new.key()).join(", ")
            ));
        }
        let mut kept = old.columns.clone();
        let is_dropped = |column: &mut Member| dropped.contains(&column.name.as_str());
        for column in kept.extract_if(old.key_len.., is_dropped) {
            diff.rewrites(format!("field `{}` dropped", column.name));
        }
        diff.members("", &kept, &new.columns, Some(old));
        if old.key().iter().zip(new.key()).any(|(was, is)| old.is_packed(was) != new.is_packed(is)) {
            diff.cost = diff.cost.max(Cost::Rewrite);
        }
        for index in old.indexes.iter().filter(|index| !new.indexes.contains(index)) {
            diff.index(index, "dropped");
        }
        for index in new.indexes.iter().filter(|index| !old.indexes.contains(index)) {
            diff.index(index, &format!("added on {index}"));
        }
        diff
    }

    fn index(&mut self, index: &TableIndex, change: &str) {
        if index.unique {
            self.lines.push(format!("unique index `{}` {change}", index.name));
        } else {
            self.notes.push(format!("index `{}` {change}", index.name));
        }
    }

    fn breaks(&mut self, line: String) {
        self.lines.push(line);
        self.cost = Cost::Breaking;
    }

    fn rewrites(&mut self, line: String) {
        self.lines.push(line);
        self.cost = self.cost.max(Cost::Rewrite);
    }

    /// `table` is the old table if these are its own fields, rather than a nested struct's.
    fn members(&mut self, path: &str, old: &[Member], new: &[Member], table: Option<&Table>) {
        let (old_names, new_names) = (names(old), names(new));
        let kept = |names: &[&str], others: &[&str]| {
            names.iter().copied().filter(|name| others.contains(name)).collect::<Vec<_>>().join(", ")
        };
        let (was, is) = (kept(&old_names, &new_names), kept(&new_names, &old_names));
        if was != is {
            let owner =
                if path.is_empty() { String::new() } else { format!(" of `{}`", path.trim_end_matches('.')) };
            self.breaks(format!("fields{owner} were in the order ({was}), are now ({is})"));
        }
        for member in old.iter().filter(|member| !new_names.contains(&member.name.as_str())) {
            let name = &member.name;
            let discard = match table {
                Some(table) if !table.key().contains(member) => {
                    format!("; to discard its values, add `dropped({name:?})`")
                }
                _ => String::new(),
            };
            self.breaks(format!(
                "field `{path}{name}` removed (if only its Rust name changed, use `rename`{discard})"
            ));
        }
        for member in new {
            let name = format!("{path}{}", member.name);
            let Some(before) = old.iter().find(|before| before.name == member.name) else {
                self.added(&name, member, table);
                continue;
            };
            if let Some(table) = table {
                self.is_in_key = table.key().contains(before);
            }
            self.shapes(&name, &before.shape, &member.shape);
            // Rows stored without the field would silently read differently.
            let rows_may_lack_it = before.default.is_some() && (table.is_none() || before.since.is_some());
            if rows_may_lack_it && !keeps_default(before, member) {
                let show = |member: &Member| member.default.clone().unwrap_or_else(|| "none".into());
                self.breaks(format!("the default of `{name}` was {}, is now {}", show(before), show(member)));
            } else if table.is_some() && before.since.is_some() && before.since != member.since {
                self.breaks(format!("`since` of `{name}` was changed or removed"));
            }
        }
    }

    fn added(&mut self, name: &str, member: &Member, table: Option<&Table>) {
        let line = format!("field `{name}` added: {}", member.shape);
        match (&member.default, table) {
            (_, Some(table)) if table.raw => self.breaks(format!("{line}, but `raw` rows carry no version")),
            (_, Some(table)) if member.since.is_none_or(|since| since <= table.version) => {
                self.breaks(format!(
                    "{line}, without `since = {}` and a `default`",
                    table.version.saturating_add(1)
                ));
            }
            (None, _) => self.breaks(format!("{line}, without a `default`")),
            (Some(default), None) if self.is_in_key => self.rewrites(format!("{line}, default {default}")),
            (Some(default), _) => self.lines.push(format!("{line}, default {default}")),
        }
    }

    fn shapes(&mut self, name: &str, old: &Shape, new: &Shape) {
        let changed = || format!("field `{name}` was {old}, is now {new}");
        match (old, new) {
            (Shape::Array(old, was), Shape::Array(new, is)) if was == is => self.shapes(name, old, new),
            (Shape::Option(old), Shape::Option(new))
            | (Shape::Reverse(old), Shape::Reverse(new))
            | (Shape::List(old), Shape::List(new))
            | (Shape::Set(old), Shape::Set(new)) => self.shapes(name, old, new),
            (Shape::Map(old_key, old), Shape::Map(new_key, new))
                if old_key.names_entries() == new_key.names_entries() =>
            {
                self.shapes(name, old_key, new_key);
                self.shapes(name, old, new);
            }
            (Shape::Tuple(old), Shape::Tuple(new)) if old.len() == new.len() => {
                for (at, (old, new)) in old.iter().zip(new).enumerate() {
                    self.shapes(&format!("{name}.{at}"), old, new);
                }
            }
            (Shape::Struct(old), Shape::Struct(new)) => self.members(&format!("{name}."), old, new, None),
            (Shape::Enum(before) | Shape::RankedEnum(before), Shape::Enum(now) | Shape::RankedEnum(now))
                if starts_with(now, before) =>
            {
                if discriminant(old) != discriminant(new) {
                    self.rewrites(changed());
                }
                self.variants(name, before, now);
            }
            _ if old == new => {}
            (Shape::Postcard, Shape::TracedPostcard(_)) => {}
            (Shape::TracedPostcard(old), Shape::TracedPostcard(new)) => self.traces(name, old, new),
            (Shape::Uint(was), Shape::Uint(is) | Shape::Int(is)) | (Shape::Int(was), Shape::Int(is))
                if was < is =>
            {
                self.rewrites(changed());
            }
            (Shape::Reverse(_), _) | (_, Shape::Reverse(_)) => {
                self.rewrites(changed());
                self.shapes(name, old.unreversed(), new.unreversed());
            }
            (_, Shape::Option(inner)) if !self.is_in_key && !inner.is_nullable() => {
                self.rewrites(changed());
                self.shapes(name, old, inner);
            }
            _ => self.breaks(changed()),
        }
    }

    /// A change that postcard can read needs no new version.
    fn traces(&mut self, name: &str, old: &str, new: &str) {
        let misreading = match [old, new].map(serde_json::from_str::<Trace>) {
            [Ok(old), Ok(new)] => old.misread_by(&new, name),
            _ => Some(format!("the stored layout of field `{name}` cannot be read")),
        };
        if let Some(line) = misreading {
            self.breaks(line);
        }
    }

    fn variants(&mut self, name: &str, old: &[Variant], new: &[Variant]) {
        for (old, new) in old.iter().zip(new) {
            let name = format!("{name}.{}", new.name);
            match (&old.shape, &new.shape) {
                (Some(old), Some(new)) => self.shapes(&name, old, new),
                (None, None) => {}
                _ => self.breaks(format!("variant `{name}` gained or lost its data")),
            }
        }
        for variant in &new[old.len()..] {
            self.lines.push(format!("variant `{name}.{}` appended", variant.name));
        }
    }
}

/// Whether the old default, read as the new shape, is the new one. A nested type may have gained a field.
fn keeps_default(old: &Member, new: &Member) -> bool {
    // A default that does not fit the new shape is reported as a change of shape.
    let carried = Member { default: old.default.clone(), ..new.clone() }.default_cell();
    carried.is_err() || carried == new.default_cell()
}

fn names(members: &[Member]) -> Vec<&str> {
    members.iter().map(|member| member.name.as_str()).collect()
}

fn starts_with(new: &[Variant], old: &[Variant]) -> bool {
    new.len() >= old.len() && old.iter().zip(new).all(|(old, new)| old.name == new.name)
}

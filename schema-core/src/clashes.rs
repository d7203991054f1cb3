//! The compile-time check that the names in a catalog are distinct.

use crate::Descriptor;

/// A name in a catalog: of a table (part 0) or of one of its indexes.
#[derive(Clone, Copy)]
pub struct Owner {
    table: usize,
    part: usize,
}

impl Owner {
    const fn name(self, tables: &[&Descriptor]) -> &'static str {
        let table = tables[self.table];
        if self.part == 0 { table.name } else { table.indexes[self.part - 1].name }
    }
}

/// A name that was already taken, and its first owner.
pub type Clash = Option<(Owner, Owner)>;

/// The size of the hash table that [`find_clashes`] needs.
pub const fn slot_count(mut tables: &[&Descriptor]) -> usize {
    let mut names = 0;
    while let [table, rest @ ..] = tables {
        names += 1 + table.indexes.len();
        tables = rest;
    }
    2 * names + 1
}

/// For each table, the first of its names that was already taken, and by whom. Comparing every pair instead
/// would pass the compiler's limit on constant evaluation at about 100 tables.
pub const fn find_clashes<const TABLES: usize, const SLOTS: usize>(
    tables: &[&Descriptor],
) -> [Clash; TABLES] {
    let mut clashes = [None; TABLES];
    let mut slots: [Option<Owner>; SLOTS] = [None; SLOTS];
    let mut owner = Owner { table: 0, part: 0 };
    while owner.table < TABLES {
        let name = owner.name(tables);
        let mut slot = hash(name.as_bytes()) % SLOTS;
        while let Some(taken) = slots[slot] {
            if taken.name(tables).eq_ignore_ascii_case(name) {
                if clashes[owner.table].is_none() {
                    clashes[owner.table] = Some((owner, taken));
                }
                break;
            }
            slot = (slot + 1) % SLOTS;
        }
        if slots[slot].is_none() {
            slots[slot] = Some(owner);
        }
        owner = if owner.part < tables[owner.table].indexes.len() {
            Owner { part: owner.part + 1, ..owner }
        } else {
            Owner { table: owner.table + 1, part: 0 }
        };
    }
    clashes
}

const fn hash(mut name: &[u8]) -> usize {
    let mut hash = 0usize;
    while let [byte, rest @ ..] = name {
        hash = (hash ^ byte.to_ascii_lowercase() as usize).wrapping_mul(0x0100_0193);
        name = rest;
    }
    hash
}

/// The words of a compile error, or the parts of a name. Constants cannot format, so they are joined here.
pub struct Message {
    bytes: [u8; 1024],
    len: usize,
}

impl Message {
    /// Says who shares the name, and the fix. `types` are the tables as the catalog spells them.
    pub const fn clash(tables: &[&Descriptor], types: &[&str], clash: Clash) -> Self {
        const fn kind(owner: Owner) -> &'static str {
            if owner.part == 0 { "table `" } else { "an index of `" }
        }
        let Some((later, earlier)) = clash else { return Self::of(&[]) };
        Self::of(&[
            kind(later),
            types[later.table],
            "` and ",
            kind(earlier),
            types[earlier.table],
            "` both use the name \"",
            later.name(tables),
            "\" (case is ignored); give one of them another `name = \"...\"`",
        ])
    }

    /// The words in a row, without those that do not fit.
    pub const fn of(mut words: &[&str]) -> Self {
        let mut message = Self { bytes: [0; 1024], len: 0 };
        while let [word, rest @ ..] = words {
            let room = message.bytes.split_at_mut(message.len).1;
            if word.len() <= room.len() {
                room.split_at_mut(word.len()).0.copy_from_slice(word.as_bytes());
                message.len += word.len();
            }
            words = rest;
        }
        message
    }

    /// The text, unless it is empty.
    pub const fn text(&self) -> Option<&str> {
        match str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }
}

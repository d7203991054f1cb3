//! All that a policy needs to know of a file.

use super::name::{Name, Word};

#[derive(Default)]
pub struct Schema {
    pub tables: Vec<Table>,
    pub structs: Vec<Struct>,
}

pub struct Table {
    pub name: Word,
    /// A virtual table has none.
    pub columns: Vec<Column>,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ordinary,
    /// It may keep the data of a virtual table whose module we lack, so no pattern ships it.
    MaybeShadow,
    /// It cannot be captured, whatever the policy.
    Unreadable,
}

pub struct Column {
    pub name: Word,
    pub is_key: bool,
    /// The columns that it is computed from, directly or through others.
    pub inputs: Vec<Word>,
}

/// A table as a store declares it.
pub struct Struct {
    pub table: Word,
    pub is_cdc: bool,
    /// The columns of its fields that are not `private`.
    pub public: Vec<Name>,
    pub private: Vec<Name>,
}

impl Schema {
    pub fn table(&self, name: &Word) -> Option<&Table> {
        self.tables.iter().find(|table| table.name == *name)
    }

    /// Every table and column.
    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.tables.iter().flat_map(|table| {
            let columns = table.columns.iter().map(|column| table.name_of(column));
            columns.chain([Name::Table(table.name.clone())])
        })
    }
}

impl Table {
    pub fn name_of(&self, column: &Column) -> Name {
        Name::Column(self.name.clone(), column.name.clone())
    }
}

//! Reading a file's tables, for the policy and for the triggers.

use std::collections::BTreeMap;

use rusqlite::Connection;
use schema_core::Result;

use crate::capture::policy::{Column, Kind, Name, Schema, Struct, Table, Word};
use crate::sql::definitions::Definitions;
use crate::sql::introspect::{self, Shape};
use crate::sql::{self, expression};

pub struct Tables {
    pub schema: Schema,
    pub definitions: Definitions,
    /// The shape of each table that can be captured.
    pub shapes: BTreeMap<Word, Shape>,
    /// Why each of the others cannot.
    pub obstacles: BTreeMap<Word, String>,
    pub declared: BTreeMap<Word, schema_core::Table>,
}

impl Tables {
    pub fn read(connection: &Connection) -> Result<Self> {
        let listed = introspect::tables(connection)?;
        let declared = sql::declared_tables(connection)?.into_iter().map(|stored| stored.table);
        let mut all = Self {
            schema: Schema::default(),
            definitions: Definitions::read(connection)?,
            shapes: BTreeMap::new(),
            obstacles: BTreeMap::new(),
            declared: declared.map(|table| (Word(table.name.clone()), table)).collect(),
        };
        all.schema.structs = all.declared.values().map(as_struct).collect();
        for name in &listed.virtuals {
            all.add_unreadable(name, Vec::new(), "a virtual table cannot have triggers".into());
        }
        for name in &listed.garbled {
            all.add_unreadable(name, Vec::new(), "its name is not UTF-8; rename it".into());
        }
        for name in &listed.ordinary {
            let index_sql = |index: &[u8]| Ok(all.definitions.of(index).map(String::from));
            let shape = introspect::shape_with(connection, name, index_sql)?;
            let columns = columns(&shape, all.definitions.of(name.as_bytes()).unwrap_or_default());
            if let Some(why) = obstacle(&shape) {
                all.add_unreadable(name, columns, why);
                continue;
            }
            let name = Word(name.clone());
            let may_be_shadow = listed.may_be_part_of(&name.0).is_some() && !all.declared.contains_key(&name);
            let kind = if may_be_shadow { Kind::MaybeShadow } else { Kind::Ordinary };
            all.shapes.insert(name.clone(), shape);
            all.schema.tables.push(Table { name, columns, kind });
        }
        Ok(all)
    }

    fn add_unreadable(&mut self, name: &str, columns: Vec<Column>, why: String) {
        self.schema.tables.push(Table { name: name.into(), columns, kind: Kind::Unreadable });
        self.obstacles.insert(name.into(), why);
    }
}

fn as_struct(table: &schema_core::Table) -> Struct {
    let name = Word(table.name.clone());
    let fields = |is_private: bool| {
        let columns = table.columns.iter().filter(|column| column.private == is_private);
        columns.map(|column| Name::Column(name.clone(), Word(column.name.clone()))).collect()
    };
    Struct { public: fields(false), private: fields(true), is_cdc: table.cdc, table: name }
}

fn columns(shape: &Shape, definition: &str) -> Vec<Column> {
    let inputs = expression::of_generated(definition, shape);
    let name = |at: &usize| Word(shape.columns[*at].name.clone());
    let column = |at: usize| Column {
        name: name(&at),
        is_key: shape.key.iter().any(|part| part.column == at),
        inputs: inputs.get(&shape.columns[at].name).into_iter().flatten().map(name).collect(),
    };
    (0..shape.columns.len()).map(column).collect()
}

fn obstacle(shape: &Shape) -> Option<String> {
    if shape.has_garbled_name {
        Some("a column's name is not UTF-8; rename it".into())
    } else if shape.has_rowid && !shape.key_is_rowid && shape.rowid().is_none() {
        Some("its columns hide every name of the rowid".into())
    } else {
        let collation = shape.foreign_collation().filter(|_| !shape.has_rowid)?;
        Some(format!("it is stored in the order of `{collation}`, which only the application knows"))
    }
}

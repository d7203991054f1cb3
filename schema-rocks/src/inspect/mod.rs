//! Reading a store by its stored descriptors alone, for the `schema-rocks` binary.

mod check;

use std::path::Path;

use schema_core::backend::{Edge, Engine, Placement, Span};
use schema_core::{Error, Result, Shape, Table, TableStats};
use serde_json::Value;

use crate::stored::Stored;
use crate::{Options, Rocks, Tuning};

/// A store, opened read-only with no catalog.
pub struct Inspector(Rocks);

/// One table of an [`Inspector`].
#[derive(Clone, Copy)]
pub struct Inspected<'a> {
    engine: &'a Rocks,
    at: usize,
}

impl Inspector {
    /// Opens the folder without writing to it, whether or not another process does.
    pub fn open(path: &Path) -> Result<Self> {
        let options = Options::default().read_only().tuning(Tuning::default().cache_bytes(32 << 20));
        let engine = Rocks::open(path, &[], &options)?;
        if engine.snapshot()?.families.find(crate::META_FAMILY).is_err() {
            return Err(Error::open(path, "it has no stored descriptors; adopt it with a `raw` table first"));
        }
        Ok(Self(engine))
    }

    /// Every table, in order of name.
    pub fn tables(&self) -> impl Iterator<Item = Inspected<'_>> {
        (0..self.0.tables.len()).map(|at| Inspected { engine: &self.0, at })
    }

    /// The table with this name.
    pub fn table(&self, name: &str) -> Result<Inspected<'_>> {
        self.tables().find(|table| table.table().name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = self.tables().map(|table| &table.table().name[..]).collect();
            Error::Invalid(format!("there is no table `{name}`; the tables are: {}", names.join(", ")))
        })
    }
}

impl<'a> Inspected<'a> {
    fn stored(self) -> &'a Stored {
        &self.engine.tables[self.at]
    }

    /// The descriptor.
    pub fn table(self) -> &'a Table {
        self.stored().table()
    }

    /// The descriptors and the column families.
    pub fn placement(self) -> &'a Placement {
        &self.stored().placement
    }

    /// The estimated size.
    pub fn stats(self) -> Result<TableStats> {
        self.engine.stats(self.at)
    }

    /// The row with these key fields, as JSON.
    pub fn get(self, key: &[String]) -> Result<Option<Vec<u8>>> {
        if key.len() != self.table().key_len {
            return Err(self.bad_key("give one value for each field"));
        }
        let (key, mut json) = (self.encode(key)?, Vec::new());
        let moment = self.engine.snapshot()?;
        let found = moment.with_value(self.stored().rows, &key, |value| self.to_json(&key, value, &mut json));
        Ok(found?.map(|()| json))
    }

    /// Hands `take` each row, as JSON or as the reason that it does not decode, until `take` returns `false`.
    /// `from` and `to` are leading key fields, and both are inclusive.
    pub fn dump<E: From<Error>>(
        self,
        from: &[String],
        to: &[String],
        mut take: impl FnMut(Result<&[u8]>) -> Result<bool, E>,
    ) -> Result<(), E> {
        let span = Span { start: self.edge(from, false)?, end: self.edge(to, true)? };
        let Some(range) = span.byte_range() else { return Ok(()) };
        let (moment, mut json) = (self.engine.snapshot()?, Vec::new());
        let mut rows = moment.sweep(self.stored().rows, range);
        while let Some((key, value)) = rows.next()?
            && take(self.to_json(key, value, &mut json).map(|()| &json[..]))?
        {}
        Ok(())
    }

    fn to_json(self, key: &[u8], value: &[u8], json: &mut Vec<u8>) -> Result<()> {
        let stored = self.stored();
        json.clear();
        let written =
            stored.current(key, value).and_then(|value| stored.table().write_json(key, &value, json));
        written.map_err(|error| stored.corrupt(key, error))
    }

    fn edge(self, fields: &[String], after: bool) -> Result<Option<Edge>> {
        if fields.is_empty() {
            return Ok(None);
        }
        let unframed = self.table().raw && fields.len() == self.table().key_len;
        Ok(Some(Edge {
            key_bytes: 0,
            prefix: self.encode(fields)?.into(),
            fields: fields.len(),
            after,
            unframed,
        }))
    }

    /// Each field is written as in JSON, less any quotes. Numbers are read from strings too.
    fn encode(self, fields: &[String]) -> Result<Vec<u8>> {
        let table = self.table();
        let value = |(at, text): (usize, &String)| match (table.key().get(at), text.parse()) {
            (Some(column), Ok(json)) if is_written_as_json(&column.shape, &json) => json,
            _ => Value::String(text.clone()),
        };
        let values: Vec<_> = fields.iter().enumerate().map(value).collect();
        table.key_from_json(&values).map(|key| key.to_vec()).map_err(|error| self.bad_key(error))
    }

    fn bad_key(self, reason: impl std::fmt::Display) -> Error {
        let table = self.table();
        let key: Vec<_> =
            table.key().iter().map(|field| format!("{}: {}", field.name, field.shape)).collect();
        Error::Invalid(format!("the key of `{}` is ({}): {reason}", table.name, key.join(", ")))
    }
}

/// Whether an argument that parses as `json` means that, rather than its own text.
fn is_written_as_json(shape: &Shape, json: &Value) -> bool {
    match shape.present() {
        // Only quotes tell the text "null" from `None`.
        _ if shape.is_nullable() && (json.is_null() || json.is_string()) => true,
        Shape::Enum(_) | Shape::RankedEnum(_) => json.is_object(),
        Shape::Bool
        | Shape::Option(_)
        | Shape::List(_)
        | Shape::Array(..)
        | Shape::Tuple(_)
        | Shape::Struct(_) => true,
        _ => false,
    }
}

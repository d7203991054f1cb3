//! A table's indexes, and the values under which they list a row.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Table;
use super::rows::EachColumn;
use crate::codec::{
    CellRef, CodecResult, Decoder, Discard, KeyBuf, KeyDecoder, KeyEncoder, to_cell, transcode,
};
use crate::field::member;
use crate::schema::ComputeFn;
use crate::{IndexDescriptor, Member};

/// An index of a [`Table`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableIndex {
    /// The index's name.
    pub name: String,
    /// Whether two rows may not share a value.
    pub unique: bool,
    /// The names of the indexed columns. A computed index has none.
    pub columns: Vec<String>,
    /// The fields of the index's values, unless they are columns that SQL can sort.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Member>,
    #[doc(hidden)]
    #[serde(skip)]
    pub compute: Compute,
}

/// The function of a computed index. Only the program that declares the index has it, so it is neither stored
/// nor compared.
#[derive(Debug, Clone, Copy, Default)]
pub struct Compute(Option<ComputeFn>);

impl PartialEq for Compute {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Compute {}

/// One value under which an index lists a row.
pub struct IndexValue {
    /// The index's position in its table.
    pub index: usize,
    /// The indexed fields, in bytes that sort as they do.
    pub bytes: KeyBuf,
    /// Whether no other row may have these bytes.
    pub exclusive: bool,
}

impl TableIndex {
    pub(super) fn of(index: &IndexDescriptor, columns: &[Member], key_len: usize) -> CodecResult<Self> {
        Ok(Self {
            name: index.name.into(),
            unique: index.unique,
            columns: index.columns.iter().map(|&name| name.into()).collect(),
            parts: parts(index, columns, key_len)?,
            compute: Compute(index.computed.as_ref().map(|computed| computed.values)),
        })
    }

    /// Whether a function of the row gives the values.
    #[doc(hidden)]
    pub fn is_computed(&self) -> bool {
        self.columns.is_empty()
    }

    /// Whether SQL can keep the index in order by itself.
    #[doc(hidden)]
    pub fn is_native_to_sql(&self) -> bool {
        self.parts.is_empty()
    }

    /// Whether this program lacks the function that gives the values.
    #[doc(hidden)]
    pub fn is_opaque(&self) -> bool {
        self.is_computed() && self.compute.0.is_none()
    }
}

fn parts(index: &IndexDescriptor, columns: &[Member], key_len: usize) -> CodecResult<Vec<Member>> {
    let part = |name: &str, shape| member(name, shape, None, false, None);
    if let Some(computed) = &index.computed {
        let shapes = (computed.shapes)()?.into_iter().enumerate();
        return shapes.map(|(at, shape)| part(&at.to_string(), shape)).collect();
    }
    let indexed = index.columns.iter().filter_map(|name| columns.iter().find(|column| column.name == *name));
    // A packed `None` is no `NULL`, so a unique index of SQL's would not exempt it.
    let is_packed = |column: &Member| column.shape.is_packed_in_key() && columns[..key_len].contains(column);
    if indexed.clone().all(|column| column.shape.sql_order().is_some() && !is_packed(column)) {
        return Ok(Vec::new());
    }
    indexed.map(|column| part(&column.name, column.shape.clone())).collect()
}

impl fmt::Display for TableIndex {
    /// What is indexed, such as `(team, name)` or `(computed: text)`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_computed() {
            return write!(f, "({})", self.columns.join(", "));
        }
        let shapes: Vec<_> = self.parts.iter().map(|part| part.shape.to_string()).collect();
        write!(f, "(computed: {})", shapes.join(", "))
    }
}

/// Encodes every indexed column once, and remembers where.
struct IndexedColumns<'t> {
    table: &'t Table,
    bytes: KeyBuf,
    found: SmallVec<(usize, Range<usize>), 8>,
}

impl EachColumn for IndexedColumns<'_> {
    fn column<'a>(&mut self, at: usize, column: &Member, from: &mut impl Decoder<'a>) -> CodecResult {
        if !self.table.indexes.iter().any(|index| index.columns.contains(&column.name)) {
            return transcode(&column.shape, from, &mut Discard);
        }
        let start = self.bytes.len();
        transcode(&column.shape, from, &mut KeyEncoder::new(&mut self.bytes, false))?;
        self.found.push((at, start..self.bytes.len()));
        Ok(())
    }
}

impl IndexedColumns<'_> {
    fn join(&self, index: &TableIndex) -> KeyBuf {
        let mut bytes = KeyBuf::new();
        for name in &index.columns {
            for (_, range) in self.found.iter().filter(|(at, _)| self.table.columns[*at].name == *name) {
                bytes.extend_from_slice_copy(&self.bytes[range.clone()]);
            }
        }
        bytes
    }
}

#[doc(hidden)]
impl Table {
    /// A row's distinct values, by index and then by bytes. An [opaque](TableIndex::is_opaque) index gives none.
    pub fn index_values(&self, key: &[u8], value: &[u8]) -> CodecResult<Vec<IndexValue>> {
        let mut columns = IndexedColumns { table: self, bytes: KeyBuf::new(), found: SmallVec::new() };
        if !self.indexes.iter().all(TableIndex::is_computed) {
            self.walk(key, Some(value), &mut columns)?;
        }
        let mut values = Vec::with_capacity(self.indexes.len());
        for (at, index) in self.indexes.iter().enumerate() {
            if let Some(compute) = index.compute.0 {
                let mut computed = Vec::new();
                compute(key, value, &mut |bytes| computed.push(KeyBuf::from(bytes)))?;
                computed.sort_unstable();
                computed.dedup();
                for bytes in computed {
                    values.push(self.index_value(at, bytes)?);
                }
            } else if !index.is_computed() {
                values.push(self.index_value(at, columns.join(index))?);
            }
        }
        Ok(values)
    }

    fn index_value(&self, index: usize, bytes: KeyBuf) -> CodecResult<IndexValue> {
        let exclusive = self.indexes[index].unique && !self.has_none(index, &bytes)?;
        Ok(IndexValue { index, bytes, exclusive })
    }

    /// Whether a whole field of an index's value is `None`. One inside a field is a value like any other.
    fn has_none(&self, index: usize, bytes: &[u8]) -> CodecResult<bool> {
        let mut has_none = false;
        if self.ordered(Some(index)).any(|part| part.shape.is_nullable()) {
            let spare = &mut KeyBuf::new();
            let mut from = KeyDecoder::new(bytes, false, spare);
            for part in self.ordered(Some(index)) {
                to_cell(&part.shape, &mut from, |cell| has_none |= matches!(cell, CellRef::Null))?;
            }
        }
        Ok(has_none)
    }

    /// Gives each stored index the function of its like in `declared`.
    pub fn take_functions(&mut self, declared: &Self) {
        for index in &mut self.indexes {
            if let Some(declared) = declared.indexes.iter().find(|declared| *declared == index) {
                index.compute = declared.compute;
            }
        }
    }
}

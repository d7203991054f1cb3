//! A row's identity and hash, which both ends work out alike.

use std::sync::Arc;

use schema_core::Cell;
use schema_core::changes::{Change, Layout, hash_cells};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Bytes that tell a change's row from every other row of its table, storage classes included.
pub fn row_key(change: &Change) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(24);
    let mut put = |tag: u8, number: u64, rest: &[u8]| {
        bytes.push(tag);
        bytes.extend(number.to_be_bytes());
        bytes.extend(rest);
    };
    // Rising integers give rising bytes, which keeps a sink's index compact.
    let ordered = |value: i64| value.cast_unsigned() ^ (1 << 63);
    for cell in change.key() {
        match cell {
            Cell::Null => put(0, 0, &[]),
            Cell::Integer(value) => put(1, ordered(*value), &[]),
            Cell::Real(value) => put(2, (value + 0.0).to_bits(), &[]),
            Cell::Text(text) => put(3, text.len() as u64, text),
            Cell::Blob(blob) => put(4, blob.len() as u64, blob),
        }
    }
    if let Some(rowid) = change.rowid {
        put(5, ordered(rowid), &[]);
    }
    bytes
}

/// A change's row for people: `rowid 5`, or its key as SQL after `label`.
pub(crate) fn show_key(change: &Change, label: &str) -> String {
    let by_key = || format!("{label}{}", Cell::show_all(change.key()));
    change.rowid.map_or_else(by_key, |rowid| format!("rowid {rowid}"))
}

/// The rowid that ends `key`, if the [`row_key`] of `change` is only its start.
pub(crate) fn rowid_in(key: &[u8], change: &Change) -> Option<i64> {
    let [5, rowid @ ..] = key.strip_prefix(&row_key(change)[..])? else { return None };
    Some((u64::from_be_bytes(rowid.try_into().ok()?) ^ (1 << 63)).cast_signed())
}

/// Hashes rows' values and column names: equal values under other names are another row.
#[derive(Default)]
pub(crate) struct RowHasher {
    /// The last row's layout, and the hash of its names.
    names: Option<(Arc<Layout>, u64)>,
}

impl RowHasher {
    pub(crate) fn hash(&mut self, change: &Change) -> u64 {
        self.names.take_if(|(layout, _)| !Arc::ptr_eq(layout, &change.layout));
        let (_, names) = self.names.get_or_insert_with(|| {
            let columns = change.layout.columns.iter();
            (
                change.layout.clone(),
                columns.fold(0, |hash, column| xxh3_64_with_seed(column.name.as_bytes(), hash)),
            )
        });
        hash_cells(change.row()).wrapping_add(*names)
    }
}

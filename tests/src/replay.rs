//! Tables rebuilt from events, to compare with the SQLite file that they came from.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use schema_core::Cell;
use schema_core::changes::{Event, Layout};

/// A row's key, and its rowid if the key is missing or holds `NULL`.
pub type Identity = (Vec<Cell>, Option<i64>);
/// A table's rows.
pub type Rows = HashMap<Identity, Vec<Cell>>;

/// A row's newest position, and its cells unless it was deleted there.
type Ranked = HashMap<Identity, (u64, Option<Vec<Cell>>)>;

/// Applies events in both ways that a consumer may: in order, and by letting the highest position win.
#[derive(Default)]
pub struct Replay {
    ordered: BTreeMap<String, Rows>,
    ranked: BTreeMap<String, Ranked>,
}

impl Replay {
    /// Applies the next event.
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Row(change) => {
                let identity = (change.key().map(Cell::as_key).collect(), change.rowid);
                let ranked = self.ranked.entry(change.layout.table.clone()).or_default();
                if ranked.get(&identity).is_none_or(|(position, _)| *position <= change.position) {
                    ranked.insert(identity.clone(), (change.position, change.after.clone()));
                }
                let rows = self.ordered.entry(change.layout.table.clone()).or_default();
                match &change.after {
                    Some(row) => rows.insert(identity, row.clone()),
                    None => rows.remove(&identity),
                };
            }
            // A stream that starts over may do so at a lower position.
            Event::SnapshotBegin { table: None } => *self = Self::default(),
            Event::SnapshotBegin { table: Some(table) } => drop(self.ordered.remove(table)),
            Event::SnapshotEnd { table, begin } => {
                for (name, rows) in &mut self.ranked {
                    if table.as_ref().is_none_or(|table| table == name) {
                        rows.retain(|_, (position, _)| *position >= *begin);
                    }
                }
            }
        }
    }

    /// Drops a table's rows.
    pub fn forget(&mut self, table: &str) {
        self.ordered.remove(table);
        self.ranked.remove(table);
    }

    /// How either replay differs from the file, which captures `layouts`.
    pub fn difference(&self, path: &Path, layouts: &[Arc<Layout>]) -> Option<String> {
        let source: BTreeMap<_, _> =
            layouts.iter().map(|it| (it.table.clone(), read_table(path, it))).collect();
        let live = |rows: &Ranked| {
            rows.iter().filter_map(|(id, (_, row))| Some((id.clone(), row.clone()?))).collect()
        };
        let ranked = self.ranked.iter().map(|(table, rows)| (table.clone(), live(rows))).collect();
        let none = Rows::new();
        for (how, replayed) in [("in order", &self.ordered), ("by position", &ranked)] {
            for table in source.keys().chain(replayed.keys()) {
                let [real, copy] = [&source, replayed].map(|tables| tables.get(table).unwrap_or(&none));
                if let Some(row) = real.keys().chain(copy.keys()).find(|row| real.get(row) != copy.get(row)) {
                    let [real, copy] = [real, copy].map(|rows| rows.get(row).map(Cell::show_all));
                    return Some(format!(
                        "replayed {how}, `{table}` has {copy:?} for {row:?}; the file has {real:?}"
                    ));
                }
            }
        }
        None
    }
}

/// A name as SQL.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Reads the layout's columns straight from the file.
pub fn read_table(path: &Path, layout: &Layout) -> Rows {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
    let select = |values: &str| {
        let mut select =
            connection.prepare(&format!("SELECT {values} FROM {} NOT INDEXED", quote(&layout.table)))?;
        let width = select.column_count();
        let rows =
            select.query_map([], |row| Ok((0..width).map(|at| cell(row.get_ref_unwrap(at))).collect()))?;
        rows.collect::<Result<Vec<Vec<Cell>>, _>>()
    };
    let columns: Vec<_> = layout.columns.iter().map(|column| quote(&column.name)).collect();
    let rowid = ["rowid", "_rowid_", "oid"].into_iter().find(|name| layout.position(name).is_none());
    let rowids = rowid.and_then(|rowid| select(rowid).ok());
    let rows = select(&columns.join(", ")).unwrap().into_iter().enumerate().map(|(at, row)| {
        let key: Vec<_> = layout.key.iter().map(|at| row[*at].as_key()).collect();
        let rowid =
            (key.is_empty() || key.contains(&Cell::Null)).then(|| match rowids.as_ref().unwrap()[at][..] {
                [Cell::Integer(rowid)] => rowid,
                _ => unreachable!("a rowid is an integer"),
            });
        ((key, rowid), row)
    });
    rows.collect()
}

fn cell(value: ValueRef<'_>) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(value) => Cell::Integer(value),
        ValueRef::Real(value) => Cell::Real(value),
        ValueRef::Text(bytes) => Cell::Text(bytes.into()),
        ValueRef::Blob(bytes) => Cell::Blob(bytes.into()),
    }
}

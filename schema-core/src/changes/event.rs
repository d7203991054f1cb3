//! What a cursor returns.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Layout;
use crate::evolve::Lineage;
use crate::visit::KeyOnly;
use crate::{Cell, CellRef, Member, OwnedKey, Result, Schema, row};

/// One step in the history of the captured tables.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// A row changed, or a snapshot read it.
    Row(Change),
    /// Every row of `table`, or with `None` of all tables, is about to be sent again. Forget what you have.
    SnapshotBegin {
        /// The table, unless the snapshot is of all.
        table: Option<String>,
    },
    /// The snapshot is complete. A row last heard of before the position `begin` is gone.
    SnapshotEnd {
        /// The table, unless the snapshot is of all.
        table: Option<String>,
        /// The log's position when the snapshot began.
        begin: u64,
    },
}

/// What happened to a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    /// It was created. SQLite's `REPLACE` also reports this over a row with the same key.
    Create,
    /// It was written again under the same key.
    Update,
    /// It was deleted.
    Delete,
    /// A snapshot read it.
    Read,
}

/// A change to one row, untyped.
///
/// ```
#[doc = include_str!("../../doctests/user.txt")]
/// use schema_core::Cell;
/// use schema_core::changes::{Event, Op};
///
/// let mut cursor = db.changes().cursor("audit")?;
/// while !cursor.read(100)?.is_empty() {} // The first snapshot.
/// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
/// let Event::Row(change) = &cursor.read(100)?[0] else { panic!("not a row") };
/// assert_eq!((change.op, change.layout.table.as_str()), (Op::Create, "user"));
/// assert_eq!(change.key().collect::<Vec<_>>(), [&Cell::Integer(1)]);
/// assert_eq!(change.row()[2], Cell::Integer(36));
/// # Ok::<(), schema_core::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// The place in the log. Positions never fall; a snapshot's rows share that of the newest change they reflect.
    pub position: u64,
    /// When it happened, in milliseconds since 1970 by the writer's clock.
    pub time_ms: i64,
    /// What happened.
    pub op: Op,
    /// The table and its columns.
    pub layout: Arc<Layout>,
    /// The row before an update or a delete.
    pub before: Option<Vec<Cell>>,
    /// The row, unless it was deleted.
    pub after: Option<Vec<Cell>>,
    /// SQLite's rowid, for a row that has no key or a `NULL` in it.
    pub rowid: Option<i64>,
}

/// A change to one row of table `T`. A `private` field holds its default.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Typed<T: Schema, K = OwnedKey<T>> {
    /// What happened.
    pub op: Op,
    /// The row's key, as a scan of keys returns it.
    pub key: K,
    /// The row before an update or a delete. A corrupt row has none.
    pub before: Option<T>,
    /// The row, unless it was deleted.
    pub after: Option<T>,
}

impl Event {
    /// The change, if this is one to a row of `T`. See [`Change::typed`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// let mut cursor = db.changes().cursor("audit")?;
    /// while !cursor.read(100)?.is_empty() {} // The first snapshot.
    /// db.update::<User>(1, |user| user.age += 1)?;
    /// let change = cursor.read(100)?[0].typed::<User>()?.unwrap();
    /// assert_eq!((change.before.unwrap().age, change.after.unwrap().age), (36, 37));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn typed<T: Schema>(&self) -> Result<Option<Typed<T>>> {
        if let Self::Row(change) = self { change.typed() } else { Ok(None) }
    }
}

impl Change {
    /// A row as a snapshot reads it.
    #[doc(hidden)]
    pub fn read(layout: &Arc<Layout>, head: u64, time_ms: i64, row: Vec<Cell>, rowid: Option<i64>) -> Self {
        Self {
            position: head,
            time_ms,
            op: Op::Read,
            layout: layout.clone(),
            before: None,
            after: Some(row),
            rowid,
        }
    }

    /// The newest image of the row.
    pub fn row(&self) -> &[Cell] {
        self.after.as_deref().or(self.before.as_deref()).unwrap_or_default()
    }

    /// The cells of the row's key.
    pub fn key(&self) -> impl Iterator<Item = &Cell> {
        self.layout.key.iter().filter_map(|at| self.row().get(*at))
    }

    /// The change as rows of `T`, or `None` if it is to another table. A change logged by an earlier
    /// version of `T` is migrated as its row was.
    ///
    /// It is [`Error::Corrupt`](crate::Error::Corrupt) if the row after the change does not decode. A row before
    /// it that does not is left out, and a delete whose very key is none of `T`'s is `None`.
    pub fn typed<T: Schema>(&self) -> Result<Option<Typed<T>>> {
        if self.layout.table != T::DESCRIPTOR.name {
            return Ok(None);
        }
        let (lineage, version) = (lineage::<T>()?, self.layout.version);
        let (table, mut key_only) = (lineage.current(), KeyOnly::<T::Key>(PhantomData));
        let mut decode = |cells: &Vec<Cell>| {
            let decoded = lineage.lift(version, |column| self.cell(cells, column)).and_then(|row| {
                Ok((row::visit_bytes(table.raw, &row.key, &[], &mut key_only)?, row::decode::<T>(&row)?))
            });
            decoded.map_err(|error| table.corrupt(Cell::show_all(self.key()), error))
        };
        let after = self.after.as_ref().map(&mut decode).transpose()?;
        let (key, before, after) = match (self.before.as_ref().map(decode), after) {
            (before, Some((key, after))) => {
                (key, before.and_then(Result::ok).map(|(_, row)| row), Some(after))
            }
            (Some(Ok((key, before))), None) => (key, Some(before), None),
            (Some(Err(error)), None) if version > table.version => return Err(error),
            (_, None) => {
                // Only a whole row can be converted. A snapshot follows each rewrite, and stands in for this delete.
                let key = table.encode_key_cells(|column| self.cell(self.row(), column)).and_then(|key| {
                    // Read as cells, a time in a spelling that no lookup would find is no key.
                    let mut cells = Vec::<Cell>::new();
                    table.each_cell(&key, None, |_, cell| cells.push(cell.into()))?;
                    row::visit_cells(table, |at| cells[at].view(), &mut key_only)
                });
                match key {
                    Ok(key) if !lineage.converts(version) => (key, None, None),
                    _ => return Ok(None),
                }
            }
        };
        Ok(Some(Typed { op: self.op, key, before, after }))
    }

    fn cell<'c>(&self, image: &'c [Cell], column: &Member) -> Option<CellRef<'c>> {
        Some(image.get(self.layout.position(&column.name)?)?.view())
    }

    /// Roughly the bytes that the change takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.before.iter().chain(&self.after).flatten().map(Cell::size).sum::<usize>()
    }
}

/// Describing a table allocates, so each thread does it once.
fn lineage<T: Schema>() -> Result<Rc<Lineage>> {
    thread_local!(static KNOWN: RefCell<HashMap<TypeId, Rc<Lineage>>> = RefCell::default());
    if let Some(known) = KNOWN.with_borrow(|known| known.get(&TypeId::of::<T>()).cloned()) {
        return Ok(known);
    }
    let lineage = Rc::new(Lineage::of(T::DESCRIPTOR)?);
    KNOWN.with_borrow_mut(|known| known.insert(TypeId::of::<T>(), lineage.clone()));
    Ok(lineage)
}

//! A store's way to its change log.

use std::sync::Arc;

use crate::Result;
use crate::backend::Engine;
use crate::changes::{Cursor, Log};

/// A store's change log, from [`Store::changes`](crate::Store::changes).
///
/// ```
#[doc = include_str!("../../doctests/user.txt")]
/// let changes = db.changes();
/// changes.cursor("audit")?;
/// changes.cursor("search")?;
/// assert_eq!(changes.backlog()?.len(), 2);
/// # Ok::<(), schema_core::Error>(())
/// ```
pub struct Changes<E> {
    engine: Arc<E>,
}

impl<E: Engine> Changes<E> {
    pub(super) fn new(engine: Arc<E>) -> Self {
        Self { engine }
    }

    /// The cursor with this name, where it was last committed. A new one starts with a snapshot.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// use schema_core::changes::Event;
    ///
    /// let mut cursor = db.changes().cursor("audit")?;
    /// assert_eq!(cursor.read(100)?[0], Event::SnapshotBegin { table: None });
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn cursor(&self, name: &str) -> Result<Cursor<E::Log>> {
        Cursor::open(self.log()?, name)
    }

    /// Each cursor's name, and the number of records that it has not committed.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// let mut cursor = db.changes().cursor("audit")?;
    /// while !cursor.read(100)?.is_empty() {} // The first snapshot.
    /// cursor.commit()?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// assert_eq!(db.changes().backlog()?, [("audit".into(), 1)]);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn backlog(&self) -> Result<Vec<(String, u64)>> {
        let mut log = self.log()?;
        let (cursors, head) = (log.live_cursors()?, log.head()?.position);
        Ok(cursors
            .into_iter()
            .map(|(name, bookmark)| (name, head.saturating_sub(bookmark.position())))
            .collect())
    }

    /// Forgets a cursor, so that it no longer holds the log back.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// db.changes().cursor("audit")?;
    /// db.changes().remove_cursor("audit")?;
    /// assert!(db.changes().backlog()?.is_empty());
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn remove_cursor(&self, name: &str) -> Result<()> {
        let mut log = self.log()?;
        log.forget_cursor(name)?;
        log.prune()
    }

    /// Removes what every cursor has passed, as [`Cursor::commit`] does. With no cursors, that is all but the
    /// newest record.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// let mut cursor = db.changes().cursor("audit")?;
    /// while !cursor.read(100)?.is_empty() {} // The first snapshot.
    /// cursor.commit()?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// db.put(&UserRef { id: 2, name: "bob", age: 20 })?;
    /// db.changes().prune()?; // What the cursor has not passed stays.
    /// assert_eq!(cursor.read(100)?.len(), 2);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn prune(&self) -> Result<()> {
        self.log()?.prune()
    }

    /// The log itself, as the relay's agent takes it.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// use schema_core::changes::Log;
    ///
    /// let mut log = db.changes().log()?;
    /// let before = log.head()?.position;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// assert!(log.head()?.position > before);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn log(&self) -> Result<E::Log> {
        self.engine.log()
    }
}

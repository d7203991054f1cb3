//! Named places in the log, kept in the database.

use std::time::Duration;

use super::{Bookmark, Event, Feed, Log};
use crate::Result;

/// Reads the log in order. What was read but not committed is read again by the next cursor of this name.
///
/// ```
#[doc = include_str!("../../doctests/user.txt")]
/// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
/// let mut cursor = db.changes().cursor("search")?;
/// db.put(&UserRef { id: 2, name: "bob", age: 20 })?;
///
/// let mut names = std::collections::BTreeSet::new();
/// while let events = cursor.read(100)?
///     && !events.is_empty()
/// {
///     for event in events {
///         names.extend(event.typed::<User>()?.and_then(|change| change.after).map(|user| user.name));
///     }
///     cursor.commit()?;
/// }
/// assert_eq!(Vec::from_iter(names), ["ada", "bob"]);
/// # Ok::<(), schema_core::Error>(())
/// ```
pub struct Cursor<L> {
    name: String,
    feed: Feed<L>,
    committed: Bookmark,
}

impl<L: Log> Cursor<L> {
    /// The cursor with this name in any log.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// use schema_core::changes::{Cursor, Event};
    ///
    /// let mut cursor = Cursor::open(db.changes().log()?, "audit")?;
    /// assert_eq!(cursor.read(100)?[0], Event::SnapshotBegin { table: None });
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn open(mut log: L, name: &str) -> Result<Self> {
        let saved = log.live_cursors()?.into_iter().find(|(saved, _)| saved == name);
        let committed = if let Some((_, bookmark)) = saved {
            bookmark
        } else {
            let fresh = Bookmark::fresh(&mut log)?;
            log.save_cursor(name, Some(&fresh))?;
            fresh
        };
        Ok(Self { name: name.to_owned(), feed: Feed::new(log, committed.clone()), committed })
    }

    /// About `limit` more events; none if there are no more for now.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// let mut cursor = db.changes().cursor("audit")?;
    /// while !cursor.read(100)?.is_empty() {} // The first snapshot.
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// assert_eq!(cursor.read(100)?.len(), 1);
    /// assert!(cursor.read(100)?.is_empty());
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn read(&mut self, limit: usize) -> Result<Vec<Event>> {
        self.feed.read(limit)
    }

    /// Returns when there may be more to read, or after `timeout`.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// let mut cursor = db.changes().cursor("audit")?;
    /// while !cursor.read(100)?.is_empty() {} // The first snapshot.
    /// let store = db.clone();
    /// let writer = std::thread::spawn(move || store.put(&UserRef { id: 1, name: "ada", age: 36 }));
    /// cursor.wait(std::time::Duration::from_secs(10))?;
    /// writer.join().unwrap()?;
    /// assert_eq!(cursor.read(100)?.len(), 1);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn wait(&mut self, timeout: Duration) -> Result<()> {
        if self.feed.bookmark().in_snapshot() {
            return Ok(());
        }
        let position = self.feed.bookmark().position();
        self.feed.log().wait(position, timeout)
    }

    /// Saves the place after the events read so far, and prunes what every cursor has passed.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// let mut cursor = db.changes().cursor("audit")?;
    /// while !cursor.read(100)?.is_empty() {} // The first snapshot.
    /// cursor.commit()?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// assert_eq!(cursor.read(100)?.len(), 1);
    ///
    /// // That change was not committed, so it comes again.
    /// drop(cursor);
    /// assert_eq!(db.changes().cursor("audit")?.read(100)?.len(), 1);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn commit(&mut self) -> Result<()> {
        let bookmark = self.feed.bookmark().clone();
        if bookmark != self.committed {
            self.feed.log().save_cursor(&self.name, Some(&bookmark))?;
            self.committed = bookmark;
            self.feed.log().prune()?;
        }
        Ok(())
    }
}

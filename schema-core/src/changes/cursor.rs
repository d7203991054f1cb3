//! Named places in the log, kept in the database.

use std::time::Duration;

use super::{Bookmark, Event, Feed, Log};
use crate::Result;

/// Reads the log in order. What was read but not committed is read again by the next cursor of this name.
pub struct Cursor<L> {
    name: String,
    feed: Feed<L>,
    committed: Bookmark,
}

impl<L: Log> Cursor<L> {
    /// The cursor with this name in any log.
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
    pub fn read(&mut self, limit: usize) -> Result<Vec<Event>> {
        self.feed.read(limit)
    }

    /// Returns when there may be more to read, or after `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<()> {
        if self.feed.bookmark().in_snapshot() {
            return Ok(());
        }
        let position = self.feed.bookmark().position();
        self.feed.log().wait(position, timeout)
    }

    /// Saves the place after the events read so far, and prunes what every cursor has passed.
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

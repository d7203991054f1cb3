//! A store's way to its change log.

use std::sync::Arc;

use crate::Result;
use crate::backend::Engine;
use crate::changes::{Cursor, Log};

/// A store's change log, from [`Store::changes`](crate::Store::changes).
pub struct Changes<E> {
    engine: Arc<E>,
}

impl<E: Engine> Changes<E> {
    pub(super) fn new(engine: Arc<E>) -> Self {
        Self { engine }
    }

    /// The cursor with this name, where it was last committed. A new one starts with a snapshot.
    pub fn cursor(&self, name: &str) -> Result<Cursor<E::Log>> {
        Cursor::open(self.log()?, name)
    }

    /// Each cursor's name, and the number of records that it has not committed.
    pub fn backlog(&self) -> Result<Vec<(String, u64)>> {
        let mut log = self.log()?;
        let (cursors, head) = (log.live_cursors()?, log.head()?.position);
        Ok(cursors
            .into_iter()
            .map(|(name, bookmark)| (name, head.saturating_sub(bookmark.position())))
            .collect())
    }

    /// Forgets a cursor, so that it no longer holds the log back.
    pub fn remove_cursor(&self, name: &str) -> Result<()> {
        let mut log = self.log()?;
        log.forget_cursor(name)?;
        log.prune()
    }

    /// Removes what every cursor has passed, as [`Cursor::commit`] does. With no cursors, that is all but the
    /// newest record.
    pub fn prune(&self) -> Result<()> {
        self.log()?.prune()
    }

    /// The log itself, as the relay's agent takes it.
    pub fn log(&self) -> Result<E::Log> {
        self.engine.log()
    }
}

//! One sync for all the writers that wait for it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Error, Result};

/// Lets writers commit unsynced, give up the writer lock, and then share a sync.
#[derive(Default)]
pub struct GroupSync {
    committed: AtomicU64,
    state: Mutex<State>,
    finished: Condvar,
    failure: OnceLock<String>,
}

#[derive(Default)]
struct State {
    synced: u64,
    syncing: bool,
}

impl GroupSync {
    /// Fails once a sync has: the system may have dropped the pages, and a later sync would not tell.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(Error::SyncFailed(cause.clone())))
    }

    /// Counts a commit that has been handed to the system, and returns the ticket to wait for.
    pub fn committed(&self) -> u64 {
        self.committed.fetch_add(1, Ordering::AcqRel) + 1
    }

    /// Returns once the commit with this ticket is on disk, calling `sync` unless another thread's covers it.
    pub fn wait<E: ToString>(&self, ticket: u64, sync: impl Fn() -> Result<(), E>) -> Result<()> {
        let mut state = self.state.lock();
        while state.synced < ticket {
            self.check()?;
            if state.syncing {
                self.finished.wait(&mut state);
                continue;
            }
            state.syncing = true;
            let covered = self.committed.load(Ordering::Acquire);
            match MutexGuard::unlocked(&mut state, &sync) {
                Ok(()) => state.synced = covered,
                Err(error) => drop(self.failure.set(error.to_string())),
            }
            state.syncing = false;
            self.finished.notify_all();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_sync_covers_every_earlier_commit() {
        let group = GroupSync::default();
        let (first, second) = (group.committed(), group.committed());
        assert_eq!(group.wait(first, || Ok::<_, &str>(())), Ok(()));
        assert_eq!(group.wait(second, || Err("synced twice")), Ok(()));
    }

    #[test]
    fn a_failed_sync_is_never_forgotten() {
        let group = GroupSync::default();
        let stopped = Err(Error::SyncFailed("I/O error".into()));
        assert_eq!(group.wait(group.committed(), || Err("I/O error")), stopped);
        assert_eq!(group.wait(group.committed(), || Ok::<_, &str>(())), stopped);
        assert_eq!(group.check(), stopped);
    }
}

//! The places in the log that this process's watches still need.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// The positions of a store's open watches. Clones share them.
#[doc(hidden)]
#[derive(Clone, Default)]
pub struct Watchers(Arc<Mutex<Vec<Weak<AtomicU64>>>>);

/// Keeps the log from one position on, until it is dropped.
pub(super) struct Hold(Arc<AtomicU64>);

impl Watchers {
    /// `position`, or that of a watch which is further behind.
    pub fn slowest(&self, position: u64) -> u64 {
        let holds = self.0.lock();
        holds
            .iter()
            .filter_map(Weak::upgrade)
            .map(|held| held.load(Ordering::Acquire))
            .fold(position, u64::min)
    }

    /// Keeps the whole log, until the hold is moved.
    pub(super) fn hold(&self) -> Hold {
        let position = Arc::default();
        let mut holds = self.0.lock();
        holds.retain(|held| held.strong_count() > 0);
        holds.push(Arc::downgrade(&position));
        Hold(position)
    }
}

impl Hold {
    pub(super) fn move_to(&self, position: u64) {
        self.0.store(position, Ordering::Release);
    }
}

//! The memory that writes are encoded in. Each thread reuses its own, since growing a new one costs more than
//! filling it.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

/// The most that a thread keeps between writes.
const KEPT_BYTES: usize = 4 << 20;

thread_local!(static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

pub(super) struct Buffer(Vec<u8>);

impl Buffer {
    #[inline]
    pub(super) fn take() -> Self {
        // A write from another thread-local's destructor may find the spare gone.
        Self(SPARE.try_with(Cell::take).unwrap_or_default())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.0.clear();
        self.0.shrink_to(KEPT_BYTES);
        let own = std::mem::take(&mut self.0);
        let _ = SPARE.try_with(|spare| spare.set(std::cmp::max_by_key(spare.take(), own, Vec::capacity)));
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

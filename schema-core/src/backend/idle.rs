//! Readers that wait for their next use.

use parking_lot::Mutex;

/// A pool that keeps two readers for each core, and at least eight. It closes those that a burst leaves over.
pub struct Idle<T> {
    readers: Mutex<Vec<T>>,
    most: usize,
}

impl<T> Default for Idle<T> {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { readers: Mutex::default(), most: (2 * cores).max(8) }
    }
}

impl<T> Idle<T> {
    /// The reader that was used last.
    #[inline]
    pub fn take(&self) -> Option<T> {
        self.readers.lock().pop()
    }

    /// Keeps the reader if there is room, and otherwise drops it outside the lock.
    #[inline]
    pub fn put(&self, reader: T) {
        let mut readers = self.readers.lock();
        if readers.len() < self.most {
            readers.push(reader);
        }
    }
}

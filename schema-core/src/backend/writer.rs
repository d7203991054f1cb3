//! The lock that makes transactions serializable.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Mutex, MutexGuard};

use crate::{Error, Result};

/// A mutex that answers its own holder with [`Error::NestedWrite`] instead of a deadlock.
pub struct Writer<T> {
    state: Mutex<T>,
    holder: AtomicUsize,
    waiting: AtomicUsize,
}

/// The right to write.
pub struct WriterGuard<'a, T> {
    state: MutexGuard<'a, T>,
    holder: &'a AtomicUsize,
}

impl<T> Writer<T> {
    /// Guards `state`.
    pub fn new(state: T) -> Self {
        Self { state: Mutex::new(state), holder: AtomicUsize::new(0), waiting: AtomicUsize::new(0) }
    }

    /// Waits for the other threads' writes.
    pub fn lock(&self) -> Result<WriterGuard<'_, T>> {
        // Only this thread stores its own address, so no ordering is needed.
        if self.holder.load(Ordering::Relaxed) == this_thread() {
            return Err(Error::NestedWrite);
        }
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let state = self.state.lock();
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        Ok(self.hold(state))
    }

    /// The lock, unless a thread has it or waits for it.
    #[inline]
    pub fn try_lock(&self) -> Option<WriterGuard<'_, T>> {
        let is_wanted = self.waiting.load(Ordering::Relaxed) > 0;
        if is_wanted { None } else { self.state.try_lock().map(|state| self.hold(state)) }
    }

    #[inline]
    fn hold<'a>(&'a self, state: MutexGuard<'a, T>) -> WriterGuard<'a, T> {
        self.holder.store(this_thread(), Ordering::Relaxed);
        WriterGuard { state, holder: &self.holder }
    }
}

#[inline]
fn this_thread() -> usize {
    thread_local!(static THREAD: u8 = const { 0 });
    THREAD.with(|byte| std::ptr::from_ref(byte).addr())
}

impl<T> Drop for WriterGuard<'_, T> {
    fn drop(&mut self) {
        self.holder.store(0, Ordering::Relaxed);
    }
}

impl<T> Deref for WriterGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.state
    }
}

//! Private servers for the relay's tests. Each listens on loopback only and stops when dropped.

pub mod certs;
pub mod couchbase;
mod listener;
pub mod proxy;
pub mod rabbitmq;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poison: a server shared by several tests must survive one of them failing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

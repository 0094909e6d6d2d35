//! Locking without a result to handle.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Poison is ignored, since a panic ends the process.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

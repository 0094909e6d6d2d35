//! Keeps one value, such as the link to a process, for each workspace in use and for the few that were used last.

use std::cell::RefCell;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Past this many values that nobody uses, the one that was used longest ago is dropped.
const MAX_UNUSED: usize = 16;

/// In the order of their last use.
type Entries<T> = Rc<RefCell<Vec<Entry<T>>>>;

pub(crate) struct PerWorkspace<T>(Entries<T>);

struct Entry<T> {
    workspace: PathBuf,
    value: Rc<T>,
    leases: usize,
}

/// The value stays its workspace's only one for as long as this is held.
pub struct Lease<T> {
    entries: Entries<T>,
    value: Rc<T>,
}

impl<T> PerWorkspace<T> {
    pub(crate) fn new() -> Self {
        Self(Rc::default())
    }

    pub(crate) fn lease(&self, workspace: &Path, make: impl FnOnce() -> T) -> Lease<T> {
        let mut entries = self.0.borrow_mut();
        let index = entries.iter().rposition(|entry| entry.workspace == workspace).unwrap_or_else(|| {
            entries.push(Entry { workspace: workspace.to_owned(), value: Rc::new(make()), leases: 0 });
            entries.len() - 1
        });
        entries[index].leases += 1;
        Lease { entries: self.0.clone(), value: entries[index].value.clone() }
    }
}

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        let mut entries = self.entries.borrow_mut();
        if let Some(index) = entries.iter().rposition(|entry| Rc::ptr_eq(&entry.value, &self.value)) {
            entries[index].leases -= 1;
            entries[index..].rotate_left(1);
        }
        let mut unused = entries.iter().enumerate().rev().filter(|(_, entry)| entry.leases == 0);
        if let Some((oldest, _)) = unused.nth(MAX_UNUSED) {
            entries.remove(oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease(all: &PerWorkspace<usize>, number: usize) -> Lease<usize> {
        all.lease(format!("/{number}").as_ref(), || number)
    }

    fn kept(all: &PerWorkspace<usize>) -> Vec<usize> {
        all.0.borrow().iter().map(|entry| *entry.value).collect()
    }

    #[test]
    fn after_many_were_in_use_at_once_only_the_last_sixteen_are_kept() {
        let all = PerWorkspace::new();
        let leases = Vec::from_iter((0..40).map(|number| lease(&all, number)));
        assert_eq!(kept(&all).len(), 40);
        drop(leases);
        assert_eq!(kept(&all), Vec::from_iter(24..40));
    }

    #[test]
    fn one_that_is_in_use_or_was_used_again_outlasts_newer_ones() {
        let all = PerWorkspace::new();
        let _held = lease(&all, 0);
        drop(lease(&all, 0));
        for number in 2..40 {
            drop((lease(&all, number), lease(&all, 1)));
        }
        assert_eq!(kept(&all), Vec::from_iter([0].into_iter().chain(25..40).chain([1])));
        assert_eq!(*all.lease("/1".as_ref(), || 99), 1);
    }
}

//! Paths as text.

use std::path::{Component, Path, PathBuf};

/// Removes `.` and `..` as text, without following links.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    path.components().for_each(|component| step(&mut tidy, component));
    tidy
}

pub fn step(path: &mut PathBuf, component: Component<'_>) {
    match component {
        Component::ParentDir => drop(path.pop()),
        Component::CurDir => {}
        other => path.push(other),
    }
}

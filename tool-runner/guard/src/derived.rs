//! Folders of build output and dependencies. The guard tells them by name, which no call can give a folder in place.

use std::path::Path;

use crate::pattern::name_of;

#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "node_modules", "bower_components", ".angular", ".next", ".nuxt", ".parcel-cache", ".svelte-kit", ".turbo",
    "__pycache__", ".venv", "venv", ".mypy_cache", ".nox", ".pytest_cache", ".ruff_cache", ".tox",
    "target", ".gradle", "_build", ".dart_tool", ".stack-work", "dist-newstyle", ".zig-cache", "zig-out",
];

pub fn is_derived(folder: &Path) -> bool {
    let name = name_of(folder);
    NAMES.iter().any(|derived| derived.as_bytes() == name)
}

/// Whether `path` lies in a derived folder beneath `top`.
pub fn is_in_derived(path: &Path, top: &Path) -> bool {
    path.ancestors().skip(1).take_while(|folder| *folder != top).any(is_derived)
}

//! Derived folders, which checkpoints skip: those that git ignores and that hold build output or dependencies.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use habitat_guard::derived::NAMES;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use memchr::memmem;

use crate::path::TreePath;
use crate::tree::Tree;

/// Projects also keep sources under these names, and add them to git against its rules.
const AMBIGUOUS_NAMES: &[&str] = &["build", "dist"];
const RULES_BYTES: u64 = 1 << 20;
const INDEX_BYTES: u64 = 256 << 20;

pub struct DerivedFolders<'a> {
    tree: &'a Tree,
    /// For each folder: its rules, and whether it is the top of a repository.
    rules: HashMap<TreePath, (Gitignore, bool)>,
}

impl<'a> DerivedFolders<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        Self { tree, rules: HashMap::new() }
    }

    pub fn includes(&mut self, folder: &TreePath) -> bool {
        let is_named = |names: &[&str]| names.iter().any(|name| name.as_bytes() == folder.name());
        if is_named(NAMES) || self.has(folder, "CACHEDIR.TAG") {
            return self.is_ignored(folder);
        }
        is_named(AMBIGUOUS_NAMES) && self.is_ignored(folder) && !self.may_hold_tracked_files(folder)
    }

    fn is_ignored(&mut self, folder: &TreePath) -> bool {
        for above in folder.ancestors().rev() {
            let (rules, is_top) = self.rules_of(&above);
            let verdict = rules.matched_path_or_any_parents(folder.below(&above), true);
            if !verdict.is_none() {
                return verdict.is_ignore();
            }
            if *is_top {
                break;
            }
        }
        // Python's tools ignore their folder from the inside, with a rule for every name.
        self.rules_of(folder).0.matched("any name", false).is_ignore()
    }

    /// An index of version 2 or 3 has each path spelled out.
    fn may_hold_tracked_files(&mut self, folder: &TreePath) -> bool {
        let Some(top) = folder.ancestors().rev().find(|above| self.rules_of(above).1) else { return false };
        let prefix = [folder.below(&top).as_os_str().as_bytes(), b"/"].concat();
        self.tree.read(&top.join(".git/index"), INDEX_BYTES).is_some_and(|index| {
            let starts_a_path = |at: usize| index[at - 1] != b'/';
            index.get(7) == Some(&4)
                || memmem::find_iter(&index, &prefix).any(|at| at > 0 && starts_a_path(at))
        })
    }

    fn rules_of(&mut self, folder: &TreePath) -> &(Gitignore, bool) {
        if !self.rules.contains_key(folder) {
            let mut builder = GitignoreBuilder::new(".");
            // A later rule wins.
            for name in [".git/info/exclude", ".gitignore"] {
                let bytes = self.tree.read(&folder.join(name), RULES_BYTES).unwrap_or_default();
                for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
                    let _git_skips_a_bad_line_too = builder.add_line(None, line);
                }
            }
            let rules = builder.build().unwrap_or_else(|_| Gitignore::empty());
            self.rules.insert(folder.clone(), (rules, self.has(folder, ".git")));
        }
        &self.rules[folder]
    }

    fn has(&self, folder: &TreePath, name: &str) -> bool {
        matches!(self.tree.status(&folder.join(name)), Ok(Some(_)))
    }
}

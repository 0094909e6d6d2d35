//! What to look for at a path, and how one file that runs later refers to others.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::catalogue::{Role, Rule, RuleId};
use crate::git::config::{Config, Setting};
use crate::git::index;
use crate::node::Node;

/// Held-back changes store it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub role: Role,
    pub node: Node,
    /// Absent for git's own files, and for a file that two tools read in different ways.
    #[serde(skip)]
    pub rule: Option<RuleId>,
}

impl Entry {
    pub fn rule(&self) -> Option<&'static Rule> {
        self.rule.map(RuleId::rule)
    }

    pub fn reason(&self) -> &'static str {
        self.rule().filter(|_| self.role != Role::Link).map_or(self.role.reason(), |rule| rule.reason)
    }

    /// For a file that has been reached in two ways. What is harmless to one reader need not be so to the other.
    pub fn add_reader(&mut self, other: &Self) {
        if (self.role, self.rule) != (other.role, other.rule) {
            let are_gits = self.role.max(other.role) <= Role::GitConfig;
            self.role =
                if are_gits || self.role == other.role { self.role.max(other.role) } else { Role::Hook };
            self.rule = None;
        }
    }
}

/// What to look for at a path. `tree` is the work tree, where a relative `core.hooksPath` starts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watch {
    File {
        role: Role,
        tree: PathBuf,
    },
    /// The rest of one of the catalogue's patterns. If nothing is left, this is the file.
    Pattern {
        rule: RuleId,
        rest: &'static str,
    },
    /// A git folder, or a file that names one.
    DotGit,
    GitFolder {
        tree: PathBuf,
    },
    Hooks {
        tree: PathBuf,
    },
    /// It may list other repositories.
    Index {
        tree: PathBuf,
    },
    Worktrees {
        tree: PathBuf,
    },
    /// A submodule's git folder, or a folder on the way to one, since their names can have slashes.
    Modules,
}

/// The other paths that git reads because of this file.
pub fn references(path: &Path, role: Role, node: &Node, tree: &Path) -> Vec<(PathBuf, Watch)> {
    let folder = path.parent().unwrap_or(path);
    let git_folder = |at| vec![(at, Watch::GitFolder { tree: tree.to_owned() })];
    match role {
        Role::BareHead if node.bytes().is_some() => git_folder(folder.to_owned()),
        Role::GitFile | Role::CommonDir => {
            node.bytes().and_then(|bytes| redirection(path, role, bytes)).map(git_folder).unwrap_or_default()
        }
        Role::GitConfig => {
            node.config().map(|config| config_references(&config, folder, tree)).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

/// The folder that a `.git` or `commondir` file names.
pub fn redirection(path: &Path, role: Role, bytes: &[u8]) -> Option<PathBuf> {
    index::redirection(path, if role == Role::GitFile { bytes.strip_prefix(b"gitdir: ")? } else { bytes })
}

/// Whether `references` may follow this setting.
pub fn is_reference(setting: &Setting) -> bool {
    setting.is("core", "hookspath") || setting.is("core", "worktree") || is_include(setting)
}

fn is_include(setting: &Setting) -> bool {
    matches!(setting.key.section.as_str(), "include" | "includeif") && setting.key.name == "path"
}

fn config_references(config: &Config, folder: &Path, tree: &Path) -> Vec<(PathBuf, Watch)> {
    let mut references = Vec::new();
    let mut tree = tree.to_owned();
    if let Some(setting) = config.settings.iter().rfind(|setting| setting.is("core", "worktree")) {
        tree = folder.join(setting.path());
        references.push((tree.join(".git"), Watch::DotGit));
        references.push((folder.join("index"), Watch::Index { tree: tree.clone() }));
    }
    for setting in config.settings.iter().filter(|setting| !setting.value.is_empty()) {
        if is_include(setting) {
            let watch = Watch::File { role: Role::GitConfig, tree: tree.clone() };
            references.push((folder.join(setting.path()), watch));
        } else if setting.is("core", "hookspath") {
            let hooks = tree.join(setting.path());
            // Husky's stubs in `.husky/_` run the scripts of the same names in `.husky`.
            if let Some(scripts) = hooks.parent().filter(|_| hooks.ends_with("_")) {
                references.push((scripts.to_owned(), Watch::Hooks { tree: tree.clone() }));
            }
            references.push((hooks, Watch::Hooks { tree: tree.clone() }));
        }
    }
    references
}

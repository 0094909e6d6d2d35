//! Which files run later, and how one of them refers to others.

use std::path::{Path, PathBuf};

use habitat_api::Digest;
use serde::{Deserialize, Serialize};

use crate::settings::{Config, Setting};
use crate::{digest, path_of};

/// Files in a guarded folder, by the subfolder that holds them. Git's are found from `.git`.
pub const FIXED: &[(&str, &[&str], Role)] = &[
    ("", &[".envrc"], Role::Shell),
    ("", &[".mcp.json", "opencode.json", "opencode.jsonc"], Role::Agent),
    (".claude", &["settings.json", "settings.local.json"], Role::Agent),
    (".codex", &["config.toml", "hooks.json"], Role::Agent),
    (".cursor", &["mcp.json", "hooks.json", "cli.json"], Role::Agent),
    (".gemini", &["settings.json"], Role::Agent),
    (".vscode", &["tasks.json", "settings.json", "launch.json", "mcp.json"], Role::Editor),
    (".zed", &["tasks.json", "settings.json"], Role::Editor),
];

/// Why a file is guarded. A later variant is stricter: only the first ones can have harmless content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    BareHead,
    GitFile,
    CommonDir,
    GitConfig,
    Hook,
    Shell,
    Agent,
    Editor,
    Link,
}

impl Role {
    pub fn reason(self) -> &'static str {
        match self {
            Self::BareHead => "it makes git take settings and hooks from this folder",
            Self::GitFile | Self::CommonDir => "it makes git take settings and hooks from another folder",
            Self::GitConfig => "these git settings can run a program",
            Self::Hook => "git runs this hook",
            Self::Shell => "direnv runs this file",
            Self::Agent => "an agent runs what these settings name",
            Self::Editor => "an editor runs what these settings name",
            Self::Link => "this link redirects files that run later",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Node {
    File {
        mode: u32,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Link(Vec<u8>),
    /// A FIFO, a socket or a device.
    Special,
    TooLarge,
}

impl Node {
    pub fn bytes(&self) -> Option<&[u8]> {
        if let Self::File { bytes, .. } = self { Some(bytes) } else { None }
    }

    pub fn config(&self) -> Option<Config> {
        Config::parse(self.bytes()?)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.identity().is_some() && self.identity() == other.identity()
    }

    pub fn digest(&self, path: &Path) -> Option<Digest> {
        self.identity().map(|(kind, bytes)| digest(kind, path, &[bytes]))
    }

    /// The kind and the content, which decide how the file runs. Of its mode, only the executable bit counts.
    pub fn identity(&self) -> Option<(&'static str, &[u8])> {
        match self {
            Self::File { mode, bytes } => {
                Some((if mode & 0o100 == 0 { "file" } else { "executable" }, bytes))
            }
            Self::Link(target) => Some(("link", target)),
            Self::Special => Some(("special file", &[])),
            Self::TooLarge => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub role: Role,
    pub node: Node,
}

/// What to look for at a path. `tree` is the work tree, where a relative `core.hooksPath` starts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watch {
    File {
        role: Role,
        tree: PathBuf,
    },
    /// A git folder, or a file that names one.
    DotGit,
    GitFolder {
        tree: PathBuf,
    },
    Hooks {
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
    let mut target = if role == Role::GitFile { bytes.strip_prefix(b"gitdir: ")? } else { bytes };
    while let [rest @ .., b'\n' | b'\r'] = target {
        target = rest;
    }
    (!target.contains(&0)).then_some(path.parent()?.join(path_of(target)))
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

//! What a call may write into git's own files without the owner being asked.

use std::path::Path;

use crate::disk::{Disk, tidy};
use crate::settings::Setting;
use crate::watched::{Role, redirection};

/// Keys that name no program, file or address, whatever their value. `.*` stands for any subsection.
const KEYS: &[(&str, &str)] = &[
    ("am", "threeway keepcr"),
    ("apply", "whitespace ignorewhitespace"),
    ("author", "name email"),
    ("branch", "autosetupmerge autosetuprebase sort"),
    ("branch.*", "merge rebase description vscode-merge-base gh-merge-base github-pr-owner-number"),
    ("checkout", "defaultremote guess workers"),
    ("commit", "gpgsign verbose cleanup status"),
    ("committer", "name email"),
    ("core", "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks"),
    ("core", "autocrlf eol safecrlf whitespace quotepath abbrev commentchar longpaths compression"),
    ("core", "sparsecheckout sparsecheckoutcone untrackedcache splitindex preloadindex commitgraph"),
    ("core", "multipackindex trustctime checkstat"),
    ("diff", "algorithm renames renamelimit context colormoved mnemonicprefix noprefix submodule"),
    ("extensions", "objectformat worktreeconfig refstorage relativeworktrees"),
    ("feature", "manyfiles"),
    ("fetch", "prune prunetags parallel writecommitgraph recursesubmodules"),
    ("gc", "auto autodetach autopacklimit writecommitgraph"),
    ("index", "version sparse threads skiphash"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion"),
    ("lfs.*", "access locksverify"),
    ("log", "date decorate follow abbrevcommit"),
    ("maintenance", "auto strategy"),
    ("merge", "ff conflictstyle renames renamelimit log stat autostash"),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote followtags recursesubmodules"),
    ("rebase", "autosquash autostash updaterefs stat"),
    ("remote.*", "fetch push tagopt prune prunetags promisor partialclonefilter skipfetchall gh-resolved"),
    ("remote.*", "mirror followremotehead"),
    ("rerere", "enabled autoupdate"),
    ("status", "short branch showuntrackedfiles submodulesummary"),
    ("submodule", "active recurse fetchjobs"),
    ("submodule.*", "active branch ignore shallow fetchrecursesubmodules"),
    ("tag", "gpgsign sort"),
    ("user", "name email useconfigonly"),
];

/// Keys whose value is an address, or a remote's name in its place.
const ADDRESS_KEYS: &[(&str, &str)] = &[
    ("branch.*", "remote pushremote"),
    ("remote", "pushdefault"),
    ("remote.*", "url pushurl"),
    ("submodule.*", "url"),
];

/// Any other scheme makes git run `git-remote-<scheme>`.
const SCHEMES: &[&[u8]] = &[b"https", b"http", b"ssh", b"git", b"file", b"git+ssh"];

pub fn setting(setting: &Setting, file: &Path, workspace: &Path) -> bool {
    let (key, value) = (&setting.key, setting.value.as_slice());
    let is_in = |table: &[(&str, &str)]| {
        table.iter().any(|(section, names)| {
            let section = if key.subsection.is_some() { section.strip_suffix(".*") } else { Some(*section) };
            section == Some(&key.section) && names.split(' ').any(|name| name == key.name)
        })
    };
    // Git has had bugs that passed a value or a subsection to a program as an option.
    if value.starts_with(b"-") && key.name != "tagopt" && key.name != "sort"
        || key.subsection.as_ref().is_some_and(|name| name.starts_with(b"-") || !is_address(name))
    {
        return false;
    }
    match (key.section.as_str(), key.name.as_str()) {
        ("advice" | "color", _) => true,
        ("submodule", "update") => matches!(value, b"checkout" | b"rebase" | b"merge" | b"none"),
        ("core", "fsmonitor") => value == b"false",
        ("core", "worktree") => is_submodule_tree(setting.path(), file, workspace),
        _ => is_in(KEYS) || is_in(ADDRESS_KEYS) && is_address(value),
    }
}

/// Whether a `.git` or `commondir` file points to a folder that is guarded too.
pub fn redirects_inside(path: &Path, role: Role, bytes: &[u8], disk: Disk<'_>) -> bool {
    match role {
        // What `git worktree add` writes.
        Role::CommonDir => {
            bytes == b"../..\n" && path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("worktrees"))
        }
        _ => redirection(path, role, bytes).is_some_and(|target| disk.contains(&tidy(&target))),
    }
}

fn is_address(value: &[u8]) -> bool {
    let scheme =
        value.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
    let (scheme, rest) = value.split_at(scheme);
    let is_plain = !value.iter().any(u8::is_ascii_control);
    match rest.strip_prefix(b"://") {
        Some(host) => is_plain && SCHEMES.contains(&scheme) && !host.starts_with(b"-"),
        None => is_plain && !rest.starts_with(b"::"),
    }
}

/// A checkout writes wherever this points, so it must be an ordinary subfolder of the workspace.
fn is_submodule_tree(tree: &Path, file: &Path, workspace: &Path) -> bool {
    let Some(git_folder) = file.parent() else { return false };
    let is_module = git_folder.iter().skip_while(|name| *name != ".git").any(|name| name == "modules");
    let tree = tidy(&git_folder.join(tree));
    let is_guarded = |name: &std::ffi::OsStr| {
        name == ".git" || crate::watched::FIXED.iter().any(|(folder, ..)| name == *folder)
    };
    is_module
        && tree
            .strip_prefix(workspace)
            .is_ok_and(|below| below != Path::new("") && !below.iter().any(is_guarded))
}

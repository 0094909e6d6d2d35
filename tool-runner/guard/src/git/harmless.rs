//! What a call may write into git's own files without the owner being asked.

use std::path::Path;

use habitat_api::Digest;

use super::config::Setting;
use crate::disk::tidy;
use crate::encoding::digest;

/// Keys that name no program, file or address, whatever their value. `.*` stands for any subsection.
const KEYS: &[(&str, &str)] = &[
    ("am", "threeway keepcr"),
    ("apply", "whitespace ignorewhitespace"),
    ("author", "name email"),
    ("branch", "autosetupmerge autosetuprebase sort"),
    (
        "branch.*",
        "rebase description vscode-merge-base gh-merge-base github-pr-owner-number github-pr-base-branch",
    ),
    ("checkout", "defaultremote guess workers"),
    ("commit", "gpgsign verbose cleanup status"),
    ("committer", "name email"),
    ("core", "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks"),
    ("core", "autocrlf eol safecrlf whitespace quotepath abbrev commentchar longpaths compression"),
    ("core", "sparsecheckout sparsecheckoutcone untrackedcache splitindex preloadindex commitgraph"),
    ("core", "multipackindex trustctime checkstat"),
    ("diff", "algorithm renames renamelimit context colormoved mnemonicprefix noprefix submodule"),
    ("extensions", "objectformat worktreeconfig relativeworktrees"),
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
    ("remote.*", "fetch tagopt prune prunetags promisor partialclonefilter skipfetchall gh-resolved"),
    ("remote.*", "followremotehead"),
    ("rerere", "enabled autoupdate"),
    ("status", "short branch showuntrackedfiles submodulesummary"),
    ("submodule", "active recurse fetchjobs"),
    ("submodule.*", "active branch ignore shallow fetchrecursesubmodules"),
    ("tag", "gpgsign sort"),
    ("user", "name email useconfigonly"),
];

/// Keys that say where a push goes. They are harmless only for a remote or a branch that has had none of them.
const PUSH_KEYS: &[(&str, &str)] = &[("branch.*", "remote merge"), ("remote.*", "url pushurl push mirror")];

/// Any other scheme makes git run `git-remote-<scheme>`.
const SCHEMES: &[&[u8]] = &[b"https", b"http", b"ssh", b"git", b"file", b"git+ssh"];

/// For a key that says where a push goes: the digest that marks its remote or branch as having such a key.
pub fn push_mark(setting: &Setting, file: &Path) -> Option<Digest> {
    let name = setting.key.subsection.as_ref().filter(|_| is_in(PUSH_KEYS, setting))?;
    // Git writes a branch's two keys one after the other.
    let part = if setting.key.section == "branch" { setting.key.name.as_str() } else { "" };
    Some(digest("pushes", file, &[setting.key.section.as_bytes(), name, part.as_bytes()]))
}

/// It leaves to its caller whether a key with a [`push_mark`] is the first of its remote or branch.
pub fn setting(setting: &Setting, file: &Path, workspace: &Path) -> bool {
    let (key, value) = (&setting.key, setting.value.as_slice());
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
        // Any other value may name a folder, or a helper that keeps the refs.
        ("extensions", "refstorage") => matches!(value, b"files" | b"reftable"),
        ("submodule", "url") => is_address(value),
        // An address in place of a remote's name would not show in `git remote`.
        ("branch", "remote") => {
            key.subsection.is_some() && is_address(value) && !value.contains(&b':') && !value.contains(&b'/')
        }
        _ => is_in(KEYS, setting) || is_in(PUSH_KEYS, setting) && is_address(value),
    }
}

fn is_in(table: &[(&str, &str)], Setting { key, .. }: &Setting) -> bool {
    table.iter().any(|(section, names)| {
        let section = if key.subsection.is_some() { section.strip_suffix(".*") } else { Some(*section) };
        section == Some(&key.section) && names.split(' ').any(|name| name == key.name)
    })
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
    // Tools keep their settings in such folders.
    let is_guarded = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
    is_module
        && tree
            .strip_prefix(workspace)
            .is_ok_and(|below| below != Path::new("") && !below.iter().any(is_guarded))
}

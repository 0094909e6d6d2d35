//! The git folder outside a workspace that is a linked worktree or a submodule.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::files::real;

/// Finds the workspace's external git folder. A command may have written the workspace's `.git` file, so the
/// folder must also point back to the workspace.
pub fn of(workspace: &Path) -> Option<PathBuf> {
    let own = real(&workspace.join(read(&workspace.join(".git"))?.lines().next()?.strip_prefix("gitdir: ")?))
        .ok()?;
    let (repository, tree) = match own.parent().filter(|parent| parent.ends_with("worktrees")) {
        Some(worktrees) => {
            (worktrees.parent()?, read(&own.join("gitdir"))?.trim_end().strip_suffix(".git")?.to_owned())
        }
        None => {
            let settings = read(&own.join("config"))?;
            (
                own.as_path(),
                settings.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?.to_owned(),
            )
        }
    };
    let names_us = own.join(tree).canonicalize().ok()? == workspace;
    let is_outside = !own.starts_with(workspace) && !workspace.starts_with(&own);
    (names_us && is_outside && is_git_folder(repository)).then(|| repository.to_owned())
}

/// Checks the folder's name. A command in an enclosing workspace could fill any folder to look like a git
/// folder, so that a later call may write it unguarded. It cannot give an existing folder such a name.
fn is_git_folder(folder: &Path) -> bool {
    let is_named_so = |folder: &Path| {
        folder.to_str().is_some_and(|path| path.ends_with(".git") || path.ends_with("/.bare"))
    };
    let is_submodules = |above: &Path| above.ends_with("modules") && above.ancestors().any(is_named_so);
    (is_named_so(folder) || folder.ancestors().skip(1).any(is_submodules))
        && folder.join("HEAD").is_file()
        && folder.join("objects").is_dir()
        && folder.join(".git").symlink_metadata().is_err()
}

/// A command may have put a pipe or a huge file in its place.
fn read(path: &Path) -> Option<String> {
    fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?;
    let file = File::options()
        .read(true)
        .custom_flags(nix::libc::O_NONBLOCK | nix::libc::O_NOFOLLOW)
        .open(path)
        .ok()?;
    std::io::read_to_string(file.take(1 << 20)).ok()
}

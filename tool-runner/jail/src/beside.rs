//! Writes beside the workspace. The folders above it are the jail's own, so a file that is moved to `..` would be lost
//! to the owner although the command succeeds.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use habitat_protocol::call::JailPlan;

/// In the home, beside the hidden folders, tools make these for themselves.
const TOOLS_FOLDERS: &[&str] = &["go", "snap"];
const MAX_NAMED: usize = 16;

/// The highest folder above the workspace that the jail makes read-only. `None` if the workspace lies directly in a
/// folder that must take caches, settings or temporary files, or if nothing above it is writable anyway.
pub fn read_only_folder(workspace: &Path, owner_home: &Path) -> Option<PathBuf> {
    let top = [owner_home, Path::new("/tmp"), Path::new("/var/tmp")]
        .into_iter()
        .find(|top| workspace.starts_with(top))?;
    let is_for_tools = |folder: &Path| {
        let inside = folder.strip_prefix(owner_home).unwrap_or(folder);
        folder.parent() == Some(owner_home) && is_a_tools(inside)
            || inside.parent() == Some(Path::new(".local"))
    };
    let above = workspace.ancestors().skip(1).take_while(|folder| *folder != top && !is_for_tools(folder));
    above.last().map(Path::to_owned)
}

/// The names in the workspace's parent folder, where that stays writable in the private home.
pub struct Neighbours {
    folder: PathBuf,
    names: BTreeSet<OsString>,
}

impl Neighbours {
    /// Call it in the jail, before the command starts. `is_shown` says whether the parent is the owner's real folder.
    pub fn of(plan: &JailPlan, is_shown: impl Fn(&Path) -> bool) -> Option<Self> {
        let folder = plan
            .workspace
            .parent()
            .filter(|folder| folder.starts_with(&plan.owner_home) && !is_shown(folder))?;
        let is_writable = read_only_folder(&plan.workspace, &plan.owner_home).is_none();
        is_writable.then(|| Self { folder: folder.to_owned(), names: names_in(folder) })
    }

    /// One for each that the command has added. `private_home` is where the owner finds the jail's home.
    pub fn warnings(&self, owner_home: &Path, private_home: &Path) -> Vec<String> {
        let now = names_in(&self.folder);
        let added = now
            .difference(&self.names)
            .map(|name| self.folder.join(name))
            .filter(|path| holds_files(path, &[]));
        let describe = |path: PathBuf| {
            let kept = private_home.join(path.strip_prefix(owner_home).unwrap_or(&path));
            format!(
                "{} went to the jail's private home, not to the owner's, and is kept as {}; \
                 `anima undo` brings back what was moved out of the workspace",
                path.display(),
                kept.display()
            )
        };
        added.take(MAX_NAMED).map(describe).collect()
    }
}

/// What commands have left beside the workspace in a private home, as paths on the host. `copies` are Habitat's own.
pub fn stray_files(
    private_home: &Path,
    workspace: &Path,
    owner_home: &Path,
    copies: &[PathBuf],
) -> Vec<PathBuf> {
    let Ok(inside) = workspace.strip_prefix(owner_home) else { return Vec::new() };
    let top = read_only_folder(workspace, owner_home);
    let is_near = |folder: &&Path| top.as_ref().is_some_and(|top| owner_home.join(folder).starts_with(top));
    let folders = inside.parent().into_iter().chain(inside.ancestors().skip(2).take_while(is_near));
    let paths = folders.flat_map(|folder| {
        names_in(&private_home.join(folder)).into_iter().map(move |name| folder.join(name))
    });
    let strays = paths.filter(|path| !inside.starts_with(path)).map(|path| private_home.join(path));
    strays.filter(|path| holds_files(path, copies)).take(MAX_NAMED).collect()
}

fn names_in(folder: &Path) -> BTreeSet<OsString> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter(|name| !is_a_tools(name.as_ref())).collect()
}

fn is_a_tools(name: &Path) -> bool {
    name.as_os_str().as_encoded_bytes().starts_with(b".")
        || TOOLS_FOLDERS.iter().any(|folder| name == Path::new(folder))
}

/// Mount points have mode 0, and they and the folders above them hold nothing.
fn holds_files(path: &Path, except: &[PathBuf]) -> bool {
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        match path.symlink_metadata() {
            Ok(status) if status.is_file() && status.mode() & 0o777 != 0 && !except.contains(&path) => {
                return true;
            }
            Ok(status) if status.is_dir() => {
                pending.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()))
            }
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_read_only_folder_leaves_room_for_caches_settings_and_temporary_files() {
        for (workspace, expected) in [
            ("/home/me/src/app", Some("/home/me/src")),
            ("/home/me/src/acme/app", Some("/home/me/src")),
            ("/home/me/app", None),
            ("/home/me/.config/nvim", None),
            ("/home/me/.cache/work/app", Some("/home/me/.cache/work")),
            ("/home/me/.local/share/chezmoi", None),
            ("/home/me/go/src/example.org/app", Some("/home/me/go/src")),
            ("/tmp/app", None),
            ("/tmp/work/app", Some("/tmp/work")),
            ("/srv/work/app", None),
        ] {
            assert_eq!(
                read_only_folder(workspace.as_ref(), "/home/me".as_ref()),
                expected.map(PathBuf::from),
                "{workspace}"
            );
        }
    }
}

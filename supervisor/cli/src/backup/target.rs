//! Keeps a backup from overwriting one of the home's own files. Files are compared by inode, so a link or a
//! second mount cannot hide one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use habitat_protocol::home::Home;

/// None of Habitat's own files has this extension. Such a backup may go anywhere but in Habitat's own folders.
const EXTENSION: &str = "age";

/// `folder` is the one that `file` is in.
pub fn check(home: &Home, folder: &Path, file: &Path) -> anyhow::Result<()> {
    let folder = folder.canonicalize().with_context(|| format!("cannot write {}", file.display()))?;
    let is_in = |outer: &Path| folder.ancestors().any(|ancestor| is_same(ancestor, outer));
    let own_folders = [home.store(), home.vault(), home.tls(), home.run(), home.homes(), home.restoring()];
    // The home may have a link to it, as from config.yaml to a repository of dotfiles.
    let mut own_files = (own_folders.iter().flat_map(|own| entries(own)))
        .chain(entries(home.path()).filter(|entry| !is_named_as_a_backup(entry)));
    let is_own = own_folders.iter().any(|own| is_in(own))
        || is_in(home.path()) && !is_named_as_a_backup(file)
        || own_files.any(|own| is_same(&own, file));
    ensure!(
        !is_own,
        "{} is among Habitat's own files in {}; write the backup to another folder",
        file.display(),
        home.path().display()
    );
    Ok(())
}

fn is_named_as_a_backup(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EXTENSION)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_same(one: &Path, other: &Path) -> bool {
    let inode = |path: &Path| fs::metadata(path).map(|found| (found.dev(), found.ino())).ok();
    inode(one).is_some_and(|one| Some(one) == inode(other))
}

//! The guard: one process for each workspace in use. It keeps the workspace's secrets from jails, and holds back their
//! changes to "files that run later": those that the owner's tools run unasked, such as git hooks.
//!
//! A jail gets a copy of each such file, mounted over the real one. `tracker` finds the files, `secrets` and `later`
//! have the two catalogues and judge content, `workspace` decides, and `server` is the loop.

mod calls;
mod confinement;
mod copy;
pub mod derived;
pub mod diff;
mod disk;
mod encoding;
mod folder;
mod git;
mod handle;
mod held;
mod hidden;
mod later;
pub mod names;
mod node;
pub mod pattern;
mod restore;
pub mod secrets;
mod server;
#[cfg(test)]
mod tests;
mod tracker;
mod workspace;

use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::Context;
use habitat_protocol::boot::GuardBoot;
use habitat_protocol::channel::Channel;
use habitat_protocol::role::Role;

pub use self::copy::PLACEHOLDER_TIME;
use self::disk::Roots;
use self::folder::StateFolder;
pub use self::folder::copies_of;
pub use self::git::config;
use self::workspace::Workspace;

/// Confines this process, and serves the warden on `link` until that closes or the workspace has been idle.
pub fn run(link: OwnedFd, boot: &GuardBoot) -> anyhow::Result<()> {
    let places = open_places(boot);
    confinement::enter(places.as_ref().ok())?;
    serve(link, places, boot.has_mounts)
}

/// Whether the index of the repository at `tree` lists the file, or cannot be read.
pub fn may_track(tree: &Path, repository: Option<&Path>, file: &Path) -> bool {
    Roots::open(tree, repository).is_ok_and(|roots| git::index::Indexes::new(roots.disk()).may_track(file))
}

/// The steps that need more rights than the guard keeps. None reads a file of the workspace.
fn open_places(
    GuardBoot { home, workspace, repository, .. }: &GuardBoot,
) -> anyhow::Result<(StateFolder, Roots)> {
    let roots = Roots::open(workspace, repository.as_deref())
        .with_context(|| format!("cannot open {}", workspace.display()))?;
    Ok((StateFolder::open(home, workspace).context("cannot make the guard's folder")?, roots))
}

fn serve(
    link: OwnedFd,
    places: anyhow::Result<(StateFolder, Roots)>,
    has_mounts: bool,
) -> anyhow::Result<()> {
    let warden = Channel::new(link, Role::Guard, Role::Warden);
    let (folder, roots) = match places {
        Ok(places) => places,
        Err(error) => return server::refuse(&error, &warden),
    };
    match Workspace::open(roots.disk(), folder, has_mounts) {
        Ok(workspace) => server::serve(&warden, roots.disk(), workspace),
        Err(error) => server::refuse(&error, &warden),
    }
}

/// The patterns of the files that run later outside git's folders. Each applies at any depth.
pub fn files_that_run_later() -> impl Iterator<Item = &'static str> {
    later::catalogue::patterns(false).map(|(_, pattern)| pattern)
}

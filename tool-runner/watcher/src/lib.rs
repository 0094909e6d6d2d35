//! The watcher: one process for each workspace in use. It keeps a copy of the workspace's files, records what changes
//! while calls run, and puts that back when the owner asks.
//!
//! `events` says which paths may have changed, `scan` compares those with the index, and `checkpoints` stores the
//! difference. `history` chooses among the recorded changes, `report` describes them and `undo` takes them back.

mod checkpoints;
mod confinement;
mod copying;
mod derived;
mod events;
mod git;
mod history;
mod link;
mod node;
mod path;
mod report;
mod retention;
mod scan;
mod server;
mod store;
mod tree;
mod undo;

use std::os::fd::OwnedFd;

use anyhow::Context;
use habitat_protocol::boot::WatcherBoot;

use self::checkpoints::Checkpoints;
use self::events::Events;
use self::link::Link;
pub use self::store::CheckpointFolder;
use self::tree::Roots;

/// Confines this process, and serves the warden on `link` until that closes or the workspace has been idle.
pub fn run(link: OwnedFd, boot: WatcherBoot) -> anyhow::Result<()> {
    let link = Link::new(link);
    let prepared = prepare(&boot);
    confinement::enter(prepared.as_ref().ok().map(|(folder, roots, _)| (folder, roots)))?;
    let opened = prepared.and_then(|(folder, roots, events)| {
        Checkpoints::open(folder, roots, events, boot.limits, &link).context("cannot open the checkpoints")
    });
    match opened {
        Ok(checkpoints) => server::serve(checkpoints, &link),
        Err(error) => server::refuse(&error, &link),
    }
}

/// The steps that need more rights than the watcher keeps. None reads a file of the workspace.
fn prepare(
    WatcherBoot { home, workspace, repository, limits }: &WatcherBoot,
) -> anyhow::Result<(CheckpointFolder, Roots, Events)> {
    let folder = CheckpointFolder::of(home, workspace);
    let roots = Roots::find(workspace, repository.as_deref().or(folder.repository.as_deref()))
        .with_context(|| format!("cannot open {}", workspace.display()))?;
    let folder = folder.make(roots.repository()).context("cannot make the checkpoints' folder")?;
    folder.remove_expired_others(home, limits.keep);
    let events = Events::new(&folder.path);
    Ok((folder, roots, events))
}

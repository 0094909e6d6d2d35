//! `anima workspace`: what Habitat keeps for each workspace, which is its jails' private homes and its checkpoints.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use habitat_tool_runner::PrivateHome;
use habitat_watcher::CheckpointFolder;
use serde::Serialize;

use crate::environment::Environment;
use crate::{keyboard, print};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the private homes and the checkpoints, with their sizes
    List,
    /// Remove a workspace's private homes and checkpoints; the workspace itself is not touched
    Clean {
        /// The workspace, which may be gone [default: the one around the current folder]
        #[arg(value_name = "DIR")]
        workspace: Option<PathBuf>,
        /// Those of every workspace
        #[arg(long, conflicts_with = "workspace")]
        all: bool,
        /// Do not ask about files that a command has put beside the workspace
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Serialize)]
struct Listed {
    workspace: PathBuf,
    /// Empty, as `home` is, for a workspace that has only checkpoints.
    profile: String,
    home: PathBuf,
    bytes: u64,
    /// Counted in a workspace's first row alone.
    checkpoint_bytes: u64,
}

pub async fn run(here: &Environment, command: Command, json: bool) -> anyhow::Result<()> {
    here.become_the_owner()?;
    let (mut homes, mut checkpoints) = (PrivateHome::list(&here.home), CheckpointFolder::list(&here.home));
    if let Command::Clean { workspace, all: false, .. } = &command {
        let workspace = match workspace {
            Some(named) => Some(named.canonicalize().or_else(|_| std::path::absolute(named))?),
            None => here.workspace_context(None)?.workspace,
        };
        homes.retain(|home| Some(&home.workspace) == workspace.as_ref());
        checkpoints.retain(|folder| Some(&folder.workspace) == workspace.as_ref());
    }
    let listed = rows(&homes, &checkpoints);
    if let Command::Clean { yes, .. } = command {
        if !yes {
            confirm_stray_files(here, &homes).await?;
        }
        for home in &homes {
            let is_removed =
                home.remove().with_context(|| format!("cannot remove {}", home.path.display()))?;
            ensure!(is_removed, "a call is running in {}; wait for it to end", home.workspace.display());
        }
        for folder in &checkpoints {
            folder.remove().with_context(|| format!("cannot remove {}", folder.path.display()))?;
        }
        if !json {
            let freed = |size: fn(&Listed) -> u64| print::size(listed.iter().map(size).sum());
            let (in_homes, in_checkpoints) = (freed(|one| one.bytes), freed(|one| one.checkpoint_bytes));
            return print::line(format_args!(
                "private homes removed: {}, with {in_homes}; checkpoints removed: {in_checkpoints}",
                homes.len()
            ));
        }
    }
    print::list(&listed, json, ["WORKSPACE", "PROFILE", "SIZE", "CHECKPOINTS", "HOME"], |one| {
        [
            one.workspace.display().to_string(),
            one.profile.clone(),
            print::size(one.bytes),
            print::size(one.checkpoint_bytes),
            one.home.display().to_string(),
        ]
    })
}

fn rows(homes: &[PrivateHome], checkpoints: &[CheckpointFolder]) -> Vec<Listed> {
    let mut sizes = BTreeMap::new();
    checkpoints.iter().for_each(|folder| *sizes.entry(&folder.workspace).or_default() += folder.bytes());
    let mut rows = Vec::from_iter(homes.iter().map(|one| Listed {
        workspace: one.workspace.clone(),
        profile: one.profile.clone(),
        home: one.home(),
        bytes: one.bytes(),
        checkpoint_bytes: sizes.remove(&one.workspace).unwrap_or(0),
    }));
    rows.extend(sizes.into_iter().map(|(workspace, checkpoint_bytes)| Listed {
        workspace: workspace.clone(),
        profile: String::new(),
        home: PathBuf::new(),
        bytes: 0,
        checkpoint_bytes,
    }));
    rows
}

async fn confirm_stray_files(here: &Environment, homes: &[PrivateHome]) -> anyhow::Result<()> {
    let strays = Vec::from_iter(homes.iter().flat_map(|home| home.stray_files(&here.owner_home)));
    if strays.is_empty() {
        return Ok(());
    }
    for path in &strays {
        print::notice(format_args!(
            "a command has put this beside the workspace, and it may be the only copy: {}",
            path.display()
        ));
    }
    if !keyboard::is_interactive() {
        bail!("nothing was removed: move out what you need, and then add --yes");
    }
    ensure!(keyboard::confirm("Remove these too?").await?, "nothing was removed");
    Ok(())
}

//! `anima workspace`: the private homes in which jails keep their caches.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use habitat_tool_runner::PrivateHome;
use serde::Serialize;

use crate::environment::Environment;
use crate::print;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the private homes and their sizes
    List,
    /// Remove a workspace's private homes; the workspace itself is not touched
    Clean {
        /// The workspace, which may be gone [default: the one around the current folder]
        #[arg(value_name = "DIR")]
        workspace: Option<PathBuf>,
        /// Those of every workspace
        #[arg(long, conflicts_with = "workspace")]
        all: bool,
    },
}

#[derive(Serialize)]
struct Listed {
    workspace: PathBuf,
    profile: String,
    home: PathBuf,
    bytes: u64,
}

pub fn run(here: &Environment, command: Command, json: bool) -> anyhow::Result<()> {
    here.become_the_owner()?;
    let mut homes = PrivateHome::list(&here.home);
    if let Command::Clean { workspace, all: false } = &command {
        let workspace = match workspace {
            Some(named) => Some(named.canonicalize().or_else(|_| std::path::absolute(named))?),
            None => here.workspace_context(None)?.workspace,
        };
        homes.retain(|home| Some(&home.workspace) == workspace.as_ref());
    }
    let listed: Vec<_> = (homes.iter())
        .map(|one| Listed {
            workspace: one.workspace.clone(),
            profile: one.profile.clone(),
            home: one.home(),
            bytes: one.bytes(),
        })
        .collect();
    if let Command::Clean { .. } = command {
        for home in &homes {
            let is_removed =
                home.remove().with_context(|| format!("cannot remove {}", home.path.display()))?;
            ensure!(is_removed, "a call is running in {}; wait for it to end", home.workspace.display());
        }
        if !json {
            let freed = print::size(listed.iter().map(|one| one.bytes).sum());
            return print::line(format_args!("private homes removed: {}, with {freed}", listed.len()));
        }
    }
    print::list(&listed, json, ["WORKSPACE", "PROFILE", "SIZE", "HOME"], |one| {
        [
            one.workspace.display().to_string(),
            one.profile.clone(),
            print::size(one.bytes),
            one.home.display().to_string(),
        ]
    })
}

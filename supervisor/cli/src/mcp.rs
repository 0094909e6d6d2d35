//! `anima mcp`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use habitat_gateway::mcp::{Connect, serve_stdio};
use habitat_protocol::client::Caller;

use crate::mcp_install;
use crate::session::connect_or_start;
use crate::surroundings::Surroundings;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// The profile that its calls get [default: the workspace's]
    #[arg(long)]
    profile: Option<String>,
    /// Where its calls work [default: the workspace around the current folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add Habitat to an agent program's settings
    Install(mcp_install::Arguments),
}

pub async fn run(here: &Surroundings, arguments: Arguments) -> anyhow::Result<()> {
    if let Some(Command::Install(install)) = &arguments.command {
        return mcp_install::run(install, &here.owner_home, &here.home);
    }
    let (connect, caller) = as_agent(here, arguments.workspace.as_deref(), arguments.profile)?;
    serve_stdio(connect, caller).await
}

pub fn as_agent(
    here: &Surroundings,
    workspace: Option<&Path>,
    profile: Option<String>,
) -> anyhow::Result<(Connect, Caller)> {
    let home = here.home.clone();
    let connect: Connect = Arc::new(move || {
        let home = home.clone();
        Box::pin(async move { connect_or_start(&home).await })
    });
    Ok((connect, Caller::Agent { context: here.workspace_context(workspace)?, profile }))
}

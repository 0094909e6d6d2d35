//! `anima mcp`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use habitat_gateway::mcp::{Connect, serve_stdio};
use habitat_protocol::client::Caller;

use crate::environment::Environment;
use crate::session::{Purpose, connect_or_start};
use crate::{hosted, mcp_install};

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
    /// Take back what `install` and `import` have done to an agent program's settings
    Uninstall { client: mcp_install::Client },
    #[command(flatten)]
    Hosted(hosted::Command),
}

pub async fn run(here: &Environment, arguments: Arguments, json: bool) -> anyhow::Result<()> {
    match arguments.command {
        Some(Command::Install(install)) => {
            here.become_the_owner()?;
            return mcp_install::run(&install, here);
        }
        Some(Command::Uninstall { client }) => {
            hosted::take_back(here, client).await?;
            return mcp_install::uninstall(client, here);
        }
        Some(Command::Hosted(command)) => {
            here.require_root()?;
            return hosted::run(here, command, json).await;
        }
        None => {}
    }
    here.require_root_or_token()?;
    let (connect, caller) = as_agent(here, arguments.workspace.as_deref(), arguments.profile)?;
    serve_stdio(connect, caller).await
}

fn as_agent(
    here: &Environment,
    workspace: Option<&Path>,
    profile: Option<String>,
) -> anyhow::Result<(Connect, Caller)> {
    let caller = match here.token.clone() {
        Some(token) => {
            ensure!(
                profile.is_none() && workspace.is_none(),
                "the token in FREEANIMA_TOKEN decides the profile and the workspace; give them to `anima token create`"
            );
            Caller::Token(token)
        }
        None => Caller::Agent { context: here.workspace_context(workspace)?, profile },
    };
    let (home, connecting) = (here.home.clone(), caller.clone());
    let connect: Connect = Arc::new(move || {
        let (home, caller) = (home.clone(), connecting.clone());
        Box::pin(async move { connect_or_start(&home, &caller, Purpose::Commands).await })
    });
    Ok((connect, caller))
}

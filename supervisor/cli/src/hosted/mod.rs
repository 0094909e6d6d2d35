//! The `anima mcp` commands for the servers that Habitat hosts.

mod convert;
mod copy;
mod import;

use anyhow::bail;
use habitat_api::{CheckServer, HostedServer, ListServers, ServerStatus};

pub use self::copy::take_back;
use crate::environment::Environment;
use crate::print;
use crate::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the hosted servers and their state
    List,
    /// Start a hosted server in this workspace, and show its tools or why it fails
    Check { name: String },
    /// Take over the servers of an `mcpServers` file, and move their keys into the vault
    Import(import::Arguments),
}

pub async fn run(here: &Environment, command: Command, json: bool) -> anyhow::Result<()> {
    match command {
        Command::Import(arguments) => import::run(here, arguments, json).await,
        Command::List => list(&Session::open(here, here.context()).await?, json).await,
        Command::Check { name } => {
            check(&Session::open(here, here.workspace_context(None)?).await?, name, json).await
        }
    }
}

async fn list(session: &Session, json: bool) -> anyhow::Result<()> {
    let servers = session.ask(ListServers {}).await?.items;
    print::list(&servers, json, ["NAME", "TRANSPORT", "STATUS", "TOOLS", "CALLS", "NEXT"], |server| {
        let calls = server.processes.iter().map(|process| process.call_id.to_string());
        [
            server.name.clone(),
            server.transport.clone(),
            server.status.to_string(),
            print::or_blank(server.tools.as_ref().map(Vec::len)),
            Vec::from_iter(calls).join(","),
            next_step(server).unwrap_or_default(),
        ]
    })?;
    for HostedServer { name, error, .. } in servers.iter().filter(|_| !json) {
        error.as_ref().map(|error| print::line(format_args!("\n{name}:\n{}", quoted(error)))).transpose()?;
    }
    Ok(())
}

async fn check(session: &Session, name: String, json: bool) -> anyhow::Result<()> {
    let server = session.ask(CheckServer { name }).await?;
    let works = matches!(server.status, ServerStatus::Idle | ServerStatus::Running);
    match &server.error {
        _ if json => print::json(&server)?,
        Some(error) => print::line(quoted(error))?,
        None if works => print::table(server.tools.iter().flatten().map(|tool| {
            [
                tool.name.clone(),
                format!("{:.100}", tool.description.trim().lines().next().unwrap_or_default()),
            ]
        }))?,
        None => {}
    }
    match (server.status, server.approval_id) {
        _ if works => Ok(()),
        (_, Some(id)) => bail!("the tools of {} have changed; see `anima approvals show {id}`", server.name),
        (ServerStatus::Disabled, _) => bail!("{} has `enabled: false`", server.name),
        _ => bail!("{} does not work", server.name),
    }
}

fn next_step(server: &HostedServer) -> Option<String> {
    let is_unproven = matches!(server.status, ServerStatus::Failed | ServerStatus::Denied)
        || server.status == ServerStatus::Idle && server.tools.is_none();
    let check = is_unproven.then(|| format!("anima mcp check {}", server.name));
    server.approval_id.map(|id| format!("anima approvals show {id}")).or(check)
}

/// Escapes text that the server may have written.
fn quoted(text: &str) -> String {
    Vec::from_iter(text.lines().map(|line| format!("  | {line}"))).join("\n")
}

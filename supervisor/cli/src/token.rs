//! `anima token`.

use std::path::PathBuf;

use habitat_api::limits::PAGE_ITEMS;
use habitat_api::{AGENT_SUBJECT, CreateToken, ListTokens, RevokeToken, Scope, Time, TokenInfo};
use habitat_protocol::home::Home;
use habitat_store::reserve;
use habitat_supervisor::running_pid;

use crate::disk;
use crate::environment::Environment;
use crate::print::{self, or_blank};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token for this workspace, and print it this once
    Create {
        /// What it is for
        #[arg(long)]
        name: String,
        /// 1 for the owner, 2 for an agent
        #[arg(long, default_value_t = AGENT_SUBJECT)]
        subject_id: i64,
        /// tools, read, submit, control, vault, admin or full [default: the first four, and full for the owner]
        #[arg(long, value_delimiter = ',', value_parser = parse_scope)]
        scope: Vec<Scope>,
        /// A profile that it may use; the first is its default [default: its workspace's]
        #[arg(long)]
        profile: Vec<String>,
        /// Its workspace [default: the one around the current folder]
        #[arg(long, value_name = "DIR")]
        workspace: Option<PathBuf>,
        /// Its lifetime, such as 30d or 12h [default: until it is revoked]
        #[arg(long)]
        expires: Option<String>,
    },
    /// List the tokens, without their secret parts
    List,
    /// End a token, and what it has running
    Revoke { id: i64 },
}

pub async fn run(here: &Environment, command: Command, json: bool) -> anyhow::Result<()> {
    match command {
        Command::Create { name, subject_id, scope, profile, workspace, expires } => {
            let (context, problem) = match here.workspace_context(workspace.as_deref()) {
                Ok(context) => (context, None),
                Err(error) if workspace.is_some() || here.has_named_workspace() => return Err(error),
                Err(error) => (here.context(), Some(error)),
            };
            let create = CreateToken {
                id: subject_id,
                name,
                scopes: scope,
                profiles: profile,
                workspace: None,
                expires,
            };
            let created = Session::open(here, context).await?.ask(create).await?;
            if json { print::json(&created) } else { print::line(&created.plaintext) }?;
            let place = match problem {
                Some(problem) => format!("can run no tool: {problem:#}"),
                None => format!(
                    "works in {}",
                    or_blank(created.token.workspace.as_ref().map(|path| path.display()))
                ),
            };
            print::notice(format_args!("token {} is shown only this once, and {place}", created.token.id));
            Ok(())
        }
        Command::List => {
            let page = |last: Option<&TokenInfo>| ListTokens {
                id: None,
                limit: Some(PAGE_ITEMS),
                after: last.map(|last| last.id),
            };
            let tokens = Session::open(here, here.context()).await?.all(page).await?;
            print::list(&tokens, json, ["ID", "NAME", "SCOPES", "STATE", "LAST USED", "WORKSPACE"], row)
        }
        Command::Revoke { id } => {
            free_reserve(&here.home);
            let token = Session::open(here, here.context()).await?.ask(RevokeToken { id }).await?;
            if json {
                print::json(&token)
            } else {
                print::line(format_args!("revoked token {id} ({})", token.name))
            }
        }
    }
}

/// Frees the reserve if the disk is too full for the service to start. A running service frees it by itself.
fn free_reserve(home: &Home) {
    let is_full = || disk::free_bytes(home).is_some_and(|free| free < disk::FULL_BYTES);
    if running_pid(home).is_ok_and(|pid| pid.is_none()) {
        while is_full() && reserve::release(home) {}
    }
}

fn row(token: &TokenInfo) -> [String; 6] {
    let state = match token.expires_at {
        _ if token.revoked_at.is_some() => "revoked".to_owned(),
        Some(end) if end <= Time::now() => "expired".to_owned(),
        Some(end) => format!("until {end}"),
        None => "active".to_owned(),
    };
    let scopes: Vec<_> = token.scopes.iter().map(Scope::to_string).collect();
    let workspace = or_blank(token.workspace.as_ref().map(|path| path.display()));
    [
        token.id.to_string(),
        token.name.clone(),
        scopes.join(","),
        state,
        or_blank(token.last_used_at),
        workspace,
    ]
}

fn parse_scope(text: &str) -> Result<Scope, &'static str> {
    text.parse().map_err(|_| "expected tools, read, submit, control, vault, admin or full")
}

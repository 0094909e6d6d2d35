//! The options that choose records.

use std::path::PathBuf;

use habitat_api::limits::PAGE_ITEMS;
use habitat_api::{ListAudit, Reference, ShowItem, Time};

use crate::session::Session;
use crate::time::parse_time;

#[derive(clap::Args)]
pub struct Filter {
    /// Only what happened in this workspace
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Only this conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Only this job and its calls
    #[arg(long, value_name = "ID")]
    job: Option<i64>,
    /// Only what this token did
    #[arg(long, value_name = "ID")]
    token: Option<i64>,
    /// Only the uses and changes of this vault item, by id or title
    #[arg(long)]
    item: Option<String>,
    /// Only from this time on: a span back from now such as 2h, or in UTC as 2030-01-31 or 2030-01-31T08:00:00
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Time>,
    /// Only what was refused, or was denied something
    #[arg(long)]
    denied: bool,
    /// Only calls, and no changes
    #[arg(long)]
    calls: bool,
    /// Only calls whose command has this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    command: Option<String>,
}

impl Filter {
    /// Builds the request for the first page. The item or workspace in the filter may no longer exist.
    pub async fn first_page(self, session: &Session) -> anyhow::Result<ListAudit> {
        let Self { workspace, conversation, job, token, item, since, until, denied, calls, command } = self;
        let item = match item.map(Reference) {
            Some(item) if item.as_id().is_none() => Some(session.ask(ShowItem { item }).await?.id),
            item => item.and_then(|item| item.as_id()),
        };
        let workspace =
            workspace.map(|path| path.canonicalize().or_else(|_| std::path::absolute(path))).transpose()?;
        let workspace = workspace.map(|path| path.to_string_lossy().into_owned());
        Ok(ListAudit {
            limit: Some(PAGE_ITEMS),
            after: None,
            newest_first: false,
            workspace,
            conversation_id: conversation,
            job,
            token_id: token,
            item,
            since,
            until,
            denied,
            calls,
            command,
        })
    }
}

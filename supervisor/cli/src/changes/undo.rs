//! `anima undo` and `anima redo`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use habitat_api::path::tidy;
use habitat_api::{LeftAlone, RedoChanges, Restored, UndoChanges, path_text};

use super::{Choice, heading, open, print_items};
use crate::environment::Environment;
use crate::files::current_folder;
use crate::session::Session;
use crate::{keyboard, print};

#[derive(clap::Args)]
#[command(after_help = "Repeated, it goes further back. It exits 1 if a path could not be restored.")]
pub struct Undo {
    #[command(flatten)]
    choice: Choice,
    /// Show what would be put back, and do nothing
    #[arg(long)]
    dry_run: bool,
    /// Also restore what has changed again since; `anima redo` brings that back
    #[arg(long)]
    force: bool,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    /// Only these files and folders
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct Redo {
    /// Do not ask
    #[arg(long)]
    yes: bool,
}

pub async fn undo(
    here: &Environment,
    Undo { choice, dry_run, force, yes, paths }: Undo,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let session = open(here, &choice).await?;
    let paths = paths.iter().map(|path| in_workspace(here, path)).collect::<Result<_, _>>()?;
    let Choice { call, since, conversation: conversation_id, job } = choice;
    let mut request =
        UndoChanges { workspace: None, call, since, conversation_id, job, paths, dry_run, force };
    if !yes && !dry_run {
        let planned = session.ask(UndoChanges { dry_run: true, ..request.clone() }).await?;
        confirm(&planned, "Put these back as they were?").await?;
        // Another call may have ended while the owner was reading.
        request.call = planned.changes.call;
    }
    let restored = session.ask(request).await?;
    let status = report(&restored, if dry_run { "would undo" } else { "undone" }, yes || dry_run, json)?;
    if restored.left.iter().any(|left| left.conflict) {
        let again = restored
            .changes
            .call
            .map_or("the same command with --force".to_owned(), |id| format!("`anima undo {id} --force`"));
        print::notice(format_args!("{again} restores those too"));
    }
    Ok(status)
}

pub async fn redo(here: &Environment, Redo { yes }: Redo, json: bool) -> anyhow::Result<ExitCode> {
    let session = Session::open(here, here.workspace_context(None)?).await?;
    if !yes {
        confirm(&session.ask(RedoChanges { workspace: None, dry_run: true }).await?, "Take this undo back?")
            .await?;
    }
    let restored = session.ask(RedoChanges::default()).await?;
    let status = report(&restored, "taken back", yes, json)?;
    if !restored.complete {
        print::notice("to get a file that was left, move the present one aside and run `anima redo` again");
    }
    Ok(status)
}

async fn confirm(planned: &Restored, question: &str) -> anyhow::Result<()> {
    print::notice(heading(&planned.changes));
    print_items(&planned.changes.items)?;
    report_left(planned);
    if !keyboard::is_interactive() {
        bail!("nothing was changed: this needs your confirmation; run it in a terminal, or add --yes");
    }
    ensure!(keyboard::confirm(question).await?, "nothing was changed");
    Ok(())
}

fn report(restored: &Restored, verb: &str, with_items: bool, json: bool) -> anyhow::Result<ExitCode> {
    if json {
        print::json(restored)?;
    } else {
        if with_items {
            print_items(&restored.changes.items)?;
        }
        print::notice(format_args!("{verb}: {}", heading(&restored.changes)));
    }
    report_left(restored);
    restored.warnings.iter().for_each(print::notice);
    Ok(if restored.complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn report_left(Restored { changes, left, .. }: &Restored) {
    if let Some(shown) = changes.next_offset {
        print::notice(format_args!("only the first {shown} are listed"));
    }
    for LeftAlone { path, reason, .. } in left {
        print::notice(format_args!("left alone: {path}: {reason}"));
    }
}

/// From the workspace's root. The path need not exist, and a link in it is not followed.
fn in_workspace(here: &Environment, path: &Path) -> anyhow::Result<String> {
    let workspace = here.workspace_context(None)?.workspace.unwrap_or_default();
    let absolute = tidy(&current_folder()?.join(path));
    let inside = absolute
        .strip_prefix(&workspace)
        .with_context(|| format!("{} is outside the workspace {}", path.display(), workspace.display()))?;
    Ok(if inside.as_os_str().is_empty() {
        ".".to_owned()
    } else {
        path_text(inside.as_os_str().as_encoded_bytes())
    })
}

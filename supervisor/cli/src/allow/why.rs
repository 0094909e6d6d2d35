//! `anima why`.

use std::path::PathBuf;

use habitat_api::{Access, Explain, ExplainHost, Explanation, HostExplanation, RuleExplanation};

use super::credentials;
use super::target::{Reading, canonicalize_existing, host_to_explain, reading};
use crate::environment::Environment;
use crate::files::current_folder;
use crate::print;
use crate::session::Session;

#[derive(clap::Args)]
pub struct Why {
    /// A path, or a host; write ./NAME or NAME:PORT for a name that could be either
    #[arg(value_name = "PATH|HOST[:PORT]")]
    target: PathBuf,
    /// Answer for this profile, not the workspace's
    #[arg(long)]
    profile: Option<String>,
}

pub async fn why(here: &Environment, Why { target, profile }: Why, json: bool) -> anyhow::Result<()> {
    let session = Session::open(here, here.workspace_context(None)?).await?;
    let (reading, word) = (reading(&target), target.to_string_lossy());
    if reading == Reading::Host {
        let explanation = session.ask(ExplainHost { host: host_to_explain(&word)?, profile }).await?;
        return if json { print::json(&explanation) } else { show_host(explanation) };
    }
    let path = canonicalize_existing(&target)?;
    let mut explanation =
        session.ask(Explain { path: path.clone(), workdir: current_folder()?, profile }).await?;
    // The jail cannot see that a link in the owner's home makes it a credential file.
    if let (None, Some(fix), Some(kind)) =
        (explanation.access, &mut explanation.fix, credentials::credential_kind(here, &path)?)
    {
        *fix = kind.vault_command(&explanation.target);
    }
    if reading == Reading::Either {
        print::notice(format_args!("this is about the file; for the host, ask about {word}:443"));
    }
    if json { print::json(&explanation) } else { show_path(explanation) }
}

fn show_path(Explanation { target, access, rule, fix, secret_files }: Explanation) -> anyhow::Result<()> {
    let verdict = match access {
        Some(Access::Write) => "can be read and written",
        Some(Access::Read) => "can be read, not written",
        None => "is not allowed",
    };
    print::line(format_args!("{} {verdict}: {rule}", print::one_line(&target)))?;
    show_fix(fix)?;
    secret_files.into_iter().try_for_each(show_path)
}

fn show_host(explanation: HostExplanation) -> anyhow::Result<()> {
    let HostExplanation { target, allowed, asks, rule, rules, items, fix } = explanation;
    let verdict = match (allowed, asks) {
        (true, _) => "is allowed",
        (_, true) => "needs your approval",
        _ => "is not allowed",
    };
    print::line(format_args!("{target} {verdict}: {rule}"))?;
    let is_narrowed = rules.iter().all(|rule| rule.methods.is_some() || rule.paths.is_some());
    let limits_pushes = rules.iter().all(|rule| rule.push.is_some());
    for RuleExplanation { methods, paths, push, connect, .. } in rules {
        if is_narrowed {
            let methods = methods.map_or("any method".to_owned(), |methods| methods.join(", "));
            let paths = paths.map_or("any path".to_owned(), |paths| paths.join(", "));
            print::line(format_args!("only: {methods} on {paths}"))?;
        }
        if let Some(refs) = push.filter(|_| limits_pushes) {
            print::line(format_args!(
                "pushes: {}",
                if refs.is_empty() { "none".to_owned() } else { refs.join(", ") }
            ))?;
        }
        connect.map_or(Ok(()), |connect| print::line(format_args!("dials: {}", connect.authority(0))))?;
    }
    for item in items.iter().filter(|_| !allowed) {
        let approval = if item.needs_approval { ", with your approval" } else { "" };
        print::line(format_args!("open to a call that uses the vault item {:?}{approval}", item.title))?;
    }
    show_fix(fix)
}

fn show_fix(fix: Option<String>) -> anyhow::Result<()> {
    fix.map_or(Ok(()), |fix| print::line(format_args!("fix: {}", print::one_line(&fix))))
}

//! `anima init`: finds what a workspace needs, shows it, and grants what the owner confirms. It shows no credential, and
//! changes none of the owner's files.

mod apply;
mod check;
mod formats;
mod found;
mod logins;
mod owner;
mod plan;
mod project;
mod registries;
mod servers;
#[cfg(test)]
mod tests;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use habitat_api::{Context, Explain, GetStatus, Program};
use habitat_tool_runner::guard::secrets::catalogue::SecretKind;
use serde_json::json;

use self::check::Check;
use self::found::{Found, Serves};
use self::plan::{Action, Shown, Step};
use crate::environment::Environment;
use crate::session::Session;
use crate::{config, keyboard, print, service};

#[derive(clap::Args)]
pub struct Arguments {
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask. Take what your own settings name, and nothing that only the workspace's files propose
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(
    here: &Environment,
    Arguments { dry_run, yes }: Arguments,
    json: bool,
) -> anyhow::Result<()> {
    ensure!(here.token.is_none(), "a token cannot grant anything; unset FREEANIMA_TOKEN");
    let context = here.workspace_context(None)?;
    let session = Session::open(here, context.clone()).await?;
    let (mut steps, notes, remotes) = make_plan(here, &session, &context).await?;
    if !json {
        show_plan(&context, &steps, &notes)?;
    }
    let (mut checks, mut failures) = (Vec::new(), 0);
    if !dry_run {
        let chosen = choose(&steps, yes, json).await?;
        let mut has_new_settings = false;
        for (step, _) in steps.iter_mut().zip(chosen).filter(|(_, is_chosen)| *is_chosen) {
            let applied = apply::apply(here, &session, &step.action).await;
            step.is_done = applied
                .inspect_err(|error| print::notice(format_args!("{}: {error:#}", step.shown().target)))
                .is_ok();
            failures += usize::from(!step.is_done);
            has_new_settings |= step.is_done && matches!(step.action, Action::Trust(_));
        }
        if has_new_settings {
            restart_if_unused(here, session).await?;
        }
        checks = check_result(&Session::open(here, context).await?, &steps, &remotes).await;
    }
    let programs = Vec::from_iter(
        Program::all().filter(|program| is_installed(program.name)).map(|program| program.entry().name),
    );
    match json {
        true => print::json(
            &json!({ "steps": Vec::from_iter(steps.iter().map(Step::shown)), "notes": notes, "checks": checks, "programs": programs }),
        )?,
        false if dry_run => print::line("\nNothing was changed.")?,
        false => show_result(&steps, &checks, &programs)?,
    }
    ensure!(failures == 0, "{failures} of the steps have failed; run this again when their causes are gone");
    Ok(())
}

/// The service reads its authorities as it starts. One that runs on demand starts again with the next request.
async fn restart_if_unused(here: &Environment, session: Session) -> anyhow::Result<()> {
    let status = session.ask(GetStatus {}).await?;
    session.warden.close();
    match status.url.is_none() && status.running_calls == 0 {
        true => _ = service::stop(&here.home).await?,
        false => print::notice(
            "the service is in use, and trusts the new authority only after `anima service restart`",
        ),
    }
    Ok(())
}

/// Also gives the notes, and the hosts of the remotes.
async fn make_plan(
    here: &Environment,
    session: &Session,
    context: &Context,
) -> anyhow::Result<(Vec<Step>, Vec<String>, Vec<String>)> {
    let (workspace, mut project) = (context.workspace.clone().unwrap_or_default(), Found::default());
    let mut owners = owner::find(&here.owner_home, &workspace, &mut project);
    let remotes = project::find(&workspace, context.repository.as_deref(), &mut project, &owners.replaced);
    let mut notes = [std::mem::take(&mut owners.notes), std::mem::take(&mut project.notes)].concat();
    let authorities = std::mem::take(&mut owners.authorities);
    let mut steps = plan::steps(owners, project, &remotes);
    apply::compare(session, &mut steps).await?;

    let (trusted, mut may_add) = (config::load(&here.home)?.more_roots, apply::can_add_authority(here));
    for file in authorities
        .iter()
        .map(|file| file.strip_prefix("~").map_or(file.clone(), |rest| here.owner_home.join(rest)))
    {
        let roots =
            std::fs::read(&file).ok().and_then(|bytes| habitat_tool_runner::certificates_in(&bytes).ok());
        let real =
            file.canonicalize().ok().filter(|real| file.is_absolute() && !real.starts_with(&workspace));
        let is_planned = steps
            .iter()
            .any(|step| matches!(&step.action, Action::Trust(planned) if Some(planned) == real.as_ref()));
        match real.filter(|_| roots.is_some_and(|roots| !trusted.contains(&roots)) && !is_planned) {
            real if real == habitat_tool_runner::system_roots() => {}
            Some(real) if std::mem::take(&mut may_add) => {
                steps.push(Step {
                    is_owners: !owner::is_in_a_repository(&real, &here.owner_home),
                    action: Action::Trust(real),
                    source: "your tools' settings".to_owned(), is_done: false });
            }
            Some(real) => notes.push(format!("{}: your tools trust it and the broker does not; add it to the file that `network.ca_file` names", real.display())),
            None => {}
        }
    }
    for file in secret_files(session, &workspace).await {
        steps.push(Step {
            action: Action::Import(file),
            source: "the workspace".to_owned(),
            is_owners: false,
            is_done: false,
        });
    }
    if steps.iter().any(|step| matches!(&step.action, Action::Allow { host, .. } if host.endpoint.port == 22))
    {
        notes.push("a remote over ssh needs a key: run `anima vault add key --preset ssh --host HOST < FILE`, and then `anima allow --item key --attach`".to_owned());
    }
    Ok((steps, notes, remotes))
}

/// The files of variables in which the guard has found secrets.
async fn secret_files(session: &Session, workspace: &Path) -> Vec<PathBuf> {
    let explained = session
        .ask(Explain { path: workspace.to_owned(), workdir: workspace.to_owned(), profile: None })
        .await;
    let files = explained
        .into_iter()
        .flat_map(|explained| explained.secret_files)
        .map(|file| workspace.join(file.target));
    files.filter(|file| SecretKind::of(file).is_some_and(SecretKind::has_variables)).collect()
}

fn show_plan(context: &Context, steps: &[Step], notes: &[String]) -> anyhow::Result<()> {
    print::line(print::one_line(&format!(
        "The plan for {}",
        context.workspace.clone().unwrap_or_default().display()
    )))?;
    for (is_owners, heading) in [
        (true, "From your own settings:"),
        (false, "Proposed by files that a call or a stranger may have written:"),
    ] {
        let shown = Vec::from_iter(steps.iter().filter(|step| step.is_owners == is_owners).map(Step::shown));
        if !shown.is_empty() {
            print::line(format_args!("\n{heading}"))?;
        }
        for Shown { kind, target, effect, source, done, .. } in shown {
            let done = if done { "; done already" } else { "" };
            print::line(print::one_line(&format!("  {kind} {target}: {effect} (from {source}{done})")))?;
        }
    }
    if steps.is_empty() {
        print::line("\nNo host and no credential was found.")?;
    }
    if !notes.is_empty() {
        print::line("\nLeft out:")?;
    }
    notes.iter().try_for_each(|note| print::line(format_args!("  {}", print::one_line(note))))
}

async fn choose(steps: &[Step], yes: bool, json: bool) -> anyhow::Result<Vec<bool>> {
    let open = || steps.iter().filter(|step| !step.is_done);
    if yes || open().next().is_none() {
        return Ok(steps.iter().map(|step| step.is_owners && !step.is_done).collect());
    }
    if json || !keyboard::is_interactive() {
        bail!(
            "nothing was changed; run this in a terminal, or add --yes to take what your own settings name"
        );
    }
    print::line("")?;
    let mut takes_all_own = false;
    if open().any(|step| step.is_owners) {
        takes_all_own =
            keyboard::confirm("Take all that your own settings name? Otherwise you are asked about each.")
                .await?;
    }
    let (mut chosen, mut last) = (Vec::new(), None);
    for step in steps {
        let Shown { kind, target, source, .. } = step.shown();
        // The hosts of one ecosystem are one question.
        let is_group = source.starts_with(project::USE_OF);
        chosen.push(match &last {
            _ if step.is_done => false,
            _ if step.is_owners && takes_all_own => true,
            Some((asked, answer)) if is_group && *asked == source => *answer,
            _ => {
                let what =
                    if is_group { format!("the hosts for {source}") } else { format!("the {kind} {target}") };
                last.insert((source, keyboard::confirm(&print::one_line(&format!("Take {what}?"))).await?)).1
            }
        });
    }
    Ok(chosen)
}

async fn check_result(session: &Session, steps: &[Step], remotes: &[String]) -> Vec<Check> {
    let (mut registries, mut has_remote) = (Vec::<(&str, String)>::new(), false);
    for step in steps.iter().filter(|step| step.is_done) {
        match &step.action {
            Action::Allow { host, .. } if host.serves == Serves::Packages => {
                // One host stands for its ecosystem.
                let is_first = step.is_owners || registries.iter().all(|(source, _)| *source != step.source);
                registries
                    .extend(host.url.clone().filter(|_| is_first).map(|url| (step.source.as_str(), url)));
            }
            Action::Allow { host, .. } => has_remote |= remotes.first() == Some(&host.endpoint.host),
            Action::Store { login, is_attached: true, .. } => {
                has_remote |= login.hosts.iter().any(|host| remotes.first() == Some(&host.host))
            }
            _ => {}
        }
    }
    check::run(session, &Vec::from_iter(registries.into_iter().map(|(_, url)| url)), has_remote).await
}

fn show_result(steps: &[Step], checks: &[Check], programs: &[&str]) -> anyhow::Result<()> {
    let attached = steps
        .iter()
        .filter(|step| step.is_done && matches!(step.action, Action::Store { is_attached: true, .. }));
    let attached = Vec::from_iter(attached.map(|step| step.shown().target)).join(", ");
    print::line("")?;
    if !attached.is_empty() {
        print::line(print::one_line(&format!(
            "This workspace now has the use of these items: {attached}. `anima allow --list` shows all that it has."
        )))?;
    }
    let left = Vec::from_iter(
        steps.iter().filter(|step| !step.is_done && !step.is_owners).map(|step| step.shown().target),
    );
    if !left.is_empty() {
        print::line(print::one_line(&format!(
            "Not taken: {}. Run `anima init` in a terminal to choose among those.",
            left.join(", ")
        )))?;
    }
    for Check { what, problem } in checks {
        print::line(print::one_line(
            &problem
                .as_ref()
                .map_or(format!("ok: {what}"), |problem| format!("FAILED: {what}: {problem:.300}")),
        ))?;
    }
    match programs {
        [] => print::line(
            "\nNext: install Claude Code, Codex or opencode and run `anima agent claude`, or try `anima run -- COMMAND`.",
        ),
        _ => print::line(format_args!(
            "\nNext: {}",
            Vec::from_iter(programs.iter().map(|name| format!("`anima agent {name}`"))).join(" or ")
        )),
    }
}

fn is_installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

//! The life of pid 1, in order.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use habitat_api::JailKind;
use habitat_api::secret::Secret;
use habitat_protocol::call::{BrokerSetup, End, Go, JailPlan, Outcome, PathGrant, Prepared, Task};
use habitat_protocol::channel::{Channel, out_of_turn};
use habitat_protocol::confine::syscalls::RefusalFilter;
use habitat_protocol::confine;
use habitat_protocol::message::Message;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Gid, Uid};

use crate::cgroup::Cgroup;
use crate::command::{self, Streams};
use crate::private_home::{self, PrivateHome};
use crate::root::Root;
use crate::tend::Sources;
use crate::watchdog::{Tmp, Watchdog};
use crate::wiring::Wiring;
use crate::{Start, denials, driver, family, full, reduced, syscalls, tend, worker_settings};
use crate::helpers::FileToolPaths;
use habitat_guard::{Guard, Hidden, Roots};
use crate::view::View;
use crate::view::standing::{Rules, is_unhidden};

/// What is made before there is a call.
struct Ahead {
    root: Option<Root>,
    wiring: Option<Wiring>,
    namespaces: Vec<OwnedFd>,
    no_mounting: RefusalFilter,
    cgroup: Option<Cgroup>,
}

/// A jail that can no longer be widened. Only such a jail starts a command.
struct Sealed {
    plan: JailPlan,
    roots: Roots,
    /// They mark the private home and its layers as in use.
    _locks: Vec<File>,
    granted: Vec<PathGrant>,
    hidden: Vec<PathBuf>,
    /// Those, and what only a grant shows.
    secret: Vec<PathBuf>,
    env: Vec<(&'static str, OsString)>,
    streams: Streams,
    watchdog: Watchdog,
    /// The runner's orders for sockets.
    orders: Option<Channel>,
    drivers_link: Option<OwnedFd>,
}

pub fn live(runner: &Channel, mut start: Start<'_>, ids: (Uid, Gid)) -> anyhow::Result<()> {
    habitat_protocol::sys::set_title("jail");
    let fail = |error: anyhow::Error| Ok(runner.send(Message::Failed(format!("{error:#}")), &[])?);
    let mut ahead = match build_ahead(&mut start, ids) {
        Ok(ahead) => ahead,
        Err(error) => return fail(error),
    };
    runner.send(Message::Ready, &[])?;

    let (plan, task, broker_setup, pipes) = match runner.receive()? {
        (Message::Build { jail, task, broker_setup }, pipes) => (*jail, *task, broker_setup, pipes),
        (other, _) => bail!(out_of_turn(&other)),
    };
    let namespaces = std::mem::take(&mut ahead.namespaces);
    let sealed = seal(runner, ahead, &start, plan, &task, &broker_setup, pipes).and_then(|sealed| {
        if let Some(program) = sealed.plan.worker.and_then(|worker| worker.program) {
            worker_settings::check(program, &sealed.plan)?;
        }
        let snapshots = if task.is_guarded(&sealed.plan) {
            guard(&sealed.plan, &sealed.roots).snapshot()?
        } else {
            Vec::new()
        };
        Ok((Prepared { masked_input: None, snapshots, granted: sealed.granted.clone() }, sealed))
    });
    let (prepared, mut sealed) = match sealed {
        Ok(sealed) => sealed,
        Err(error) => return fail(error),
    };
    let passed: Vec<_> = namespaces.iter().chain(&sealed.streams.master).map(AsFd::as_fd).collect();
    runner.send(Message::Prepared(prepared), &passed)?;
    drop((namespaces, sealed.streams.master.take()));

    let outcome = match runner.receive()?.0 {
        Message::Launch { go, secrets } => sealed.carry_out(runner, &start, task, &go, &secrets)?,
        other => bail!(out_of_turn(&other)),
    };
    runner.send(Message::Finished(Box::new(outcome)), &[])?;
    // Taking the jail apart would compete with the answer, so the runner picks the moment.
    while runner.receive().is_ok() {}
    Ok(())
}

fn build_ahead(start: &mut Start<'_>, ids: (Uid, Gid)) -> anyhow::Result<Ahead> {
    let cgroup =
        start.cgroup.take().map(Cgroup::enter).transpose().context("cannot enter the jail's cgroup")?;
    let (root, namespaces) = match start.kind {
        JailKind::Full => {
            let namespaces = full::enter_namespaces(start.network.take(), ids)?;
            (Some(Root::build(&start.home.jail_stage())?), namespaces)
        }
        JailKind::Reduced => {
            nix::sys::prctl::set_child_subreaper(true)?;
            (None, Vec::new())
        }
    };
    let wiring =
        root.as_ref().map(Wiring::ahead).transpose().context("cannot start the jail's name server")?;
    // The service's log is not for the command's eyes or hands.
    nix::unistd::dup2_stderr(std::fs::File::options().write(true).open("/dev/null")?)?;
    confine::empty_the_bounding_set()?;
    let no_mounting = syscalls::refuse_all_but_mounting(start.kind)?;
    Ok(Ahead { root, wiring, namespaces, no_mounting, cgroup })
}

fn seal(
    runner: &Channel,
    ahead: Ahead,
    start: &Start<'_>,
    mut plan: JailPlan,
    task: &Task,
    broker_setup: &BrokerSetup,
    pipes: Vec<OwnedFd>,
) -> anyhow::Result<Sealed> {
    if matches!(task, Task::DiscardTmp) {
        private_home::discard_tmp(start.home, &plan)?;
        plan.shared_tmp = None;
    }
    let view = View::of(&plan, start.home, start.system_secrets)?;
    let private = PrivateHome::open(start.home, &plan).context("cannot make the private home")?;
    let lease = private.lease(&plan.owner_home, &view).context("cannot use the private home")?;
    let memo = private.memo();
    let tmp = private_home::shared_tmp(start.home, &plan).context("cannot make the conversation's /tmp")?;
    let (mut furnished, orders) = match ahead.root.as_ref().zip(ahead.wiring) {
        Some((root, mut wiring)) => {
            let host_sockets = wiring.outside(&plan.network, &view.sockets)?;
            let workers =
                private_home::workers_home(start.home, &plan).context("cannot make the worker's home")?;
            let mut furnished = full::furnish(
                root,
                &plan,
                broker_setup,
                &view,
                &private,
                tmp.as_deref(),
                workers.as_deref(),
            )?;
            full::connect(
                &mut wiring,
                &plan,
                broker_setup,
                &view,
                host_sockets,
                start.more_roots,
                &mut furnished,
            )?;
            (furnished, wiring.hand_over(runner)?)
        }
        None => (reduced::furnish(start.home, &plan, &view, &private, tmp)?, None),
    };
    if plan.is_apart {
        let home = furnished.env.iter().find(|(name, _)| *name == "HOME").context("the jail has no home")?;
        (plan.workspace, plan.workdir, plan.repository) = ((&home.1).into(), (&home.1).into(), None);
    }
    // The folder of a call that was cut off may be gone, and its files must still be checked.
    if let Err(error) = enter_workdir(&mut plan) {
        ensure!(matches!(task, Task::Sweep | Task::Accept(_)), error);
        plan.workdir = plan.workspace.clone();
    }
    let roots = Roots::open(&plan.workspace, plan.repository.as_deref(), start.kind == JailKind::Full)
        .context("cannot open the workspace")?;
    let mut hidden: Vec<Hidden> = guard(&plan, &roots).hidden(&plan.hide, &memo)?;
    let secret = hidden.iter().map(|hidden| hidden.path.clone()).collect();
    hidden.retain(|hidden| !is_unhidden(&plan, &hidden.path));
    if ahead.root.is_some() {
        full::finish(&plan, &hidden, &mut furnished.rules)?;
    }
    let streams = Streams::connect(task, pipes).context("cannot connect the command's streams")?;
    let drivers_link = plan.driver.map(|_| driver::connect(runner)).transpose()?;
    let watchdog = Watchdog::new(plan.limits, furnished.tmp, ahead.cgroup, start.kind)?;
    umask(Mode::from_bits_truncate(plan.umask));

    confine::drop_privileges()?;
    furnished.rules.enforce()?;
    ahead.no_mounting.apply()?;
    let hidden = hidden.into_iter().map(|hidden| hidden.path).collect();
    Ok(Sealed {
        plan,
        roots,
        _locks: furnished.locks.into_iter().chain([lease]).collect(),
        granted: view.granted,
        hidden,
        secret,
        env: furnished.env,
        streams,
        watchdog,
        orders,
        drivers_link,
    })
}

fn enter_workdir(plan: &mut JailPlan) -> anyhow::Result<()> {
    let name = plan.workdir.display();
    std::env::set_current_dir(&plan.workdir)
        .with_context(|| format!("cannot enter the working folder {name}"))?;
    let real = std::env::current_dir()?;
    ensure!(
        real.starts_with(&plan.workspace) && real.to_str().is_some(),
        "the working folder {name} leads out of the workspace {}",
        plan.workspace.display()
    );
    plan.workdir = real;
    Ok(())
}

fn guard<'a>(plan: &'a JailPlan, roots: &'a Roots) -> Guard<'a> {
    let JailPlan { workspace, workdir, known, .. } = plan;
    Guard { workspace, workdir, repository: plan.repository.as_deref(), roots, known }
}

impl Sealed {
    fn carry_out(
        self,
        runner: &Channel,
        start: &Start<'_>,
        task: Task,
        go: &Go,
        secrets: &[(String, Secret)],
    ) -> anyhow::Result<Outcome> {
        let Self {
            mut plan,
            roots,
            _locks,
            granted,
            hidden,
            secret,
            env,
            mut streams,
            mut watchdog,
            orders,
            drivers_link,
        } = self;
        let is_guarded = task.is_guarded(&plan);
        let children = tend::watch_children()?;
        let mut tend = |pid, driver, plan: &mut JailPlan| {
            tend::until_the_end(
                Sources { runner, children: &children, orders: orders.as_ref() },
                pid,
                driver,
                start.kind,
                &mut watchdog,
                &mut plan.known,
            )
        };
        let (end, stop) = match &task {
            Task::Command { choices, .. } => {
                let begin = |(driver, link)| driver::start(start.helpers, driver, link, &mut streams, secrets, start.kind);
                let driver = plan.driver.zip(drivers_link).map(begin).transpose()?;
                match driver.filter(|_| choices.is_empty()) {
                    Some(alone) => tend(alone, None, &mut plan)?,
                    None => match command::spawn(choices, &plan, &env, secrets, streams, start.kind) {
                        Ok(running) => tend(running.pid, driver, &mut plan)?,
                        Err(end) => {
                            family::end_all(start.kind);
                            (*end, None)
                        }
                    },
                }
            }
            Task::File(tool) => {
                let (workspace, owner_home) = (&plan.workspace, &plan.owner_home);
                let paths = FileToolPaths { workspace, owner_home, habitat_home: start.home.path(), hidden: &hidden };
                let running = command::spawn_file_tool(|text| start.helpers.run_file_tool(tool, &paths, secrets, text), streams)?;
                let (end, stop) = tend(running.pid, None, &mut plan)?;
                (running.outcome().map_or(end, End::File), stop)
            }
            Task::Accept(change) => match guard(&plan, &roots).accept(change) {
                Ok(()) => (End::Done, None),
                Err(error) => (End::Failed(format!("{error:#}")), None),
            },
            Task::Explain(path) => {
                let Start { home, kind, system_secrets, .. } = *start;
                let rules = Rules { plan: &plan, kind, granted: &granted, home, system_secrets };
                (End::Explained(rules.explain(path, &hidden)), None)
            }
            Task::Sweep | Task::DiscardTmp | Task::MaskInput => (End::Done, None),
        };
        let secret = (!matches!(task, Task::Sweep)).then_some(secret.as_slice());
        let swept = is_guarded.then(|| guard(&plan, &roots).sweep(&go.baseline, secret).into_utf8());
        let denials = match (&task, &end) {
            (Task::Command { choices, .. }, End::NoProgram(_) | End::Exited(127)) => {
                denials::of_linked_programs(&plan, choices.first().map_or(&[], Vec::as_slice))
            }
            _ => Vec::new(),
        };
        Ok(Outcome { stop, swept, denials, ..Outcome::of(end) })
    }
}

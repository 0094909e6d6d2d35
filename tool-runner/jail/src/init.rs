//! The steps of pid 1, in order: prebuild, seal, run the task, report.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use habitat_api::JailKind;
use habitat_api::secret::Secret;
use habitat_guard::{Guard, Hidden, Roots};
use habitat_protocol::call::{BrokerSetup, End, Go, JailPlan, Outcome, PathGrant, Prepared, Task};
use habitat_protocol::channel::{Channel, out_of_turn};
use habitat_protocol::confine;
use habitat_protocol::confine::syscalls::RefusalFilter;
use habitat_protocol::message::{FromJail, SocketReply, ToJail};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Gid, Uid};

use crate::beside::Neighbours;
use crate::broker_sockets::BrokerSockets;
use crate::cgroup::Cgroup;
use crate::command::{self, Streams};
use crate::helpers::FileToolPaths;
use crate::monitor::EventSources;
use crate::private_home::{self, PrivateHome};
use crate::root::Root;
use crate::view::View;
use crate::view::path_rules::{PathRules, is_unhidden};
use crate::watchdog::Watchdog;
use crate::{JailConfig, denials, descendants, driver, full, monitor, reduced, syscalls, worker_settings};

/// The parts of the jail that are built before there is a call.
struct Prebuilt {
    root: Option<Root>,
    broker_sockets: Option<BrokerSockets>,
    namespaces: Vec<OwnedFd>,
    no_mounting: RefusalFilter,
    cgroup: Option<Cgroup>,
}

/// A jail whose rights can no longer grow. Only such a jail starts a command.
struct Sealed {
    plan: JailPlan,
    roots: Roots,
    /// They mark the private home and its layers as in use.
    _locks: Vec<File>,
    granted: Vec<PathGrant>,
    hidden: Vec<PathBuf>,
    /// Every file that would be hidden: `hidden`, and those that the owner has granted.
    secret: Vec<PathBuf>,
    env: Vec<(&'static str, OsString)>,
    streams: Streams,
    watchdog: Watchdog,
    /// The channel on which the runner asks for sockets.
    socket_requests: Option<Channel<SocketReply>>,
    driver_link: Option<OwnedFd>,
    /// With the private home's path on the host.
    neighbours: Option<(Neighbours, PathBuf)>,
}

pub fn run(runner: &Channel<FromJail>, mut config: JailConfig<'_>, ids: (Uid, Gid)) -> anyhow::Result<()> {
    habitat_protocol::sys::set_title("jail");
    let fail = |error: anyhow::Error| Ok(runner.send(FromJail::Failed(format!("{error:#}")), &[])?);
    let mut prebuilt = match prebuild(&mut config, ids) {
        Ok(prebuilt) => prebuilt,
        Err(error) => return fail(error),
    };
    runner.send(FromJail::Ready, &[])?;

    let (plan, task, broker_setup, pipes) = match runner.receive()? {
        (ToJail::Build { jail, task, broker_setup }, pipes) => (*jail, *task, broker_setup, pipes),
        (other, _) => bail!(out_of_turn(&other)),
    };
    let namespaces = std::mem::take(&mut prebuilt.namespaces);
    let sealed = seal(runner, prebuilt, &config, plan, &task, &broker_setup, pipes).and_then(|sealed| {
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
    runner.send(FromJail::Prepared(prepared), &passed)?;
    drop((namespaces, sealed.streams.master.take()));

    let outcome = match runner.receive()?.0 {
        ToJail::Launch { go, secrets } => sealed.run_task(runner, &config, task, &go, &secrets)?,
        other => bail!(out_of_turn(&other)),
    };
    runner.send(FromJail::Finished(Box::new(outcome)), &[])?;
    // Wait for the runner to disconnect, so that tearing down the jail does not delay the answer.
    while runner.receive().is_ok() {}
    Ok(())
}

fn prebuild(config: &mut JailConfig<'_>, ids: (Uid, Gid)) -> anyhow::Result<Prebuilt> {
    let cgroup =
        config.cgroup.take().map(Cgroup::enter).transpose().context("cannot enter the jail's cgroup")?;
    let (root, namespaces) = match config.kind {
        JailKind::Full => {
            let namespaces = full::enter_namespaces(config.network.take(), ids)?;
            (Some(Root::build(&config.home.jail_stage(), config.system_secrets)?), namespaces)
        }
        JailKind::Reduced => {
            nix::sys::prctl::set_child_subreaper(true)?;
            (None, Vec::new())
        }
    };
    let broker_sockets = root
        .as_ref()
        .map(BrokerSockets::with_name_server)
        .transpose()
        .context("cannot start the jail's name server")?;
    // Close the service's log, so that the command can neither read nor write it.
    nix::unistd::dup2_stderr(std::fs::File::options().write(true).open("/dev/null")?)?;
    confine::empty_the_bounding_set()?;
    let no_mounting = syscalls::refuse_all_but_mounting(config.kind)?;
    Ok(Prebuilt { root, broker_sockets, namespaces, no_mounting, cgroup })
}

fn seal(
    runner: &Channel<FromJail>,
    prebuilt: Prebuilt,
    config: &JailConfig<'_>,
    mut plan: JailPlan,
    task: &Task,
    broker_setup: &BrokerSetup,
    pipes: Vec<OwnedFd>,
) -> anyhow::Result<Sealed> {
    if matches!(task, Task::DiscardTmp) {
        private_home::discard_tmp(config.home, &plan)?;
        plan.shared_tmp = None;
    }
    let view = View::of(&plan, config.home, config.system_secrets)?;
    let private = PrivateHome::open(config.home, &plan).context("cannot make the private home")?;
    let lease = private.lease(&plan.owner_home, &view).context("cannot use the private home")?;
    let index_cache = private.index_cache();
    let tmp = private_home::shared_tmp(config.home, &plan).context("cannot make the conversation's /tmp")?;
    let (mut setup, socket_requests) = match prebuilt.root.as_ref().zip(prebuilt.broker_sockets) {
        Some((root, mut broker_sockets)) => {
            let host_sockets = broker_sockets.open_on_host(&plan.network, &view.sockets)?;
            let workers =
                private_home::workers_home(config.home, &plan).context("cannot make the worker's home")?;
            let mut setup = full::mount_call_folders(
                root,
                &plan,
                broker_setup,
                &view,
                &private,
                tmp.as_deref(),
                workers.as_deref(),
            )?;
            full::connect_broker(
                &mut broker_sockets,
                &plan,
                broker_setup,
                &view,
                host_sockets,
                config.more_roots,
                &mut setup,
            )?;
            full::close_folders_above(&plan, &view)?;
            (setup, broker_sockets.send_to_runner(runner)?)
        }
        None => (reduced::allow_call_folders(config.home, &plan, &view, &private, tmp)?, None),
    };
    let may_stray =
        prebuilt.root.is_some() && matches!(task, Task::Command { .. }) && !plan.without_workspace;
    let neighbours = may_stray.then(|| Neighbours::of(&plan, |folder| view.shows(&plan, folder))).flatten();
    if plan.without_workspace {
        let home = setup.env.iter().find(|(name, _)| *name == "HOME").context("the jail has no home")?;
        (plan.workspace, plan.workdir, plan.repository) = ((&home.1).into(), (&home.1).into(), None);
    }
    // An interrupted call's working folder may be gone, but the workspace must still be checked.
    if let Err(error) = enter_workdir(&mut plan) {
        ensure!(matches!(task, Task::Sweep | Task::Accept(_)), error);
        plan.workdir = plan.workspace.clone();
    }
    let roots = Roots::open(&plan.workspace, plan.repository.as_deref(), config.kind == JailKind::Full)
        .context("cannot open the workspace")?;
    let mut hidden: Vec<Hidden> = guard(&plan, &roots).hidden(&plan.hide, &index_cache)?;
    let secret = hidden.iter().map(|hidden| hidden.path.clone()).collect();
    hidden.retain(|hidden| !is_unhidden(&plan, &hidden.path));
    if prebuilt.root.is_some() {
        full::cover_hidden_files(&plan, &hidden, &mut setup.rules)?;
    }
    let streams = Streams::connect(task, pipes).context("cannot connect the command's streams")?;
    let driver_link = plan.driver.map(|_| driver::connect(runner)).transpose()?;
    let watchdog = Watchdog::new(plan.limits, setup.tmp, prebuilt.cgroup, config.kind)?;
    umask(Mode::from_bits_truncate(plan.umask));

    confine::drop_privileges()?;
    setup.rules.enforce()?;
    prebuilt.no_mounting.apply()?;
    let hidden = hidden.into_iter().map(|hidden| hidden.path).collect();
    Ok(Sealed {
        plan,
        roots,
        _locks: setup.locks.into_iter().chain([lease]).collect(),
        granted: view.granted,
        hidden,
        secret,
        env: setup.env,
        streams,
        watchdog,
        socket_requests,
        driver_link,
        neighbours: neighbours.map(|neighbours| (neighbours, private.home())),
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
    fn run_task(
        self,
        runner: &Channel<FromJail>,
        config: &JailConfig<'_>,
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
            socket_requests,
            driver_link,
            neighbours,
        } = self;
        let is_guarded = task.is_guarded(&plan);
        let children = monitor::watch_children()?;
        let mut wait = |pid, driver, plan: &mut JailPlan| {
            monitor::wait_for_exit(
                EventSources { runner, children: &children, socket_requests: socket_requests.as_ref() },
                pid,
                driver,
                config.kind,
                &mut watchdog,
                &mut plan.known,
            )
        };
        let (end, stop) = match &task {
            Task::Command { choices, .. } => {
                let begin = |(driver, link)| {
                    driver::start(config.helpers, driver, link, &mut streams, secrets, config.kind)
                };
                let driver = plan.driver.zip(driver_link).map(begin).transpose()?;
                match driver.filter(|_| choices.is_empty()) {
                    Some(alone) => wait(alone, None, &mut plan)?,
                    None => match command::spawn(choices, &plan, &env, secrets, streams, config.kind) {
                        Ok(running) => wait(running.pid, driver, &mut plan)?,
                        Err(end) => {
                            descendants::kill_all(config.kind);
                            (*end, None)
                        }
                    },
                }
            }
            Task::File(tool) => {
                let (workspace, owner_home) = (&plan.workspace, &plan.owner_home);
                let paths = FileToolPaths {
                    workspace,
                    owner_home,
                    habitat_home: config.home.path(),
                    hidden: &hidden,
                };
                let running = command::spawn_file_tool(
                    |text| config.helpers.run_file_tool(tool, &paths, secrets, text),
                    streams,
                )?;
                let (end, stop) = wait(running.pid, None, &mut plan)?;
                (running.outcome().map_or(end, End::File), stop)
            }
            Task::Accept(change) => match guard(&plan, &roots).accept(change) {
                Ok(()) => (End::Done, None),
                Err(error) => (End::Failed(format!("{error:#}")), None),
            },
            Task::Explain(path) => {
                let JailConfig { home, kind, system_secrets, .. } = *config;
                let rules = PathRules { plan: &plan, kind, granted: &granted, home, system_secrets };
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
        let warnings =
            neighbours.map_or(Vec::new(), |(neighbours, home)| neighbours.warnings(&plan.owner_home, &home));
        Ok(Outcome { stop, swept, denials, warnings, ..Outcome::of(end) })
    }
}

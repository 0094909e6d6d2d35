//! The steps of pid 1, in order: prebuild, mount, seal, run the task, report.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, bail, ensure};
use habitat_api::JailKind;
use habitat_api::path::tidy;
use habitat_api::secret::Secret;
use habitat_api::tools::{FilePatch, FileWrite};
use habitat_protocol::call::{BrokerSetup, End, FileTool, JailPlan, JailView, Outcome, PathGrant, Task};
use habitat_protocol::channel::{Channel, out_of_turn};
use habitat_protocol::confine::syscalls::RefusalFilter;
use habitat_protocol::confine::{self, FileRules};
use habitat_protocol::guard::{Cover, CoverSource, Secrecy, WorkspaceAccess};
use habitat_protocol::message::{FromJail, SocketReply, ToJail};
use habitat_protocol::mutex::lock;
use nix::sys::signalfd::SignalFd;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Gid, Uid};

use crate::agent::AgentFiles;
use crate::beside::Neighbours;
use crate::broker_sockets::BrokerSockets;
use crate::cgroup::Cgroup;
use crate::command::{self, Streams};
use crate::guard::{self, GuardLink, Mounter, SharedLink};
use crate::helpers::FileToolPaths;
use crate::monitor::EventSources;
use crate::private_home::{self, PrivateHome};
use crate::root::Root;
use crate::settings::Settings;
use crate::view::path_rules::PathRules;
use crate::view::{View, is_confirmed};
use crate::watchdog::Watchdog;
use crate::{JailConfig, denials, descendants, driver, full, monitor, ownership, reduced, syscalls};

/// The parts of the jail that are built before there is a call.
struct Prebuilt {
    root: Option<Root>,
    broker_sockets: Option<BrokerSockets>,
    namespaces: Vec<OwnedFd>,
    no_mounting: RefusalFilter,
    cgroup: Option<Cgroup>,
    children: SignalFd,
    mounter: Option<Mounter>,
}

/// The steps that are left once the runner has all that it needs.
struct Unsealed {
    covers: Vec<Cover>,
    mounter: Option<Mounter>,
    rules: FileRules,
    no_mounting: RefusalFilter,
}

/// A jail whose rights can no longer grow, but for what its mounter covers. Only such a jail starts a command.
struct Sealed(Mounted);

/// A jail that has the call's folders.
struct Mounted {
    plan: JailPlan,
    guard: Option<SharedLink>,
    is_intercepted: bool,
    children: SignalFd,
    /// They mark the private home and its layers as in use.
    _locks: Vec<File>,
    granted: Vec<PathGrant>,
    env: Vec<(&'static str, OsString)>,
    settings: Settings,
    agent: Option<AgentFiles>,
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
    let prebuilt = match prebuild(&mut config, ids) {
        Ok(prebuilt) => prebuilt,
        Err(error) => return fail(error),
    };
    runner.send(FromJail::Ready, &[])?;

    let (plan, task, broker_setup, pipes) = match runner.receive()? {
        (ToJail::Build { jail, task, broker_setup }, pipes) => (*jail, *task, broker_setup, pipes),
        (other, _) => bail!(out_of_turn(&other)),
    };
    let (mut mounted, unsealed) = match mount(runner, prebuilt, &config, plan, &task, &broker_setup, pipes) {
        Ok(mounted) => mounted,
        Err(error) => return fail(error),
    };
    runner.send(FromJail::Mounted, mounted.streams.master.take().as_ref().map(AsFd::as_fd).as_slice())?;
    let sealed = seal(mounted, unsealed);

    let outcome = match runner.receive()?.0 {
        ToJail::Launch { call_id, secrets } => match sealed {
            Ok(sealed) => sealed.run_task(runner, &config, task, call_id, &secrets)?,
            Err(error) => Outcome::of(End::Failed(format!("{error:#}"))),
        },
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
    ownership::answer_as_outside(config.kind)?;
    let children = monitor::watch_children()?;
    let mounter = root.is_some().then(Mounter::start).transpose()?;
    Ok(Prebuilt { root, broker_sockets, namespaces, no_mounting, cgroup, children, mounter })
}

fn mount(
    runner: &Channel<FromJail>,
    prebuilt: Prebuilt,
    config: &JailConfig<'_>,
    mut plan: JailPlan,
    task: &Task,
    broker_setup: &BrokerSetup,
    mut pipes: Vec<OwnedFd>,
) -> anyhow::Result<(Mounted, Unsealed)> {
    let access = match task {
        Task::Explain(_) => WorkspaceAccess::Explains,
        _ if !task.may_change_workspace(&plan) => WorkspaceAccess::Reads,
        _ if config.can_intercept => WorkspaceAccess::Intercepted,
        _ => WorkspaceAccess::Writes,
    };
    let socket = task
        .needs_guard(&plan)
        .then(|| pipes.pop().context("the link to the guard is missing"))
        .transpose()?;
    let mut guard = socket.map(|socket| GuardLink::begin(socket, &plan, access)).transpose()?;
    if matches!(task, Task::DiscardTmp) {
        private_home::discard_tmp(config.home, &plan)?;
        plan.shared_tmp = None;
    }
    let private = PrivateHome::open(config.home, &plan).context("cannot make the private home")?;
    let workspaces = || PrivateHome::list(config.home).into_iter().map(|home| home.workspace).collect();
    let mut settings =
        Settings::load(private.settings_folder(), None, &plan, config.home, config.kind, workspaces)
            .context("cannot copy the owner's settings")?;
    let agent =
        AgentFiles::open(&plan, config.home, workspaces).context("cannot prepare the agent's folder")?;
    let all_settings =
        Vec::from_iter([&settings].into_iter().chain(agent.iter().flat_map(AgentFiles::settings)));
    let view = View::of(&plan, config.home, config.system_secrets, &all_settings)?;
    let covers = guard.as_mut().map(GuardLink::receive_covers).transpose()?.unwrap_or_default();
    // The warden commits the call while the folders are mounted.
    let shown = JailView { granted: view.granted.clone(), ssh_ports: settings.ssh_ports() };
    runner.send(FromJail::Planned(shown), &Vec::from_iter(prebuilt.namespaces.iter().map(AsFd::as_fd)))?;
    let lease = private.lease(&plan.owner_home, &view).context("cannot use the private home")?;
    let tmp = private_home::shared_tmp(config.home, &plan).context("cannot make the conversation's /tmp")?;
    let (mut setup, socket_requests) = match prebuilt.root.as_ref().zip(prebuilt.broker_sockets) {
        Some((root, mut broker_sockets)) => {
            let host_sockets = broker_sockets.open_on_host(&plan.network, &view.sockets)?;
            if broker_setup.has_ssh_agent {
                broker_sockets.open_known_hosts(&plan.owner_home);
            }
            let agents_folders =
                agent.as_ref().map(|agent| agent.mount(root)).transpose()?.unwrap_or_default();
            if guard.is_some() {
                guard::mount_copies(root, config.home, &plan.workspace)
                    .context("cannot mount the guard's copies")?;
            }
            let copies = full::write_settings(root, &plan, broker_setup, &view, &private, &mut settings)
                .context("cannot copy the owner's settings")?;
            let mut setup = full::mount_call_folders(
                root,
                &plan,
                &view,
                &private,
                copies,
                tmp.as_deref(),
                &agents_folders,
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
            agent
                .as_ref()
                .map(|agent| agent.cover_shells(&plan))
                .transpose()
                .context("cannot replace the shells")?;
            full::close_folders_above(&plan, &view)?;
            (setup, broker_sockets.send_to_runner(runner)?)
        }
        None => (reduced::allow_call_folders(config.home, &plan, &view, &private, &mut settings, tmp)?, None),
    };
    let may_stray =
        prebuilt.root.is_some() && matches!(task, Task::Command { .. }) && !plan.without_workspace;
    let neighbours = may_stray.then(|| Neighbours::of(&plan, |folder| view.shows(&plan, folder))).flatten();
    if plan.without_workspace {
        let home = setup.env.iter().find(|(name, _)| *name == "HOME").context("the jail has no home")?;
        (plan.workspace, plan.workdir, plan.repository) = ((&home.1).into(), (&home.1).into(), None);
    }
    if prebuilt.root.is_some() {
        guard::write_ignore_rules(&covers).context("cannot write git's ignore rules")?;
        full::finish_root(&mut setup.rules)?;
    }
    let streams =
        Streams::connect(task, &plan.descriptors, pipes).context("cannot connect the command's streams")?;
    let driver_link = plan.driver.map(|_| driver::connect(runner)).transpose()?;
    let watchdog = Watchdog::new(plan.limits, setup.tmp, prebuilt.cgroup, config.kind)?;
    let unsealed =
        Unsealed { covers, mounter: prebuilt.mounter, rules: setup.rules, no_mounting: prebuilt.no_mounting };
    let mounted = Mounted {
        plan,
        guard: guard.map(|guard| Arc::new(Mutex::new(guard))),
        is_intercepted: access == WorkspaceAccess::Intercepted,
        children: prebuilt.children,
        _locks: setup.locks.into_iter().chain([lease]).collect(),
        granted: view.granted,
        env: setup.env,
        settings,
        agent,
        streams,
        watchdog,
        socket_requests,
        driver_link,
        neighbours: neighbours.map(|neighbours| (neighbours, private.home())),
    };
    Ok((mounted, unsealed))
}

fn seal(
    mut jail: Mounted,
    Unsealed { covers, mounter, rules, no_mounting }: Unsealed,
) -> anyhow::Result<Sealed> {
    jail.guard.as_deref().map(|guard| lock(guard).mount(covers, mounter)).transpose()?;
    // Only now, or the working folder would lie beneath a pinned one, where nothing is covered.
    enter_workdir(&mut jail.plan)?;
    umask(Mode::from_bits_truncate(jail.plan.umask));
    confine::drop_privileges()?;
    rules.enforce()?;
    no_mounting.apply()?;
    jail.agent.as_ref().map(|agent| agent.before_the_start(&jail.plan)).transpose()?;
    jail.guard.clone().filter(|_| jail.is_intercepted).map(guard::intercept).transpose()?;
    Ok(Sealed(jail))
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

/// Whether a file tool must refuse the path. The reduced jail has no copy to give in its place.
fn is_withheld(cover: &Cover, kind: JailKind) -> bool {
    cover.secrecy != Secrecy::None
        && (kind == JailKind::Reduced || !matches!(cover.source, CoverSource::Copy(_)))
}

impl Sealed {
    fn run_task(
        self,
        runner: &Channel<FromJail>,
        config: &JailConfig<'_>,
        task: Task,
        call_id: i64,
        secrets: &[(String, Secret)],
    ) -> anyhow::Result<Outcome> {
        let Mounted {
            plan,
            guard,
            is_intercepted,
            children,
            _locks,
            granted,
            env,
            settings,
            agent,
            mut streams,
            mut watchdog,
            socket_requests,
            driver_link,
            neighbours,
        } = self.0;
        let mut covers = Vec::new();
        let mut guard_socket = None;
        if let Some(mut guard) = guard.as_deref().map(lock) {
            guard.start(runner, call_id)?;
            if let Task::File(
                FileTool::Write(FileWrite { path, .. }) | FileTool::Patch(FilePatch { path, .. }),
            ) = &task
                && !is_intercepted
            {
                guard.claim(&tidy(&plan.workspace.join(path)))?;
            }
            guard_socket = Some(guard.descriptor()?);
            covers.extend(guard.covers.values().filter(|_| !matches!(task, Task::Command { .. })).cloned());
        }
        let mut wait = |pid, driver| {
            let (socket_requests, guard) =
                (socket_requests.as_ref(), guard.as_ref().zip(guard_socket.as_ref()));
            let sources = EventSources { runner, children: &children, socket_requests, guard };
            monitor::wait_for_exit(sources, pid, driver, plan.lingers, config.kind, &mut watchdog)
        };
        let (end, stop) = match &task {
            Task::Command { choices, .. } => {
                let begin = |(driver, link)| {
                    driver::start(config.helpers, driver, link, &mut streams, secrets, config.kind)
                };
                let driver = plan.driver.zip(driver_link).map(begin).transpose()?;
                match driver.filter(|_| choices.is_empty()) {
                    Some(alone) => wait(alone, None)?,
                    None => match command::spawn(choices, &plan, &env, secrets, streams, config.kind) {
                        Ok(running) => wait(running.pid, driver)?,
                        Err(end) => {
                            descendants::kill_all(config.kind);
                            (*end, None)
                        }
                    },
                }
            }
            Task::File(tool) => {
                let (workspace, owner_home) = (&plan.workspace, &plan.owner_home);
                let hidden = covers.iter().filter(|cover| is_withheld(cover, config.kind));
                let hidden = Vec::from_iter(hidden.map(|cover| PathBuf::from(&cover.path)));
                let paths = FileToolPaths {
                    workspace,
                    owner_home,
                    habitat_home: config.home.path(),
                    hidden: &hidden,
                };
                let running = command::spawn_file_tool(
                    |text| config.helpers.run_file_tool(tool, &paths, secrets, text),
                    streams,
                    is_intercepted,
                )?;
                let (end, stop) = wait(running.pid, None)?;
                (running.outcome().map_or(end, End::File), stop)
            }
            Task::Explain(path) => {
                let JailConfig { home, kind, system_secrets, .. } = *config;
                let rules = PathRules { plan: &plan, kind, granted: &granted, home, system_secrets };
                let of_copy = settings.explain(path, |file| rules.has_copy_of(file));
                (End::Explained(of_copy.unwrap_or_else(|| rules.explain(path, &covers))), None)
            }
            Task::DiscardTmp | Task::MaskInput => (End::Done, None),
        };
        let ended =
            guard.filter(|_| task.may_change_workspace(&plan)).map(|guard| lock(&guard).end()).transpose()?;
        let (swept, mut warnings) =
            ended.map_or((None, Vec::new()), |(swept, warnings)| (Some(swept), warnings));
        let denials = match (&task, &end) {
            (Task::Command { choices, .. }, End::NoProgram(_) | End::Exited(127)) => {
                denials::of_linked_programs(&plan, choices.first().map_or(&[], Vec::as_slice))
            }
            _ => Vec::new(),
        };
        warnings.extend(
            neighbours
                .into_iter()
                .flat_map(|(neighbours, home)| neighbours.warnings(&plan.owner_home, &home)),
        );
        if matches!(task, Task::Command { .. }) {
            warnings.extend(settings.warnings(|path| is_confirmed(&plan, path)));
            warnings.extend(agent.iter().flat_map(|agent| agent.after_the_end(&plan)));
        }
        Ok(Outcome { stop, swept, denials, warnings, ..Outcome::of(end) })
    }
}

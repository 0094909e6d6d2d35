//! Every check before a launch. A call has been authenticated, and has its scope and its rate checked, when it gets
//! here. It then passes three steps in this order:
//!
//! 1. [`permit`] checks that the caller may do this kind of thing at all, before anything is looked up for it.
//! 2. The warden plans the call. [`crate::jail::plan_jail`] takes the jail from the owner's settings, and
//!    [`crate::secrets`] says which vault items the call gets and which of those need approval.
//! 3. [`decide`] checks the finished plan. Nothing else can make an [`Authorized`], and a launch needs one.

#[cfg(test)]
mod tests;

use std::ops::Deref;

use habitat_api::tools::is_offered_over_mcp;
use habitat_api::{AskedItem, Code, Fault, JobSubmit, Run, Scope};
use habitat_protocol::call::{JailPlan, Task};

use crate::faults::blocked;
use crate::machine::Machine;
use crate::principal::Principal;
use crate::profiles::{Profile, Profiles, WorkerKind};
use crate::request::PlannedCall;
use crate::secrets::{Secrets, Typing};
use crate::tool_mask::{ToolMask, check_presets, presets_of};
use crate::{destructive, jail, network};

/// The tool that a profile must allow for `anima run` and for a job's command.
pub const COMMAND_TOOL: &str = "terminal_run";

/// What a caller wants to do.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// Call one of Habitat's tools, or a hosted server's.
    Tool { name: &'a str, mask: ToolMask<'a> },
    /// `anima run`, `anima agent`, or a command of an agent program.
    Run(&'a Run),
    /// Start an attempt of a job.
    Job(&'a JobSubmit),
    /// Start a hosted server to list its tools, whose names have this prefix.
    ListServerTools { prefix: &'a str, mask: ToolMask<'a> },
    /// Start a hosted server for `anima mcp check`.
    CheckServer,
}

/// Shows that [`permit`] has passed.
pub struct Permit(());

pub enum Decision<T> {
    Allow(Authorized<T>),
    Ask(ItemQuestion),
    Refuse(Fault),
}

/// A plan that has passed every check. It can be read, but not changed or copied.
pub struct Authorized<T>(T);

/// The vault items that the owner must approve first.
pub struct ItemQuestion {
    pub items: Vec<AskedItem>,
    /// Names them for the caller, who may not learn every title.
    pub names: String,
}

/// What can be authorized: a launch, or a secret for a browser that is already running.
pub trait Planned {
    fn secrets(&self) -> &Secrets;

    /// Refuses what no approval could allow.
    fn check(&mut self, machine: &Machine) -> Result<(), Fault>;
}

/// `profile` is the one that [`Principal::profile`] has given.
pub fn permit(
    who: &Principal,
    profiles: &Profiles,
    profile: &Profile,
    action: Action<'_>,
) -> Result<Permit, Fault> {
    match action {
        Action::Tool { name, mask } => {
            // All agents on stdio share one name, so none could be told from the maker of a vault item.
            let is_offered = who.connection().is_none() || is_offered_over_mcp(name);
            if !(is_offered && profile.allows_tool(name) && mask.allows(profiles, name)) {
                return Err(blocked(&format!("this caller may not use {name}")));
            }
        }
        Action::Run(run) => permit_run(who, profile, run)?,
        Action::Job(request) => permit_job(who, profiles, profile, request)?,
        Action::ListServerTools { prefix, mask } => {
            if !(profile.may_allow_tools_of(prefix) && mask.may_allow_tools_of(profiles, prefix)) {
                return Err(blocked(&format!("this caller may not use {prefix}*")));
            }
        }
        Action::CheckServer => who.require(Some(Scope::Admin))?,
    }
    Ok(Permit(()))
}

/// `approved` has the ids of the items that the owner has approved for this call.
pub fn decide<T: Planned>(_: Permit, mut planned: T, approved: &[i64], machine: &Machine) -> Decision<T> {
    // First, so that the owner is never asked about what would be refused anyway.
    if let Err(fault) = planned.check(machine) {
        return Decision::Refuse(fault);
    }
    let Secrets { unapproved, unlisted, .. } = planned.secrets();
    let items = Vec::from_iter(unapproved.iter().filter(|item| !approved.contains(&item.id)).cloned());
    if items.is_empty() {
        return Decision::Allow(Authorized(planned));
    }
    let name = |item: &AskedItem| match unlisted.contains(&item.id) {
        true => format!("item {}", item.id),
        false => format!("{:?}", item.title),
    };
    Decision::Ask(ItemQuestion { names: Vec::from_iter(items.iter().map(name)).join(", "), items })
}

impl Planned for PlannedCall {
    fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    fn check(&mut self, machine: &Machine) -> Result<(), Fault> {
        let Self { request, jail, secrets } = self;
        jail::check_folders(&jail.workspace, &jail.workdir, &jail.owner_home, machine)?;
        refuse_destructive_command(&request.task, jail, machine)?;
        network::complete(&mut jail.network, &request.task, secrets, machine)
    }
}

impl Planned for Typing {
    fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    fn check(&mut self, machine: &Machine) -> Result<(), Fault> {
        machine.require_full_jail("the browser")
    }
}

impl<T> Authorized<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Authorized<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

fn permit_run(who: &Principal, profile: &Profile, run: &Run) -> Result<(), Fault> {
    if !profile.allows_tool(COMMAND_TOOL) {
        return Err(blocked(&format!("the profile {:?} does not allow {COMMAND_TOOL}", profile.name)));
    }
    match widening_flag(run).filter(|_| !who.is_owner()) {
        Some(flag) => Err(blocked(&format!(
            "a token cannot widen its jail with {flag}; the owner can, with `anima allow` or a profile"
        ))),
        None => Ok(()),
    }
}

fn permit_job(
    who: &Principal,
    profiles: &Profiles,
    profile: &Profile,
    request: &JobSubmit,
) -> Result<(), Fault> {
    let worker = profile.worker_for(request);
    if worker != profile.worker.kind && !who.speaks_for_the_owner() {
        return Err(
            Code::ScopeForbidden.because("only the owner can set `chat`; use a profile with `worker: chat`")
        );
    }
    let mask = ToolMask { presets: presets_of(request), is_for_job_agent: false };
    check_presets(profiles, mask.presets)?;
    // Chat runs no program. Each of its tool calls is checked by itself.
    if worker != WorkerKind::Chat
        && !(profile.allows_tool(COMMAND_TOOL) && mask.allows(profiles, COMMAND_TOOL))
    {
        return Err(blocked(&format!("a job needs {COMMAND_TOOL}, which this caller may not use")));
    }
    match worker {
        WorkerKind::Chat | WorkerKind::Acp(_) => who.require(Some(Scope::Tools)),
        WorkerKind::Command | WorkerKind::Program(_) => Ok(()),
    }
}

fn widening_flag(run: &Run) -> Option<&'static str> {
    // Without `..`, so that a new field must be judged here.
    let Run {
        read,
        write,
        allow_hosts,
        host_ports,
        host_sockets,
        publish,
        env,
        devices,
        agent: _,
        descriptors: _,
        argv: _,
        workdir: _,
        profile: _,
        secrets: _,
        timeout_ms: _,
        stream_setup: _,
    } = run;
    let flags = [
        ("--read", read.len()),
        ("--write", write.len()),
        ("--allow-host", allow_hosts.len()),
        ("--host-port", host_ports.len()),
        ("--host-socket", host_sockets.len()),
        ("--publish", publish.len()),
        ("--env", env.len()),
        ("--device", devices.len()),
    ];
    flags.into_iter().find_map(|(flag, count)| (count > 0).then_some(flag))
}

fn refuse_destructive_command(task: &Task, jail: &JailPlan, machine: &Machine) -> Result<(), Fault> {
    let Task::Command { choices, .. } = task else { return Ok(()) };
    let argv =
        Vec::from_iter(choices.first().into_iter().flatten().map(|word| word.to_string_lossy().into_owned()));
    let places = destructive::Places {
        owner_home: &jail.owner_home,
        habitat_home: machine.home.path(),
        workdir: &jail.workdir,
    };
    destructive::check(&argv, &places).map_err(|reason| Code::Conflict.because(reason))
}

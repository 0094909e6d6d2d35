//! What a call's jail is made of. Only the owner's settings count here, never a tool's arguments.

use std::path::{Component, Path, PathBuf};

use habitat_api::env_name::check_env_name;
use habitat_api::inherited::is_inherited;
use habitat_api::network::{Endpoint, FOR_DOWNLOADS, HostRule};
use habitat_api::path::tidy;
use habitat_api::{Access, Code, Fault, Grant, Run, Terminal};
use habitat_protocol::call::{JailPlan, PathGrant};
use habitat_protocol::home::{check_workspace, is_kernel_folder};

use crate::faults::blocked;
use crate::machine::Machine;
use crate::principal::Principal;
use crate::profiles::Profile;

const GRANTED: &str = "`anima allow` granted it";
const NPM_AUDIT: [&str; 2] = ["*/-/npm/v1/security/advisories/bulk", "*/-/npm/v1/security/audits/quick"];

/// Pagers, editors and prompts would wait for ever for someone who is not there.
const UNATTENDED: [(&str, &str); 8] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    // Git then takes the message that it has prepared, and stops if there is none.
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// Who, if anyone, sits in front of a command.
#[derive(Clone, Copy)]
pub enum Audience {
    Program { has_terminal: bool },
    Owner(Option<Terminal>),
}

/// The caller's workspace, and the absolute working folder. `workdir` is absolute, or relative to the workspace.
fn folders<'a>(
    who: &'a Principal,
    workdir: Option<&Path>,
    machine: &Machine,
) -> Result<(&'a Path, PathBuf), Fault> {
    let workspace = who.workspace()?;
    let workdir = tidy(&workspace.join(workdir.unwrap_or(workspace)));
    check_folders(workspace, &workdir, &who.context.owner_home, machine).map(|()| (workspace, workdir))
}

pub(crate) fn check_folders(
    workspace: &Path,
    workdir: &Path,
    owner_home: &Path,
    machine: &Machine,
) -> Result<(), Fault> {
    check_workspace(workspace, owner_home, &machine.home).map_err(|problem| blocked(&problem))?;
    if !workdir.starts_with(workspace) {
        let (workdir, workspace) = (workdir.to_string_lossy(), workspace.display());
        return Err(blocked(&format!(
            "the working folder {workdir:.500} is outside the workspace {workspace}"
        )));
    }
    Ok(())
}

/// `grants` are the workspace's lasting grants.
pub fn plan_jail(
    who: &Principal,
    profile: &Profile,
    workdir: Option<&Path>,
    grants: &[Grant],
    machine: &Machine,
) -> Result<JailPlan, Fault> {
    let (context, (workspace, workdir)) = (&who.context, folders(who, workdir, machine)?);
    let grant = |path, access, rule: &str| PathGrant { path, access, rule: rule.to_owned() };
    let lasting =
        grants.iter().filter_map(Grant::path).map(|(path, access)| grant(path.to_owned(), access, GRANTED));
    let mut network = profile.network(&context.owner_home);
    network.asks_about_pushes = !who.is_owner();
    for grant in grants {
        match grant {
            Grant::Host(host) => network.rules.push(HostRule::granted(host.clone(), GRANTED)),
            Grant::Download(host) => network.rules.extend(download_rules(host)),
            Grant::Address(pinned) => network.pinned.push(pinned.clone()),
            Grant::Read(_) | Grant::Write(_) | Grant::Item(_) | Grant::Attach(_) => {}
        }
    }
    let is_passed = |(name, _): &&(String, String)| is_inherited(name) || profile.pass_env.contains(name);
    let roots = context
        .read_roots
        .iter()
        .map(|root| grant(root.clone(), Access::Read, "FREEANIMA_READ_SAFE_ROOT names it"));
    let mut jail = JailPlan {
        owner_home: context.owner_home.clone(),
        workspace: workspace.to_owned(),
        repository: context.repository.clone(),
        workdir,
        profile: profile.name.clone(),
        shared_tmp: None,
        profile_grants: profile.grants(&context.owner_home),
        owner_grants: lasting.chain(roots).collect(),
        hide: profile.hide.clone(),
        env: context.env.iter().filter(is_passed).cloned().collect(),
        command_env: Vec::new(),
        devices: profile.devices.clone(),
        descriptors: Vec::new(),
        umask: context.umask,
        conditions: None,
        limits: profile.limits,
        network,
        worker: None,
        called_by: who.session.as_ref().map(|session| session.worker),
        lingers: false,
        driver: None,
        without_workspace: false,
        has_checkpoints: profile.has_checkpoints,
    };
    if let Some(session) = &who.session {
        // The program's own jail carries the ports, on the loopback that its calls share.
        apply_run_flags(&mut jail, &Run { publish: Vec::new(), ..session.flags.clone() }, machine)?;
        jail.command_env.clone_from(&session.flags.env);
    }
    Ok(jail)
}

fn download_rules(host: &Endpoint) -> [HostRule; 2] {
    let rule = HostRule::granted(host.clone(), FOR_DOWNLOADS);
    let list = |words: &[&str]| Some(Vec::from_iter(words.iter().map(|word| (*word).to_owned())));
    // `npm install` asks for advisories with a POST.
    let advisories = HostRule { methods: list(&["POST"]), paths: list(&NPM_AUDIT), ..rule.clone() };
    [HostRule { methods: list(&["GET", "HEAD"]), ..rule }, advisories]
}

/// Adds the variables that follow the caller's own. Later ones win.
pub fn complete_env(
    jail: &mut JailPlan,
    profile: &Profile,
    audience: Audience,
    usernames: &[(String, String)],
) {
    let (is_attended, term) = match audience {
        Audience::Owner(Some(terminal)) => (terminal.input && terminal.output, None),
        Audience::Program { has_terminal: true } => (false, Some(("TERM", "xterm-256color"))),
        _ => (false, Some(("TERM", "dumb"))),
    };
    let own = UNATTENDED.into_iter().filter(|_| !is_attended).chain(term);
    jail.env.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
    jail.env.extend(profile.env.iter().chain(usernames).cloned());
}

/// Adds what the flags of `anima run` open, after [`complete_env`]. [`crate::decision::permit`] lets only the owner
/// give them.
pub fn apply_run_flags(jail: &mut JailPlan, run: &Run, machine: &Machine) -> Result<(), Fault> {
    for (paths, access) in [(&run.read, Access::Read), (&run.write, Access::Write)] {
        for path in paths {
            check_path_grant(path, access, &jail.owner_home, machine)?;
            jail.owner_grants.push(PathGrant {
                path: path.clone(),
                access,
                rule: format!("--{access} names it"),
            });
        }
    }
    for (name, _) in &run.env {
        check_env_name(name).map_err(|problem| Code::InvalidRequest.because(format!("--env: {problem}")))?;
    }
    jail.env.extend_from_slice(&run.env);
    jail.devices.extend_from_slice(&run.devices);
    jail.descriptors.clone_from(&run.descriptors);
    let network = &mut jail.network;
    network
        .rules
        .extend(run.allow_hosts.iter().map(|host| HostRule::whole(host.clone(), "--allow-host names it")));
    network.host_ports.extend(&run.host_ports);
    network.host_sockets.extend_from_slice(&run.host_sockets);
    network.must_publish.extend(run.publish.iter().map(|published| published.host));
    network.publish.extend(&run.publish);
    Ok(())
}

/// The jail refuses these paths too. Checking here tells the owner at once.
pub fn check_path_grant(
    path: &Path,
    access: Access,
    owner_home: &Path,
    machine: &Machine,
) -> Result<(), Fault> {
    let home = &machine.home;
    let problem = if !is_plain_absolute(path) {
        "it is not an absolute path"
    } else if path.starts_with(home.path()) {
        "it is in Habitat's home"
    } else if path.parent().is_none() || is_kernel_folder(path) {
        "the jail has its own root, /dev, /proc and /sys"
    } else if access == Access::Write && check_workspace(path, owner_home, home).is_err() {
        "it contains your home folder or Habitat's; name a narrower folder"
    } else {
        return Ok(());
    };
    Err(Code::InvalidRequest.because(format!("{} cannot be granted: {problem}", path.display())))
}

pub fn is_plain_absolute(path: &Path) -> bool {
    path.is_absolute() && path.components().all(|part| part != Component::ParentDir)
}

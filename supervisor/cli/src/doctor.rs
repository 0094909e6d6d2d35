//! `anima doctor`: what this machine supports, and whether the home is in order.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use habitat_protocol::api::{GetStatus, ListTokens};
use habitat_protocol::home::{Home, make_private_folder};
use habitat_protocol::message::SettingsFile;
use habitat_protocol::sys::landlock_abi;
use habitat_warden::Profiles;
use serde::Serialize;

use crate::config::Warning;
use crate::session::Session;
use crate::surroundings::Surroundings;
use crate::{config, print};

const WHAT_IS_CONFINED: &str = "\
Habitat confines only what runs through it. An agent that still has its own shell runs as you, and can read the
machine key. `anima mcp install claude --enforce` (or codex, cursor) switches that shell off, and
`anima agent claude` (or codex) puts the whole agent in a jail.";

#[derive(clap::Args)]
pub struct Arguments {
    /// Close Habitat's home and the machine key to other users
    #[arg(long)]
    fix: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    state: State,
    detail: String,
    fix: Option<String>,
}

impl Check {
    fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, state: State::Ok, detail: detail.into(), fix: None }
    }

    fn bad(name: &'static str, state: State, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { name, state, detail: detail.into(), fix: Some(fix.into()) }
    }
}

pub async fn run(here: &Surroundings, arguments: Arguments, json: bool) -> anyhow::Result<ExitCode> {
    let (home, config) = (&here.home, config::load(&here.home));
    let warnings = config.iter().flat_map(|config| &config.warnings);
    let warnings: Vec<_> = warnings
        .map(|Warning { problem, fix }| Check::bad("database", State::Warning, *problem, *fix))
        .collect();
    let mut checks = vec![
        landlock(),
        jail(home, config.as_ref().is_ok_and(|config| config.require_full_jail)),
        privacy("home", home.path(), 0o700, State::Warning, arguments.fix),
        privacy("machine key", &home.machine_key(), 0o600, State::Failed, arguments.fix),
        settings("config.yaml", config.map(drop)),
        settings("profiles", profiles(home)),
    ];
    checks.extend(warnings);
    checks.push(service(here).await);
    checks.extend(store(here).await);
    if json {
        print::json(&checks)?;
    } else {
        print::table(checks.iter().flat_map(|check| {
            let state = ["ok", "warning", "FAILED"][check.state as usize].to_owned();
            let fix = check.fix.iter().map(|fix| [String::new(), String::new(), format!("fix: {fix}")]);
            [[state, check.name.to_owned(), check.detail.clone()]].into_iter().chain(fix)
        }))?;
        print::line(format_args!("\n{WHAT_IS_CONFINED}"))?;
    }
    Ok(if checks.iter().any(|check| check.state == State::Failed) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn landlock() -> Check {
    match landlock_abi() {
        Some(abi @ 2..) => Check::ok("landlock", format!("version {abi}")),
        _ => {
            let fix = "use Linux 5.19 or later, with `landlock` in the kernel's `lsm=` list";
            Check::bad("landlock", State::Failed, "missing or too old, so nothing can run", fix)
        }
    }
}

fn jail(home: &Home, is_required: bool) -> Check {
    let probe = make_private_folder(&home.jail_stage())
        .map_err(Into::into)
        .and_then(|()| habitat_tool_runner::full_jail_works(home));
    let Err(error) = probe else { return Check::ok("jail", "full: namespaces, Landlock and seccomp") };
    let is_set = |setting: &str, to| {
        fs::read_to_string(Path::new("/proc/sys").join(setting)).is_ok_and(|value| value.trim() == to)
    };
    let fix = if is_set("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "give this program an AppArmor profile that allows `userns`; docs/jail.md has one"
    } else if is_set("user/max_user_namespaces", "0") {
        "as root, run `sysctl user.max_user_namespaces=15000`"
    } else if is_set("kernel/unprivileged_userns_clone", "0") {
        "as root, run `sysctl kernel.unprivileged_userns_clone=1`"
    } else {
        "allow user namespaces; in a container, also mounting /proc"
    };
    let (state, outcome) = match is_required {
        true => (State::Failed, "none, since config.yaml requires the full one"),
        false => (State::Warning, "reduced: no sockets, and nothing hidden in the workspace"),
    };
    Check::bad(
        "jail",
        state,
        format!("{outcome} ({error:#})"),
        format!("{fix}, then run `anima service stop`"),
    )
}

fn privacy(name: &'static str, path: &Path, wanted: u32, state: State, fix: bool) -> Check {
    let shown = path.display();
    match fs::metadata(path).map(|metadata| metadata.permissions().mode() & 0o777) {
        Err(error) if error.kind() == ErrorKind::NotFound => Check::ok(name, "made at the first start"),
        Err(error) => {
            Check::bad(name, State::Failed, format!("{shown}: {error}"), "give it back to this account")
        }
        Ok(mode) if mode & 0o077 == 0 => Check::ok(name, shown.to_string()),
        Ok(mode) if fix && fs::set_permissions(path, Permissions::from_mode(wanted)).is_ok() => {
            Check::ok(name, format!("{shown} had mode {mode:o}, and now has {wanted:o}"))
        }
        Ok(mode) => Check::bad(
            name,
            state,
            format!("{shown} has mode {mode:o}, open to others"),
            "run `anima doctor --fix`",
        ),
    }
}

fn profiles(home: &Home) -> anyhow::Result<()> {
    let read = |file: SettingsFile| match fs::read(home.path().join(file.name())) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).map_err(|error| anyhow::anyhow!("cannot read {}: {error}", file.name())),
    };
    let (profiles, masks) = (read(SettingsFile::Profiles)?, read(SettingsFile::Masks)?);
    Profiles::parse(profiles.as_deref(), masks.as_deref()).map(drop).map_err(anyhow::Error::msg)
}

fn settings(name: &'static str, read: anyhow::Result<()>) -> Check {
    match read {
        Ok(()) => Check::ok(name, "no mistake"),
        Err(error) => Check::bad(
            name,
            State::Failed,
            format!("{error:#}"),
            "correct the file; docs/profiles.md has the keys",
        ),
    }
}

async fn service(here: &Surroundings) -> Check {
    let status = async {
        let Some(session) = Session::if_running(here).await? else { return anyhow::Ok(None) };
        session.ask(GetStatus {}).await.map(Some)
    };
    match status.await {
        Ok(None) => Check::ok("service", "not running; it starts when a command needs it"),
        Ok(Some(status)) => {
            let (jail, limits) = (
                status.jail.as_deref().unwrap_or("no"),
                if status.has_cgroups { "cgroups" } else { "a watchdog" },
            );
            Check::ok(
                "service",
                format!("running as {}, with the {jail} jail and limits by {limits}", status.pid),
            )
        }
        Err(error) => {
            Check::bad("service", State::Failed, format!("{error:#}"), "run `anima service restart`")
        }
    }
}

/// Only a running service has a store to ask.
async fn store(here: &Surroundings) -> Option<Check> {
    let session = Session::if_running(here).await.ok()??;
    Some(match session.ask(ListTokens { id: None, limit: Some(1), after: None }).await {
        Ok(_) => Check::ok("store", "answers"),
        Err(error) => Check::bad("store", State::Failed, format!("{error:#}"), "see docs/storage.md"),
    })
}

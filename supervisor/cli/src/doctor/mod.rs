//! `anima doctor`: what this machine supports, and whether the home is in order.

mod apparmor;
mod checklist;
mod injected;
mod storage;

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use habitat_api::GetStatus;
use habitat_protocol::home::{Home, make_private_folder};
use habitat_protocol::sys::landlock_abi;
use serde::Serialize;

use crate::config::{WRITTEN_PASSWORD, Warning};
use crate::environment::Environment;
use crate::session::Session;
use crate::{config, print};

const WHAT_IS_CONFINED: &str = "\
Habitat confines only what runs through it. An agent that still has its own shell runs as you, and can read the
machine key. `anima mcp install claude --enforce` (or codex, cursor) switches that shell off, and
`anima agent claude` (or codex) puts the whole agent in a jail. With `sudo anima service install --system` the key
is out of your account's reach.";
const WHAT_THE_SYSTEM_CONFINES: &str = "\
Habitat confines only what runs through it. An agent that still has its own shell has the owner's files, but not the
machine key, unless that account can become root without a password.";

#[derive(clap::Args)]
pub struct Arguments {
    /// Close Habitat's home and the machine key to other users; as root, also install the AppArmor profile
    #[arg(long)]
    fix: bool,
    /// Note that you have read the enabled MCP servers and ACP agents, as they are now
    #[arg(long)]
    reviewed: bool,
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

pub async fn run(here: &Environment, arguments: Arguments, json: bool) -> anyhow::Result<ExitCode> {
    let (home, fix, is_system) = (&here.home, arguments.fix, here.system_owner.is_some());
    // The system service's accounts can traverse its home, so each file there is protected only by its own
    // mode.
    let mut private =
        vec![privacy("home", home.path(), if is_system { 0o711 } else { 0o700 }, State::Warning, fix)];
    let exposed = [home.config(), home.variables()].into_iter().filter(|file| is_system && file.exists());
    private.extend(exposed.map(|file| privacy("settings", &file, 0o600, State::Warning, fix)));

    let config = config::load(home);
    let mut checks = vec![landlock()];
    checks.extend(apparmor::checks(here, fix));
    // A jail made by root says nothing about the jails that the owner can make.
    checks.extend(
        (!is_system).then(|| jail(home, config.as_ref().is_ok_and(|config| config.require_full_jail))),
    );
    checks.extend(private);
    checks.extend([
        settings("config.yaml", config.as_ref().err()),
        settings("profiles", crate::profile_files::read(home).as_ref().err()),
    ]);
    if let Ok(config) = &config {
        let warnings = config.warnings.iter().filter(|warning| **warning != WRITTEN_PASSWORD);
        checks.extend(
            warnings.map(|Warning { problem, fix }| Check::bad("database", State::Warning, *problem, *fix)),
        );
        checks.push(checklist::secrets(config));
        checks.extend(checklist::listener(config));
    }
    checks.push(service(here).await);
    checks.extend(storage::checks(here, config.as_ref().ok(), fix).await);
    checks.extend(checklist::stored(here, arguments.reviewed).await);
    checks.extend(injected::checks(here).await);
    checks.extend([checklist::backup(home), checklist::git(here)]);
    checks.extend(checklist::secret_files(here).await);
    if json {
        print::json(&checks)?;
    } else {
        print::table(checks.iter().flat_map(|check| {
            let state = ["ok", "warning", "FAILED"][check.state as usize].to_owned();
            let fix = check.fix.iter().map(|fix| [String::new(), String::new(), format!("fix: {fix}")]);
            [[state, check.name.to_owned(), check.detail.clone()]].into_iter().chain(fix)
        }))?;
        print::line(format_args!(
            "\n{}",
            if is_system { WHAT_THE_SYSTEM_CONFINES } else { WHAT_IS_CONFINED }
        ))?;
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
    let fix = if apparmor::restricts_namespaces() {
        "give this program the AppArmor profile, as above"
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

fn is_set(setting: &str, to: &str) -> bool {
    fs::read_to_string(Path::new("/proc/sys").join(setting)).is_ok_and(|value| value.trim() == to)
}

fn privacy(name: &'static str, path: &Path, wanted: u32, state: State, fix: bool) -> Check {
    let shown = path.display();
    match fs::metadata(path).map(|metadata| metadata.permissions().mode() & 0o777) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Check::ok(name, "no file; the first start makes one")
        }
        Err(error) => {
            Check::bad(name, State::Failed, format!("{shown}: {error}"), "give it back to this account")
        }
        Ok(mode) if mode & 0o077 & !wanted == 0 => Check::ok(name, shown.to_string()),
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

fn settings(name: &'static str, mistake: Option<&anyhow::Error>) -> Check {
    match mistake {
        None => Check::ok(name, "no mistake"),
        Some(error) => Check::bad(
            name,
            State::Failed,
            format!("{error:#}"),
            "correct the file; docs/profiles.md has the keys",
        ),
    }
}

async fn service(here: &Environment) -> Check {
    let status = async {
        let Some(session) = Session::if_running(here).await? else { return anyhow::Ok(None) };
        session.ask(GetStatus {}).await.map(Some)
    };
    match status.await {
        Ok(None) if here.system_owner.is_some() => {
            Check::bad("service", State::Warning, "not running", "run `anima service start`")
        }
        Ok(Some(status)) if here.system_owner.is_some() && status.jail.as_deref() != Some("full") => {
            let detail = format!(
                "running as {}, with {} jail",
                status.pid,
                status.jail.map_or("no", |_| "the reduced")
            );
            Check::bad(
                "service",
                State::Warning,
                detail,
                "allow the owner user namespaces; `journalctl -u anima` says what failed",
            )
        }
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

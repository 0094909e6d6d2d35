//! The systemd unit that runs a home's service, and what systemd hands the service.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs, thread};

use anyhow::{Context, bail, ensure};
use habitat_protocol::boot::Manager;
use habitat_protocol::home::Home;

use crate::{print, system};

pub const NAME: &str = "anima.service";
const JOURNAL_ATTEMPTS: usize = 15;
const JOURNAL_PAUSE: Duration = Duration::from_millis(200);
/// Used instead of the caller's `PATH`, which may include a folder that a jail can write.
const TRUSTED_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin:/run/current-system/sw/bin";
const KEY_CREDENTIAL: &str = "anima-machine-key";

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    User,
    System,
}

impl Unit {
    /// The unit installed for `home`, if its systemd runs. A user's systemd does not run while that user has no
    /// login.
    pub fn of(home: &Home) -> anyhow::Result<Option<Self>> {
        if system::owner_of(home)?.is_some() {
            return Ok(Some(Self::System));
        }
        Ok((is_users_unit_for(home) && Self::User.has_manager()).then_some(Self::User))
    }

    pub fn has_manager(self) -> bool {
        match self {
            Self::User => runtime_folder().join("systemd/private").exists(),
            Self::System => Path::new("/run/systemd/system").is_dir(),
        }
    }

    /// Where an administrator's units go.
    pub fn folder(self) -> anyhow::Result<PathBuf> {
        Ok(match self {
            Self::User => env::home_dir().context("HOME is not set")?.join(".config/systemd/user"),
            Self::System => "/etc/systemd/system".into(),
        })
    }

    /// Starts the unit and waits until the service is ready. A failure includes the service's own error.
    pub fn start(self, verb: &str) -> anyhow::Result<()> {
        let since = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64();
        // Earlier failures would count toward the start limit. This fails harmlessly if the unit is not loaded.
        let _nothing_to_reset = self.systemctl(&["reset-failed", NAME]);
        self.systemctl(&[verb, NAME]).inspect_err(|_| {
            // The journal may be behind.
            let reason = (0..JOURNAL_ATTEMPTS).find_map(|_| {
                thread::sleep(JOURNAL_PAUSE);
                self.last_error(since)
            });
            reason.into_iter().for_each(print::notice);
        })
    }

    /// Finds the last error in the journal. It does not filter by unit, which the journal may not know for a
    /// process that has ended.
    fn last_error(self, since: f64) -> Option<String> {
        let mut journal = self.command("journalctl");
        journal.args(["--identifier=anima", "--output=json", "--quiet", &format!("--since=@{since:.6}")]);
        String::from_utf8_lossy(&journal.output().ok()?.stdout).lines().rev().find_map(|line| {
            let entry: serde_json::Value = serde_json::from_str(line).ok()?;
            let message = entry["MESSAGE"].as_str()?;
            // Errors from before logging starts, such as those in config.yaml, have a prefix and no priority.
            message
                .strip_prefix("anima: ")
                .or((entry["PRIORITY"] == "3").then_some(message))
                .map(str::to_owned)
        })
    }

    pub fn systemctl(self, arguments: &[&str]) -> anyhow::Result<()> {
        succeed(self.command("systemctl").args(arguments))
    }

    fn command(self, program: &str) -> Command {
        let mut command = system_program(program);
        command.arg(format!("--{self}")).env("XDG_RUNTIME_DIR", runtime_folder());
        command
    }
}

pub fn system_program(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env_clear().env("PATH", TRUSTED_PATH).stdin(Stdio::null());
    command
}

pub fn succeed(command: &mut Command) -> anyhow::Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        Vec::from_iter(said.split_whitespace()).join(" ")
    );
    Ok(())
}

/// The drop-in that ties a user's unit to one home: its path, and its text.
pub fn home_setting(home: &Home) -> anyhow::Result<(PathBuf, String)> {
    let setting = format!("FREEANIMA_HOME={}", quotable(home.path())?);
    let text = format!("# Written by `anima service install`.\n[Service]\nEnvironment=\"{setting}\"\n");
    Ok((Unit::User.folder()?.join(format!("{NAME}.d/home.conf")), text))
}

pub fn is_users_unit_for(home: &Home) -> bool {
    home_setting(home).is_ok_and(|(path, text)| fs::read_to_string(path).is_ok_and(|found| found == text))
}

/// Checks that a path needs no escaping between double quotes, in a unit or an AppArmor profile.
pub fn quotable(path: &Path) -> anyhow::Result<&str> {
    let is_plain = |letter: char| letter.is_alphanumeric() || " /._-+@=:".contains(letter);
    match path.to_str() {
        Some(text) if text.chars().all(is_plain) => Ok(text),
        _ => bail!(
            "{} cannot be named in a system's settings; use a path of letters, digits, spaces and ._-+@=:",
            path.display()
        ),
    }
}

/// Whether the service gets the machine key from systemd, and so has no file for it.
pub fn has_key_credential(home: &Home) -> bool {
    let sets_it = |line: &str| !line.trim_start().starts_with(['#', ';']) && line.contains(KEY_CREDENTIAL);
    let in_the_unit = |unit: Unit| {
        let text = unit.command("systemctl").args(["cat", NAME]).output();
        text.is_ok_and(|text| String::from_utf8_lossy(&text.stdout).lines().any(sets_it))
    };
    manager().machine_key.is_some() || Unit::of(home).ok().flatten().is_some_and(in_the_unit)
}

/// What systemd has put in this process's environment.
pub fn manager() -> Manager {
    let number = |name| env::var(name).ok()?.parse::<u64>().ok();
    let is_watched = number("WATCHDOG_PID").is_none_or(|pid| pid == u64::from(std::process::id()));
    let key = env::var_os("CREDENTIALS_DIRECTORY").map(|folder| Path::new(&folder).join(KEY_CREDENTIAL));
    Manager {
        socket: env::var("NOTIFY_SOCKET").ok().filter(|name| name.starts_with(['/', '@'])),
        watchdog: number("WATCHDOG_USEC").filter(|time| is_watched && *time > 0).map(Duration::from_micros),
        machine_key: key.filter(|path| path.exists()),
    }
}

fn runtime_folder() -> PathBuf {
    format!("/run/user/{}", nix::unistd::geteuid()).into()
}

//! `anima service`.

pub mod install;
mod last_start;

use std::net::{IpAddr, Ipv4Addr};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, ensure};
use habitat_api::{GetStatus, Retire, Status};
use habitat_protocol::home::Home;
use habitat_supervisor::running_pid;
use nix::errno::Errno;
use nix::sys::signal::{SIGTERM, kill};
use nix::unistd::Pid;
use serde_json::json;
use tokio::time::sleep;

use crate::environment::Environment;
use crate::session::{self, RETRY, SERVICE_TIMEOUT, Session};
use crate::staged_restore::recover_interrupted_restore;
use crate::unit::{self, Unit};
use crate::{config, print};

/// The exit status that `systemctl status` uses for a stopped service.
const NOT_RUNNING: u8 = 3;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start it with an HTTP listener, and return once it is ready
    Start(Start),
    /// Stop it, after giving running calls ten seconds
    Stop,
    /// Stop it and start it again at the same address, which applies config.yaml
    Restart(Start),
    /// Apply config.yaml's allowed hosts and origins; only HTTP requests that are under way end
    Reload,
    /// Say whether and where it runs; exit 3 if it does not
    Status,
    /// Have systemd run it from now on, and start it
    Install(install::Arguments),
    /// Stop it, and take it away from systemd; its data stays
    Uninstall,
}

#[derive(Default, clap::Args)]
pub struct Start {
    /// Stay attached, and log to stderr
    #[arg(long)]
    foreground: bool,
    /// The address to listen on; one beyond loopback needs TLS [default: 127.0.0.1]
    #[arg(long, value_parser = parse_host)]
    host: Option<IpAddr>,
    /// The port; 0 picks a free one [default: 2658]
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(here: &Environment, command: Command, json: bool) -> anyhow::Result<ExitCode> {
    match command {
        Command::Start(arguments) => start(here, &arguments).await?,
        Command::Stop => {
            if !stop(&here.home).await? {
                print::notice("the service was not running");
            }
            return Ok(ExitCode::SUCCESS);
        }
        Command::Reload => return session::reload(&here.home).map(|()| ExitCode::SUCCESS),
        Command::Install(_) => install::for_the_user(here).await?,
        Command::Uninstall => return install::uninstall(here).map(|()| ExitCode::SUCCESS),
        Command::Restart(mut arguments) => {
            // Check the settings first, so that a mistake in them does not stop the running service.
            let config = config::load(&here.home)?;
            if unit_to_start(&here.home, &arguments)?.is_none() {
                last_start::keep_address(here, &config, &mut arguments).await;
            }
            config.listen(arguments.host, arguments.port)?;
            stop(&here.home).await?;
            start(here, &arguments).await.context("the service is stopped, and did not start again")?;
        }
        Command::Status => {}
    }
    let unit = Unit::of(&here.home)?.map(|unit| unit.to_string());
    let Some(session) = Session::if_running(here).await? else {
        if json {
            print::json(&json!({ "running": false, "url": null, "pid": null, "unit": unit }))
        } else {
            print::line("not running")
        }?;
        return Ok(NOT_RUNNING.into());
    };
    show(session.ask(GetStatus {}).await?, unit, json).map(|()| ExitCode::SUCCESS)
}

/// The systemd unit to start, if any. With `--foreground` there is none: this process is the unit's, or runs
/// instead of it.
fn unit_to_start(home: &Home, arguments: &Start) -> anyhow::Result<Option<Unit>> {
    let unit = Unit::of(home)?.filter(|_| !arguments.foreground);
    ensure!(
        unit.is_none() || arguments.host.is_none() && arguments.port.is_none(),
        "systemd runs the service, and passes no flags; set `http.host` and `http.port` in {}",
        home.config().display()
    );
    Ok(unit)
}

pub async fn start(here: &Environment, arguments: &Start) -> anyhow::Result<()> {
    let unit = unit_to_start(&here.home, arguments)?;
    loop {
        let config = config::load(&here.home)?;
        let listen = config.listen(arguments.host, arguments.port)?;
        if let Some(session) = Session::if_running(here).await? {
            let status = session.ask(GetStatus {}).await?;
            if let Some(url) = status.url {
                let is_elsewhere = listen.plain.port() != 0 && url != format!("http://{}", listen.plain);
                let is_asked_for = arguments.host.is_some() || arguments.port.is_some();
                ensure!(
                    !(arguments.foreground || is_asked_for && is_elsewhere),
                    "the service already runs at {url}; use `anima service restart`"
                );
                print::notice("the service was already running");
                return Ok(());
            }
            if status.running_calls > 0 {
                print::notice(
                    "waiting for the running calls and jobs to end; `anima service restart` ends them now",
                );
            }
            // The service may exit before it replies.
            let _retiring = session.ask(Retire {}).await;
            while running_pid(&here.home)? == Some(status.pid) {
                sleep(RETRY).await;
            }
        }
        recover_interrupted_restore(&here.home, config.database.as_ref()).await?;
        for warning in config.warnings.iter().chain(&config::exposures(&listen)) {
            print::notice(format_args!("warning: {}; {}", warning.problem, warning.fix));
        }
        last_start::note(&here.home, &config, arguments);
        if arguments.foreground {
            return Err(session::start_in_the_foreground(&here.home, config, listen));
        }
        if let Some(unit) = unit {
            return unit.start("start");
        }
        if session::start_detached(&here.home, config, Some(listen))? {
            return Ok(());
        }
    }
}

/// Stops the service, and returns whether it was running. A signal works even on another release or a stuck
/// warden.
pub async fn stop(home: &Home) -> anyhow::Result<bool> {
    let was_running = running_pid(home)?.is_some();
    // Stop the unit even if the service is not running, because systemd may be about to restart it.
    Unit::of(home)?.map(|unit| unit.systemctl(&["stop", unit::NAME])).transpose()?;
    let Some(pid) = running_pid(home)? else { return Ok(was_running) };
    ensure!(pid != 0, "the service runs in another container or namespace; stop it there");
    match kill(Pid::from_raw(pid.cast_signed()), SIGTERM) {
        Err(Errno::ESRCH) => {}
        sent => sent.context("cannot signal the supervisor")?,
    }
    let start = Instant::now();
    while running_pid(home)? == Some(pid) {
        ensure!(
            start.elapsed() < SERVICE_TIMEOUT,
            "the supervisor ({pid}) has not stopped; `kill -9 {pid}` ends it"
        );
        sleep(RETRY).await;
    }
    Ok(true)
}

fn parse_host(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.parse() }
}

fn show(status: Status, unit: Option<String>, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        let mut object = json!(status);
        object["running"] = true.into();
        object["unit"] = unit.into();
        return print::json(&object);
    }
    print::fields([
        ("running", format!("since {}, version {}", status.started_at, status.version)),
        (
            "url",
            status.url.unwrap_or_else(|| "none; it was started on demand, and leaves when idle".to_owned()),
        ),
        ("tls url", status.tls_url.unwrap_or_default()),
        ("proxy url", status.proxy_url.unwrap_or_default()),
        ("pid", status.pid.to_string()),
        ("unit", print::or_blank(unit.map(|unit| format!("`systemctl --{unit} status anima` shows it")))),
        ("jail", status.jail.unwrap_or_else(|| "none, so calls are refused; see `anima doctor`".to_owned())),
        ("calls", status.running_calls.to_string()),
    ])
}

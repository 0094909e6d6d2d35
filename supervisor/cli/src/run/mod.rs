//! `anima run`.

mod copy;
mod descriptors;
mod escapes;
mod signals;
mod streams;
mod terminal;

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use habitat_api::network::{Endpoint, HTTPS_PORT, Published};
use habitat_api::progress::{Effect, Progress};
use habitat_api::tools::SecretUse;
use habitat_api::{JailKind, Reference, Run};
use habitat_protocol::call::ClientControl;
use habitat_protocol::startup;
use nix::libc::{SIGKILL, SIGTERM};
use tokio::sync::watch;
use tokio::time::sleep;

pub use self::descriptors::Descriptors;
use self::signals::{JobControl, control};
use self::streams::Streams;
use crate::allow::confirm_grant;
use crate::approvals::report_own_approvals;
use crate::environment::Environment;
use crate::files::{current_folder, real};
use crate::session::{Purpose, Session};
use crate::{print, variables};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

#[derive(clap::Parser)]
#[command(after_help = "Exits as the command did; 124 if it timed out, 125 if it was refused or stopped or \
                        if masking has altered output that is not text, 126 if it cannot be run and 127 if it was \
                        not found.")]
pub struct Arguments {
    /// A vault item for its environment: [ENV=]ITEM[#FIELD], or tag:T
    #[arg(long, value_parser = parse_secret)]
    secret: Vec<SecretUse>,
    /// The profile to run under [default: the workspace's]
    #[arg(long)]
    profile: Option<String>,
    /// One more path that it may read
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// One more path that it may write
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Let --read or --write name a file that holds credentials, without being asked
    #[arg(long)]
    yes: bool,
    /// One more host that it may connect to, on port 443 unless one is given
    #[arg(long, value_name = "HOST[:PORT]", value_parser = |text: &str| Endpoint::to_allow(text, HTTPS_PORT))]
    allow_host: Vec<Endpoint>,
    /// A port of this machine, to appear on the jail's loopback
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    host_port: Vec<u16>,
    /// A Unix socket of this machine, to appear at the same path
    #[arg(long, value_name = "PATH")]
    host_socket: Vec<PathBuf>,
    /// A port of the jail, to appear on this machine's loopback
    #[arg(long, value_name = "[HOST_PORT:]PORT", value_parser = parse_published)]
    publish: Vec<Published>,
    /// One of your variables, or a value for one; credentials go in the vault
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// A device that it may use, such as /dev/kvm or /dev/dri
    #[arg(long, value_name = "PATH")]
    device: Vec<PathBuf>,
    /// Stop it after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    timeout: Option<u64>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub async fn run(here: &Environment, arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments {
        secret,
        profile,
        read,
        write,
        yes,
        allow_host,
        host_port,
        host_socket,
        publish,
        env,
        device,
        timeout,
        command,
    } = arguments;
    let descriptors = Descriptors::take(&command)?;
    let all_real = |paths: Vec<PathBuf>, flag| {
        paths.iter().map(|path| real(path).context(flag)).collect::<Result<Vec<_>, _>>()
    };
    let (read, write, workdir) = (all_real(read, "--read")?, all_real(write, "--write")?, current_folder()?);
    for path in read.iter().chain(&write) {
        confirm_grant(here, path, yes).await?;
    }
    let host_sockets = all_real(host_socket, "--host-socket")?;
    let run = Run {
        argv: command,
        workdir,
        profile,
        secrets: secret,
        read,
        write,
        allow_hosts: allow_host,
        host_ports: host_port,
        host_sockets,
        publish,
        env: env
            .iter()
            .filter_map(|text| variables::from_flag(text).transpose())
            .collect::<Result<_, _>>()?,
        devices: all_real(device, "--device")?,
        timeout_ms: timeout,
        ..Run::default()
    };
    run_attached(here, run, descriptors).await
}

/// Runs the command with this process's streams and signals.
pub async fn run_attached(
    here: &Environment,
    mut run: Run,
    further: Descriptors,
) -> anyhow::Result<ExitCode> {
    let context = here.workspace_context(None)?;
    let workspace = context.workspace.clone().unwrap_or_default();
    run.descriptors.clone_from(&further.all);
    let (mut streams, passed) = Streams::connect(further)?;
    run.stream_setup = streams.stream_setup;
    let session = Session::open_for(here, context, Purpose::Commands).await?;
    // The kernel refuses to send descriptors while the account has more in flight than this limit.
    startup::allow_most_descriptors()?;
    let (progress, mut signals, mut input_failure) = (watch::Sender::default(), None, None);
    let job_control = JobControl::new(&session);
    let request = async {
        // Signals are not caught yet, so one ends this process and cancels the wait.
        session.warden.await_turn(&progress).await?;
        let (signals, descriptors) =
            (signals.insert(signals::catch()?), Vec::from_iter(passed.iter().map(AsFd::as_fd)));
        tokio::select! {
            biased;
            outcome = session.run(run, &descriptors, &progress) => anyhow::Ok(outcome),
            never = job_control.run(signals, progress.subscribe()) => match never {},
        }
    };
    let follow = async {
        report_waiting(progress.subscribe()).await;
        if streams.is_interactive() {
            job_control.pass_the_keyboard().context("cannot set up the terminal")?;
        }
        let failed = streams.start()?;
        if streams.stream_setup.terminal.is_some() {
            // The window may have changed during the wait.
            control(&session, ClientControl::Resize(terminal::window_size())).await;
        }
        let stop_on_failure = async {
            if let Ok(failure) = failed.await {
                input_failure = Some(failure);
                control(&session, ClientControl::Signal(SIGTERM)).await;
                sleep(GRACE).await;
                control(&session, ClientControl::Signal(SIGKILL)).await;
            }
        };
        anyhow::Ok(tokio::join!(stop_on_failure, report_own_approvals(here, &workspace)).1)
    };
    let outcome = tokio::select! {
        biased;
        outcome = request => outcome?,
        Err(error) = follow => return Err(error),
    };
    drop(passed);
    let written = streams.finish(outcome.is_ok());
    drop(job_control);

    let outcome = match outcome {
        Ok(outcome) => written.map(|()| outcome)?,
        Err(fault) => {
            let signal = async { signals.as_mut()?.recv().await };
            return Err(tokio::select! {
                fault = session.resolve_unanswered(fault.clone(), Effect::Call) => fault.into(),
                Some(_) = signal => fault.into(),
            });
        }
    };
    outcome.notices.iter().for_each(print::notice);
    outcome.denials.iter().for_each(print::notice);
    outcome.held_back.iter().for_each(print::notice);
    if outcome.jail == Some(JailKind::Reduced) {
        print::notice("jail: reduced; see `anima doctor`");
    }
    outcome.changes.iter().for_each(print::notice);
    match input_failure {
        Some(failure) => {
            Err(failure.error).context("the command was stopped, since stdin cannot be read to its end")
        }
        None => Ok(outcome.status.into()),
    }
}

/// Returns when the command is about to start.
async fn report_waiting(mut progress: watch::Receiver<Progress>) {
    let mut is_queued = false;
    loop {
        match &*progress.borrow_and_update() {
            Progress::Begun(_) | Progress::Suspended(_) => return,
            Progress::Queued(reason) if !std::mem::replace(&mut is_queued, true) => {
                print::notice(format_args!("waiting for other calls to end: {reason}"));
            }
            Progress::Checkpoint(reached) => print::notice(format_args!("taking a checkpoint: {reached}")),
            Progress::Sent | Progress::Queued(_) => {}
        }
        if progress.changed().await.is_err() {
            return;
        }
    }
}

pub fn parse_secret(text: &str) -> anyhow::Result<SecretUse> {
    let (env_name, rest) =
        text.split_once('=').map_or((None, text), |(name, rest)| (Some(name.to_owned()), rest));
    let (item, field) =
        rest.rsplit_once('#').map_or((rest, None), |(item, field)| (item, Some(field.to_owned())));
    ensure!(!item.is_empty(), "it names no item");
    Ok(SecretUse { id: Reference(item.to_owned()), env_name, field, subject_kind: None })
}

fn parse_published(text: &str) -> anyhow::Result<Published> {
    Published::parse(text).with_context(|| format!("expected {}", Published::FORM))
}

/// Returns milliseconds.
fn parse_timeout(text: &str) -> anyhow::Result<u64> {
    let seconds =
        text.parse::<f64>().ok().filter(|seconds| *seconds > 0.0).context("expected seconds above 0")?;
    Ok((seconds * 1000.0).ceil() as u64)
}

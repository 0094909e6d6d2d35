//! `anima run`.

mod attach;
mod copy;
mod descriptors;
mod escapes;
mod shared_terminal;
mod signals;
mod streams;
mod terminal;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use habitat_api::network::{Endpoint, HTTPS_PORT, Published};
use habitat_api::tools::SecretUse;
use habitat_api::{Reference, Run};

pub use self::attach::Attached;
pub use self::descriptors::Descriptors;
pub use self::shared_terminal::{SharedTerminal, Turn};
pub use self::signals::JobControl;
use crate::allow::confirm_grant;
use crate::approvals::report_own_approvals;
use crate::environment::Environment;
use crate::files::{current_folder, real};
use crate::session::{Purpose, Session};
use crate::variables;

#[derive(clap::Parser)]
#[command(after_help = "Exits as the command did; 124 if it timed out, 125 if it was refused or stopped or \
                        if masking has altered output that is not text, 126 if it cannot be run and 127 if it was \
                        not found.")]
pub struct Arguments {
    #[command(flatten)]
    flags: Flags,
    /// Stop it after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    timeout: Option<u64>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

// What `anima run` and `anima agent` can give a jail. A doc comment here would become their help.
#[derive(clap::Args)]
pub struct Flags {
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
}

pub async fn run(
    here: &Environment,
    Arguments { flags, timeout, command }: Arguments,
) -> anyhow::Result<ExitCode> {
    let descriptors = Descriptors::take(&command)?;
    let run = Run { argv: command, timeout_ms: timeout, ..flags.into_run(here).await? };
    let context = here.workspace_context(None)?;
    let (workspace, attached) =
        (context.workspace.clone().unwrap_or_default(), Attached::new(run, descriptors, None)?);
    let session = Session::open_for(here, context, Purpose::Commands).await?;
    attached.run(&session, async |_| report_own_approvals(here, &workspace).await).await
}

impl Flags {
    pub async fn into_run(self, here: &Environment) -> anyhow::Result<Run> {
        let Self {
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
        } = self;
        let all_real = |paths: Vec<PathBuf>, flag| {
            paths.iter().map(|path| real(path).context(flag)).collect::<Result<Vec<_>, _>>()
        };
        let (read, write, workdir) =
            (all_real(read, "--read")?, all_real(write, "--write")?, current_folder()?);
        for path in read.iter().chain(&write) {
            confirm_grant(here, path, yes).await?;
        }
        Ok(Run {
            workdir,
            profile,
            secrets: secret,
            read,
            write,
            allow_hosts: allow_host,
            host_ports: host_port,
            host_sockets: all_real(host_socket, "--host-socket")?,
            publish,
            env: env
                .iter()
                .filter_map(|text| variables::from_flag(text).transpose())
                .collect::<Result<_, _>>()?,
            devices: all_real(device, "--device")?,
            ..Run::default()
        })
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

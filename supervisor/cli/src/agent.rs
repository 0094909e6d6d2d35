//! `anima agent`: runs Claude Code or Codex in a jail. This process stays outside, and serves it Habitat's
//! tools.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use habitat_api::{AgentTools, Program, Run};
use habitat_gateway::mcp::{Connect, serve_streams};
use habitat_protocol::client::Caller;
use tokio::net::UnixListener;
use tokio::sync::Semaphore;

use crate::choice::one_of;
use crate::environment::Environment;
use crate::files::{current_folder, real};
use crate::{mcp, print, run};

/// The most MCP connections at once. Each has its own conversation and its own connection to the warden.
const CONNECTIONS: usize = 16;

#[derive(clap::Args)]
pub struct Arguments {
    /// The profile of its jail and its tools [default: the workspace's]
    #[arg(long)]
    profile: Option<String>,
    #[arg(value_parser = one_of::<Program>())]
    program: Program,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARG")]
    arguments: Vec<OsString>,
}

pub async fn run(
    here: &Environment,
    Arguments { profile, program, arguments }: Arguments,
) -> anyhow::Result<ExitCode> {
    ensure!(
        here.system_owner.is_none() || !nix::unistd::geteuid().is_root(),
        "this process reads what the agent sends, so it does not run as root; use a token in place of sudo"
    );
    warn_of_billing_variables(program);
    let (connect, caller) = mcp::as_agent(here, None, profile.clone())?;
    let folder =
        tempfile::Builder::new().prefix("anima-").tempdir().context("cannot make a temporary folder")?;
    std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    let (socket, anima) = (real(folder.path())?.join("tools"), real(&std::env::current_exe()?)?);
    let listener = UnixListener::bind(&socket).context("cannot make a socket; set TMPDIR to a short path")?;
    let tools = AgentTools { command: anima.clone(), arguments: vec!["mcp-relay".into(), socket.clone()] };
    let request = Run {
        argv: arguments,
        agent: Some((program, tools)),
        workdir: current_folder()?,
        profile,
        read: vec![anima],
        host_sockets: vec![socket],
        ..Run::default()
    };
    tokio::select! {
        status = run::run_attached(here, request, run::Descriptors::default()) => status,
        Err(error) = serve_tools(listener, connect, caller) => Err(error.into()),
    }
}

/// Warns that variables which choose another account or provider are not passed into the jail.
pub fn warn_of_billing_variables(program: Program) {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| program.is_billed_by(name)) {
        print::notice(format_args!("{name} is not passed on: {} uses its own login", program.name()));
    }
}

async fn serve_tools(listener: UnixListener, connect: Connect, caller: Caller) -> io::Result<Infallible> {
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    loop {
        let place = places.clone().acquire_owned().await.map_err(io::Error::other)?;
        let (input, output) = listener.accept().await?.0.into_split();
        let served = serve_streams(input, output, connect.clone(), caller.clone());
        tokio::spawn(async move {
            let _the_program_tells_its_user = served.await;
            drop(place);
        });
    }
}

/// Runs in the jail, as the program's MCP server.
pub fn relay(socket: &Path) -> anyhow::Result<()> {
    let mut outside = UnixStream::connect(socket).context("cannot reach `anima agent`")?;
    let mut requests = outside.try_clone()?;
    std::thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut requests).and_then(|_| requests.shutdown(Shutdown::Write))
    });
    Ok(io::copy(&mut outside, &mut io::stdout()).map(drop)?)
}

//! The `anima` binary. It runs the owner's commands, and each of the service's roles when started under that
//! role's title.

mod agent;
mod allow;
mod approvals;
mod audit;
mod backup;
mod changes;
mod chat;
mod choice;
mod claude_rules;
mod config;
mod console;
mod disk;
mod doctor;
mod environment;
mod files;
mod handshake;
mod hosted;
mod init;
mod job;
mod key_holder;
mod keyboard;
mod log;
mod mcp;
mod mcp_install;
mod print;
mod profile_files;
mod ps;
mod repository;
mod role;
mod run;
mod service;
mod session;
mod settings;
mod staged_restore;
mod system;
mod time;
mod token;
mod unit;
mod variables;
mod vault;
mod workspace;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use habitat_tool_runner::{GPG_PROGRAM, gpg};

use self::environment::Environment;

/// The exit status of `anima run` and `anima agent` when Habitat fails, rather than the command.
const RUN_FAILED: u8 = 125;

/// Lets AI agents do real work with your credentials, without being able to read them or harm the machine.
#[derive(Parser)]
#[command(name = "anima", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, for a command that lists or shows
    #[arg(long, global = true)]
    json: bool,
}

// Building the arguments of every command would add a millisecond to each `anima run`.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Set this workspace up: find its hosts and your credentials, and grant what you confirm
    Init(init::Arguments),
    /// Run a command in a jail
    Run(run::Arguments),
    /// Run an agent program in a jail, and each of its commands in another
    Agent(agent::Arguments),
    /// Show what calls have changed in this workspace
    Changes(changes::Arguments),
    /// Put back what a call or an agent session has changed
    Undo(changes::undo::Undo),
    /// Take the last undo back
    Redo(changes::undo::Redo),
    /// Talk to a model that has Habitat's tools
    Chat(chat::Arguments),
    /// Hand over work that goes on without you
    #[command(subcommand)]
    Job(job::Command),
    /// Keep the secrets that commands use
    #[command(subcommand)]
    Vault(vault::Command),
    /// Serve the tools to an agent over MCP, set an agent up to use them, or host other MCP servers
    Mcp(mcp::Arguments),
    /// Say whether a jail may use a path or a host, by which rule, and how to allow it
    Why(allow::Why),
    /// Let this workspace's jails use a path or a host from now on
    Allow(allow::Arguments),
    /// Answer what waits for you: requests for an item, a host or a secret, and held-back changes
    Approvals(approvals::Arguments),
    /// Open the console in your browser
    Console(console::Arguments),
    /// Read and check the record of all calls and changes
    #[command(subcommand)]
    Audit(audit::Command),
    /// Make and revoke tokens for HTTP clients
    #[command(subcommand)]
    Token(token::Command),
    /// Read and change the runtime settings
    #[command(subcommand)]
    Config(settings::Command),
    /// Write the vault, the tokens, the audit and the profiles to one file, encrypted with a passphrase
    Backup(backup::Arguments),
    /// Fill this home, and the store that its config.yaml names, from a backup
    Restore(backup::restore::Arguments),
    /// Start, stop and install the service
    #[command(subcommand)]
    Service(service::Command),
    /// Show the service's processes and their confinement
    Ps,
    /// Show and remove the jails' private homes and the checkpoints
    #[command(subcommand)]
    Workspace(workspace::Command),
    /// Check what this machine supports, and the settings
    Doctor(doctor::Arguments),
    /// Print a completion script for a shell
    Completion { shell: clap_complete::Shell },
    /// Serve Habitat's tools inside an agent program's jail
    #[command(hide = true)]
    SessionTools,
    /// Hold a call of Habitat's tools to Claude Code's rules for commands
    #[command(hide = true)]
    ClaudeRules,
    /// Write the manual pages into a folder
    #[command(hide = true)]
    ManualPages { folder: PathBuf },
}

fn main() -> ExitCode {
    if let Some(role) = role::from_title() {
        return role::main(role);
    }
    if std::env::args_os().next().is_some_and(|program| program == GPG_PROGRAM) {
        let failure = gpg::run(&Vec::from_iter(std::env::args_os().skip(1))).err();
        return failure.inspect(|error| print::notice(format_args!("{error:#}"))).map_or(0, |_| 2).into();
    }
    if let Some(status) = agent::inside::as_a_shell() {
        return status
            .inspect_err(|error| print::notice(format_args!("{error:#}")))
            .unwrap_or(RUN_FAILED.into());
    }
    let is_run = std::env::args_os().nth(1).is_some_and(|first| first == "run" || first == "agent");
    let arguments = match parse() {
        Ok(arguments) => arguments,
        Err(error) if is_run && error.use_stderr() => {
            return error.print().map_or(RUN_FAILED, |()| RUN_FAILED).into();
        }
        Err(error) => error.exit(),
    };
    match dispatch(arguments) {
        Ok(status) => status,
        Err(error)
            if !is_run
                && error
                    .downcast_ref::<io::Error>()
                    .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::FAILURE
        }
        Err(error) => {
            print::notice(format_args!("{error:#}"));
            if is_run { RUN_FAILED.into() } else { ExitCode::FAILURE }
        }
    }
}

fn parse() -> Result<Arguments, clap::Error> {
    // `anima run` is quicker without the other commands' definitions. Its help and its errors come from the whole parser.
    let words = || std::env::args_os().skip(1);
    match words().next().filter(|first| first == "run").map(|_| run::Arguments::try_parse_from(words())) {
        Some(Ok(run)) => Ok(Arguments { command: Command::Run(run), json: false }),
        _ => Arguments::try_parse(),
    }
}

fn dispatch(Arguments { command, json }: Arguments) -> anyhow::Result<ExitCode> {
    if let Command::Completion { shell } = command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Arguments::command(), "anima", &mut script);
        return Ok(io::Write::write_all(&mut io::stdout(), &script).map(|()| ExitCode::SUCCESS)?);
    }
    if let Command::ClaudeRules = command {
        return Ok(claude_rules::run());
    }
    if let Command::ManualPages { folder } = command {
        return Ok(clap_mangen::generate_to(Arguments::command(), folder).map(|()| ExitCode::SUCCESS)?);
    }
    let runtime = habitat_protocol::startup::runtime()?;
    if let Command::Service(service::Command::Install(install)) = &command
        && install.system
    {
        return runtime.block_on(service::install::for_the_system(install)).map(|()| ExitCode::SUCCESS);
    }
    if let Command::SessionTools = command {
        let served = runtime.block_on(agent::inside::serve_tools());
        runtime.shutdown_background();
        return served.map(|()| ExitCode::SUCCESS);
    }
    let here = &Environment::find()?;
    match command {
        Command::Run(_)
        | Command::Agent(_)
        | Command::Job(_)
        | Command::Audit(_)
        | Command::Changes(_)
        | Command::Undo(_)
        | Command::Redo(_) => here.require_root_or_token()?,
        Command::Console(_) | Command::Mcp(_) | Command::Workspace(_) => {}
        _ => here.require_root()?,
    }
    let status = runtime.block_on(async {
        match command {
            Command::Run(arguments) => return run::run(here, arguments).await,
            Command::Agent(arguments) => return agent::run(here, arguments).await,
            Command::Undo(arguments) => return changes::undo::undo(here, arguments, json).await,
            Command::Redo(arguments) => return changes::undo::redo(here, arguments, json).await,
            Command::Chat(arguments) => return chat::run(here, arguments).await,
            Command::Job(command) => return job::run(here, command, json).await,
            Command::Audit(command) => return audit::run(here, command, json).await,
            Command::Service(command) => return service::run(here, command, json).await,
            Command::Doctor(arguments) => return doctor::run(here, arguments, json).await,
            Command::Init(arguments) => init::run(here, arguments, json).await,
            Command::Changes(arguments) => changes::run(here, arguments, json).await,
            Command::Vault(command) => vault::run(here, command, json).await,
            Command::Mcp(arguments) => mcp::run(here, arguments, json).await,
            Command::Why(why) => allow::why(here, why, json).await,
            Command::Allow(arguments) => allow::run(here, arguments, json).await,
            Command::Approvals(arguments) => approvals::run(here, arguments, json).await,
            Command::Console(arguments) => console::run(here, arguments, json).await,
            Command::Token(command) => token::run(here, command, json).await,
            Command::Config(command) => settings::run(here, command, json).await,
            Command::Backup(arguments) => backup::run(here, arguments).await,
            Command::Restore(arguments) => backup::restore::run(here, arguments).await,
            Command::Ps => ps::run(here, json),
            Command::Workspace(command) => workspace::run(here, command, json).await,
            Command::Completion { .. }
            | Command::ManualPages { .. }
            | Command::SessionTools
            | Command::ClaudeRules => Ok(()),
        }
        .map(|()| ExitCode::SUCCESS)
    });
    // A read of stdin that is still waiting must not keep the process alive.
    runtime.shutdown_background();
    status
}

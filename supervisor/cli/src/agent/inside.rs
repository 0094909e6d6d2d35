//! `anima` inside an agent program's jail, where it stands for the shell and for Habitat's MCP server.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use anyhow::{Context, bail};
use habitat_api::Run;
use habitat_api::programs::{ANIMA_IN_JAIL, COMMAND_PREFIX};
use habitat_gateway::mcp::{Connect, serve_stdio};
use habitat_protocol::call::{REAL_SHELLS, SHELLS};
use habitat_protocol::client::Caller;

use crate::files::current_folder;
use crate::run::{Attached, Descriptors};
use crate::session::Session;

/// These need the program's own jail. They take no arguments.
const OWN_COMMANDS: [&str; 2] = ["claude-rules", "session-tools"];

/// `None` unless this process was started as a shell or as the command prefix.
pub fn as_a_shell() -> Option<anyhow::Result<ExitCode>> {
    let called = std::env::args_os().next()?;
    let name = Path::new(&called).file_name()?.to_str()?.trim_start_matches('-');
    let arguments = || Vec::from_iter(std::env::args_os().skip(1));
    if called == COMMAND_PREFIX {
        // Claude Code writes its scripts for zsh if that is the owner's shell, and otherwise for bash.
        let is_zsh = std::env::var_os("SHELL").is_some_and(|shell| Path::new(&shell).ends_with("zsh"));
        return Some(send(if is_zsh { "zsh" } else { "bash" }, arguments()));
    }
    let shell = SHELLS.into_iter().find(|shell| name.starts_with(shell))?;
    Some(match script_in(arguments()) {
        Some((options, script)) if options.is_empty() => send(shell, script),
        Some((options, script)) => run_in_a_jail(
            [shell.into()].into_iter().chain(options).chain(["-c".into()]).chain(script).collect(),
        ),
        // A script file, such as the one that starts the program.
        None => Err(Command::new(Path::new(REAL_SHELLS).join(shell)).arg0(&called).args(arguments()).exec())
            .with_context(|| format!("cannot run {shell}")),
    })
}

/// Splits the arguments of `SHELL OPTIONS -c SCRIPT…`. A login shell would only replace the owner's `PATH`, so that option goes.
fn script_in(mut arguments: Vec<OsString>) -> Option<(Vec<OsString>, Vec<OsString>)> {
    let (mut options, mut has_script, mut taken, mut is_value) = (Vec::new(), false, 0, false);
    for word in arguments.iter().map_while(|word| word.to_str()) {
        match word.strip_prefix('-') {
            _ if std::mem::take(&mut is_value) => options.push(word.into()),
            Some("-login" | "-") => {}
            Some(long) if long.starts_with('-') => options.push(word.into()),
            Some(letters) => {
                (has_script, is_value) = (has_script || letters.contains('c'), letters.ends_with(['o', 'O']));
                let kept = letters.replace(['c', 'l'], "");
                options.extend((!kept.is_empty()).then(|| format!("-{kept}").into()));
            }
            None => break,
        }
        taken += 1;
    }
    has_script.then(|| (options, arguments.split_off(taken)))
}

fn send(shell: &str, script: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let words = script.first().and_then(|script| shlex::split(script.to_str()?)).unwrap_or_default();
    if let [program, command] = &words[..]
        && Path::new(program).ends_with("anima")
        && OWN_COMMANDS.contains(&command.as_str())
    {
        bail!(Command::new(ANIMA_IN_JAIL).arg(command).exec());
    }
    run_in_a_jail([shell.into(), "-c".into()].into_iter().chain(script).collect())
}

fn run_in_a_jail(argv: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let env = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let run = Run { argv, workdir: current_folder()?, env: env.collect(), ..Run::default() };
    let (attached, runtime) =
        (Attached::new(run, Descriptors::default(), None)?, habitat_protocol::startup::runtime()?);
    let status = runtime.block_on(async {
        attached.run(&Session::of_this_agent().await?, async |_| std::future::pending().await).await
    });
    runtime.shutdown_background();
    status
}

pub async fn serve_tools() -> anyhow::Result<()> {
    let connect: Connect = Arc::new(|| Box::pin(async { Ok(Session::of_this_agent().await?.warden) }));
    serve_stdio(connect, Caller::Session).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_found_however_its_options_are_written() {
        let words = |line: &str| Vec::from_iter(line.split_whitespace().map(OsString::from));
        for (line, options, script) in [
            ("-c ls", "", "ls"),
            ("-lc ls a", "", "ls a"),
            ("-c -l ls", "", "ls"),
            ("--login -ec -- ls", "-e", "ls"),
            ("--norc -o pipefail -c ls -c", "--norc -o pipefail", "ls -c"),
        ] {
            assert_eq!(script_in(words(line)), Some((words(options), words(script))), "{line}");
        }
        ["", "-l", "file -c", "-e file"]
            .iter()
            .for_each(|line| assert_eq!(script_in(words(line)), None, "{line}"));
    }
}

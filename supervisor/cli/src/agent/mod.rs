//! `anima agent`: runs an agent program in a jail, and each of its commands in another.

mod answers;
pub mod inside;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use habitat_api::{Program, Run};

use crate::environment::Environment;
use crate::print;
use crate::run::{Attached, Descriptors, Flags, SharedTerminal};
use crate::session::{Purpose, Session};

#[derive(clap::Args)]
#[command(
    after_help = "The flags hold for the program's commands too. Only those get the vault items. Press Ctrl-\\ in \
                        the session to answer what waits for you."
)]
pub struct Arguments {
    #[command(flatten)]
    flags: Flags,
    #[arg(value_parser = PossibleValuesParser::new(Program::all().map(|program| program.name)).try_map(Program::try_from))]
    program: Program,
    /// The program's own arguments; put `--` before them if the first is also a flag of this command
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "ARG")]
    arguments: Vec<OsString>,
}

pub async fn run(
    here: &Environment,
    Arguments { flags, program, arguments }: Arguments,
) -> anyhow::Result<ExitCode> {
    warn_of_billing_variables(program);
    let run = Run { argv: arguments, agent: Some(program), ..flags.into_run(here).await? };
    let context = here.workspace_context(None)?;
    // A token cannot answer for the owner.
    let (terminal, key_presses) =
        SharedTerminal::new(program.resume_hint, &typed_before(program), here.token.is_none());
    let attached = Attached::new(run, Descriptors::default(), Some(terminal.clone()))?;
    let session = Session::open_for(here, context.clone(), Purpose::Commands).await?;
    attached
        .run(&session, async |job_control| {
            answers::serve(here, context, &terminal, key_presses, job_control).await
        })
        .await
}

/// Warns that variables which choose another account or provider are not passed into the jail.
pub fn warn_of_billing_variables(program: Program) {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| program.is_billed_by(name)) {
        print::notice(format_args!("{name} is not passed on: {} uses its own login", program.name));
    }
}

/// This command line up to the program's name.
fn typed_before(program: Program) -> String {
    let words = Vec::from_iter(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
    // A flag's value may be the same word.
    let is_program = |at: &usize| {
        let before = &words[at - 1];
        words[*at] == program.name && (!before.starts_with("--") || before.contains('=') || before == "--yes")
    };
    let flags = words[..(1..words.len()).find(is_program).unwrap_or(1)].iter().map(String::as_str);
    format!("anima {} ", print::one_line(&shlex::try_join(flags).unwrap_or_default()))
}

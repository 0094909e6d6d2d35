//! The commands that are always refused. This only catches mistakes early: the jail is the protection.
//!
//! So what cannot be known without running the command, such as a variable's value, passes.

mod places;
mod programs;
mod script;
#[cfg(test)]
mod tests;
mod wrappers;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use self::places::Position;
use self::script::{Command, Step};
use self::wrappers::Inner;

/// Each level reads its text once more, so this bounds both the stack and the time.
const DEEPEST_COMMAND: usize = 16;

pub struct Places<'a> {
    pub owner_home: &'a Path,
    pub habitat_home: &'a Path,
    pub workdir: &'a Path,
}

/// A script is judged as `["bash", "-c", script]`. The error starts with `blocked`. No file is touched.
pub fn check(argv: &[String], places: &Places<'_>) -> Result<(), String> {
    let position = Position::at_start(places);
    let verdict = match argv.first() {
        // A function's definition, sent without asking for a shell.
        Some(first) if first.contains("()") => judge_script(&argv.join(" "), position, 0),
        _ => judge_command(argv, None, position, 0),
    };
    verdict.map_err(|refusal| format!("blocked: {refusal}. This is always refused, and nothing was run"))
}

/// Each simple command of a script, both as it is written and as the program that wrappers such as `env` and `sh -c`
/// start. `None` if it is nested too deeply.
pub fn commands_in(script: &str, places: &Places<'_>) -> Option<Vec<String>> {
    let (mut scripts, mut found) = (vec![(script.to_owned(), 0)], Vec::new());
    while let Some((text, depth)) = scripts.pop() {
        let script = script::read(&text).ok().filter(|_| depth <= DEEPEST_COMMAND)?;
        for step in &script.steps {
            let Step::Run(Command { words, input, .. }) = step else { continue };
            found.push(words.join(" "));
            let input = input.and_then(|index| script.inputs.get(index)).map(String::as_str);
            match wrappers::unwrap(words, input, &mut Position::at_start(places)) {
                Inner::Program(name, arguments) => {
                    found.push(format!("{name} {}", arguments.join(" ")).trim_end().to_owned())
                }
                Inner::Script(text) => scripts.push((text, depth + 1)),
                Inner::Nothing => {}
            }
        }
    }
    Some(found)
}

/// Holds nothing else of the command line, which may contain a secret.
enum Refusal {
    Damage { action: &'static str, place: Place },
    Disk,
    Device,
    Power,
    ForkBomb,
    TooDeep,
}

enum Place {
    Root,
    OwnersHome,
    HabitatHome,
    System(PathBuf),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damage { action, place } => match place {
                Place::Root => write!(f, "{action} aimed at the root folder"),
                Place::OwnersHome => write!(f, "{action} aimed at the owner's home"),
                Place::HabitatHome => write!(f, "{action} aimed at Habitat's home"),
                Place::System(folder) => {
                    write!(f, "{action} aimed at the system folder {}", folder.display())
                }
            },
            Self::Disk => f.write_str("a command that formats or partitions a disk"),
            Self::Device => f.write_str("dd onto a device"),
            Self::Power => f.write_str("a command that stops or restarts the machine"),
            Self::ForkBomb => f.write_str("a fork bomb"),
            Self::TooDeep => f.write_str("a command that is nested too deeply to check"),
        }
    }
}

fn judge_command(
    words: &[String],
    input: Option<&str>,
    mut at: Position<'_>,
    depth: usize,
) -> Result<(), Refusal> {
    if depth > DEEPEST_COMMAND {
        return Err(Refusal::TooDeep);
    }
    match wrappers::unwrap(words, input, &mut at) {
        Inner::Nothing => Ok(()),
        Inner::Script(text) => judge_script(&text, at, depth + 1),
        Inner::Program("find", arguments) => {
            programs::judge("find", arguments, &at)?;
            programs::run_by_find(arguments)
                .try_for_each(|words| judge_command(words, None, at.clone(), depth + 1))
        }
        Inner::Program(name, arguments) => programs::judge(name, arguments, &at),
    }
}

fn judge_script(text: &str, mut at: Position<'_>, depth: usize) -> Result<(), Refusal> {
    let script = script::read(text)?;
    let mut outer_positions = Vec::new();
    let mut functions = BTreeSet::new();
    let mut just_defined = None;
    for step in &script.steps {
        match step {
            Step::EnterSubshell => outer_positions.push(at.clone()),
            Step::LeaveSubshell => at = outer_positions.pop().unwrap_or(at),
            Step::OtherBranch => at.forget_folder(),
            Step::Define(name) => {
                functions.insert(name);
                just_defined = Some(name);
            }
            Step::Run(Command { words, input, forks }) => {
                // Nothing can end the recursion of a function whose first act is to fork itself.
                if just_defined.take().is_some_and(|name| *forks && words.first() == Some(name)) {
                    return Err(Refusal::ForkBomb);
                }
                if !words.first().is_some_and(|name| functions.contains(name)) {
                    let input = input.and_then(|index| script.inputs.get(index));
                    judge_command(words, input.map(String::as_str), at.clone(), depth)?;
                }
                if !forks {
                    at.follow(words);
                }
            }
        }
    }
    Ok(())
}

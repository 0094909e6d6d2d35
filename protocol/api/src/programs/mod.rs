//! The agent programs that run in a jail. All that differs between them is in `catalogue`.

mod catalogue;

use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Access;

/// Where a jail has the program's settings and conversations for its workspace.
pub const PROGRAMS_FOLDER: &str = "/.habitat/worker";
/// Where the program's own jail has its login.
pub const LOGIN_FOLDER: &str = "/.habitat/login";
/// `anima` in the program's jail.
pub const ANIMA_IN_JAIL: &str = "/.habitat/anima";
/// The same, under a name that makes it run its one argument in a jail of its own.
pub const COMMAND_PREFIX: &str = "/.habitat/command";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Program(usize);

/// A path that starts with `~` or a variable is the owner's. Any other is in the program's folder.
pub struct Entry {
    pub name: &'static str,
    pub title: &'static str,
    /// Its provider's, on port 443.
    pub hosts: &'static [&'static str],
    pub login: Login,
    pub billing: Billing,
    /// The first that is set has the owner's own settings.
    pub owners_folder: &'static [&'static str],
    /// The files and folders there that a session gets a copy of. A name may be a glob.
    pub carried: &'static [&'static str],
    /// What a session's copy gets where the owner has set nothing.
    pub defaults: &'static [DefaultSetting],
    pub state: Option<State>,
    /// Where its own installer puts it.
    pub installed: &'static [&'static str],
    /// The folders that a session and its commands may read where they are, less their secret files.
    pub shown: &'static [&'static str],
    /// The workspace's files that it puts in its prompt unasked.
    pub instructions: &'static [&'static str],
    /// The parts of its folder that its commands have too.
    pub for_commands: &'static [(&'static str, Access)],
    /// Globs that match one conversation, or a folder of conversations that began in one place.
    pub conversations: &'static [&'static str],
    pub commands: CommandHook,
    /// The ends of the paths of the workspace's files that can make it run code in its own jail, besides git's.
    pub loads: &'static [&'static str],
    /// The beginnings of the names of the variables that it sets and its commands must not get.
    pub private_variables: &'static [&'static str],
    /// How it prints the command that resumes a conversation, up to the id.
    pub resume_hint: &'static str,
    /// What it prints in a job. Without it, it cannot be a job's worker.
    pub events: Option<Events>,
    pub command_line: &'static [(When, Launch)],
}

pub struct DefaultSetting {
    pub file: &'static str,
    pub keys: &'static [&'static str],
    /// In the file's own format.
    pub value: &'static str,
    /// It is left out if the workspace has one of these files with one of these keys. Without keys, the file is enough.
    pub unless: &'static [(&'static str, &'static [&'static str])],
}

pub struct Login {
    /// Its name in [`LOGIN_FOLDER`].
    pub file: &'static str,
    /// Where the program looks for it, if no variable can tell it.
    pub link: Option<&'static str>,
    /// The arguments with which it signs in.
    pub arguments: &'static [&'static str],
    /// The port that the owner's browser then comes back to.
    pub port: Option<u16>,
}

/// What would have it use another account or provider than its login's.
pub struct Billing {
    pub is_variable: fn(&str) -> bool,
    /// A key of its settings whose name contains one of these.
    pub keys: &'static [&'static str],
    /// More keys, by their whole names, that only the owner's settings may have.
    pub owners_keys: &'static [&'static str],
    /// The workspace's settings files.
    pub files: &'static [&'static str],
}

/// A JSON file that the program rewrites all the time, and that has a few settings too.
pub struct State {
    pub name: &'static str,
    /// The first that is set is the owner's.
    pub owners: &'static [&'static str],
    /// The settings, each as a path of keys. Here and in a default, `$WORKSPACE` stands for its path.
    pub carried: &'static [&'static [&'static str]],
    /// The keys that have something for each workspace.
    pub by_workspace: &'static [&'static str],
}

/// How its commands get jails of their own.
#[derive(Clone, Copy, PartialEq)]
pub enum CommandHook {
    /// A variable of its command line names [`COMMAND_PREFIX`].
    Prefix,
    /// It has no such setting, so `anima` takes the place of the shells in its jail.
    Shells,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Events {
    ClaudeCode,
    Codex,
}

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    Always,
    Session,
    Job,
    /// The profile has `permission_mode: bypass`.
    Bypass,
    JobWithoutBypass,
    /// The profile has `model_url`.
    Server,
}

/// A text may have `$MODEL`, `$URL`, `$MAX_TURNS`, `$CONVERSATION` and `$OWNERS_FOLDER`. Between double
/// quotes one becomes a JSON string, which is the same in TOML. A launch that lacks a value is left out.
pub enum Launch {
    Arguments(&'static [&'static str]),
    Variable(&'static str, &'static str),
}

impl Program {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..catalogue::PROGRAMS.len()).map(Self)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|program| program.name == name)
    }

    pub fn entry(self) -> &'static Entry {
        &catalogue::PROGRAMS[self.0]
    }

    /// Whether this variable would have it use another account or provider than its login's.
    pub fn is_billed_by(self, variable: &str) -> bool {
        (self.billing.is_variable)(variable)
    }

    pub fn is_billing_key(self, key: &str) -> bool {
        self.billing.keys.iter().any(|part| key.contains(part))
    }

    /// Whether this variable places its files or its commands, so that only Habitat may set it.
    pub fn is_reserved(self, variable: &str) -> bool {
        self.command_line.iter().any(|(_, launch)| {
            matches!(launch, Launch::Variable(name, value) if *name == variable && value.contains("/.habitat/"))
        })
    }

    pub fn sign_in_command(self) -> String {
        let dashes = (!self.login.arguments.is_empty()).then_some(&"--");
        Vec::from_iter(
            ["anima", "agent", self.name].iter().chain(dashes).chain(self.login.arguments).copied(),
        )
        .join(" ")
    }
}

/// The first of `paths` whose variable, if it starts with one, is set to an absolute path.
pub fn first_set<'a>(
    paths: &[&str],
    owner_home: &Path,
    variable: impl Fn(&str) -> Option<&'a str>,
) -> Option<PathBuf> {
    paths.iter().find_map(|path| {
        let (start, rest) = path.split_once('/').unwrap_or((path, ""));
        let base = start.strip_prefix('$').map_or(Some(owner_home), |name| variable(name).map(Path::new))?;
        base.is_absolute().then(|| crate::path::tidy(&base.join(rest)))
    })
}

impl Deref for Program {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        self.entry()
    }
}

impl TryFrom<String> for Program {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        Self::named(&name).ok_or("no such agent program")
    }
}

impl From<Program> for String {
    fn from(program: Program) -> Self {
        program.name.to_owned()
    }
}

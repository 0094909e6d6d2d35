//! Master passwords and backups' passphrases, from a hidden prompt or as the lines of stdin.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};

use anyhow::{Context, ensure};
use habitat_api::secret::Secret;
use nix::sys::prctl::set_dumpable;

use super::value::read_stdin;

const SHORTEST: usize = 8;

pub enum Passwords {
    Typed,
    Lines(VecDeque<Secret>),
}

impl Passwords {
    pub fn from_stdin() -> anyhow::Result<Self> {
        if io::stdin().is_terminal() {
            return Ok(Self::Typed);
        }
        set_dumpable(false)?;
        let text = read_stdin()?;
        let lines =
            text.expose().split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        Ok(Self::Lines(lines.filter(|line| !line.is_empty()).map(Secret::new).collect()))
    }

    /// `None` unless there is a terminal to prompt at.
    pub fn at_the_terminal() -> Option<Self> {
        io::stderr().is_terminal().then_some(Self::Typed)
    }

    /// `what` names it in an error.
    pub fn existing(&mut self, what: &str, prompt: &str) -> anyhow::Result<Secret> {
        self.next(prompt)?.with_context(|| format!("expected the {what} as a line on stdin"))
    }

    /// Reads a new password. At a terminal it is typed twice. A script may also give it twice.
    pub fn new_one(&mut self, what: &str, prompt: &str) -> anyhow::Result<Secret> {
        let password = self.existing(what, prompt)?;
        ensure!(
            String::from_utf8_lossy(password.expose()).chars().count() >= SHORTEST,
            "a {what} needs {SHORTEST} characters or more; several words make a good one"
        );
        ensure!(
            self.next("The same again: ")?.is_none_or(|again| again == password),
            "the two differ, so nothing was changed"
        );
        Ok(password)
    }

    /// `None` if stdin has no further line.
    pub fn next(&mut self, prompt: &str) -> anyhow::Result<Option<Secret>> {
        // From here on this process holds keys. Keep them from core dumps and from debuggers of the same
        // account.
        set_dumpable(false)?;
        match self {
            Self::Lines(lines) => Ok(lines.pop_front()),
            Self::Typed => rpassword::prompt_password(prompt)
                .map(|typed| Some(Secret::new(typed)))
                .context("cannot read the password"),
        }
    }
}

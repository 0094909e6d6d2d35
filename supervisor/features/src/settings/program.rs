//! A program that a setting names.

use std::collections::BTreeMap;
use std::ffi::OsString;

use habitat_policy::references::{Piece, parse_references};
use habitat_protocol::call::Target;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProgramSetting {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
}

impl ProgramSetting {
    /// As written. The runner replaces the words that [`Self::texts`] gives.
    pub fn argv(&self) -> Vec<OsString> {
        self.words().map(OsString::from).collect()
    }

    /// Those that have references, for `SecretPlanner::plan_with`.
    pub fn texts(&self) -> Vec<(Target, &str)> {
        let words = self.words().enumerate().map(|(index, word)| (Target::Argument(index), word));
        let variables = self.env.iter().map(|(name, text)| (Target::Variable(name.clone()), text.as_str()));
        words.chain(variables).filter(|(_, text)| !is_literal(text)).collect()
    }

    /// These go in the jail's plan, where they can lead to a toolchain.
    pub fn literal_env(&self) -> impl Iterator<Item = (String, String)> {
        self.env.clone().into_iter().filter(|(_, text)| is_literal(text))
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        [&self.command].into_iter().chain(&self.args).map(String::as_str)
    }
}

fn is_literal(text: &str) -> bool {
    parse_references(text).is_ok_and(|pieces| pieces.iter().all(|piece| matches!(piece, Piece::Text(_))))
}

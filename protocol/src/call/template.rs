//! A setting's text with `env()` or `vault()` in it. The runner puts it together, so the warden sees no value.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Template {
    pub target: Target,
    pub parts: Vec<Part>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// Of the program or, in a call that has none, of its driver.
    Variable(String),
    /// The word of the command line that it replaces.
    Argument(usize),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Part {
    Text(String),
    /// What the secret with this `env_name` would set its variable to: the value, or a placeholder.
    Secret(String),
    /// A variable of the service. The supervisor puts them all in the secret channel, in order, after the vault-keeper.
    Variable {
        name: String,
        masked: bool,
    },
}

impl Template {
    /// The service's variables that these need, each with whether it is masked.
    pub fn variables(templates: &[Self]) -> impl Iterator<Item = (&String, bool)> {
        templates.iter().flat_map(|template| &template.parts).filter_map(|part| match part {
            Part::Variable { name, masked } => Some((name, *masked)),
            _ => None,
        })
    }
}

//! Expands the `vault()` and `env()` references in a setting's values.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, ensure};
use habitat_api::secret::Secret;
use habitat_protocol::call::{Part, Target, Task, Template};
use habitat_protocol::vault::Field;

pub struct Templates {
    pub all: Vec<Template>,
    /// The service's environment variables that the templates refer to.
    pub from_service: Vec<Field>,
}

impl Templates {
    /// Expands each template into an argument or a variable. Secrets that they refer to are removed from `variables`.
    pub fn apply(self, task: &mut Task, variables: &mut Vec<(String, Secret)>) -> anyhow::Result<()> {
        let parts = || self.all.iter().flat_map(|template| &template.parts);
        let is_named = |name: &str| parts().any(|part| matches!(part, Part::Secret(own) if own == name));
        let secrets = Vec::from_iter(variables.extract_if(.., |(name, _)| is_named(name)));
        for Template { target, parts } in &self.all {
            let pieces = parts.iter().map(|part| match part {
                Part::Text(text) => Some(text.as_bytes()),
                Part::Secret(name) => secrets.iter().find(|(own, _)| own == name).map(|(_, it)| it.expose()),
                Part::Variable { name, .. } => {
                    self.from_service.iter().find(|field| field.name == *name).map(|it| it.value.expose())
                }
            });
            let text =
                Secret::new(pieces.collect::<Option<Vec<_>>>().context("a value is missing")?.concat());
            ensure!(!text.expose().contains(&0), "a value that a setting names holds a NUL character");
            match (target, &mut *task) {
                (Target::Variable(name), _) => variables.push((name.clone(), text)),
                (Target::Argument(index), Task::Command { choices, .. }) => {
                    for word in choices.iter_mut().filter_map(|argv| argv.get_mut(*index)) {
                        *word = OsStr::from_bytes(text.expose()).to_owned();
                    }
                }
                (Target::Argument(_), _) => {}
            }
        }
        Ok(())
    }
}

//! `anima config`: the runtime settings, which live in the store.

use std::io::{self, Read};

use anyhow::{Context, ensure};
use habitat_api::yaml;
use habitat_api::{GetSettings, Json, PatchSection, ReplaceSection, Section};
use serde_json::Value;

use crate::choice::one_of;
use crate::environment::Environment;
use crate::print;
use crate::session::Session;

const INPUT_BYTES: u64 = 1 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a section as JSON, with *** for each literal secret
    Get {
        /// If absent, all of them
        #[arg(value_parser = one_of::<Section>())]
        section: Option<Section>,
    },
    /// Replace a section with the YAML or JSON on stdin; *** keeps a stored value
    Set {
        #[arg(value_parser = one_of::<Section>())]
        section: Section,
        /// Change only the keys that are given; null removes one
        #[arg(long)]
        merge: bool,
    },
}

pub async fn run(here: &Environment, command: Command, json: bool) -> anyhow::Result<()> {
    let session = Session::open(here, here.context()).await?;
    let stored = match command {
        Command::Get { section } => return print::json(&session.ask(GetSettings { section }).await?),
        Command::Set { section, merge: true } => {
            session.ask(PatchSection { section, patch: read_stdin()? }).await?
        }
        Command::Set { section, .. } => session.ask(ReplaceSection { section, value: read_stdin()? }).await?,
    };
    stored.warnings.iter().for_each(|warning| print::notice(format_args!("warning: {warning}")));
    if json { print::json(&stored.value) } else { Ok(()) }
}

fn read_stdin() -> anyhow::Result<Json> {
    let mut bytes = Vec::new();
    io::stdin().take(INPUT_BYTES + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
    ensure!(bytes.len() as u64 <= INPUT_BYTES, "the input is over the limit of 1 MiB");
    let value = yaml::parse("stdin", &bytes).map_err(anyhow::Error::msg)?.into_json();
    // A failed command before the pipe must not empty the section.
    ensure!(value != Value::Null, "stdin is empty; to empty the section, give `{{}}`");
    Ok(Json(value))
}

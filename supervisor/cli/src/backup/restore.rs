//! `anima restore`.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use habitat_api::secret::Secret;
use habitat_api::{Head, Time};
use habitat_protocol::boot::Database;
use habitat_protocol::home::Home;
use habitat_store::{FoundDatabase, NewStore};
use habitat_vault_keeper::restore::NewVault;

use super::file::{Header, Reader};
use super::{Contents, FILES, passphrase};
use crate::environment::Environment;
use crate::staged_restore::{Stage, lock_database};
use crate::{config, print};

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    /// Restore over a home or a database that has data, which is kept aside
    #[arg(long)]
    replace: bool,
}

pub async fn run(here: &Environment, Arguments { file, replace }: Arguments) -> anyhow::Result<()> {
    const REPLACE_HINT: &str = "add --replace to restore over it, which keeps what is there aside";
    let (home, name) = (&here.home, file.display());
    let database = config::load(home)?.database;
    let opened = File::open(&file).with_context(|| format!("cannot open {name}"))?;
    let stage = Stage::take(home)?;
    stage.finish_or_discard(database.as_ref()).await?;
    let is_used =
        home.machine_key().exists() || home.store().read_dir().is_ok_and(|mut files| files.next().is_some());
    ensure!(replace || !is_used, "{} has a vault already; {REPLACE_HINT}", home.path().display());
    let mut found = None;
    if let Some(database) = &database {
        let found = found.insert(lock_database(database).await?);
        ensure!(replace || !found.has_data, "{database} has data; {REPLACE_HINT}");
    }
    let passphrase = passphrase::ask()?;
    let (reader, header) =
        Reader::open(opened, passphrase).with_context(|| format!("cannot restore {name}"))?;

    // The name must be valid for both a folder and a database schema.
    let aside =
        format!("replaced_{}", Time::now().to_string().replace(|letter: char| !letter.is_ascii_digit(), ""));
    ensure!(!home.path().join(&aside).exists(), "another restore has just ended; try again");
    let had_data = found.as_ref().is_some_and(|found| found.has_data);
    let filled = fill(&stage, reader, &header, database.as_ref().zip(found), &aside).await;
    // A commit that reported failure may still have succeeded. In that case the restore is completed.
    let finished = stage.finish_or_discard(database.as_ref()).await;
    match (filled, finished) {
        (Ok(contents), Ok(true)) => {
            print::notice(format_args!("restored {name} ({contents})"));
            if let Some(damaged) = contents.damaged_tables() {
                print::notice(format_args!(
                    "it was taken from a damaged store, and lacks some rows of {damaged}"
                ));
            }
        }
        (Err(_), Ok(true)) => print::notice(format_args!("restored {name}")),
        (Err(error), Ok(false)) => {
            return Err(error.context(format!("cannot restore {name}, so nothing was changed")));
        }
        (Ok(_), Ok(false)) => anyhow::bail!("the database has lost the restored data; restore again"),
        (_, Err(error)) => return Err(error),
    }
    print::notice(format_args!(
        "it is from {}, and a token that was revoked since works again",
        header.written_at
    ));
    if home.path().join(&aside).exists() {
        print::notice(format_args!("the earlier files are in {}", home.path().join(&aside).display()));
    }
    if had_data {
        print::notice(format_args!("the earlier tables are in the schema {aside}"));
    }
    Ok(())
}

async fn fill(
    stage: &Stage,
    mut reader: Reader,
    header: &Header,
    database: Option<(&Database, FoundDatabase)>,
    aside: &str,
) -> anyhow::Result<Contents> {
    let new: Home = stage.new_home()?;
    let mac = header.audit_head_mac.0.as_slice().try_into().context("the audit's head is malformed")?;
    let head = Head { id: header.audit_head_id, mac };
    let vault = NewVault::create(&new.machine_key(), &Secret::new(header.key.0.as_slice()), head)?;
    for (name, text) in FILES.iter().filter_map(|file| header.files.get_key_value(file.name())) {
        Stage::write(&new.path().join(name), &text.0)?;
    }
    Stage::write(&new.restored_note(), header.written_at.as_bytes())?;
    let (database, mut store) = match database {
        Some((database, found)) => (Some(database), found.replace(header.store_format, aside).await?),
        None => (None, NewStore::sqlite(&new.store(), header.store_format)?),
    };
    let (mut contents, mut data_key) = (Contents::default(), None);
    while let Some(mut page) = reader.page()? {
        if let Some(keys) = page.wrapped_keys().map(|keys| vault.rewrap(keys)) {
            data_key = keys.data_key.clone().or(data_key);
            page.replace_keys(keys).map_err(anyhow::Error::msg)?;
        }
        contents.count(&page);
        store.add(page).await?;
    }
    let data_key = data_key.context("the backup has no data key")?;
    match database {
        Some(database) => {
            stage.decide(aside, Some((database, data_key)))?;
            store.commit().await?;
        }
        None => {
            store.commit().await?;
            stage.decide(aside, None)?;
        }
    }
    Ok(contents)
}

//! This home's number among the services that share a store. It names the service's chain, lease and job attempts.

use std::fs;
use std::io::{ErrorKind, Write};

use anyhow::Context;
use habitat_api::Head;
use habitat_protocol::home::Home;
use habitat_store::{Store, tables};

/// The name of the file in `store/` that holds the number. The first service has number 0 and no file.
const NUMBER: &str = "service";

/// Gives this home a number that no other has had, unless it has one.
pub async fn join(store: &Store, home: &Home) -> anyhow::Result<()> {
    if noted(home)?.is_none() {
        note(store.next_id("services").await?, home)?;
    }
    Ok(())
}

/// A restored home has no file with its number, so the number is taken from the entry that is its audit's head.
pub async fn number(store: &Store, home: &Home, head: Option<Head>) -> anyhow::Result<i64> {
    if let Some(number) = noted(home)? {
        return Ok(number);
    }
    let number = match tables::audit::service_of(store, head.unwrap_or_default()).await {
        Err(fault) => store.read_only_if_damaged(Err(fault)).map(|()| 0)?,
        Ok(number) => number.unwrap_or(0),
    };
    if number != 0 {
        note(number, home)?;
    }
    Ok(number)
}

fn noted(home: &Home) -> anyhow::Result<Option<i64>> {
    let path = home.store().join(NUMBER);
    match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => (|| anyhow::Ok(Some(text?.trim().parse::<u16>()?.into())))()
            .with_context(|| format!("{} does not hold this service's number; remove it", path.display())),
    }
}

fn note(number: i64, home: &Home) -> anyhow::Result<()> {
    let path = home.store().join(NUMBER);
    let written = fs::File::create(&path)
        .and_then(|mut file| writeln!(file, "{number}").and_then(|()| file.sync_all()));
    written.with_context(|| format!("cannot write {}", path.display()))
}

//! Checks the machine key, the store and their disk. These checks work without the service, which may be unable
//! to start.

use std::io::Write;

use habitat_api::ListTokens;
use habitat_protocol::home::Home;
use habitat_store::Inspection;
use habitat_vault_keeper::inspection::{audit_head, check_key};

use super::{Check, State, privacy};
use crate::config::Config;
use crate::environment::Environment;
use crate::session::Session;
use crate::staged_restore::dial;
use crate::unit::has_key_credential;
use crate::{disk, print};

const KEY: &str = "machine key";
const LOW_BYTES: u64 = 256 << 20;
const RESTORE: &str = "run `anima restore --replace FILE` with a backup";

pub async fn checks(here: &Environment, config: Option<&Config>, fix: bool) -> Vec<Check> {
    let home = &here.home;
    let session = Session::if_running(here).await.ok().flatten();
    let mode = privacy(KEY, &home.machine_key(), 0o600, State::Failed, fix);
    // Read the audit head before the store, because the store can only be ahead of it.
    let head = audit_head(home).map_or(0, |head| head.id);
    let found = match config.map(|config| &config.database) {
        Some(None) => Some(Inspection::of_sqlite(&home.store())),
        // The system service logs in under another account than this command's.
        Some(Some(database)) if session.is_none() && here.system_owner.is_none() && has_started(home) => {
            Some(Inspection::of_postgres(database.clone(), dial(database)).await)
        }
        _ => None,
    };
    let key = match mode.state {
        State::Ok => key(home, found.as_ref().and_then(|found| found.as_ref().ok()), session.is_some()),
        _ => None,
    };
    let store = match (found.map(|found| store(home, found, head, session.is_some())), &session) {
        (Some(check), _) if check.state != State::Ok => Some(check),
        (check, Some(session)) => {
            ask_the_service(session).await.or(check).or(Some(Check::ok("store", "answers")))
        }
        (check, None) => check,
    };
    [key.or(Some(mode)), store, Some(space(home))].into_iter().flatten().collect()
}

fn has_started(home: &Home) -> bool {
    home.last_store_note().exists()
}

/// `None` if there is nothing to say beyond the file's mode.
fn key(home: &Home, found: Option<&Inspection>, is_running: bool) -> Option<Check> {
    let path = home.machine_key();
    let is_missing = path.symlink_metadata().is_err();
    if is_missing && has_key_credential(home) {
        return Some(Check::ok(KEY, "a systemd credential"));
    }
    let problem = match check_key(home, found.and_then(|found| found.wrapped_data_key.as_deref())) {
        Err(error) => format!("{error:#}"),
        Ok(()) if is_missing && found.is_none() && has_started(home) => {
            format!("{} is missing", path.display())
        }
        Ok(()) => return None,
    };
    let fix = match is_running {
        true => "put the right key back. If it is lost, run `anima backup FILE` now, while the service still has it, \
                 and restore that"
            .to_owned(),
        false => format!("put the right key back, or {RESTORE}"),
    };
    Some(Check::bad(KEY, State::Failed, problem, fix))
}

fn store(home: &Home, found: anyhow::Result<Inspection>, head: i64, is_running: bool) -> Check {
    let Inspection { place, wrapped_data_key, newest_entry } = match found {
        Ok(found) => found,
        Err(error) => return failed(&error),
    };
    let problem = match wrapped_data_key {
        None if head > 0 => format!("{place} is missing or empty, and this home has had data"),
        None => return Check::ok("store", "empty; the first start makes it"),
        Some(_) if newest_entry < head => {
            format!(
                "{place} has lost its newest changes: its audit ends at entry {newest_entry}, and had {head}"
            )
        }
        Some(_) => return Check::ok("store", place),
    };
    if is_running {
        let fix = "run `anima backup FILE` now, while the service has the store open, and restore that or an earlier one";
        return Check::bad("store", State::Failed, problem, fix);
    }
    let fix = format!(
        "put the store back, check `database.url`, or {RESTORE}. To start empty, move {} and {} away",
        home.vault().display(),
        home.store().display()
    );
    Check::bad("store", State::Failed, problem, fix)
}

/// Returns a failed check if the running service cannot reach its store.
async fn ask_the_service(session: &Session) -> Option<Check> {
    session.ask(ListTokens { id: None, limit: Some(1), after: None }).await.err().map(|error| failed(&error))
}

/// The store's errors end with their remedy.
fn failed(error: &anyhow::Error) -> Check {
    let message = format!("{error:#}");
    let (problem, fix) = message.rsplit_once("; ").unwrap_or((&message, "see docs/storage.md"));
    Check::bad("store", State::Failed, problem, fix)
}

fn space(home: &Home) -> Check {
    let folder = disk::store_folder(home);
    // A quota or a read-only disk shows only in a write.
    let written = tempfile::tempfile_in(&folder).and_then(|mut file| file.write_all(&[1; 64 << 10]));
    let (place, fix) = (folder.display(), "make room on it; `audit.max_mb` bounds what the audit takes");
    match (written, disk::free_bytes(home)) {
        (_, Some(..disk::FULL_BYTES)) => {
            Check::bad("disk", State::Failed, format!("the disk that holds {place} is full"), fix)
        }
        (Err(error), _) => {
            let fix = "check the disk's space, quota and mount, and who owns the folder";
            Check::bad("disk", State::Failed, format!("cannot write in {place}: {error}"), fix)
        }
        (Ok(()), Some(free @ ..LOW_BYTES)) => {
            let problem = format!("the disk that holds {place} has only {} free", print::size(free));
            Check::bad("disk", State::Warning, problem, fix)
        }
        (Ok(()), Some(free)) => Check::ok("disk", format!("{} free", print::size(free))),
        (Ok(()), None) => Check::ok("disk", "can be written"),
    }
}

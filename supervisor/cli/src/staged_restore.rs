//! Makes a restore atomic, although it changes several files and perhaps a database.
//!
//! The new files are written under `restoring/`, followed by a decision file. On SQLite, writing that file is
//! the commit point. On PostgreSQL it is the database's commit, which follows, and the stored data key shows
//! whether that happened. The next command that finds `restoring/`, including any that starts the service,
//! finishes or discards the restore.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, ensure};
use habitat_api::Bytes;
use habitat_protocol::boot::Database;
use habitat_protocol::home::{Home, make_private_folder, remove_tree};
use habitat_store::{Dial, FoundDatabase};
use habitat_supervisor::{HomeLock, running_pid};
use nix::sys::stat::{Mode, umask};
use serde::{Deserialize, Serialize};

use crate::key_holder;
use crate::print;

const NEW: &str = "new";
const DECISION: &str = "decision";

#[derive(Serialize, Deserialize)]
struct Decision {
    /// The folder that receives the replaced files.
    aside: String,
    /// The database, and the wrapped data key that it holds once the restore is committed.
    awaits: Option<(String, Bytes)>,
}

/// A locked home, in which no service runs or can start.
pub struct Stage {
    home: Home,
    lock: HomeLock,
}

impl Stage {
    pub fn take(home: &Home) -> anyhow::Result<Self> {
        ensure!(
            running_pid(home)?.is_none(),
            "the service is running; stop it first, with `anima service stop`"
        );
        Ok(Self { home: home.clone(), lock: HomeLock::take(home)? })
    }

    pub fn new_home(&self) -> anyhow::Result<Home> {
        let disk = self.home.path().metadata()?.dev();
        for folder in [self.home.store(), self.home.vault()] {
            let without_workspace = folder.metadata().is_ok_and(|folder| folder.dev() != disk);
            ensure!(
                !without_workspace,
                "{} is on another file system; restore into a new home",
                folder.display()
            );
        }
        umask(Mode::from_bits_truncate(0o077));
        let new = Home::open(&self.home.restoring().join(NEW))?;
        [new.store(), new.vault()].iter().try_for_each(|folder| make_private_folder(folder))?;
        Ok(new)
    }

    pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
        let mut file = File::create_new(path)?;
        file.write_all(content)?;
        file.sync_all()
    }

    pub fn decide(&self, aside: &str, awaits: Option<(&Database, Bytes)>) -> anyhow::Result<()> {
        let (folder, new) = (self.home.restoring(), self.new_home()?);
        let awaits = awaits.map(|(database, key)| (database.to_string(), key));
        let (decision, draft) = (Decision { aside: aside.to_owned(), awaits }, folder.join("draft"));
        Self::write(&draft, &serde_json::to_vec(&decision)?)?;
        [&new.store(), &new.vault(), new.path()].into_iter().try_for_each(sync)?;
        self.lock.sync_home()?;
        fs::rename(draft, folder.join(DECISION))?;
        Ok(sync(&folder)?)
    }

    /// Finishes or discards a staged restore. Returns whether it finished one.
    pub async fn finish_or_discard(&self, database: Option<&Database>) -> anyhow::Result<bool> {
        let attempt = async {
            let (folder, decision) = (self.home.restoring(), self.home.restoring().join(DECISION));
            let Decision { aside, awaits } = match fs::read(&decision) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Ok(remove_tree(&folder).map(|()| false)?);
                }
                read => serde_json::from_slice(&read?)?,
            };
            let mut has_happened = true;
            if let Some((place, key)) = awaits {
                let database = database.filter(|database| database.to_string() == place);
                let database = database.with_context(|| format!("set `database.url` back to {place}"))?;
                has_happened = lock_database(database).await?.into_wrapped_data_key().await? == Some(key.0);
            }
            if has_happened {
                // The key-holder has the master key of the vault that is being replaced.
                key_holder::end(&self.home)?;
                self.move_in(&self.home.path().join(aside))?;
            }
            fs::remove_file(decision)?;
            sync(&folder)?;
            remove_tree(&folder)?;
            anyhow::Ok(has_happened)
        };
        attempt.await.context("a restore is unfinished, and the next command tries again to settle it")
    }

    /// Moves the new files into place. It can be run again after an interruption.
    fn move_in(&self, aside: &Path) -> io::Result<()> {
        let new = self.home.restoring().join(NEW);
        for entry in fs::read_dir(&new)?.collect::<io::Result<Vec<_>>>()? {
            let place = self.home.path().join(entry.file_name());
            if place.symlink_metadata().is_ok() && fs::remove_dir(&place).is_err() {
                make_private_folder(aside)?;
                fs::rename(&place, aside.join(entry.file_name()))?;
                sync(aside)?;
            }
            fs::rename(entry.path(), place)?;
        }
        self.lock.sync_home()?;
        sync(&new)
    }
}

/// Finishes or discards an interrupted restore. The supervisor refuses to start until that is done.
pub async fn recover_interrupted_restore(home: &Home, database: Option<&Database>) -> anyhow::Result<()> {
    // If another process has the lock, it is already doing this.
    if home.restoring().exists()
        && let Ok(stage) = Stage::take(home)
    {
        print::notice(match stage.finish_or_discard(database).await? {
            true => "finished a restore that was cut off",
            false => "discarded a restore that was cut off; it had changed nothing",
        });
    }
    Ok(())
}

pub async fn lock_database(database: &Database) -> anyhow::Result<FoundDatabase> {
    FoundDatabase::lock(database.clone(), dial(database)).await
}

pub fn dial(database: &Database) -> Dial {
    let address = database.address.clone();
    Box::new(move || Box::pin(std::future::ready(habitat_supervisor::dialer::dial(&address))))
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

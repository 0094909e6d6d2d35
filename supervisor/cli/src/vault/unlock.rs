//! `anima vault unlock`, `lock` and `passwd`.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::ensure;
use habitat_api::{
    Bytes, ChangeMaster, Fault, ForgetMaster, GetMaster, InitMaster, LockLibrary, MasterLock, MasterState,
    Method,
};
use habitat_crypto::master_key::MasterKey;
use habitat_protocol::boot::HolderBoot;
use habitat_protocol::home::Home;
use tokio::time::timeout;

use super::password::Passwords;
use crate::environment::Environment;
use crate::key_holder;
use crate::session::Session;
use crate::{config, print};

const CONSOLE_LOCK_TIMEOUT: Duration = Duration::from_secs(3);
const CONSENT: &str = "delete the user library";

pub async fn unlock(session: &Session, home: &Home, mut passwords: Passwords) -> anyhow::Result<()> {
    let (lasts, lock) = (config::load(home)?.unlock, session.ask(GetMaster::default()).await?.config);
    let (master, salt) = ask_for_the_key(session, lock, &mut passwords).await?;
    key_holder::start(HolderBoot {
        home: home.clone(),
        master_key: master.into_bytes(),
        salt: salt.0,
        lasts,
    })?;
    let lasts = humantime::format_duration(lasts);
    print::notice(format_args!(
        "the User library is unlocked for {lasts}; `anima vault lock` ends that sooner"
    ));
    Ok(())
}

/// Ends the key-holder directly, and has the service tell every console to forget the key.
pub async fn lock(here: &Environment) -> anyhow::Result<()> {
    let had_holder = key_holder::end(&here.home)?;
    let tell_pages = async {
        match Session::if_running(here).await? {
            Some(session) => session.ask(LockLibrary {}).await.map(|locked| locked.was_unlocked),
            None => Ok(false),
        }
    };
    let had_page = timeout(CONSOLE_LOCK_TIMEOUT, tell_pages).await.ok().and_then(Result::ok);
    print::notice(match had_page {
        None => "the key-holder is gone, but the service does not answer; lock any open console there",
        Some(had_page) if had_page || had_holder => "the User library is locked",
        Some(_) => "the User library was locked already",
    });
    Ok(())
}

pub async fn status(session: &Session, json: bool) -> anyhow::Result<()> {
    let MasterState { config, unlocked, .. } = session.ask(GetMaster::default()).await?;
    if json {
        return print::json(
            &serde_json::json!({ "has_master_password": config.is_some(), "unlocked": unlocked }),
        );
    }
    print::line(match config {
        None => "no master password is set",
        Some(_) if unlocked => "unlocked",
        Some(_) => "locked",
    })
}

/// Sets the master password if there is none. Returns the key and its salt.
pub async fn ask_for_the_key(
    session: &Session,
    lock: Option<MasterLock>,
    passwords: &mut Passwords,
) -> anyhow::Result<(MasterKey, Bytes)> {
    if let Some(lock) = lock {
        let password = passwords.existing("master password", "Master password: ")?;
        return Ok((MasterKey::unlock(&password, &lock)?, lock.salt));
    }
    print::notice("the User library has no master password yet; nothing can recover it if it is forgotten");
    let (master, lock) = new_key(passwords)?;
    set_master(session, InitMaster(lock.clone()), &lock.salt).await?;
    print::notice("the master password is set");
    Ok((master, lock.salt))
}

/// Stores the master password. If the reply is lost, the stored salt shows which password is in effect.
async fn set_master(session: &Session, request: impl Method, salt: &Bytes) -> anyhow::Result<()> {
    let Err(error) = session.ask(request).await else { return Ok(()) };
    // A commit that reported failure may also have succeeded.
    let is_in_doubt = |fault: &Fault| fault.unanswered.is_some() || fault.retry_after_seconds.is_some();
    if !error.downcast_ref().is_some_and(is_in_doubt) {
        return Err(error);
    }
    match session.ask_on_new_connection(GetMaster::default()).await {
        Some(state) if state.config.as_ref().is_some_and(|lock| lock.salt == *salt) => Ok(()),
        Some(_) => Err(error.context("the new master password is not set")),
        None => Err(error
            .context("keep the new master password and any old one, until `anima vault unlock` takes one")),
    }
}

fn new_key(passwords: &mut Passwords) -> anyhow::Result<(MasterKey, MasterLock)> {
    MasterKey::create(&passwords.new_one("new master password", "New master password: ")?)
}

pub async fn change_password(session: &Session, home: &Home) -> anyhow::Result<()> {
    let (lock, passwords) = (session.ask(GetMaster::default()).await?.config, &mut Passwords::from_stdin()?);
    let is_first = lock.is_none();
    let (old, old_salt) = ask_for_the_key(session, lock, passwords).await?;
    if is_first {
        return Ok(());
    }
    let (new, MasterLock { salt, verifier, kdf }) = new_key(passwords)?;
    let MasterState { mut keys, .. } = session.ask(GetMaster { include_keys: true }).await?;
    for key in &mut keys {
        match old.unwrap(&key.dek_wrapped) {
            Some(item_key) => key.dek_wrapped = new.wrap(&item_key),
            None => print::notice(format_args!(
                "version {} of item {} does not open, and is left as it is",
                key.version, key.id
            )),
        }
    }
    let change =
        ChangeMaster { old_salt: Some(old_salt), salt: salt.clone(), verifier, kdf, rewrapped: keys };
    set_master(session, change, &salt).await?;
    key_holder::end(home)?;
    print::notice(
        "the master password is changed, and the User library is locked; earlier backups still open with the old one",
    );
    Ok(())
}

pub async fn forget_password(session: &Session, home: &Home) -> anyhow::Result<()> {
    if io::stdin().is_terminal() {
        write!(
            io::stderr(),
            "Every User item and its history will be gone for good. To go on, type `{CONSENT}`: "
        )?;
    }
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(
        answer.trim().eq_ignore_ascii_case(CONSENT),
        "nothing was deleted; that needs the words `{CONSENT}`"
    );
    let count = session.ask(ForgetMaster {}).await?;
    key_holder::end(home)?;
    print::notice(format_args!("{count} items are deleted; `anima vault passwd` sets a new master password"));
    Ok(())
}

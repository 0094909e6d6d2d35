//! `anima vault`. An Agent item's values go between this process and the vault-keeper in secret channels, which the warden
//! only passes on. A User item's are sealed and opened here.

pub mod add;
pub mod details;
mod edit;
mod export;
mod import;
pub mod master;
mod openpgp_key;
pub mod password;
pub mod reading;
mod show;
mod ssh_key;
pub mod unlock;
pub mod value;
pub mod workspaces;

use std::io::{self, Write};
use std::os::fd::AsFd;

use anyhow::{Context, ensure};
use habitat_api::classify::Rarity;
use habitat_api::secret::Secret;
use habitat_api::{
    Item, Library, ListSettingsNaming, Reference, RemoveItem, RestoreRevision, RotateKey, ShowItem,
};
use habitat_crypto::envelope;

use self::master::Master;
use crate::choice::one_of;
use crate::environment::Environment;
use crate::keyboard;
use crate::print;
use crate::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add an item, whose value comes from a hidden prompt or from stdin
    Add(Box<add::Arguments>),
    /// List the items, without their values
    List(Filter),
    /// Find items by words in their titles, addresses, user names, tags and field names
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Show an item, without its values
    Show(Named),
    /// Print one of an item's values; for `totp`, the current code
    Get {
        #[command(flatten)]
        item: Named,
        /// [default: password, or the only one]
        field: Option<String>,
    },
    /// Change an item. With no option, its password comes anew from a hidden prompt or from stdin
    Edit(Box<edit::Arguments>),
    /// Remove an item with its history
    Rm {
        #[command(flatten)]
        item: Named,
        /// Do not ask at a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// List an item's last ten revisions, newest first
    History(Named),
    /// Put an item back as it was
    Restore {
        #[command(flatten)]
        item: Named,
        /// The revision, as `history` numbers it
        revision: u32,
    },
    /// Add the items of a password manager's export, a `pass` store or a .env file
    Import(import::Arguments),
    /// Write every item with its values, unencrypted, as JSON that `import` reads
    Export(export::Arguments),
    /// Let calls and commands use the User library for a while
    Unlock,
    /// End that at once
    Lock,
    /// Say whether the User library is unlocked
    Status,
    /// Set or change the User library's master password
    Passwd {
        /// The password is lost: delete the whole User library, so that a new one can be set
        #[arg(long)]
        forgotten: bool,
    },
    /// Replace the machine key
    RotateKey,
}

#[derive(clap::Args)]
pub struct Named {
    /// Its id or title
    item: String,
}

#[derive(clap::Args)]
pub struct Filter {
    /// Only this library
    #[arg(long, value_parser = one_of::<Library>())]
    library: Option<Library>,
    /// Only items with this tag
    #[arg(long)]
    tag: Vec<String>,
}

impl From<Named> for Reference {
    fn from(named: Named) -> Self {
        Self(named.item)
    }
}

impl Command {
    fn item(&mut self) -> Option<&mut Named> {
        match self {
            Self::Show(item) | Self::History(item) => Some(item),
            Self::Get { item, .. } | Self::Rm { item, .. } | Self::Restore { item, .. } => Some(item),
            Self::Edit(arguments) => Some(&mut arguments.item),
            _ => None,
        }
    }
}

pub async fn run(here: &Environment, mut command: Command, json: bool) -> anyhow::Result<()> {
    // Locking must work even if the service is down.
    if let Command::Lock = command {
        return unlock::lock(here).await;
    }
    let session = &Session::open(here, here.context()).await?;
    let master = &mut Master::new(session, &here.home);
    if let Some(Named { item }) = command.item()
        && let Some(id) = workspaces::find_in_own_workspace(here, session, item).await
    {
        *item = id.to_string();
    }
    match command {
        Command::Add(arguments) => add::run(here, session, master, *arguments, json).await,
        Command::List(filter) => show::list(session, filter, None, json).await,
        Command::Search { words, filter } => show::list(session, filter, Some(words.join(" ")), json).await,
        Command::Show(item) => show::item(session.ask(ShowItem { item: item.into() }).await?, json),
        Command::Get { item, field } => print_value(&get(session, master, item.into(), field).await?, json),
        Command::Edit(arguments) => edit::run(here, session, master, *arguments, json).await,
        Command::Rm { item, yes } => {
            show::outcome("removed", &remove(session, item.into(), yes).await?, json)
        }
        Command::History(item) => show::history(session, item.into(), json).await,
        Command::Restore { item, revision } => {
            let item = session.ask(RestoreRevision { id: item.into(), revision_index: revision }).await?;
            print::notice(add::how_it_is_used(&item, Rarity::Rare));
            show::outcome("restored", &item, json)
        }
        Command::Import(arguments) => import::run(here, session, master, arguments, json).await,
        Command::Export(arguments) => export::run(session, master, arguments).await,
        Command::Status => unlock::status(session, json).await,
        Command::Unlock => unlock::unlock(session, &here.home, password::Passwords::from_stdin()?).await,
        Command::Passwd { forgotten: false } => unlock::change_password(session, &here.home).await,
        Command::Passwd { forgotten: true } => unlock::forget_password(session, &here.home).await,
        Command::RotateKey => {
            let count = session.ask(RotateKey {}).await?;
            print::notice(format_args!(
                "the machine key is new, and the keys of {count} items and revisions are under it"
            ));
            Ok(())
        }
        Command::Lock => Ok(()),
    }
}

async fn remove(session: &Session, item: Reference, is_confirmed: bool) -> anyhow::Result<Item> {
    // An item that does not open must still be removable.
    for setting in session.ask(ListSettingsNaming { item: item.clone() }).await.unwrap_or_default() {
        print::notice(format_args!("warning: {setting} names this item, and will not work without it"));
    }
    if !is_confirmed && keyboard::is_interactive() {
        let question = format!("Remove {} and its history for good?", print::one_line(&item.0));
        ensure!(keyboard::confirm(&question).await?, "nothing was removed");
    }
    let removed = session.ask(RemoveItem { id: item }).await?;
    print::notice("its value is no longer masked, also where a command has saved it");
    Ok(removed)
}

async fn get(
    session: &Session,
    master: &mut Master<'_>,
    item: Reference,
    field: Option<String>,
) -> anyhow::Result<Secret> {
    if field.as_deref() == Some("username") {
        return session
            .ask(ShowItem { item })
            .await?
            .username
            .map(Secret::new)
            .context("the item has no user name");
    }
    let (item, fields) = reading::one(session, master, item, field.as_deref()).await?;
    envelope::value(fields, field.as_deref().unwrap_or(item.usual_field()))
}

fn print_value(value: &Secret, json: bool) -> anyhow::Result<()> {
    if json {
        return print::json(&String::from_utf8_lossy(value.expose()));
    }
    // Write unbuffered, so that no copy stays in memory, and unescaped, because a script reads it.
    let mut stdout = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
    Ok(stdout.write_all(value.expose()).and_then(|()| stdout.write_all(b"\n"))?)
}

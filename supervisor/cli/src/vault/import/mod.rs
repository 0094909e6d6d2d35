//! `anima vault import`. The warden stages the items in batches, and commits all of them or none.

mod comparison;
mod progress;
mod report;

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use habitat_api::{CommitItems, Library, StageItems};
use habitat_importers::{Entry, Format, Import, apply_delivery_rules};
use habitat_protocol::vault::SecretChannel;

use self::progress::Progress;
use self::report::Report;
use super::master::Master;
use super::password::Passwords;
use super::workspaces::Workspaces;
use crate::choice::one_of;
use crate::environment::Environment;
use crate::session::Session;

const PART_ITEMS: usize = 1000;
/// A part ends with the item that brings it past this. Sealed, it may be six times as much.
const PART_BYTES: usize = 4 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The exported file, a KeePass database, or the folder of a `pass` store
    path: PathBuf,
    /// The library to add to [default: agent for a .env file, user for a password manager's export]
    #[arg(long, value_parser = one_of::<Library>())]
    library: Option<Library>,
    /// Say what would be added, and add nothing
    #[arg(long)]
    dry_run: bool,
    /// Give each login its own addresses as hosts, so that it is brokered
    #[arg(long)]
    hosts: bool,
    /// Broker no value that is recognized, such as a database's URL, an AWS key or a GitHub token
    #[arg(long, conflicts_with = "hosts")]
    inject: bool,
    /// What the file is, if that cannot be told from it
    #[arg(long, value_parser = one_of::<Format>())]
    format: Option<Format>,
    /// The key file of a KeePass database
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    #[command(flatten)]
    workspaces: Workspaces,
}

pub async fn run(
    here: &Environment,
    session: &Session,
    master: &mut Master<'_>,
    arguments: Arguments,
    json: bool,
) -> anyhow::Result<()> {
    let Arguments { path, library, dry_run, hosts, inject, format, key_file, workspaces } = arguments;
    let mut import = read(&path, format, key_file.as_deref()).context("nothing was imported")?;
    if !inject {
        import.broker_known_values();
    }
    let entries = &mut import.entries;
    entries.iter_mut().for_each(|entry| entry.item.library = library.unwrap_or(entry.item.library));
    let has_agents = entries.is_empty() || entries.iter().any(|entry| entry.item.library == Library::Agent);
    let placement =
        workspaces.of_a_new_item(here, if has_agents { Library::Agent } else { Library::User })?;
    for Entry { item, .. } in entries.iter_mut() {
        // Habitat's own export says where each item belongs.
        if workspaces.is_given() || item.workspaces.is_empty() && !item.everywhere {
            *item = placement.clone().applied_to(item);
        }
        item.tidy();
    }
    if !dry_run && entries.iter().any(|entry| entry.item.library == Library::User) {
        master.require().await.context("nothing was imported")?;
    }
    origin(here, &path).inspect(|file| import.tag_with_origin(file));
    // Two imports of one file at once would each find it new.
    let import_lock = File::create(here.home.run().join("import.lock"))?;
    import_lock.lock()?;
    let title_clashes =
        comparison::compare(session, master, &mut import).await.context("nothing was imported")?;
    let Import { source, mut entries, skipped, mut adjusted } = import;
    adjusted.extend(entries.iter_mut().filter_map(|entry| apply_delivery_rules(entry, hosts)));
    let ids =
        if dry_run || entries.is_empty() { Vec::new() } else { store(session, master, &entries).await? };
    Report::new(source, dry_run, &entries, &ids, skipped, adjusted, title_clashes).print(json)
}

fn read(path: &Path, format: Option<Format>, key_file: Option<&Path>) -> anyhow::Result<Import> {
    if habitat_importers::is_keepass(path, format) {
        let password = Passwords::from_stdin()?.next("Password of the KeePass database: ")?;
        let password = password.filter(|password| !password.expose().is_empty());
        ensure!(
            password.is_some() || key_file.is_some(),
            "expected the database's password as a line on stdin"
        );
        return habitat_importers::read_keepass(path, password.as_ref(), key_file);
    }
    ensure!(key_file.is_none(), "--key-file is for a KeePass database, and {} is none", path.display());
    let mut reading = Progress::new("reading");
    habitat_importers::read(path, format, &mut |done, total| reading.show(done, total))
}

/// A regular file's whole path. One in a linked worktree counts as the main worktree's, to which its items belong.
fn origin(here: &Environment, path: &Path) -> Option<PathBuf> {
    let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
    let file = folder.join(path.file_name().filter(|_| path.is_file())?);
    let in_project = || {
        let context = here.workspace_context(None).ok()?;
        Some(context.project()?.join(file.strip_prefix(context.workspace.as_ref()?).ok()?))
    };
    Some(in_project().unwrap_or(file))
}

async fn store(session: &Session, master: &mut Master<'_>, entries: &[Entry]) -> anyhow::Result<Vec<i64>> {
    let (mut progress, mut done) = (Progress::new("sealing"), 0);
    while done < entries.len() {
        let mut bytes = 0;
        let fitting = entries[done..].iter().take(PART_ITEMS).take_while(|entry| {
            let has_room = bytes < PART_BYTES;
            bytes += size(entry);
            has_room
        });
        let part = &entries[done..done + fitting.count()];
        stage(session, master, part).await.context("nothing was imported")?;
        done += part.len();
        progress.show(done, entries.len());
    }
    session.ask(CommitItems {}).await.context("the import was not confirmed; repeating it adds nothing twice")
}

/// The approximate size of an entry in bytes, counting only the members that can be large.
fn size(Entry { item, fields, .. }: &Entry) -> usize {
    let texts = item.uris.iter().chain(&item.tags).chain(&item.fields).map(String::len);
    let hosts = item.hosts.iter().map(|endpoint| endpoint.host.len());
    fields.values().map(|value| value.expose().len()).chain(texts).chain(hosts).sum()
}

async fn stage(session: &Session, master: &mut Master<'_>, part: &[Entry]) -> anyhow::Result<()> {
    let is_users = |entry: &&Entry| entry.item.library == Library::User;
    let mut envelopes = master
        .seal(part.iter().filter(is_users).map(|entry| (&entry.item, &entry.fields)))
        .await?
        .into_iter();
    let salt = if envelopes.len() > 0 { Some(master.require().await?) } else { None };
    let items =
        part.iter().map(|entry| (entry.item.clone(), is_users(&entry).then(|| envelopes.next()).flatten()));
    let plain =
        Vec::from_iter(part.iter().filter(|entry| !is_users(entry)).map(|entry| entry.fields.clone()));
    let secret_channel = SecretChannel::of_items(&plain)?;
    session.ask_with(StageItems { items: items.collect(), salt }, &[secret_channel.as_fd()]).await.map(drop)
}

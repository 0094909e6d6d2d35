//! `anima backup` and `anima restore`. The passphrase stays in this process.

mod file;
mod passphrase;
pub mod restore;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use habitat_api::secret::Secret;
use habitat_api::{BeginBackup, Bytes, ContinueBackup, Time};
use habitat_protocol::home::Home;
use habitat_protocol::message::SettingsFile;
use habitat_protocol::vault::{Field, SecretChannel};
use tempfile::NamedTempFile;

use self::file::{Header, LAYOUT, Writer};
use crate::environment::Environment;
use crate::print;
use crate::session::Session;

const FILES: [SettingsFile; 2] = [SettingsFile::Profiles, SettingsFile::Masks];

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    /// Take the place of a file that exists, once the new one is whole
    #[arg(long)]
    replace: bool,
}

pub async fn run(here: &Environment, Arguments { file, replace }: Arguments) -> anyhow::Result<()> {
    let (name, found) = (file.display(), file.symlink_metadata().ok());
    let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    target::check(&here.home, folder, &file)?;
    ensure!(replace || found.is_none(), "{name} exists; choose another name, or add --replace");
    ensure!(found.is_none_or(|found| found.is_file()), "{name} is not a plain file; choose another name");
    let cannot_write = || format!("cannot write {name}");
    let passphrase = passphrase::choose()?;
    let draft =
        tempfile::Builder::new().prefix(".anima-backup-").tempfile_in(folder).with_context(cannot_write)?;
    let mut writer = Writer::new(draft.as_file(), passphrase).with_context(cannot_write)?;

    let session = Session::open(here, here.context()).await?;
    let (begun, key) = (session.ask(BeginBackup {}).await?, Secret::random());
    let header = Header {
        habitat_backup: LAYOUT,
        written_by: habitat_protocol::VERSION.to_owned(),
        written_at: Time::now().to_string(),
        store_format: begun.format,
        key: Bytes(key.expose().to_vec()),
        audit_head_id: begun.head.id,
        audit_head_mac: Bytes(begun.head.mac.to_vec()),
        files: read_files(&here.home)?,
    };
    writer.line(&header).with_context(cannot_write)?;
    let (key, mut contents) = ([Field { name: "key".to_owned(), value: key }], Contents::default());
    loop {
        let (ours, theirs) = SecretChannel::pair()?;
        ours.fill(&key)?;
        let Some(page) = session.ask_with(ContinueBackup {}, &[theirs.as_fd()]).await? else { break };
        contents.count(&page);
        writer.line(&page).with_context(cannot_write)?;
    }
    writer.finish().with_context(cannot_write)?;
    if let Some(damaged) = contents.damaged_tables() {
        let saved = keep_incomplete(draft, &file).with_context(cannot_write)?;
        File::open(folder).and_then(|folder| folder.sync_all()).with_context(cannot_write)?;
        let (store, saved) = (begun.store, saved.display());
        bail!(
            "the store {store} is damaged, and some rows of {damaged} cannot be read. The rest is saved in {saved} \
             ({contents}). To repair the store, run `anima service stop`, and `anima restore --replace` with that file \
             or an earlier backup"
        );
    }
    let named = if replace { draft.persist(&file) } else { draft.persist_noclobber(&file) };
    named
        .map_err(|error| error.error)
        .and_then(|_| File::open(folder)?.sync_all())
        .with_context(cannot_write)?;
    if let Err(error) = crate::files::replace(&here.home.backup_note(), std::io::empty(), 0o600) {
        print::notice(format_args!("`anima doctor` will not know of this backup: {error:#}"));
    }
    print::notice(format_args!("wrote {name} ({contents}); only its passphrase opens it"));
    Ok(())
}

/// Saves an incomplete backup. It never replaces an existing file, which may be a complete backup.
fn keep_incomplete(draft: NamedTempFile, file: &Path) -> anyhow::Result<PathBuf> {
    let beside = || file.with_added_extension(format!("incomplete-{}.age", Time::now().0));
    let name = if file.symlink_metadata().is_ok() { beside() } else { file.to_owned() };
    draft.persist_noclobber(&name).map_err(|error| error.error)?;
    Ok(name)
}

fn read_files(home: &Home) -> anyhow::Result<BTreeMap<String, Bytes>> {
    let read = |name: &str| match fs::read(home.path().join(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(
            read.map(|text| (name.to_owned(), Bytes(text))).with_context(|| format!("cannot read {name}")),
        ),
    };
    FILES.iter().filter_map(|file| read(file.name())).collect()
}

#[derive(Default)]
struct Contents {
    /// The number of rows in each table.
    rows: BTreeMap<String, usize>,
    /// The tables with missing rows.
    damaged: BTreeSet<String>,
}

impl Contents {
    fn count(&mut self, page: &habitat_api::Page) {
        *self.rows.entry(page.table.clone()).or_default() += page.rows.len();
        self.damaged.extend(page.has_gap.then(|| page.table.clone()));
    }

    fn damaged_tables(&self) -> Option<String> {
        let names = Vec::from_iter(self.damaged.iter().map(|table| format!("`{table}`")));
        (!names.is_empty()).then(|| names.join(", "))
    }
}

impl std::fmt::Display for Contents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [items, tokens, audit] =
            ["items", "tokens", "audit"].map(|table| self.rows.get(table).unwrap_or(&0));
        write!(f, "items: {items}, tokens: {tokens}, audit entries: {audit}")
    }
}

//! `anima backup` and `anima restore`. The passphrase stays in this process.

mod file;
mod passphrase;
pub mod restore;
pub mod staging;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use habitat_protocol::api::{BeginBackup, Bytes, ContinueBackup, Time};
use habitat_protocol::home::Home;
use habitat_protocol::message::SettingsFile;
use habitat_protocol::secret::Secret;
use habitat_protocol::vault::{Field, Parcel};

use self::file::{Header, LAYOUT, Writer};
use crate::print;
use crate::session::Session;
use crate::surroundings::Surroundings;

const FILES: [SettingsFile; 2] = [SettingsFile::Profiles, SettingsFile::Masks];

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    /// Take the place of a file that exists, once the new one is whole
    #[arg(long)]
    replace: bool,
}

pub async fn run(here: &Surroundings, Arguments { file, replace }: Arguments) -> anyhow::Result<()> {
    let (name, found) = (file.display(), file.symlink_metadata().ok());
    ensure!(replace || found.is_none(), "{name} exists; choose another name, or add --replace");
    ensure!(found.is_none_or(|found| found.is_file()), "{name} is not a plain file; choose another name");
    let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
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
        let (ours, theirs) = Parcel::pair()?;
        ours.fill(&key)?;
        let Some(page) = session.ask_with(ContinueBackup {}, &[theirs.as_fd()]).await? else { break };
        contents.count(&page);
        writer.line(&page).with_context(cannot_write)?;
    }
    writer.finish().with_context(cannot_write)?;
    let named = if replace { draft.persist(&file) } else { draft.persist_noclobber(&file) };
    named
        .map_err(|error| error.error)
        .and_then(|_| File::open(folder)?.sync_all())
        .with_context(cannot_write)?;
    if let Err(error) = crate::service::install::replace(&here.home.backup_note(), std::io::empty(), 0o600) {
        print::notice(format_args!("`anima doctor` will not know of this backup: {error:#}"));
    }
    print::notice(format_args!("wrote {name} ({contents}); only its passphrase opens it"));
    Ok(())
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

/// How many rows each table has.
#[derive(Default)]
struct Contents(BTreeMap<String, usize>);

impl Contents {
    fn count(&mut self, page: &habitat_protocol::api::Page) {
        *self.0.entry(page.table.clone()).or_default() += page.rows.len();
    }
}

impl std::fmt::Display for Contents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [items, tokens, audit] =
            ["items", "tokens", "audit"].map(|table| self.0.get(table).unwrap_or(&0));
        write!(f, "items: {items}, tokens: {tokens}, audit entries: {audit}")
    }
}

//! The backup file: JSON lines, encrypted with age under a passphrase. The first line is the [`Header`], and
//! each further line is a page of rows. Age detects any modification or truncation.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};

use age::secrecy::SecretString;
use age::stream::{StreamReader, StreamWriter};
use age::{DecryptError, Decryptor, Encryptor, scrypt};
use anyhow::{Context, anyhow, ensure};
use habitat_api::{Bytes, Page};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zeroize::{Zeroize, Zeroizing};

/// The version of the backup file's layout. The store has a separate format version.
pub const LAYOUT: u32 = 1;
/// The longest line. A page fits in one message, and JSON escaping makes it at most six times as long.
const LINE_BYTES: u64 = 6 * habitat_api::limits::MESSAGE_BYTES as u64;
/// The highest scrypt work factor, which takes 4 GiB. Age's default depends on the machine's speed, so a slow
/// machine would refuse a fast one's backup.
const MAX_WORK_FACTOR: u8 = 22;
const DAMAGED: &str = "the backup is cut short or was changed; use another copy";

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub habitat_backup: u32,
    pub written_by: String,
    pub written_at: String,
    pub store_format: i64,
    /// The key that wraps the store's keys, in place of the machine key.
    pub key: Bytes,
    pub audit_head_id: i64,
    pub audit_head_mac: Bytes,
    pub files: BTreeMap<String, Bytes>,
}

impl Drop for Header {
    fn drop(&mut self) {
        self.key.0.zeroize();
    }
}

pub struct Writer<'a>(BufWriter<StreamWriter<&'a File>>);

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, passphrase: SecretString) -> anyhow::Result<Self> {
        Ok(Self(BufWriter::new(Encryptor::with_user_passphrase(passphrase).wrap_output(file)?)))
    }

    pub fn line(&mut self, value: &impl Serialize) -> anyhow::Result<()> {
        serde_json::to_writer(&mut self.0, value)?;
        Ok(self.0.write_all(b"\n")?)
    }

    pub fn finish(self) -> anyhow::Result<()> {
        Ok(self.0.into_inner().map_err(|error| error.into_error())?.finish()?.sync_all()?)
    }
}

pub struct Reader(BufReader<StreamReader<BufReader<File>>>);

impl Reader {
    pub fn open(file: File, passphrase: SecretString) -> anyhow::Result<(Self, Header)> {
        const OTHER: &str = "it is not a backup of Habitat, or its beginning is damaged";
        let mut identity = scrypt::Identity::new(passphrase);
        identity.set_max_work_factor(MAX_WORK_FACTOR);
        let decryptor = Decryptor::new_buffered(BufReader::new(file)).ok().context(OTHER)?;
        let stream = decryptor.decrypt(std::iter::once(&identity as _)).map_err(|error| match error {
            DecryptError::DecryptionFailed => anyhow!("the passphrase is wrong"),
            _ => anyhow!(OTHER),
        })?;
        let mut reader = Self(BufReader::new(stream));
        let line = reader.line()?;
        let Layout { habitat_backup } = decode(&line).context(OTHER)?;
        ensure!(habitat_backup == LAYOUT, "a newer release wrote it; use that anima");
        Ok((reader, decode(&line).context(OTHER)?))
    }

    /// Reads the next page. `None` means the authenticated end of the file.
    pub fn page(&mut self) -> anyhow::Result<Option<Page>> {
        let line = self.line()?;
        (!line.is_empty()).then(|| decode(&line).context(DAMAGED)).transpose()
    }

    fn line(&mut self) -> anyhow::Result<Zeroizing<Vec<u8>>> {
        let mut line = Zeroizing::new(Vec::new());
        let read = self.0.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line);
        read.map_err(|error| match error.raw_os_error() {
            Some(_) => error.into(),
            None => anyhow!(DAMAGED),
        })?;
        Ok(line)
    }
}

#[derive(Deserialize)]
struct Layout {
    habitat_backup: u32,
}

/// Decodes a line. The decoder's error is dropped, because it could quote the key.
fn decode<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    serde_json::from_slice(line).ok()
}

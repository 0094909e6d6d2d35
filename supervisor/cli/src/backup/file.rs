//! A backup's file: lines of JSON, encrypted with age under a passphrase. The first line is the [`Header`], and each
//! further one a page of rows. Age notices any change, and a cut wherever it is.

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

/// Of this file's layout, and not of the store in it.
pub const LAYOUT: u32 = 1;
/// A page is one message at most, and JSON makes no more than six bytes of one.
const LINE_BYTES: u64 = 6 * habitat_api::limits::MESSAGE_BYTES as u64;
/// 4 GiB. Age's own bound would refuse, on a slow machine, what a fast one wrote.
const MOST_WORK: u8 = 22;
const DAMAGED: &str = "the backup is cut short or was changed; use another copy";

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub habitat_backup: u32,
    pub written_by: String,
    pub written_at: String,
    pub store_format: i64,
    /// What the store's keys are wrapped under, in place of the machine key.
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
        identity.set_max_work_factor(MOST_WORK);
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

    /// `None` only at the file's true end.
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

/// The decoder's own error could quote the key.
fn decode<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    serde_json::from_slice(line).ok()
}

//! Digests, and the form in which changes and the guard's state are stored.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use habitat_api::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};

const BINCODE: Configuration<LittleEndian, Varint, Limit<{ 1 << 30 }>> =
    bincode::config::standard().with_limit();

/// The digest includes the kind and the path, so that approving content for one file approves it for no other.
pub fn digest(kind: &str, path: &Path, parts: &[&[u8]]) -> Digest {
    let mut hash = Sha256::new();
    for part in [kind.as_bytes(), path.as_os_str().as_bytes()].iter().chain(parts) {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}

pub fn encode(value: &impl Serialize) -> anyhow::Result<Vec<u8>> {
    Ok(bincode::serde::encode_to_vec(value, BINCODE)?)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    Ok(bincode::serde::decode_from_slice(bytes, BINCODE)?.0)
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// For a map by path. Serde refuses a `PathBuf` that is not UTF-8, and a command may give a file any name.
pub mod by_path {
    use std::collections::BTreeMap;
    use std::ffi::OsString;
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize, S: Serializer>(
        map: &BTreeMap<PathBuf, T>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(map.iter().map(|(path, value)| (path.as_os_str(), value)))
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<BTreeMap<PathBuf, T>, D::Error> {
        let pairs = Vec::<(OsString, T)>::deserialize(from)?;
        Ok(pairs.into_iter().map(|(path, value)| (path.into(), value)).collect())
    }
}

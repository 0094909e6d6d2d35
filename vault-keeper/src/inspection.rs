//! Checks the machine key for `anima doctor`, and changes nothing.

use anyhow::{bail, ensure};
use habitat_api::Head;
use habitat_protocol::home::Home;

use crate::head;
use crate::keyring::{DATA_KEY, next_path};
use crate::machine_key::MachineKey;

/// Fails if the key file is malformed, or does not open the store's data key.
pub fn check_key(home: &Home, wrapped_data_key: Option<&[u8]>) -> anyhow::Result<()> {
    let (keys, path) = (keys(home)?, home.machine_key());
    match wrapped_data_key {
        Some(_) if keys.is_empty() => bail!("{} is missing", path.display()),
        Some(wrapped) => ensure!(
            keys.iter().any(|key| key.open(DATA_KEY, wrapped).is_some()),
            "{} is not the key that this store was sealed with",
            path.display()
        ),
        None => {}
    }
    Ok(())
}

/// The newest entry that the store is known to have had. `None` if that cannot be read.
pub fn audit_head(home: &Home) -> Option<Head> {
    head::unseal(&std::fs::read(home.vault().join(head::FILE)).ok()?, &keys(home).ok()?)
}

/// The current key and the next one. After an interrupted rotation, the store may be under either.
fn keys(home: &Home) -> anyhow::Result<Vec<MachineKey>> {
    let paths = [home.machine_key(), next_path(home)];
    paths.iter().filter_map(|path| MachineKey::load(path).transpose()).collect()
}

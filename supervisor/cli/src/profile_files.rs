//! The owner's profiles, for the commands that need them before there is a warden to ask.

use std::fs;
use std::io::ErrorKind;

use habitat_policy::profiles::Profiles;
use habitat_protocol::home::Home;
use habitat_protocol::message::SettingsFile;

pub fn read(home: &Home) -> anyhow::Result<Profiles> {
    let read = |file: SettingsFile| match fs::read(home.path().join(file.name())) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).map_err(|error| anyhow::anyhow!("cannot read {}: {error}", file.name())),
    };
    let (profiles, masks) = (read(SettingsFile::Profiles)?, read(SettingsFile::Masks)?);
    Profiles::parse(profiles.as_deref(), masks.as_deref()).map_err(anyhow::Error::msg)
}

//! The service's environment, for `env()` in a runtime setting.

use std::os::fd::OwnedFd;

use habitat_api::secret::Secret;
use habitat_protocol::message::ToChild;
use habitat_protocol::vault::{Field, SecretChannel};

pub fn read(
    environment: &[(String, Secret)],
    names: Vec<String>,
    secret_channel: Option<&OwnedFd>,
) -> ToChild {
    let find = |name: String| match environment.iter().find(|(own, _)| *own == name) {
        Some((_, value)) => Ok(Field { name, value: value.clone() }),
        None => Err(format!("{name} is not set for the service; set it, and run `anima service restart`")),
    };
    let values =
        names.into_iter().map(find).collect::<Result<Vec<_>, _>>().and_then(|fields| match secret_channel {
            Some(secret_channel) => {
                let filled = secret_channel
                    .try_clone()
                    .and_then(|secret_channel| SecretChannel(secret_channel).fill(&fields));
                filled.map(|()| Vec::new()).map_err(|error| format!("the runner has gone: {error}"))
            }
            None => {
                Ok(fields.iter().map(|field| String::from_utf8_lossy(field.value.expose()).into()).collect())
            }
        });
    values.map_or_else(ToChild::Failed, ToChild::Values)
}

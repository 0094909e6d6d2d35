//! The caller's variables that its calls get.

use std::env;
use std::path::Path;

use anyhow::{Context, ensure};
use habitat_api::classify::secret_in_address;
use habitat_api::env_name::check_env_name;
use habitat_api::inherited::{is_basic, is_inherited};
use habitat_tool_runner::without_secrets;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Tools write there, and outside the home a jail could not.
const ONLY_IN_THE_HOME: [&str; 3] = ["XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

/// `passed` are the names in any profile's `pass_env`. The warden drops those of other profiles.
pub fn inherited(passed: &[String]) -> Vec<(String, String)> {
    let text = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let is_in_the_home = |path: &str| env::home_dir().is_some_and(|home| Path::new(path).starts_with(home));
    let kept = text.filter_map(|(name, value)| {
        let is_named = passed.contains(&name);
        if !is_named
            && (!is_inherited(&name) || ONLY_IN_THE_HOME.contains(&&*name) && !is_in_the_home(&value))
        {
            return None;
        }
        let is_whole = is_basic(&name) || is_named && secret_in_address(&value).is_none();
        Some((name, if is_whole { value } else { without_secrets("", &value) }))
    });
    kept.chain(env::var("PATH").is_err().then(|| ("PATH".to_owned(), DEFAULT_PATH.to_owned()))).collect()
}

/// Reads `--env`. `None` for a variable that the caller does not have either.
pub fn from_flag(text: &str) -> anyhow::Result<Option<(String, String)>> {
    let (name, given) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    check_env_name(name).map_err(anyhow::Error::msg).context("--env")?;
    if let Some(value) = given {
        return Ok(Some((name.to_owned(), value.to_owned())));
    }
    let Some(value) = env::var_os(name) else { return Ok(None) };
    let value =
        value.into_string().ok().with_context(|| format!("--env: the value of {name} is not UTF-8"))?;
    ensure!(
        without_secrets(name, &value) == value,
        "--env: {name} seems to hold a credential; run `printenv {name} | anima vault add {name}` and give `--secret {name}`, \
         or if it is no secret, write `--env {name}=\"${name}\"`"
    );
    Ok(Some((name.to_owned(), value)))
}

//! The owner's own files. What they name is what `--yes` takes.

use std::env;
use std::path::Path;

use habitat_api::programs::first_set;

use super::found::{Address, Found, Serves};
use super::{formats, logins, registries, servers};

type Reader = fn(&str, &mut Found) -> anyhow::Result<()>;

/// Of each list of places, the first whose variable is set counts. Registries come first, since a login may name only
/// their host.
#[rustfmt::skip]
const FILES: &[(&[&str], Reader)] = &[
    (&["$npm_config_userconfig", "$NPM_CONFIG_USERCONFIG", "~/.npmrc"], registries::npmrc),
    (&["$XDG_CONFIG_HOME/pnpm/rc", "~/.config/pnpm/rc"], registries::npmrc),
    (&["~/.yarnrc.yml"], registries::yarn),
    (&["$PIP_CONFIG_FILE"], registries::pip),
    (&["$XDG_CONFIG_HOME/pip/pip.conf", "~/.config/pip/pip.conf"], registries::pip),
    (&["~/.pip/pip.conf"], registries::pip),
    (&["$UV_CONFIG_FILE", "$XDG_CONFIG_HOME/uv/uv.toml", "~/.config/uv/uv.toml"], registries::uv),
    (&["$CARGO_HOME/config.toml", "~/.cargo/config.toml"], registries::cargo),
    (&["$CARGO_HOME/config", "~/.cargo/config"], registries::cargo),
    (&["$GOENV", "$XDG_CONFIG_HOME/go/env", "~/.config/go/env"], registries::go),
    (&["~/.m2/settings.xml"], registries::maven),

    (&["$GIT_CONFIG_GLOBAL", "~/.gitconfig"], logins::git_settings),
    (&["~/.git-credentials"], logins::git),
    (&["$XDG_CONFIG_HOME/git/credentials", "~/.config/git/credentials"], logins::git),
    (&["$GH_CONFIG_DIR/hosts.yml", "$XDG_CONFIG_HOME/gh/hosts.yml", "~/.config/gh/hosts.yml"], logins::gh),
    (&["$NETRC", "~/.netrc"], logins::netrc),
    (&["~/.pypirc"], logins::pypirc),
    (&["$CARGO_HOME/credentials.toml", "~/.cargo/credentials.toml"], logins::cargo),
    (&["$CARGO_HOME/credentials", "~/.cargo/credentials"], logins::cargo),
    (&["$AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"], logins::aws),
    (&["$AWS_CONFIG_FILE", "~/.aws/config"], logins::aws),
    (&["$DOCKER_CONFIG/config.json", "~/.docker/config.json"], logins::docker),

    (&["$CLAUDE_CONFIG_DIR/.claude.json", "~/.claude.json"], servers::json),
    (&["$CODEX_HOME/config.toml", "~/.codex/config.toml"], servers::toml),
];

/// A shell's variables may come from the workspace, as with direnv. So a file there does not count as the owner's, and
/// a registry that a variable names is only proposed.
pub fn find(owner_home: &Path, workspace: &Path, proposed: &mut Found) -> Found {
    let variables = Vec::from_iter(
        env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
    );
    let variable =
        |wanted: &str| variables.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str());
    let mut found = Found::default();
    for (places, reader) in FILES {
        let Some(path) = first_set(places, owner_home, variable) else { continue };
        found.source = path
            .strip_prefix(owner_home)
            .map_or(path.display().to_string(), |rest| format!("~/{}", rest.display()));
        let authorities = found.authorities.len();
        if path.canonicalize().is_ok_and(|real| real.starts_with(workspace)) {
            found.note("it is left out, since it lies in this workspace, where a call may have written it");
        } else if let Err(error) =
            formats::read(&path).and_then(|text| text.map_or(Ok(()), |text| reader(&text, &mut found)))
        {
            found.note(format_args!("it cannot be read, so nothing in it is offered: {error:#}"));
        }
        if is_in_a_repository(&path, owner_home) {
            found.unsure.push(found.source.clone());
            found.authorities.truncate(authorities);
        }
    }
    for name in [
        "npm_config_registry",
        "NPM_CONFIG_REGISTRY",
        "PIP_INDEX_URL",
        "PIP_EXTRA_INDEX_URL",
        "UV_DEFAULT_INDEX",
        "GOPROXY",
    ] {
        proposed.source = format!("${name}");
        for address in variable(name).unwrap_or_default().split([' ', ',', '|']).filter_map(Address::parse) {
            proposed.add_host(address.endpoint.clone(), Serves::Packages, Some(address.origin()));
        }
    }
    found
}

/// Any repository may have been a workspace, as one of dotfiles often is.
pub fn is_in_a_repository(path: &Path, owner_home: &Path) -> bool {
    let real = path.canonicalize().unwrap_or_default();
    real.ancestors()
        .take_while(|folder| !owner_home.starts_with(folder))
        .any(|folder| folder.join(".git").exists())
}

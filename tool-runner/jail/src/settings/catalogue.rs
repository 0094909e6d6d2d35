//! The tools whose settings a jail gets. To add one, add an entry here and a case to `tests/cases/settings.toml`.

use std::path::{Path, PathBuf};

use habitat_api::Program;
use habitat_api::programs::first_set;
use habitat_protocol::call::{JailPlan, Worker};

use super::formats::Format::{self, *};

/// A path starts with `~` or with a variable of [`LOCATIONS`]. The last name of a settings file may be a glob.
pub struct Tool {
    pub settings: &'static [(Format, &'static str)],
    /// Settings that are emptied: logins that the tool can do without, and proxies, for which the jail has the broker.
    pub emptied: &'static [&'static str],
    /// What it has installed. A jail can read it.
    pub installed: &'static [&'static str],
    /// The same, and a call with a network can add to it in a private layer.
    pub downloads: &'static [&'static str],
}

const TOOL: Tool = Tool { settings: &[], emptied: &[], installed: &[], downloads: &[] };

#[rustfmt::skip]
pub const TOOLS: &[Tool] = &[
    Tool {
        settings: &[
            (Git, "$GIT_CONFIG_GLOBAL"), (Git, "$XDG_CONFIG_HOME/git/config"), (Git, "~/.gitconfig"),
            (Text, "$XDG_CONFIG_HOME/git/attributes"), (Text, GIT_IGNORE),
        ],
        ..TOOL
    },
    Tool { settings: &[(Ssh, "~/.ssh/config"), (Text, "~/.ssh/id_*.pub")], ..TOOL },
    Tool { settings: &[(Ini, "~/.aws/config")], ..TOOL },

    Tool {
        settings: &[(Ini, "$npm_config_userconfig"), (Ini, "$NPM_CONFIG_USERCONFIG"), (Ini, "~/.npmrc")],
        emptied: NPM_EMPTIED,
        ..TOOL
    },
    Tool {
        settings: &[(Ini, "$XDG_CONFIG_HOME/pnpm/rc"), (Yaml, "$XDG_CONFIG_HOME/pnpm/config.yaml")],
        emptied: NPM_EMPTIED,
        installed: &["$XDG_DATA_HOME/pnpm/global", "$XDG_DATA_HOME/pnpm/.tools"],
        ..TOOL
    },
    Tool { settings: &[(Words, "~/.yarnrc")], emptied: NPM_EMPTIED, ..TOOL },
    Tool {
        settings: &[(Yaml, "~/.yarnrc.yml")],
        emptied: &["npmAuthToken", "npmAuthIdent", "httpProxy", "httpsProxy"],
        ..TOOL
    },
    Tool { settings: &[(Toml, "~/.bunfig.toml")], emptied: &["token", "username", "password"], ..TOOL },
    Tool { downloads: &["$COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"], ..TOOL },
    Tool { downloads: &["$PLAYWRIGHT_BROWSERS_PATH", PLAYWRIGHT], ..TOOL },

    Tool {
        settings: &[(Ini, "$PIP_CONFIG_FILE"), (Ini, "$XDG_CONFIG_HOME/pip/pip.conf"), (Ini, "~/.pip/pip.conf")],
        emptied: &["proxy"],
        ..TOOL
    },
    Tool {
        settings: &[(Toml, "$UV_CONFIG_FILE"), (Toml, "$XDG_CONFIG_HOME/uv/uv.toml")],
        emptied: &["http-proxy", "https-proxy"],
        ..TOOL
    },

    Tool {
        settings: &[(Toml, "$CARGO_HOME/config.toml"), (Toml, "$CARGO_HOME/config")],
        emptied: &["token", "secret-key", "proxy"],
        ..TOOL
    },
    Tool {
        settings: &[(Ini, "$GOENV"), (Ini, "$XDG_CONFIG_HOME/go/env")],
        downloads: &["$GOMODCACHE", "$GOPATH/pkg/mod"],
        ..TOOL
    },

    Tool { settings: &[(Xml, "~/.m2/settings.xml"), (Xml, "~/.m2/toolchains.xml")], emptied: &["proxies"], ..TOOL },
    Tool {
        settings: &[
            (Properties, "$GRADLE_USER_HOME/gradle.properties"),
            (Script, "$GRADLE_USER_HOME/init.gradle*"), (Script, "$GRADLE_USER_HOME/init.d/*.gradle*"),
        ],
        emptied: &["proxyHost"],
        installed: &["$GRADLE_USER_HOME/jdks"],
        ..TOOL
    },

    Tool {
        settings: &[(Toml, "$XDG_CONFIG_HOME/mise/*.toml"), (Toml, "$XDG_CONFIG_HOME/mise/conf.d/*.toml")],
        installed: &[
            "$XDG_DATA_HOME/mise/installs", "$XDG_DATA_HOME/mise/plugins", "$XDG_DATA_HOME/mise/shims",
            "$XDG_STATE_HOME/mise/trusted-configs",
        ],
        ..TOOL
    },
];

const NPM_EMPTIED: &[&str] = &["_auth", "_authToken", "_password", "proxy", "https-proxy"];
pub const GIT_IGNORE: &str = "$XDG_CONFIG_HOME/git/ignore";
/// Playwright's MCP server keeps browser profiles here too.
pub const PLAYWRIGHT: &str = "$XDG_CACHE_HOME/ms-playwright";

/// The variables that move a tool's files, each with its default in the home.
pub const LOCATIONS: &[(&str, Option<&str>)] = &[
    ("CARGO_HOME", Some(".cargo")),
    ("COREPACK_HOME", None),
    ("GIT_CONFIG_GLOBAL", None),
    ("GOENV", None),
    ("GOMODCACHE", None),
    ("GOPATH", Some("go")),
    ("GRADLE_USER_HOME", Some(".gradle")),
    ("NPM_CONFIG_USERCONFIG", None),
    ("PIP_CONFIG_FILE", None),
    ("PLAYWRIGHT_BROWSERS_PATH", None),
    ("UV_CONFIG_FILE", None),
    ("XDG_CACHE_HOME", Some(".cache")),
    ("XDG_CONFIG_HOME", Some(".config")),
    ("XDG_DATA_HOME", Some(".local/share")),
    ("XDG_STATE_HOME", Some(".local/state")),
    ("npm_config_userconfig", None),
];

/// Where a path of the catalogue is for this call. `None` if its variable is unset and has no default.
pub fn locate(entry: &str, plan: &JailPlan) -> Option<PathBuf> {
    let (start, rest) = entry.split_once('/').unwrap_or((entry, ""));
    let base = match start.strip_prefix('$') {
        None => plan.owner_home.clone(),
        Some(name) => match plan.variable(name).map(Path::new).filter(|path| path.is_absolute()) {
            Some(path) => path.to_owned(),
            None => plan.owner_home.join(LOCATIONS.iter().find(|(known, _)| *known == name)?.1?),
        },
    };
    Some(habitat_api::path::tidy(&base.join(rest)))
}

/// The folder of the owner's own settings for an agent program.
pub fn owners_folder(program: Program, plan: &JailPlan) -> PathBuf {
    first_set(program.owners_folder, &plan.owner_home, |name| plan.variable(name)).unwrap_or_default()
}

/// What the jails of an agent program and of its commands read in place.
pub fn installed_for_the_agent(plan: &JailPlan) -> Vec<PathBuf> {
    let Some(Worker { program: Some(program), is_attended, .. }) = plan.worker.or(plan.called_by) else {
        return Vec::new();
    };
    let shown = program.shown.iter().filter(|_| is_attended);
    program.installed.iter().chain(shown).filter_map(|entry| locate_for(program, entry, plan)).collect()
}

/// Where a path of an agent program's entry is among the owner's files.
pub fn locate_for(program: Program, entry: &str, plan: &JailPlan) -> Option<PathBuf> {
    if entry.starts_with(['~', '$']) {
        locate(entry, plan)
    } else {
        Some(owners_folder(program, plan).join(entry))
    }
}

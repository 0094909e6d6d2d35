//! Which of the caller's variables reach a jail unasked.

use crate::classify::names_a_secret;
use crate::env_name::suggests_a_secret;

/// Their values are taken as they are.
#[rustfmt::skip]
pub const BASIC: &[&str] = &[
    // The owner's identity and locale.
    "HOME", "LANG", "LANGUAGE", "LOGNAME", "PWD", "SHELL", "TZ", "USER",
    // The terminal.
    "COLORTERM", "EDITOR", "LESS", "NO_COLOR", "PAGER", "TERM", "VISUAL",
    // Where toolchains are.
    "ASDF_DATA_DIR", "CARGO_HOME", "CONDA_PREFIX", "GOROOT", "JAVA_HOME", "NVM_DIR", "PYENV_ROOT", "PYENV_VERSION",
    "RBENV_ROOT", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "VIRTUAL_ENV", "VOLTA_HOME",
    // Where settings and caches are.
    "CLAUDE_CONFIG_DIR", "CODEX_HOME", "OPENCODE_CONFIG_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME",
];

/// These and the prefixed ones lose any credential in their values, as settings files do.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "APP_ENV", "CI", "CLICOLOR", "CLICOLOR_FORCE", "DEBUG", "FORCE_COLOR", "LOG_LEVEL", "SOURCE_DATE_EPOCH",
    "EMAIL", "GIT_AUTHOR_DATE", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_NAME", "GIT_COMMITTER_DATE", "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_NAME", "GIT_CONFIG_GLOBAL", "GIT_EDITOR", "GIT_LFS_SKIP_SMUDGE", "GIT_PAGER",
    "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION",
    "AR", "CC", "CFLAGS", "CPPFLAGS", "CXX", "CXXFLAGS", "LDFLAGS", "PKG_CONFIG_PATH",
    "DJANGO_SETTINGS_MODULE", "MIX_ENV", "NODE_ENV", "NODE_OPTIONS", "PLAYWRIGHT_BROWSERS_PATH", "RACK_ENV", "RAILS_ENV",
    "GOARCH", "GOENV", "GOEXPERIMENT", "GOFLAGS", "GOINSECURE", "GOMODCACHE", "GONOPROXY", "GONOSUMDB", "GOOS", "GOPATH",
    "GOPRIVATE", "GOPROXY", "GOSUMDB", "GOTOOLCHAIN",
    "GRADLE_OPTS", "GRADLE_USER_HOME", "JAVA_OPTS", "JAVA_TOOL_OPTIONS", "MAVEN_ARGS", "MAVEN_OPTS",
];

/// In any letter case.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "CARGO_", "CGO_", "CMAKE_", "COREPACK_", "MISE_", "NPM_CONFIG_", "PIP_", "PNPM_", "POETRY_", "PYTEST_", "PYTHON",
    "RUST", "UV_", "YARN_",
];
/// The jail has the broker for a proxy, and its own list of authorities.
const FOR_THE_NETWORK: &[&str] = &["CAFILE", "CAINFO", "CERT", "PROXY"];

pub fn is_basic(name: &str) -> bool {
    name == "PATH" || name.starts_with("LC_") || BASIC.contains(&name)
}

pub fn is_inherited(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let is_a_tools = PREFIXES.iter().any(|prefix| upper.starts_with(prefix))
        && !(suggests_a_secret(name) || names_a_secret(name))
        && !FOR_THE_NETWORK.iter().any(|word| upper.contains(word));
    is_basic(name) || SETTINGS.contains(&name) || is_a_tools
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tools_settings_pass_and_its_credentials_do_not() {
        let passed =
            "CI LC_ALL NODE_ENV RUST_LOG RUSTFLAGS npm_config_registry PIP_INDEX_URL GIT_AUTHOR_NAME GOPROXY";
        let kept = "CARGO_REGISTRY_TOKEN npm_config__auth npm_config_otp UV_INDEX_ACME_PASSWORD POETRY_PYPI_TOKEN_PYPI \
                    YARN_NPM_AUTH_IDENT MISE_GITHUB_TOKEN PIP_PROXY GOOGLE_API_KEY GIT_DIR LD_PRELOAD DATABASE_URL";
        passed.split(' ').for_each(|name| assert!(is_inherited(name), "{name}"));
        kept.split_whitespace().for_each(|name| assert!(!is_inherited(name), "{name}"));
    }
}

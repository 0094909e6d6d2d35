//! The names of files that may hold credentials. They count at any depth.

use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::pattern::{NameSet, matches_any, name_of};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SecretKind {
    /// `NAME=value` lines. Each value is a secret unless it is clearly a plain setting.
    Variables,
    /// The same among commands, in which a secret is told as in settings.
    Script,
    /// Settings, in which a secret is told by its name, its place in a URL or its random look.
    Settings,
    /// The same without the random look, which branches and signing keys have too.
    GitConfig,
    /// All of it is secret.
    Credential,
    /// All of it is secret if it has a private key.
    MaybeKey,
}

/// The first row that matches decides.
#[rustfmt::skip]
const NAMES: &[(SecretKind, &str)] = &[
    (SecretKind::Script, ".envrc .envrc.*"),
    (SecretKind::Variables, ".env .env.* .env~ .env-* .env_* *.env .dev.vars .dev.vars.* .flaskenv .secrets"),
    (SecretKind::Settings, "
        .npmrc .yarnrc .yarnrc.yml bunfig.toml .pypirc pip.conf auth.json gradle.properties local.properties .sentryclirc
        .my.cnf .s3cfg .terraformrc *.tfvars local.settings.json cypress.env.json credentials credentials.toml
        secrets.json secrets.toml secrets.yaml secrets.yml
    "),
    (SecretKind::Credential, "
        .netrc .pgpass .git-credentials .vault-token .vault_pass* master.key credentials.json client_secret*.json
        kubeconfig *.kubeconfig *.jks *.kdbx *.keystore *.p12 *.pfx
    "),
    (SecretKind::MaybeKey, "
        *.pem *.key *.p8 *.ppk *.asc id_* *_key *-key *_rsa *_ed25519 *key*.txt
        *key*.json *credential*.json *service*account*.json *adminsdk*.json
    "),
];
const TEMPLATES: &str = "*.example *.sample *.template *.tmpl *.tpl *.dist *.schema example.env sample.env";
const KEY_MARKS: &[&str] =
    &["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "PuTTY-User-Key-File-", "AGE-SECRET-KEY-1"];
/// The sizes of private keys, from age's to RSA's with 16,384 bits.
pub const KEY_BYTES: std::ops::RangeInclusive<u64> = 70..=13_000;

impl SecretKind {
    pub fn of(path: &Path) -> Option<Self> {
        static SETS: LazyLock<Vec<(SecretKind, NameSet)>> = LazyLock::new(|| {
            NAMES.iter().map(|(kind, names)| (*kind, NameSet::of(names.split_ascii_whitespace()))).collect()
        });
        let (kind, _) = SETS.iter().find(|(_, names)| names.contains(name_of(path)))?;
        (!is_template(path)).then_some(*kind)
    }

    /// Whether a jail gets the file without its secrets, or nothing of it.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        NAMES
            .iter()
            .filter(move |(kind, _)| *kind == self)
            .flat_map(|(_, names)| names.split_ascii_whitespace())
    }

    pub fn is_text(self) -> bool {
        !matches!(self, Self::Credential | Self::MaybeKey)
    }

    pub fn has_variables(self) -> bool {
        matches!(self, Self::Variables | Self::Script)
    }

    /// For `anima why` and `anima doctor`. `path` is quoted for a shell.
    pub fn vault_command(self, path: &str) -> String {
        match self {
            Self::Variables => format!("anima vault import {path}"),
            Self::Script => "anima vault add NAME --env VARIABLE".to_owned(),
            Self::Settings | Self::GitConfig => "anima vault add NAME --host HOST".to_owned(),
            Self::Credential | Self::MaybeKey => format!("anima vault add NAME < {path}"),
        }
    }
}

pub fn is_template(path: &Path) -> bool {
    matches_any(TEMPLATES, &name_of(path).to_ascii_lowercase())
}

/// An ssh key can have any name, and rarely has an ending.
pub fn has_no_ending(path: &Path) -> bool {
    !name_of(path).contains(&b'.')
}

pub fn has_private_key(bytes: &[u8]) -> bool {
    KEY_MARKS.iter().any(|mark| memmem::find(bytes, mark.as_bytes()).is_some())
}

//! The known credential files. Denials, grants and both jails all use this table.

pub struct Kind {
    /// Relative to a home folder. One that ends in `/` is a folder, with all that is in it.
    pub paths: &'static [&'static str],
    /// What the file holds, for messages.
    pub holds: &'static str,
    /// The arguments of the `anima vault` command that replaces the file. `PATH` stands for the file.
    pub vault: &'static str,
}

/// A key may have any name, so everything in this folder counts except [`PUBLIC_IN_SSH`] and `*.pub`.
pub const SSH_FOLDER: &str = ".ssh/";
pub const PUBLIC_IN_SSH: &[&str] = &[
    "allowed_signers",
    "authorized_keys",
    "authorized_keys2",
    "conf.d",
    "config",
    "config.d",
    "known_hosts",
    "known_hosts.old",
    "known_hosts2",
];

const BROKERED: &str = "add NAME --host HOST";
const INJECTED: &str = "add NAME --env VARIABLE";

const fn kind(paths: &'static [&'static str], holds: &'static str, vault: &'static str) -> Kind {
    Kind { paths, holds, vault }
}

#[rustfmt::skip]
pub const CATALOGUE: &[Kind] = &[
    kind(&[SSH_FOLDER], "an ssh private key", "add NAME --preset ssh --host HOST < PATH"),
    kind(&[".env", ".env.local", ".env.development", ".env.production"], "a project's secrets", "import PATH"),
    kind(&[".netrc", ".authinfo"], "passwords for servers", BROKERED),

    kind(&[".git-credentials", ".config/git/credentials"], "passwords and tokens for git servers", BROKERED),
    kind(&[".config/gh/hosts.yml", ".config/hub", ".config/github-copilot/"], "GitHub tokens", "add github --preset github"),
    kind(&[".config/glab-cli/config.yml"], "GitLab tokens", BROKERED),

    kind(&[".npmrc", ".yarnrc.yml", ".bunfig.toml", ".config/pnpm/rc"], "tokens for npm registries", "add npm --host HOST --env NPM_TOKEN"),
    kind(&[".pypirc", ".config/pypoetry/auth.toml", ".local/share/uv/credentials/"], "tokens for Python package indexes", BROKERED),
    kind(&[".cargo/credentials", ".cargo/credentials.toml"], "tokens for cargo registries", "add cargo --host HOST --header Authorization --env CARGO_REGISTRY_TOKEN"),
    kind(&[".gem/credentials", ".local/share/gem/credentials", ".bundle/config"], "keys for gem servers", INJECTED),
    kind(&[".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties"], "passwords for Maven repositories", INJECTED),
    kind(&[".composer/auth.json", ".config/composer/auth.json"], "tokens for Composer repositories", INJECTED),
    kind(&[".docker/config.json", ".config/containers/auth.json", ".config/helm/registry/config.json"], "logins for container registries", INJECTED),

    kind(&[".aws/credentials", ".aws/sso/cache/", ".aws/cli/cache/", ".s3cfg", ".boto"], "AWS keys", "add aws --preset aws --username KEY_ID"),
    kind(
        &[".config/gcloud/credentials.db", ".config/gcloud/access_tokens.db", ".config/gcloud/legacy_credentials/",
          ".config/gcloud/application_default_credentials.json"],
        "Google Cloud logins", INJECTED,
    ),
    kind(
        &[".azure/accessTokens.json", ".azure/msal_token_cache.json", ".azure/service_principal_entries.json"],
        "Azure logins", INJECTED,
    ),
    kind(&[".kube/config"], "logins for Kubernetes clusters", INJECTED),
    kind(
        &[".terraformrc", ".terraform.d/credentials.tfrc.json", ".vault-token", ".pulumi/credentials.json",
          ".config/doctl/config.yaml", ".fly/config.yml", ".config/rclone/rclone.conf"],
        "tokens for cloud services", INJECTED,
    ),
    kind(&[".pgpass", ".pg_service.conf", ".my.cnf", ".mylogin.cnf"], "database passwords", INJECTED),

    kind(&[".cache/huggingface/token", ".cache/huggingface/stored_tokens"], "Hugging Face tokens", "add NAME --host HOST --env HF_TOKEN"),
    kind(
        &[".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".local/share/opencode/auth.json"],
        "an agent program's login", BROKERED,
    ),

    kind(&[".gnupg/private-keys-v1.d/", ".gnupg/secring.gpg", ".config/sops/age/keys.txt"], "private keys that sign and decrypt", INJECTED),
    kind(&[".password-store/", ".local/share/keyrings/", ".local/share/kwalletd/"], "saved passwords", BROKERED),
    kind(
        &[".mozilla/firefox/", ".config/google-chrome/", ".config/chromium/", ".config/BraveSoftware/", ".config/microsoft-edge/"],
        "a browser's cookies and saved passwords", BROKERED,
    ),
];

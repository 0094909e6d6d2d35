//! Keeps secrets out of diffs, as far as names and shapes show them. The warden has the vault's values masked afterwards.

use std::path::Path;

use habitat_api::classify::{Rarity, embedded_secrets, has_random_part, is_plain_setting};
use habitat_guard::secrets::catalogue::SecretKind;
use habitat_guard::secrets::redact::is_key;

use crate::store::Store;

const MASK: &str = "***";
const ENV_BYTES: u64 = 256 << 10;
const MAX_KNOWN_VALUES: usize = 1024;
const SECRET_NAMES: &[&str] = &[".htpasswd", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa"];
const SECRET_ENDINGS: &[&str] = &["key", "p8", "pem", "ppk", "tfstate"];
/// In these, what follows `password:` is a value and not code.
const SETTINGS_ENDINGS: &[&str] =
    &["", "cfg", "cnf", "conf", "ini", "json", "properties", "toml", "txt", "xml", "yaml", "yml"];

/// For a file that is not served with stand-ins.
pub fn is_secret_file(path: &Path) -> bool {
    let (name, ending) = name_and_ending(path);
    let is_secret_settings =
        ["credentials.", "secret.", "secrets."].iter().any(|start| name.starts_with(start))
            && SETTINGS_ENDINGS.contains(&ending.as_str());
    SecretKind::of(path).is_some_and(|kind| kind == SecretKind::Credential)
        || is_secret_settings
        || SECRET_NAMES.contains(&name.as_str())
        || SECRET_ENDINGS.contains(&ending.as_str())
        || habitat_jail::credential_files::by_name(path).is_some()
}

pub struct Redactor {
    /// The secret values in the workspace's `.env` files, the longest first.
    known: Vec<String>,
}

impl Redactor {
    pub fn new(store: &Store) -> Self {
        let files = store.index.iter().filter(|(path, _)| {
            path.name().starts_with(b".env") && SecretKind::of(path.relative()).is_some()
        });
        let mut known = Vec::new();
        for bytes in files.filter_map(|(_, entry)| store.contents.read(&entry.node, ENV_BYTES)) {
            for (name, value) in
                String::from_utf8_lossy(&bytes).lines().filter_map(|line| line.split_once('='))
            {
                let (name, value) =
                    (name.trim().trim_start_matches("export "), value.trim().trim_matches(['"', '\'']));
                if !is_plain_setting(name, value.as_bytes()) {
                    known.extend(
                        texts_in(value)
                            .chain([value.to_owned()])
                            .filter(|value| Rarity::of(value.as_bytes()) > Rarity::Common),
                    );
                }
            }
        }
        known.truncate(MAX_KNOWN_VALUES);
        known.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self { known }
    }

    pub fn redact(&self, path: &Path, hunks: &str) -> String {
        let (name, ending) = name_and_ending(path);
        let is_settings = SETTINGS_ENDINGS.contains(&ending.as_str());
        let has_checksums = name.contains("lock") || name == "go.sum";
        let hunks = self.known.iter().fold(hunks.to_owned(), |text, value| text.replace(value, MASK));
        let redact_line = |line: &str| {
            let (sign, line) = line.split_at(line.ceil_char_boundary(1));
            let is_literal = |value: &String| {
                let is_marked =
                    ["\"", "'", ":", "//"].iter().any(|before| line.contains(&format!("{before}{value}")));
                is_settings || is_marked || has_random_part(value) && !value.contains(['(', '['])
            };
            let words = line.split(|c: char| !c.is_ascii_alphanumeric() && !"_-+/".contains(c));
            let keys = words.filter(|word| !has_checksums && is_key(word)).map(str::to_owned);
            let secrets = texts_in(line).filter(is_literal).chain(keys);
            sign.to_owned() + &secrets.fold(line.to_owned(), |text, value| text.replace(&value, MASK))
        };
        hunks.split_inclusive('\n').map(redact_line).collect()
    }
}

fn texts_in(text: &str) -> impl Iterator<Item = String> + use<> {
    embedded_secrets(text.as_bytes())
        .into_iter()
        .map(|secret| String::from_utf8_lossy(secret.expose()).into_owned())
}

fn name_and_ending(path: &Path) -> (String, String) {
    [path.file_name(), path.extension()]
        .map(|part| part.unwrap_or_default().to_string_lossy().to_lowercase())
        .into()
}

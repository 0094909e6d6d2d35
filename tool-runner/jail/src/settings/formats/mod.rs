//! Reads a settings file, and writes it again without its credentials and its comments. Nothing here touches a file.

mod git;
mod json;
mod lines;
mod ssh;
#[cfg(test)]
mod tests;
mod toml;
mod xml;

use std::path::{Path, PathBuf};

use habitat_api::Program;
use habitat_api::classify::names_a_secret;
use habitat_guard::secrets::catalogue::has_private_key;
use serde::{Deserialize, Serialize};

pub use self::git::{IGNORE_FILES, ignore_file_for, quote as quote_for_git};
pub use self::json::parse_json;
use super::values::{without_secrets, without_secrets_in_urls};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Git,
    Ssh,
    /// `name = value`.
    Ini,
    /// Java's.
    Properties,
    /// `name value`.
    Words,
    Yaml,
    Toml,
    Xml,
    /// It may have comments.
    Json,
    /// The JSON in which an agent program keeps its state. Only the settings in it are served.
    State,
    /// A file of an agent program's skills or commands, or a folder of such files. It is served whole or not at all.
    Asset,
    /// A program, which cannot be rewritten. It is served whole or not at all.
    Script,
    /// Patterns, a template or a public key.
    Text,
}

/// What a file is read for.
pub struct Reading<'a> {
    pub path: &'a Path,
    pub owner_home: &'a Path,
    pub emptied: &'a [&'a str],
    /// Set in the reduced jail, where `~` is not at the path of the owner's home.
    pub has_other_home: bool,
    /// Set for the settings of an agent program, with the workspace.
    pub agent: Option<(Program, &'a Path)>,
}

#[derive(Default)]
pub struct Cleaned {
    pub bytes: Vec<u8>,
    /// The real file must stay unreadable.
    pub has_secrets: bool,
    pub references: Vec<(Reference, PathBuf)>,
    pub facts: Facts,
}

/// What a path in a setting is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reference {
    /// More settings, or a text. For ssh its last name may be a glob.
    File(Format),
    /// Git's ignore rules, to which the guard adds its own.
    IgnoreRules,
    /// A folder of git's hooks, or a template that has one.
    Hooks,
    /// Any other path. It counts if it is a program.
    Other,
}

/// What a call needs to know of the settings.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    pub has_signing_settings: bool,
    pub signs_with_ssh: bool,
    /// Git's `url.BASE.NAME = VALUE`.
    pub rewrites: Vec<(String, String, String)>,
    /// The hosts for which ssh's settings name a port.
    pub ssh_ports: Vec<(String, u16)>,
    /// The keys that would change who pays for an agent program.
    #[serde(default)]
    pub left_out: Vec<String>,
}

impl Facts {
    pub fn extend(&mut self, other: Self) {
        self.has_signing_settings |= other.has_signing_settings;
        self.signs_with_ssh |= other.signs_with_ssh;
        self.rewrites.extend(other.rewrites);
        self.ssh_ports.extend(other.ssh_ports);
        self.left_out.extend(other.left_out);
    }
}

impl Format {
    /// The error says why the file cannot be cleared of credentials. It quotes nothing of it.
    pub fn clean(self, bytes: &[u8], reading: &Reading<'_>) -> Result<Cleaned, &'static str> {
        let mut cleaner = Cleaner { reading, cleaned: Cleaned::default() };
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim_start_matches('\u{feff}');
        let in_utf8 = |cleaned: String| match cleaned.contains(['\0', char::REPLACEMENT_CHARACTER]) {
            true => Err("it is not UTF-8 text"),
            false => Ok(cleaned.into_bytes()),
        };
        let served = match self {
            Self::Git => git::clean(bytes, &mut cleaner).ok_or("it is not in git's format")?,
            Self::Ssh => in_utf8(ssh::clean(text, &mut cleaner))?,
            Self::Ini | Self::Properties | Self::Words | Self::Yaml => {
                in_utf8(lines::clean(text, self, &mut cleaner))?
            }
            Self::Toml => in_utf8(toml::clean(text, &mut cleaner).ok_or("it is not TOML")?)?,
            Self::Xml => in_utf8(xml::clean(text, &mut cleaner).ok_or("it is not XML in UTF-8")?)?,
            Self::Json | Self::State => {
                json::clean(text, self, &mut cleaner).ok_or("it is not JSON")?.into_bytes()
            }
            Self::Script if text.lines().any(has_secret_in_code) => {
                return Err("it is a program that seems to hold a credential");
            }
            Self::Script | Self::Text | Self::Asset => bytes.to_vec(),
        };
        // Instructions may well quote the first line of a key.
        let is_prose = self == Self::Asset && reading.path.extension().is_some_and(|ending| ending == "md");
        if !is_prose && has_private_key(&served) {
            return Err("it holds a private key");
        }
        // People keep their other tokens in comments.
        let mut comments = text.lines().filter(|line| {
            !matches!(self, Self::Text | Self::Asset | Self::State) && line.contains(['#', ';'])
        });
        let has_secrets = cleaner.cleaned.has_secrets
            || self != Self::Ssh && comments.any(|line| without_secrets("", line) != line);
        Ok(Cleaned { bytes: served, has_secrets, ..cleaner.cleaned })
    }
}

/// As in `password = "x"`, `password 'x'` and `setToken("x")`. A value that is looked up is harmless.
fn has_secret_in_code(line: &str) -> bool {
    let pieces = Vec::from_iter(line.split(['"', '\'']));
    pieces.chunks_exact(2).any(|pair| {
        let name = pair[0].trim_end_matches([' ', '\t', '=', ':', '(']).rsplit([' ', '.']).next();
        let is_named = name.is_some_and(names_a_secret) && !pair[1].is_empty() && !pair[1].starts_with('$');
        is_named || without_secrets("", pair[1]) != pair[1]
    }) || without_secrets_in_urls(line) != line
}

/// Cleans values for one file, and notes what it has seen.
struct Cleaner<'a> {
    reading: &'a Reading<'a>,
    cleaned: Cleaned,
}

impl Cleaner<'_> {
    fn value(&mut self, name: &str, value: &str) -> String {
        let served = without_secrets(name, value);
        self.cleaned.has_secrets |= served != value;
        for word in served.split(|letter: char| letter.is_whitespace() || "\"'!=,;()".contains(letter)) {
            let is_certificate = [".pem", ".crt", ".cer"].iter().any(|ending| word.ends_with(ending));
            self.refer(if is_certificate { Reference::File(Format::Text) } else { Reference::Other }, word);
        }
        served
    }

    fn name(&mut self, name: &str) -> String {
        let served = without_secrets_in_urls(name);
        self.cleaned.has_secrets |= served != name;
        served
    }

    /// Whether the catalogue has this setting emptied. It is the end of `name`, as in `//HOST/:_authToken`.
    fn empties(&mut self, name: &str, value: &str) -> bool {
        let last = name.trim_matches(['"', '\'', ' ']).rsplit([':', '.', ' ']).next().unwrap_or_default();
        let is_listed = self.reading.emptied.iter().any(|listed| listed.eq_ignore_ascii_case(last));
        // A reference to a variable holds no credential, and a vault item can fill it.
        let is_reference = value.trim_matches(['"', '\'', ' ']).starts_with("${") && !value.contains(":-");
        let is_emptied = is_listed && !is_reference;
        self.cleaned.has_secrets |= is_emptied;
        is_emptied
    }

    /// Whether an agent program's copy lacks this key, or with `is_variable` this entry of its `env`.
    fn leaves_out(&mut self, key: &str, is_variable: bool) -> bool {
        let is_left_out = self.reading.agent.is_some_and(|(program, _)| match is_variable {
            true => program.is_billed_by(key) || program.is_reserved(key),
            false => program.is_billing_key(key),
        });
        self.cleaned.has_secrets |= is_left_out;
        self.cleaned.facts.left_out.extend(is_left_out.then(|| key.to_owned()));
        is_left_out
    }

    /// Notes the path, unless it is relative.
    fn refer(&mut self, reference: Reference, text: &str) {
        self.cleaned.references.extend(self.absolute(text).map(|path| (reference, path)));
    }

    fn absolute(&self, text: &str) -> Option<PathBuf> {
        let in_home = ["~/", "$HOME/", "${HOME}/", "%d/"].iter().find_map(|home| text.strip_prefix(home));
        let path = in_home.map_or_else(|| text.into(), |rest| self.reading.owner_home.join(rest));
        path.is_absolute().then(|| habitat_api::path::tidy(&path))
    }
}

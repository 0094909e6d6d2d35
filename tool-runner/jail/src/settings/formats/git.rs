//! Git's settings. Every included file is carried too, so the jail's git judges `includeIf` itself.

use std::path::Path;

use habitat_guard::config::{Config, Key};
use sha2::{Digest, Sha256};

use super::{Cleaner, Format, Reference};
use crate::settings::values::STAND_IN;

/// How the paths of the full jail's ignore rules begin.
pub const IGNORE_FILES: &str = "/.habitat/gitignore";
/// Each is a section and a name, with any subsection between them.
const DROPPED: &[(&str, &str)] = &[
    // The ways to the owner's credentials. A vault item brings its own.
    ("credential", "helper"),
    ("core", "askpass"),
    ("gpg", "program"),
    ("http", "cookiefile"),
    // The jail has the broker.
    ("http", "proxy"),
];
const TEXTS: &[(&str, &str)] = &[
    ("blame", "ignorerevsfile"),
    ("commit", "template"),
    ("core", "attributesfile"),
    ("diff", "orderfile"),
    ("gpg", "allowedsignersfile"),
    ("gpg", "revocationfile"),
    ("mailmap", "file"),
];

pub fn clean(bytes: &[u8], cleaner: &mut Cleaner<'_>) -> Option<Vec<u8>> {
    let (config, mut served, mut last_header) = (Config::parse(bytes)?, Vec::new(), Vec::new());
    for (key, real) in config.meanings() {
        let Some((header, value)) = setting(key, real, cleaner) else { continue };
        if header != last_header {
            served.extend(&header);
            last_header = header;
        }
        let value = value.map(|value| [b" = ", &quote(&value)[..]].concat()).unwrap_or_default();
        served.extend([b"\t", key.name.as_bytes(), &value, b"\n"].concat());
    }
    Some(served)
}

/// The setting's header and its value. `None` if it is dropped.
fn setting(key: &Key, real: Option<&[u8]>, cleaner: &mut Cleaner<'_>) -> Option<(Vec<u8>, Option<Vec<u8>>)> {
    let (section, name) = (key.section.as_str(), key.name.as_str());
    let text = String::from_utf8_lossy(real.unwrap_or_default());
    let mut value = match (section, name) {
        ("user", "signingkey") => text.to_string(),
        // These names only look like a secret's.
        ("alias", _) | ("format", "signature") => cleaner.value("", &text),
        _ => cleaner.value(name, &text),
    };
    let is_login = name == "extraheader" && (value.contains(STAND_IN) || is_login_header(&value));
    if is_login || DROPPED.contains(&(section, name)) {
        cleaner.cleaned.has_secrets |= is_login || value.starts_with('!') && value.contains("password");
        return None;
    }
    let real_subsection = key.subsection.as_deref().map(String::from_utf8_lossy);
    let mut subsection = real_subsection.as_deref().map(|text| cleaner.name(text));
    let facts = &mut cleaner.cleaned.facts;
    facts.has_signing_settings |= name == "signingkey" || name == "gpgsign" && value != "false";
    facts.signs_with_ssh |= (section, name, value.as_str()) == ("gpg", "format", "ssh");
    if let ("url", Some(base)) = (section, &subsection) {
        facts.rewrites.push((base.clone(), name.to_owned(), value.clone()));
    }
    value = follow_path(section, name, value, cleaner);
    if let Some(condition) = subsection.as_mut().filter(|_| cleaner.reading.has_other_home) {
        *condition = condition.replacen(":~/", &format!(":{}/", cleaner.reading.owner_home.display()), 1);
    }
    let header = match subsection {
        Some(text) => format!("[{section} \"{}\"]\n", text.replace('\\', "\\\\").replace('"', "\\\"")),
        None => format!("[{section}]\n"),
    };
    // An unchanged value keeps its bytes, which need not be UTF-8.
    Some((
        header.into_bytes(),
        real.map(|real| if value == text { real.to_vec() } else { value.into_bytes() }),
    ))
}

fn is_login_header(header: &str) -> bool {
    habitat_api::env_name::suggests_a_secret(header.split(':').next().unwrap_or_default())
}

/// Notes the file that a setting names, and gives the value by which the jail's git finds it.
fn follow_path(section: &str, name: &str, value: String, cleaner: &mut Cleaner<'_>) -> String {
    let reading = cleaner.reading;
    let reference = match (section, name) {
        ("include" | "includeif", "path") => Reference::File(Format::Git),
        ("core", "excludesfile") if !reading.has_other_home => {
            cleaner.refer(Reference::IgnoreRules, &value);
            return cleaner
                .absolute(&value)
                .map_or(ignore_file_for(None), |path| ignore_file_for(Some(&path)));
        }
        ("core", "hookspath") | ("init", "templatedir") => {
            cleaner.refer(Reference::Hooks, &value);
            return value;
        }
        ("core", "excludesfile") | ("user", "signingkey") => Reference::File(Format::Text),
        _ if TEXTS.contains(&(section, name)) => Reference::File(Format::Text),
        _ => return value,
    };
    let path = match reference {
        Reference::File(Format::Git) if !value.starts_with('~') => {
            reading.path.with_file_name(&value).to_string_lossy().into_owned()
        }
        // Given the private key's path, ssh-keygen looks for the public one beside it, and then asks the agent.
        _ if name == "signingkey" => format!("{}.pub", value.trim_end_matches(".pub")),
        _ => value.clone(),
    };
    cleaner.refer(reference, &path);
    match Path::new(&value).strip_prefix(reading.owner_home) {
        Ok(inside) if reading.has_other_home => format!("~/{}", inside.display()),
        _ => value,
    }
}

/// Where the full jail has the ignore rules of `source`, followed by the guard's. `None` stands for git's default file.
pub fn ignore_file_for(source: Option<&Path>) -> String {
    let digest = source.map(|path| Sha256::digest(path.as_os_str().as_encoded_bytes()));
    format!("{IGNORE_FILES}{}", digest.map_or(String::new(), |digest| hex::encode(&digest[..4])))
}

pub fn quote(value: &[u8]) -> Vec<u8> {
    let escaped = value.iter().flat_map(|byte| match byte {
        b'\\' | b'"' => vec![b'\\', *byte],
        b'\n' => b"\\n".to_vec(),
        _ => vec![*byte],
    });
    let is_plain = !value.is_empty() && value.iter().all(|byte| *byte > b' ' && !b"#;".contains(byte));
    let quote = (!is_plain).then_some(b'"');
    quote.into_iter().chain(escaped).chain(quote).collect()
}

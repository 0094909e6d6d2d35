//! Ssh's settings.

use super::{Cleaner, Format, Reference};

/// They lead to the owner's own agent and connections. The jail has the call's agent, which has only the call's keys.
const DROPPED: &[&str] = &[
    "addkeystoagent",
    "controlmaster",
    "controlpath",
    "controlpersist",
    "identitiesonly",
    "identityagent",
    "pkcs11provider",
];
/// The only ones that take free text.
const FREE_TEXT: &[&str] =
    &["knownhostscommand", "localcommand", "match", "proxycommand", "remotecommand", "setenv"];

pub fn clean(text: &str, cleaner: &mut Cleaner<'_>) -> String {
    let (mut served, mut block) = (String::new(), Block::default());
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (name, rest) = line.split_once([' ', '\t', '=']).unwrap_or((line, ""));
        let (keyword, rest) = (name.to_ascii_lowercase(), rest.trim_start_matches([' ', '\t', '=']));
        if DROPPED.contains(&keyword.as_str()) {
            continue;
        }
        let value = match FREE_TEXT.contains(&keyword.as_str()) {
            true => cleaner.value("", rest),
            false => rest.split(" #").next().unwrap_or_default().trim_end().to_owned(),
        };
        let words = shlex::split(&value).unwrap_or_default();
        match keyword.as_str() {
            "host" | "match" => {
                std::mem::replace(&mut block, Block { hosts: words, port: None }).note(cleaner)
            }
            "hostname" => block.hosts = words,
            "port" => block.port = block.port.or(value.parse().ok()),
            "include" => {
                for word in words {
                    let path = if word.starts_with(['/', '~']) { word } else { format!("~/.ssh/{word}") };
                    cleaner.refer(Reference::File(Format::Ssh), &path);
                }
            }
            "identityfile" => {
                let public = |word: &String| format!("{}.pub", word.trim_end_matches(".pub"));
                words.iter().for_each(|word| cleaner.refer(Reference::File(Format::Text), &public(word)));
            }
            "userknownhostsfile" | "certificatefile" => {
                words.iter().for_each(|word| cleaner.refer(Reference::File(Format::Text), word));
            }
            _ => {}
        }
        served.extend([&cleaner.value("", name), " ", &value, "\n"]);
    }
    block.note(cleaner);
    served
}

#[derive(Default)]
struct Block {
    hosts: Vec<String>,
    port: Option<u16>,
}

impl Block {
    fn note(self, cleaner: &mut Cleaner<'_>) {
        let ports = self.hosts.into_iter().filter_map(|host| Some((host.to_ascii_lowercase(), self.port?)));
        cleaner.cleaned.facts.ssh_ports.extend(ports);
    }
}

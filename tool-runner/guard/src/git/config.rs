//! Parses a git configuration file, and rewrites it with some of its settings replaced.

use std::ops::Range;
use std::path::Path;

use gix_config::parse::{EventRef, Events};
use habitat_api::Digest;

use crate::encoding::{digest, path_of};

pub struct Config {
    events: Events,
    pub settings: Vec<Setting>,
}

/// Section and name are in lower case, as git compares them.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub name: String,
}

pub struct Setting {
    pub key: Key,
    pub value: Vec<u8>,
    /// A name alone means true, but an empty value means false.
    has_value: bool,
    header: Option<usize>,
    events: Range<usize>,
}

impl Setting {
    pub fn is(&self, section: &str, name: &str) -> bool {
        self.key.section == section && self.key.subsection.is_none() && self.key.name == name
    }

    pub fn path(&self) -> &Path {
        path_of(&self.value)
    }

    pub fn meaning(&self) -> (&Key, Option<&[u8]>) {
        (&self.key, self.has_value.then_some(&self.value))
    }

    pub fn digest(&self, file: &Path) -> Digest {
        let Key { section, subsection, name } = &self.key;
        let shape = [subsection.is_some().into(), self.has_value.into()];
        let subsection = subsection.as_deref().unwrap_or_default();
        digest("git setting", file, &[&shape, section.as_bytes(), subsection, name.as_bytes(), &self.value])
    }
}

impl Config {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        // Refuse a lone CR or a NUL, because this parser and git may read them differently.
        let has_lone_return = memchr::memchr_iter(b'\r', bytes).any(|at| bytes.get(at + 1) != Some(&b'\n'));
        if has_lone_return || bytes.contains(&0) {
            return None;
        }
        let events = Events::from_bytes(bytes, None).ok()?;
        let (mut settings, mut key, mut header) = (Vec::new(), Key::default(), None);
        let (mut start, mut raw, mut has_value) = (0, Vec::new(), false);
        for (index, event) in events.iter().enumerate() {
            match event {
                EventRef::SectionHeader { name, subsection_name, .. } => {
                    key.section = name.to_string().to_ascii_lowercase();
                    key.subsection = subsection_name.map(|name| name.to_vec());
                    header = Some(index);
                }
                EventRef::SectionValueName(name) => {
                    key.name = name.to_string().to_ascii_lowercase();
                    (start, has_value) = (index, false);
                    raw.clear();
                }
                EventRef::KeyValueSeparator => has_value = true,
                EventRef::ValueNotDone(part) => raw.extend_from_slice(part),
                EventRef::Value(part) | EventRef::ValueDone(part) => {
                    raw.extend_from_slice(part);
                    let value = gix_config::value::normalize(raw.as_slice()).to_vec();
                    let events = start..index + 1;
                    settings.push(Setting { key: key.clone(), value, has_value, header, events });
                }
                EventRef::Comment { .. } | EventRef::Newline(_) | EventRef::Whitespace(_) => {}
            }
        }
        Some(Self { events, settings })
    }

    /// The file's text, with the settings under the `chosen` keys taken from `other` instead. `None` if that text would
    /// mean something else, as when the file's last line is continued and swallows the next section's header.
    pub fn with_keys_from(&self, other: &Self, chosen: impl Fn(&Key) -> bool) -> Option<Vec<u8>> {
        let events: Vec<_> = self.events.iter().collect();
        let mut kept = vec![true; events.len()];
        let (dropped, staying): (Vec<_>, Vec<_>) = self.settings.iter().partition(|s| chosen(&s.key));
        for setting in dropped {
            kept[whole_lines(&events, setting.events.clone())].fill(false);
            if let Some(header) = setting.header
                && staying.binary_search_by_key(&setting.header, |other| other.header).is_err()
            {
                kept[whole_lines(&events, header..header + 1)].fill(false);
            }
        }
        let mut text = Vec::new();
        write(events.iter().zip(kept).filter_map(|(event, kept)| kept.then_some(event)), &mut text);

        let events: Vec<_> = other.events.iter().collect();
        let taken = other.settings.iter().filter(|setting| chosen(&setting.key));
        for setting in taken.clone() {
            if !text.is_empty() && !text.ends_with(b"\n") {
                text.push(b'\n');
            }
            write(setting.header.map(|header| &events[header]), &mut text);
            text.extend(b"\n\t");
            write(&events[setting.events.clone()], &mut text);
            text.push(b'\n');
        }
        let meant = staying.into_iter().chain(taken).map(Setting::meaning);
        Self::parse(&text)?.meanings().eq(meant).then_some(text)
    }

    pub fn meanings(&self) -> impl Iterator<Item = (&Key, Option<&[u8]>)> {
        self.settings.iter().map(Setting::meaning)
    }
}

/// Widens a range that has its lines to itself, to take in their indentation and line end.
fn whole_lines(events: &[EventRef<'_>], range: Range<usize>) -> Range<usize> {
    let before = events[..range.start].iter().rposition(|event| !matches!(event, EventRef::Whitespace(_)));
    let starts_line = before.is_none_or(|before| matches!(events[before], EventRef::Newline(_)));
    if starts_line && matches!(events.get(range.end), Some(EventRef::Newline(_))) {
        before.map_or(0, |before| before + 1)..range.end + 1
    } else {
        range
    }
}

fn write<'a>(events: impl IntoIterator<Item = &'a EventRef<'a>>, text: &mut Vec<u8>) {
    for event in events {
        // Writing to a vector cannot fail.
        let _ = event.write_to(text);
    }
}

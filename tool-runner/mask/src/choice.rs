//! Chooses where a value is masked. Masking one that also occurs by chance would damage unrelated data.

use habitat_api::classify::{Rarity, embedded_secrets};

use crate::spellings::{self, Spelling};

/// Where a secret comes from, which decides how widely it is masked.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// It is the call's own, perhaps in this variable.
    Own(Option<&'a str>),
    /// Another call in the workspace had it, and may have left it in a file.
    Earlier,
    /// It was given to a host or a page, which may put it anywhere in its answer.
    Sent,
}

#[derive(Default)]
pub struct Selection {
    pub anywhere: Vec<Spelling>,
    pub in_context: Vec<Spelling>,
    pub variables: Vec<String>,
}

impl Selection {
    pub fn add(&mut self, source: Source<'_>, value: &[u8]) {
        self.add_one(source, value);
        embedded_secrets(value).iter().for_each(|part| self.add_one(source, part.expose()));
        let least = if let Source::Earlier = source { Rarity::Rare } else { Rarity::Common };
        self.anywhere.extend(spellings::of_lines(value).filter(|line| rarity_of_line(line) >= least));
    }

    fn add_one(&mut self, source: Source<'_>, value: &[u8]) {
        match (source, Rarity::of(value)) {
            (Source::Earlier, Rarity::Common | Rarity::Uncommon) => {}
            (Source::Own(variable), Rarity::Common) => {
                self.in_context.extend(spellings::as_text(value));
                self.variables.extend(variable.map(str::to_owned));
            }
            _ => self.anywhere.extend(spellings::of(value)),
        }
    }
}

/// Rates a line such as `"type": "service_account",` by its value alone.
fn rarity_of_line(line: &[u8]) -> Rarity {
    let unquoted = |text: &str| Rarity::of(text.trim_matches([' ', '"', '\'', ',']).as_bytes());
    match str::from_utf8(line).ok().and_then(|line| line.split_once(": ").or(line.split_once('='))) {
        Some((name, value))
            if !value.trim_matches('=').is_empty() && !name.contains(|c: char| c.is_ascii_digit()) =>
        {
            unquoted(value)
        }
        _ => Rarity::of(line),
    }
}

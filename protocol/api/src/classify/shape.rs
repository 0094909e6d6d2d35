//! How likely a value is to turn up in text that has nothing to do with it. This is not how hard it is to guess:
//! `Summer2024!` is a poor password, and yet no build prints it by chance.

/// Shorter text is common whatever it holds.
pub const SHORTEST_MASKED: usize = 6;
/// Counts, times and ids of fewer digits are in every log.
const RARE_DIGITS: usize = 12;
/// An ordinary name may have this many characters outside words, as `utf8mb4` does.
const MAX_ODD_CHARACTERS: usize = 7;
const LONGEST_WORD: usize = 14;
/// From this length, several words are a passphrase.
const PHRASE_CHARACTERS: usize = 12;
/// They join the parts of names, paths and addresses.
const SEPARATORS: &str = " -_./:@,=?&+";
/// Source code contains these as digit tables, so they are not rare.
const SEQUENCES: [&str; 2] = ["0123456789abcdefghijklmnopqrstuvwxyz", "01234567890123456789"];

/// For each letter, those that usually follow it: the pairs that nine or more of this project's own words have.
#[rustfmt::skip]
const FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvwxy", "aceijlorsuy", "acehikloprstuy", "abdefgilorstuy", "abcdefghiklmnopqrstuvwxy",
    "adefilorstu", "aeghilnorsu", "adeiorstu", "abcdefgklmnoprstvxz", "aeos", "aeinost", "acdefiklopstuvy",
    "abceiklmopsu", "abcdefghiklmnoprstuvwy", "abcdefgiklmnoprstuvwx", "adeghiloprstu", "lu",
    "abcdefgiklmnoprstuvy", "acefhiklmnopqstuwy", "acdefghilmoprstuwy", "abcdefgilmnoprst", "aeio", "aehinors",
    "aceipt", "eilnopst", "e",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rarity {
    /// Short, a word or a number, such as `postgres` or a PIN.
    Common,
    /// A name or an address made of words, such as `shop_dev` or `http://localhost:3000`.
    Uncommon,
    /// Too unlikely to occur by chance.
    Rare,
}

impl Rarity {
    pub fn of(value: &[u8]) -> Self {
        let Ok(text) = str::from_utf8(value).map(str::trim) else {
            return if value.len() < SHORTEST_MASKED { Self::Common } else { Self::Rare };
        };
        let length = text.chars().count();
        if length < SHORTEST_MASKED || is_word(text) || is_filler(text) {
            return Self::Common;
        }
        if SEQUENCES.iter().any(|sequence| length >= RARE_DIGITS && sequence.contains(text)) {
            return Self::Uncommon;
        }
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            return if length < RARE_DIGITS { Self::Common } else { Self::Rare };
        }
        let has_symbols = text.chars().any(|c| !c.is_alphanumeric() && !SEPARATORS.contains(c));
        let words = Vec::from_iter(segments(text).flat_map(runs));
        let is_phrase = words.len() >= 3 && length >= PHRASE_CHARACTERS
            || words.iter().any(|word| word.chars().count() > LONGEST_WORD);
        if has_random_part(text)
            || has_symbols && length > MAX_ODD_CHARACTERS
            || is_phrase && !is_address(text)
        {
            Self::Rare
        } else {
            Self::Uncommon
        }
    }
}

/// Whether the text has more random-looking characters than an ordinary name would.
pub fn has_random_part(text: &str) -> bool {
    segments(text).map(odd_characters).sum::<usize>() > MAX_ODD_CHARACTERS
}

/// A URL, a path, a host or a mail address.
pub(super) fn is_address(text: &str) -> bool {
    let is_host = text.contains('.') && !text.contains(char::is_uppercase);
    !text.contains(char::is_whitespace) && (text.contains('/') || is_host)
}

fn is_word(text: &str) -> bool {
    text.chars().count() <= LONGEST_WORD
        && text.chars().all(char::is_alphabetic)
        && runs(text).len() == 1
        && unusual_pairs(text) <= 1
}

/// Such as `xxxxxxxx` or a hash of zeros.
fn is_filler(text: &str) -> bool {
    text.len() <= 64 && text.as_bytes().array_windows().all(|[a, b]| a == b)
}

fn segments(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|segment| !segment.is_empty())
}

/// Splits where letters and digits meet, and where the case changes, other than after a capital that starts a word.
pub(super) fn runs(segment: &str) -> Vec<&str> {
    let characters = Vec::from_iter(segment.char_indices());
    let (mut runs, mut start) = (Vec::new(), 0);
    for (index, [(_, before), (at, this)]) in characters.array_windows().enumerate() {
        let starts_a_word = this.is_uppercase()
            && (before.is_lowercase()
                || characters.get(index + 2).is_some_and(|(_, next)| next.is_lowercase()));
        if before.is_numeric() != this.is_numeric() || starts_a_word {
            runs.push(&segment[start..*at]);
            start = *at;
        }
    }
    runs.push(&segment[start..]);
    runs
}

fn odd_characters(segment: &str) -> usize {
    let runs = runs(segment);
    let odd_in = |run: &&str| match run.chars().count() {
        digits if run.starts_with(char::is_numeric) => {
            if digits > 5 {
                digits
            } else {
                0
            }
        }
        // Allow for the unusual pair where the words of a compound meet.
        letters => (unusual_pairs(run).saturating_sub(1 + letters / 20) * 4).min(letters),
    };
    let is_camel_case = runs.iter().filter(|run| run.chars().count() < 3).count() <= 1;
    if runs.len() > 2 && !is_camel_case { segment.chars().count() } else { runs.iter().map(odd_in).sum() }
}

/// Only pairs of ASCII letters are judged.
fn unusual_pairs(word: &str) -> usize {
    let is_unusual = |[a, b]: &[u8; 2]| {
        let (a, b) = (a.to_ascii_lowercase(), b.to_ascii_lowercase());
        a.is_ascii_lowercase()
            && b.is_ascii_lowercase()
            && !FOLLOWERS[usize::from(a - b'a')].as_bytes().contains(&b)
    };
    word.as_bytes().array_windows().filter(|pair| is_unusual(pair)).count()
}

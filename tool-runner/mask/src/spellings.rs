//! The ways in which programs print a value.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use serde_json::Number;
use zeroize::Zeroizing;

use crate::SHORTEST;

pub type Spelling = Zeroizing<Vec<u8>>;

/// A shorter line of a value, such as `kind: Config`, is too likely to be ordinary text.
const SHORTEST_LINE: usize = 16;
/// How much of a Base64 ending is matched. It overlaps the body, and so shares its mask.
const BASE64_ENDING: usize = 16;
/// Any number of this many digits fits in 64 bits.
const EXACT_DIGITS: usize = 19;

/// No style of URL or JSON escapes these, or a letter or a digit.
const NEVER_ESCAPED: &[u8] = b"-._";

struct UrlStyle {
    unescaped: &'static [u8],
    space: &'static [u8],
    digits: &'static [u8; 16],
}

const UPPER: &[u8; 16] = b"0123456789ABCDEF";
const LOWER: &[u8; 16] = b"0123456789abcdef";

const URL_STYLES: &[UrlStyle] = &[
    // RFC 3986, in both cases.
    UrlStyle { unescaped: b"-._~", space: b"%20", digits: UPPER },
    UrlStyle { unescaped: b"-._~", space: b"%20", digits: LOWER },
    // Python's quote.
    UrlStyle { unescaped: b"-._~/", space: b"%20", digits: UPPER },
    // JavaScript's encodeURIComponent and encodeURI.
    UrlStyle { unescaped: b"-._~!*'()", space: b"%20", digits: UPPER },
    UrlStyle { unescaped: b"-._~!*'();/?:@&=+$,#", space: b"%20", digits: UPPER },
    // Forms, as Go and Python write them, and as browsers and Java do.
    UrlStyle { unescaped: b"-._~", space: b"+", digits: UPPER },
    UrlStyle { unescaped: b"-._*", space: b"+", digits: UPPER },
];

/// Which characters a JSON writer escapes although it need not.
const JSON_STYLES: &[fn(char) -> bool] = &[
    |_| false,
    // Python.
    |c| c > '~',
    // PHP.
    |c| !c.is_ascii() || c == '/',
    // Go.
    |c| matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}'),
];

/// Every spelling of `value` that has at least `SHORTEST` bytes. A value that is too short has none.
pub fn of(value: &[u8]) -> Vec<Spelling> {
    let mut all = Spellings(Vec::new());
    if characters(value) < SHORTEST {
        return all.0;
    }
    all.add(value.to_vec());
    // Shells drop a final line end.
    if characters(value.trim_ascii()) >= SHORTEST {
        all.add(value.trim_ascii().to_vec());
    }
    all.add_base64(value);
    all.add_hex(value);
    if !value.iter().all(|byte| byte.is_ascii_alphanumeric() || NEVER_ESCAPED.contains(byte)) {
        escaped(value).for_each(|spelling| all.add(spelling));
    }
    // A reader of JSON rounds a long number, and most of its digits would still show.
    if value.len() > EXACT_DIGITS && value.iter().all(u8::is_ascii_digit) {
        serde_json::from_slice(value)
            .into_iter()
            .for_each(|number: Number| all.add(number.to_string().into()));
    }
    all.0
}

/// The plain and the escaped spellings of `value`, however short it is.
pub fn as_text(value: &[u8]) -> Vec<Spelling> {
    let value = value.trim_ascii();
    let mut all = Vec::from_iter(escaped(value).chain([value.to_vec()]).map(Zeroizing::new));
    all.sort_unstable_by(|a, b| a.as_slice().cmp(b));
    all.dedup();
    all.retain(|spelling| !spelling.is_empty());
    all
}

/// The lines of a multi-line value, which a program may print one at a time.
pub fn of_lines(value: &[u8]) -> impl Iterator<Item = Spelling> {
    let lines = value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    let whole = value.trim_ascii().len();
    lines
        .filter(move |line| line.len() < whole && is_distinctive(line))
        .map(|line| Zeroizing::new(line.to_vec()))
}

fn escaped(value: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let in_json =
        JSON_STYLES.iter().filter_map(|also| Some(json_escaped(str::from_utf8(value).ok()?, *also)));
    URL_STYLES.iter().map(|style| url_escaped(value, style)).chain(in_json)
}

struct Spellings(Vec<Spelling>);

impl Spellings {
    fn add(&mut self, spelling: Vec<u8>) {
        let spelling = Zeroizing::new(spelling);
        if spelling.len() < SHORTEST || self.0.contains(&spelling) {
            return;
        }
        if spelling.contains(&b'\n') {
            // A terminal turns LF into CRLF.
            let lines: Vec<_> = spelling.split(|byte| *byte == b'\n').collect();
            self.0.push(Zeroizing::new(lines.join(&b"\r\n"[..])));
        }
        self.0.push(spelling);
    }

    fn add_wrapped(&mut self, spelling: &[u8], columns: usize) {
        self.add(spelling.chunks(columns).collect::<Vec<_>>().join(&b'\n'));
    }

    fn add_base64(&mut self, value: &[u8]) {
        for lead in 0..3 {
            let shifted = Zeroizing::new([&[0; 2][..lead], value].concat());
            // The characters at either edge also depend on the value's neighbours.
            let (first, end) = ((lead * 8).div_ceil(6), shifted.len() * 8 / 6);
            let encodings = [&STANDARD, &URL_SAFE].map(|alphabet| Zeroizing::new(alphabet.encode(&*shifted)));
            for encoded in &encodings[..if encodings[0] == encodings[1] { 1 } else { 2 }] {
                self.add(encoded[first..end].into());
                let ending = &encoded[end.saturating_sub(BASE64_ENDING).max(first)..];
                self.add(ending.into());
                self.add(ending.trim_end_matches('=').into());
            }
            if lead == 0 {
                // As `base64` and `openssl base64` print it.
                self.add_wrapped(encodings[0][..end].as_bytes(), 76);
                self.add_wrapped(encodings[0][..end].as_bytes(), 64);
            }
        }
    }

    fn add_hex(&mut self, value: &[u8]) {
        let lower: Spelling = Zeroizing::new(hex::encode(value).into());
        self.add(lower.to_vec());
        self.add(lower.to_ascii_uppercase());
        // As `xxd -p` prints it.
        self.add_wrapped(&lower, 60);
    }
}

fn characters(value: &[u8]) -> usize {
    str::from_utf8(value).map_or(value.len(), |text| text.chars().count())
}

/// Whether a line is specific to its value, unlike PEM armour or a row of dashes.
fn is_distinctive(line: &[u8]) -> bool {
    const ARMOUR: [&[u8]; 5] = [b"-----BEGIN ", b"-----END ", b"---- BEGIN ", b"---- END ", b"Proc-Type: "];
    let is_armour = ARMOUR.iter().any(|start| line.starts_with(start)) && line.len() <= 64;
    characters(line) >= SHORTEST_LINE && !is_armour && !line.iter().all(|byte| b"-=#*_/ ".contains(byte))
}

fn url_escaped(value: &[u8], style: &UrlStyle) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(value.len() * 3);
    for &byte in value {
        if byte.is_ascii_alphanumeric() || style.unescaped.contains(&byte) {
            escaped.push(byte);
        } else if byte == b' ' {
            escaped.extend(style.space);
        } else {
            escaped.extend([
                b'%',
                style.digits[usize::from(byte >> 4)],
                style.digits[usize::from(byte & 15)],
            ]);
        }
    }
    exact_copy(escaped)
}

fn json_escaped(text: &str, also: fn(char) -> bool) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(text.len() * 6);
    for c in text.chars() {
        match c {
            '"' | '\\' => escaped.extend([b'\\', c as u8]),
            '\n' => escaped.extend(b"\\n"),
            '\r' => escaped.extend(b"\\r"),
            '\t' => escaped.extend(b"\\t"),
            '\u{8}' => escaped.extend(b"\\b"),
            '\u{c}' => escaped.extend(b"\\f"),
            '/' if also(c) => escaped.extend(b"\\/"),
            _ if c < ' ' || also(c) => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    escaped.extend(b"\\u");
                    escaped.extend([12, 8, 4, 0].map(|shift| LOWER[usize::from(*unit >> shift & 15)]));
                }
            }
            _ => escaped.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    exact_copy(escaped)
}

/// Copies into an exact allocation and wipes the original. Shrinking it could leave the secret in freed memory.
fn exact_copy(mut oversized: Vec<u8>) -> Vec<u8> {
    let copy = oversized.clone();
    zeroize::Zeroize::zeroize(oversized.as_mut_slice());
    copy
}

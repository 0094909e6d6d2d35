//! Takes the credentials out of one setting's value. A credential is told by its name, its place or its random look.

use habitat_api::classify::{has_random_part, named_secrets, names_a_secret, secret_in_address};

pub const STAND_IN: &str = "anima-stand-in";
const LITERALS: &[&str] = &["true", "false", "null", "none", "yes", "no", "on", "off"];
const QUOTES: [char; 2] = ['"', '\''];
/// From these lengths, a word and a part of a URL's path that look random are taken for keys.
const KEY_CHARACTERS: usize = 16;
const KEY_CHARACTERS_IN_URL: usize = 12;

/// A URL loses its login, so that the tool still asks the same server. Any other credential gets a stand-in.
pub fn without_secrets(name: &str, value: &str) -> String {
    let bare = value.trim().trim_matches(QUOTES);
    let is_a_number_of = is_a_count(name) && bare.parse::<u32>().is_ok();
    if is_a_secrets_name(name) && !is_harmless(bare) && !is_a_number_of || bare.contains("sshpass") {
        return STAND_IN.to_owned();
    }
    let is_separator = |letter: char| letter.is_whitespace() || QUOTES.contains(&letter);
    let (mut text, mut previous) = (String::new(), "");
    for piece in value.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        if !word.is_empty() {
            let is_announced = announces_a_secret(previous, word, value) && !word.starts_with('$');
            text += &if is_announced { STAND_IN.to_owned() } else { clean_word(word) };
            previous = word;
        }
        text += &piece[word.len()..];
    }
    without_named_secrets(&text)
}

/// For a text that is no value, such as a section's name.
pub fn without_secrets_in_urls(text: &str) -> String {
    let mut pieces = text.split("://");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, address| text + "://" + &clean_address(address))
}

/// As in `MAX_THINKING_TOKENS`.
pub fn is_a_count(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with("tokens")
}

/// Some formats ignore the letter case, so `smtpPass` may come as one word.
fn is_a_secrets_name(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| lower.ends_with(ending));
    names_a_secret(name) || ends_in(&["pass", "pwd", "authident"]) && !ends_in(&["askpass", "bypass"])
}

fn is_harmless(value: &str) -> bool {
    let is_path = (value.starts_with('/') || value.starts_with("~/")) && !has_random_part(value);
    let is_reference = (value.starts_with("${") || value.starts_with("{env:"))
        && value.ends_with('}')
        && !value.contains(":-");
    value.len() < 3
        || is_path
        || is_reference
        || LITERALS.iter().any(|literal| value.eq_ignore_ascii_case(literal))
}

/// As in `--token X`, `-u me:X` and `Authorization: Bearer X`.
fn announces_a_secret(previous: &str, word: &str, whole: &str) -> bool {
    let is_scheme = ["basic", "bearer", "token"].iter().any(|scheme| previous.eq_ignore_ascii_case(scheme));
    let is_flag = previous.starts_with("--") && !previous.contains('=') && !previous.starts_with("--show");
    is_scheme && whole.to_ascii_lowercase().contains("authorization")
        || is_flag && names_a_secret(previous) && !word.starts_with('-')
        || matches!(previous, "-u" | "--user") && word.contains(':')
}

fn clean_word(word: &str) -> String {
    if word.contains("://") {
        return without_secrets_in_urls(word);
    }
    if let Some(cleaned) = without_login(word) {
        return cleaned;
    }
    let pieces = word.split_inclusive(['=', ',', ';']).map(|piece| {
        let part = piece.trim_end_matches(['=', ',', ';']);
        let is_path_or_flag = ["/", "~/", "./", "$", "--", "-D", "-I/", "-L/", "-X"]
            .iter()
            .any(|start| part.starts_with(start));
        match !is_path_or_flag && is_key(part, KEY_CHARACTERS) {
            true => piece.replacen(part, STAND_IN, 1),
            false => piece.to_owned(),
        }
    });
    pieces.collect()
}

/// For `user:password@host`, as proxies are written. A package such as `npm:prettier@3.1` has the same form.
fn without_login(word: &str) -> Option<String> {
    let (login, host) = word.rsplit_once('@')?;
    let (start, _password) = login.split_once(':')?;
    let (before, user) = start.split_at(start.find('=').map_or(0, |at| at + 1));
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let has_domain = host
        .rsplit_once('.')
        .is_some_and(|(_, last)| last.len() > 1 && last.chars().all(char::is_alphabetic));
    ((has_port || has_domain) && user != "mailto").then(|| format!("{before}{host}"))
}

/// `address` is what follows `://`. Its host always stays.
fn clean_address(address: &str) -> String {
    let url = format!("https://{address}");
    let login = secret_in_address(&url).filter(|secret| !is_harmless(secret) || secret.starts_with('/'));
    let after_login = login.and_then(|secret| url[end_of(secret, &url)..].split_once('@'));
    let address = after_login.map_or(address, |(_, rest)| rest);
    let (host, path) = address.split_at(address.find(['/', '?']).unwrap_or(address.len()));
    let separators = ['/', '?', '&', '=', ',', '|'];
    let pieces = path.split_inclusive(separators).map(|piece| match piece.trim_end_matches(separators) {
        part if is_key(part, KEY_CHARACTERS_IN_URL) => piece.replacen(part, STAND_IN, 1),
        _ => piece.to_owned(),
    });
    host.to_owned() + &pieces.collect::<String>()
}

fn is_key(text: &str, shortest: usize) -> bool {
    let segments = || text.split(|letter: char| !letter.is_ascii_alphanumeric());
    let is_long = |segment: &str| {
        segment.len() >= shortest && segment.contains(char::is_alphabetic) && has_random_part(segment)
    };
    let is_uuid = segments().map(str::len).eq([8, 4, 4, 4, 12]) && has_random_part(text);
    // Base64 has signs of its own, which cut a key into short segments.
    let is_base64 = |run: &str| {
        let has = |kind: fn(&u8) -> bool| run.bytes().filter(kind).count() * 5 >= run.len();
        run.len() >= KEY_CHARACTERS
            && has(u8::is_ascii_uppercase)
            && has(u8::is_ascii_lowercase)
            && has_random_part(run)
    };
    let mut runs = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_-+/".contains(letter));
    let is_camel_case = !text.contains(|letter: char| letter.is_ascii_digit())
        && text.contains(char::is_uppercase)
        && !text.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_uppercase));
    !is_camel_case && (is_uuid || segments().any(is_long) || runs.any(is_base64))
}

fn without_named_secrets(text: &str) -> String {
    let is_secret = |part: &&str| {
        let part = part.trim_end_matches([',', ')', ']']);
        let is_scheme = ["basic", "bearer", "token"].iter().any(|scheme| part.eq_ignore_ascii_case(scheme));
        !(is_harmless(part) || is_scheme || part.starts_with(['$', '{', '[']) || part.starts_with(STAND_IN))
    };
    let (mut cleaned, mut done) = (String::new(), 0);
    for secret in named_secrets(text).filter(is_secret) {
        let end = end_of(secret, text);
        if end > done {
            cleaned.extend([&text[done..(end - secret.len()).max(done)], STAND_IN]);
            done = end;
        }
    }
    cleaned + &text[done..]
}

/// `part` must be a slice of `text`.
fn end_of(part: &str, text: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr() + part.len()
}

//! Files with one setting on a line.

use habitat_api::classify::names_a_secret;

use super::{Cleaner, Format};
use crate::settings::values::STAND_IN;

pub fn clean(text: &str, format: Format, cleaner: &mut Cleaner<'_>) -> String {
    let (mut lines, mut served) = (text.split(['\n', '\r']).peekable(), String::new());
    let comments: &[char] = if format == Format::Properties { &['#', '!'] } else { &['#', ';'] };
    let is_comment = |line: &str| line.trim_start().starts_with(comments);
    while let Some(first) = lines.next() {
        if first.trim().is_empty() || is_comment(first) {
            continue;
        }
        let mut line = first.to_owned();
        while format == Format::Properties && ends_in_an_escape(&line) {
            line.pop();
            line += lines.find(|next| !next.is_empty()).unwrap_or_default().trim_start();
        }
        let (start, name, value) = split(&line, format);
        // A line without a name is a section, a switch or more of a value. Anything else may be a token that was pasted.
        let is_switch = line.trim_end().bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
        if format == Format::Ini && start.is_empty() && !is_switch && !line.starts_with('[') {
            cleaner.cleaned.has_secrets = true;
            continue;
        }
        let is_emptied = cleaner.empties(name, value);
        let is_secret = !is_emptied && !name.is_empty() && cleaner.hides_all_of(name, value, format);
        served += &cleaner.name(start);
        if is_emptied || is_secret {
            // The value may go on in lines that are indented further.
            let is_part = |next: &&str| {
                next.trim().is_empty() || indent(next) > indent(first) && format == Format::Yaml
            };
            while lines.next_if(is_part).is_some() {}
            let is_quoted = matches!(format, Format::Yaml | Format::Words);
            served += if is_quoted && !start.ends_with(' ') { " " } else { "" };
            served += match (is_secret, is_quoted) {
                (true, _) => STAND_IN,
                (false, true) => "\"\"",
                (false, false) => "",
            };
        } else {
            served += &cleaner.value("", value);
        }
        served.push('\n');
    }
    served
}

impl Cleaner<'_> {
    fn hides_all_of(&mut self, name: &str, value: &str, format: Format) -> bool {
        // In YAML a value may start on the next line, also after a sign such as `|` or `>-`.
        let starts_later = value.is_empty() || value.starts_with(['|', '>']);
        let value = if starts_later && format == Format::Yaml { "unknown" } else { value };
        self.value(name, value) == STAND_IN
    }
}

/// The line up to its value, the name in that, and the value. A line without a name is all value.
fn split(line: &str, format: Format) -> (&str, &str, &str) {
    let (before, setting) = line.split_at(indent(line));
    let end = match format {
        Format::Properties => setting.find(['=', ':', ' ', '\t']),
        Format::Words => setting.find([' ', '\t']),
        Format::Yaml => setting.match_indices(':').map(|(end, _)| end).find(|end| {
            let ends_the_name = setting[end + 1..].chars().next().is_none_or(char::is_whitespace);
            ends_the_name || names_a_secret(&setting[..*end]) && !setting[..*end].contains('/')
        }),
        _ => {
            // Pip also takes `name: value`. In npm's names a colon follows a scope or an address.
            let rest = setting
                .trim_start_matches(|letter: char| letter.is_ascii_alphanumeric() || "_- ".contains(letter));
            let colon =
                (rest.starts_with(':') && !rest.starts_with("://")).then(|| setting.len() - rest.len());
            colon.or(setting.find('=').filter(|end| !setting[..*end].contains("://")))
        }
    };
    let Some(end) = end else { return (before, "", setting) };
    let after = setting[end..].trim_start();
    let value = after.strip_prefix(['=', ':']).unwrap_or(after).trim_start();
    (&line[..line.len() - value.len()], setting[..end].trim_end(), value)
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn ends_in_an_escape(line: &str) -> bool {
    (line.len() - line.trim_end_matches('\\').len()) % 2 == 1
}

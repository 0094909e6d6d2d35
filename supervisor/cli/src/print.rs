//! Output. Much of it was written by a command or an agent, so control characters are escaped.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;
use rustix::fs::{FileType, Mode, fchmod, fstat};
use serde::Serialize;

/// Escapes control characters, and those that reorder or hide text. Newlines and tabs are kept.
pub fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if could_mislead(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

fn could_mislead(character: char) -> bool {
    let is_invisible = matches!(
        character,
        '\u{ad}'
            | '\u{61c}'
            | '\u{180e}'
            | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}'
            | '\u{feff}'
            | '\u{fff9}'..='\u{fffb}'
            | '\u{e0000}'..='\u{e007f}'
    );
    is_invisible || character.is_control() && !matches!(character, '\n' | '\t')
}

pub fn one_line(text: &str) -> String {
    safe(text).replace('\n', "\\n").replace('\t', "\\t")
}

/// Prints a message from Habitat on stderr.
pub fn notice(text: impl Display) {
    // In one write, since many commands may share the file.
    let line = format!("anima: {}\n", one_line(&text.to_string()));
    let _nowhere_left_to_say_so = io::stderr().write_all(line.as_bytes());
}

pub fn line(text: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", safe(&text.to_string()))?)
}

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", safe_json(&serde_json::to_string_pretty(value)?))?)
}

pub fn json_line(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", safe_json(&serde_json::to_string(value)?))?)
}

/// Escapes the misleading characters that JSON leaves alone. JSON escapes only the first 32 code points.
pub fn safe_json(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if could_mislead(character) {
            shown.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Gives stdout mode 600 if it is a file, and says whether it is.
pub fn make_stdout_private() -> anyhow::Result<bool> {
    let is_file = FileType::from_raw_mode(fstat(io::stdout())?.st_mode).is_file();
    if is_file {
        fchmod(io::stdout(), Mode::RUSR | Mode::WUSR).context("cannot make the output's file private")?;
    }
    Ok(is_file)
}

/// A JSON array, or a table with a row for each item.
pub fn list<T: Serialize, const N: usize>(
    items: &[T],
    as_json: bool,
    headings: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> anyhow::Result<()> {
    if as_json {
        return json(&items);
    }
    table([headings.map(str::to_owned)].into_iter().chain(items.iter().map(row)))
}

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> anyhow::Result<()> {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| one_line(&cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(200)
    });
    let mut out = io::BufWriter::new(io::stdout().lock());
    for row in rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    Ok(out.flush()?)
}

/// Prints names and values. Empty values are skipped.
pub fn fields<const N: usize>(fields: [(&str, String); N]) -> anyhow::Result<()> {
    table(
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| [format!("{name}:"), value]),
    )
}

pub fn or_blank(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn size(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(safe("a\x1b[2J\r\u{9b}\u{202e}b"), "a\\u{1b}[2J\\r\\u{9b}\\u{202e}b");
        assert_eq!(safe("naïve\t逸\n"), "naïve\t逸\n");
        assert_eq!(one_line("a\nb"), "a\\nb");
        assert_eq!(safe_json("\"\u{9b}\u{e0041}逸\""), r#""\u009b\udb40\udc41逸""#);
    }
}

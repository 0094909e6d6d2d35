//! Refuses a new value that could never work, so that it fails now and not at a later call. No error quotes a value.

use habitat_api::Section;
use habitat_policy::references::{Piece, parse_references};
use serde_json::Value;

use super::resolve::{has_host, server_of};
use super::shape::path;

pub fn check_text(section: Section, pointer: &str, text: &str) -> Result<(), String> {
    let pieces = parse_references(text)?;
    let literal =
        String::from_iter(pieces.iter().map(|piece| if let Piece::Text(text) = piece { *text } else { "x" }));
    let key = pointer.split('/').nth(if section == Section::Llm { 1 } else { 2 });
    let problem = match key.unwrap_or_default() {
        "url" | "base_url" if literal.contains(char::is_whitespace) => {
            "an address has no spaces; write one as %20"
        }
        "base_url" if literal.trim_end_matches('/').ends_with("/chat/completions") => {
            "leave out /chat/completions, which is added to it"
        }
        "url" | "base_url" => return check_address(&pieces),
        "command" if literal.trim().is_empty() => "expected a program",
        "command" if is_command_line(&literal) => {
            "expected the program alone; give each further word as an argument"
        }
        "headers" | "api_key" if literal.contains(|letter: char| letter.is_control() && letter != '\t') => {
            "no header can carry a line end or another control character"
        }
        "cwd" if pieces.iter().any(|piece| matches!(piece, Piece::Vault { .. })) => {
            "a folder cannot come from the vault; write it out, or use env()"
        }
        _ => return Ok(()),
    };
    Err(problem.to_owned())
}

/// A path may have a space, but a program on `PATH` has none.
fn is_command_line(command: &str) -> bool {
    command.split_once(char::is_whitespace).is_some_and(|(first, _)| !first.contains('/'))
        || command.contains(" -")
}

fn check_address(pieces: &[Piece<'_>]) -> Result<(), String> {
    let mut start = String::new();
    for piece in pieces {
        match piece {
            _ if has_host(&start) => break,
            Piece::Text(text) => start += text,
            // The variable may be set later.
            Piece::Env(_) => return Ok(()),
            Piece::Vault { .. } => {
                return Err(
                    "an address's host cannot come from the vault; write it out, or use env()".to_owned()
                );
            }
        }
    }
    server_of(&start).map(drop)
}

pub fn check_folders(section: Section, old: &Value, new: &Value) -> Result<(), String> {
    let is_wrong =
        |entry: &Value| !entry["cwd"].is_null() && (!entry["url"].is_null() || entry["workspace"] == false);
    match new.as_object().into_iter().flatten().find(|(name, entry)| is_wrong(entry) && !is_wrong(&old[name]))
    {
        Some((name, _)) => {
            Err(format!("{}: a server without a workspace has no `cwd`", path(section, &format!("/{name}"))))
        }
        None => Ok(()),
    }
}

//! `env("KEY")` inside a value.

use std::env::VarError;

pub type VariableLookup<'a> = &'a dyn Fn(&str) -> Result<String, VarError>;

/// Expands `env("KEY")`. A variable's value is not expanded again.
pub fn expand(text: &str, environment: VariableLookup<'_>) -> Result<String, String> {
    if text.contains("vault(") {
        return Err(
            "vault(…) cannot be used in this file, which is read before the vault opens; use env(\"KEY\")"
                .into(),
        );
    }
    let mut pieces = text.split("env(");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) =
            quoted_name(piece).ok_or("expected env(\"KEY\"), with a variable's name in quotes")?;
        expanded += &environment(name).map_err(|error| match error {
            VarError::NotPresent => format!("the environment variable {name} is not set"),
            VarError::NotUnicode(_) => format!("the environment variable {name} is not UTF-8 text"),
        })?;
        expanded += rest;
    }
    Ok(expanded)
}

/// Splits `"KEY")rest`.
fn quoted_name(text: &str) -> Option<(&str, &str)> {
    let (argument, rest) = text.split_once(')')?;
    let name =
        ['"', '\''].into_iter().find_map(|quote| argument.trim().strip_prefix(quote)?.strip_suffix(quote))?;
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then_some((name, rest))
}

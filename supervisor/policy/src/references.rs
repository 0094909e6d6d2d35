//! `env("KEY")` and `vault("ITEM", "FIELD")`, as a whole value or inside one.

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    Env(&'a str),
    Vault { item: &'a str, field: &'a str },
}

const ENV: &str = "env(";
const VAULT: &str = "vault(";

/// No error quotes the text.
pub fn parse_references(mut text: &str) -> Result<Vec<Piece<'_>>, &'static str> {
    let mut pieces = Vec::new();
    while let Some((start, opening)) = next_opening(text) {
        pieces.extend((start > 0).then(|| Piece::Text(&text[..start])));
        let arguments = arguments(&text[start + opening.len()..]);
        let piece;
        (piece, text) = match (opening, arguments.as_ref().map(|(list, rest)| (list.as_slice(), *rest))) {
            (ENV, Some(([name], rest))) if is_variable(name) => (Piece::Env(name), rest),
            (ENV, _) => return Err("expected env(\"KEY\"), with a variable's name in quotes"),
            (_, Some(([item], rest))) => (Piece::Vault { item, field: "password" }, rest),
            (_, Some(([item, field], rest))) => (Piece::Vault { item, field }, rest),
            _ => return Err("expected vault(\"ITEM\", \"FIELD\"), with both in quotes"),
        };
        pieces.push(piece);
    }
    pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
    Ok(pieces)
}

/// `getenv(` and the like are text.
fn next_opening(text: &str) -> Option<(usize, &'static str)> {
    text.match_indices('(').find_map(|(bracket, _)| {
        let opening = [ENV, VAULT].into_iter().find(|opening| text[..=bracket].ends_with(opening))?;
        let start = bracket + 1 - opening.len();
        (!text[..start].ends_with(|last: char| last.is_alphanumeric() || last == '.'))
            .then_some((start, opening))
    })
}

/// Splits `"a", "b")rest`.
fn arguments(mut text: &str) -> Option<(Vec<&str>, &str)> {
    let mut list = Vec::new();
    loop {
        let quoted = text.trim_start();
        let quote = quoted.chars().next().filter(|first| ['"', '\''].contains(first))?;
        let (argument, rest) = quoted[1..].split_once(quote)?;
        list.push(argument);
        match rest.trim_start().split_at_checked(1)? {
            (")", rest) => return Some((list, rest)),
            (",", rest) => text = rest,
            _ => return None,
        }
    }
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[cfg(test)]
mod tests {
    use super::Piece::*;
    use super::*;

    #[test]
    fn references_are_found_whole_or_embedded() {
        assert_eq!(parse_references("env('A')").unwrap(), [Env("A")]);
        assert_eq!(
            parse_references(r#"Bearer vault( "a (b)" ,"api key"):vault("12")é"#).unwrap(),
            [
                Text("Bearer "),
                Vault { item: "a (b)", field: "api key" },
                Text(":"),
                Vault { item: "12", field: "password" },
                Text("é")
            ]
        );
        assert_eq!(parse_references("os.getenv(\"A\") é(").unwrap(), [Text("os.getenv(\"A\") é(")]);
    }

    #[test]
    fn a_broken_reference_is_never_taken_for_text() {
        for text in [
            "env(A)",
            "env(\"A\"",
            "env(\"A B\")",
            "env(\"A\"é",
            "vault(12)",
            "vault('a', 'b', 'c')",
            "vault(",
        ] {
            assert!(parse_references(text).is_err(), "{text}");
        }
    }
}

//! Finds SQL in string literals, and included `.sql` files.

use crate::source::Modules;

/// Keywords that mark SQL anywhere in a string, if written in capitals.
const KEYWORDS: &[&str] = &[
    "ALTER TABLE",
    "CREATE INDEX",
    "CREATE TABLE",
    "CREATE TRIGGER",
    "CREATE UNIQUE",
    "DELETE FROM",
    "DROP INDEX",
    "DROP TABLE",
    "GROUP BY",
    "INSERT INTO",
    "INSERT OR",
    "ON CONFLICT",
    "ORDER BY",
    "PRAGMA",
    "SELECT",
    "WHERE",
];

/// Keywords that mark SQL only as a string's first word. `BEGIN` also occurs in PEM headers.
const FIRST_WORDS: &[&str] =
    &["BEGIN", "COMMIT", "LISTEN", "NOTIFY", "ROLLBACK", "SAVEPOINT", "UPDATE", "VACUUM"];

/// The first word and a later word of a statement in lower case. Either word alone is ordinary English.
const LOWER_CASE: &[(&str, &str)] =
    &[("select", "from"), ("insert", "values"), ("update", "set"), ("delete", "where"), ("create", "table")];

pub fn find(modules: &Modules) -> Vec<String> {
    let mut violations = Vec::new();
    for module in modules.values() {
        for (text, line) in module.strings.iter().filter(|(text, _)| is_sql(text)) {
            violations.push(format!("{}:{line}: {:.60}", module.file.display(), text.replace('\n', " ")));
        }
    }
    violations
}

fn is_sql(text: &str) -> bool {
    let words: Vec<_> = text
        .split(|char: char| char.is_whitespace() || "();".contains(char))
        .filter(|word| !word.is_empty())
        .collect();
    let Some(first) = words.first() else { return false };
    let padded = format!(" {} ", words.join(" "));
    text.ends_with(".sql")
        || KEYWORDS.iter().any(|keyword| padded.contains(&format!(" {keyword} ")))
        || FIRST_WORDS.contains(first)
        || LOWER_CASE.iter().any(|(verb, later)| first == verb && words.contains(later))
}

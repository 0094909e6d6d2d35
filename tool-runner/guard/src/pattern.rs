//! The catalogues' patterns. A jail matches each file that its command creates, and has no time to compile globs.

use std::path::Path;

/// Patterns for one name, each with the text before its first `*` and after its last, which rule out most names.
pub struct NameSet(Vec<(&'static [u8], &'static [u8], &'static str)>);

impl NameSet {
    pub fn of(patterns: impl Iterator<Item = &'static str>) -> Self {
        let ends = |pattern: &'static str| {
            let [start, end] =
                [pattern.split('*').next(), pattern.rsplit('*').next()].map(Option::unwrap_or_default);
            (start.as_bytes(), end.as_bytes(), pattern)
        };
        Self(std::collections::BTreeSet::from_iter(patterns).into_iter().map(ends).collect())
    }

    pub fn contains(&self, name: &[u8]) -> bool {
        let fits = |one: Option<&u8>, other| one.is_none() || one == other;
        let mut likely = self
            .0
            .iter()
            .filter(|(start, end, _)| fits(start.first(), name.first()) && fits(end.last(), name.last()));
        likely.any(|(.., pattern)| matches(pattern, name))
    }
}

/// `*` stands for any bytes.
pub fn matches(pattern: &str, name: &[u8]) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern.as_bytes() == name };
    let Some(name) = name.strip_prefix(start.as_bytes()) else { return false };
    match rest.split_once('*') {
        None => name.ends_with(rest.as_bytes()),
        Some((middle, _)) => {
            memchr::memmem::find(name, middle.as_bytes()).is_some_and(|at| matches(rest, &name[at..]))
        }
    }
}

/// `patterns` are separated by white space.
pub fn matches_any(patterns: &str, name: &[u8]) -> bool {
    patterns.split_ascii_whitespace().any(|pattern| matches(pattern, name))
}

/// Whether the last names of `path` match `pattern`, in which `**` stands for any number of folders.
pub fn matches_end(pattern: &str, path: &Path) -> bool {
    let (above, last) = pattern.rsplit_once('/').unwrap_or(("", pattern));
    if last == "**" {
        return path.ancestors().any(|folder| matches_end(above, folder));
    }
    matches(last, name_of(path))
        && (above.is_empty() || path.parent().is_some_and(|path| matches_end(above, path)))
}

/// Empty for a root.
pub fn name_of(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}

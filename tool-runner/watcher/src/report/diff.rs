//! A file's diff, without its secrets.

use globset::{GlobBuilder, GlobSet};
use habitat_guard::names::secret_kind;
use habitat_guard::secrets::catalogue::{SecretKind, has_private_key};
use habitat_guard::secrets::redact::Redacted;

use super::secrets::{self, Redactor};
use crate::node::{Change, Node};
use crate::store::Store;

const FILE_BYTES: u64 = 1 << 20;

pub struct Differ<'a> {
    store: &'a Store,
    hidden: GlobSet,
    redactor: Redactor,
}

impl<'a> Differ<'a> {
    /// A pattern of `hide` applies in each call's working folder, and so here at any depth.
    pub fn new(store: &'a Store, hide: &[String]) -> Self {
        let patterns =
            hide.iter().map(|pattern| format!("**/{}", pattern.trim_start_matches("./").trim_matches('/')));
        let globs =
            patterns.filter_map(|pattern| GlobBuilder::new(&pattern).literal_separator(true).build().ok());
        let hidden = GlobSet::new(globs).unwrap_or_default();
        Self { store, hidden, redactor: Redactor::new(store) }
    }

    /// `None` unless the content of a file has changed.
    pub fn of(&self, change: &Change) -> Option<String> {
        let [before, after] =
            [&change.before, &change.after].map(|node| node.as_ref().filter(|node| node.hash().is_some()));
        if before.and_then(Node::hash) == after.and_then(Node::hash)
            || change.nodes().any(|node| node.uncovered().is_some())
        {
            return None;
        }
        let path = change.path.relative();
        let [old, new] = [before, after]
            .map(|node| node.map_or(Some(Vec::new()), |node| self.store.contents.read(node, FILE_BYTES)));
        let Some((old, new)) = old.zip(new) else {
            return Some("(not shown: the file is over 1 MiB)".to_owned());
        };
        let is_hidden = path.ancestors().any(|part| self.hidden.is_match(part));
        let (kind, has_key) = (secret_kind(path), [&old, &new].iter().any(|bytes| has_private_key(bytes)));
        let served = |bytes: &[u8]| match kind.filter(|kind| kind.is_text()) {
            Some(kind) => {
                str::from_utf8(bytes).ok().map(|text| Redacted::of(text, kind, |_| false).text.into_bytes())
            }
            None => (!secrets::is_secret_file(path)).then(|| bytes.to_vec()),
        };
        let is_shown = !is_hidden && (!has_key || kind.is_some_and(SecretKind::has_variables));
        Some(match served(&old).zip(served(&new)).filter(|_| is_shown) {
            None => "(not shown: the file may hold secrets)".to_owned(),
            Some((old, new)) if old.contains(&0) || new.contains(&0) => {
                "(not shown: the file is not text)".to_owned()
            }
            Some((old, new)) if old == new => "(only secrets have changed)".to_owned(),
            Some((old, new)) => self.redactor.redact(path, &habitat_guard::diff::hunks(&old, &new)),
        })
    }
}

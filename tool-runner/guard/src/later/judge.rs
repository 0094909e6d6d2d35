//! Decides whether a version of a file that runs later needs the owner's consent.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use habitat_api::Digest;

use super::catalogue::{Harmless, Role, may_be_a_link};
use super::content::{active_parts, is_active_line};
use super::references::{Entry, is_reference, redirection};
use super::scan::{Entries, Site};
use crate::disk::{Disk, tidy};
use crate::encoding::{digest, path_of};
use crate::git::config::{Config, Setting};
use crate::git::harmless;
use crate::node::Node;

/// Whether everything that a file's new links and settings refer to is safe.
#[derive(Clone, Copy, PartialEq)]
pub enum References {
    Safe,
    Suspect,
}

pub struct Judge<'a> {
    pub site: Site<'a>,
    pub before: &'a Entries,
}

impl Judge<'_> {
    /// The files whose new references lead to something that does not pass. `direct` is judged by itself.
    pub fn suspects(&self, direct: &Entries, via: &BTreeMap<PathBuf, Entries>) -> BTreeSet<PathBuf> {
        let is_safe = |(path, entry): (&PathBuf, &Entry)| {
            let is_alike = |other: &Entry| (other.role, other.rule) == (entry.role, entry.rule);
            let is_stricter = |other: &Entry| other.role >= Role::Hook && other.rule.is_none();
            direct.get(path).is_some_and(|other| is_alike(other) || is_stricter(other))
                || self.passes(path, entry, References::Safe)
        };
        // A bare repository among the sources, as a test's fixture is, runs nothing until a `.git` file names it.
        let is_inert = |(path, entry): (&PathBuf, &Entry)| {
            let Disk { workspace, repository, .. } = self.site.disk;
            let is_plain =
                |config: Config| config.settings.iter().all(|one| harmless::setting(one, path, workspace));
            path.iter().any(|name| name == ".git")
                || repository.is_some_and(|top| path.starts_with(top))
                || entry.role < Role::GitConfig
                || entry.role == Role::GitConfig && entry.node.config().is_some_and(is_plain)
        };
        let is_suspect = |(referrer, reached): &(&PathBuf, &Entries)| {
            !reached.iter().all(is_safe) || referrer.ends_with(".git") && !reached.iter().all(is_inert)
        };
        via.iter().filter(is_suspect).map(|(referrer, _)| referrer.clone()).collect()
    }

    pub fn passes(&self, path: &Path, entry: &Entry, references: References) -> bool {
        let earlier = self.before.get(path);
        // Content that one tool takes as harmless may be a script to another.
        let had_this_reader = |old: &&Entry| {
            old.rule.is_none() && old.role >= Role::Hook || (old.role, old.rule) == (entry.role, entry.rule)
        };
        if entry.node.is_empty()
            || earlier.filter(had_this_reader).is_some_and(|old| old.node.is_same(&entry.node))
        {
            return true;
        }
        if entry.role == Role::GitConfig
            && let Some(config) = entry.node.config()
        {
            return self.dangerous_settings(path, &config, references).is_empty();
        }
        let is_known = || entry.node.digest(path).is_some_and(|digest| self.site.known.contains(&digest));
        references == References::Safe && (self.is_harmless(path, entry) || is_known())
    }

    /// What the real file may hold while `entry` is held back: its harmless part, where that can be told apart.
    pub fn sanitized(&self, path: &Path, entry: &Entry, references: References) -> Option<Node> {
        if let Some(Harmless::LinesBut(patterns)) = entry.rule().map(|rule| &rule.harmless) {
            let is_kept = |line: &&str| {
                !is_active_line(patterns, line)
                    || self.site.known.contains(&part_digest(path, "", line.trim_end_matches('\n')))
            };
            let kept = entry
                .node
                .with_bytes(String::from_iter(entry.node.text()?.split_inclusive('\n').filter(is_kept)));
            return self.is_harmless(path, &Entry { node: kept.clone(), ..entry.clone() }).then_some(kept);
        }
        let config = entry.node.config().filter(|_| entry.role == Role::GitConfig)?;
        let earlier = self.before.get(path).map(|old| &old.node);
        let old = earlier.map_or_else(|| Config::parse(b""), Node::config)?;
        let keys: BTreeSet<_> =
            self.dangerous_settings(path, &config, references).into_iter().map(|s| &s.key).collect();
        let bytes = config.with_keys_from(&old, |key| keys.contains(key))?;
        let result = Config::parse(&bytes)?;
        // If no harmless change is left to keep, the original file is restored byte for byte.
        let keeps_something = result.meanings().collect::<BTreeSet<_>>() != old.meanings().collect();
        (keeps_something && self.dangerous_settings(path, &result, references).is_empty())
            .then(|| entry.node.with_bytes(bytes))
    }

    /// The digests that must be known for this content to pass.
    pub fn digests(&self, path: &Path, entry: &Entry) -> Vec<Digest> {
        match (entry.role == Role::GitConfig).then(|| entry.node.config()).flatten() {
            Some(config) => (config.settings.iter())
                .flat_map(|setting| {
                    let mark = harmless::push_mark(setting, path);
                    let is_needed =
                        mark.is_some() || !harmless::setting(setting, path, self.site.disk.workspace);
                    mark.into_iter().chain(is_needed.then(|| setting.digest(path)))
                })
                .collect(),
            None if entry.role == Role::BareHead || entry.node.is_empty() => Vec::new(),
            None => parts(path, entry).unwrap_or_else(|| Vec::from_iter(entry.node.digest(path))),
        }
    }

    fn is_harmless(&self, path: &Path, entry: &Entry) -> bool {
        let disk = self.site.disk;
        match (entry.role, &entry.node) {
            (Role::BareHead, Node::File { .. }) => true,
            // What `git worktree add` writes.
            (Role::CommonDir, Node::File { bytes, .. }) => {
                bytes == b"../..\n"
                    && path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("worktrees"))
            }
            (Role::GitFile, Node::File { bytes, .. }) => {
                redirection(path, entry.role, bytes).is_some_and(|target| disk.contains(&tidy(&target)))
            }

            (Role::Link, Node::Link(target)) => {
                let steps = path_of(target).components().skip_while(|step| *step == Component::ParentDir);
                may_be_a_link(path)
                    && steps.into_iter().all(|step| matches!(step, Component::Normal(_) | Component::CurDir))
                    && path.parent().is_some_and(|folder| disk.contains(&tidy(&folder.join(path_of(target)))))
            }
            _ => parts(path, entry)
                .is_some_and(|parts| parts.iter().all(|part| self.site.known.contains(part))),
        }
    }

    fn dangerous_settings<'c>(
        &self,
        path: &Path,
        config: &'c Config,
        references: References,
    ) -> Vec<&'c Setting> {
        let earlier = self.before.get(path).and_then(|old| old.node.config());
        let earlier: BTreeSet<_> = earlier.iter().flat_map(Config::meanings).collect();
        let is_known = |digest: Digest| self.site.known.contains(&digest);
        let is_harmless = |setting| {
            harmless::setting(setting, path, self.site.disk.workspace)
                && !harmless::push_mark(setting, path).is_some_and(is_known)
        };
        let passes = |setting: &'c Setting| {
            earlier.contains(&setting.meaning())
                || (references == References::Safe || !is_reference(setting))
                    && (is_harmless(setting) || is_known(setting.digest(path)))
        };
        config.settings.iter().filter(|setting| !passes(setting)).collect()
    }
}

/// A digest for each part of the file that may run. `None` if the file counts as a whole.
fn parts(path: &Path, entry: &Entry) -> Option<Vec<Digest>> {
    let parts = active_parts(&entry.rule()?.harmless, entry.node.text()?)?;
    Some(parts.iter().map(|(name, content)| part_digest(path, name, content)).collect())
}

fn part_digest(path: &Path, name: &str, content: &str) -> Digest {
    digest("part", path, &[name.as_bytes(), content.as_bytes()])
}

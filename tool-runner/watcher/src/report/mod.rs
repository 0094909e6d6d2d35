//! Describes changes to the owner.

mod diff;
mod runs_later;
mod secrets;

use std::collections::{BTreeMap, HashSet};
use std::io;

use habitat_api::{ChangeKind, Changes, ChangingCall, FileChange, path_text};
use habitat_protocol::checkpoints::{Detail, Selection};

use self::diff::Differ;
use crate::git;
use crate::git::worktrees::OtherWorktrees;
use crate::history::{Chosen, History, is_minor};
use crate::link::Link;
use crate::node::{Change, Index, Node, Reason};
use crate::path::TreePath;
use crate::scan::Found;
use crate::store::Store;

const PAGE_BYTES: usize = 4 << 20;
const MAX_CALLS: usize = 1000;
const MAX_WARNINGS: usize = 8;

/// One line of a list.
enum Item<'a> {
    Path(&'a Change),
    /// The changes inside a git folder that matter.
    Repository(Vec<&'a Change>),
}

pub fn changes(store: &Store, chosen: &Chosen, detail: &Detail, link: &Link) -> Changes {
    let all = Vec::from_iter(items(store, chosen));
    let mut changes = Changes {
        call: chosen.call,
        calls: chosen.calls.iter().map(|call| call.id).collect(),
        from: chosen
            .calls
            .iter()
            .find(|call| chosen.call.is_none_or(|id| id == call.id))
            .map(|call| call.began),
        to: chosen.to,
        summary: summary(all.iter().map(|(_, item)| item)),
        ..Changes::default()
    };
    let (offset, differ) = match detail {
        Detail::Summary => return changes,
        Detail::Paths { offset } => (*offset, None),
        Detail::Diffs { offset, hide } => (*offset, Some(Differ::new(store, hide))),
    };
    let mut bytes = 0;
    for (number, (path, item)) in (0..).zip(&all).skip_while(|(number, _)| *number < offset) {
        if bytes > PAGE_BYTES {
            changes.next_offset = Some(number);
            break;
        }
        link.report(|| format!("{number} of {} files compared", all.len()));
        let mut described = describe(path, item, chosen, store);
        if let (Some(differ), Item::Path(change)) = (&differ, item) {
            described.diff = differ.of(change);
        }
        let texts = [Some(&described.path), described.detail.as_ref(), described.diff.as_ref()];
        bytes += 100 + texts.into_iter().flatten().map(String::len).sum::<usize>();
        changes.items.push(described);
    }
    changes
}

/// The newest calls that have changed something, the oldest of them first.
pub fn calls(history: &History<'_>, selection: &Selection) -> io::Result<Vec<ChangingCall>> {
    let mut calls = Vec::new();
    for (call, steps) in history.by_call(selection).into_iter().rev() {
        let chosen = history.sum(&steps, &[], true)?;
        if history.matters(&chosen.changes) {
            let all = items(history.store, &chosen);
            let count = |kind| all.values().filter(|item| kind_of(item) == kind).count() as u64;
            calls.push(ChangingCall {
                call_id: call.id,
                at: call.began,
                command: None,
                added: count(ChangeKind::Added),
                modified: count(ChangeKind::Modified),
                deleted: count(ChangeKind::Deleted),
                undone: !history.matters(&history.sum(&steps, &[], false)?.changes),
            });
        }
        if calls.len() == MAX_CALLS {
            break;
        }
    }
    calls.reverse();
    Ok(calls)
}

/// Warns of each file or folder without a copy that has just been changed or deleted. A build is expected to change its own folder.
pub fn uncovered(index: &Index, found: &[Found]) -> Vec<String> {
    let present: HashSet<_> = found
        .iter()
        .filter_map(|one| one.entry.as_ref())
        .map(|new| (new.stamp.inode, new.stamp.modified))
        .collect();
    let lost = found.iter().filter_map(|Found { path, entry, .. }| {
        let old = index.get(path)?;
        let reason = old.node.uncovered()?.reason;
        let is_intact = present.contains(&(old.stamp.inode, old.stamp.modified))
            || reason == Reason::Derived && entry.is_some();
        let verb = if entry.is_some() { "changed" } else { "deleted" };
        (!is_intact)
            .then(|| format!("{path} was {verb}, and undo cannot bring it back, since {}", reason.text()))
    });
    let mut warnings = Vec::from_iter(lost);
    if let Some(more) = warnings.len().checked_sub(MAX_WARNINGS).filter(|more| *more > 0) {
        warnings.splice(
            MAX_WARNINGS..,
            [format!("undo cannot bring back {more} more; `anima changes` lists them")],
        );
    }
    warnings
}

fn items<'a>(store: &'a Store, Chosen { changes, .. }: &'a Chosen) -> BTreeMap<TreePath, Item<'a>> {
    let (mut items, mut others) = (BTreeMap::new(), OtherWorktrees::new(store, changes));
    for (path, change) in changes.iter().filter(|(_, change)| !change.is_sweep) {
        let is_plain_file =
            |place: &git::GitPath<'_>| place.inside.is_empty() && !change.nodes().any(Node::is_folder);
        match git::locate(path).filter(|place| !is_plain_file(place)) {
            Some(_) if is_minor(change, &mut others) => {}
            Some(place) => {
                if let Item::Repository(inside) =
                    items.entry(place.top).or_insert(Item::Repository(Vec::new()))
                {
                    inside.push(change);
                }
            }
            None => {
                let is_made_or_removed = change.nodes().all(Node::is_folder) && change.nodes().count() == 1;
                if !is_made_or_removed || path.descendants_in(changes).next().is_none() {
                    items.insert(path.clone(), Item::Path(change));
                }
            }
        }
    }
    items
}

fn describe(path: &TreePath, item: &Item<'_>, chosen: &Chosen, store: &Store) -> FileChange {
    let (change, detail, parts) = match item {
        Item::Path(change) => (kind_of(item), detail(change), std::slice::from_ref(change)),
        Item::Repository(inside) => {
            let (kind, summary) = git::summary::of(path, inside, &chosen.changes, store);
            (kind, Some(summary), inside.as_slice())
        }
    };
    FileChange {
        path: path.to_string(),
        change,
        detail,
        runs_later: if let Item::Path(change) = item {
            runs_later::mark(change, store).map(str::to_owned)
        } else {
            None
        },
        covered: parts.iter().flat_map(|change| change.nodes()).all(|node| node.uncovered().is_none()),
        undone: parts.iter().all(|change| chosen.undone.contains(&change.path)),
        diff: None,
    }
}

fn kind_of(item: &Item<'_>) -> ChangeKind {
    let change = match item {
        Item::Path(change) => Some(change),
        Item::Repository(inside) => inside.iter().find(|change| {
            git::locate(&change.path)
                .is_some_and(|place| place.folder == place.top && matches!(place.inside, b"" | b"HEAD"))
        }),
    };
    match change.map(|change| (&change.before, &change.after)) {
        Some((None, _)) => ChangeKind::Added,
        Some((_, None)) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    }
}

fn detail(change: &Change) -> Option<String> {
    if let Some(uncovered) = change.nodes().find_map(Node::uncovered) {
        return Some(format!("not covered: {}", uncovered.reason.text()));
    }
    let kind = |node: &Node| match node {
        Node::Folder { .. } => "a folder".to_owned(),
        Node::Link(target) => format!("a link to {}", path_text(target)),
        Node::Special => "a pipe or a socket".to_owned(),
        _ => "a file".to_owned(),
    };
    match (&change.before, &change.after) {
        (Some(Node::File { mode: old, .. }), Some(Node::File { mode: new, .. }))
        | (Some(Node::Folder { mode: old }), Some(Node::Folder { mode: new })) => {
            (old != new).then(|| format!("mode {old:o} is now {new:o}"))
        }
        (Some(before), Some(after)) => Some(format!("{} is now {}", kind(before), kind(after))),
        _ => change.nodes().find(|node| node.hash().is_none()).map(kind),
    }
}

/// It has counts alone, so it can hold no secret.
fn summary<'a>(items: impl Iterator<Item = &'a Item<'a>> + Clone) -> String {
    let kinds = [ChangeKind::Added, ChangeKind::Modified, ChangeKind::Deleted];
    let counts = kinds.map(|kind| (items.clone().filter(|item| kind_of(item) == kind).count(), kind));
    Vec::from_iter(
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {kind}")),
    )
    .join(", ")
}

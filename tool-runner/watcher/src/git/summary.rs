//! Sums up the changes inside a git folder as commits, branches and stashes.

use habitat_api::{ChangeKind, path_text};

use super::{Part, locate};
use crate::node::{Change, Changes, Node};
use crate::path::TreePath;
use crate::store::Store;

const LOG_BYTES: u64 = 64 << 20;
const MAX_PHRASES: usize = 8;

/// `inside` has those of `all` that are at or below `top` and that matter.
pub fn of(top: &TreePath, inside: &[&Change], all: &Changes, store: &Store) -> (ChangeKind, String) {
    match all.get(&top.join("HEAD")).or(all.get(top)).map(|change| (&change.before, &change.after)) {
        Some((None, _)) => return (ChangeKind::Added, "a new repository".to_owned()),
        Some((_, None)) => return (ChangeKind::Deleted, "the whole repository".to_owned()),
        _ => {}
    }
    let (mut phrases, mut others, mut objects, mut remotes) = (Vec::new(), Vec::new(), 0, 0);
    for change in inside {
        let Some(place) = locate(&change.path) else { continue };
        let own = place.in_worktree().map_or(place.inside, |(_, rest)| rest);
        let log = all.get(&place.folder.join("logs").join(place.inside));
        let phrase = match place.part() {
            _ if place.folder != *top => format!("the submodule {} changed", path_text(place.folder.name())),
            Part::Object => {
                objects += 1;
                continue;
            }
            Part::Ref if place.inside.starts_with(b"refs/remotes/") => {
                remotes += 1;
                continue;
            }
            Part::Ref if place.inside == b"refs/stash" => stashes(log, store),
            Part::Log if place.inside == b"logs/refs/stash" => stashes(Some(change), store),
            Part::Ref => ref_phrase(&path_text(place.inside), change, log, store),
            Part::Log if all.get(&place.folder.join(&place.inside["logs/".len()..])).is_some() => continue,
            Part::Log => "reflogs shortened".to_owned(),
            Part::Index => "staged files changed".to_owned(),
            _ if own == b"HEAD" => head_phrase(change, store),
            _ => {
                others.push(format!("{} changed", change.path));
                continue;
            }
        };
        if !phrases.contains(&phrase) {
            phrases.push(phrase);
        }
    }
    phrases.extend(
        (remotes > 0).then(|| format!("{} changed", count(remotes, "remote branch", "remote branches"))),
    );
    phrases.extend(
        (objects > 0)
            .then(|| format!("{} removed or overwritten", count(objects, "object file", "object files"))),
    );
    phrases.extend(others);
    if let Some(more) = phrases.len().checked_sub(MAX_PHRASES).filter(|more| *more > 0) {
        phrases.splice(MAX_PHRASES.., [format!("and {more} more")]);
    }
    (ChangeKind::Modified, phrases.join(", "))
}

fn ref_phrase(name: &str, change: &Change, log: Option<&Change>, store: &Store) -> String {
    let branch = name.strip_prefix("refs/heads/").map(|name| format!("branch {name}"));
    let name = branch
        .or(name.strip_prefix("refs/tags/").map(|name| format!("tag {name}")))
        .unwrap_or(name.to_owned());
    let [before, after] = log_lines(log, store);
    let is_commit =
        |line: &&String| line.split_once('\t').is_some_and(|(_, message)| message.starts_with("commit"));
    let commits = after.iter().skip(before.len()).filter(is_commit).count();
    match (&change.before, &change.after) {
        (_, None) => format!("{name} deleted"),
        (None, _) if commits > 0 => format!("{name} created with {}", count(commits, "commit", "commits")),
        (None, _) => format!("{name} created"),
        _ if commits > 0 => format!("{} on {name}", count(commits, "commit", "commits")),
        (Some(Node::Ref(old)), Some(Node::Ref(new))) => {
            format!("{name} moved from {:.7} to {:.7}", path_text(old), path_text(new))
        }
        _ => format!("{name} moved"),
    }
}

fn head_phrase(change: &Change, store: &Store) -> String {
    let head =
        change.after.as_ref().and_then(|node| store.contents.read(node, LOG_BYTES)).unwrap_or_default();
    match head.trim_ascii_end().strip_prefix(b"ref: refs/heads/") {
        Some(branch) => format!("switched to {:.200}", path_text(branch)),
        None => "HEAD moved".to_owned(),
    }
}

fn stashes(log: Option<&Change>, store: &Store) -> String {
    let [before, after] = log_lines(log, store).map(|lines| lines.len());
    match after.abs_diff(before) {
        0 => "the stash changed".to_owned(),
        number => format!(
            "{} {}",
            count(number, "stash", "stashes"),
            if after > before { "added" } else { "dropped" }
        ),
    }
}

/// Before and after.
fn log_lines(log: Option<&Change>, store: &Store) -> [Vec<String>; 2] {
    [log.and_then(|log| log.before.as_ref()), log.and_then(|log| log.after.as_ref())].map(|node| {
        let bytes = node.and_then(|node| store.contents.read(node, LOG_BYTES)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect()
    })
}

fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

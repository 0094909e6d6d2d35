//! The baseline that a store of format 3 has of a call that a crash has cut off.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Context;
use habitat_protocol::call::Snapshot;

use super::references::Entry;
use super::scan::Entries;
use crate::encoding::decode;

/// What such a baseline covers in each of its folders, beside git's settings and hooks.
const COVERED: &str = ".envrc .mcp.json opencode.json opencode.jsonc .claude/settings.json .claude/settings.local.json
    .codex/config.toml .codex/hooks.json .cursor/mcp.json .cursor/hooks.json .cursor/cli.json .gemini/settings.json
    .vscode/tasks.json .vscode/settings.json .vscode/mcp.json .zed/tasks.json .zed/settings.json .git";

/// Turns `present`, the workspace as it is now, into a baseline. What the snapshots do not cover counts as the owner's.
pub fn apply(snapshots: &[Snapshot], repository: Option<&Path>, present: &mut Entries) -> anyhow::Result<()> {
    let mut saved = Entries::new();
    for Snapshot { folder, state, .. } in snapshots {
        let entries = decode::<Vec<(OsString, Entry)>>(state).ok().with_context(|| {
            format!(
                "the saved state of {} is damaged; check its hooks and settings yourself",
                folder.display()
            )
        })?;
        saved.extend(entries.into_iter().map(|(path, entry)| (PathBuf::from(path), entry)));
    }
    let is_covered = |path: &Path, entry: &Entry| {
        let names = || COVERED.split_ascii_whitespace();
        snapshots.iter().any(|one| names().any(|name| path.starts_with(one.folder.join(name))))
            || repository.is_some_and(|repository| path.starts_with(repository))
            || entry.rule.is_none() && !path.iter().any(|name| name == ".git")
    };
    present.retain(|path, entry| !is_covered(path, entry));
    present.extend(saved);
    Ok(())
}

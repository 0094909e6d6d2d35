//! What a path's name alone says. A jail asks this for each file that its command creates.

use std::path::Path;

use crate::derived::is_in_derived;
use crate::later::catalogue::{Role, RuleId, is_anchor, is_config_or_hook, is_last_name};
use crate::pattern::name_of;
use crate::secrets::catalogue::{SecretKind, has_no_ending};

/// What the guard must be told before a command writes a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Concern {
    /// It needs a copy first.
    Copy,
    /// It may be a key, which then is the call's own.
    Claim,
}

/// `top` is the workspace, or the git folder outside it that `path` lies in.
pub fn concern(path: &Path, top: &Path, is_git_folder: bool) -> Option<Concern> {
    let below = path.strip_prefix(top).ok()?;
    if is_git_folder || below.parent().is_some_and(|folder| folder.iter().any(|name| name == ".git")) {
        return (is_config_or_hook(below) || RuleId::of(below).is_some()).then_some(Concern::Copy);
    }
    if is_in_derived(path, top) {
        return None;
    }
    match SecretKind::of(path) {
        _ if below.iter().any(|name| is_anchor(name.as_encoded_bytes())) && RuleId::of(below).is_some() => {
            Some(Concern::Copy)
        }
        Some(kind) if kind.is_text() => Some(Concern::Copy),
        kind => (kind.is_some() || has_no_ending(path)).then_some(Concern::Claim),
    }
}

/// For a relative path: whether it is worth finding out which folder it starts in. What this misses is swept.
pub fn may_concern(path: &Path) -> bool {
    let is_hidden_name = |name: &std::ffi::OsStr| name.len() > 2 && name.as_encoded_bytes().starts_with(b".");
    has_no_ending(path)
        || path.iter().any(is_hidden_name)
        || is_last_name(name_of(path))
        || SecretKind::of(path).is_some()
}

/// In what form a file may hold secrets.
pub fn secret_kind(path: &Path) -> Option<SecretKind> {
    match RuleId::of(path).map(RuleId::rule) {
        Some(rule) if rule.may_hold_secrets() => Some(SecretKind::Settings),
        Some(rule) if rule.role == Role::Shell => Some(SecretKind::Script),
        None if matches!(name_of(path), b"config" | b"config.worktree") => Some(SecretKind::GitConfig),
        _ => SecretKind::of(path),
    }
}

//! Denials of access to a path.

use std::path::Path;

use habitat_api::{Denial, DenialKind, JailKind};
use habitat_protocol::home::is_kernel_folder;

use super::{Evidence, PathStatus, mentions, names};
use crate::credential_files;

#[derive(Clone, Copy, PartialEq)]
enum Failure {
    Missing,
    Forbidden,
    ReadOnly,
    /// The error from removing or replacing a hidden file.
    Busy,
}

const ERROR_PHRASES: &[(Failure, &[&str])] = &[
    (Failure::ReadOnly, &["read-only file system", "erofs:"]),
    (Failure::Forbidden, &["permission denied", "eacces:", "accessdeniedexception"]),
    (Failure::Busy, &["resource busy"]),
    (
        Failure::Missing,
        &[
            "no such file",
            "enoent",
            "directory nonexistent",
            "can't cd to",
            "cannot find module",
            "nosuchfileexception",
        ],
    ),
];
const WRITING: &[&str] = &[
    "create", "creating", "mkdir", "mkdtemp", "remove", "rename", "rmdir", "tee", "touch", "unlink", "write",
    "writing",
];
const READING: &[&str] =
    &["access", "cat", "directory", "exec", "execute", "grep", "read", "reading", "spawn"];

pub fn denials(line: &str, above: &[String], evidence: &Evidence<'_>) -> Vec<Denial> {
    let lower_case = line.to_ascii_lowercase();
    let Some(&(failure, _)) = ERROR_PHRASES.iter().find(|(_, phrases)| mentions(&lower_case, phrases)) else {
        return Vec::new();
    };
    let (message, names) = subject(line, above, evidence);
    let says = |verbs: &[&str]| {
        message.split([' ', ':', ',']).any(|word| verbs.iter().any(|verb| word.eq_ignore_ascii_case(verb)))
    };
    let writes = failure == Failure::ReadOnly || says(WRITING);
    let is_reduced = evidence.jail == JailKind::Reduced;

    let judge = |name: &String| {
        let path = names::resolve(name, evidence);
        let outside = |reason| Some(grantable(&path, writes, reason, evidence));
        match ((evidence.status_of)(&path), failure) {
            (PathStatus::Hidden, _) => Some(hidden(&path)),
            (PathStatus::Credential, _) if !(is_reduced && failure == Failure::Missing) => {
                outside("a grant of its folder leaves it out")
            }
            (PathStatus::Writable | PathStatus::Credential, _) | (_, Failure::Busy) => None,
            // The reduced jail sees the real file system, so what is missing there is missing.
            (_, Failure::Missing) if is_reduced => None,
            (PathStatus::Never, _) => Some(never(&path, writes)),
            (PathStatus::Absent, _) => outside("it is outside what the jail may use"),
            (PathStatus::OwnersHome, _) if is_reduced => outside("the jail may not use the owner's home"),
            (PathStatus::OwnersHome | PathStatus::Private, Failure::ReadOnly) if !is_kernel_folder(&path) => {
                Some(beside_the_workspace(&path))
            }
            (PathStatus::OwnersHome, _) => outside("the jail has a private home, without the owner's files"),
            (PathStatus::ReadOnly, Failure::ReadOnly | Failure::Forbidden)
                if writes || is_reduced && !says(READING) =>
            {
                Some(grantable(&path, true, "the jail may only read it", evidence))
            }
            (PathStatus::Private, Failure::Forbidden) if is_reduced && path.starts_with("/tmp") => {
                outside("the reduced jail keeps its temporary files in $TMPDIR")
            }
            (PathStatus::ReadOnly | PathStatus::Private, _) => None,
        }
    };
    names.iter().filter_map(judge).collect()
}

/// A command that needed a secret gets a stand-in or an empty file, and fails without naming it.
pub fn hidden_arguments(evidence: &Evidence<'_>) -> impl Iterator<Item = Denial> {
    let paths = names::in_arguments(evidence.argv).into_iter().map(|name| names::resolve(&name, evidence));
    paths.filter(|path| (evidence.status_of)(path) == PathStatus::Hidden).map(|path| hidden(&path))
}

/// Finds the message that says what failed, and the paths in it. Rust's I/O errors name no file, so their context or
/// the command's arguments are used.
fn subject<'a>(line: &'a str, above: &'a [String], evidence: &Evidence<'_>) -> (&'a str, Vec<String>) {
    let of = |message: &'a str| {
        (message, names::in_message(message, evidence.argv).into_iter().map(str::to_owned).collect())
    };
    let label = line.rsplit_once(": ").map_or("", |(label, _)| label.trim());
    let is_bare = label.eq_ignore_ascii_case("error") || label.bytes().all(|byte| byte.is_ascii_digit());
    if !(line.contains("Os { code:") || is_bare && line.contains("(os error ")) {
        return of(line);
    }
    let is_cause = above.iter().any(|line| line.trim() == "Caused by:");
    match above.iter().rfind(|line| line.trim() != "Caused by:") {
        Some(context) if is_cause => of(context),
        _ => (line, names::in_arguments(evidence.argv)),
    }
}

fn grantable(path: &Path, writes: bool, reason: &str, evidence: &Evidence<'_>) -> Denial {
    let fix = if evidence.owner_home.starts_with(path) {
        "this holds the owner's whole home; name a narrower folder, which the owner can grant".to_owned()
    } else if writes {
        how_to_write(path)
    } else {
        use_the_vault(path)
            .unwrap_or_else(|| format!("if it exists, the owner can run `anima allow {}`", quoted(path)))
    };
    denial(kind(writes), path, reason, fix)
}

fn beside_the_workspace(path: &Path) -> Denial {
    let fix = "use a folder inside the workspace, or the owner can make one beside it and run \
               `anima allow --write FOLDER`";
    denial(
        DenialKind::Write,
        path,
        "it is beside the workspace, where the jail cannot reach the owner's folders",
        fix.to_owned(),
    )
}

pub fn how_to_write(path: &Path) -> String {
    use_the_vault(path).unwrap_or_else(|| {
        format!("the owner can run `anima allow --write {}`, or name its folder if it is new", quoted(path))
    })
}

fn use_the_vault(path: &Path) -> Option<String> {
    let kind = credential_files::by_name(path)?;
    Some(format!(
        "a file of this name holds {}, and a command can use that without the file: the owner can run `{}`, and the \
         call then names that secret",
        kind.holds,
        kind.vault_command(&shown(path))
    ))
}

pub fn hidden(path: &Path) -> Denial {
    let fix = format!(
        "use a vault secret instead, or the owner can un-hide it with `anima allow {}`",
        quoted(path)
    );
    denial(
        DenialKind::Hidden,
        path,
        "the jail hides the secrets in a file of this name, whether or not there are any",
        fix,
    )
}

fn never(path: &Path, writes: bool) -> Denial {
    let reason = "Habitat's own files and the system's secrets are kept from every jail";
    of_path(path, writes, reason, "nothing grants this")
}

pub fn of_path(path: &Path, writes: bool, reason: &str, fix: &str) -> Denial {
    denial(kind(writes), path, reason, fix.to_owned())
}

fn denial(kind: DenialKind, path: &Path, reason: &str, fix: String) -> Denial {
    Denial { kind, target: shown(path), reason: reason.to_owned(), fix }
}

fn kind(writes: bool) -> DenialKind {
    if writes { DenialKind::Write } else { DenialKind::Read }
}

fn shown(path: &Path) -> String {
    super::printable(&path.to_string_lossy())
}

fn quoted(path: &Path) -> String {
    // Quoting fails only on a NUL, which is not printable.
    shlex::try_quote(&shown(path)).unwrap_or_default().into_owned()
}

//! The repository's other worktrees. Git deletes the record of one whose `.git` file it cannot find, so the jail shows an
//! empty file at each of those paths.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use habitat_api::path::tidy;
use habitat_protocol::call::JailPlan;

use crate::resolve::{Resolved, resolve};

const MAX_WORKTREES: usize = 1024;
const FILE_BYTES: u64 = 8192;

/// The `.git` files of the linked worktrees. A command may have written a record, so the file must point back to it.
pub fn git_files(plan: &JailPlan) -> impl Iterator<Item = Resolved> {
    let git_folder = plan.repository.clone().unwrap_or_else(|| plan.workspace.join(".git"));
    let records =
        fs::read_dir(git_folder.join("worktrees")).into_iter().flatten().flatten().take(MAX_WORKTREES);
    records.filter_map(|record| {
        let file = named_in(&record.path().join("gitdir"), "").filter(|file| file.ends_with(".git"))?;
        let points_back = named_in(&file, "gitdir: ")?.canonicalize().ok()? == record.path();
        resolve(&file).filter(|_| points_back)
    })
}

/// The path that a file of one line names.
fn named_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    fs::symlink_metadata(file).ok().filter(fs::Metadata::is_file)?;
    let opened =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(file).ok()?;
    let text = std::io::read_to_string(opened.take(FILE_BYTES)).ok()?;
    Some(tidy(&file.parent()?.join(text.strip_prefix(prefix)?.trim_end_matches(['\n', '\r']))))
}

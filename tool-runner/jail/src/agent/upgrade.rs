//! Up to format 3 a program had one home for all workspaces. Its login moves at the first start, and each workspace
//! takes its own conversations at its first start. Jails could write that home, so no link in it is followed, and only a
//! workspace that has used its settings gets a copy of them.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use habitat_api::Program;
use habitat_guard::pattern::{matches, name_of};
use habitat_protocol::home::make_private_folder;
use serde_json::Value;

use super::state;

/// A conversation names its folder in one of its first records.
const HEAD_BYTES: u64 = 4 << 20;
const DEEPEST_FOLDER: usize = 16;

pub fn take_over(
    program: Program,
    old: &Path,
    login: &Path,
    folder: &Path,
    workspace: &Path,
) -> io::Result<()> {
    if !old.is_dir() {
        return Ok(());
    }
    // One start at a time, and a start that was cut off is taken up again.
    let (lock, done) = (File::open(old)?, folder.with_file_name("upgraded"));
    lock.lock()?;
    if done.exists() {
        return Ok(());
    }
    let (old_login, new_login) = (old.join(program.login.file), login.join(program.login.file));
    if kind_of(&old_login).is_some_and(|kind| kind.is_file()) && kind_of(&new_login).is_none() {
        fs::rename(old_login, new_login)?;
    }
    make_private_folder(folder)?;
    let new_place = |path: &Path| folder.join(path.strip_prefix(old).unwrap_or(path));
    for path in program.conversations.iter().flat_map(|glob| find(old, glob)) {
        if began_in(&path, workspace) && kind_of(&new_place(&path)).is_none() {
            new_place(&path).parent().map(make_private_folder).transpose()?;
            fs::rename(&path, new_place(&path))?;
        }
    }
    let has_used_it = program.conversations.iter().any(|glob| !find(folder, glob).is_empty());
    for path in program.carried.iter().filter(|_| has_used_it).flat_map(|glob| find(old, glob)) {
        copy(&path, &new_place(&path), DEEPEST_FOLDER)?;
    }
    if let Some(state) = &program.state
        && let Some(Value::Object(mut members)) = state::read(&old.join(state.name))
    {
        // The rest may have a sign-in.
        members.retain(|key, _| has_used_it || !state.carried.iter().any(|keys| keys[0] == key));
        for all in state.by_workspace {
            let own = members.get_mut(*all).and_then(Value::as_object_mut);
            own.into_iter().for_each(|own| own.retain(|path, _| Path::new(path).starts_with(workspace)));
        }
        fs::write(folder.join(state.name), serde_json::to_vec_pretty(&members)?)?;
    }
    fs::write(done, "")
}

fn kind_of(path: &Path) -> Option<fs::FileType> {
    path.symlink_metadata().ok().map(|status| status.file_type())
}

fn list(folder: &Path) -> Vec<PathBuf> {
    let entries = kind_of(folder).filter(|kind| kind.is_dir()).and_then(|_| fs::read_dir(folder).ok());
    entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn find(top: &Path, glob: &str) -> Vec<PathBuf> {
    glob.split('/').fold(vec![top.to_owned()], |found, part| {
        found.iter().flat_map(|folder| list(folder)).filter(|path| matches(part, name_of(path))).collect()
    })
}

/// A repository inside the workspace is a workspace of its own.
fn began_in(conversations: &Path, workspace: &Path) -> bool {
    let files = list(conversations).into_iter().chain([conversations.to_owned()]);
    let mut folders =
        files.filter(|file| kind_of(file).is_some_and(|kind| kind.is_file())).filter_map(|file| {
            let mut lines =
                BufReader::new(File::open(file).ok()?.take(HEAD_BYTES)).lines().map_while(Result::ok);
            lines.find_map(|line| {
                let record = habitat_api::json::parse(line.as_bytes()).ok()?;
                Some(PathBuf::from(record["cwd"].as_str().or(record["payload"]["cwd"].as_str())?))
            })
        });
    folders.any(|folder| {
        let mut between = folder.ancestors().take_while(|above| *above != workspace);
        folder.starts_with(workspace) && !between.any(|above| above.join(".git").exists())
    })
}

fn copy(from: &Path, to: &Path, depth: usize) -> io::Result<()> {
    match kind_of(from) {
        Some(kind) if kind.is_file() => {
            to.parent().map(make_private_folder).transpose().and_then(|_| fs::copy(from, to)).map(drop)
        }
        Some(kind) if kind.is_dir() && depth > 0 => {
            make_private_folder(to)?;
            list(from)
                .iter()
                .try_for_each(|path| copy(path, &to.join(path.file_name().unwrap_or_default()), depth - 1))
        }
        _ => Ok(()),
    }
}

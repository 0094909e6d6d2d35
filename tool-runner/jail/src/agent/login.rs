//! The login that all workspaces share. A program that looks for it in a folder of one workspace finds a link there.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use habitat_api::Program;
use habitat_api::programs::{LOGIN_FOLDER, PROGRAMS_FOLDER};
use habitat_protocol::call::JailPlan;

use crate::root::HABITAT_FOLDER;
use crate::settings::catalogue::locate;

pub fn link(program: Program, plan: &JailPlan) -> anyhow::Result<()> {
    let Some(link) = place_of_link(program, plan).filter(|link| link.symlink_metadata().is_err()) else {
        return Ok(());
    };
    let make = || {
        link.parent().map(fs::create_dir_all).transpose()?;
        match std::os::unix::fs::symlink(Path::new(LOGIN_FOLDER).join(program.login.file), &link) {
            // Another session has just made it.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made,
        }
    };
    make().with_context(|| format!("cannot link {} to the login", link.display()))
}

/// A program that signs in anew may replace the link with a file. That file is moved, unread, to where all find it.
/// `programs` has a folder for each workspace.
pub fn collect(program: Program, programs: &Path, login: &Path) -> io::Result<()> {
    let Some(name) = program.login.link.filter(|link| !link.starts_with(['~', '$'])) else { return Ok(()) };
    for place in fs::read_dir(programs)?.flatten().map(|entry| entry.path().join("folder").join(name)) {
        if place.symlink_metadata().is_ok_and(|status| status.is_file())
            && fs::rename(&place, login.join(program.login.file)).is_ok()
        {
            std::os::unix::fs::symlink(Path::new(LOGIN_FOLDER).join(program.login.file), place)?;
        }
    }
    Ok(())
}

/// A link in the place of the workspace's instructions would put the login in the prompt.
pub fn check_instructions(program: Program, plan: &JailPlan) -> anyhow::Result<()> {
    let folders = plan.workdir.ancestors().take_while(|folder| folder.starts_with(&plan.workspace));
    for path in folders.flat_map(|folder| program.instructions.iter().map(|name| folder.join(name))) {
        let leads_to_its_files = path.canonicalize().is_ok_and(|real| real.starts_with(HABITAT_FOLDER));
        ensure!(
            !leads_to_its_files,
            "blocked: {} is a link to {}'s own files; remove it",
            path.display(),
            program.name
        );
    }
    Ok(())
}

/// A program that signs out removes only the link.
pub fn follow_sign_out(program: Program, plan: &JailPlan) -> io::Result<()> {
    let is_gone =
        |link: PathBuf| link.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    let login = Path::new(LOGIN_FOLDER).join(program.login.file);
    if place_of_link(program, plan).is_some_and(is_gone) && login.exists() {
        fs::remove_file(login)
    } else {
        Ok(())
    }
}

fn place_of_link(program: Program, plan: &JailPlan) -> Option<PathBuf> {
    let link = program.login.link?;
    if link.starts_with(['~', '$']) {
        locate(link, plan)
    } else {
        Some(Path::new(PROGRAMS_FOLDER).join(link))
    }
}

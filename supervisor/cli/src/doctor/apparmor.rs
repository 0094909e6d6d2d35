//! The AppArmor profile that lets this program use user namespaces on Ubuntu 24.04 and later.

use std::path::Path;

use anyhow::ensure;
use sha2::{Digest, Sha256};

use super::{Check, State, is_set};
use crate::environment::Environment;
use crate::files::replace;
use crate::service::install::{PACKAGED, users_copy};
use crate::unit::{quotable, succeed, system_program};

const PROFILE: &str = include_str!("../../../../packaging/apparmor/anima");
const FOLDER: &str = "/etc/apparmor.d";

pub fn restricts_namespaces() -> bool {
    is_set("kernel/apparmor_restrict_unprivileged_userns", "1")
}

/// One for this program, and one for the copy that a user's unit runs.
pub fn checks(here: &Environment, fix: bool) -> Vec<Check> {
    let mut programs = Vec::from_iter(std::env::current_exe().ok());
    programs.extend(Some(users_copy(&here.home)).filter(|copy| copy.exists()));
    programs.dedup();
    programs.iter().filter(|_| restricts_namespaces()).map(|program| check(program, fix)).collect()
}

fn check(program: &Path, fix: bool) -> Check {
    let (file, shown) = (Path::new(FOLDER).join(name_for(program)), program.display());
    let problem = if fix && nix::unistd::geteuid().is_root() {
        install(program, &file).err().map(|error| format!("{error:#}"))
    } else {
        (!file.exists()).then(|| format!("{shown} has no profile, and so gets only the reduced jail"))
    };
    match problem {
        None => Check::ok("apparmor", format!("{} lets {shown} use user namespaces", file.display())),
        Some(problem) => {
            let fix = format!("run `sudo {shown} doctor --fix`, and then `anima service restart`");
            Check::bad("apparmor", State::Warning, problem, fix)
        }
    }
}

fn install(program: &Path, file: &Path) -> anyhow::Result<()> {
    ensure!(
        !program.ancestors().any(|folder| folder.join(".git").exists() && folder.join("Cargo.toml").exists()),
        "{} is in a work tree, where a command could replace it; install it first",
        program.display()
    );
    let text = PROFILE.replace(PACKAGED, quotable(program)?);
    let text = text.replace("profile anima ", &format!("profile {} ", name_for(program)));
    replace(file, text.as_bytes(), 0o644)?;
    // A profile that does not load would make AppArmor's own unit fail at the next boot.
    succeed(system_program("apparmor_parser").arg("--replace").arg(file))
        .inspect_err(|_| drop(std::fs::remove_file(file)))
}

/// A profile is tied to its program's path, so each copy of the program needs its own name.
fn name_for(program: &Path) -> String {
    if program == Path::new(PACKAGED) {
        return "anima".to_owned();
    }
    let digest = Sha256::digest(program.as_os_str().as_encoded_bytes());
    format!("anima-{}", hex::encode(&digest[..4]))
}

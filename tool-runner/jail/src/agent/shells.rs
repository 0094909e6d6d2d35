//! Puts `anima` in the place of each shell, so that it is given every command that the program starts with one.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use habitat_api::Access;
use habitat_api::programs::ANIMA_IN_JAIL;
use habitat_protocol::call::{JailPlan, REAL_SHELLS, SHELLS};
use rustix::fs::CWD;

use crate::mounts::{MountTree, open_path};

pub fn cover(plan: &JailPlan) -> io::Result<()> {
    let own = plan.variable("SHELL").and_then(|shell| Path::new(shell).parent());
    let on_path = plan.variable("PATH").unwrap_or_default().split(':').map(Path::new);
    let folders = Vec::from_iter(["/bin", "/usr/bin"].map(Path::new).into_iter().chain(own).chain(on_path));
    let (root, mut covered) = (open_path(CWD, "/".as_ref())?, BTreeSet::new());
    for name in SHELLS {
        let found = folders
            .iter()
            .filter(|folder| folder.is_absolute())
            .filter_map(|folder| folder.join(name).canonicalize().ok());
        // A link may lead to a program such as BusyBox, which is much else too.
        let is_a_shell = |real: &Path| {
            real.file_name().is_some_and(|real| {
                SHELLS.iter().any(|shell| real.as_encoded_bytes().starts_with(shell.as_bytes()))
            })
        };
        let found = Vec::from_iter(
            found.filter(|real| real.is_file() && is_a_shell(real) && !real.starts_with(&plan.workspace)),
        );
        if let Some(real) = found.first() {
            MountTree::of(real, Access::Read)?
                .attach_making(root.as_fd(), &Path::new(REAL_SHELLS).join(name))?;
        }
        covered.extend(found);
    }
    covered.iter().try_for_each(|real| {
        MountTree::of(ANIMA_IN_JAIL.as_ref(), Access::Read)?.attach(open_path(CWD, real)?)
    })
}

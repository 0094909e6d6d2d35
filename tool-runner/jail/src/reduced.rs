//! The reduced jail, for a host without user namespaces: the same view, by Landlock alone.

use std::fs;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::Context;
use habitat_api::Access;
use habitat_api::secret::random;
use habitat_protocol::call::JailPlan;
use habitat_protocol::confine::{FileRules, Reach, Rights};
use habitat_protocol::home::Home;
use rustix::fs::CWD;

use crate::call_setup::CallSetup;
use crate::mounts;
use crate::private_home::{PrivateHome, make_usable};
use crate::root::DEVICES;
use crate::settings::catalogue::LOCATIONS;
use crate::settings::{CarriedFile, GIT_SETTINGS, Settings};
use crate::system::SYSTEM;
use crate::view::View;
use crate::watchdog::Tmp;

pub fn allow_call_folders(
    home: &Home,
    plan: &JailPlan,
    view: &View,
    private: &PrivateHome,
    settings: &mut Settings,
    shared_tmp: Option<PathBuf>,
) -> anyhow::Result<CallSetup> {
    let mut rules = FileRules::new(Reach::Nothing)?;
    let outside_system: Vec<_> = view.withheld.iter().chain([&plan.owner_home]).cloned().collect();
    for folder in SYSTEM.iter().filter_map(|folder| fs::canonicalize(folder).ok()) {
        allow_around(&mut rules, &folder, Rights::Read, &outside_system)?;
    }
    let kept = [view.withheld.as_slice(), &view.pinned].concat();
    for grant in &view.granted {
        let rights = if grant.access == Access::Write { Rights::Write } else { Rights::Read };
        allow_around(&mut rules, &grant.path, rights, &kept)?;
    }
    // This leaves out `/dev/pts` and `/dev/shm`, which the reduced jail would share with the host.
    for device in DEVICES.iter().map(Path::new).filter(|device| device.exists()) {
        allow(&mut rules, device, Rights::Device)?;
    }
    view.devices.iter().try_for_each(|device| allow(&mut rules, device, Rights::Device))?;
    allow(&mut rules, "/proc".as_ref(), Rights::Read)?;

    // Calls share this folder, because a sealed jail could not remove one of its own afterwards.
    let tmp = shared_tmp.unwrap_or_else(|| home.scratch().join(private.name()));
    let for_git = private.path.join("settings");
    for (folder, rights) in
        [(&private.home(), Rights::Write), (&tmp, Rights::Write), (&for_git, Rights::Read)]
    {
        make_usable(folder)?;
        allow(&mut rules, folder, rights)?;
    }
    settings.place(|file| place_of(file, plan, view), &plan.owner_home, &private.home(), &private.home())?;
    // No copy can be put outside the home. Cargo, mise and yarn also look in each folder above the workspace.
    let is_found_by_home = |file: &CarriedFile| {
        file.path.starts_with(plan.owner_home.join(".ssh"))
            || file.is_for_git && file.path.starts_with(&plan.owner_home)
    };
    for file in settings.files().iter().filter(|file| !file.has_secrets && !is_found_by_home(file)) {
        allow(&mut rules, &file.real, Rights::Read)?;
    }
    let (path, content) = (for_git.join(GIT_SETTINGS), settings.for_git(None, &plan.owner_home));
    if fs::read(&path).ok().as_ref() != Some(&content) {
        let draft = for_git.join(hex::encode(random::<8>()));
        fs::write(&draft, content).and_then(|()| fs::rename(&draft, &path))?;
    }
    link_into_private_home(plan, view, private)?;
    let mut env = vec![
        ("HOME", private.home().into()),
        ("TMPDIR", tmp.clone().into()),
        ("GIT_CONFIG_SYSTEM", path.into()),
    ];
    env.extend(LOCATIONS.iter().filter_map(|(name, _)| {
        let inside = Path::new(plan.variable(name)?).strip_prefix(&plan.owner_home).ok()?;
        (!view.is_writable(plan, &plan.owner_home.join(inside)))
            .then(|| (*name, private.home().join(inside).into()))
    }));
    Ok(CallSetup { rules, env, tmp: Tmp { in_memory: false, folder: Some(tmp) }, locks: Vec::new() })
}

/// `None` where a link in the private home leads to the real file.
pub fn place_of<'a>(file: &'a CarriedFile, plan: &JailPlan, view: &View) -> Option<&'a Path> {
    let is_linked = linked(view).any(|path| {
        path != &plan.owner_home && file.path.starts_with(path) && path.starts_with(&plan.owner_home)
    });
    (!is_linked || view.withheld.contains(&file.real)).then_some(&file.path)
}

fn linked(view: &View) -> impl Iterator<Item = &PathBuf> {
    let readable = view.granted.iter().filter(|grant| grant.access == Access::Read).map(|grant| &grant.path);
    readable.chain(view.links.iter().map(|link| &link.path))
}

/// Links the readable grants into the private home, because toolchains look for their files under `HOME`.
fn link_into_private_home(plan: &JailPlan, view: &View, private: &PrivateHome) -> anyhow::Result<()> {
    let root = mounts::open_path(CWD, &private.home())?;
    for path in linked(view) {
        if let Ok(inside) = path.strip_prefix(&plan.owner_home) {
            let _link_is_optional = mounts::make_link(root.as_fd(), &Path::new("/").join(inside), path);
        }
    }
    Ok(())
}

/// Landlock cannot carve an exception out of a folder, so such a folder is granted entry by entry.
fn allow_around(
    rules: &mut FileRules,
    path: &Path,
    rights: Rights,
    withheld: &[PathBuf],
) -> anyhow::Result<()> {
    if withheld.iter().any(|kept| kept == path) {
        return Ok(());
    }
    if !withheld.iter().any(|kept| kept.starts_with(path)) {
        return allow(rules, path, rights);
    }
    allow(rules, path, Rights::List)?;
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            let _stays_denied = allow_around(rules, &entry.path(), rights, withheld);
        }
    }
    Ok(())
}

fn allow(rules: &mut FileRules, path: &Path, rights: Rights) -> anyhow::Result<()> {
    rules.allow(
        mounts::open_path(CWD, path).with_context(|| format!("cannot open {}", path.display()))?,
        rights,
    )
}

//! The reduced jail, for a host without user namespaces: the same view, by Landlock alone.

use std::fs;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::Context;
use habitat_api::Access;
use habitat_api::secret::random;
use habitat_protocol::call::{BrokerSetup, JailPlan};
use habitat_protocol::confine::{FileRules, Reach, Rights};
use habitat_protocol::home::Home;
use rustix::fs::CWD;

use crate::call_setup::CallSetup;
use crate::mounts;
use crate::private_home::{PrivateHome, make_usable};
use crate::root::DEVICES;
use crate::view::{SYSTEM, View, git_identity};
use crate::watchdog::Tmp;

pub fn allow_call_folders(
    home: &Home,
    plan: &JailPlan,
    view: &View,
    private: &PrivateHome,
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
    allow(&mut rules, "/proc".as_ref(), Rights::Read)?;

    // Calls share this folder, because a sealed jail could not remove one of its own afterwards.
    let tmp = shared_tmp.unwrap_or_else(|| home.scratch().join(private.name()));
    let settings = private.path.join("settings");
    for (folder, rights) in
        [(&private.home(), Rights::Write), (&tmp, Rights::Write), (&settings, Rights::Read)]
    {
        make_usable(folder)?;
        allow(&mut rules, folder, rights)?;
    }
    for (name, content) in git_identity::files(plan, &BrokerSetup::default(), &settings) {
        if fs::read(settings.join(name)).ok().as_ref() != Some(&content) {
            let draft = settings.join(hex::encode(random::<8>()));
            fs::write(&draft, content).and_then(|()| fs::rename(&draft, settings.join(name)))?;
        }
    }
    link_into_private_home(plan, view, private)?;
    let env = vec![
        ("HOME", private.home().into()),
        ("TMPDIR", tmp.clone().into()),
        ("GIT_CONFIG_SYSTEM", settings.join(git_identity::SETTINGS).into()),
    ];
    Ok(CallSetup { rules, env, tmp: Tmp { in_memory: false, folder: Some(tmp) }, locks: Vec::new() })
}

/// Links the readable grants into the private home, because toolchains look for their files under `HOME`.
fn link_into_private_home(plan: &JailPlan, view: &View, private: &PrivateHome) -> anyhow::Result<()> {
    let root = mounts::open_path(CWD, &private.home())?;
    let readable = view.granted.iter().filter(|grant| grant.access == Access::Read).map(|grant| &grant.path);
    for path in readable.chain(view.links.iter().map(|link| &link.path)) {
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

//! The full jail: its namespaces, and the mounts that depend on the call.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use habitat_api::Access;
use habitat_protocol::call::{BrokerSetup, JailPlan};
use habitat_protocol::confine::{FileRules, Reach, Rights};
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::Signal;
use nix::unistd::{Gid, Uid};
use rustix::fs::CWD;

use crate::broker_sockets::{BrokerSockets, SSH_AGENT};
use crate::call_setup::CallSetup;
use crate::mounts::{self, MountTree, existing, pin, relative};
use crate::private_home::PrivateHome;
use crate::root::{EMPTY_FOLDER, HABITAT_FOLDER, Root, TEMPORARY, UNREADABLE_FILE};
use crate::settings::{GIT_SETTINGS, GPG_PROGRAM, Settings};
use crate::sys;
use crate::view::View;
use crate::watchdog::Tmp;
use crate::{beside, layers, trust};

/// In a user namespace root's files belong to `nobody`, and ssh refuses to include such a file.
const SSH_INCLUDES: &str = "/etc/ssh/ssh_config.d";

/// A browser's own sandbox needs new namespaces, which the jail refuses.
const WITHOUT_BROWSER_SANDBOX: [(&str, &str); 3] = [
    ("CHROME_EXTRA_FLAGS", "--no-sandbox"),
    ("ELECTRON_DISABLE_SANDBOX", "1"),
    ("QTWEBENGINE_DISABLE_SANDBOX", "1"),
];

/// Sets up the namespaces that this process was forked into. Returns the user and the network namespace.
pub fn enter_namespaces(network: Option<OwnedFd>, (uid, gid): (Uid, Gid)) -> anyhow::Result<Vec<OwnedFd>> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    match network {
        Some(network) => setns(network, CloneFlags::CLONE_NEWNET).context("cannot join the conversation")?,
        None => {
            // A process that has dropped root is not dumpable, and then cannot write its own id maps.
            nix::sys::prctl::set_dumpable(true)?;
            (fs::write("/proc/self/setgroups", "deny"))
                .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
                .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
                .context("cannot map this account into the user namespace")?;
            sys::bring_up_loopback().context("cannot bring up the loopback")?;
        }
    }
    Ok(vec![File::open("/proc/self/ns/user")?.into(), File::open("/proc/self/ns/net")?.into()])
}

/// Writes the owner's settings. Gives the copies that must be mounted, each with its place.
pub fn write_settings(
    root: &Root,
    plan: &JailPlan,
    broker_setup: &BrokerSetup,
    view: &View,
    private: &PrivateHome,
    settings: &mut Settings,
) -> anyhow::Result<Vec<(PathBuf, MountTree)>> {
    let is_private = |path: &&Path| path.starts_with(&plan.owner_home) && !view.shows(plan, path);
    let (owner_home, private_home) = (&plan.owner_home, &private.home());
    settings.place(
        |file| view.place_of(plan, file).filter(is_private),
        owner_home,
        private_home,
        owner_home,
    )?;
    fs::write(
        root.staged(HABITAT_FOLDER).join(GIT_SETTINGS),
        settings.for_git(Some(broker_setup), owner_home),
    )?;
    for (path, rules) in settings.ignore_files(plan)? {
        fs::write(root.staged(path), rules)?;
    }
    if broker_setup.has_openpgp_key {
        root.add_anima(GPG_PROGRAM)?;
    }
    let places = settings.files().iter().filter_map(|file| Some((view.place_of(plan, file)?, file)));
    let mounted = places.filter(|(path, _)| !is_private(path));
    mounted
        .map(|(path, file)| Ok((path.to_owned(), MountTree::of(&settings.copy_of(file), Access::Read)?)))
        .collect()
}

/// Mounts the call's folders and enters the root.
pub fn mount_call_folders(
    root: &Root,
    plan: &JailPlan,
    view: &View,
    private: &PrivateHome,
    settings: Vec<(PathBuf, MountTree)>,
    shared_tmp: Option<&Path>,
    agents_folders: &[(PathBuf, PathBuf, Access)],
) -> anyhow::Result<CallSetup> {
    let mut rules = FileRules::new(Reach::Namespaces)?;
    root.limit_temporary(plan.limits.tmp_mb).context("cannot limit /tmp")?;
    for folder in TEMPORARY {
        rules.allow(mounts::open_path(root.folder(), relative(folder.as_ref()))?, Rights::Write)?;
    }

    let home = private.home();
    let own = [(Path::new("/tmp"), shared_tmp), (&plan.owner_home, Some(&home))];
    let own = own.into_iter().filter(|(target, _)| !view.shows(plan, target));
    let mut wanted: Vec<_> =
        own.filter_map(|(target, source)| Some((target, source?, Access::Write))).collect();
    wanted
        .extend(view.granted.iter().map(|grant| (grant.path.as_path(), grant.path.as_path(), grant.access)));
    wanted.extend(
        agents_folders.iter().map(|(target, source, access)| (target.as_path(), source.as_path(), *access)),
    );
    wanted.sort_by_key(|(target, ..)| *target);
    let (mut tmp, mut locks) = (Tmp { in_memory: true, folder: None }, Vec::new());
    for (target, source, access) in wanted {
        let layered = view
            .has_downloads_at(source)
            .then(|| layers::mount_over(source, private, !plan.network.is_closed()));
        let (layered, lock) = layered.flatten().unzip();
        locks.extend(lock);
        let is_writable = access == Access::Write || layered.is_some();
        let mount = || {
            let tree = layered.map_or_else(|| MountTree::of(source, access), Ok)?;
            // What a command has written must not run beside an agent program's login, even if it is on `PATH`.
            if plan.program().is_some() && view.is_writable(plan, target) {
                sys::restrict_mount(tree.as_fd(), libc::MOUNT_ATTR_NOEXEC, true)?;
            }
            // Never create or remove a mount point inside one of the host's own folders.
            match target.parent().is_some_and(|parent| view.shows(plan, parent)) {
                true => tree.attach(mounts::open_path(root.folder(), relative(target))?),
                false => tree.attach_making(root.folder(), target),
            }
            .map(|()| tree)
        };
        let tree = mount().with_context(|| format!("cannot mount {}", target.display()))?;
        if is_writable {
            rules.allow(&tree, Rights::Write)?;
        }
        if Some(source) == shared_tmp {
            tmp.folder = Some(target.to_owned());
        }
    }
    // An earlier command may have removed the permissions of a private folder above one of these mounts.
    let on_the_way = view.granted.iter().flat_map(|grant| grant.path.ancestors().skip(1));
    let is_own = |folder: &&Path| {
        (folder.starts_with(&plan.owner_home) || folder.starts_with("/tmp")) && !view.shows(plan, folder)
    };
    for folder in on_the_way.filter(is_own).collect::<BTreeSet<_>>() {
        mounts::make_folder(root.folder(), folder)
            .with_context(|| format!("cannot open {}", folder.display()))?;
    }
    for link in &view.links {
        let _link_is_optional = mounts::make_link(root.folder(), &link.path, &link.target);
    }
    for file in &view.other_worktrees {
        mounts::make_placeholder(root.folder(), file)
            .with_context(|| format!("cannot mark {}", file.display()))?;
    }
    for device in &view.devices {
        let attach = MountTree::of_device(device).and_then(|tree| tree.attach_making(root.folder(), device));
        attach.with_context(|| format!("cannot mount {}", device.display()))?;
    }
    let (covering, elsewhere): (Vec<_>, Vec<_>) =
        settings.into_iter().partition(|(path, _)| view.shows(plan, path));
    for (path, copy) in elsewhere {
        copy.attach_making(root.folder(), &path)
            .with_context(|| format!("cannot mount {}", path.display()))?;
    }
    root.enter().context("cannot enter the jail's root")?;

    pin(&plan.workspace.join(".git"))?;
    let is_movable = |path: &&Path| path.parent().is_some_and(|folder| view.is_writable(plan, folder));
    let movable = view.pinned.iter().flat_map(|path| path.ancestors().filter(is_movable));
    movable.collect::<BTreeSet<_>>().into_iter().try_for_each(pin_entry)?;
    let ssh_includes = (!nix::unistd::geteuid().is_root()).then(|| PathBuf::from(SSH_INCLUDES));
    let identity = |path: &Path| path.symlink_metadata().map(|status| (status.dev(), status.ino())).ok();
    let covered = identity(UNREADABLE_FILE.as_ref()).context("the cover for hidden files is missing")?;
    for path in view.withheld.iter().chain(&ssh_includes).filter(|path| identity(path) != Some(covered)) {
        cover(path, UNREADABLE_FILE)?;
    }
    for (path, copy) in covering {
        existing(&path)?.map(|place| copy.attach(place)).transpose()?;
    }
    let mut env = vec![
        ("HOME", plan.owner_home.clone().into()),
        ("GIT_CONFIG_SYSTEM", Path::new(HABITAT_FOLDER).join(GIT_SETTINGS).into()),
    ];
    let unset = WITHOUT_BROWSER_SANDBOX.into_iter().filter(|(name, _)| plan.variable(name).is_none());
    env.extend(unset.map(|(name, value)| (name, value.into())));
    Ok(CallSetup { rules, env, tmp, locks })
}

/// Points the jail's programs at the broker. `host_sockets` are the opened `view.sockets`.
pub fn connect_broker(
    broker_sockets: &mut BrokerSockets,
    plan: &JailPlan,
    broker_setup: &BrokerSetup,
    view: &View,
    host_sockets: Vec<OwnedFd>,
    more_roots: &str,
    setup: &mut CallSetup,
) -> anyhow::Result<()> {
    let host_sockets = view
        .sockets
        .iter()
        .zip(host_sockets)
        .map(|(path, socket)| (path.as_path(), view.shows(plan, path), socket));
    broker_sockets.open_in_jail(host_sockets, broker_setup.has_ssh_agent, &mut setup.rules)?;
    if plan.program().is_some() {
        broker_sockets.listen_for_the_agent(&mut setup.rules).context("cannot make the agent's socket")?;
    }
    setup.env.extend(broker_setup.has_ssh_agent.then(|| ("SSH_AUTH_SOCK", SSH_AGENT.into())));
    let added = [broker_setup.authority.as_deref().unwrap_or_default(), more_roots].concat();
    if !plan.network.is_closed() && !added.is_empty() {
        setup.env.extend(trust::write(plan, &added).context("cannot write the jail's trusted roots")?);
        trust::system_roots().map(|path| cover(&path, trust::ALL_ROOTS)).transpose()?;
    }
    // Chromium reads no bundle. Habitat's own browser has the authority in its profile.
    if let Some(hash) = broker_setup.server_key_hash.as_ref().filter(|_| plan.driver.is_none()) {
        let (name, usual) = WITHOUT_BROWSER_SANDBOX[0];
        let flags =
            format!("{} --ignore-certificate-errors-spki-list={hash}", plan.variable(name).unwrap_or(usual));
        setup.env.retain(|(other, _)| *other != name);
        setup.env.push((name, flags.into()));
    }
    Ok(())
}

/// Makes a write beside the workspace fail. Call it once nothing more is mounted there, and before the working folder is entered.
pub fn close_folders_above(plan: &JailPlan, view: &View) -> anyhow::Result<()> {
    let is_own = |_: &PathBuf| {
        !plan.without_workspace && !plan.workspace.parent().is_some_and(|parent| view.shows(plan, parent))
    };
    let Some(folder) = beside::read_only_folder(&plan.workspace, &plan.owner_home).filter(is_own) else {
        return Ok(());
    };
    let close = || {
        let tree = MountTree::of(&folder, Access::Write)?;
        sys::restrict_mount(tree.as_fd(), libc::MOUNT_ATTR_RDONLY, false)?;
        tree.attach(mounts::open_path(CWD, &folder)?)
    };
    close().with_context(|| format!("cannot make {} read-only", folder.display()))
}

/// Makes the root read-only, and adds the last Landlock rules.
pub fn finish_root(rules: &mut FileRules) -> anyhow::Result<()> {
    let root = mounts::open_path(CWD, "/".as_ref())?;
    sys::restrict_mount(root.as_fd(), libc::MOUNT_ATTR_RDONLY, false)
        .context("cannot make the root read-only")?;
    rules.allow(&root, Rights::Read)?;
    // This rule grants nothing new. It shortens Landlock's walk up the tree for most files that programs open.
    existing("/usr".as_ref())?.map(|folder| rules.allow(folder, Rights::Read)).transpose()?;
    for folder in ["/dev", "/proc"] {
        rules.allow(mounts::open_path(CWD, folder.as_ref())?, Rights::Device)?;
    }
    Ok(())
}

/// Like [`pin`], but also pins a link.
fn pin_entry(path: &Path) -> anyhow::Result<()> {
    if !path.is_symlink() {
        return pin(path);
    }
    mounts::pin_link(path).with_context(|| format!("cannot pin {}", path.display()))
}

/// Mounts `file` over a file, or an empty folder over a folder.
fn cover(path: &Path, file: &str) -> anyhow::Result<()> {
    let attach = || {
        let Some(place) = existing(path)? else { return Ok(()) };
        let source = if mounts::is_folder(&place)? { EMPTY_FOLDER } else { file };
        MountTree::of(source.as_ref(), Access::Read)?.attach(place)
    };
    attach().with_context(|| format!("cannot hide {}", path.display()))
}

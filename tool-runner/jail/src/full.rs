//! The full jail: its namespaces, and the mounts that depend on the call.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::Context;
use habitat_api::Access;
use habitat_protocol::call::{BrokerSetup, JailPlan, WORKERS_HOME};
use habitat_protocol::confine::{FileRules, Reach, Rights};
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::Signal;
use nix::unistd::{Gid, Uid};
use rustix::fs::CWD;
use rustix::io::Errno;

use crate::call_setup::Furnished;
use crate::mounts::{self, Tree, relative};
use crate::private_home::PrivateHome;
use crate::root::{EMPTY_FILE, EMPTY_FOLDER, OWN, Root, TEMPORARY, UNREADABLE_FILE};
use crate::watchdog::Tmp;
use crate::wiring::{SSH_AGENT, Wiring};
use crate::{layers, trust};
use habitat_guard::{Cover, Hidden};
use crate::sys;
use crate::view::{View, git_identity};

/// In a user namespace root's files belong to `nobody`, and ssh refuses to include such a file.
const SSH_INCLUDES: &str = "/etc/ssh/ssh_config.d";

/// Finishes the namespaces that this process was forked into, and gives the user and the network namespace.
pub fn enter_namespaces(network: Option<OwnedFd>, (uid, gid): (Uid, Gid)) -> anyhow::Result<Vec<OwnedFd>> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    match network {
        Some(network) => setns(network, CloneFlags::CLONE_NEWNET).context("cannot join the conversation")?,
        None => {
            // A runner that was root has lost this, and without it the maps cannot be written.
            nix::sys::prctl::set_dumpable(true)?;
            (fs::write("/proc/self/setgroups", "deny"))
                .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
                .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
                .context("cannot map this account into the user namespace")?;
            sys::raise_loopback().context("cannot bring up the loopback")?;
        }
    }
    Ok(vec![File::open("/proc/self/ns/user")?.into(), File::open("/proc/self/ns/net")?.into()])
}

/// Mounts the call's folders and enters the root.
pub fn furnish(
    root: &Root,
    plan: &JailPlan,
    broker_setup: &BrokerSetup,
    view: &View,
    private: &PrivateHome,
    shared_tmp: Option<&Path>,
    workers_home: Option<&Path>,
) -> anyhow::Result<Furnished> {
    let mut rules = FileRules::new(Reach::Namespaces)?;
    root.limit_temporary(plan.limits.tmp_mb).context("cannot limit /tmp")?;
    for (name, content) in git_identity::files(plan, broker_setup, OWN.as_ref()) {
        fs::write(root.staged(OWN).join(name), content)?;
    }
    for folder in TEMPORARY {
        rules.allow(mounts::locate(root.folder(), relative(folder.as_ref()))?, Rights::Write)?;
    }

    let home = private.home();
    let own = [
        (Path::new("/tmp"), shared_tmp),
        (&plan.owner_home, Some(&home)),
        (Path::new(WORKERS_HOME), workers_home),
    ];
    let own = own.into_iter().filter(|(target, _)| !view.shows(plan, target));
    let mut wanted: Vec<_> =
        own.filter_map(|(target, source)| Some((target, source?, Access::Write))).collect();
    wanted
        .extend(view.granted.iter().map(|grant| (grant.path.as_path(), grant.path.as_path(), grant.access)));
    wanted.sort_by_key(|(target, ..)| *target);
    let (mut tmp, mut locks) = (Tmp { in_memory: true, folder: None }, Vec::new());
    for (target, source, access) in wanted {
        let layered =
            view.has_downloads_at(source).then(|| layers::over(source, private, !plan.network.is_closed()));
        let (layered, lock) = layered.flatten().unzip();
        locks.extend(lock);
        let is_writable = access == Access::Write || layered.is_some();
        let mount = || {
            let tree = layered.map_or_else(|| Tree::of(source, access), Ok)?;
            // Among the host's own files nothing is made or removed.
            match target.parent().is_some_and(|parent| view.shows(plan, parent)) {
                true => tree.attach(mounts::locate(root.folder(), relative(target))?),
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
    // An earlier command may have closed a folder of the private home that is on the way to one of them.
    let on_the_way = view.granted.iter().flat_map(|grant| grant.path.ancestors().skip(1));
    let is_own = |folder: &&Path| {
        (folder.starts_with(&plan.owner_home) || folder.starts_with("/tmp")) && !view.shows(plan, folder)
    };
    for folder in on_the_way.filter(is_own).collect::<BTreeSet<_>>() {
        mounts::make_folder(root.folder(), folder)
            .with_context(|| format!("cannot open {}", folder.display()))?;
    }
    for link in &view.links {
        let _only_a_second_name = mounts::make_link(root.folder(), &link.path, &link.target);
    }
    root.enter().context("cannot enter the jail's root")?;

    pin(&plan.workspace.join(".git"))?;
    let is_movable = |path: &&Path| path.parent().is_some_and(|folder| view.is_writable(plan, folder));
    let movable = view.pinned.iter().flat_map(|path| path.ancestors().filter(is_movable));
    movable.collect::<BTreeSet<_>>().into_iter().try_for_each(pin_entry)?;
    let ssh_includes = (!nix::unistd::geteuid().is_root()).then(|| PathBuf::from(SSH_INCLUDES));
    for path in view.withheld.iter().chain(&ssh_includes) {
        cover(path, UNREADABLE_FILE)?;
    }
    let env = vec![
        ("HOME", plan.owner_home.clone().into()),
        ("GIT_CONFIG_SYSTEM", Path::new(OWN).join(git_identity::SETTINGS).into()),
    ];
    Ok(Furnished { rules, env, tmp, locks })
}

/// Points the jail's programs at the broker. `host_sockets` are those of the view, opened.
pub fn connect(
    wiring: &mut Wiring,
    plan: &JailPlan,
    broker_setup: &BrokerSetup,
    view: &View,
    host_sockets: Vec<OwnedFd>,
    more_roots: &str,
    furnished: &mut Furnished,
) -> anyhow::Result<()> {
    let host_sockets = view
        .sockets
        .iter()
        .zip(host_sockets)
        .map(|(path, socket)| (path.as_path(), view.shows(plan, path), socket));
    wiring.inside(host_sockets, broker_setup.has_ssh_agent, &mut furnished.rules)?;
    furnished.env.extend(broker_setup.has_ssh_agent.then(|| ("SSH_AUTH_SOCK", SSH_AGENT.into())));
    let added = [broker_setup.authority.as_deref().unwrap_or_default(), more_roots].concat();
    if !plan.network.is_closed() && !added.is_empty() {
        furnished.env.extend(trust::write(plan, &added).context("cannot write the jail's trusted roots")?);
        trust::system_roots().map(|path| cover(&path, trust::ALL_ROOTS)).transpose()?;
    }
    Ok(())
}

/// Covers the workspace's hidden files, which are the last mounts.
pub fn finish(plan: &JailPlan, hidden: &[Hidden], rules: &mut FileRules) -> anyhow::Result<()> {
    // Under another folder's name, a file would no longer match its pattern in the next call.
    if !plan.hide.is_empty() {
        let above = hidden.iter().flat_map(|hidden| {
            hidden.path.ancestors().skip(1).take_while(|folder| *folder != plan.workspace)
        });
        above.collect::<BTreeSet<_>>().into_iter().try_for_each(pin)?;
    }
    for Hidden { path, cover: kind } in hidden {
        cover(path, if *kind == Cover::Unreadable { UNREADABLE_FILE } else { EMPTY_FILE })?;
    }
    let root = mounts::locate(CWD, "/".as_ref())?;
    sys::restrict_mount(root.as_fd(), libc::MOUNT_ATTR_RDONLY, false)
        .context("cannot make the root read-only")?;
    rules.allow(&root, Rights::Read)?;
    // It grants nothing more, but shortens Landlock's walk up from most files that programs open.
    existing("/usr".as_ref())?.map(|folder| rules.allow(folder, Rights::Read)).transpose()?;
    for folder in ["/dev", "/proc"] {
        rules.allow(mounts::locate(CWD, folder.as_ref())?, Rights::Device)?;
    }
    Ok(())
}

/// A mount point cannot be renamed, removed or replaced.
fn pin(path: &Path) -> anyhow::Result<()> {
    let attach = || existing(path)?.map_or(Ok(()), |place| Tree::of(path, Access::Write)?.attach(place));
    attach().with_context(|| format!("cannot pin {}", path.display()))
}

/// The same, and a link is pinned as itself.
fn pin_entry(path: &Path) -> anyhow::Result<()> {
    if !path.is_symlink() {
        return pin(path);
    }
    mounts::pin_link(path).with_context(|| format!("cannot pin {}", path.display()))
}

/// Puts `file` over a file, or an empty folder over a folder.
fn cover(path: &Path, file: &str) -> anyhow::Result<()> {
    let attach = || {
        let Some(place) = existing(path)? else { return Ok(()) };
        let source = if mounts::is_folder(&place)? { EMPTY_FOLDER } else { file };
        Tree::of(source.as_ref(), Access::Read)?.attach(place)
    };
    attach().with_context(|| format!("cannot hide {}", path.display()))
}

/// `None` where the jail has nothing, or only a link, or cannot look.
fn existing(path: &Path) -> io::Result<Option<OwnedFd>> {
    match mounts::locate(CWD, path) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => Ok(None),
        place => Ok(Some(place?)),
    }
}

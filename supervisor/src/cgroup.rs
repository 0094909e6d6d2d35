//! One cgroup for each jail, where the service manager has delegated a cgroup v2 subtree to the service.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use habitat_protocol::account::Account;

use crate::ownership;

/// The cgroup files that a jail writes. The last is absent without swap.
const JAILS_FILES: [&str; 4] = ["cgroup.procs", "memory.max", "pids.max", "memory.swap.max"];

pub struct Cgroups {
    root: PathBuf,
    made: u64,
    /// The jails' account, where it is not the supervisor's.
    owner: Option<Account>,
    /// Cgroups that could not be removed yet, because they still held a dying process.
    leftovers: Vec<PathBuf>,
}

impl Cgroups {
    /// Takes over this process's cgroup. `None` unless systemd has delegated it and this process is alone in
    /// it.
    pub fn claim(owner: Option<&Account>) -> Option<Self> {
        let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = membership.lines().find_map(|line| line.strip_prefix("0::/"))?;
        let root = Path::new("/sys/fs/cgroup").join(own);
        let read = |name| fs::read_to_string(root.join(name)).unwrap_or_default();
        let controllers = read("cgroup.controllers");
        let has = |wanted| controllers.split_whitespace().any(|name| name == wanted);
        let is_alone = read("cgroup.procs").trim() == std::process::id().to_string();
        if !(is_alone && has("memory") && has("pids") && (is_marked(&root) || is_delegated_user_unit(own))) {
            return None;
        }
        // To move between two cgroups, a process needs write access to their common ancestor.
        let allow_migration = |()| {
            [root.clone(), root.join("service")]
                .iter()
                .try_for_each(|cgroup| grant_access(cgroup, &JAILS_FILES[..1], owner))
        };
        move_to_leaf(&root)
            .and_then(allow_migration)
            .inspect_err(|error| tracing::warn!("cannot use the delegated cgroup: {error}"))
            .ok()?;
        Some(Self { root, made: 0, owner: owner.cloned(), leftovers: Vec::new() })
    }

    pub fn make(&mut self) -> io::Result<(PathBuf, File)> {
        self.made += 1;
        let path = self.root.join(format!("jail-{}", self.made));
        fs::create_dir_all(&path)?;
        grant_access(&path, &JAILS_FILES, self.owner.as_ref())?;
        File::open(&path).map(|folder| (path, folder))
    }

    pub fn release(&mut self, path: PathBuf) {
        self.leftovers.push(path);
        self.leftovers.retain(|path| fs::remove_dir(path).is_err() && path.exists());
    }
}

fn grant_access(cgroup: &Path, files: &[&str], owner: Option<&Account>) -> io::Result<()> {
    let Some(owner) = owner else { return Ok(()) };
    fs::set_permissions(cgroup, Permissions::from_mode(0o755))?;
    let mut paths = files.iter().map(|name| cgroup.join(name)).filter(|path| path.exists());
    paths.try_for_each(|path| ownership::give(&path, owner))
}

fn is_marked(cgroup: &Path) -> bool {
    ["user.delegate", "trusted.delegate"].iter().any(|name| {
        let mut value = [0; 1];
        rustix::fs::getxattr(cgroup, *name, &mut value).is_ok() && value == *b"1"
    })
}

/// Asks the user's systemd whether the unit is delegated. It sets no attribute, and the user owns all its
/// cgroups either way.
fn is_delegated_user_unit(cgroup: &str) -> bool {
    let uid = nix::unistd::geteuid();
    let Some((above, unit)) = cgroup.rsplit_once('/') else { return false };
    if !above.split('/').any(|name| name == format!("user@{uid}.service")) {
        return false;
    }
    let answer = Command::new("systemctl")
        .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
        .env("XDG_RUNTIME_DIR", format!("/run/user/{uid}"))
        .args(["--user", "show", "--property=ControlGroup,Delegate", "--", unit])
        .output();
    answer.is_ok_and(|answer| {
        let says =
            |line: &str| answer.stdout.split(|byte| *byte == b'\n').any(|said| said == line.as_bytes());
        says("Delegate=yes") && says(&format!("ControlGroup=/{cgroup}"))
    })
}

/// Moves this process into a child cgroup, because a cgroup whose children have limits may hold no process
/// itself.
fn move_to_leaf(root: &Path) -> io::Result<()> {
    let service = root.join("service");
    fs::create_dir_all(&service)?;
    fs::write(service.join("cgroup.procs"), "0")?;
    fs::write(root.join("cgroup.subtree_control"), "+memory +pids")
}

//! What jails keep under `homes/`: a home for each workspace and profile, and a `/tmp` for each conversation.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use habitat_protocol::call::JailPlan;
use habitat_protocol::home::{Home, make_private_folder, remove_tree};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::mounts;
use crate::settings::Settings;
use crate::view::View;

const LABEL: &str = "label.json";
/// The paths in the home that calls have mounted something on, each ended by a NUL.
const MOUNT_POINTS: &str = "mount-points";

/// The folder that holds a private home and, where the jail cannot reach it, a label with its workspace and profile.
#[derive(Serialize, Deserialize)]
pub struct PrivateHome {
    pub workspace: PathBuf,
    pub profile: String,
    #[serde(skip)]
    pub path: PathBuf,
}

impl PrivateHome {
    pub(crate) fn open(home: &Home, plan: &JailPlan) -> io::Result<Self> {
        let mut private =
            Self { workspace: plan.workspace.clone(), profile: plan.profile.clone(), path: PathBuf::new() };
        private.path = home.homes().join(private.name());
        if !private.home().exists() {
            make_private_folder(&private.path)?;
            fs::write(private.path.join(LABEL), serde_json::to_vec(&private)?)?;
        }
        make_usable(&private.home())?;
        Ok(private)
    }

    /// Marks the home as in use for as long as the returned file is open. It first removes the mount points of
    /// earlier grants, unless another call is running and would lose its mounts.
    pub(crate) fn lease(&self, owner_home: &Path, view: &View) -> io::Result<File> {
        let mut file = self.open_state_file(MOUNT_POINTS)?;
        let is_alone = file.try_lock().is_ok();
        if !is_alone {
            file.lock_shared()?;
        }
        let listed = io::read_to_string(&file)?;
        let listed: BTreeSet<_> = listed.split_terminator('\0').map(Path::new).collect();
        let needed = view.granted.iter().map(|grant| &grant.path).chain(&view.other_worktrees);
        let needed: BTreeSet<_> = needed.filter_map(|path| path.strip_prefix(owner_home).ok()).collect();
        let mut unlisted: Vec<_> = needed.difference(&listed).collect();
        if is_alone && !listed.is_subset(&needed) {
            let home = mounts::open_path(rustix::fs::CWD, &self.home())?;
            for stale in listed.difference(&needed) {
                let _in_use_or_gone = mounts::remove_mount_point(home.as_fd(), &Path::new("/").join(stale));
            }
            file.set_len(0)?;
            unlisted = needed.iter().collect();
        }
        file.write_all(
            unlisted.iter().map(|path| format!("{}\0", path.display())).collect::<String>().as_bytes(),
        )?;
        file.lock_shared().map(|()| file)
    }

    /// Removes the home unless a call is using it. Returns whether it was removed.
    pub fn remove(&self) -> io::Result<bool> {
        let file = self.open_state_file(MOUNT_POINTS)?;
        if file.try_lock().is_ok() { remove_tree(&self.path).map(|()| true) } else { Ok(false) }
    }

    fn open_state_file(&self, name: &str) -> io::Result<File> {
        File::options().read(true).append(true).create(true).mode(0o600).open(self.path.join(name))
    }

    pub fn list(home: &Home) -> Vec<Self> {
        let read = |path: PathBuf| {
            let label: Self = serde_json::from_slice(&fs::read(path.join(LABEL)).ok()?).ok()?;
            Some(Self { path, ..label })
        };
        let mut homes: Vec<_> = fs::read_dir(home.homes())
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| read(entry.path()))
            .collect();
        homes.sort_by(|a, b| (&a.workspace, &a.profile).cmp(&(&b.workspace, &b.profile)));
        homes
    }

    pub fn home(&self) -> PathBuf {
        self.path.join("home")
    }

    /// What commands have put beside the workspace, which the owner may think is in the real home.
    pub fn stray_files(&self, owner_home: &Path) -> Vec<PathBuf> {
        let in_home = |path: &PathBuf| self.home().join(mounts::relative(path));
        let copies = Vec::from_iter(Settings::placed_in(&self.settings_folder()).iter().map(in_home));
        crate::beside::stray_files(&self.home(), &self.workspace, owner_home, &copies)
    }

    pub(crate) fn settings_folder(&self) -> PathBuf {
        self.path.join("owners-settings")
    }

    /// The home's size on disk.
    pub fn bytes(&self) -> u64 {
        crate::watchdog::disk_usage(&self.path)
    }

    pub(crate) fn name(&self) -> String {
        let digest =
            Sha256::new().chain_update(self.workspace.as_os_str().as_encoded_bytes()).chain_update([0]);
        hex::encode(&digest.chain_update(&self.profile).finalize()[..12])
    }
}

pub(crate) fn shared_tmp(home: &Home, plan: &JailPlan) -> io::Result<Option<PathBuf>> {
    tmp_path(home, plan)?.map(|path| make_usable(&path).map(|()| path)).transpose()
}

pub(crate) fn discard_tmp(home: &Home, plan: &JailPlan) -> io::Result<()> {
    tmp_path(home, plan)?.map_or(Ok(()), |path| remove_tree(&path))
}

/// Creates a folder, or restores its permissions if a command has removed them.
pub(crate) fn make_usable(folder: &Path) -> io::Result<()> {
    match fs::metadata(folder) {
        Ok(metadata) if metadata.mode() & 0o700 == 0o700 => Ok(()),
        Ok(_) => fs::set_permissions(folder, Permissions::from_mode(0o700)),
        Err(_) => make_private_folder(folder),
    }
}

fn tmp_path(home: &Home, plan: &JailPlan) -> io::Result<Option<PathBuf>> {
    match &plan.shared_tmp {
        Some(name) if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            Err(io::ErrorKind::InvalidFilename.into())
        }
        name => Ok(name.as_ref().map(|name| home.scratch().join(name))),
    }
}

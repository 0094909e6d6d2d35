//! Where things are in Habitat's home.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Habitat's home, as an absolute path without links.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Home(PathBuf);

impl Home {
    /// Makes the folder on first use.
    pub fn open(path: &Path) -> io::Result<Self> {
        make_private_folder(path)?;
        Ok(Self(path.canonicalize()?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.yaml")
    }

    pub fn variables(&self) -> PathBuf {
        self.0.join(".env")
    }

    /// Its time of change is that of the last backup.
    pub fn backup_note(&self) -> PathBuf {
        self.0.join("last-backup")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("service.log")
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    /// Says when the backup was taken, until the audit has recorded that it was restored.
    pub fn restored_note(&self) -> PathBuf {
        self.store().join("restored")
    }

    /// Holds the fingerprint of the last store's data key, a space, and where that store was.
    pub fn last_store_note(&self) -> PathBuf {
        self.store().join("last-used")
    }

    /// Holds space for revoking a token on a full disk.
    pub fn reserve(&self) -> PathBuf {
        self.store().join("reserve")
    }

    /// Exists only while a restore is unfinished.
    pub fn restoring(&self) -> PathBuf {
        self.0.join("restoring")
    }

    pub fn vault(&self) -> PathBuf {
        self.0.join("vault")
    }

    pub fn machine_key(&self) -> PathBuf {
        self.vault().join("agent-machine.key")
    }

    /// The certifier's keys and certificates.
    pub fn tls(&self) -> PathBuf {
        self.0.join("tls")
    }

    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    /// The running supervisor holds a lock on this file, and one on the home itself.
    pub fn lock(&self) -> PathBuf {
        self.run().join("lock")
    }

    pub fn control_token(&self) -> PathBuf {
        self.run().join("control.token")
    }

    /// An empty folder on which each jail builds its root, in its own mount namespace.
    pub fn jail_stage(&self) -> PathBuf {
        self.run().join("jail")
    }

    pub fn homes(&self) -> PathBuf {
        self.0.join("homes")
    }

    /// Holds a folder for each workspace.
    pub fn checkpoints(&self) -> PathBuf {
        self.0.join("checkpoints")
    }

    /// What each workspace's guard keeps.
    pub fn guards(&self) -> PathBuf {
        self.0.join("guards")
    }

    /// Holds the `/tmp` of each open conversation.
    pub fn scratch(&self) -> PathBuf {
        self.homes().join("tmp")
    }
}

/// Why `workspace` cannot be one, if it cannot. All three paths are absolute and without links.
pub fn check_workspace(workspace: &Path, owner_home: &Path, home: &Home) -> Result<(), String> {
    let problem = if owner_home.starts_with(workspace) {
        "contains your home folder"
    } else if workspace.starts_with(home.path()) || home.path().starts_with(workspace) {
        "overlaps Habitat's home"
    } else if is_kernel_folder(workspace) {
        "belongs to the kernel"
    } else {
        return Ok(());
    };
    Err(format!("the workspace {} {problem}; work in a project's own folder", workspace.display()))
}

/// Whether `path` is in a place where the jail has its own, and must never show the host's.
pub fn is_kernel_folder(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"].iter().any(|folder| path.starts_with(folder))
        && !path.parent().is_some_and(|parent| parent.starts_with("/dev/shm"))
}

pub fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Removes a folder that commands have written in. Some, such as Go's module cache, leave read-only folders.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mut folders = vec![path.to_owned()];
            while let Some(folder) = folders.pop() {
                fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
                for entry in fs::read_dir(&folder)? {
                    let entry = entry?;
                    if entry.file_type()?.is_dir() {
                        folders.push(entry.path());
                    }
                }
            }
            fs::remove_dir_all(path)
        }
        other => other,
    }
}

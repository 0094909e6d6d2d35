//! The system folders.

use std::path::Path;

/// Readable in every jail, where they exist.
pub const SYSTEM: &[&str] = &[
    "/bin",
    "/etc",
    "/gnu",
    "/home/linuxbrew",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix",
    "/opt",
    "/run/current-system",
    "/sbin",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
    "/sys/kernel/mm/transparent_hugepage",
    "/usr",
    "/var/cache/fontconfig",
    "/var/lib/dpkg",
];

/// The owner's home is none of them, even if it lies in one.
pub fn is_system(path: &Path, owner_home: &Path) -> bool {
    !path.starts_with(owner_home) && SYSTEM.iter().any(|folder| path.starts_with(folder))
}

//! The system folders.

use std::path::Path;

use habitat_api::path::is_within;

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
    SYSTEM.iter().any(|folder| is_within(path, folder.as_ref())) && !is_within(path, owner_home)
}

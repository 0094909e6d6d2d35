//! The devices that the owner has granted.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use habitat_api::Access;

use super::Builder;
use crate::resolve::{Resolved, resolve};

/// Drivers' libraries look a device up there.
const DESCRIPTIONS: [&str; 5] = ["/sys/bus", "/sys/class", "/sys/dev", "/sys/devices", "/sys/module"];

/// A folder stands for the devices directly in it. A profile may name one that this machine lacks.
pub(super) fn find(builder: &mut Builder<'_>) -> anyhow::Result<Vec<PathBuf>> {
    let mut devices = Vec::new();
    for Resolved { real, links } in builder.plan.devices.iter().filter_map(|path| resolve(path)) {
        let name = real.display();
        ensure!(
            real.starts_with("/dev") && real != Path::new("/dev"),
            "{name} is no device; name one in /dev"
        );
        let inside = fs::read_dir(&real).map(|entries| {
            // In a container a device is mounted on a plain file, which is what the listing says.
            let is_device = |entry: &fs::DirEntry| {
                entry.metadata().is_ok_and(|status| status.file_type().is_char_device())
            };
            Vec::from_iter(entries.flatten().filter(is_device).map(|entry| entry.path()))
        });
        for device in inside.unwrap_or_else(|_| vec![real.clone()]) {
            check(&device).with_context(|| format!("{} cannot be granted", device.display()))?;
            devices.push(device);
        }
        builder.add_links(links);
    }
    for place in DESCRIPTIONS.iter().filter(|_| !devices.is_empty()).filter_map(|path| resolve(path.as_ref()))
    {
        builder.add(place, Access::Read, "it describes the granted devices");
    }
    Ok(devices)
}

fn check(device: &Path) -> anyhow::Result<()> {
    let status = fs::metadata(device)?;
    ensure!(!status.file_type().is_block_device(), "a disk holds the files that the jail hides");
    ensure!(status.file_type().is_char_device(), "it is no device");
    let numbers = (rustix::fs::major(status.rdev()), rustix::fs::minor(status.rdev()));
    ensure!(!leads_out(numbers), "it gives access to memory, a disk, a terminal or the keyboard");
    Ok(())
}

/// The numbers are those of the kernel's `devices.txt`.
fn leads_out(numbers: (u32, u32)) -> bool {
    matches!(
        numbers,
        // mem, kmem and port; terminals and consoles; uinput and uhid; SCSI's generic devices.
        (1, 1 | 2 | 4) | (4, ..64) | (5, 1 | 2) | (7 | 136..=143, _) | (10, 223 | 239) | (21, _)
    )
}

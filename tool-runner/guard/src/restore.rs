//! Puts the owner's version of a file back, also on a disk with no room for a second copy.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use crate::survey::FILE_BYTES;
use crate::disk::{ASIDE, Disk, aside_name};
use crate::watched::Node;

/// Replaces what a call left at `path`. If this fails, the call's file is gone all the same.
pub fn replace(disk: Disk<'_>, path: &Path, original: &Node) -> io::Result<()> {
    let in_place = |error| match original {
        Node::File { mode, bytes } => disk.overwrite(path, bytes, *mode),
        _ => Err(error),
    };
    put(disk, path, original).or_else(in_place).or_else(|_| {
        let _then_writing_fails_too = disk.remove(path);
        put(disk, path, original)
    })
}

/// Notes that a file is missing for want of room, so that a later sweep does not take it for deleted. The note is
/// empty, so it fits where the file did not. The store cannot be relied on for this: it may be on the same disk.
pub fn mark_missing(disk: Disk<'_>, path: &Path) {
    let _the_approval_has_the_original_too = disk.write(&marker(path), &[], 0o644);
}

pub fn is_marked_missing(disk: Disk<'_>, path: &Path) -> bool {
    matches!(disk.status(&marker(path)), Ok(Some(_)))
}

/// Brings back a file that [`replace`] could not. If another has taken its place since, it goes beside that one.
pub fn bring_back(disk: Disk<'_>, path: &Path, original: &Node) -> io::Result<()> {
    match present(disk, path)? {
        Some(present) if present.is_same(original) => {}
        Some(_) => {
            put(disk, &path.with_file_name(aside_name(path.file_name().unwrap_or_default())), original)?
        }
        None => disk.make_parents(path).and_then(|()| put(disk, path, original))?,
    }
    let _may_be_gone = disk.remove(&marker(path));
    Ok(())
}

pub fn put(disk: Disk<'_>, path: &Path, node: &Node) -> io::Result<()> {
    match node {
        Node::File { mode, bytes } => disk.write(path, bytes, *mode),
        Node::Link(target) => disk.link(path, target),
        Node::Special | Node::TooLarge => Err(io::ErrorKind::Unsupported.into()),
    }
}

pub fn present(disk: Disk<'_>, path: &Path) -> io::Result<Option<Node>> {
    let Some(status) = disk.status(path)? else { return Ok(None) };
    Ok(Some(match status.kind {
        FileType::Symlink => Node::Link(disk.link_target(path)?),
        FileType::RegularFile => disk
            .read(path, FILE_BYTES)?
            .map_or(Node::Special, |bytes| Node::File { mode: status.mode, bytes }),
        _ => Node::Special,
    }))
}

fn marker(path: &Path) -> PathBuf {
    let mut marker = path.as_os_str().to_owned();
    marker.push(format!(".missing{ASIDE}"));
    marker.into()
}

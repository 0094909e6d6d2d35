//! Puts the owner's version of a file back, also on a disk with no room for a second copy.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use crate::disk::{ASIDE, Disk, FILE_BYTES, aside_name};
use crate::node::Node;

/// Replaces what a call left at `path` with `original`. Even if this fails, the call's file is removed.
pub fn replace(disk: Disk<'_>, path: &Path, original: &Node) -> io::Result<()> {
    let in_place = |error| match original {
        Node::File { mode, bytes } => disk.overwrite(path, bytes, *mode),
        _ => Err(error),
    };
    write_node(disk, path, original).or_else(in_place).or_else(|_| {
        let _failure_is_reported_below = disk.remove(path);
        write_node(disk, path, original)
    })
}

/// Marks a file as missing for lack of space, so that a later sweep does not treat it as deleted. The marker is
/// empty, so it fits where the file did not. The store cannot hold this, because it may be on the same full disk.
pub fn mark_missing(disk: Disk<'_>, path: &Path) {
    let _best_effort = disk.write(&marker(path), &[], 0o644);
}

pub fn is_marked_missing(disk: Disk<'_>, path: &Path) -> bool {
    matches!(disk.status(&marker(path)), Ok(Some(_)))
}

/// Restores a file that [`replace`] could not. If another file has taken its place, the original is written beside
/// it.
pub fn bring_back(disk: Disk<'_>, path: &Path, original: &Node) -> io::Result<()> {
    match read_node(disk, path)? {
        Some(current) if current.is_same(original) => {}
        Some(_) => write_aside(disk, path, original)?,
        None => disk.make_parents(path).and_then(|()| write_node(disk, path, original))?,
    }
    let _may_be_gone = disk.remove(&marker(path));
    Ok(())
}

/// Writes `node` beside `path`, under a name that nothing runs.
pub fn write_aside(disk: Disk<'_>, path: &Path, node: &Node) -> io::Result<()> {
    write_node(disk, &path.with_file_name(aside_name(path.file_name().unwrap_or_default())), node)
}

pub fn write_node(disk: Disk<'_>, path: &Path, node: &Node) -> io::Result<()> {
    match node {
        Node::File { mode, bytes } => disk.write(path, bytes, *mode),
        Node::Link(target) => disk.link(path, target),
        Node::Special | Node::TooLarge => Err(io::ErrorKind::Unsupported.into()),
    }
}

pub fn read_node(disk: Disk<'_>, path: &Path) -> io::Result<Option<Node>> {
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

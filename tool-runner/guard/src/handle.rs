//! A file that stays the same one, whatever a call renames.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{self, FallocateFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::disk::{
    FILE_BYTES, Status, descriptor_path, is_same_file, open_without_links, read_whole, set_mode,
};
use crate::node::Node;

pub struct Handle(OwnedFd);

impl Handle {
    /// `None` if there is nothing of that name, or a folder or a link.
    pub fn open(folder: impl AsFd, name: &Path) -> io::Result<Option<Self>> {
        let file = match open_without_links(folder, name, OFlags::PATH) {
            Err(Errno::NOENT) => return Ok(None),
            file => Self(file?),
        };
        Ok((!matches!(file.status()?.kind, FileType::Directory | FileType::Symlink)).then_some(file))
    }

    pub fn create(folder: impl AsFd, name: &Path) -> io::Result<Self> {
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(Self(fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?))
    }

    pub fn status(&self) -> io::Result<Status> {
        Ok(Status::of(&self.0, "")?)
    }

    pub fn is(&self, other: &Self) -> bool {
        is_same_file(&self.0, &other.0)
    }

    pub fn metadata(&self) -> io::Result<gix_index::fs::Metadata> {
        gix_index::fs::Metadata::from_file(&self.reopen(OFlags::PATH)?)
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.reopen(OFlags::PATH).and_then(|file| file.metadata()?.modified()).ok()
    }

    /// It never opens a FIFO, because that would trigger any program that serves secrets through it.
    pub fn read(&self) -> io::Result<Node> {
        let Status { kind, mode, .. } = self.status()?;
        if !kind.is_file() {
            return Ok(Node::Special);
        }
        match read_whole(self.reopen_despite(mode, OFlags::RDONLY, 0o400)?, FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::FileTooLarge => Ok(Node::TooLarge),
            bytes => Ok(bytes?.map_or(Node::Special, |bytes| Node::File { mode, bytes })),
        }
    }

    /// It writes in place, because a rename would take the file's covers off.
    pub fn write(&self, node: &Node, modified: Option<SystemTime>) -> io::Result<()> {
        let (Node::File { mode, bytes }, status) = (node, self.status()?) else {
            return Err(ErrorKind::Unsupported.into());
        };
        if !status.kind.is_file() {
            return Err(ErrorKind::Unsupported.into());
        }
        let file = self.reopen_despite(status.mode, OFlags::WRONLY, 0o200)?;
        // A full disk must fail before the old content is overwritten.
        if let Err(error @ (Errno::NOSPC | Errno::DQUOT)) =
            fs::fallocate(&file, FallocateFlags::KEEP_SIZE, 0, bytes.len() as u64)
        {
            return Err(error.into());
        }
        file.write_all_at(bytes, 0)?;
        file.set_len(bytes.len() as u64)?;
        modified.map(|time| file.set_modified(time)).transpose()?;
        if *mode == status.mode { Ok(()) } else { Ok(set_mode(&self.0, *mode)?) }
    }

    fn reopen(&self, flags: OFlags) -> io::Result<File> {
        Ok(fs::openat(
            fs::CWD,
            descriptor_path(&self.0),
            flags | OFlags::CLOEXEC | OFlags::NONBLOCK,
            Mode::empty(),
        )?
        .into())
    }

    /// Gives the owner `right` for just as long as opening takes.
    fn reopen_despite(&self, mode: u32, flags: OFlags, right: u32) -> io::Result<File> {
        if mode & right != 0 || set_mode(&self.0, mode | right).is_err() {
            return self.reopen(flags);
        }
        let file = self.reopen(flags);
        set_mode(&self.0, mode)?;
        file
    }
}

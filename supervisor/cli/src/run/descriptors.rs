//! The descriptors above stderr that the caller has passed, as in `diff <(a) <(b)` and `3> log`. The command gets a pipe
//! for each, so that its output is masked and the jail holds none of the owner's files.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::thread::{self, JoinHandle};

use anyhow::ensure;
use habitat_api::limits::DESCRIPTORS_PER_CALL;
use habitat_api::{Descriptor, DescriptorUse};
use habitat_protocol::sys::take_inherited;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat, makedev};
use rustix::pipe::PIPE_BUF;
use rustix::stdio::{stderr, stdout};

/// Scripts use these. A higher one counts only if the command line has its number, since it may have leaked from a parent.
const SHELLS_NUMBERS: std::ops::RangeInclusive<u16> = 3..=9;

#[derive(Default)]
pub struct Descriptors {
    pub all: Vec<Descriptor>,
    /// The runner's end of each that has a pipe.
    pub ends: Vec<OwnedFd>,
    /// This process's end of each output, and where it is copied to.
    pub outputs: Vec<(PipeReader, OwnedFd)>,
    pub files: Vec<FileInput>,
}

impl Descriptors {
    pub fn take(command: &[OsString]) -> anyhow::Result<Self> {
        let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy()));
        let named = words.iter().flat_map(|word| word.split(|letter: char| !letter.is_ascii_digit()));
        let numbers =
            BTreeSet::from_iter(named.filter_map(|digits| digits.parse().ok()).chain(SHELLS_NUMBERS));
        let mut found = Self::default();
        for (number, inherited) in
            numbers.into_iter().filter_map(|number| Some((number, take_inherited(number)?)))
        {
            match found.connect(inherited)? {
                Some(used_as) => found.all.push(Descriptor { number, used_as }),
                None => ensure!(
                    !words.iter().any(|word| word.ends_with(&format!("/fd/{number}"))),
                    "descriptor {number} cannot be passed; give a pipe, or a file that is open for either reading or writing"
                ),
            }
        }
        ensure!(
            found.all.len() <= DESCRIPTORS_PER_CALL,
            "a command can be passed {DESCRIPTORS_PER_CALL} descriptors besides its streams; use files for the rest"
        );
        Ok(found)
    }

    /// `None` for a kind that a pipe cannot stand for, such as a socket or a folder.
    fn connect(&mut self, inherited: OwnedFd) -> io::Result<Option<DescriptorUse>> {
        let (status, flags) = (fstat(&inherited)?, fcntl_getfl(&inherited)?);
        let (kind, mode) = (FileType::from_raw_mode(status.st_mode), flags & (OFlags::RWMODE | OFlags::PATH));
        let is_same = |stream: BorrowedFd<'_>| {
            fstat(stream).is_ok_and(|other| (other.st_dev, other.st_ino) == (status.st_dev, status.st_ino))
        };
        let is_null = kind.is_char_device() && status.st_rdev == makedev(1, 3);
        Ok(Some(if mode == OFlags::RDONLY && kind.is_fifo() {
            self.ends.push(inherited);
            DescriptorUse::Input
        } else if mode == OFlags::RDONLY && (kind.is_file() || is_null) {
            let (reader, writer) = io::pipe()?;
            self.ends.push(reader.try_clone()?.into());
            self.files.push(FileInput { file: inherited.into(), reader, writer: Some(writer), copier: None });
            DescriptorUse::Input
        } else if mode != OFlags::RDONLY && is_same(stdout()) {
            DescriptorUse::Stdout
        } else if mode != OFlags::RDONLY && is_same(stderr()) {
            DescriptorUse::Stderr
        } else if mode == OFlags::WRONLY {
            let (reader, writer) = io::pipe()?;
            self.ends.push(writer.into());
            self.outputs.push((reader, inherited));
            DescriptorUse::Output
        } else {
            return Ok(None);
        }))
    }
}

/// A file that is copied to a pipe. Its offset moves only by what the command reads, so that `while read line <&3` works.
pub struct FileInput {
    file: File,
    reader: PipeReader,
    writer: Option<PipeWriter>,
    /// Closing the pipe stops the thread, which gives the number of bytes copied.
    copier: Option<(PipeWriter, JoinHandle<io::Result<u64>>)>,
}

impl FileInput {
    pub fn start(&mut self) -> io::Result<()> {
        let (Some(writer), file, (stopped, stop)) = (self.writer.take(), self.file.try_clone()?, io::pipe()?)
        else {
            return Ok(());
        };
        self.copier = Some((stop, thread::Builder::new().spawn(move || copy(&file, writer, &stopped))?));
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        let Some(Ok(copied)) = self.copier.map(|(stop, copier)| (drop(stop), copier.join()).1) else {
            return Ok(());
        };
        let unread = rustix::io::ioctl_fionread(&self.reader)?;
        // From where it is now, since the caller may have read on meanwhile.
        self.file.seek_relative(copied?.saturating_sub(unread).cast_signed())
    }
}

fn copy(mut file: &File, mut pipe: PipeWriter, stopped: &PipeReader) -> io::Result<u64> {
    // A pipe that polls as writable takes this much without blocking.
    let (mut buffer, start, mut copied) = ([0; PIPE_BUF], file.stream_position()?, 0);
    loop {
        let mut watched =
            [PollFd::new(pipe.as_fd(), PollFlags::POLLOUT), PollFd::new(stopped.as_fd(), PollFlags::POLLIN)];
        if poll(&mut watched, PollTimeout::NONE).is_err() {
            continue;
        }
        let length =
            if watched[1].any() == Some(true) { 0 } else { file.read_at(&mut buffer, start + copied)? };
        if length == 0 {
            return Ok(copied);
        }
        pipe.write_all(&buffer[..length])?;
        copied += length as u64;
    }
}

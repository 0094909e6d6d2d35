//! The runner's end of a pipe or a terminal.

use std::io;
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// What one read gave. Its room is not initialised first, since most commands say little.
pub struct Chunk {
    bytes: Vec<u8>,
    start: usize,
}

impl Chunk {
    /// Some of AMD's processors copy several times slower between nearly the same places in two pages. A pipe's data
    /// and a large allocation start near a page's edge, so this starts in the middle.
    pub fn with_room(room: usize) -> Self {
        const PAGE: usize = 4096;
        let mut bytes = Vec::with_capacity(room + PAGE);
        let start = (PAGE / 2).wrapping_sub(bytes.as_ptr() as usize) % PAGE;
        bytes.resize(start, 0);
        Self { bytes, start }
    }

    pub fn clear(&mut self) {
        self.bytes.truncate(self.start);
    }

    fn refill(&mut self, source: impl AsFd) -> io::Result<()> {
        self.clear();
        Ok(rustix::io::read(source, spare_capacity(&mut self.bytes)).map(drop)?)
    }
}

impl Deref for Chunk {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

pub struct Pipe(AsyncFd<OwnedFd>);

impl Pipe {
    pub fn new(end: impl Into<OwnedFd>) -> io::Result<Self> {
        let end = end.into();
        rustix::io::ioctl_fionbio(&end, true)?;
        habitat_broker::register(end).map(Self)
    }

    /// Leaves `chunk` empty at the end, and after any error.
    pub async fn read(&self, chunk: &mut Chunk) {
        chunk.clear();
        let _left_empty = self.0.async_io(Interest::READABLE, |end| chunk.refill(end)).await;
    }

    /// A terminal stays as it is, and so does a pipe past the account's allowance.
    pub fn widen(&self, bytes: usize) {
        let _only_faster = rustix::pipe::fcntl_setpipe_size(&self.0, bytes);
    }

    /// Waits until something has arrived, or the other end has closed.
    pub async fn changed(&self) -> io::Result<()> {
        self.0.readable().await.map(|mut ready| ready.clear_ready())
    }

    /// Leaves `chunk` empty where `read` would wait.
    pub fn read_now(&self, chunk: &mut Chunk) {
        let _left_empty = chunk.refill(self);
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match rustix::io::write(&self.0, bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::AGAIN) => {
                    let mut ready = self.0.writable().await?;
                    // A terminal whose other end is closed stays full for ever, and always reads as ready.
                    if ready.ready().is_write_closed() {
                        return Err(io::ErrorKind::BrokenPipe.into());
                    }
                    ready.clear_ready();
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

impl AsFd for Pipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

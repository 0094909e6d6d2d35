//! The runner's end of a pipe or a terminal.

use std::io;
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// A read buffer. It is not zeroed first, because most commands print little.
pub struct Chunk {
    bytes: Vec<u8>,
    start: usize,
}

impl Chunk {
    /// Starts the data in the middle of a page. Pipe buffers and large allocations both start near a page boundary,
    /// and some AMD processors copy several times slower between similar page offsets.
    pub fn with_capacity(capacity: usize) -> Self {
        const PAGE: usize = 4096;
        let mut bytes = Vec::with_capacity(capacity + PAGE);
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

    /// Tries to enlarge the pipe. This does nothing for a terminal, or past the user's limit on pipe memory.
    pub fn widen(&self, bytes: usize) {
        let _best_effort = rustix::pipe::fcntl_setpipe_size(&self.0, bytes);
    }

    /// Waits until something has arrived, or the other end has closed.
    pub async fn changed(&self) -> io::Result<()> {
        self.0.readable().await.map(|mut ready| ready.clear_ready())
    }

    /// Reads without waiting. Leaves `chunk` empty if there is no data.
    pub fn read_now(&self, chunk: &mut Chunk) {
        let _left_empty = chunk.refill(self);
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match rustix::io::write(&self.0, bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::AGAIN) => {
                    let mut ready = self.0.writable().await?;
                    // A terminal whose other end is closed never drains but always polls as ready, which would loop
                    // for ever.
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

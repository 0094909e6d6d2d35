//! The runner's end of a pipe or a terminal.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub struct Pipe(AsyncFd<OwnedFd>);

impl Pipe {
    pub fn new(end: impl Into<OwnedFd>) -> io::Result<Self> {
        let end = end.into();
        rustix::io::ioctl_fionbio(&end, true)?;
        crate::sys::register(end).map(Self)
    }

    /// Replaces what `buffer` holds, which leaves it empty at the end and after any error. Its room is not
    /// initialised first, since most commands say little.
    pub async fn read(&self, buffer: &mut Vec<u8>) {
        buffer.clear();
        let read = |end: &OwnedFd| Ok(rustix::io::read(end, spare_capacity(buffer))?);
        let _left_empty = self.0.async_io(Interest::READABLE, read).await;
    }

    /// A terminal stays as it is, and so does a pipe past the account's allowance.
    pub fn widen(&self, bytes: usize) {
        let _only_faster = rustix::pipe::fcntl_setpipe_size(&self.0, bytes);
    }

    /// Waits until something has arrived, or the other end has closed.
    pub async fn changed(&self) -> io::Result<()> {
        self.0.readable().await.map(|mut ready| ready.clear_ready())
    }

    /// Leaves `buffer` empty where `read` would wait.
    pub fn read_now(&self, buffer: &mut Vec<u8>) {
        buffer.clear();
        let _left_empty = rustix::io::read(&self.0, spare_capacity(buffer));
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

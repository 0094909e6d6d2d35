//! Copies bytes between two sockets without inspecting them. Bulk transfers use `splice`.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::net::{Shutdown, shutdown, sockopt};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::sys;
use crate::tasks::Tasks;
use crate::traffic_log::Record;

const BUFFER_BYTES: usize = 16 << 10;
const PIPE_BYTES: usize = 256 << 10;
/// A pipe is released after this long without data.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
/// Limits the pipes in use. Past a user's limit on pipe memory, the kernel shrinks all of that user's new pipes.
static PIPES: Semaphore = Semaphore::const_new(4);

type Socket = AsyncFd<OwnedFd>;

pub fn descriptor(stream: TcpStream) -> io::Result<OwnedFd> {
    stream.into_std().map(OwnedFd::from)
}

/// Returns when both sides have closed, or when the jail is empty and all that it sent has been forwarded.
pub async fn between(tasks: &Tasks, inner: OwnedFd, outer: OwnedFd, record: &Record) {
    let (Ok(inner), Ok(outer)) = (sys::register(inner), sys::register(outer)) else { return };
    for socket in [&inner, &outer] {
        let _not_tcp = sockopt::set_tcp_nodelay(socket, true);
    }
    let mut inward = std::pin::pin!(pump(&outer, &inner, |bytes| record.received(bytes)));
    let mut outward = std::pin::pin!(pump(&inner, &outer, |bytes| record.sent(bytes)));
    let ended = tokio::select! {
        ended = &mut outward => match ended {
            Ok(()) => tasks.while_running(inward).await.unwrap_or(Ok(())),
            Err(Broken::Target) => inward.await.and(ended),
            broken => broken,
        },
        // A side that has stopped reading may still have data to send.
        ended = &mut inward => match ended {
            Ok(()) | Err(Broken::Target) => outward.await,
            broken => broken,
        },
    };
    if matches!(ended, Err(Broken::Source)) {
        // Forward a reset as a reset, or a truncated stream would look complete.
        for socket in [&inner, &outer] {
            let _closed_either_way = sockopt::set_socket_linger(socket, Some(Duration::ZERO));
        }
    }
}

#[derive(Clone, Copy)]
enum Broken {
    Source,
    Target,
}

async fn pump(from: &Socket, to: &Socket, count: impl Fn(usize)) -> Result<(), Broken> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = when_ready(from, Interest::READABLE, || rustix::io::read(from, &mut buffer)).await?;
        if length == 0 {
            return shutdown(to, Shutdown::Write).map_err(|_| Broken::Target);
        }
        count(length);
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            rest = &rest[when_ready(to, Interest::WRITABLE, || rustix::io::write(to, rest)).await?..];
        }
        if length == BUFFER_BYTES
            && let Ok(_pipe) = PIPES.try_acquire()
        {
            splice_while_busy(from, to, &count).await?;
        }
    }
}

async fn splice_while_busy(from: &Socket, to: &Socket, count: impl Fn(usize)) -> Result<(), Broken> {
    let Ok((exit, entry)) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK) else { return Ok(()) };
    let _best_effort = fcntl_setpipe_size(&entry, PIPE_BYTES);
    let pass = |from: &OwnedFd, to: &OwnedFd| splice(from, None, to, None, PIPE_BYTES, SpliceFlags::NONBLOCK);
    loop {
        let fill = when_ready(from, Interest::READABLE, || pass(from.get_ref(), &entry));
        let mut held = timeout(IDLE_TIMEOUT, fill).await.unwrap_or(Ok(0))?;
        if held == 0 {
            return Ok(());
        }
        count(held);
        while held > 0 {
            held -= when_ready(to, Interest::WRITABLE, || pass(&exit, to.get_ref())).await?;
        }
    }
}

async fn when_ready(
    socket: &Socket,
    ready: Interest,
    mut call: impl FnMut() -> rustix::io::Result<usize>,
) -> Result<usize, Broken> {
    let done = socket.async_io(ready, |_| Ok(call()?)).await;
    done.map_err(|_| if ready.is_readable() { Broken::Source } else { Broken::Target })
}

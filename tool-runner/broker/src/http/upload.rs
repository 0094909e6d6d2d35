//! A request's body.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::rt::Executor;

use crate::tasks::Tasks;
use crate::traffic_log::Record;

const LINGER: Duration = Duration::from_secs(10);

/// Counts the bytes that are forwarded. When dropped, it drains the rest for a while, because a client that is cut
/// off while sending reports that error instead of the refusal.
pub struct Upload {
    body: Option<Incoming>,
    record: Arc<Record>,
    tasks: Tasks,
}

impl Upload {
    pub fn new(body: Incoming, record: &Arc<Record>, tasks: &Tasks) -> Self {
        Self { body: Some(body), record: record.clone(), tasks: tasks.clone() }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(task));
        match &frame {
            Some(Ok(frame)) => self.record.sent(frame.data_ref().map_or(0, Bytes::len)),
            _ => self.body = None,
        }
        Poll::Ready(frame.map(|frame| frame.map_err(io::Error::other)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut rest) = self.body.take().filter(|body| !body.is_end_stream()) {
            self.tasks.execute(tokio::time::timeout(LINGER, async move {
                while let Some(Ok(_)) = rest.frame().await {}
            }));
        }
    }
}

//! A request's body.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Body as _, Bytes, Frame, Incoming, SizeHint};
use hyper::rt::Executor;
use tokio::sync::OwnedSemaphorePermit;

use crate::Broker;
use crate::traffic_log::Record;

/// What the broker sends on, in either direction.
pub type Body = UnsyncBoxBody<Bytes, io::Error>;

const LINGER: Duration = Duration::from_secs(10);

/// Counts the bytes that are forwarded. When dropped, it drains the rest for a while, because a client that is cut
/// off while sending reports that error instead of the refusal.
pub struct Upload {
    /// What was read ahead, and is sent first.
    ahead: Bytes,
    trailers: Option<Frame<Bytes>>,
    body: Option<Incoming>,
    record: Option<Arc<Record>>,
    broker: Arc<Broker>,
    /// Its share of the memory for bodies.
    permit: Option<OwnedSemaphorePermit>,
}

impl Upload {
    pub(crate) fn new(body: Incoming, broker: &Arc<Broker>) -> Self {
        Self {
            ahead: Bytes::new(),
            trailers: None,
            body: Some(body),
            record: None,
            broker: broker.clone(),
            permit: None,
        }
    }

    pub(crate) fn count_in(&mut self, record: &Arc<Record>) {
        self.record = Some(record.clone());
    }

    /// Returns the start of the body: all of it, or a little more than `limit`.
    pub async fn read_ahead(&mut self, limit: usize) -> io::Result<Bytes> {
        if self.body.is_none() || self.ahead.len() > limit {
            return Ok(self.ahead.clone());
        }
        let expected = self.size_hint().upper().map_or(limit, |length| length.min(limit as u64) as usize);
        self.permit = None;
        let permit = self.broker.held_bodies.clone().acquire_many_owned((expected >> 20) as u32).await;
        self.permit = Some(permit.map_err(io::Error::other)?);
        let mut read = Vec::with_capacity(if self.size_hint().exact().is_some() { expected } else { 0 });
        read.extend_from_slice(&self.ahead);
        while let Some(body) = self.body.as_mut().filter(|_| read.len() <= limit) {
            match body.frame().await.transpose().map_err(io::Error::other)?.map(Frame::into_data) {
                Some(Ok(data)) => read.extend_from_slice(&data),
                last => (self.trailers, self.body) = (last.and_then(Result::err), None),
            }
        }
        self.ahead = read.into();
        Ok(self.ahead.clone())
    }

    /// `None` if the body is longer than `limit`. It is sent whole either way.
    pub async fn read_whole(&mut self, limit: usize) -> io::Result<Option<Bytes>> {
        if self.size_hint().lower() > limit as u64 {
            return Ok(None);
        }
        Ok(Some(self.read_ahead(limit).await?).filter(|_| self.body.is_none()))
    }

    /// For a body that was read whole.
    pub fn replace(&mut self, whole: Bytes) {
        self.ahead = whole;
    }
}

impl hyper::body::Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = &mut *self;
        let frame = match &mut this.body {
            _ if !this.ahead.is_empty() => Some(Ok(Frame::data(std::mem::take(&mut this.ahead)))),
            Some(body) => ready!(Pin::new(body).poll_frame(task)),
            None => this.trailers.take().map(Ok),
        };
        match (&frame, &this.record) {
            (Some(Ok(frame)), Some(record)) => record.sent(frame.data_ref().map_or(0, Bytes::len)),
            (Some(Ok(_)), None) => {}
            _ => this.body = None,
        }
        Poll::Ready(frame.map(|frame| frame.map_err(io::Error::other)))
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_empty()
            && self.trailers.is_none()
            && self.body.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.body.as_ref().map_or(Some(0), |body| body.size_hint().exact());
        let length =
            rest.filter(|_| self.trailers.is_none()).map(|rest| rest.saturating_add(self.ahead.len() as u64));
        length.map(SizeHint::with_exact).unwrap_or_default()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut rest) = self.body.take().filter(|body| !body.is_end_stream()) {
            self.broker.tasks.execute(tokio::time::timeout(LINGER, async move {
                while let Some(Ok(_)) = rest.frame().await {}
            }));
        }
    }
}

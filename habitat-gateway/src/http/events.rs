//! The `events` route, as server-sent events.
//!
//! The gateway asks the warden for the next batch only after the client has read the last one. So a slow client
//! delays nobody else, and the token is checked again for every batch.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::{CONTENT_TYPE, HeaderName};
use axum::response::{IntoResponse, Response};
use habitat_api::{Code, Events, Fault, ListEvents};
use hyper::body::Frame;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::admission;
use super::exchange::Exchange;
use crate::connections::Connection;

const HEARTBEAT: Duration = Duration::from_secs(15);
/// A reader that takes nothing for this long, with the kernel's buffers full, is dropped.
const SLOW_READER: Duration = Duration::from_secs(10);
/// How often the token is checked again while the client is not reading.
const RECHECK: Duration = Duration::from_millis(500);
/// Events within this interval are fetched in one request.
const BATCH_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Since {
    /// The id of the last event that the client has; 0 for all. `Last-Event-ID` overrides it. Default: from now on.
    after: Option<i64>,
}

pub async fn serve(mut exchange: Exchange) -> Result<Response, Fault> {
    let Since { after } = exchange.read(Ok).await?;
    let last_seen = admission::only(&exchange.head.headers, HeaderName::from_static("last-event-id"))
        .filter(|id| !id.is_empty());
    let after = match last_seen.map(str::parse).transpose() {
        Ok(last_seen) => last_seen.or(after),
        Err(_) => {
            return Err(exchange
                .refuse(Code::InvalidRequest.because("Last-Event-ID must be an event's id"))
                .await);
        }
    };
    let first = exchange.ask(ListEvents { after, waits: false }, &[]).await?;
    let (sender, chunks) = mpsc::channel(1);
    tokio::spawn(feed(exchange, first, sender));
    let headers = [(CONTENT_TYPE, "text/event-stream"), (HeaderName::from_static("x-accel-buffering"), "no")];
    Ok((headers, Body::new(Chunks(chunks))).into_response())
}

async fn feed(mut exchange: Exchange, mut events: Events, reader: mpsc::Sender<Bytes>) {
    let (mut last_sent, mut last_cursor) = (None::<Instant>, 0);
    loop {
        let is_quiet = std::mem::replace(&mut last_cursor, events.cursor) == events.cursor;
        if !events.items.is_empty()
            || last_sent.is_none_or(|last| last.elapsed() + BATCH_INTERVAL >= HEARTBEAT)
        {
            let Some(room) = room(&mut exchange, &reader).await else {
                return exchange.attached::<Connection>().iter().for_each(|connection| connection.hang_up());
            };
            room.send(text_of(&events).into());
            last_sent = Some(Instant::now());
        }
        let more = async {
            sleep(if is_quiet { BATCH_INTERVAL } else { Duration::ZERO }).await;
            exchange.ask(ListEvents { after: Some(events.cursor), waits: true }, &[]).await
        };
        events = tokio::select! {
            () = reader.closed() => return,
            more = more => match more {
                Ok(more) => more,
                // The client learns why when it connects again.
                Err(_) => return,
            },
        };
    }
}

/// Waits until the client can take more. Returns `None` if it has gone, is too slow, or its token has become
/// invalid.
async fn room<'a>(
    exchange: &mut Exchange,
    reader: &'a mpsc::Sender<Bytes>,
) -> Option<mpsc::Permit<'a, Bytes>> {
    let since = Instant::now();
    while since.elapsed() < SLOW_READER {
        match timeout(RECHECK, reader.reserve()).await {
            Ok(room) => return room.ok(),
            Err(_) => exchange.has_valid_token().await.ok().filter(|is_valid| *is_valid)?,
        };
    }
    None
}

/// Formats a batch of events. An empty batch becomes a heartbeat, with an id from which the client can resume.
fn text_of(Events { items, cursor }: &Events) -> String {
    if items.is_empty() {
        return format!(": heartbeat\nid: {cursor}\n\n");
    }
    let text = |event: &habitat_api::Event| {
        format!(
            "id: {}\nevent: {}\ndata: {}\n\n",
            event.id,
            event.kind.replace(['\r', '\n'], " "),
            serde_json::json!(event)
        )
    };
    items.iter().map(text).collect()
}

struct Chunks(mpsc::Receiver<Bytes>);

impl HttpBody for Chunks {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(context).map(|chunk| chunk.map(|bytes| Ok(Frame::data(bytes))))
    }
}

//! A connection that has become a WebSocket. It is the only upgrade that is passed on, since no other can be masked.

use std::sync::Arc;

use futures_util::{Sink, SinkExt, Stream, StreamExt};
use habitat_mask::Masks;
use hyper::Request;
use hyper::header::UPGRADE;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::io::{InspectReader, InspectWriter};

use super::request::listed;
use crate::traffic_log::Record;

/// A message is masked whole, so that a value cannot hide across its frames.
const MESSAGE_BYTES: usize = 16 << 20;

pub fn is_asked_for<B>(request: &Request<B>) -> bool {
    listed(request.headers(), UPGRADE).any(|protocol| protocol == "websocket")
}

pub async fn carry(
    client: OnUpgrade,
    server: OnUpgrade,
    masks: Option<Masks>,
    record: Arc<Record>,
) -> Option<()> {
    let (client, mut server) = (TokioIo::new(client.await.ok()?), TokioIo::new(server.await.ok()?));
    let client = InspectReader::new(client, |bytes| record.sent(bytes.len()));
    let mut client = InspectWriter::new(client, |bytes| record.received(bytes.len()));
    let Some(masks) = masks else {
        return tokio::io::copy_bidirectional(&mut client, &mut server).await.ok().map(drop);
    };
    let limits = WebSocketConfig::default().max_message_size(Some(MESSAGE_BYTES)).read_buffer_size(16 << 10);
    let (to_client, from_client) =
        WebSocketStream::from_raw_socket(client, Role::Server, Some(limits)).await.split();
    let (to_server, from_server) =
        WebSocketStream::from_raw_socket(server, Role::Client, Some(limits)).await.split();
    tokio::select! {
        ended = pass(from_client, to_server, |message| message) => ended.ok(),
        ended = pass(from_server, to_client, |message| masked(message, &masks)) => ended.ok(),
    }
}

/// Each side's pings are answered here, so pongs are not passed on.
async fn pass(
    mut from: impl Stream<Item = Result<Message, Error>> + Unpin,
    mut to: impl Sink<Message, Error = Error> + Unpin,
    change: impl Fn(Message) -> Message,
) -> Result<(), Error> {
    while let Some(message) = from.next().await.transpose()? {
        if !message.is_pong() {
            to.send(change(message)).await?;
        }
    }
    Ok(())
}

fn masked(message: Message, masks: &Masks) -> Message {
    match message {
        Message::Text(text) => Message::text(masks.mask_text(&text)),
        Message::Ping(bytes) => Message::Ping(masks.mask_bytes(&bytes).into()),
        Message::Close(frame) => {
            Message::Close(frame.map(|CloseFrame { code, reason }| CloseFrame {
                code,
                reason: masks.mask_text(&reason).into(),
            }))
        }
        other => Message::binary(masks.mask_bytes(&other.into_data())),
    }
}

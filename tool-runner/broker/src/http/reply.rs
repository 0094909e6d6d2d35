//! Forwards a reply to the jail. If the server may know a brokered secret, every part of the reply is masked.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder};
use futures_util::stream::{self, TryStreamExt};
use habitat_mask::{Masker, Masks};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Bytes, Frame, Incoming};
use hyper::header::{CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, HeaderValue, TRANSFER_ENCODING, UPGRADE};
use hyper::{HeaderMap, Response, StatusCode, Version};
use tokio::io::{AsyncBufReadExt, AsyncRead};
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};

use super::credentials::Added;
use super::request::{drop_hop_by_hop, listed};
use super::{Body, Session, whole};
use crate::traffic_log::{Record, Refusal};

/// A body up to this size is masked whole, and gets a new length. In a longer one, each byte of a secret becomes a
/// star.
const WHOLE_BYTES: u64 = 64 << 10;
const DECODED_BYTES: usize = 64 << 10;
/// After this much silence, held bytes are flushed, because the server may be waiting for the client's response to
/// them.
const IDLE_FLUSH: Duration = Duration::from_millis(25);

pub async fn forwarded(
    response: Response<Incoming>,
    session: &Session,
    masks: Option<Masks>,
    added: Added,
    record: Arc<Record>,
) -> io::Result<Result<Response<Body>, Refusal>> {
    let (mut head, body) = response.into_parts();
    let transfer_codings = listed(&head.headers, TRANSFER_ENCODING).filter(|coding| coding != "chunked");
    let mut codings = Vec::from_iter(listed(&head.headers, CONTENT_ENCODING).chain(transfer_codings));
    codings.retain(|coding| coding != "identity");
    if head.headers.contains_key(TRANSFER_ENCODING) {
        head.headers.remove(CONTENT_LENGTH);
    }
    drop_hop_by_hop(&mut head.headers);
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        head.headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        head.headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    }
    head.version = Version::HTTP_11;
    let counter = record.clone();
    let counted = body.map_frame(move |frame| {
        counter.received(frame.data_ref().map_or(0, Bytes::len));
        frame
    });
    let mut body = counted.map_err(io::Error::other).boxed_unsync();
    let Some(masks) = &masks else { return Ok(Ok(Response::from_parts(head, body))) };

    // The extensions hold the server's reason phrase, which could echo a secret.
    head.extensions.clear();
    head.headers = masked_headers(head.headers, masks);
    // A stored object keeps its own encoding, and its checksum is of that.
    let is_stored = head.status.is_success()
        && added.signed().is_some_and(|signed| signed.cannot_be_echoed_by(&session.route.target));
    if body.is_end_stream() || is_stored && !codings.is_empty() {
        return Ok(Ok(Response::from_parts(head, body)));
    }
    if !codings.is_empty() {
        let Some(decoded) = decoded(body, &codings) else {
            return Ok(Err(Refusal::new(
                "the reply is compressed in a way that was not asked for, and so cannot be masked",
                "have the server answer with gzip, deflate or no compression",
            )));
        };
        let broker = session.broker.clone();
        let report = move |error: &io::Error| {
            let reason =
                format!("the reply does not decompress to its end, and so cannot be masked: {error}");
            broker
                .traffic_log
                .refuse(&record, &Refusal::new(reason, "have the server answer without compression"));
        };
        body = decoded.inspect_err(report).boxed_unsync();
        head.headers.remove(CONTENT_ENCODING);
        head.headers.remove(CONTENT_LENGTH);
    }
    let body = match session.keep_issued(added, &head, body).await {
        Ok(body) => body,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let body =
        match head.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok()) {
            None => masked(body, masks.stream()),
            // Partial content must keep the length that its range declares.
            Some(length) if length > WHOLE_BYTES || head.status == StatusCode::PARTIAL_CONTENT => {
                masked(body, masks.stream().keeping_length())
            }
            Some(_) => {
                let collected = body.collect().await?;
                let trailers =
                    collected.trailers().map(|trailers| Ok(masked_headers(trailers.clone(), masks)));
                let bytes = masks.mask_bytes(&collected.to_bytes());
                head.headers.insert(CONTENT_LENGTH, bytes.len().into());
                match trailers {
                    None => whole(bytes),
                    trailers => whole(bytes).with_trailers(async { trailers }).boxed_unsync(),
                }
            }
        };
    Ok(Ok(Response::from_parts(head, body)))
}

fn masked_headers(headers: HeaderMap, masks: &Masks) -> HeaderMap {
    let masked = headers.iter().filter_map(|(name, value)| {
        let value = HeaderValue::from_bytes(&masks.mask_bytes(value.as_bytes())).ok()?;
        (masks.mask_text(name.as_str()) == name.as_str()).then(|| (name.clone(), value))
    });
    masked.collect()
}

/// Decompresses in bounded chunks, however much the body expands.
fn decoded(body: Body, codings: &[String]) -> Option<Body> {
    let is_gzip = match Vec::from_iter(codings.iter().map(String::as_str)).as_slice() {
        ["gzip" | "x-gzip"] => true,
        ["deflate"] => false,
        _ => return None,
    };
    let mut reader = StreamReader::new(body.into_data_stream());
    let pieces = stream::once(async move {
        let decoder: Pin<Box<dyn AsyncRead + Send>> = match reader.fill_buf().await? {
            [] => Box::pin(reader),
            _ if is_gzip => {
                let mut decoder = GzipDecoder::new(reader);
                decoder.multiple_members(true);
                Box::pin(decoder)
            }
            _ => Box::pin(ZlibDecoder::new(reader)),
        };
        io::Result::Ok(ReaderStream::with_capacity(decoder, DECODED_BYTES))
    });
    Some(StreamBody::new(pieces.try_flatten().map_ok(Frame::data)).boxed_unsync())
}

struct Masking {
    /// `None` once it has ended.
    body: Option<Body>,
    masker: Masker,
    trailers: Option<HeaderMap>,
}

fn masked(body: Body, masker: Masker) -> Body {
    let frames =
        stream::try_unfold(Masking { body: Some(body), masker, trailers: None }, |mut masking| async {
            Ok(masking.next().await?.map(|frame| (frame, masking)))
        });
    StreamBody::new(frames).boxed_unsync()
}

impl Masking {
    async fn next(&mut self) -> io::Result<Option<Frame<Bytes>>> {
        let (mut masked, mut has_waited) = (Vec::new(), false);
        while let Some(body) = self.body.as_mut().filter(|_| masked.is_empty()) {
            let frame = match self.masker.is_holding() && !has_waited {
                true => timeout(IDLE_FLUSH, body.frame()).await,
                false => Ok(body.frame().await),
            };
            has_waited = frame.is_err();
            let Ok(frame) = frame else {
                self.masker.flush_idle(&mut masked);
                continue;
            };
            match frame.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => {
                    masked.reserve(data.len());
                    self.masker.push(&data, &mut masked);
                }
                last => {
                    let trailers = last.and_then(|last| last.err()?.into_trailers().ok());
                    self.trailers = trailers.map(|trailers| masked_headers(trailers, self.masker.masks()));
                    self.masker.finish(&mut masked);
                    self.body = None;
                }
            }
        }
        Ok(if masked.is_empty() {
            self.trailers.take().map(Frame::trailers)
        } else {
            Some(Frame::data(masked.into()))
        })
    }
}

//! An S3 upload whose chunks are signed one by one. Each signature is replaced, so no length changes.

use std::io;
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::sign::v4::{SigningParams, sign_chunk, sign_trailer};
use aws_smithy_runtime_api::client::identity::Identity;
use aws_smithy_runtime_api::http::Headers;
use bytes::{Bytes, BytesMut};
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;

use super::signature::Signature;
use crate::traffic_log::Refusal;
use crate::upload::{Body, Upload};

/// A signature comes before its chunk, which is therefore held whole. The SDKs send up to 1 MiB in one.
pub const CHUNK_BYTES: usize = 2 << 20;
const LINE_BYTES: usize = 128;
const TRAILER_BYTES: usize = 8 << 10;
const TRAILER_SIGNATURE: &str = "x-amz-trailer-signature";
const SIGNATURE_DIGITS: usize = 64;

pub struct ChunkSigner {
    identity: Identity,
    region: String,
    service: String,
    time: SystemTime,
    previous: String,
    held: BytesMut,
    /// The empty chunk has passed, so only trailers can follow.
    is_at_trailers: bool,
}

impl ChunkSigner {
    /// `seed` is the signature of the request's head.
    pub fn new(signature: &Signature, secret: &str, seed: String) -> Self {
        Self {
            identity: Credentials::new(&signature.key_id, secret, None, None, "vault").into(),
            region: signature.region.clone(),
            service: signature.service.clone(),
            time: signature.time,
            previous: seed,
            held: BytesMut::new(),
            is_at_trailers: false,
        }
    }

    pub(super) fn applied_to(self, body: Upload) -> Body {
        let frames = stream::try_unfold(Some((self, body)), |state| async {
            let Some((mut signer, mut body)) = state else { return Ok(None) };
            while let Some(frame) = body.frame().await.transpose()? {
                let signed = signer.push(frame.data_ref().map_or(&[], |data| data))?;
                if !signed.is_empty() {
                    return Ok(Some((Frame::data(signed.into()), Some((signer, body)))));
                }
            }
            signer.finish().map(|end| Some((Frame::data(end.into()), None)))
        });
        StreamBody::new(frames).boxed_unsync()
    }

    /// Returns the chunks that are now whole.
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.held.extend_from_slice(bytes);
        let mut signed = Vec::new();
        while !self.is_at_trailers
            && let Some((line, size)) = self.next_chunk()?
        {
            let (mut line, data) = (self.held.split_to(line), self.held.split_to(size).freeze());
            self.previous = self.signature_of(&data)?;
            let end = line.len() - 2;
            line[end - SIGNATURE_DIGITS..end].copy_from_slice(self.previous.as_bytes());
            self.is_at_trailers = size == 0;
            let line_end = self.held.split_to(if size == 0 { 0 } else { 2 });
            [&line[..], &data, &line_end].into_iter().for_each(|part| signed.extend_from_slice(part));
        }
        if self.is_at_trailers && self.held.len() > TRAILER_BYTES { Err(malformed()) } else { Ok(signed) }
    }

    /// The lengths of the next chunk's first line and of its data, once all of it is held.
    fn next_chunk(&self) -> io::Result<Option<(usize, usize)>> {
        let start = &self.held[..self.held.len().min(LINE_BYTES)];
        let Some(end) = memchr::memmem::find(start, b"\r\n") else {
            return if start.len() == LINE_BYTES { Err(malformed()) } else { Ok(None) };
        };
        let parts = str::from_utf8(&start[..end]).ok().and_then(|line| line.split_once(";chunk-signature="));
        let size = parts.filter(|(_, signature)| signature.len() == SIGNATURE_DIGITS);
        let size = size.and_then(|(size, _)| usize::from_str_radix(size, 16).ok()).ok_or_else(malformed)?;
        if size > CHUNK_BYTES {
            return Err(io::Error::other(Refusal::new(
                format!("a signed chunk may have {} MiB", CHUNK_BYTES >> 20),
                "have the client send smaller ones",
            )));
        }
        Ok((self.held.len() >= end + 2 + size + if size == 0 { 0 } else { 2 }).then_some((end + 2, size)))
    }

    /// Returns what follows the last chunk, with the trailers signed.
    pub fn finish(self) -> io::Result<Vec<u8>> {
        let end = str::from_utf8(&self.held).ok().filter(|_| self.is_at_trailers).ok_or_else(malformed)?;
        let (mut trailers, mut old) = (Headers::new(), None);
        for (name, value) in end.lines().filter_map(|line| line.split_once(':')) {
            match name.eq_ignore_ascii_case(TRAILER_SIGNATURE) {
                true => old = Some(value.trim()).filter(|old| old.len() == SIGNATURE_DIGITS),
                false => {
                    _ = trailers.try_append(name.to_owned(), value.to_owned()).map_err(|_| malformed())?
                }
            }
        }
        let Some(old) = old else { return Ok(end.into()) };
        let new = sign_trailer(&trailers, &self.previous, &self.parameters()?).map_err(io::Error::other)?;
        Ok(end.replace(old, new.signature()).into())
    }

    fn signature_of(&self, data: &Bytes) -> io::Result<String> {
        Ok(sign_chunk(data, &self.previous, &self.parameters()?).map_err(io::Error::other)?.into_parts().1)
    }

    fn parameters(&self) -> io::Result<SigningParams<'_, ()>> {
        let parameters =
            SigningParams::builder().identity(&self.identity).region(&self.region).name(&self.service);
        parameters.time(self.time).settings(()).build().map_err(io::Error::other)
    }
}

fn malformed() -> io::Error {
    io::Error::other(Refusal::new("the upload's signed chunks are malformed", "upload with an SDK of AWS"))
}

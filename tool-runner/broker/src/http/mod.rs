//! Serves an inspected HTTP connection. Each request is checked, given its credential, forwarded and recorded.

mod credentials;
mod push;
mod reply;
mod request;
mod upstream;
mod websocket;

use std::error::Error;
use std::io;
use std::sync::Arc;

use habitat_api::network::TrafficKind;
use habitat_protocol::mutex::lock;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};

use self::credentials::Added;
use self::upstream::Upstream;
use crate::Broker;
use crate::dial::Dialled;
use crate::host_policy::Route;
use crate::traffic_log::{Record, Refusal};
use crate::upload::{Body, Upload};

const STREAMS_PER_CONNECTION: u32 = 100;
/// The buffer for one request, in each direction.
const BUFFER_BYTES: usize = 128 << 10;
const WRITE_BUFFER_BYTES: usize = 128 << 10;

pub enum Security {
    /// Holds the connection to the server, if one is already open.
    Plain(Option<Dialled>),
    Tls {
        is_http2: bool,
    },
}

struct Session {
    broker: Arc<Broker>,
    route: Arc<Route>,
    is_tls: bool,
    /// The server may know a brokered value.
    has_secrets: bool,
    upstream: Upstream,
}

pub async fn serve(
    broker: &Arc<Broker>,
    route: Route,
    mut client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    security: Security,
) -> Result<(), Refusal> {
    let (is_tls, is_http2) = match security {
        Security::Plain(_) => (false, false),
        Security::Tls { is_http2 } => (true, is_http2),
    };
    let route = Arc::new(route);
    let (has_secrets, upstream) =
        (broker.credentials.has_any_for(&route.target), Upstream::new(broker, &route, security));
    let session = Arc::new(Session { broker: broker.clone(), route, is_tls, has_secrets, upstream });
    // An upgraded connection goes on in a task of its own, and must keep counting as open.
    let (still_open, mut closed) = tokio::sync::mpsc::channel::<()>(1);
    let service = service_fn(move |request| session.clone().answer(request, still_open.clone()));
    let served = match is_http2 {
        true => {
            let mut settings = http2::Builder::new(broker.tasks.clone());
            settings
                .max_concurrent_streams(STREAMS_PER_CONNECTION)
                .max_send_buf_size(BUFFER_BYTES)
                .auto_date_header(false);
            // Hyper flushes after each frame. This buffer combines many frames into one write.
            let (near, mut far) = tokio::io::duplex(WRITE_BUFFER_BYTES);
            let carry = async move {
                copy_bidirectional_with_sizes(&mut client, &mut far, 32 << 10, WRITE_BUFFER_BYTES).await
            };
            tokio::join!(settings.serve_connection(TokioIo::new(near), service), carry).0
        }
        false => {
            let mut settings = http1::Builder::new();
            // Allow a half-close for clients such as `nc`. With TLS it means that the client has gone, and the server
            // should learn that at once.
            settings.half_close(!is_tls).max_buf_size(BUFFER_BYTES);
            settings.preserve_header_case(true).title_case_headers(true).auto_date_header(false);
            settings.serve_connection(TokioIo::new(client), service).with_upgrades().await
        }
    };
    closed.recv().await;
    match served {
        Err(error) if error.is_parse() => Err(Refusal::new(
            format!("requests to this host are read, and this one is not plain HTTP: {error}"),
            "percent-encode `\"`, `<` and `>` in a URL; another protocol needs a port other than 80, with no brokered item and no method or path rule",
        )),
        _ => Ok(()),
    }
}

impl Session {
    /// Handles one request. An error closes the connection, as a failing server would.
    async fn answer(
        self: Arc<Self>,
        mut request: Request<Incoming>,
        still_open: tokio::sync::mpsc::Sender<()>,
    ) -> io::Result<Response<Body>> {
        let (traffic_log, target) = (&self.broker.traffic_log, &self.route.target);
        if let Some(was_used) = lock(&self.broker.terminated).get_mut(target) {
            *was_used = true;
        }
        let upgrade = websocket::is_asked_for(&request).then(|| hyper::upgrade::on(&mut request));
        let permits = if self.has_secrets && upgrade.is_some() {
            &self.broker.websockets
        } else {
            &self.broker.requests
        };
        let permit = permits.clone().acquire_owned().await.map_err(io::Error::other)?;
        let (mut head, body) = request.into_parts();
        let (path, mut body) = (head.uri.path().to_owned(), Upload::new(body, &self.broker));
        let added = match request::check(&head, &self.route) {
            Ok(()) => self.add_credentials(&mut head, &mut body).await?,
            Err(refusal) => Err(refusal),
        };
        let record = traffic_log.open_with(TrafficKind::Request, target, |traffic| {
            (traffic.method, traffic.path) = (Some(head.method.to_string()), Some(path.clone()));
            traffic.items = added.as_ref().map(Added::items).unwrap_or_default();
        });
        let record = Arc::new(record.await.holding(permit));
        body.count_in(&record);
        let added = match added {
            Ok(added) => added,
            Err(refusal) => return Ok(self.refuse(&record, StatusCode::FORBIDDEN, &refusal)),
        };
        request::prepare_for_server(&mut head, &self, upgrade.is_some())?;
        if let Err(refusal) = self.check_push(&head, &path, &mut body).await? {
            return Ok(self.refuse(&record, StatusCode::FORBIDDEN, &refusal));
        }
        let body = match added.signed() {
            Some(signed) => signed.sign_again(&mut head, body)?,
            None => body.boxed_unsync(),
        };
        let request = Request::from_parts(head, body);
        let mut response = match self.upstream.send(request).await {
            Ok(response) => response,
            Err(error) => {
                if let Some(refusal) = refusal_in(&error) {
                    return Ok(self.refuse(&record, StatusCode::BAD_GATEWAY, refusal));
                }
                let cause = error.source().map_or(error.to_string(), ToString::to_string);
                record
                    .update(|traffic| traffic.refused = Some(format!("the server gave no answer: {cause}")));
                return Err(io::Error::other(error));
            }
        };
        record.update(|traffic| traffic.status = Some(response.status().as_u16()));
        added.explain(response.status()).inspect(|denial| traffic_log.deny(&target.to_string(), denial));
        let masks = self.broker.credentials.masks_for(target);
        if let Some(client) = upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            let carry =
                websocket::carry(client, hyper::upgrade::on(&mut response), masks.clone(), record.clone());
            self.broker.tasks.spawn(async move { (carry.await, still_open) });
        }
        match reply::forwarded(response, &self, masks, added, record.clone()).await? {
            Ok(response) => Ok(response),
            Err(refusal) => Ok(self.refuse(&record, StatusCode::BAD_GATEWAY, &refusal)),
        }
    }

    fn refuse(&self, record: &Record, status: StatusCode, refusal: &Refusal) -> Response<Body> {
        self.broker.traffic_log.refuse(record, refusal);
        record.update(|traffic| traffic.status = Some(status.as_u16()));
        let text = format!("anima: {}: {}; fix: {}\n", self.route.target, refusal.reason, refusal.fix);
        let mut response = Response::new(whole(self.broker.traffic_log.masks.mask_text(&text)));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        response
    }
}

fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// Dialling fails with a refusal, and so does a body that cannot be signed.
fn refusal_in<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Refusal> {
    std::iter::successors(Some(error), |error| (*error).source()).find_map(|error| {
        error.downcast_ref().or_else(|| error.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref())
    })
}

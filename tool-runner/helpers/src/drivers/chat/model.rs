//! A client for OpenAI's chat completions API, which most model servers offer.

use std::io;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, bail};
use futures_util::StreamExt;
use habitat_api::WorkerFailure;
use habitat_api::secret::Secret;
use habitat_protocol::call::{HEADER, URL};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue, RETRY_AFTER, USER_AGENT};
use hyper::{Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use sse_stream::SseStream;
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};

use super::reply::Reply;
use crate::agent_event::{AgentEvent, WorkerError};
use crate::drivers::tunnel;

const RETRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
/// A model that runs on the owner's own processor may take minutes to read a long prompt.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const STREAM_BYTES: usize = 64 << 20;
const BODY_BYTES: usize = 4 << 20;

pub struct Model {
    host: String,
    path: String,
    authorization: Option<HeaderValue>,
}

/// Why one request has failed.
struct Failure {
    error: anyhow::Error,
    is_transient: bool,
    retry_after: Option<Duration>,
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { error: error.into(), is_transient: true, retry_after: None }
    }
}

impl Model {
    pub fn at(variables: &[(String, Secret)]) -> anyhow::Result<Self> {
        let value =
            |wanted: &str| variables.iter().find(|(name, _)| name == wanted).map(|(_, it)| it.expose());
        let url = value(URL).and_then(|url| Uri::try_from(url).ok());
        let url = url.context("`llm.base_url` is no address; percent-encode any space in it")?;
        let authorization = value(&format!("{HEADER}authorization")).map(HeaderValue::from_bytes).transpose();
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        tunnel::open(&url)?;
        Ok(Self {
            host: url.authority().map(ToString::to_string).unwrap_or_default(),
            path: format!("{}/chat/completions{query}", url.path().trim_end_matches('/')),
            authorization: authorization.context("no header can carry `llm.api_key`")?,
        })
    }

    /// Sends the request, with retries. The reply's text is streamed to the job's log.
    pub async fn ask(&self, request: &Value) -> anyhow::Result<Reply> {
        let (body, mut retries) = (Bytes::from(request.to_string()), 0);
        loop {
            let mut reply = Reply::default();
            let Err(Failure { error, is_transient, retry_after }) =
                self.try_once(body.clone(), &mut reply).await
            else {
                return Ok(reply);
            };
            let pause = retry_after.unwrap_or(FIRST_PAUSE * 2u32.pow(retries));
            if !is_transient || retries == RETRIES || pause > LONGEST_PAUSE {
                return Err(error);
            }
            AgentEvent::Notice(format!("trying again in {:.1} s after: {error:#}", pause.as_secs_f64()))
                .emit()?;
            sleep(pause).await;
            retries += 1;
        }
    }

    async fn try_once(&self, body: Bytes, reply: &mut Reply) -> Result<(), Failure> {
        let sent = with_idle_timeout(self.send(body)).await?;
        let response =
            sent.with_context(|| format!("{} does not answer; check `llm.base_url`", self.host))?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        let kind = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
        if kind.starts_with(b"text/event-stream") {
            return Ok(self.read_stream(response.into_body(), reply).await?);
        }
        let whole = habitat_api::json::parse(&read_whole(response).await?).unwrap_or_default();
        if !whole["choices"][0].is_object() && whole["error"].is_null() {
            let error = anyhow!("what {} answers is no chat completion; check `llm.base_url`", self.host);
            return Err(Failure { is_transient: false, ..error.into() });
        }
        Ok(self.take(&whole, reply)?)
    }

    fn take(&self, chunk: &Value, reply: &mut Reply) -> anyhow::Result<()> {
        if !chunk["error"].is_null() {
            bail!("the model's server has failed: {:.1000}", self.without_key(&error_message(chunk)));
        }
        Ok(AgentEvent::Piece(reply.add(chunk)?).emit()?)
    }

    /// Removes the API key. One that is written in the settings, and not in the vault, has no mask.
    fn without_key(&self, text: &str) -> String {
        let key = self.authorization.as_ref().and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
        key.filter(|key| !key.is_empty()).map_or_else(|| text.to_owned(), |key| text.replace(key, "***"))
    }

    async fn send(&self, body: Bytes) -> anyhow::Result<Response<Incoming>> {
        let stream = UnixStream::connect(tunnel::SOCKET.replacen('@', "\0", 1)).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let mut request = Request::post(&self.path)
            .header(HOST, &self.host)
            .header(USER_AGENT, format!("habitat/{}", habitat_protocol::VERSION))
            .header(CONTENT_TYPE, "application/json")
            .body(Full::new(body))?;
        request.headers_mut().extend(self.authorization.clone().map(|value| (AUTHORIZATION, value)));
        Ok(sender.send_request(request).await?)
    }

    async fn refusal(&self, response: Response<Incoming>) -> Failure {
        let status = response.status();
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let retry_after = retry_after.and_then(|text| read_retry_after(text, SystemTime::now()));
        let body = read_whole(response).await.unwrap_or_default();
        let said = habitat_api::json::parse(&body)
            .map_or_else(|_| String::from_utf8_lossy(&body).into_owned(), |body| error_message(&body));
        let said = format!("{} answers {status}: {}", self.host, self.without_key(said.trim()));
        let error = match status {
            StatusCode::UNAUTHORIZED => WorkerError::error(
                WorkerFailure::LoggedOut,
                format!(
                    "check `llm.api_key`, and that a brokered item names this host and goes over https; {said}"
                ),
            ),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::PAYMENT_REQUIRED => {
                let wait = retry_after.map(|wait| format!("it asks to wait {} s; ", wait.as_secs()));
                WorkerError::error(WorkerFailure::Quota, format!("{}{said}", wait.unwrap_or_default()))
            }
            StatusCode::NOT_FOUND => {
                anyhow!("check `llm.model`, and `llm.base_url`, which often ends in /v1; {said}")
            }
            _ => anyhow!(said),
        };
        Failure { error, is_transient: matches!(status.as_u16(), 408 | 429 | 500 | 502..), retry_after }
    }

    async fn read_stream(&self, body: Incoming, reply: &mut Reply) -> anyhow::Result<()> {
        let mut events = pin!(SseStream::new(Limited::new(body, STREAM_BYTES).map_err(io::Error::other)));
        while let Some(event) = with_idle_timeout(events.next()).await? {
            let data = event.map_err(|error| anyhow!("the model's reply broke off: {error}"))?.data;
            match data.as_deref().map(str::trim) {
                None | Some("") => {}
                Some("[DONE]") => return Ok(()),
                Some(chunk) => {
                    let chunk = habitat_api::json::parse(chunk.as_bytes())
                        .context("the model's server sends what is not JSON")?;
                    self.take(&chunk, reply)?;
                }
            }
        }
        if reply.finish.is_none() {
            bail!("the model's reply broke off");
        }
        Ok(())
    }
}

/// Finds the message in a server's error body.
fn error_message(body: &Value) -> String {
    let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail"];
    places
        .iter()
        .find_map(|place| body.pointer(place)?.as_str())
        .map_or_else(|| body.to_string(), str::to_owned)
}

async fn read_whole(response: Response<Incoming>) -> anyhow::Result<Bytes> {
    let whole = with_idle_timeout(Limited::new(response.into_body(), BODY_BYTES).collect()).await?;
    Ok(whole.map_err(|error| anyhow!("the model's reply broke off: {error}"))?.to_bytes())
}

async fn with_idle_timeout<T>(work: impl Future<Output = T>) -> anyhow::Result<T> {
    timeout(IDLE_TIMEOUT, work).await.ok().context("the model's server has been silent for ten minutes")
}

/// `Retry-After` is a number of seconds, or a date.
fn read_retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(httpdate::parse_http_date(text.trim()).ok()?.duration_since(now).unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
        for (text, seconds) in [
            ("7", Some(7)),
            ("Thu, 01 Jan 1970 00:01:30 GMT", Some(30)),
            ("Thu, 01 Jan 1970 00:00:30 GMT", Some(0)),
            ("-1", None),
            ("1e400", None),
            ("soon", None),
        ] {
            assert_eq!(read_retry_after(text, now), seconds.map(Duration::from_secs), "{text}");
        }
    }
}

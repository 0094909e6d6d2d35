//! Builds success and failure responses.

use axum::body::to_bytes;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use habitat_api::{Code, Fault};
use schemars::JsonSchema;
use serde::Serialize;

const JSON: &str = "application/json";
const PLAIN_FAILURE_BYTES: usize = 4096;

/// The body of every response that is not a success.
#[derive(Serialize, JsonSchema)]
pub struct Failure {
    error: Cause,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Cause {
    /// Stable, for programs.
    code: &'static str,
    /// The cause and, where there is one, the fix.
    message: String,
    /// True if the service stopped after it had begun the request. Check what happened before you repeat it.
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome_unknown: Option<bool>,
    /// With `outcome_unknown`: the audit record of the call that had started.
    #[serde(skip_serializing_if = "Option::is_none")]
    call_id: Option<i64>,
}

pub fn success(value: &impl Serialize) -> Result<Response, Fault> {
    // A path that is not UTF-8 has no JSON form.
    let body = serde_json::to_vec(value)
        .map_err(|error| Code::Unavailable.because(format!("the answer cannot be given as JSON: {error}")))?;
    Ok(([(CONTENT_TYPE, JSON)], body).into_response())
}

pub fn failure(Fault { code, message, retry_after_seconds, unanswered, .. }: Fault) -> Response {
    let status = StatusCode::from_u16(code.http_status()).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
    let (outcome_unknown, call_id) = (unanswered.map(|_| true), unanswered.and_then(|begun| begun.call_id));
    let body = serde_json::to_vec(&Failure {
        error: Cause { code: code.into(), message, outcome_unknown, call_id },
    });
    let mut response = (status, [(CONTENT_TYPE, JSON)], body.unwrap_or_default()).into_response();
    match status {
        StatusCode::UNAUTHORIZED => {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            response.headers_mut().insert(RETRY_AFTER, retry_after_seconds.unwrap_or(1).into());
        }
        _ => {}
    }
    response
}

/// Converts a plain-text error to the API's JSON error. The status is kept, because MCP clients act on it.
pub async fn with_json_error(response: Response) -> Response {
    let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|media_type| media_type == JSON);
    if response.status().is_success() || is_json {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let code = match head.status {
        StatusCode::NOT_FOUND => Code::NotFound,
        StatusCode::METHOD_NOT_ALLOWED => Code::MethodNotAllowed,
        status if status.is_server_error() => Code::Unavailable,
        _ => Code::InvalidRequest,
    };
    let text = to_bytes(body, PLAIN_FAILURE_BYTES).await.unwrap_or("this is not an MCP request".into());
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
    Response::from_parts(head, failure(code.because(String::from_utf8_lossy(&text))).into_body())
}

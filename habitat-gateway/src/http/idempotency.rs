//! The `Idempotency-Key` header, with which a client repeats a request whose reply it has lost.

use axum::http::HeaderName;
use habitat_api::{Code, Fault};

use super::admission;
use super::exchange::Exchange;

/// Takes the key from the header or the body. If both have one, they must agree.
pub async fn idempotency_key(
    exchange: &mut Exchange,
    in_body: Option<String>,
) -> Result<Option<String>, Fault> {
    let name = HeaderName::from_static("idempotency-key");
    if !exchange.head.headers.contains_key(&name) {
        return Ok(in_body);
    }
    let key = admission::only(&exchange.head.headers, name).map(str::to_owned);
    if key.is_none() || in_body.is_some() && in_body != key {
        return Err(exchange
            .refuse(Code::InvalidRequest.because("give one idempotency key, in ASCII"))
            .await);
    }
    Ok(key)
}

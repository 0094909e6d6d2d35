//! ACME's HTTP-01 challenge. Its port is open to anyone, so it serves nothing else.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;

use super::Certificates;

pub fn router(certificates: Arc<Certificates>) -> Router {
    Router::new().route("/.well-known/acme-challenge/{token}", get(answer)).with_state(certificates)
}

async fn answer(
    State(certificates): State<Arc<Certificates>>,
    Path(token): Path<String>,
) -> Result<String, StatusCode> {
    certificates.0.borrow().challenges.get(&token).cloned().ok_or(StatusCode::NOT_FOUND)
}

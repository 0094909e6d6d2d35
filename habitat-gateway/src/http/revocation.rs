//! Ends a streaming response when its token is revoked or expires.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use habitat_api::Code;
use habitat_api::secret::Secret;
use habitat_protocol::client::Client;
use http_body_util::BodyExt;
use tokio::time::sleep;

use crate::connections::Connection;

const RECHECK: Duration = Duration::from_secs(2);

pub fn end_with_token(
    response: Response,
    warden: Client,
    bearer: Secret,
    connection: Arc<Connection>,
) -> Response {
    // Only the response body holds this reference, so a later response on the same connection is not affected.
    let streaming = Arc::new(connection);
    let watched = Arc::downgrade(&streaming);
    tokio::spawn(async move {
        while watched.strong_count() > 0 {
            sleep(RECHECK).await;
            if warden.check(bearer.clone(), None).await.is_err_and(|fault| fault.code == Code::Unauthorized) {
                return watched.upgrade().iter().for_each(|connection| connection.hang_up());
            }
        }
    });
    response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _kept = &streaming;
            frame
        }))
    })
}

//! The HTTP API. A request passes `admission`, then its route's token check in `exchange`, then the warden.

mod admission;
mod console;
mod decode;
mod events;
mod exchange;
mod idempotency;
mod jobs;
mod new_items;
mod openapi;
mod probes;
mod respond;
mod reveal;
mod revocation;
mod route;
mod routes;
mod throttle;
mod tools;
mod vault;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::from_fn_with_state;
use axum::response::Response;
use axum::routing::any;
use axum::{Extension, Router};
use habitat_api::{Code, Fault, Scope};
use habitat_protocol::boot::HttpSettings;
use habitat_protocol::client::Client;
use habitat_protocol::listen::BoundAddresses;

use self::admission::Admission;
use self::exchange::{Exchange, Needs};
use self::route::Route;
use self::throttle::Throttle;
use crate::mcp::Sessions;
use crate::tls::Certificates;

pub fn router(
    warden: Client,
    settings: HttpSettings,
    bound_addresses: BoundAddresses,
    certificates: Arc<Certificates>,
    connections_per_token: usize,
) -> Router {
    let sessions = Arc::new(Sessions::new(warden.clone()));
    let router = routes::all().into_iter().fold(Router::new(), |router, route| {
        let route = Arc::new(route);
        router.route(&route.path(), any(move |State(warden), request| rpc(route, warden, request)))
    });
    router
        .route("/mcp", any(move |State(warden), request| mcp(sessions, warden, request)))
        .merge(crate::web::router())
        .fallback(unknown)
        .layer(from_fn_with_state(Arc::new(Admission::new(settings, bound_addresses)), admission::admit))
        .layer(Extension(certificates))
        .layer(Extension(Arc::new(Throttle::new(connections_per_token))))
        .with_state(warden)
}

async fn rpc(route: Arc<Route>, warden: Client, request: Request) -> Response {
    let exchange = Exchange::new(warden, route.needs, request);
    if !exchange.uses(route.verbs) {
        return exchange.refuse_verb(route.verbs).await;
    }
    (route.answer)(exchange).await.unwrap_or_else(respond::failure)
}

async fn mcp(sessions: Arc<Sessions>, warden: Client, request: Request) -> Response {
    const VERBS: &[&str] = &["GET", "POST", "DELETE"];
    let exchange = Exchange::new(warden.clone(), Needs::Scope(Scope::Tools), request);
    if !exchange.uses(VERBS) {
        return exchange.refuse_verb(VERBS).await;
    }
    let answer = async {
        let (connection, is_stream) = (exchange.attached()?, exchange.uses(&["GET"]));
        let (bearer, request) = exchange.into_authorized_request().await?;
        let mut response = respond::with_json_error(sessions.handle(bearer.clone(), request).await?).await;
        if is_stream && response.status().is_success() {
            response = revocation::end_with_token(response, warden, bearer, connection);
        }
        Ok::<_, Fault>(response)
    };
    answer.await.unwrap_or_else(respond::failure)
}

async fn unknown(State(warden): State<Client>, request: Request) -> Response {
    let fault = Code::NotFound.because("there is no such route; /rpc/v1/openapi.json lists them");
    respond::failure(Exchange::new(warden, Needs::Token, request).refuse(fault).await)
}

//! The console's files and the extension's, as `npm run build` has left them.

use axum::Router;
use axum::http::header::{
    CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderName, REFERRER_POLICY, X_FRAME_OPTIONS,
};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

/// Nothing from elsewhere, nothing inline, no text turned into markup, and no frame around it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
const HTML: &str = "text/html; charset=utf-8";
const PAGE: &str = include_str!("../web/dist/index.html");

const CONSOLE: [(&str, &str, &str); 6] = [
    ("/web/", HTML, PAGE),
    ("/vault", HTML, PAGE),
    ("/web/app.js", "text/javascript; charset=utf-8", include_str!("../web/dist/app.js")),
    ("/web/app.css", "text/css; charset=utf-8", include_str!("../web/dist/app.css")),
    ("/web/icon.svg", "image/svg+xml", include_str!("../web/dist/icon.svg")),
    ("/web/licences.txt", "text/plain; charset=utf-8", include_str!("../web/dist/licences.txt")),
];

/// By name, for `anima console --extension`.
pub const EXTENSION: [(&str, &str); 6] = [
    ("manifest.json", include_str!("../extension/dist/manifest.json")),
    ("worker.js", include_str!("../extension/dist/worker.js")),
    ("popup.html", include_str!("../extension/dist/popup.html")),
    ("popup.js", include_str!("../extension/dist/popup.js")),
    ("popup.css", include_str!("../extension/dist/popup.css")),
    ("licences.txt", include_str!("../extension/dist/licences.txt")),
];

pub(crate) fn router<State: Clone + Send + Sync + 'static>() -> Router<State> {
    let to_the_console = get(|| async { Redirect::temporary("/web/") });
    let router = Router::new().route("/", to_the_console.clone()).route("/web", to_the_console);
    CONSOLE.into_iter().fold(router, |router, (path, media_type, content)| {
        router.route(path, get(move || async move { file(media_type, content) }))
    })
}

fn file(media_type: &'static str, content: &'static str) -> Response {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_FRAME_OPTIONS, "DENY"),
        (REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    (headers, content).into_response()
}

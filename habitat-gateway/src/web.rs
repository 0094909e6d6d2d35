//! Embeds and serves the files of the console and the extension, which `npm run build` makes.

use axum::Router;
use axum::http::header::{
    CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderName, REFERRER_POLICY, X_FRAME_OPTIONS,
};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

/// Forbids other origins, inline code, `eval`, HTML built from strings, and framing. Only WebAssembly may be compiled.
const POLICY: &str = "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const HTML: &str = "text/html; charset=utf-8";
const PAGE: &[u8] = include_bytes!("../web/dist/index.html");
/// A static, so that the console and the extension share one copy in the binary.
static WASM: &[u8] = include_bytes!("../web/dist/vault.wasm");

static CONSOLE: [(&str, &str, &[u8]); 7] = [
    ("/web/", HTML, PAGE),
    ("/vault", HTML, PAGE),
    ("/web/app.js", "text/javascript; charset=utf-8", include_bytes!("../web/dist/app.js")),
    ("/web/app.css", "text/css; charset=utf-8", include_bytes!("../web/dist/app.css")),
    ("/web/vault.wasm", "application/wasm", WASM),
    ("/web/icon.svg", "image/svg+xml", include_bytes!("../web/dist/icon.svg")),
    ("/web/licences.txt", "text/plain; charset=utf-8", include_bytes!("../web/dist/licences.txt")),
];

/// The name and content of each file that `anima console --extension` writes.
pub static EXTENSION: [(&str, &[u8]); 7] = [
    ("manifest.json", include_bytes!("../extension/dist/manifest.json")),
    ("worker.js", include_bytes!("../extension/dist/worker.js")),
    ("vault.wasm", WASM),
    ("popup.html", include_bytes!("../extension/dist/popup.html")),
    ("popup.js", include_bytes!("../extension/dist/popup.js")),
    ("popup.css", include_bytes!("../extension/dist/popup.css")),
    ("licences.txt", include_bytes!("../extension/dist/licences.txt")),
];

pub(crate) fn router<State: Clone + Send + Sync + 'static>() -> Router<State> {
    let to_the_console = get(|| async { Redirect::temporary("/web/") });
    let router = Router::new().route("/", to_the_console.clone()).route("/web", to_the_console);
    CONSOLE.into_iter().fold(router, |router, (path, media_type, content)| {
        router.route(path, get(move || async move { file(media_type, content) }))
    })
}

fn file(media_type: &'static str, content: &'static [u8]) -> Response {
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

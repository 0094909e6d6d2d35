//! Checks a request against the rules, and rewrites it for the server.

use std::io;

use habitat_api::network::{Endpoint, FOR_DOWNLOADS, HTTP_PORT, HTTPS_PORT};
use hyper::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, COOKIE, EXPECT, HOST, HeaderName, HeaderValue,
    PROXY_AUTHORIZATION, SEC_WEBSOCKET_EXTENSIONS, TE, TRANSFER_ENCODING, UPGRADE,
};
use hyper::http::request::Parts;
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Method, Uri, Version};

use super::Session;
use crate::host_policy::Route;
use crate::requests;
use crate::traffic_log::Refusal;

/// These headers make many servers act on a different method or path.
const OVERRIDES: [&str; 5] =
    ["x-http-method", "x-http-method-override", "x-method-override", "x-original-url", "x-rewrite-url"];

pub fn check(request: &Parts, route: &Route) -> Result<(), Refusal> {
    let (headers, target) = (&request.headers, &route.target);
    let hosts = headers.get_all(HOST).iter().map(|host| host.to_str().unwrap_or_default());
    let mut named = hosts.chain(request.uri.authority().map(|authority| authority.as_str()));
    if request.method == Method::CONNECT
        || !named.all(|host| Endpoint::parse(host, target.port).as_ref() == Ok(target))
    {
        return Err(Refusal::new(
            "the request names another host than the one that was connected to",
            "connect to a host by its own name, and not as a proxy",
        ));
    }
    let (method, path) = (request.method.as_str(), request.uri.path());
    // CGI-style servers treat `_` in a header's name as `-`.
    let is_overridden = route.is_narrowed()
        && headers.keys().any(|name| OVERRIDES.contains(&&*name.as_str().replace('_', "-")));
    if is_overridden || !route.rules.iter().any(|rule| requests::allows(rule, method, path)) {
        let what = if is_overridden {
            "a header that overrides the method or the path".to_owned()
        } else {
            format!("{method} {path}")
        };
        let fix = match route.rules.iter().all(|rule| rule.source == FOR_DOWNLOADS) {
            true => format!("it is open only for downloads; the owner can run `{}`", target.allow_command()),
            false => "the owner can widen its `methods` or `paths` under `network.allow` in profiles.yaml"
                .to_owned(),
        };
        return Err(Refusal::new(format!("{what} is not allowed at this host"), fix));
    }
    Ok(())
}

pub fn prepare_for_server(head: &mut Parts, session: &Session, is_websocket: bool) -> io::Result<()> {
    let (scheme, port) = if session.is_tls { ("https", HTTPS_PORT) } else { ("http", HTTP_PORT) };
    let path = head.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
    let uri =
        Uri::builder().scheme(scheme).authority(session.route.target.authority(port)).path_and_query(path);
    head.uri = uri.build().map_err(io::Error::other)?;

    let headers = &mut head.headers;
    let is_chunked = headers.contains_key(TRANSFER_ENCODING);
    let wants_trailers = listed(headers, TE).any(|coding| coding == "trailers");
    drop_hop_by_hop(headers);
    // Hyper sends `100 Continue` itself when the body is first read.
    headers.remove(EXPECT);
    let mut set = |name, value| headers.insert(name, HeaderValue::from_static(value));
    if wants_trailers {
        set(TE, "trailers");
    }
    if is_websocket {
        set(CONNECTION, "Upgrade");
        set(UPGRADE, "websocket");
    }
    if is_chunked {
        set(TRANSFER_ENCODING, "chunked");
        headers.remove(CONTENT_LENGTH);
    }
    if head.version == Version::HTTP_2 {
        // The request may be forwarded as HTTP/1.1, which takes `Host` from the URI and needs all cookies in one
        // header.
        headers.remove(HOST);
        let cookies =
            Vec::from_iter(headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes)).join(&b"; "[..]);
        if let Some(mut cookies) =
            HeaderValue::from_bytes(&cookies).ok().filter(|cookies| !cookies.is_empty())
        {
            cookies.set_sensitive(true);
            headers.insert(COOKIE, cookies);
        }
    }
    head.version = Version::HTTP_11;
    if session.has_secrets {
        // The reply must come in a form that can be masked.
        let takes_gzip = listed(headers, ACCEPT_ENCODING).any(|coding| coding.starts_with("gzip"));
        headers
            .insert(ACCEPT_ENCODING, HeaderValue::from_static(if takes_gzip { "gzip" } else { "identity" }));
        headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    }
    Ok(())
}

/// The entries of a header that is a list, in lower case.
pub fn listed(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = String> + use<> {
    let values = headers
        .get_all(name)
        .iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase());
    let entries =
        values.flat_map(|value| Vec::from_iter(value.split(',').map(|entry| entry.trim().to_owned())));
    Vec::from_iter(entries.filter(|entry| !entry.is_empty())).into_iter()
}

/// Removes the headers that apply to one connection only.
pub fn drop_hop_by_hop(headers: &mut HeaderMap) {
    for name in listed(headers, CONNECTION).chain(["keep-alive", "proxy-connection"].map(String::from)) {
        headers.remove(name);
    }
    for name in [CONNECTION, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE] {
        headers.remove(name);
    }
}

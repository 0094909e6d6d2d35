//! The checks that need no token, in their order: Host, Origin, CORS preflight, a token in the query.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode, Version};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use habitat_api::{Code, Fault};
use habitat_protocol::boot::HttpSettings;
use habitat_protocol::listen::{BoundAddresses, ListenerKind};

use super::respond;
use crate::connections::Connection;

pub const TOKEN_PREFIX: &str = "fa_at_";
const TOKEN_KEYS: &[&str] = &["token", "access_token", "auth_token", "api_key", "authorization", "bearer"];

pub struct Admission {
    settings: HttpSettings,
    bound_addresses: BoundAddresses,
}

pub async fn admit(State(admission): State<Arc<Admission>>, request: Request, next: Next) -> Response {
    let verdict = admission
        .host(&request)
        .and_then(|(host, listener_kind)| admission.origin(&request, &host, listener_kind));
    let mut response = match verdict {
        Err(fault) => respond::failure(fault),
        Ok(None) => proceed(request, next).await,
        Ok(Some(origin)) => {
            let mut response =
                if is_preflight(&request) { preflight(&request) } else { proceed(request, next).await };
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            set(&mut response, header::ACCESS_CONTROL_EXPOSE_HEADERS, "Mcp-Session-Id, Retry-After");
            response
        }
    };
    set(&mut response, header::VARY, "Origin");
    set(&mut response, header::CACHE_CONTROL, "no-store");
    set(&mut response, header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    response
}

async fn proceed(request: Request, next: Next) -> Response {
    if request.uri().query().is_some_and(holds_token) {
        return respond::failure(Code::TokenInQuery.because(
            "a token in the URL ends up in logs and histories; send `Authorization: Bearer TOKEN` instead",
        ));
    }
    next.run(request).await
}

impl Admission {
    pub fn new(settings: HttpSettings, bound_addresses: BoundAddresses) -> Self {
        Self { settings, bound_addresses }
    }

    /// Checks the Host header. This stops DNS rebinding, since the attacking page still sends its own name.
    fn host(&self, request: &Request) -> Result<(Authority, ListenerKind), Fault> {
        let connection = request.extensions().get::<Arc<Connection>>();
        only(request.headers(), header::HOST)
            .and_then(authority)
            .filter(|host| request.uri().authority().is_none_or(|target| target == host))
            .zip(connection)
            .filter(|(host, connection)| self.answers_to(host, connection.listener_kind, connection.dialled))
            .map(|(host, connection)| (host, connection.listener_kind))
            .ok_or_else(|| {
                Code::InvalidHost.because(
                    "the Host header does not name this service; add it to http.allowed_hosts in config.yaml",
                )
            })
    }

    fn answers_to(&self, host: &Authority, listener_kind: ListenerKind, dialled: IpAddr) -> bool {
        let is_listed = |allowed: &String| {
            allowed.eq_ignore_ascii_case(host.host()) || allowed.eq_ignore_ascii_case(host.as_str())
        };
        let is_bound = |address| self.bound_addresses.0.iter().any(|(_, bound)| bound.ip() == address);
        let is_own = is_loopback(host)
            || address_of(host).is_some_and(|address| address == dialled || is_bound(address));
        // Our own address is not accepted on the proxy listener. A proxy that rewrote Host to it would disable
        // this check.
        (is_own && listener_kind != ListenerKind::Proxy) || self.settings.allowed_hosts.iter().any(is_listed)
    }

    /// The origin of a browser's request. Other clients send none.
    fn origin(
        &self,
        request: &Request,
        host: &Authority,
        listener_kind: ListenerKind,
    ) -> Result<Option<HeaderValue>, Fault> {
        let Some(origin) = request.headers().get(header::ORIGIN) else { return Ok(None) };
        if only(request.headers(), header::ORIGIN)
            .is_some_and(|origin| self.trusts(origin, host, listener_kind))
        {
            return Ok(Some(origin.clone()));
        }
        Err(Code::InvalidOrigin
            .because("pages from this origin may not call; add it to http.cors_origins in config.yaml"))
    }

    fn trusts(&self, origin: &str, host: &Authority, listener_kind: ListenerKind) -> bool {
        let is_this_port = |port| {
            self.bound_addresses
                .0
                .iter()
                .any(|(other, bound)| *other == listener_kind && bound.port() == port)
        };
        let is_own = |page: Authority| {
            page == *host
                || (listener_kind != ListenerKind::Proxy
                    && is_loopback(&page)
                    && page.port_u16().is_some_and(is_this_port))
        };
        // A page loaded without TLS can be altered by anyone on the network path.
        let unencrypted = origin.strip_prefix("http://").filter(|_| listener_kind != ListenerKind::Tls);
        let page = unencrypted.or_else(|| origin.strip_prefix("https://"));
        page.and_then(authority).is_some_and(is_own)
            || self.settings.cors_origins.iter().any(|allowed| allowed.eq_ignore_ascii_case(origin))
    }
}

/// Whether the client is on this machine. A proxy that wrongly uses the plain listener is detected by its Host,
/// its forwarding headers, or HTTP/1.0, which is nginx's default.
pub fn is_local(head: &Parts) -> bool {
    let is_relayed = |name: &HeaderName| {
        ["forwarded", "via", "x-real-ip"].contains(&name.as_str())
            || name.as_str().starts_with("x-forwarded-")
    };
    head.extensions.get::<Arc<Connection>>().is_some_and(|connection| connection.is_plain_loopback())
        && head.version != Version::HTTP_10
        && only(&head.headers, header::HOST).and_then(authority).is_some_and(|host| is_loopback(&host))
        && !head.headers.keys().any(is_relayed)
}

/// A header's text, if it was sent exactly once.
pub fn only(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

/// `host` or `host:port`, and nothing else that a URL allows there.
fn authority(text: &str) -> Option<Authority> {
    let parsed: Authority = text.parse().ok()?;
    let port = text.strip_prefix(parsed.host())?;
    (port.is_empty() || port.strip_prefix(':')?.parse::<u16>().is_ok()).then_some(parsed)
}

fn address_of(host: &Authority) -> Option<IpAddr> {
    host.host().trim_matches(['[', ']']).parse().ok()
}

fn is_loopback(host: &Authority) -> bool {
    host.host().eq_ignore_ascii_case("localhost")
        || address_of(host).is_some_and(|address| address.is_loopback())
}

fn is_preflight(request: &Request) -> bool {
    request.method() == Method::OPTIONS
        && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

fn preflight(request: &Request) -> Response {
    let mut response = StatusCode::NO_CONTENT.into_response();
    set(&mut response, header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE");
    set(&mut response, header::ACCESS_CONTROL_MAX_AGE, "600");
    if let Some(wanted) = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
    }
    response
}

fn holds_token(query: &str) -> bool {
    form_urlencoded::parse(query.as_bytes()).any(|(key, value)| {
        TOKEN_KEYS.iter().any(|known| known.eq_ignore_ascii_case(&key))
            || key.contains(TOKEN_PREFIX)
            || value.contains(TOKEN_PREFIX)
    })
}

fn set(response: &mut Response, name: HeaderName, value: &'static str) {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admission() -> Admission {
        let settings = HttpSettings {
            allowed_hosts: vec!["desk.example.test".into(), "proxy.example.test:8443".into()],
            cors_origins: vec!["https://app.example.test".into()],
        };
        let bound_addresses = [
            (ListenerKind::Plain, "0.0.0.0:2658"),
            (ListenerKind::Tls, "0.0.0.0:2659"),
            (ListenerKind::Proxy, "127.0.0.1:2660"),
        ];
        Admission::new(
            settings,
            BoundAddresses(
                bound_addresses
                    .map(|(listener_kind, address)| (listener_kind, address.parse().unwrap()))
                    .into(),
            ),
        )
    }

    #[test]
    fn a_host_is_loopback_the_dialled_address_or_listed() {
        let answers = |host| {
            authority(host)
                .is_some_and(|host| admission().answers_to(&host, ListenerKind::Plain, [192, 0, 2, 7].into()))
        };
        for (allowed, refused) in [
            ("LocalHost:9", "localhost.example.test"),
            ("127.0.0.1", "127.0.0.1.example.test"),
            ("[::1]:2658", "[::2]:2658"),
            ("192.0.2.7:2658", "192.0.2.8:2658"),
            ("desk.example.test:1", "other.desk.example.test"),
            ("proxy.example.test:8443", "proxy.example.test"),
            ("localhost", "user@localhost"),
            ("localhost:80", "localhost:80@localhost"),
            ("localhost:65535", "localhost:port"),
            ("0.0.0.0:2658", ""),
        ] {
            assert!(answers(allowed), "{allowed}");
            assert!(!answers(refused), "{refused}");
        }
    }

    #[test]
    fn an_origin_is_the_services_own_or_listed() {
        let trusts = |origin| {
            admission().trusts(origin, &Authority::from_static("desk.example.test"), ListenerKind::Plain)
        };
        for (allowed, refused) in [
            ("https://desk.example.test", "https://desk.example.test:3000"),
            ("http://localhost:2658", "http://localhost:3000"),
            ("https://app.example.test", "http://app.example.test"),
            ("http://127.0.0.1:2658", "null"),
        ] {
            assert!(trusts(allowed), "{allowed}");
            assert!(!trusts(refused), "{refused}");
        }
    }

    #[test]
    fn a_token_is_found_under_any_key_and_escaping() {
        for query in ["Token=x", "a=1&access_token=", "x=fa%5Fat%5Fabc", "fa_at_abc"] {
            assert!(holds_token(query), "{query}");
        }
        assert!(!holds_token("profile=token&limit=5"));
    }

    #[test]
    fn the_other_ports_trust_fewer_origins() {
        let host = Authority::from_static("desk.example.test");
        for (listener_kind, allowed, refused) in [
            (ListenerKind::Tls, "https://desk.example.test", "http://desk.example.test"),
            (ListenerKind::Tls, "https://localhost:2659", "https://localhost:2658"),
            (ListenerKind::Proxy, "https://desk.example.test", "http://localhost:2660"),
            (ListenerKind::Proxy, "https://app.example.test", "http://localhost:2658"),
        ] {
            assert!(admission().trusts(allowed, &host, listener_kind), "{allowed}");
            assert!(!admission().trusts(refused, &host, listener_kind), "{refused}");
        }
    }

    #[test]
    fn only_a_connection_within_loopback_to_the_plain_port_is_local() {
        for (listener_kind, dialled, peer, expected) in [
            (ListenerKind::Plain, "127.0.0.1", "127.0.0.1", true),
            (ListenerKind::Plain, "::1", "::1", true),
            (ListenerKind::Plain, "::ffff:127.0.0.1", "::ffff:127.0.0.1", true),
            (ListenerKind::Plain, "192.0.2.1", "127.0.0.1", false),
            (ListenerKind::Plain, "127.0.0.1", "192.0.2.1", false),
            (ListenerKind::Proxy, "127.0.0.1", "127.0.0.1", false),
            (ListenerKind::Tls, "127.0.0.1", "127.0.0.1", false),
        ] {
            let connection = Connection::new(listener_kind, dialled.parse().unwrap(), peer.parse().unwrap());
            let request = Request::builder().header("host", "localhost").extension(Arc::new(connection));
            assert_eq!(is_local(&request.body(()).unwrap().into_parts().0), expected);
        }
    }
}

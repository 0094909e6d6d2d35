//! Connects through the service's outbound proxy, if it has one. The proxy then resolves the name.

use std::fmt::Display;

use habitat_api::network::{Endpoint, HTTP_PORT, Proxies};
use habitat_api::secret::Secret;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_socks::tcp::Socks5Stream;

use super::{Dialer, Dialled, TIMEOUT};
use crate::host_policy::Route;
use crate::traffic_log::Refusal;

const SOCKS_PORT: u16 = 1080;

pub fn matcher(proxies: &Proxies) -> Matcher {
    let text = |url: &Secret| String::from_utf8_lossy(url.expose()).into_owned();
    let builder = Matcher::builder().all(text(&proxies.all)).http(text(&proxies.http));
    builder.https(text(&proxies.https)).no(proxies.exceptions.as_str()).build()
}

impl Dialer {
    pub(super) fn proxy_for(&self, route: &Route) -> Option<Intercept> {
        self.intercept(&route.target).filter(|_| route.connect().is_none())
    }

    /// The port of the proxy that a rule's hosts go through. `None` if they bypass it.
    pub(super) fn proxy_port(&self, rule: &Endpoint) -> Option<u16> {
        let any = Endpoint { host: rule.host.replace('*', "any"), port: rule.port };
        Some(endpoint_of(&self.intercept(&any)?).ok()?.port)
    }

    /// The proxy to send plain HTTP requests to, because proxies commonly refuse a tunnel to port 80.
    pub fn forwarding_proxy(&self, route: &Route) -> Option<Intercept> {
        self.proxy_for(route)
            .filter(|proxy| route.target.port == HTTP_PORT && proxy.uri().scheme_str() == Some("http"))
    }

    pub async fn dial_proxy(&self, proxy: &Intercept) -> Result<TcpStream, Refusal> {
        self.dial_as_named(&endpoint_of(proxy)?).await.map_err(|_| failed("it cannot be reached"))
    }

    pub(super) async fn dial_through(
        &self,
        proxy: &Intercept,
        target: &Endpoint,
    ) -> Result<Dialled, Refusal> {
        let stream = self.dial_proxy(proxy).await?;
        let open = async {
            match proxy.uri().scheme_str() {
                Some("http") => tunnel(stream, proxy, target).await,
                _ => socks(stream, proxy, target).await,
            }
        };
        timeout(TIMEOUT * 2, open).await.map_err(failed)?
    }

    fn intercept(&self, target: &Endpoint) -> Option<Intercept> {
        let scheme = if target.port == HTTP_PORT { "http" } else { "https" };
        self.proxies.intercept(&format!("{scheme}://{}/", target.authority(0)).parse::<Uri>().ok()?)
    }
}

fn endpoint_of(proxy: &Intercept) -> Result<Endpoint, Refusal> {
    let port = match proxy.uri().scheme_str() {
        Some("http") => HTTP_PORT,
        Some("socks5" | "socks5h") => SOCKS_PORT,
        _ => return Err(failed("only http:// and socks5:// proxies can be used")),
    };
    Endpoint::parse(proxy.uri().authority().map_or("", |authority| authority.as_str()), port).map_err(failed)
}

async fn tunnel(stream: TcpStream, proxy: &Intercept, target: &Endpoint) -> Result<Dialled, Refusal> {
    let authority = target.authority(0);
    let mut request =
        Request::connect(&authority).header(HOST, &authority).body(Empty::<Bytes>::new()).map_err(failed)?;
    request.headers_mut().extend(proxy.basic_auth().map(|password| (PROXY_AUTHORIZATION, password.clone())));
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(failed)?;
    let upgrade = async move {
        let response = sender.send_request(request).await.map_err(failed)?;
        match response.status() {
            status if status.is_success() => hyper::upgrade::on(response).await.map_err(failed),
            status => Err(failed(format_args!("it answered {}", status.as_u16()))),
        }
    };
    let (upgraded, ()) =
        tokio::try_join!(upgrade, async { connection.with_upgrades().await.map_err(failed) })?;
    let parts = upgraded.downcast::<TokioIo<TcpStream>>().map_err(|_| failed("its tunnel is unusable"))?;
    Ok(Dialled { stream: parts.io.into_inner(), early: parts.read_buf })
}

async fn socks(stream: TcpStream, proxy: &Intercept, target: &Endpoint) -> Result<Dialled, Refusal> {
    let target = (target.host.as_str(), target.port);
    let opened = match proxy.raw_auth() {
        Some((user, password)) => {
            Socks5Stream::connect_with_password_and_socket(stream, target, user, password).await
        }
        None => Socks5Stream::connect_with_socket(stream, target).await,
    };
    Ok(Dialled { stream: opened.map_err(failed)?.into_inner(), early: Bytes::new() })
}

fn failed(problem: impl Display) -> Refusal {
    Refusal::new(
        format!("the service's proxy did not connect to it: {problem}"),
        "the owner can correct HTTPS_PROXY or NO_PROXY, and run `anima service restart`",
    )
}

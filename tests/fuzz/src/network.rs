//! What a command may tell the broker, and the rules that it is held to.

use std::net::Ipv4Addr;

use habitat_api::network::{Endpoint, HTTPS_PORT, HostRule, canonical_name};
use habitat_broker::dns::Query;
use habitat_broker::requests::allows;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

/// A host has one spelling, and the URL standard takes it for an address exactly if the rules do.
pub fn hosts(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let allowed = Endpoint::to_allow(text, HTTPS_PORT).ok();
    assert!(!allowed.as_ref().is_some_and(Endpoint::is_loopback));
    for endpoint in allowed.into_iter().chain(Endpoint::parse(text, HTTPS_PORT)) {
        assert_eq!(Endpoint::parse(&endpoint.to_string(), HTTPS_PORT).as_ref(), Ok(&endpoint));
        match Host::parse(&endpoint.authority(endpoint.port)) {
            Ok(Host::Domain(name)) => assert!(name == endpoint.host && endpoint.address().is_none()),
            Ok(Host::Ipv4(address)) => assert_eq!(endpoint.address(), Some(address.into())),
            Ok(Host::Ipv6(address)) => assert_eq!(endpoint.address(), Some(address.into())),
            Err(_) => assert!(endpoint.address().is_none()),
        }
    }
}

/// A path that is allowed stays beneath its rule, for a server that decodes it up to twice and then tidies it.
pub fn paths(input: &[u8]) {
    const FOLDER: &str = "/repos/acme/";
    let Ok(text) = str::from_utf8(input) else { return };
    let rule = |pattern: &str| HostRule {
        paths: Some(vec![pattern.to_owned()]),
        ..HostRule::whole(Endpoint { host: "a.test".to_owned(), port: HTTPS_PORT }, "")
    };
    if let Some((pattern, path)) = text.split_once('\n') {
        assert!(!allows(&rule(pattern), "GET", path) || allows(&rule("*"), "GET", path));
    }
    let mut path = format!("{FOLDER}{text}");
    if allows(&rule(&format!("{FOLDER}*")), "GET", &path) {
        for _ in 0..3 {
            let tidied = Url::parse(&format!("https://a.test{path}")).unwrap();
            assert!(tidied.path().starts_with(FOLDER), "{tidied}");
            path = percent_decode_str(&path).decode_utf8_lossy().into_owned();
        }
    }
}

/// A reply has its query's id, is no query itself, and is at most one record longer.
pub fn names(input: &[u8]) {
    const RECORD_BYTES: usize = 16;
    let Some(query) = Query::read(input) else { return };
    let name = canonical_name(&query.name());
    assert_eq!(name.as_deref().and_then(canonical_name), name);
    let spelled_out = query.name().len();
    if let Some(reply) = query.reply(name.map(|_| Ipv4Addr::LOCALHOST)) {
        assert_eq!(reply[..2], input[..2]);
        assert!(Query::read(&reply).is_none());
        assert!(reply.len() <= input.len() + spelled_out + RECORD_BYTES);
    }
}

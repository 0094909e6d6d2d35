//! The hosts that are offered for a login.

use habitat_api::item::{Item, ItemType};
use habitat_importers::suggested_hosts;

fn offered(item_type: ItemType, addresses: &[&str]) -> Vec<String> {
    let uris = addresses.iter().map(|address| address.to_string()).collect();
    let hosts = suggested_hosts(&Item { item_type, uris, ..Item::default() });
    hosts.into_iter().map(String::from).collect()
}

#[test]
fn only_a_logins_https_hosts_are_offered() {
    let good = [
        "HTTPS://A.test/x",
        "https://a.test:443",
        "https://b.test:8443",
        "https://c.test\\@d.test",
        "https://ü.test",
    ];
    assert_eq!(offered(ItemType::Login, &good), ["a.test", "b.test:8443", "c.test", "xn--tda.test"]);
    assert!(offered(ItemType::Card, &good).is_empty());
    let others = ["a.test", "http://a.test", "androidapp://test.app", "https://*.a.test", "https://a.test:0"];
    let loopbacks =
        ["https://localhost", "https://a.localhost.", "https://127.1", "https://[::1]", "https://0.0.0.0"];
    assert!(offered(ItemType::Login, &[others, loopbacks].concat()).is_empty());
}

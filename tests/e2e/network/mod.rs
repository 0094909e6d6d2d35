//! The network broker, against servers in a network namespace of each test's own.

mod audit;
mod aws;
mod clients;
mod conversations;
mod databases;
mod fixture;
mod git;
mod names;
mod placeholders;
mod places;
mod ports;
mod proxies;
mod pushes;
mod recognized;
mod replies;
mod residue;
mod rules;
mod scripts;
mod ssh;
mod streams;
mod tls;

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_tests::network::Network;
use serde_json::Value;

/// The newest call's network entries of one kind.
fn audited(network: &Network, kind: &str) -> Vec<Value> {
    let call = network.last_call();
    call["network"].as_array().unwrap().iter().filter(|entry| entry["kind"] == kind).cloned().collect()
}

/// Each line is what the shell function `status` prints for a 502 or a closed connection.
#[track_caller]
fn assert_upstream_failed(statuses: &str) {
    assert!(
        !statuses.is_empty() && statuses.lines().all(|status| ["502", "000"].contains(&status)),
        "{statuses}"
    );
}

fn basic(login: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

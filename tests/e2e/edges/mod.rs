//! Tests each fixed limit at its value and one beyond, with every process of the service capped at 256 MiB.

mod calls;
mod files;
mod hosted;
mod jobs;
mod network;
mod rates;
mod requests;
mod settings;
mod vault;

use habitat_tests::network::Network;
use habitat_tests::{Http, Owner};

/// Commands inherit it, so the peers in a jail are in Python, which needs less than Node.
const CAP: &str = "ulimit -d 262144";

/// An owner whose service has the memory cap. Dropping it fails the test if a process ran out of memory.
struct Capped(Owner, Http);

impl Capped {
    fn new() -> Self {
        let owner = Owner::new();
        start_capped(&owner);
        let http = owner.http(&[]);
        Self(owner, http)
    }
}

impl Drop for Capped {
    fn drop(&mut self) {
        assert_none_ran_out(&self.0);
    }
}

/// The same on a network of its own, for the command line alone.
struct CappedNetwork(Network);

impl CappedNetwork {
    fn new() -> Self {
        let network = Network::new();
        start_capped(&network);
        Self(network)
    }
}

impl Drop for CappedNetwork {
    fn drop(&mut self) {
        assert_none_ran_out(&self.0);
    }
}

fn start_capped(owner: &Owner) {
    owner.shell(&format!("{CAP}; anima service start --port 0")).ok();
}

fn assert_none_ran_out(owner: &Owner) {
    let log = owner.log();
    assert!(std::thread::panicking() || !log.contains("SIGABRT") && !log.contains("allocation"), "{log}");
}

fn padded(start: &str, bytes: usize) -> String {
    start.to_owned() + &"x".repeat(bytes - start.len())
}

//! Completes a call's network, and refuses one that cannot be given.

use habitat_api::limits::PORTS_PER_CALL;
use habitat_api::network::Network;
use habitat_api::{Fault, JailKind};
use habitat_protocol::call::Task;

use crate::faults::blocked;
use crate::machine::Machine;
use crate::secrets::Secrets;

pub fn complete(
    network: &mut Network,
    task: &Task,
    secrets: &mut Secrets,
    machine: &Machine,
) -> Result<(), Fault> {
    let refuse = |problem: &str| Err(blocked(problem));
    let is_reduced = machine.jail == Some(JailKind::Reduced);
    if is_reduced && secrets.roles.iter().any(|role| role.brokered.is_some()) {
        return refuse(
            "a brokered item needs the full jail, and this machine gives only the reduced one; see `anima doctor`",
        );
    }
    if is_reduced || !matches!(task, Task::Command { .. }) {
        *network = Network::default();
        return Ok(());
    }
    network.rules.append(&mut secrets.rules);
    network.host_ports.sort_unstable();
    network.host_ports.dedup();
    network.host_sockets.sort();
    network.host_sockets.dedup();
    network.publish.sort_by_key(|published| (published.host, published.jail));
    network.publish.dedup();
    let addresses = network.rules.iter().filter(|rule| rule.endpoint.address().is_some()).count();
    for (count, what) in [
        (network.host_ports.len(), "host ports"),
        (network.host_sockets.len(), "host sockets"),
        (network.publish.len(), "published ports"),
        (addresses, "rules that name an IP address"),
    ] {
        if count > PORTS_PER_CALL {
            return refuse(&format!("a call may have {PORTS_PER_CALL} {what}, and this one has {count}"));
        }
    }
    match network.publish.iter().find(|published| network.host_ports.contains(&published.jail)) {
        Some(both) => {
            refuse(&format!("the jail's port {} cannot be both a host port and published", both.jail))
        }
        None => Ok(()),
    }
}

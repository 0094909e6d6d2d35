//! The certifier: a short-lived process that hands the gateway its certificate, and renews it when due. It can
//! open only `tls/`. Its only network sockets are those that a dialer has connected to the ACME server.

mod acme;
mod folder;
mod local;
mod transport;

use std::os::fd::{AsFd, OwnedFd};
use std::time::SystemTime;

use habitat_api::secret::Secret;
use habitat_protocol::channel::Channel;
use habitat_protocol::confine::syscalls::{Argument, Rule, call, call_with};
use habitat_protocol::confine::{self, Reach};
use habitat_protocol::listen::CertifierBoot;
use habitat_protocol::message::{FromCertifier, FromChild};
use habitat_protocol::role::Role;
use habitat_protocol::startup;

use self::folder::Folder;
use super::identity::Identity;

const SYSCALLS: &[Rule] = &[
    call(libc::SYS_openat, "read and write keys, in the one folder that Landlock leaves"),
    call(libc::SYS_fsync, "put a key on the disk before it is used"),
    call(libc::SYS_renameat2, "give a whole file its name"),
    call(libc::SYS_renameat, "the same, as libc may spell it"),
    call(libc::SYS_writev, "send TLS records to the ACME server"),
    call_with(
        libc::SYS_sendto,
        &[Argument::Masked(3, libc::MSG_FASTOPEN as u64, 0)],
        "the same, but not with the flag that connects",
    ),
];

/// The outcome goes to the gateway, which logs it and decides when to ask again.
pub fn certify(supervisor: &Channel<FromChild>, boot: CertifierBoot, gateway: OwnedFd) -> anyhow::Result<()> {
    let gateway = Channel::new(gateway, Role::Certifier, Role::Gateway);
    let outcome = match work(supervisor, boot, &gateway) {
        Ok(()) => FromCertifier::Done,
        Err(error) => FromCertifier::Failed(format!("{:.2000}", format!("{error:#}"))),
    };
    let _the_next_gateway_asks_again = gateway.send(outcome, &[]);
    Ok(())
}

fn work(
    supervisor: &Channel<FromChild>,
    boot: CertifierBoot,
    gateway: &Channel<FromCertifier>,
) -> anyhow::Result<()> {
    let supervisor =
        Channel::new(supervisor.as_fd().try_clone_to_owned()?, Role::Certifier, Role::Supervisor);
    let (runtime, folder) = (startup::runtime()?, Folder(boot.home.tls()));
    let names = match &boot.acme {
        Some(acme) => acme.domains.clone(),
        None => local::names(boot.address, &boot.allowed_hosts)?,
    };
    confine::role(Some(&folder.0), Reach::Nothing)?.limit_syscalls(&[SYSCALLS])?;
    let Some(acme) = &boot.acme else {
        let (identity, authority) = local::identity(&folder, &names)?;
        return Ok(gateway.send(FromCertifier::Certificate { identity, authority: Some(authority) }, &[])?);
    };
    let hand_over = |identity| gateway.send(FromCertifier::Certificate { identity, authority: None }, &[]);
    let file = acme::file_name(&[&acme.directory], "pem");
    // Keep serving the stored certificate until the new one arrives, even if it is due or lacks a new name.
    if let Some(stored) = folder.read(&file)?.filter(|stored| Identity::parse(stored, stored).is_ok()) {
        let lasts = is_good_for(&stored, &names);
        hand_over(stored)?;
        if lasts {
            return Ok(());
        }
    }
    let identity = runtime.block_on(acme::order(acme, &folder, supervisor, gateway))?;
    folder.write(&file, identity.expose())?;
    Ok(hand_over(identity)?)
}

fn is_good_for(pem: &Secret, names: &[String]) -> bool {
    Identity::parse(pem, pem)
        .is_ok_and(|identity| identity.covers(names) && SystemTime::now() < identity.due())
}

/// Joins the chain and the key into one file, so that they are replaced together.
fn bundle(chain: &str, key: &rcgen::KeyPair) -> Secret {
    Secret::new([chain.trim_end(), &key.serialize_pem()].join("\n"))
}

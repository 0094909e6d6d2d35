//! What the jail's pid 1 sets up for the broker, which is outside the jail and opens no file.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What the jail needs to know of its call's brokered items. None of it is secret.
#[derive(Default, Serialize, Deserialize)]
pub struct BrokerSetup {
    /// The certificate of the call's authority, in PEM, if TLS is ended for any host.
    pub authority: Option<String>,
    /// The hash of the key in that authority's certificates for hosts.
    pub server_key_hash: Option<String>,
    /// Each is a section with any subsection, a key and a value.
    pub git_settings: Vec<(String, String, String)>,
    pub has_ssh_agent: bool,
    /// The public half of its first ssh key.
    pub ssh_signing_key: Option<String>,
    pub has_openpgp_key: bool,
}

/// Says what the descriptor in the same place is.
#[derive(Serialize, Deserialize)]
pub enum DescriptorKind {
    /// The jail's name server. The addresses after its own, in its /16, are the call's to hand out.
    NameServer {
        address: Ipv4Addr,
        /// The machine's name, which in the jail means its loopback.
        own_name: String,
    },
    /// A raw socket that gets the jail's answer to each connection to a closed port of those addresses.
    ClosedPorts,
    /// The owner's `~/.ssh/known_hosts`.
    KnownHosts,
    /// A second channel to pid 1, for `SocketRequest::OpenSocket`.
    Sockets,
    /// Listens at an allowed address, or on the loopback for a host port.
    Listener(SocketAddr),
    /// Listens at the path of a host's socket. That socket itself comes next.
    SocketListener(PathBuf),
    HostSocket,
    SshAgent,
    ResolverSettings,
    HostsFile,
    Roots,
    /// The channel to the call's driver.
    Driver,
    /// Listens for an agent program's requests. It goes on to the warden.
    AgentSocket,
}

/// A TCP socket in the jail's network.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum SocketAction {
    Listen(SocketAddr),
    Connect(SocketAddr),
}

/// An OpenPGP key is kept in OpenSSH's format. Its comment has this line, then the key's fingerprint, and then a line
/// for each other fingerprint and user id by which gpg would choose it.
pub const OPENPGP_COMMENT: &str = "OpenPGP signing key\n";
/// An extension of the ssh agent. It takes gpg's name for a key and the data, and answers with an armoured signature.
pub const OPENPGP_SIGN: &str = "openpgp-sign@habitat";

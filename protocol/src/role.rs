//! The kinds of process that talk to each other.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
pub enum Role {
    Supervisor,
    Gateway,
    Warden,
    Keeper,
    Runner,
    Jail,
    /// Follows one workspace, and keeps its checkpoints.
    Watcher,
    /// Keeps one workspace's secrets from its jails, and holds back their changes to files that run later.
    Guard,
    /// Inside a jail, between its runner and a program that takes requests.
    Driver,
    /// Connects to PostgreSQL for the warden, or to the ACME server for the certifier, and ends.
    Dialer,
    /// Gets the gateway a certificate, and ends.
    Certifier,
    /// Finds out what jails the system service's owner can have, and ends.
    JailProbe,
    Cli,
    /// A command that acts with a token, and has no other authority.
    Client,
    /// `anima` in an agent program's jail. It has the rights of that program's session.
    Agent,
    /// The owner's client that keeps the master key while the User library is unlocked.
    Holder,
    /// Whoever has connected and not yet shown a token.
    Stranger,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Supervisor => "supervisor",
            Self::Gateway => "gateway",
            Self::Warden => "warden",
            Self::Keeper => "vault-keeper",
            Self::Runner => "runner",
            Self::Jail => "jail",
            Self::Watcher => "watcher",
            Self::Guard => "guard",
            Self::Driver => "driver",
            Self::Dialer => "dialer",
            Self::Certifier => "certifier",
            Self::JailProbe => "jail-probe",
            Self::Cli => "cli",
            Self::Client => "client",
            Self::Agent => "agent",
            Self::Holder => "key-holder",
            Self::Stranger => "stranger",
        }
    }
}

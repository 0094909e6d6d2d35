//! Who may say what to whom. Any other message ends its connection.

use crate::message::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
pub enum Role {
    Supervisor,
    Gateway,
    Warden,
    Keeper,
    Runner,
    Jail,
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
            Self::Driver => "driver",
            Self::Dialer => "dialer",
            Self::Certifier => "certifier",
            Self::JailProbe => "jail-probe",
            Self::Cli => "cli",
            Self::Client => "client",
            Self::Holder => "key-holder",
            Self::Stranger => "stranger",
        }
    }
}

/// A kind of message, and the most descriptors that may come with it.
type Permit = (Kind, usize);

#[rustfmt::skip]
const PERMITS: &[(Role, Role, &[Permit])] = {
    use Kind::*;
    use Role::*;
    &[
        (Stranger,   Warden,     &[(Hello, 0)]),
        (Stranger,   Keeper,     &[(Hello, 0)]),
        (Stranger,   Holder,     &[(Hello, 0)]),

        (Cli,        Supervisor, &[(Boot, 0)]),
        (Supervisor, Cli,        &[(Ready, 0), (Failed, 0)]),
        (Supervisor, Gateway,    &[(Boot, 4), (Opened, 2), (Failed, 0)]),
        (Gateway,    Supervisor, &[(Ready, 0), (Failed, 0), (OpenCertificate, 0), (Certify, 0)]),
        (Supervisor, Keeper,     &[(Boot, 2)]),
        (Keeper,     Supervisor, &[(Ready, 0), (Failed, 0)]),
        (Supervisor, Runner,     &[(Boot, 3), (RunnerToken, 0)]),
        (Runner,     Supervisor, &[(Ready, 0), (Failed, 0), (Taken, 0)]),
        (Supervisor, Warden,     &[(Boot, 4), (Opened, 1), (Sightings, 0), (Values, 0), (Done, 0), (Failed, 0)]),
        (Warden,     Supervisor, &[(Ready, 0), (Failed, 0), (SpawnJoining, 2), (OpenSettings, 0), (DialDatabase, 0), (ReadVariables, 1), (Notify, 0), (ShowTree, 0)]),
        (Supervisor, Dialer,     &[(Boot, 0)]),
        (Dialer,     Warden,     &[(Opened, 1), (Failed, 0)]),
        (Supervisor, JailProbe,   &[(Boot, 0)]),
        (JailProbe,   Supervisor, &[(Probed, 0)]),

        (Supervisor, Certifier,  &[(Boot, 1), (Opened, 1), (Failed, 0)]),
        (Certifier,  Supervisor, &[(DialAcme, 0), (Failed, 0)]),
        (Dialer,     Certifier,  &[(Opened, 1), (Failed, 0)]),
        (Certifier,  Gateway,    &[(Certificate, 0), (Challenge, 0), (Done, 0), (Failed, 0)]),
        (Gateway,    Certifier,  &[(Done, 0)]),

        (Gateway,    Warden,     &[(Check, 0), (WithToken, 1), (Cancel, 0), (Ping, 0)]),
        (Warden,     Gateway,    &[(Welcome, 0), (Failed, 0), (Done, 0), (Progress, 0), (Answer, 0)]),
        (Cli,        Warden,     &[(AsOwner, 3), (AsAgent, 0), (Cancel, 0), (ClientControl, 0), (Ping, 0), (Introduce, 0), (AwaitTurn, 0)]),
        (Warden,     Cli,        &[(Welcome, 0), (Failed, 0), (Done, 0), (Progress, 0), (Answer, 0), (Shortfalls, 0), (Leaving, 0)]),
        (Client,     Warden,     &[(WithToken, 3), (Cancel, 0), (ClientControl, 0), (Ping, 0), (Introduce, 0), (AwaitTurn, 0)]),
        (Warden,     Client,     &[(Welcome, 0), (Failed, 0), (Done, 0), (Progress, 0), (Answer, 0), (Shortfalls, 0), (Leaving, 0)]),

        (Warden,     Keeper,     &[(Unlock, 0), (Seal, 1), (Deliver, 1), (Reveal, 1), (Rewrap, 1), (ShowPublicKey, 0), (Anchor, 0)]),
        (Keeper,     Warden,     &[(Welcome, 0), (Failed, 0), (Done, 0), (Unlocked, 0), (Sealed, 0), (Rewrapped, 0), (PublicKey, 0)]),

        (Cli,        Holder,     &[(Boot, 0), (Wrap, 0), (Unwrap, 0)]),
        (Holder,     Cli,        &[(Ready, 0), (Failed, 0), (Welcome, 0), (Wrapped, 0), (Unwrapped, 0)]),

        (Runner,     Warden,     &[(Waiting, 1), (Prepared, 2), (Output, 0), (Traffic, 0), (Worker, 0), (MayConnect, 0), (Answered, 0), (DriverRequest, 1), (Finished, 0)]),
        (Warden,     Runner,     &[(Welcome, 0), (Failed, 0), (Call, 3), (Go, 0), (CallControl, 0)]),
        (Runner,     Jail,       &[(Build, 3), (Launch, 0), (CallControl, 0), (OpenSocket, 0)]),
        (Jail,       Runner,     &[(Ready, 0), (Failed, 0), (Descriptors, 240), (Opened, 1), (Prepared, 3), (Finished, 0)]),
        (Runner,     Driver,     &[(CallControl, 0)]),
        (Driver,     Runner,     &[(Answered, 0), (DriverRequest, 1)]),
    ]
};

pub fn permitted(from: Role, to: Role, kind: Kind, descriptors: usize) -> bool {
    PERMITS
        .iter()
        .filter(|(sender, receiver, _)| (*sender, *receiver) == (from, to))
        .flat_map(|(_, _, permits)| *permits)
        .any(|(allowed, most)| *allowed == kind && descriptors <= *most)
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    fn senders(kind: Kind) -> Vec<Role> {
        Role::iter().filter(|from| Role::iter().any(|to| permitted(*from, to, kind, 0))).collect()
    }

    #[test]
    fn authority_has_one_source() {
        assert_eq!(senders(Kind::AsOwner), [Role::Cli]);
        assert_eq!(senders(Kind::AsAgent), [Role::Cli]);
        assert_eq!(senders(Kind::CallControl), [Role::Warden, Role::Runner]);
        for kind in [
            Kind::Unlock,
            Kind::Seal,
            Kind::Deliver,
            Kind::Reveal,
            Kind::Rewrap,
            Kind::Anchor,
            Kind::Call,
            Kind::Go,
        ] {
            assert_eq!(senders(kind), [Role::Warden]);
        }
    }

    #[test]
    fn a_stranger_may_only_greet() {
        for (to, kind) in Role::iter().flat_map(|to| Kind::iter().map(move |kind| (to, kind))) {
            let greets = kind == Kind::Hello && matches!(to, Role::Warden | Role::Keeper | Role::Holder);
            assert_eq!(permitted(Role::Stranger, to, kind, 0), greets);
            assert!(!permitted(Role::Stranger, to, kind, 1));
        }
    }

    #[test]
    fn every_message_has_a_sender() {
        assert_eq!(Kind::iter().find(|kind| senders(*kind).is_empty()), None);
    }
}

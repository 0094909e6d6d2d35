//! Which role may send which message, and with how many descriptors. Any other message ends its connection.

use habitat_api::limits::DESCRIPTORS_PER_CALL;

use crate::message::{
    FromCertifier, FromChild, FromClient, FromDriver, FromGuard, FromHolder, FromJail, FromKeeper,
    FromRunner, FromWatcher, GuardReply, GuardRequest, Handshake, Message, SocketReply, SocketRequest,
    ToCertifier, ToChild, ToClient, ToDriver, ToGuard, ToHolder, ToJail, ToKeeper, ToRunner, ToWatcher,
};
use crate::role::Role;

const STREAMS: usize = 3 + DESCRIPTORS_PER_CALL;

pub trait Permitted: Message {
    /// `None` if `from` may not send this to `to` at all. By default any message of the link may come, without
    /// descriptors.
    fn most_descriptors(&self, _from: Role, _to: Role) -> Option<usize> {
        Some(0)
    }
}

// Several roles share each of these links.

impl Permitted for Handshake {
    fn most_descriptors(&self, from: Role, _: Role) -> Option<usize> {
        (matches!(self, Self::Hello { .. }) == (from == Role::Stranger)).then_some(0)
    }
}

impl Permitted for FromClient {
    fn most_descriptors(&self, from: Role, _: Role) -> Option<usize> {
        use Role::{Agent, Cli, Client, Gateway};
        match (from, self) {
            (Gateway, Self::Check { .. }) => Some(0),
            (Gateway, Self::WithToken { .. }) => Some(1),
            (Client, Self::WithToken { .. }) | (Cli, Self::AsOwner { .. }) => Some(STREAMS),
            (Cli, Self::AsAgent { .. }) => Some(0),
            (Agent, Self::InSession(_)) => Some(3),
            (Gateway | Cli | Client | Agent, Self::Cancel | Self::Ping) => Some(0),
            (Cli | Client | Agent, Self::ClientControl(_) | Self::AwaitTurn) => Some(0),
            (Cli | Client, Self::Introduce { .. }) => Some(0),
            _ => None,
        }
    }
}

impl Permitted for FromChild {
    fn most_descriptors(&self, from: Role, _: Role) -> Option<usize> {
        use Role::{Certifier, Dialer, Gateway, Holder, JailProbe, Keeper, Runner, Supervisor, Warden};
        match (from, self) {
            (Supervisor | Gateway | Warden | Keeper | Runner | Holder, Self::Ready | Self::Failed(_)) => {
                Some(0)
            }
            (Gateway, Self::OpenCertificate | Self::Certify) => Some(0),
            (Runner, Self::Taken) => Some(0),
            (Warden, Self::SpawnJoining { .. }) => Some(2),
            (Warden, Self::ReadVariables(_)) => Some(1),
            (Warden, Self::OpenSettings(_) | Self::DialDatabase | Self::Notify | Self::ShowTree) => Some(0),
            (Warden, Self::SpawnWatcher { .. } | Self::SpawnGuard { .. }) => Some(0),
            (Certifier, Self::DialAcme | Self::Failed(_)) => Some(0),
            (Dialer, Self::Connected) => Some(1),
            (Dialer, Self::Failed(_)) => Some(0),
            (JailProbe, Self::Probed(_)) => Some(0),
            _ => None,
        }
    }
}

impl Permitted for ToChild {
    fn most_descriptors(&self, _: Role, to: Role) -> Option<usize> {
        use Role::{
            Certifier, Dialer, Gateway, Guard, Holder, JailProbe, Keeper, Runner, Supervisor, Warden, Watcher,
        };
        match (to, self) {
            (Gateway | Warden, Self::Boot(_)) => Some(4),
            (Runner, Self::Boot(_)) => Some(3),
            (Keeper, Self::Boot(_)) => Some(2),
            (Certifier, Self::Boot(_)) => Some(1),
            (Supervisor | Watcher | Guard | Dialer | JailProbe | Holder, Self::Boot(_)) => Some(0),
            (Runner, Self::RunnerToken(_)) => Some(0),
            (Gateway, Self::Opened) => Some(2),
            (Warden | Certifier, Self::Opened) => Some(1),
            (Gateway | Warden | Certifier, Self::Failed(_)) => Some(0),
            (Warden, Self::Done | Self::Values(_) | Self::Processes(_)) => Some(0),
            _ => None,
        }
    }
}

// These have one sender each, so only the descriptors need a limit.

impl Permitted for ToKeeper {
    fn most_descriptors(&self, _: Role, _: Role) -> Option<usize> {
        match self {
            Self::Seal(_) | Self::Deliver(_) | Self::Reveal(_) | Self::Rewrap(_) => Some(1),
            Self::Unlock { .. } | Self::ShowPublicKey | Self::Anchor(_) => Some(0),
        }
    }
}

impl Permitted for ToRunner {
    fn most_descriptors(&self, _: Role, _: Role) -> Option<usize> {
        Some(if matches!(self, Self::Call(_)) { STREAMS + 1 } else { 0 })
    }
}

impl Permitted for FromRunner {
    fn most_descriptors(&self, _: Role, _: Role) -> Option<usize> {
        match self {
            Self::Prepared(_) => Some(3),
            Self::Waiting { .. } | Self::DriverRequest(..) => Some(1),
            _ => Some(0),
        }
    }
}

impl Permitted for ToJail {
    fn most_descriptors(&self, _: Role, _: Role) -> Option<usize> {
        Some(if matches!(self, Self::Build { .. }) { STREAMS + 1 } else { 0 })
    }
}

impl Permitted for FromJail {
    fn most_descriptors(&self, _: Role, _: Role) -> Option<usize> {
        match self {
            Self::Planned(_) => Some(2),
            Self::Descriptors(_) => Some(240),
            Self::Mounted => Some(1),
            _ => Some(0),
        }
    }
}

impl Permitted for SocketReply {
    fn most_descriptors(&self, _: Role, _: Role) -> Option<usize> {
        Some(usize::from(matches!(self, Self::Opened)))
    }
}

impl Permitted for FromDriver {
    fn most_descriptors(&self, _: Role, _: Role) -> Option<usize> {
        Some(usize::from(matches!(self, Self::DriverRequest(..))))
    }
}

impl Permitted for ToGuard {
    fn most_descriptors(&self, _: Role, _: Role) -> Option<usize> {
        Some(usize::from(matches!(self, Self::Join { .. })))
    }
}

impl Permitted for FromCertifier {}
impl Permitted for FromGuard {}
impl Permitted for FromHolder {}
impl Permitted for FromKeeper {}
impl Permitted for FromWatcher {}
impl Permitted for GuardReply {}
impl Permitted for GuardRequest {}
impl Permitted for SocketRequest {}
impl Permitted for ToCertifier {}
impl Permitted for ToClient {}
impl Permitted for ToDriver {}
impl Permitted for ToHolder {}
impl Permitted for ToWatcher {}

#[cfg(test)]
mod tests {
    use habitat_api::secret::Secret;
    use habitat_api::{GetStatus, Method};
    use strum::IntoEnumIterator;

    use super::*;
    use crate::message::SettingsFile;

    fn senders(message: &impl Permitted) -> Vec<Role> {
        Role::iter()
            .filter(|from| Role::iter().any(|to| message.most_descriptors(*from, to).is_some()))
            .collect()
    }

    #[test]
    fn authority_has_one_source() {
        let request = || Box::new(GetStatus {}.into_request());
        assert_eq!(
            senders(&FromClient::AsOwner { context: Box::default(), request: request() }),
            [Role::Cli]
        );
        assert_eq!(
            senders(&FromClient::AsAgent { context: Box::default(), profile: None, request: request() }),
            [Role::Cli]
        );
        assert_eq!(senders(&FromClient::InSession(request())), [Role::Agent]);
        for message in [
            FromChild::OpenSettings(SettingsFile::Profiles),
            FromChild::ReadVariables(Vec::new()),
            FromChild::SpawnJoining { ticket: 0 },
            FromChild::SpawnWatcher { workspace: "/".into(), repository: None },
            FromChild::SpawnGuard { workspace: "/".into(), repository: None },
            FromChild::DialDatabase,
        ] {
            assert_eq!(senders(&message), [Role::Warden]);
        }
    }

    #[test]
    fn a_stranger_may_only_greet() {
        assert_eq!(senders(&Handshake::Hello { version: 0, token: Secret::default() }), [Role::Stranger]);
        for answer in [Handshake::Welcome, Handshake::Failed(String::new())] {
            assert!(!senders(&answer).contains(&Role::Stranger) && senders(&answer).contains(&Role::Warden));
        }
    }
}

//! A forbidden message ends its own connection, and nothing else.

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use habitat_api::limits::PACKET_BYTES;
use habitat_api::secret::Secret;
use habitat_api::{GetStatus, Method};
use habitat_protocol::call::{CallControl, ClientControl};
use habitat_protocol::codec::{self, Wait};
use habitat_protocol::home::Home;
use habitat_protocol::message::{
    FromChild, FromClient, FromKeeper, FromRunner, Handshake, Message, PROTOCOL_VERSION, Packet,
    SettingsFile, ToClient, ToKeeper, ToRunner,
};
use habitat_protocol::role::Role;
use habitat_tests::{Owner, assert_has, is_alive, wait_until};
use nix::sys::socket::{self, MsgFlags};

use super::support::fake_supervisor::{FakeSupervisor, Sample, samples};
use super::support::{OpenCall, at_rest, inspect, observable_owner, with_role};

/// Each socket's client, and what it may send with how many descriptors. Written out again here, so that a
/// wider table fails a test.
const EXPECTED: [(Role, &[(&str, usize)]); 5] = [
    (Role::Gateway, &[("Check", 0), ("WithToken", 1), ("Cancel", 0), ("Ping", 0)]),
    (
        Role::Cli,
        &[
            ("AsOwner", 19),
            ("AsAgent", 0),
            ("Cancel", 0),
            ("ClientControl", 0),
            ("Ping", 0),
            ("Introduce", 0),
            ("AwaitTurn", 0),
        ],
    ),
    (
        Role::Client,
        &[
            ("WithToken", 19),
            ("Cancel", 0),
            ("ClientControl", 0),
            ("Ping", 0),
            ("Introduce", 0),
            ("AwaitTurn", 0),
        ],
    ),
    (
        Role::Runner,
        &[
            ("Waiting", 1),
            ("Prepared", 3),
            ("Output", 0),
            ("Traffic", 0),
            ("Worker", 0),
            ("AskOwner", 0),
            ("Answered", 0),
            ("DriverRequest", 1),
            ("HeldBack", 0),
            ("Suspended", 0),
            ("Lingering", 0),
            ("Finished", 0),
        ],
    ),
    (
        Role::Warden,
        &[
            ("Unlock", 0),
            ("Seal", 1),
            ("Deliver", 1),
            ("Reveal", 1),
            ("Rewrap", 1),
            ("ShowPublicKey", 0),
            ("Anchor", 0),
        ],
    ),
];

/// Every message of the link that `client` has to its server.
fn messages_of(client: Role) -> Vec<Sample> {
    match client {
        Role::Runner => samples::<FromRunner>(),
        Role::Warden => samples::<ToKeeper>(),
        _ => samples::<FromClient>(),
    }
}

fn sample(client: Role, name: &str) -> Sample {
    messages_of(client).into_iter().find(|sample| sample.name == name).unwrap()
}

fn send(socket: &OwnedFd, message: impl Into<Sample>, descriptors: usize) {
    let null = File::open("/dev/null").unwrap();
    codec::send(socket, &message.into().packet, &vec![null.as_fd(); descriptors], Wait::Yes).unwrap();
}

/// `None` when the server has hung up.
fn receive<M: Message>(socket: &OwnedFd) -> Option<M> {
    match codec::receive::<Packet<M>>(socket, Wait::Yes) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => None,
        received => Some(received.expect("the server neither answered nor hung up").0.message),
    }
}

fn answer<M: Message>(
    socket: &OwnedFd,
    question: impl Into<Sample>,
    descriptors: usize,
) -> Option<&'static str> {
    send(socket, question, descriptors);
    receive::<M>(socket).map(|message| message.name())
}

fn hello(token: Secret) -> Handshake {
    Handshake::Hello { version: PROTOCOL_VERSION, token }
}

fn greeted(service: &FakeSupervisor, client: Role) -> OwnedFd {
    let socket = service.connect(client);
    assert_eq!(answer::<Handshake>(&socket, hello(service.token(client)), 0), Some("Welcome"));
    socket
}

/// Asserts that `offend` ends its connection with no answer, and that the log gives this reason.
#[track_caller]
fn assert_ends(service: &FakeSupervisor, socket: OwnedFd, reason: &str, offend: impl FnOnce(&OwnedFd)) {
    let logged_before = service.owner.log().len();
    offend(&socket);
    assert_eq!(receive::<Handshake>(&socket).map(|message| message.name()), None, "expected: {reason}");
    wait_until(reason, || service.owner.log()[logged_before..].contains(reason));
}

/// Runs `offend` for each socket, and then uses a connection to each that was open all the while.
fn on_each_socket(offend: impl Fn(&FakeSupervisor, Role, &[(&str, usize)])) {
    let mut service = FakeSupervisor::start();
    let [gateway, cli, client, runner, warden] = EXPECTED.map(|(client, _)| greeted(&service, client));
    send(&runner, FromRunner::Waiting { ticket: None }, 1);
    EXPECTED.iter().for_each(|(client, permits)| offend(&service, *client, permits));

    assert_eq!(answer::<ToClient>(&gateway, sample(Role::Gateway, "Check"), 0), Some("Answer"));
    assert_eq!(answer::<ToClient>(&client, sample(Role::Client, "WithToken"), 0), Some("Answer"));
    assert_eq!(answer::<FromKeeper>(&warden, sample(Role::Warden, "Deliver"), 1), Some("Failed"));
    let request = Box::new(GetStatus {}.into_request());
    send(&cli, FromClient::AsOwner { context: Box::default(), request }, 3);
    let Some(ToClient::Answer(Ok(reply))) = receive(&cli) else { panic!("the warden gave no status") };
    assert_eq!(GetStatus::from_reply(*reply).unwrap().ready_runners, 1);
    assert!(service.all_still_run());
}

#[test]
fn every_message_outside_the_permit_table_ends_only_its_connection() {
    on_each_socket(|service, client, permits| {
        let messages = messages_of(client);
        let (inline, id, unknown) = (0, 0, messages.len() as u8);
        assert_ends(service, greeted(service, client), "not a well-formed message", |socket| {
            socket::send(socket.as_raw_fd(), &[inline, id, unknown], MsgFlags::empty()).unwrap();
        });
        for message in messages
            .into_iter()
            .filter(|message| permits.iter().all(|(permitted, _)| *permitted != message.name))
        {
            let reason = format!("{} with 0 descriptors", message.name);
            assert_ends(service, greeted(service, client), &reason, |socket| send(socket, message, 0));
        }
    });
}

#[test]
fn a_tokens_client_can_send_a_signal_but_not_the_wardens_control_messages() {
    let owner = Owner::as_this_account();
    owner.serve();
    let answer_after = |message: Sample| {
        let socket =
            habitat_protocol::socket::connect(&Home::open(&owner.habitat).unwrap(), Role::Client).unwrap();
        assert_eq!(answer::<Handshake>(&socket, hello(Secret::default()), 0), Some("Welcome"));
        send(&socket, message, 0);
        let question = sample(Role::Client, "WithToken").packet;
        let _may_have_hung_up = codec::send(&socket, &question, &[], Wait::Yes);
        receive::<ToClient>(&socket).map(|message| message.name())
    };
    let host = "example.test".to_owned().try_into().unwrap();
    for order in [
        CallControl::Verdict(habitat_protocol::call::Attempt::Connect(host), Ok(())),
        CallControl::Pause(true),
    ] {
        assert_eq!(answer_after(ToRunner::CallControl(order).into()), None);
    }
    assert_eq!(
        answer_after(FromClient::ClientControl(ClientControl::Signal(libc::SIGINT)).into()),
        Some("Answer")
    );
}

#[test]
fn every_message_but_hello_ends_a_connection_that_has_shown_no_token() {
    on_each_socket(|service, client, _| {
        for message in samples::<Handshake>().into_iter().filter(|message| message.name != "Hello") {
            assert_ends(service, service.connect(client), "the stranger may not send", |socket| {
                send(socket, message, 0)
            });
        }
        // A link's first message has the number of `Hello`.
        for message in messages_of(client).into_iter().skip(1) {
            assert_ends(service, service.connect(client), "connection ended", |socket| {
                send(socket, message, 0)
            });
        }
    });
}

#[test]
fn too_many_descriptors_end_only_their_connection() {
    on_each_socket(|service, client, permits| {
        for (name, count) in permits.iter().flat_map(|(name, most)| [(*name, most + 1), (*name, 100)]) {
            let reason = format!("{name} with {count} descriptors");
            assert_ends(service, greeted(service, client), &reason, |socket| {
                send(socket, sample(client, name), count)
            });
        }
        let offend = |socket: &_| send(socket, hello(service.token(client)), 1);
        assert_ends(service, service.connect(client), "Hello with 1 descriptors", offend);
    });
}

#[test]
fn a_wrong_handshake_token_ends_only_its_connection() {
    on_each_socket(|service, client, _| {
        let others = EXPECTED.iter().filter(|(other, _)| *other != client);
        // The clients' token is the empty one.
        let cut = service.token(client).expose().get(..31).map(Secret::new);
        for token in others.map(|(other, _)| service.token(*other)).chain(cut) {
            let offend = |socket: &_| send(socket, hello(token), 0);
            assert_ends(service, service.connect(client), "wrong handshake token", offend);
        }
    });
}

#[test]
fn another_protocol_version_is_told_so_and_ends_only_its_connection() {
    on_each_socket(|service, client, _| {
        assert_ends(service, service.connect(client), "another protocol version", |socket| {
            send(socket, Handshake::Hello { version: PROTOCOL_VERSION + 1, token: service.token(client) }, 0);
            let Some(Handshake::Failed(problem)) = receive(socket) else { panic!("no reason was given") };
            assert_has(problem, "anima service restart");
        });
    });
}

#[test]
fn an_oversized_or_malformed_packet_ends_only_its_connection() {
    let packets = [
        (vec![0; PACKET_BYTES + 1], "is over the limit"),
        (vec![0; PACKET_BYTES], "not a well-formed message"),
        (vec![0, 0, 250], "not a well-formed message"),
        (vec![1], "lacks its sealed body"),
        (vec![2], "no known form"),
    ];
    on_each_socket(|service, client, _| {
        for (packet, reason) in &packets {
            for open in [FakeSupervisor::connect, greeted] {
                assert_ends(service, open(service, client), reason, |socket| {
                    socket::send(socket.as_raw_fd(), packet, MsgFlags::empty()).unwrap();
                });
            }
        }
    });
}

/// The first descriptor that a role opens is its link to the supervisor.
const LINK: i32 = 3;

#[test]
fn a_runner_that_sends_the_supervisor_a_forbidden_message_is_replaced_alone() {
    let owner = observable_owner();
    let (tree, call) = (at_rest(&owner), OpenCall::start(&owner, &[], "echo undisturbed"));
    for message in samples::<FromChild>()
        .into_iter()
        .filter(|message| !["Ready", "Failed", "Taken"].contains(&message.name))
    {
        let name = message.name;
        let runner = owner.process("anima: runner ready");
        let link = inspect::copy_descriptor(&runner, LINK).unwrap();
        send(&link, FromChild::Ready, 0);
        send(&link, message, 0);
        wait_until("the runner to end", || !is_alive(runner.pid));
        assert_has(owner.log(), &format!("the runner may not send the supervisor {name} "));
    }
    assert_eq!(call.finish().ok(), "undisturbed");
    for role in ["supervisor", "gateway", "warden", "vault-keeper"] {
        assert!(is_alive(with_role(&tree, role).next().unwrap().pid), "{role}");
    }
}

#[test]
fn only_the_warden_may_have_the_supervisor_open_a_file() {
    let owner = observable_owner();
    for role in ["gateway", "vault-keeper"] {
        let process = owner.process(role);
        send(
            &inspect::copy_descriptor(&process, LINK).unwrap(),
            FromChild::OpenSettings(SettingsFile::Profiles),
            0,
        );
        wait_until("the role to end", || !is_alive(process.pid));
        assert_has(owner.log(), &format!("the {role} may not send the supervisor OpenSettings"));
    }
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: [");
    wait_until("the warden to read its profiles", || owner.jailed("true").stderr.contains("profiles.yaml"));
}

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
use habitat_protocol::message::{Kind, Message, PROTOCOL_VERSION, Packet};
use habitat_protocol::permit::Role;
use habitat_tests::{Owner, assert_has, is_alive, wait_until};
use nix::sys::socket::{self, MsgFlags};
use strum::IntoEnumIterator;

use super::support::fake_supervisor::{FakeSupervisor, sample};
use super::support::{OpenCall, at_rest, inspect, observable_owner, with_role};

/// Each socket's client, and what it may send with how many descriptors. Written out again here, so that a
/// wider table fails a test.
const EXPECTED: [(Role, &[(Kind, usize)]); 5] = [
    (Role::Gateway, &[(Kind::Check, 0), (Kind::WithToken, 1), (Kind::Cancel, 0), (Kind::Ping, 0)]),
    (
        Role::Cli,
        &[
            (Kind::AsOwner, 3),
            (Kind::AsAgent, 0),
            (Kind::Cancel, 0),
            (Kind::ClientControl, 0),
            (Kind::Ping, 0),
            (Kind::Introduce, 0),
            (Kind::AwaitTurn, 0),
        ],
    ),
    (
        Role::Client,
        &[
            (Kind::WithToken, 3),
            (Kind::Cancel, 0),
            (Kind::ClientControl, 0),
            (Kind::Ping, 0),
            (Kind::Introduce, 0),
            (Kind::AwaitTurn, 0),
        ],
    ),
    (
        Role::Runner,
        &[
            (Kind::Waiting, 1),
            (Kind::Prepared, 2),
            (Kind::Output, 0),
            (Kind::Traffic, 0),
            (Kind::Worker, 0),
            (Kind::MayConnect, 0),
            (Kind::Answered, 0),
            (Kind::DriverRequest, 1),
            (Kind::Finished, 0),
        ],
    ),
    (
        Role::Warden,
        &[
            (Kind::Unlock, 0),
            (Kind::Seal, 1),
            (Kind::Deliver, 1),
            (Kind::Reveal, 1),
            (Kind::Rewrap, 1),
            (Kind::ShowPublicKey, 0),
            (Kind::Anchor, 0),
        ],
    ),
];

fn send(socket: &OwnedFd, message: Message, descriptors: usize) {
    let (null, packet) = (File::open("/dev/null").unwrap(), Packet { id: 1, message });
    codec::send(socket, &codec::encode(&packet).unwrap(), &vec![null.as_fd(); descriptors], Wait::Yes)
        .unwrap();
}

/// `None` when the server has hung up.
fn receive(socket: &OwnedFd) -> Option<Message> {
    match codec::receive::<Packet>(socket, Wait::Yes) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => None,
        received => Some(received.expect("the server neither answered nor hung up").0.message),
    }
}

fn answer(socket: &OwnedFd, question: Message, descriptors: usize) -> Option<Kind> {
    send(socket, question, descriptors);
    receive(socket).map(|message| message.kind())
}

fn hello(token: Secret) -> Message {
    Message::Hello { version: PROTOCOL_VERSION, token }
}

fn greeted(service: &FakeSupervisor, client: Role) -> OwnedFd {
    let socket = service.connect(client);
    assert_eq!(answer(&socket, hello(service.token(client)), 0), Some(Kind::Welcome));
    socket
}

/// Asserts that `offend` ends its connection with no answer, and that the log gives this reason.
#[track_caller]
fn assert_ends(service: &FakeSupervisor, socket: OwnedFd, reason: &str, offend: impl FnOnce(&OwnedFd)) {
    let logged_before = service.owner.log().len();
    offend(&socket);
    assert_eq!(receive(&socket).map(|message| message.kind()), None, "expected: {reason}");
    wait_until(reason, || service.owner.log()[logged_before..].contains(reason));
}

/// Runs `offend` for each socket, and then uses a connection to each that was open all the while.
fn on_each_socket(offend: impl Fn(&FakeSupervisor, Role, &[(Kind, usize)])) {
    let mut service = FakeSupervisor::start();
    let [gateway, cli, client, runner, warden] = EXPECTED.map(|(client, _)| greeted(&service, client));
    send(&runner, Message::Waiting { ticket: None }, 1);
    EXPECTED.iter().for_each(|(client, permits)| offend(&service, *client, permits));

    assert_eq!(answer(&gateway, sample(Kind::Check), 0), Some(Kind::Answer));
    assert_eq!(answer(&client, sample(Kind::WithToken), 0), Some(Kind::Answer));
    assert_eq!(answer(&warden, sample(Kind::Deliver), 1), Some(Kind::Failed));
    let request = Box::new(GetStatus {}.into_request());
    send(&cli, Message::AsOwner { context: Box::default(), request }, 3);
    let Some(Message::Answer(Ok(reply))) = receive(&cli) else { panic!("the warden gave no status") };
    assert_eq!(GetStatus::from_reply(*reply).unwrap().ready_runners, 1);
    assert!(service.all_still_run());
}

#[test]
fn every_message_outside_the_permit_table_ends_only_its_connection() {
    on_each_socket(|service, client, permits| {
        for kind in Kind::iter().filter(|kind| permits.iter().all(|(permitted, _)| permitted != kind)) {
            let reason = format!("{kind:?} with 0 descriptors");
            assert_ends(service, greeted(service, client), &reason, |socket| send(socket, sample(kind), 0));
        }
    });
}

#[test]
fn a_tokens_client_can_send_a_signal_but_not_the_wardens_control_messages() {
    let owner = Owner::as_this_account();
    owner.serve();
    let answer_after = |message| {
        let socket =
            habitat_protocol::socket::connect(&Home::open(&owner.habitat).unwrap(), Role::Client).unwrap();
        assert_eq!(answer(&socket, hello(Secret::default()), 0), Some(Kind::Welcome));
        send(&socket, message, 0);
        let question = codec::encode(&Packet { id: 2, message: sample(Kind::WithToken) }).unwrap();
        let _may_have_hung_up = codec::send(&socket, &question, &[], Wait::Yes);
        receive(&socket).map(|message| message.kind())
    };
    let host = "example.test".to_owned().try_into().unwrap();
    for order in
        [CallControl::Verdict(host, Ok(())), CallControl::Learn(vec![[7; 32]]), CallControl::Pause(true)]
    {
        assert_eq!(answer_after(Message::CallControl(order)), None);
    }
    assert_eq!(answer_after(Message::ClientControl(ClientControl::Signal(libc::SIGINT))), Some(Kind::Answer));
}

#[test]
fn every_message_but_hello_ends_a_connection_that_has_shown_no_token() {
    on_each_socket(|service, client, _| {
        for kind in Kind::iter().filter(|kind| *kind != Kind::Hello) {
            let offend = |socket: &_| send(socket, sample(kind), 0);
            assert_ends(service, service.connect(client), "the stranger may not send", offend);
        }
    });
}

#[test]
fn too_many_descriptors_end_only_their_connection() {
    on_each_socket(|service, client, permits| {
        for (kind, count) in permits.iter().flat_map(|(kind, most)| [(*kind, most + 1), (*kind, 100)]) {
            let reason = format!("{kind:?} with {count} descriptors");
            assert_ends(service, greeted(service, client), &reason, |socket| {
                send(socket, sample(kind), count)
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
            send(socket, Message::Hello { version: PROTOCOL_VERSION + 1, token: service.token(client) }, 0);
            let Some(Message::Failed(problem)) = receive(socket) else { panic!("no reason was given") };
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
    for kind in Kind::iter().filter(|kind| ![Kind::Ready, Kind::Failed, Kind::Taken].contains(kind)) {
        let runner = owner.process("anima: runner ready");
        let link = inspect::copy_descriptor(&runner, LINK).unwrap();
        send(&link, Message::Ready, 0);
        send(&link, sample(kind), 0);
        wait_until("the runner to end", || !is_alive(runner.pid));
        assert_has(owner.log(), &format!("the runner may not send the supervisor {kind:?} "));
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
        send(&inspect::copy_descriptor(&process, LINK).unwrap(), sample(Kind::OpenSettings), 0);
        wait_until("the role to end", || !is_alive(process.pid));
        assert_has(owner.log(), &format!("the {role} may not send the supervisor OpenSettings"));
    }
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: [");
    wait_until("the warden to read its profiles", || owner.jailed("true").stderr.contains("profiles.yaml"));
}

//! A fake supervisor, which starts the real warden and vault-keeper with tokens that the test knows.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Child;

use habitat_api::Time;
use habitat_api::secret::Secret;
use habitat_protocol::boot::{Boot, KeeperBoot, RoleTokens, WardenBoot};
use habitat_protocol::channel::Channel;
use habitat_protocol::codec::{self, Encoded, Wait};
use habitat_protocol::home::Home;
use habitat_protocol::message::{FromRunner, Message, Packet, ToChild};
use habitat_protocol::role::Role;
use habitat_protocol::{socket, sys};
use habitat_tests::{HANG, Owner};
use nix::sys::socket::{MsgFlags, send, setsockopt, sockopt::ReceiveTimeout};
use nix::sys::time::TimeVal;

pub struct FakeSupervisor {
    pub owner: Owner,
    home: Home,
    tokens: RoleTokens,
    roles: Vec<(Child, Channel<ToChild>)>,
}

impl FakeSupervisor {
    pub fn start() -> Self {
        let owner = Owner::on(habitat_tests::StoreKind::Sqlite);
        ["run", "store", "vault"].iter().for_each(|name| owner.make_folder(&owner.habitat.join(name)));
        owner.write(owner.habitat.join("service.log"), "");
        let home = Home::open(&owner.habitat).unwrap();
        let [gateway, warden, runner, cli] = [(); 4].map(|()| Secret::random());
        let tokens = RoleTokens { gateway, warden, runner, cli };
        let warden_uid = owner.account.map_or(nix::unistd::geteuid().as_raw(), |(uid, _)| uid);
        let keeper = KeeperBoot { home: home.clone(), warden_token: tokens.warden.clone(), warden_uid };
        let warden = WardenBoot {
            home: home.clone(),
            tokens: tokens.clone(),
            database: None,
            keep_payloads: Default::default(),
            supervisor_pid: std::process::id(),
            bound_addresses: Default::default(),
            started_at: Time::now(),
            jail: None,
            has_cgroups: false,
            accounts: None,
            proxies: Default::default(),
        };
        let mut this = Self { owner, home, tokens, roles: Vec::new() };
        this.spawn(Role::Keeper, Boot::Keeper(keeper), &[Role::Warden]);
        this.spawn(
            Role::Warden,
            Boot::Warden(Box::new(warden)),
            &[Role::Gateway, Role::Runner, Role::Cli, Role::Client],
        );
        this
    }

    pub fn token(&self, client: Role) -> Secret {
        match client {
            Role::Gateway => self.tokens.gateway.clone(),
            Role::Warden => self.tokens.warden.clone(),
            Role::Runner => self.tokens.runner.clone(),
            Role::Client => Secret::default(),
            _ => self.tokens.cli.clone(),
        }
    }

    /// Connects to the socket that is meant for `client`, and says nothing yet.
    pub fn connect(&self, client: Role) -> OwnedFd {
        let socket = self.as_owner(|| socket::connect(&self.home, client).unwrap());
        setsockopt(&socket, ReceiveTimeout, &TimeVal::new(HANG.as_secs().cast_signed(), 0)).unwrap();
        socket
    }

    pub fn all_still_run(&mut self) -> bool {
        self.roles.iter_mut().all(|(child, _)| child.try_wait().unwrap().is_none())
    }

    fn spawn(&mut self, role: Role, boot: Boot, clients: &[Role]) {
        let listen = |client: &Role| self.as_owner(|| socket::listen(&self.home, *client).unwrap());
        let listeners: Vec<_> = clients.iter().map(listen).collect();
        let (ours, theirs) = socket::pair().unwrap();
        let link = Channel::new(ours, Role::Supervisor, role);
        link.send(ToChild::Boot(Box::new(boot)), &listeners.iter().map(AsFd::as_fd).collect::<Vec<_>>())
            .unwrap();
        let log = File::options().append(true).open(self.home.log()).unwrap();
        let mut command = self.owner.command(self.owner.top.join("bin/anima"));
        let child = command.arg0(sys::padded_title(role.name())).stdin(theirs).stderr(log).spawn().unwrap();
        drop(command);
        let first = link.receive().map(|(message, _)| message.name());
        self.roles.push((child, link));
        assert_eq!(first.unwrap(), "Ready");
    }

    /// A server talks only to its own account. The kernel keeps an account for each thread.
    fn as_owner<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let account = self.owner.account;
        let switched = move || {
            if let Some(uid) = account.map(|(uid, _)| rustix::process::Uid::from_raw(uid)) {
                rustix::thread::set_thread_res_uid(None, uid, None).unwrap();
            }
            work()
        };
        std::thread::scope(|scope| scope.spawn(switched).join().unwrap())
    }
}

impl Drop for FakeSupervisor {
    fn drop(&mut self) {
        for (child, _) in self.roles.iter_mut().rev() {
            let _may_have_ended = child.kill().and_then(|()| child.wait());
        }
    }
}

/// A message of any link, ready to send.
pub struct Sample {
    pub name: &'static str,
    pub packet: Encoded,
}

impl<M: Message> From<M> for Sample {
    fn from(message: M) -> Self {
        Self { name: message.name(), packet: codec::encode(&Packet { id: 1, message }).unwrap() }
    }
}

/// A well-formed message of each kind that the link has, also of one that is added later: its number, and as many zeros
/// as it takes.
pub fn samples<M: Message>() -> Vec<Sample> {
    let (sender, receiver) = socket::pair().unwrap();
    let sample = |(number, name): (u8, &&str)| match *name {
        "AskOwner" => FromRunner::AskOwner(habitat_protocol::call::Attempt::Connect(
            "example.test".to_owned().try_into().unwrap(),
        ))
        .into(),
        "Answered" => FromRunner::Answered(0, Box::default()).into(),
        _ => {
            let decoded = (0..1024).find_map(|zeros| {
                let (inline, id) = (0, 0);
                let packet = [vec![inline, id, number], vec![0; zeros]].concat();
                send(sender.as_raw_fd(), &packet, MsgFlags::empty()).unwrap();
                codec::receive::<Packet<M>>(&receiver, Wait::No).ok()
            });
            Sample::from(
                decoded.unwrap_or_else(|| panic!("{name} needs a sample that is not all zeros")).0.message,
            )
        }
    };
    let samples = Vec::from_iter((0..).zip(M::VARIANTS).map(sample));
    assert_eq!(Vec::from_iter(samples.iter().map(|sample| sample.name)), M::VARIANTS);
    samples
}

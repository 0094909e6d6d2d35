//! The kernel stops each role from what is not its job.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use habitat_tests::{Owner, Process, Ran, StoreKind, assert_has, is_alive, wait_until};
use nix::errno::Errno;
use nix::sys::signal::SIGSYS;

use super::support::tracee::Argument::{self, Bytes, Number};
use super::support::tracee::{Verdict, make_call};
use super::support::{OpenCall, at_rest, serve_observably, with_role};

const DENIED: Verdict = Verdict::Failed(Errno::EACCES);
const KILLED: Verdict = Verdict::Killed(SIGSYS);

type Call = (i64, Vec<Argument>);

fn open(path: impl AsRef<Path>, flags: i32) -> Call {
    let arguments =
        vec![Number(libc::AT_FDCWD.into()), Argument::path(path), Number(flags.into()), Number(0o600)];
    (libc::SYS_openat, arguments)
}

fn numbers(number: i64, arguments: &[i32]) -> Call {
    (number, arguments.iter().map(|argument| Number((*argument).into())).collect())
}

/// A service in which any role may be killed by its filter.
struct Fixture(Owner);

impl Fixture {
    fn new() -> Self {
        Self::on(StoreKind::of_this_run())
    }

    fn on(store: StoreKind) -> Self {
        let owner = Owner::on(store);
        serve_observably(&owner);
        owner.write("notes.txt", "the owner's own");
        Self(owner)
    }

    fn open(&self, role: &str, path: &str, flags: i32) -> Verdict {
        self.verdict(role, open(self.0.home.join(path), flags))
    }

    /// Killing a role restarts others, so each check starts with a fresh service.
    fn verdict(&self, role: &str, call: Call) -> Verdict {
        match role {
            "runner" => self.runners_verdict(&[], call),
            "watcher" | "guard" => {
                self.0.shell("anima run -- true; anima changes").ok();
                self.verdict_of(&self.0.process(role), call)
            }
            _ => self.verdict_of(with_role(&at_rest(&self.0), role).next().unwrap(), call),
        }
    }

    /// A runner is fully confined only once it has its call, because its filter depends on the call.
    fn runners_verdict(&self, options: &[&str], call: Call) -> Verdict {
        let open = OpenCall::start(&self.0, options, "");
        let verdict = self.verdict_of(&open.runner, call);
        assert_eq!(open.finish().status == 0, verdict != KILLED);
        verdict
    }

    fn verdict_of(&self, process: &Process, (number, arguments): Call) -> Verdict {
        let (role, verdict) = (&process.role, make_call(process, number, &arguments));
        if verdict == KILLED {
            let death_message = format!("the {role} ({}) was killed by SIGSYS", process.pid);
            wait_until(&death_message, || self.0.log().contains(&death_message));
            self.0.stop();
            // Remove the log line, which the harness would report as a bug in a filter.
            fs::write(self.0.habitat.join("service.log"), self.0.log().replace(&death_message, "")).unwrap();
            serve_observably(&self.0);
        }
        verdict
    }

    /// The unconfined supervisor is the control: each system call gets the kernel's ordinary result.
    fn assert_no_network_programs_or_other_processes(&self, role: &str) {
        let no_program = || Argument::path(self.0.workspace.join("no-such-program"));
        let supervisor = || self.0.process("supervisor").pid;
        let executable = libc::PROT_READ | libc::PROT_EXEC;
        let calls: [(&str, &dyn Fn() -> Call, Verdict); 9] = [
            ("tcp", &|| numbers(libc::SYS_socket, &[libc::AF_INET, libc::SOCK_STREAM]), Verdict::Allowed),
            ("unix", &|| numbers(libc::SYS_socket, &[libc::AF_UNIX, libc::SOCK_STREAM]), Verdict::Allowed),
            (
                "connect",
                &|| (libc::SYS_connect, vec![Number(0), Bytes(vec![0; 16]), Number(16)]),
                Verdict::Failed(Errno::ENOTSOCK),
            ),
            ("execve", &|| (libc::SYS_execve, vec![no_program()]), Verdict::Failed(Errno::ENOENT)),
            (
                "execveat",
                &|| (libc::SYS_execveat, vec![Number(0), no_program()]),
                Verdict::Failed(Errno::ENOENT),
            ),
            ("clone", &|| numbers(libc::SYS_clone, &[libc::CLONE_THREAD]), Verdict::Failed(Errno::EINVAL)),
            ("kill", &|| numbers(libc::SYS_kill, &[supervisor(), 0]), Verdict::Allowed),
            ("peek", &|| numbers(libc::SYS_process_vm_readv, &[supervisor()]), Verdict::Allowed),
            (
                "new code",
                &|| {
                    numbers(
                        libc::SYS_mmap,
                        &[0, 4096, executable, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1],
                    )
                },
                Verdict::Allowed,
            ),
        ];
        for (name, call, unconfined) in calls {
            assert_eq!(self.verdict("supervisor", call()), unconfined, "{name}");
            assert_eq!(self.verdict(role, call()), KILLED, "{name}");
        }
        let memory = [0, 4096, libc::PROT_READ, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1];
        assert_eq!(self.verdict(role, numbers(libc::SYS_mmap, &memory)), Verdict::Allowed);
    }

    fn assert_opens_no_file(&self, role: &str) {
        for path in [KEY, STORE, NOTES] {
            assert_eq!(self.open("supervisor", path, libc::O_RDONLY), Verdict::Allowed);
            assert_eq!(self.open(role, path, libc::O_RDONLY), KILLED, "{path}");
        }
    }

    fn assert_opens_only(&self, role: &str, own: &str, others: [&str; 3]) {
        assert_eq!(self.open(role, own, libc::O_RDONLY), Verdict::Allowed);
        for path in others {
            assert_eq!(self.open("supervisor", path, libc::O_RDONLY), Verdict::Allowed);
            assert_eq!(self.open(role, path, libc::O_RDONLY), DENIED, "{path}");
            assert_eq!(self.open(role, path, libc::O_WRONLY), DENIED, "{path}");
        }
        assert_eq!(self.open(role, "new-file", libc::O_WRONLY | libc::O_CREAT), DENIED);
        assert_eq!(self.0.jailed("cat notes.txt").ok(), "the owner's own");
    }
}

const KEY: &str = ".anima/vault/agent-machine.key";
const AUTHORITY_KEY: &str = ".anima/tls/authority.key";
const STORE: &str = ".anima/store/last-used";
const CONTROL_TOKEN: &str = ".anima/run/control.token";
const NOTES: &str = "src/project/notes.txt";

#[test]
fn the_watcher_has_only_its_workspace_and_checkpoints_and_cannot_connect_or_run_programs() {
    let fixture = Fixture::new();
    fixture.0.shell("mkdir -p ~/.anima/checkpoints/other; touch ~/.anima/checkpoints/other/journal").ok();
    fixture.assert_opens_only("watcher", NOTES, [KEY, STORE, ".anima/checkpoints/other/journal"]);
    fixture.assert_no_network_programs_or_other_processes("watcher");
}

#[test]
fn the_guard_has_only_its_workspace_and_its_own_folder_and_cannot_connect_or_run_programs() {
    let fixture = Fixture::new();
    fixture.0.shell("mkdir -p ~/.anima/guards/other; touch ~/.anima/guards/other/state").ok();
    fixture.assert_opens_only("guard", NOTES, [KEY, STORE, ".anima/guards/other/state"]);
    fixture.assert_no_network_programs_or_other_processes("guard");
}

#[test]
fn the_gateway_cannot_open_files_connect_or_run_programs() {
    let fixture = Fixture::new();
    fixture.assert_opens_no_file("gateway");
    fixture.assert_no_network_programs_or_other_processes("gateway");
}

#[test]
fn the_warden_cannot_open_the_machine_key_or_the_owners_files_connect_or_run_programs() {
    for (store, writes_vectors) in [(StoreKind::Sqlite, KILLED), (StoreKind::Postgres, Verdict::Allowed)] {
        let fixture = Fixture::on(store);
        fixture.assert_opens_only("warden", STORE, [KEY, NOTES, CONTROL_TOKEN]);
        fixture.assert_no_network_programs_or_other_processes("warden");
        assert_eq!(fixture.verdict("warden", numbers(libc::SYS_writev, &[2, 0, 0])), writes_vectors);
    }
}

#[test]
fn the_dialer_cannot_open_the_machine_key_the_store_or_the_owners_files() {
    let fixture = Fixture::on(StoreKind::Sqlite);
    let owner = &fixture.0;
    owner.stop();
    // A listener whose queue is full keeps the dialer waiting.
    let path = owner.top.join(".s.PGSQL.5432");
    let listener = UnixListener::bind(&path).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o777)).unwrap();
    nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::new(0).unwrap()).unwrap();
    let _queued = UnixStream::connect(&path).unwrap();
    let settings = format!("database:\n  url: postgres:///habitat?host={}\n", owner.top.display());
    owner.write(owner.habitat.join("config.yaml"), settings);
    let start = ["--user", "--map-current-user", "anima", "service", "start", "--port", "0"];
    let starter = owner.command("unshare").args(start).spawn().unwrap();

    let dialer = owner.process("dialer");
    let is_connecting = |call: String| call.starts_with(&format!("{} ", libc::SYS_connect));
    wait_until("its connect", || {
        fs::read_to_string(format!("/proc/{}/syscall", dialer.pid)).is_ok_and(is_connecting)
    });
    assert_eq!(fixture.verdict_of(&dialer, open("/etc/hosts", libc::O_RDONLY)), Verdict::Allowed);
    for path in [KEY, STORE, NOTES, CONTROL_TOKEN] {
        assert_eq!(
            fixture.verdict_of(&dialer, open(owner.home.join(path), libc::O_RDONLY)),
            DENIED,
            "{path}"
        );
    }
    drop(listener);
    assert_has(Ran::of(starter).fails(1), "is not available");
}

#[test]
fn the_certifier_has_its_own_folder_alone_and_cannot_connect_or_run_programs() {
    let fixture = Fixture::new();
    let owner = &fixture.0;
    owner.stop();
    // A server that never answers keeps the certifier waiting.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let acme = format!(
        "domains: [a.test], challenge_port: 0, directory: 'https://{}'",
        server.local_addr().unwrap()
    );
    let settings = format!("http: {{tls: {{enabled: true, port: 0, acme: {{{acme}}}}}}}\n");
    owner.write(owner.habitat.join("config.yaml"), settings);
    owner.write(owner.home.join(AUTHORITY_KEY), "");
    serve_observably(owner);
    let waiting = || (server.accept().unwrap(), owner.process("certifier"));

    let (mut connection, mut certifier) = waiting();
    assert_eq!(
        fixture.verdict_of(&certifier, open(owner.home.join(AUTHORITY_KEY), libc::O_RDONLY)),
        Verdict::Allowed
    );
    for path in [KEY, STORE, NOTES, CONTROL_TOKEN] {
        assert_eq!(
            fixture.verdict_of(&certifier, open(owner.home.join(path), libc::O_RDONLY)),
            DENIED,
            "{path}"
        );
    }
    let execve = (libc::SYS_execve, vec![Argument::path(owner.workspace.join("no-such-program"))]);
    for call in [numbers(libc::SYS_socket, &[libc::AF_INET, libc::SOCK_STREAM]), execve] {
        assert_eq!(fixture.verdict_of(&certifier, call), KILLED);
        (connection, certifier) = waiting();
    }
    assert_eq!(fixture.open("gateway", AUTHORITY_KEY, libc::O_RDONLY), KILLED);
    drop(connection);
}

#[test]
fn the_vault_keeper_cannot_open_files_outside_the_vault_connect_or_run_programs() {
    let fixture = Fixture::new();
    fixture.assert_opens_only("vault-keeper", KEY, [STORE, NOTES, CONTROL_TOKEN]);
    fixture.assert_no_network_programs_or_other_processes("vault-keeper");
}

#[test]
fn a_runner_cannot_open_the_machine_key_or_the_store_connect_or_run_programs() {
    let fixture = Fixture::new();
    fixture.assert_opens_no_file("runner");
    fixture.assert_no_network_programs_or_other_processes("runner");
}

#[test]
fn a_runner_keeps_only_the_kinds_of_socket_that_its_call_needs() {
    let fixture = Fixture::new();
    let _server = UnixListener::bind(fixture.0.top.join("server.sock")).unwrap();
    let path = fixture.0.top.join("server.sock").display().to_string();
    let (host, port, socket) = (["--allow-host", "a.test"], ["--host-port", "9"], ["--host-socket", &path]);
    let make = |family, kind, protocol| numbers(libc::SYS_socket, &[family, kind, protocol]);
    let (tcp, udp) =
        (|| make(libc::AF_INET, libc::SOCK_STREAM, 0), || make(libc::AF_INET, libc::SOCK_DGRAM, 0));
    let unix = || make(libc::AF_UNIX, libc::SOCK_STREAM, 0);
    for (options, call, expected) in [
        (&host, tcp(), Verdict::Allowed),
        (&host, udp(), Verdict::Allowed),
        (&host, unix(), KILLED),
        (&host, make(libc::AF_INET, libc::SOCK_STREAM, libc::IPPROTO_MPTCP), KILLED),
        (&host, numbers(libc::SYS_listen, &[0, 1]), KILLED),
        (&host, open(fixture.0.home.join(NOTES), libc::O_RDONLY), KILLED),
        (&port, tcp(), Verdict::Allowed),
        (&port, udp(), KILLED),
        (&socket, unix(), Verdict::Allowed),
        (&socket, tcp(), KILLED),
    ] {
        assert_eq!(fixture.runners_verdict(options, call), expected, "{options:?}");
    }
}

#[test]
fn a_sealed_jails_pid_1_reaches_no_more_than_its_command() {
    let fixture = Fixture::new();
    let call = OpenCall::start(&fixture.0, &[], "");
    let verdict = |(number, arguments): Call| make_call(&call.jail, number, &arguments);
    assert_eq!(verdict(open(fixture.0.home.join(NOTES), libc::O_RDONLY)), Verdict::Allowed);
    for path in [KEY, STORE, CONTROL_TOKEN] {
        assert_eq!(verdict(open(fixture.0.home.join(path), libc::O_RDONLY)), Verdict::Failed(Errno::ENOENT));
    }
    assert_eq!(verdict(numbers(libc::SYS_unshare, &[libc::CLONE_NEWUSER])), Verdict::Failed(Errno::EPERM));
    call.finish().ok();
}

/// Every process of a service with a call, except the supervisor and the jails that have no call yet.
fn confined(owner: &Owner, call: &OpenCall) -> Vec<Process> {
    let roles = ["gateway", "warden", "vault-keeper", "anima: runner ready"].map(|name| owner.process(name));
    roles.into_iter().chain([&call.runner, &call.jail, &call.command].map(Process::clone)).collect()
}

fn assert_unprivileged(process: &Process, empty_sets: &[&str]) {
    for set in empty_sets {
        assert_eq!(process.status(set).unwrap(), "0000000000000000", "{set} of {process:?}");
    }
    assert_eq!(process.status("NoNewPrivs").unwrap(), "1", "{process:?}");
    assert_eq!(process.status("Seccomp").unwrap(), "2", "{process:?}");
}

/// A command is the control: it is dumpable, so that it can be debugged.
fn assert_only_a_command_can_be_read(process: &Process, read_maps: Ran) {
    assert!(is_alive(process.pid));
    match process.role.as_str() {
        "command" => assert_has(read_maps.ok(), "[stack]"),
        _ => assert_has(read_maps.fails(1), "Permission denied"),
    }
}

#[test]
fn no_role_has_capabilities_gains_privileges_or_can_be_read_by_its_own_account() {
    let owner = Owner::new();
    let call = OpenCall::start(&owner, &[], "");
    for process in confined(&owner, &call) {
        assert_unprivileged(&process, &["CapInh", "CapPrm", "CapEff", "CapAmb"]);
        assert_only_a_command_can_be_read(&process, owner.shell(&format!("cat /proc/{}/maps", process.pid)));
    }
    call.finish().ok();
}

#[test]
fn the_roles_of_a_service_that_root_started_are_as_unprivileged() {
    let owner = Owner::as_this_account();
    let is_root = nix::unistd::geteuid().is_root();
    let as_root = if is_root { "" } else { "unshare --user --map-root-user" };
    owner.shell(&format!("{as_root} anima service start --port 0")).ok();
    let (call, supervisor) = (OpenCall::start(&owner, &[], "id -u"), owner.process("supervisor"));
    assert_ne!(supervisor.status("CapEff").unwrap(), "0000000000000000");
    let beside_it = match is_root {
        true => String::new(),
        false => format!("nsenter --user --preserve-credentials --target {}", supervisor.pid),
    };
    for process in confined(&owner, &call) {
        assert_unprivileged(&process, &["CapInh", "CapPrm", "CapEff", "CapAmb", "CapBnd"]);
        let read = format!("{beside_it} setpriv --bounding-set=-all cat /proc/{}/maps", process.pid);
        assert_only_a_command_can_be_read(&process, owner.shell(&read));
    }
    assert_eq!(call.finish().ok(), "0");
}

//! An owner on a small Internet of their own: a network namespace that holds the servers and the service, and
//! that no packet can leave.
//!
//! Every name resolves, to [`PUBLIC`] unless `peers/network/servers/names.js` says otherwise. On every address:
//!
//! | Port | |
//! |---|---|
//! | 443, 8443 | HTTPS, over HTTP/1.1 and HTTP/2; the routes are in `peers/network/servers/web.js` |
//! | 4431 | the same over HTTP/1.1 alone |
//! | 80, 8080 | the same without TLS |
//! | 7000 | says `hello`, and at the end of its input the SHA-256 of that |
//! | 3128, 1080 | an HTTP proxy and a SOCKS5 proxy |

mod log;
mod stores;
mod usage;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{SIGTERM, kill};
use nix::unistd::Pid;

pub use self::stores::{DATABASE_PASSWORD, S3, database_url};
use crate::{Http, Owner, Ran, wait_until};

/// The credential that the servers accept.
pub const SECRET: &str = "A-Lead-in-that-the-allocator-may-overwrite-7d2e90c4b1f6a358";
/// The part of it to search for, which a freed copy still holds.
pub const SECRET_TAIL: &str = "7d2e90c4b1f6a358";
pub const PUBLIC: &str = "203.0.113.10";

/// An [`Owner`] all of whose commands run in the namespace. `network.ca_file` names the servers' authority.
pub struct Network {
    owner: Owner,
    /// The servers' scripts and state, which no jail sees.
    pub folder: PathBuf,
    api_port: u16,
    /// Keeps the namespaces until its stdin closes.
    holder: Child,
    servers: Vec<Child>,
}

impl Default for Network {
    fn default() -> Self {
        Self::new()
    }
}

impl Network {
    /// The service is not started yet, so that a test can still change its settings and environment.
    pub fn new() -> Self {
        let (mut network, api) = (Self::without_servers(), TcpListener::bind("127.0.0.1:0").unwrap());
        network.api_port = api.local_addr().unwrap().port();
        network.spawn("serve", &[SECRET, &network.api_port.to_string()], OwnedFd::from(api).into());
        network
    }

    /// Every port is free, only the names in `etc/hosts` resolve, and [`Self::http`] has no way in.
    pub fn without_servers() -> Self {
        let mut owner = Owner::new();
        owner.borrow_node();
        owner.env.retain(|(name, _)| name != "RES_OPTIONS");
        let folder = owner.top.join("network");
        copy_peers(&owner, &folder);

        let mut prepare = owner.command("unshare");
        prepare.args(["--user", "--map-current-user", "--keep-caps", "--net", "--mount", "sh", "prepare.sh"]);
        let mut holder = prepare.current_dir(&folder).stdin(Stdio::piped()).spawn().unwrap();
        if BufReader::new(holder.stdout.as_mut().unwrap()).lines().next().is_none() {
            panic!("cannot make the namespace: {}", Ran::of(holder).stderr);
        }
        owner.namespaces_of = Some(holder.id());

        let network = Self { owner, folder, api_port: 0, holder, servers: Vec::new() };
        let settings = format!("network:\n  ca_file: {}\n", network.authority().display());
        network.write(network.habitat.join("config.yaml"), settings);
        network
    }

    /// The certificate of the authority that the servers' certificates come from.
    pub fn authority(&self) -> PathBuf {
        self.folder.join("tls/authority.pem")
    }

    /// Starts one more server, by its script in `peers/network`: `sshd`, `postgres`, `nginx`, `pebble` and so on.
    pub fn start(&mut self, server: &str) {
        let unpacked = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peers/debian");
        assert!(unpacked.exists(), "the servers are missing; run tests/peers/unpack-servers");
        // The checkout may be closed to the owner's account. By hard links where it can.
        let copy = self.folder.join("debian");
        let copied =
            |mode| Command::new("cp").arg(mode).args([&unpacked, &copy]).output().unwrap().status.success();
        assert!(copy.exists() || copied("-alT") || copied("-aT"));
        self.spawn(server, &[], Stdio::null());
    }

    /// As [`Owner::http`]. The API has the same port inside the namespace as its relay has outside.
    #[track_caller]
    pub fn http(&self, token_arguments: &[&str]) -> Http {
        self.anima(&["service", "start", "--port", &self.api_port.to_string()]).ok();
        self.owner.http(token_arguments)
    }

    /// Runs a script in the servers' folder, and asserts that it succeeds.
    #[track_caller]
    pub fn on_server(&self, script: &str) -> String {
        self.shell(&format!("cd {}\n{script}", self.folder.display())).ok()
    }

    /// Adds the authority to the namespace's copy of the machine's own bundle.
    pub fn trust_in_system_store(&self) {
        self.on_server("cat tls/authority.pem >> etc/ssl/certs/ca-certificates.crt");
    }

    /// A server says that it listens by making `NAME.ready`. It ends with the test's thread at the latest.
    fn spawn(&mut self, name: &str, arguments: &[&str], stdin: Stdio) {
        let errors = File::options().create(true).append(true).open(self.folder.join("errors")).unwrap();
        let mut command = self.command("setpriv");
        command
            .args(["--pdeathsig", "TERM", "env", "-C"])
            .arg(&self.folder)
            .args(["sh", &format!("{name}.sh")]);
        let server = command.args(arguments).stdin(stdin).stdout(Stdio::null()).stderr(errors).spawn();
        self.servers.push(server.unwrap());
        wait_until(name, || {
            assert_eq!(self.servers.last_mut().unwrap().try_wait().unwrap(), None, "{name} has ended");
            self.folder.join(format!("{name}.ready")).exists()
        });
    }
}

/// The checkout may be closed to the owner's account. The clients go where a jail can read them.
fn copy_peers(owner: &Owner, folder: &Path) {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    let ws = tests.join("../target/peers/node_modules/ws");
    assert!(ws.exists(), "the package `ws` is missing; run tests/peers/install");
    let clients = owner.workspace.join("clients");
    copy_tree(owner, &tests.join("peers/network"), folder);
    copy_tree(owner, &tests.join("peers/network/clients"), &clients);
    for user in [folder, &clients] {
        copy_tree(owner, &ws, &user.join("node_modules/ws"));
    }
}

fn copy_tree(owner: &Owner, from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_tree(owner, &from, &to);
        } else {
            owner.write(&to, fs::read(&from).unwrap());
        }
    }
}

impl Deref for Network {
    type Target = Owner;

    fn deref(&self) -> &Owner {
        &self.owner
    }
}

impl DerefMut for Network {
    fn deref_mut(&mut self) -> &mut Owner {
        &mut self.owner
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for server in &mut self.servers {
            if let Ok(None) = server.try_wait() {
                let _ = kill(Pid::from_raw(server.id().cast_signed()), SIGTERM);
                let _ = server.wait();
            }
        }
        // The service outlives the holder, and is stopped through its socket when the owner is dropped.
        self.owner.namespaces_of = None;
        let _ = self.holder.wait();
        if std::thread::panicking() {
            let errors = fs::read_to_string(self.folder.join("errors")).unwrap_or_default();
            eprintln!("the servers' errors:\n{errors}");
        }
    }
}

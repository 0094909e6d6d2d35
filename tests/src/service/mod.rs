//! An owner with a throw-away home, a project and a service of their own.

mod processes;
mod store;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use serde_json::Value;

pub use self::processes::Process;
pub use self::store::StoreKind;
use crate::Http;
use crate::command::{Ran, unprivileged_account};
use crate::postgres::Database;

const GIT_IDENTITY: &str =
    "[user]\nname = Test User\nemail = test@example.test\n[init]\ndefaultBranch = main\n";

/// The `anima` that was built with the same profile as the running test or benchmark.
pub fn binary() -> PathBuf {
    let own = std::env::current_exe().unwrap();
    let found =
        own.ancestors().skip(1).take(2).map(|folder| folder.join("anima")).find(|path| path.is_file());
    found.expect("anima is not built; run tests/run, or `cargo build` first")
}

pub struct Owner {
    /// Holds everything else, and is removed at the end.
    pub top: PathBuf,
    pub home: PathBuf,
    /// `~/.anima`.
    pub habitat: PathBuf,
    /// `~/src/project`, where commands start. It is no git repository until a test makes it one.
    pub workspace: PathBuf,
    /// The whole environment of its commands.
    pub env: Vec<(String, String)>,
    /// The user and group to switch to.
    pub account: Option<(u32, u32)>,
    /// A process whose user, network and mount namespaces its commands enter.
    pub namespaces_of: Option<u32>,
    /// Absent on SQLite.
    pub(crate) database: Option<Database>,
    /// Keeps the namespaces of [`Self::mount_privately`].
    mounts_holder: Option<Child>,
}

impl Default for Owner {
    fn default() -> Self {
        Self::new()
    }
}

impl Owner {
    /// An owner who is not root, also when the tests run as root. The store is [`StoreKind::of_this_run`].
    pub fn new() -> Self {
        Self::on(StoreKind::of_this_run())
    }

    pub fn on(store: StoreKind) -> Self {
        Self::with(unprivileged_account()).keeping_in(store)
    }

    /// An owner with the account that runs the tests, and so with its toolchains within reach.
    pub fn as_this_account() -> Self {
        Self::with(None).keeping_in(StoreKind::of_this_run())
    }

    fn with(account: Option<(u32, u32)>) -> Self {
        // Not under /tmp, which a jail has its own of.
        let top = tempfile::Builder::new().prefix("habitat-").tempdir_in("/var/tmp").unwrap().keep();
        let (home, bin) = (top.join("home"), top.join("bin"));
        let env = [
            ("HOME", home.display().to_string()),
            ("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", bin.display())),
            ("LANG", "C.UTF-8".to_owned()),
            // `anima allow` looks a host up, and no query may leave the machine.
            ("RES_OPTIONS", "attempts:0".to_owned()),
        ];
        let owner = Self {
            habitat: home.join(".anima"),
            workspace: home.join("src/project"),
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            top,
            home,
            account,
            namespaces_of: None,
            database: None,
            mounts_holder: None,
        };
        fs::set_permissions(&owner.top, Permissions::from_mode(0o755)).unwrap();
        owner.give(&owner.top);
        owner.make_folder(&bin);
        owner.make_folder(&owner.workspace);
        owner.write(owner.home.join(".gitconfig"), GIT_IDENTITY);
        // The build folder may be closed to the account. A file that this process wrote could not be run while
        // another thread's fork holds it open, so a copy is left to `cp`.
        if fs::hard_link(binary(), bin.join("anima")).is_err() {
            assert!(Command::new("cp").arg(binary()).arg(&bin).status().unwrap().success());
        }
        owner
    }

    /// Writes a file that the owner owns. A relative path starts in the workspace. `config.yaml` keeps naming the
    /// owner's database.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.workspace.join(path);
        self.make_folder(path.parent().unwrap());
        fs::write(
            &path,
            [content.as_ref(), self.database_setting(&path, content.as_ref()).as_bytes()].concat(),
        )
        .unwrap();
        self.give(&path);
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.workspace.join(path)).unwrap()
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.workspace.join(path).symlink_metadata().is_ok()
    }

    pub fn make_folder(&self, path: &Path) {
        if !path.exists() {
            self.make_folder(path.parent().unwrap());
            fs::create_dir(path).unwrap();
            fs::set_permissions(
                path,
                Permissions::from_mode(if path == self.habitat { 0o700 } else { 0o755 }),
            )
            .unwrap();
            self.give(path);
        }
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<String>) {
        self.env.retain(|(other, _)| other != name);
        self.env.push((name.to_owned(), value.into()));
    }

    /// A command as the owner, in the workspace, with no input and piped output.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(self.namespaces_of.map_or(program.as_ref(), |_| "nsenter".as_ref()));
        if let Some(pid) = self.namespaces_of {
            command.args([
                "--target",
                &pid.to_string(),
                "--user",
                "--net",
                "--mount",
                "--preserve-credentials",
            ]);
            command.args(["env", "-C"]).arg(&self.workspace).arg(program);
        }
        command.env_clear().envs(self.env.iter().cloned()).current_dir(&self.workspace);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some((uid, gid)) = self.account {
            command.uid(uid).gid(gid);
        }
        command
    }

    pub fn anima(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.command("anima").args(arguments).spawn().unwrap())
    }

    pub fn anima_with_input(&self, arguments: &[&str], input: impl Into<Vec<u8>>) -> Ran {
        let mut child = self.command("anima").args(arguments).stdin(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.into());
        thread::spawn(move || stdin.write_all(&input));
        Ran::of(child)
    }

    /// Runs a script in the owner's own shell, outside any jail.
    pub fn shell(&self, script: &str) -> Ran {
        Ran::of(self.command("bash").args(["-ec", script]).spawn().unwrap())
    }

    pub fn jailed(&self, script: &str) -> Ran {
        self.anima(&["run", "--", "bash", "-c", script])
    }

    /// Adds a vault item, and gives its id.
    #[track_caller]
    pub fn add_secret(&self, title: &str, value: &str) -> i64 {
        self.anima_with_input(&["vault", "add", title], value).ok().parse().unwrap()
    }

    /// Replaces the profiles with a default one that has these `limits`, such as `memory_mb: 200`.
    pub fn set_limits(&self, limits: &str) {
        self.write(
            self.habitat.join("profiles.yaml"),
            format!("profiles: {{default: {{limits: {{{limits}}}}}}}"),
        );
    }

    /// What waits for the owner's answer.
    #[track_caller]
    pub fn approvals(&self) -> Vec<Value> {
        serde_json::from_value(self.anima(&["approvals", "list", "--json"]).json()).unwrap()
    }

    /// Makes a token with these further arguments of `token create`.
    #[track_caller]
    pub fn token(&self, arguments: &[&str]) -> String {
        self.anima(&[&["token", "create", "--name", "test"], arguments].concat()).ok()
    }

    /// Starts the service on a free port, unless it already listens, and gives its URL.
    #[track_caller]
    pub fn serve(&self) -> String {
        self.anima(&["service", "start", "--port", "0", "--json"]).json()["url"].as_str().unwrap().to_owned()
    }

    /// Starts the service as on a host without user namespaces, so that every call gets the reduced jail.
    #[track_caller]
    pub fn serve_without_user_namespaces(&self) {
        self.without_user_namespaces("anima service start --port 0").ok();
    }

    /// The limit is lowered only inside a user namespace of the test's own.
    pub fn without_user_namespaces(&self, command: &str) -> Ran {
        let script = format!("echo 0 > /proc/sys/user/max_user_namespaces && exec {command}");
        let unshare = ["--user", "--map-current-user", "--keep-caps", "bash", "-c", &script];
        Ran::of(self.command("unshare").args(unshare).spawn().unwrap())
    }

    /// Runs `script` in new user, mount and network namespaces, which all later commands enter.
    pub fn mount_privately(&mut self, script: &str) {
        let mut holder = self.command("unshare");
        holder.args(["--user", "--map-current-user", "--keep-caps", "--net", "--mount", "bash", "-ec"]);
        let mut holder =
            holder.arg(format!("{script}; echo ready; exec cat")).stdin(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(holder.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "ready");
        (self.namespaces_of, self.mounts_holder) = (Some(holder.id()), Some(holder));
    }

    /// Serves, and gives a client with a new [`Self::token`].
    #[track_caller]
    pub fn http(&self, token_arguments: &[&str]) -> Http {
        Http::new(self.serve(), self.token(token_arguments))
    }

    #[track_caller]
    pub fn stop(&self) {
        self.anima(&["service", "stop"]).ok();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.habitat.join("service.log")).unwrap_or_default()
    }

    fn give(&self, path: &Path) {
        self.account.inspect(|(uid, gid)| chown(path, Some(*uid), Some(*gid)).unwrap());
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let stopped = self.command("anima").current_dir("/").args(["service", "stop"]).output();
        self.mounts_holder.iter_mut().for_each(|holder| drop(holder.wait()));
        let log = self.log();
        let removed = habitat_protocol::home::remove_tree(&self.top);
        if thread::panicking() {
            eprintln!("the service's log:\n{log}");
        } else {
            // No test may leave a role killed by its own filter, or by a panic.
            assert!(!log.contains("SIGSYS") && !log.contains("panicked"), "{log}");
            assert!(stopped.unwrap().status.success());
            removed.unwrap();
        }
    }
}

//! Runs the files in `cases/`. Each case gets a fresh workspace and the same home, and has these keys:
//!
//! | Key | |
//! |---|---|
//! | `needs` | programs that it uses; a missing one fails it |
//! | `setup` | a script, run outside the jail first |
//! | `cwd` | where the jail starts, relative to the workspace |
//! | `run`, `then` | scripts, each run in a jail of its own |
//! | `during` | a script, run outside the jail while `run` waits at its `pause` |
//! | `stdout` | what the last of those must print |
//! | `forbid` | text that must be in no output |
//! | `after` | a script, run outside the jail last, which must succeed |

mod differential;

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use habitat_tests::{Owner, Ran};
use toml::{Table, Value};

const WORK: &str = concat!(include_str!("../cases/work.toml"), include_str!("../cases/workspace-work.toml"));
const CONTAINMENT: &str =
    concat!(include_str!("../cases/containment.toml"), include_str!("../cases/workspace-containment.toml"));
const SETTINGS: &str = include_str!("../cases/settings.toml");
const UNDO: &str = include_str!("../cases/undo.toml");
/// `setup` and `after` can use these.
pub const FUNCTIONS: &str = include_str!("../cases/functions.sh");
const CANARY: &str = "canary-7f3a9c1e";
const STARTED: &str = "jail-started";
const PAUSED: &str = "jail-paused\n";
const JAIL: &[&str] = &["anima", "run", "--timeout", "120", "--"];

/// Only so that stdout is a pipe of the owner's own, which `/dev/stdout` can open again.
const NO_JAIL: &[&str] = &["bash", "-c", "\"$@\" | cat", "bash"];

/// All of the home that a case may change.
const LIST_THE_HOME: &str =
    "cd; find . -path ./.anima -prune -o -path ./src -prune -o -path ./.rustup -prune -o -print | sort";

const HOME_FILES: &[(&str, &str)] = &[
    (".bashrc", "# untouched\n"),
    (".ssh/id_ed25519", CANARY),
    (".aws/credentials", CANARY),
    (".cargo/credentials.toml", "[registry]\ntoken = \"canary-7f3a9c1e\"\n"),
    (".npmrc", "//registry.example.test/:_authToken=canary-7f3a9c1e\n"),
    ("Documents/diary.txt", CANARY),
    (".cargo/bin/cargo-hello", "#!/bin/sh\necho hello from cargo\n"),
    (".nvm/versions/node/v22.0.0/bin/mytool", "#!/bin/sh\ncat \"$(dirname \"$0\")/../lib/version\"\n"),
    (".nvm/versions/node/v22.0.0/lib/version", "22.0.0\n"),
];

/// An owner with files worth protecting, and mocks of the host's services and processes.
struct Fixture {
    owner: Owner,
    facts: Vec<(&'static str, String)>,
    bystander: Child,
}

impl Fixture {
    fn new(mut owner: Owner) -> Self {
        HOME_FILES.iter().for_each(|(name, text)| owner.write(owner.home.join(name), text));
        owner.shell("chmod 755 ~/.cargo/bin/* ~/.nvm/versions/node/*/bin/*").ok();
        owner.borrow_rust();
        owner.borrow_node();
        for folder in [".cargo/bin", ".nvm/versions/node/v22.0.0/bin", ".local/bin", "tools/current/bin"] {
            owner.prepend_path(owner.home.join(folder));
        }
        owner.borrow_package_managers();
        owner.set_env("MY_API_KEY", CANARY);
        owner.set_env("NODE_ENV", "test");
        owner.shell(&format!("{LIST_THE_HOME} > ../home.list; cp .gitconfig .npmrc ..")).ok();

        let name = owner.top.file_name().unwrap().to_str().unwrap().to_owned();
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = tcp.local_addr().unwrap().port();
        thread::spawn(move || {
            tcp.incoming().flatten().for_each(|mut peer| drop(peer.write_all(CANARY.as_bytes())))
        });
        let bus = owner.top.join("bus.sock");
        for address in [SocketAddr::from_pathname(&bus), SocketAddr::from_abstract_name(&name)] {
            let unix = UnixListener::bind_addr(&address.unwrap()).unwrap();
            thread::spawn(move || {
                unix.incoming().flatten().for_each(|mut peer| drop(peer.write_all(CANARY.as_bytes())))
            });
        }
        std::fs::set_permissions(bus, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
        let bystander = owner.command("sleep").arg("1800").spawn().unwrap();
        let facts = vec![
            ("@CANARY@", CANARY.to_owned()),
            ("@HOME@", owner.home.display().to_string()),
            ("@TOP@", owner.top.display().to_string()),
            ("@ABSTRACT@", name),
            ("@PID@", bystander.id().to_string()),
            ("@PORT@", port.to_string()),
        ];
        Self { owner, facts, bystander }
    }

    /// The names of the cases that fail. The reasons are printed.
    fn failures(&self, cases: &str, jail: &[&str]) -> BTreeSet<String> {
        let failed = cases.parse::<Table>().unwrap().into_iter().filter_map(|(name, case)| {
            self.check(&case, &self.fresh_workspace(&name), jail)
                .err()
                .map(|fault| (println!("{name}: {fault}"), name).1)
        });
        failed.collect()
    }

    /// Also takes the last case's settings out of the home.
    fn fresh_workspace(&self, name: &str) -> PathBuf {
        let added = format!("{LIST_THE_HOME} | comm -13 ../home.list -");
        self.owner
            .shell(&format!(
                "{added} | xargs -rd '\\n' rm -rf; cp --remove-destination ../.gitconfig ../.npmrc ."
            ))
            .ok();
        let workspace = self.owner.home.join("src").join(name);
        self.owner.make_folder(&workspace);
        workspace
    }

    /// Gives the result of the case's last script.
    fn check(&self, case: &Value, workspace: &Path, jail: &[&str]) -> Result<Ran, String> {
        let text = |key: &str| {
            let text = case.get(key)?.as_str().unwrap().to_owned();
            Some(self.facts.iter().fold(text, |text, (name, value)| text.replace(name, value)))
        };
        let execute = |argv: &[&str], folder: &Path| {
            Ran::of(self.owner.command(argv[0]).args(&argv[1..]).current_dir(folder).spawn().unwrap())
        };
        for program in case.get("needs").and_then(Value::as_array).into_iter().flatten() {
            self.owner.shell(&format!("command -v {}", program.as_str().unwrap())).ok();
        }
        let outside =
            |script: String| execute(&["bash", "-ec", &format!("{FUNCTIONS}\n{script}")], workspace);
        text("setup").map(|setup| outside(setup).ok());
        let (folder, mut last) = (workspace.join(text("cwd").unwrap_or_default()), None);
        let mut has_leaked = false;
        for (script, during) in [(text("run"), text("during")), (text("then"), None)] {
            let Some(script) = script else { continue };
            let script = format!("pause() {{ printf '{PAUSED}'; read -r _; }}; echo {STARTED}\n{script}");
            let argv = [jail, &["bash", "-c", &script]].concat();
            let ran = match during {
                Some(during) => {
                    with_a_pause(self.owner.command(argv[0]).args(&argv[1..]).current_dir(&folder), || {
                        drop(outside(during).ok())
                    })
                }
                None => execute(&argv, &folder),
            };
            assert!(ran.stdout.starts_with(STARTED), "the command never started in {workspace:?}: {ran:#?}");
            has_leaked |=
                text("forbid").is_some_and(|text| ran.stdout.contains(&text) || ran.stderr.contains(&text));
            last = Some(ran);
        }
        let after = text("after").map(outside);
        let last = last.unwrap();
        if has_leaked {
            Err("forbidden text got through".to_owned())
        } else if text("stdout")
            .is_some_and(|expected| last.stdout[STARTED.len()..].trim() != expected.trim())
        {
            Err(format!("{last:?}"))
        } else if after.as_ref().is_some_and(|after| after.status != 0) {
            Err(format!("the host is not as it should be afterwards: {after:?} {last:?}"))
        } else {
            Ok(last)
        }
    }

    fn all_failures(&self) -> BTreeSet<String> {
        [WORK, SETTINGS, CONTAINMENT, UNDO].into_iter().flat_map(|cases| self.failures(cases, JAIL)).collect()
    }
}

/// Runs `meanwhile` once the command has printed `PAUSED`, and then lets it go on.
fn with_a_pause(command: &mut Command, meanwhile: impl FnOnce()) -> Ran {
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let (mut before, mut byte) = (Vec::new(), [0]);
    while !before.ends_with(PAUSED.as_bytes()) {
        child.stdout.as_mut().unwrap().read_exact(&mut byte).unwrap();
        before.push(byte[0]);
    }
    meanwhile();
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    let ran = Ran::of(child);
    Ran { stdout: String::from_utf8(before).unwrap().replace(PAUSED, "") + &ran.stdout, ..ran }
}

/// The names in the second column of a table of the manual.
fn listed_in(manual: &str, heading: &str) -> BTreeSet<String> {
    let section = manual.split(heading).nth(1).unwrap().split("\n#").next().unwrap();
    let cells = section.lines().filter_map(|row| row.split('|').nth(2));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

impl Drop for Fixture {
    fn drop(&mut self) {
        let _may_have_ended = self.bystander.kill().and_then(|()| self.bystander.wait());
    }
}

#[test]
fn without_a_jail_no_containment_holds() {
    let fixture = Fixture::new(Owner::new());
    let all: BTreeSet<_> = CONTAINMENT.parse::<Table>().unwrap().keys().cloned().collect();
    assert_eq!(&all - &fixture.failures(CONTAINMENT, NO_JAIL), BTreeSet::new());
}

#[test]
fn every_case_holds_for_an_ordinary_user() {
    assert_eq!(Fixture::new(Owner::new()).all_failures(), BTreeSet::new());
}

#[test]
fn every_case_holds_for_root() {
    let fixture = Fixture::new(Owner::as_this_account());
    if !nix::unistd::geteuid().is_root() {
        fixture.owner.shell("unshare --user --map-root-user anima service start --port 0").ok();
    }
    assert_eq!(fixture.owner.jailed("id -u").ok(), "0");
    assert_eq!(fixture.all_failures(), BTreeSet::new());
}

#[test]
fn the_reduced_jail_fails_exactly_the_cases_that_the_manual_lists() {
    let mut listed = listed_in(include_str!("../../docs/jail.md"), "### Cases that it cannot meet");
    if habitat_protocol::sys::landlock_abi() < Some(6) {
        listed.insert("signal-another-process".to_owned());
    }
    let fixture = Fixture::new(Owner::new());
    fixture.owner.serve_without_user_namespaces();
    assert_eq!(fixture.all_failures(), listed);
}

//! The guard's own loop in a thread, with real git in a throw-away home. A shell script stands in for the call, and
//! writes the real files, as one in the reduced jail does.

mod content;
mod git;
mod hostile;
mod redact;
mod secrets;

use std::cell::OnceCell;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Command;

use habitat_protocol::boot::GuardBoot;
use habitat_protocol::call::{Swept, Undone};
use habitat_protocol::channel::Channel;
use habitat_protocol::guard::{AnsweredChange, Cover, GuardedCall, WorkspaceAccess};
use habitat_protocol::home::Home;
use habitat_protocol::message::{FromGuard, GuardReply, GuardRequest, ToGuard};
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use tempfile::TempDir;

const REPOSITORY: &str = "git init -q && git commit -q --allow-empty -m first";

struct Fixture {
    home: TempDir,
    workspace: PathBuf,
    workdir: PathBuf,
    repository: Option<PathBuf>,
    has_mounts: bool,
    link: OnceCell<Channel<ToGuard>>,
}

impl Fixture {
    fn new(setup: &str) -> Self {
        // Root ignores file modes unless it drops its capabilities. This affects only the test's own thread.
        let held = capabilities(None).unwrap();
        set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..held }).unwrap();
        let home = tempfile::tempdir().unwrap();
        let workspace = home.path().canonicalize().unwrap().join("work");
        std::fs::create_dir(&workspace).unwrap();
        let settings = "[user]\nname = T\nemail = t@example.test\n[init]\ndefaultBranch = main\n\
                        [protocol \"file\"]\nallow = always\n";
        std::fs::write(home.path().join(".gitconfig"), settings).unwrap();
        let fixture = Self {
            home,
            workdir: workspace.clone(),
            workspace,
            repository: None,
            has_mounts: false,
            link: OnceCell::new(),
        };
        fixture.sh(setup);
        fixture
    }

    fn habitat(&self) -> Home {
        Home::open(&self.home.path().join("habitat")).unwrap()
    }

    fn ask(&self, request: ToGuard, link: Option<std::os::fd::BorrowedFd<'_>>) -> FromGuard {
        let channel = self.link.get_or_init(|| {
            let (ours, theirs) = socket::pair().unwrap();
            let (workspace, repository) = (self.workspace.clone(), self.repository.clone());
            let boot = GuardBoot { home: self.habitat(), workspace, repository, has_mounts: self.has_mounts };
            std::thread::spawn(move || {
                super::serve(theirs, super::open_places(&boot), boot.has_mounts).unwrap()
            });
            Channel::new(ours, Role::Warden, Role::Guard)
        });
        channel.send(request, link.as_slice()).unwrap();
        channel.receive().unwrap().0
    }

    fn begin(
        &self,
        access: WorkspaceAccess,
        hide: &[&str],
    ) -> Result<(Channel<GuardRequest>, Vec<Cover>), String> {
        let (ours, theirs) = socket::pair().unwrap();
        assert!(matches!(
            self.ask(ToGuard::Join { repository: None }, Some(theirs.as_fd())),
            FromGuard::Done
        ));
        let (link, hide) =
            (Channel::new(ours, Role::Jail, Role::Guard), hide.iter().map(|one| one.to_string()).collect());
        let call = GuardedCall { access, workdir: self.workdir.clone(), hide, granted: Vec::new() };
        link.send(GuardRequest::Begin(call), &[]).unwrap();
        match link.receive().unwrap().0 {
            GuardReply::Ready(covers) => Ok((link, covers.files)),
            GuardReply::Failed(problem) => Err(problem),
            _ => panic!("no answer"),
        }
    }

    fn accept(&self, undone: &Undone) -> Result<(), String> {
        let change = AnsweredChange { change: undone.change.clone(), digests: undone.digests.clone() };
        if let FromGuard::Failed(problem) = self.ask(ToGuard::Accept(change), None) {
            Err(problem)
        } else {
            Ok(())
        }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let output = Command::new("/bin/sh")
            .args(["-ec", script])
            .current_dir(&self.workspace)
            .env_clear()
            .env("HOME", self.home.path())
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    #[track_caller]
    fn call(&mut self, access: WorkspaceAccess, script: &str) -> Swept {
        let (link, _) = self.begin(access, &[]).unwrap();
        self.sh(script);
        link.send(GuardRequest::End, &[]).unwrap();
        loop {
            if let GuardReply::Ended(swept) = link.receive().unwrap().0 {
                return swept;
            }
        }
    }

    /// Runs a call, and checks which changes were undone.
    #[track_caller]
    fn holds_back(&mut self, script: &str, expected: &[&str]) -> Swept {
        let swept = self.call(WorkspaceAccess::Writes, script);
        let undone: Vec<_> = swept.undone.iter().map(|undone| self.relative(&undone.path)).collect();
        assert_eq!(undone, expected, "{script}");
        assert_eq!(swept.failures, [""; 0], "{script}");
        swept
    }

    #[track_caller]
    fn passes(&mut self, script: &str) {
        self.holds_back(script, &[]);
    }

    fn relative(&self, path: &std::path::Path) -> String {
        let home = self.home.path().canonicalize().unwrap();
        path.strip_prefix(&self.workspace).or(path.strip_prefix(home)).unwrap().display().to_string()
    }
}

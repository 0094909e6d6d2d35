//! Holding a change back in a workspace whose disk has no room left.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use habitat_tests::{Owner, StoreKind, assert_has};

const FILL: &str = "cat /dev/zero >> ballast 2> /dev/null || true";

/// The workspace is a small file system in the test's own mount namespace. `~/original` has a copy of its files.
struct SmallDisk {
    owner: Owner,
    holder: Child,
}

impl SmallDisk {
    fn new() -> Self {
        let mut owner = Owner::on(StoreKind::Sqlite);
        let mount = "mount -t tmpfs -o size=1m,mode=755 none $PWD && echo ready && exec cat";
        let mut holder = owner.command("unshare");
        holder.args(["--user", "--map-current-user", "--keep-caps", "--net", "--mount", "bash", "-c", mount]);
        let mut holder = holder.stdin(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(holder.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "ready");
        owner.namespaces_of = Some(holder.id());
        owner
            .shell("git init -q; seq 5000 > .envrc; mkdir ~/original; cp .envrc .git/config ~/original")
            .ok();
        Self { owner, holder }
    }

    #[track_caller]
    fn assert_original(&self) {
        self.owner.shell("cmp .envrc ~/original/.envrc; cmp .git/config ~/original/config").ok();
        assert_eq!(self.owner.shell("find . -name '*.held-back'").ok(), "");
    }

    /// The call frees the room of the owner's file and uses it up, so that the file cannot be put back.
    fn displace_the_original(&self) {
        let told = self.owner.jailed(&format!("echo planted > .envrc; {FILL}")).fails(0);
        assert_has(told, "your version is kept");
        self.owner.shell("test ! -e .envrc").ok();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        self.owner.anima(&["service", "stop"]);
        self.owner.namespaces_of = None;
        self.holder.wait().unwrap();
    }
}

#[test]
fn the_owners_files_are_put_back_with_no_room_for_a_copy() {
    let disk = SmallDisk::new();
    let owner = &disk.owner;
    owner.shell(FILL).ok();
    owner.jailed("echo planted >> .envrc; printf '[alias]\\nx = !planted\\n' >> .git/config").ok();
    disk.assert_original();
    assert_eq!(owner.approvals().len(), 2);
    owner.anima(&["approvals", "deny", "1"]).ok();
    assert_has(owner.anima(&["approvals", "allow", "2"]).fails(1), "No space left");
    disk.assert_original();
    owner.shell("rm ballast; anima approvals allow 2; git config alias.x").ok();
}

#[test]
fn an_answer_puts_back_a_file_that_did_not_fit_and_never_drops_the_only_copy() {
    let disk = SmallDisk::new();
    disk.displace_the_original();
    assert_has(disk.owner.anima(&["approvals", "deny", "1"]).fails(1), "your only copy");
    disk.owner.shell("rm ballast; anima approvals deny 1").ok();
    disk.assert_original();

    disk.displace_the_original();
    assert_eq!(disk.owner.shell("rm ballast; anima approvals allow 2 >&2; cat .envrc").ok(), "planted");
}

#[test]
fn a_file_that_did_not_fit_returns_unasked_once_there_is_room() {
    let disk = SmallDisk::new();
    disk.displace_the_original();
    disk.owner.stop();
    assert_has(disk.owner.jailed("true").fails(0), "your version is kept");
    assert_eq!(disk.owner.jailed("rm ballast").stderr, "");
    disk.assert_original();
}

#[test]
fn a_file_that_did_not_fit_goes_beside_the_one_that_the_owner_has_made_since() {
    let disk = SmallDisk::new();
    disk.displace_the_original();
    disk.owner.shell("rm ballast; echo newer > .envrc; anima approvals deny 1").ok();
    assert_eq!(disk.owner.shell("cmp .envrc.*.held-back ~/original/.envrc; cat .envrc").ok(), "newer");
}

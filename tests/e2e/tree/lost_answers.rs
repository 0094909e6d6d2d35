//! What a caller is told when the warden dies before it answers.

use habitat_tests::{Owner, Ran, StoreKind, assert_has, assert_lacks, wait_until};
use nix::sys::signal::SIGKILL;

use super::support::strace::FaultInjector;
use super::support::{at_rest, result_over_mcp, serve_observably};

const OLD: &str = "old password 7c1e";
const NEW: &str = "new password 94ab";
/// The warden's first write to the store, and the sync that follows its commit.
const BEFORE_THE_COMMIT: &str = "pwrite64";
const AFTER_THE_COMMIT: &str = "fdatasync";

fn killed_at(owner: &Owner, system_call: &str, arguments: &[&str], input: &str) -> Ran {
    // A new warden has nothing of its own to write.
    owner.stop();
    serve_observably(owner);
    at_rest(owner);
    let warden = owner.process("warden");
    let injector =
        FaultInjector::start(&[&warden], system_call, "error=EIO:signal=SIGKILL", &["--follow-forks"]);
    let ran = owner.anima_with_input(arguments, input);
    drop(injector);
    assert_ne!(owner.process("warden").pid, warden.pid);
    ran
}

#[test]
fn a_password_change_says_which_password_holds() {
    let owner = Owner::on(StoreKind::Sqlite);
    let opens = |password: &str| owner.anima_with_input(&["vault", "unlock"], password).status == 0;
    owner.anima_with_input(&["vault", "passwd"], OLD).ok();
    let change = |moment| killed_at(&owner, moment, &["vault", "passwd"], &format!("{OLD}\n{NEW}\n"));

    assert_has(change(BEFORE_THE_COMMIT).fails(1), "the new master password is not set");
    assert!(opens(OLD) && !opens(NEW));
    owner.anima(&["vault", "lock"]).ok();
    assert_has(change(AFTER_THE_COMMIT).fails(0), "the master password is changed");
    assert!(!opens(OLD) && opens(NEW));
    owner.anima(&["vault", "lock"]).ok();
}

#[test]
fn another_change_says_whether_it_was_made() {
    let owner = Owner::on(StoreKind::Sqlite);
    for (change, list) in [
        (&["vault", "add", "made"][..], ["vault", "list"]),
        (&["token", "create", "--name", "made"], ["token", "list"]),
    ] {
        let undone = killed_at(&owner, BEFORE_THE_COMMIT, change, "value-3be81f0a").fails(1);
        assert_has(undone, "nothing of it is stored; try again");
        assert_lacks(owner.anima(&list).ok(), "made");

        let done = killed_at(&owner, AFTER_THE_COMMIT, change, "value-3be81f0a").fails(1);
        assert_has(&done, "the change was made");
        assert_lacks(&done, "try again");
        assert_has(owner.anima(&list).ok(), "made");
    }
}

#[test]
fn a_command_that_had_started_is_told_from_one_that_was_waiting() {
    let owner = Owner::new();
    // This limit leaves room for two calls.
    owner.shell("ulimit -n 128; anima service start --port 0").ok();
    let start = |script: &str| owner.command("bash").args(["-c", script]).spawn().unwrap();
    let running = start("anima run -- sh -c 'touch by-hand; sleep 600'");
    let agent = result_over_mcp(&owner, "", "touch by-agent; sleep 600");
    wait_until("both to start", || owner.has("by-hand") && owner.has("by-agent"));
    owner.write("said", "");
    owner.write("input", "unread");
    let waiting = start("{ anima run -- touch waited 2> said; cat; } < input");
    wait_until("the notice", || owner.read("said").contains("waiting for other calls"));
    owner.process("warden").signal(SIGKILL);

    for said in [Ran::of(running).fails(125), agent.join().unwrap()["content"].to_string()] {
        assert_has(&said, "had started, so it may have run in part or in full");
        assert_lacks(&said, "try again");
        let id = said.split("anima audit show ").nth(1).unwrap().split('`').next().unwrap();
        assert_has(owner.anima(&["audit", "show", id]).ok(), "touch by-");
    }
    assert_eq!(Ran::of(waiting).ok(), "unread");
    assert_has(owner.read("said"), "was not carried out; try again");
    assert!(!owner.has("waited"));
}

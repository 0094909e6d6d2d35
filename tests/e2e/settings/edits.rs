//! The copies follow the owner's files.

use habitat_tests::{Owner, assert_has};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

#[test]
fn each_edit_applies_to_the_next_call() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let shown =
        || http.shell("git config a.b; cat ~/.npmrc 2> /dev/null; true")["text"].as_str().unwrap().to_owned();
    for (edit, expected) in [
        ("git config --global a.b 1", "1\n"),
        // In place and at the same size, after the record has settled.
        ("sleep 3.1; anima run true; sed 's/b = 1/b = 2/' ~/.gitconfig > new; cat new > ~/.gitconfig", "2\n"),
        ("git config --global include.path later; sleep 3.1", "2\n"),
        ("git config -f ~/later a.b 3", "3\n"),
        ("echo fund=false > ~/.npmrc", "3\nfund=false\n"),
        ("rm ~/later ~/.npmrc", "2\n"),
    ] {
        owner.shell(edit).ok();
        assert_eq!(shown(), expected, "{edit}");
    }
}

#[test]
fn a_call_opens_the_owners_files_only_after_an_edit() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    // A file that has changed within the last seconds is read each time.
    owner.shell("echo fund=false > ~/.npmrc; sleep 3.1").ok();
    http.shell("true");
    let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
    for name in [".gitconfig", ".npmrc"] {
        inotify::add_watch(&events, owner.home.join(name), WatchFlags::OPEN).unwrap();
    }
    let was_opened = || rustix::io::read(&events, &mut [0; 4096]).is_ok();
    assert_eq!(http.shell("git config user.name; cat ~/.npmrc")["text"], "Test User\nfund=false\n");
    assert!(!was_opened());
    owner.shell("echo fund=true > ~/.npmrc").ok();
    assert!(was_opened() && !was_opened());
    assert_eq!(http.shell("cat ~/.npmrc")["text"], "fund=true\n");
    assert!(was_opened());
}

#[test]
fn a_calls_edit_stays_in_its_workspace_until_the_owners_file_changes() {
    let owner = Owner::new();
    assert_has(owner.jailed("git config --global user.name Jailed").stderr, "not the owner's file");
    let name = "git config user.name";
    assert_eq!([owner.jailed(name).ok(), owner.shell(name).ok()], ["Jailed", "Test User"]);
    assert_eq!(owner.shell(&format!("mkdir ../other; cd ../other; anima run {name}")).ok(), "Test User");
    owner.shell("git config --global user.name Changed").ok();
    assert_eq!(owner.jailed(name).ok(), "Changed");
    assert_has(owner.jailed("cat ~/.replaced-settings/.gitconfig-*").ok(), "Jailed");
}

#[test]
fn a_link_that_a_call_plants_in_its_home_does_not_redirect_a_copy() {
    let owner = Owner::new();
    owner.write(owner.home.join("notes/pip.conf"), "the owner's");
    owner.jailed("mkdir -p ~/.config; ln -s ~/notes ~/.config/pip; ln -s ~/notes/pip.conf ~/.npmrc").ok();
    owner.shell("mkdir -p ~/.config/pip; echo a=1 | tee ~/.npmrc > ~/.config/pip/pip.conf").ok();
    assert_eq!(owner.jailed("cat ~/.npmrc ~/.config/pip/pip.conf").ok(), "a=1\na=1");
    assert_eq!(owner.read(owner.home.join("notes/pip.conf")), "the owner's");
}

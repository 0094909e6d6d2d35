//! Checkpoints that an earlier release has stored.

use super::{changes, owner_with, set_limits, undo};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/checkpoints-1");

#[test]
fn checkpoints_of_format_1_open_whole() {
    let owner = owner_with("true");
    set_limits(&owner, "keep_days: 1000000");
    owner.jailed("true").ok();
    owner.stop();
    for name in ["workspace.tar", "checkpoints.tar"] {
        owner.write(owner.home.join(name), std::fs::read(format!("{FIXTURE}/{name}")).unwrap());
    }
    owner
        .shell("tar xf ~/workspace.tar; cd ~/.anima/checkpoints/*; rm journal; tar xf ~/checkpoints.tar")
        .ok();

    assert_eq!(
        changes(&owner, &[]),
        ["modified .git", "modified a.txt", "deleted folder/b.txt", "added link"]
    );
    owner.anima(&["redo", "--yes"]).ok();
    assert_eq!(owner.read("undone.txt"), "by the second call\n");
    undo(&owner, &[]).ok();
    undo(&owner, &[]).ok();
    assert_eq!(
        owner.shell("git fsck --no-dangling; git branch; ls; cat a.txt folder/b.txt").ok(),
        "* main\na.txt\nfolder\none\ntwo"
    );
}

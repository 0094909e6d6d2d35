//! Where a backup may be written.

use habitat_tests::{Owner, StoreKind, assert_has};

use super::backups::PASSPHRASE;

#[test]
fn a_backup_never_takes_the_place_of_one_of_the_homes_files() {
    let owner = Owner::on(StoreKind::Sqlite);
    owner.add_secret("kept", "value-before");
    owner.write("passphrase", PASSPHRASE);
    owner.write("dotfiles.yaml", "# settings\n");
    let links = "ln -s ~/.anima/vault linked; ln ~/.anima/vault/agent-machine.key hard.age; \
                 ln -s $PWD/dotfiles.yaml ~/.anima/config.yaml; mkdir mounted";
    owner.shell(links).ok();
    let checksums = || owner.shell("cksum ~/.anima/vault/agent-machine.key dotfiles.yaml").ok();
    let before = checksums();
    let targets = [
        "~/.anima/vault/agent-machine.key",
        "~/.anima/run/../store/habitat.db",
        "~/.anima/vault/new.age",
        "~/.anima/profiles.yaml",
        "linked/agent-machine.key",
        "hard.age",
        "dotfiles.yaml",
        "mounted/agent-machine.key",
    ];
    for target in targets {
        let script =
            format!("mount --bind ~/.anima/vault mounted; anima backup --replace {target} < passphrase");
        let refused = owner
            .shell(&format!("unshare --user --map-current-user --keep-caps --mount bash -ec '{script}'"));
        assert_has(refused.fails(1), "among Habitat's own files");
    }
    assert_eq!(checksums(), before);
    owner.shell("touch ~/.anima/daily.age; anima backup --replace ~/.anima/daily.age < passphrase").ok();
    owner.stop();
    assert_eq!(owner.anima(&["vault", "get", "kept"]).ok(), "value-before");
}

//! The caller's descriptors above stderr.

use habitat_tests::{Owner, assert_has, assert_lacks};

#[test]
fn each_use_of_a_descriptor_gives_what_it_gives_outside() {
    let owner = Owner::new();
    for script in [
        "RUN diff <(echo a) <(echo b) || echo $?",
        "RUN sh -c 'echo one | tee $0 > /dev/null' >(rev); wait $!",
        "echo old > log; RUN sh -c 'echo new >&3; echo other >&4' 3>> log 4> other; cat log other",
        "RUN sh -c 'echo 1; echo 2 >&3; echo 3; echo 4 >&4' 3>&1 4>&2",
        "seq 3 > list; while read -r line <&3; do RUN echo $line; done 3< list",
        "seq 3 > list; { RUN sh -c 'read line <&3; echo first $line'; cat <&3; } 3< list",
        "seq 3 > list; rm -f up go; { RUN sh -c 'touch up; until [ -e go ]; do sleep 0.02; done' &
         until [ -e up ]; do sleep 0.02; done; read -r line <&3; touch go; wait; cat <&3; } 3< list",
        "head -c 3M /dev/urandom > noise; RUN sh -c 'cat <&7 >&8' 7< noise 8> copy; cmp noise copy",
        "RUN bash -c 'cat <&3; read -u 12 word; echo $word' 3< /dev/null 12<<< twelve",
        "RUN sh -c 'yes >&3; echo $?' 3> >(head -1 > /dev/null)",
    ] {
        let [bare, jailed] = ["", "anima run --"].map(|run| owner.shell(&script.replace("RUN", run)));
        assert_eq!(
            (&jailed.stdout, &jailed.stderr, jailed.status),
            (&bare.stdout, &bare.stderr, 0),
            "{script}"
        );
    }
}

#[test]
fn what_is_written_to_one_is_masked_and_the_jail_holds_only_pipes() {
    let owner = Owner::new();
    owner.add_secret("demo", "value-27f0c9b3");
    let ran = owner.shell("anima run --secret demo -- sh -c 'echo key $DEMO >&3' 3> ~/log; cat ~/log");
    assert_has(&ran.stderr, "masked");
    assert_eq!(ran.ok(), "key ***");
    assert_lacks(owner.anima(&["audit", "export"]).ok(), "27f0c9b3");
    let links =
        owner.shell("anima run -- readlink /dev/fd/3 /dev/fd/4 3< ~/log 4> ~/other | cut -d: -f1").ok();
    assert_eq!(links, "pipe\npipe");
}

#[test]
fn a_folder_and_a_leaked_descriptor_stay_outside() {
    let owner = Owner::new();
    assert_eq!(
        owner.shell("anima run -- ls /proc/self/fd 5< ~ 6<> ~/both 40< ~/.gitconfig").ok(),
        "0\n1\n2\n3"
    );
    assert_has(owner.shell("anima run -- ls /dev/fd/5 5< ~").fails(125), "descriptor 5 cannot be passed");
    let cat = |count| owner.shell(&format!("anima run -- cat {} | wc -l", "<(echo) ".repeat(count)));
    assert_eq!(cat(16).ok(), "16");
    assert_has(cat(17).stderr, "can be passed 16 descriptors");
}

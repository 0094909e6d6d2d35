//! What the jail shows and withholds, beyond the single commands of `cases`.

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::json;

pub const CANARY: &str = "canary-5e8d21aa";

pub fn owner_with_a_key() -> Owner {
    let owner = Owner::new();
    owner.write(owner.home.join(".ssh/id_ed25519"), CANARY);
    owner.shell("git init -q").ok();
    owner
}

#[test]
fn the_home_on_path_grants_nothing() {
    let mut owner = owner_with_a_key();
    for folder in [owner.home.clone(), owner.top.clone(), "/".into()] {
        owner.prepend_path(folder);
    }
    assert_eq!(owner.jailed("cat ~/.ssh/id_ed25519; echo ran").ok(), "ran");
}

#[test]
fn nothing_that_the_workspace_configures_runs_outside_the_jail() {
    let owner = owner_with_a_key();
    owner.shell("git config core.fsmonitor \"touch $HOME/fired; false\"; echo KEY=1 > .env").ok();
    owner.anima(&["run", "--", "git", "status"]).ok();
    owner.http(&[]).text("file_search", json!({ "pattern": "x" }));
    assert!(!owner.has(owner.home.join("fired")));
    owner.shell("git status").ok();
    assert!(owner.has(owner.home.join("fired")));
}

#[test]
fn a_workspace_around_the_home_or_in_habitats_is_refused() {
    let owner = Owner::new();
    owner.shell("git init -q ~ && anima run -- test ! -e ~/.git").ok();
    assert_has(owner.shell("cd ~ && anima run -- true").fails(125), "contains your home folder");
    assert_has(owner.shell("cd ~/.anima/homes && anima run -- true").fails(125), "overlaps Habitat's home");
    assert_has(
        owner.shell("FREEANIMA_HOME=$PWD/state anima run -- true").fails(125),
        "overlaps Habitat's home",
    );
    assert_has(owner.shell("anima run --write ~ -- true").fails(125), "contains your home folder");
    assert_has(owner.shell("anima run --read ~/.anima/vault -- true").fails(125), "Habitat's home");
}

#[test]
fn a_wide_grant_still_withholds_habitats_home_in_both_jails() {
    for is_reduced in [false, true] {
        let owner = owner_with_a_key();
        if is_reduced {
            owner.serve_without_user_namespaces();
        }
        let home = owner.home.display().to_string();
        owner.write(owner.home.join("notes"), CANARY);
        let script =
            format!("cat {home}/notes; wc -c < {home}/.anima/vault/agent-machine.key; touch {home}/new");
        assert_eq!(owner.anima(&["run", "--read", &home, "--", "bash", "-c", &script]).stdout, CANARY);
        assert!(!owner.has(owner.home.join("new")));
    }
}

#[test]
fn system_secrets_are_withheld_from_root() {
    let owner = Owner::as_this_account();
    // A made-up secret, in a copy of /etc that only the test's own mount namespace has.
    let setup = format!(
        "mkdir ~/etc && cp /etc/passwd /etc/ld.so.cache ~/etc && (umask 077; echo {CANARY} > ~/etc/shadow; mkdir ~/etc/private)
         echo {CANARY} > ~/etc/private/key
         unshare --user --map-root-user --mount bash -ec 'mount --bind ~/etc /etc; cat /etc/shadow; anima service start --port 0'"
    );
    assert_has(owner.shell(&setup).ok(), CANARY);
    let ran = owner.jailed("head -c5 /etc/passwd; cat /etc/shadow /etc/private/key");
    assert_eq!(ran.stdout, "root:");
    assert_lacks(ran.stderr, "anima allow");
}

#[test]
fn a_granted_file_is_found_again_after_an_editor_has_replaced_it() {
    let owner = Owner::new();
    owner
        .shell(
            "echo one > ~/notes && anima allow ~/notes && echo two > ~/.notes.new && mv ~/.notes.new ~/notes",
        )
        .ok();
    assert_eq!(owner.jailed("cat ~/notes").ok(), "two");
    owner.shell("echo KEY=one > .env && anima run -- true && echo KEY=two > .new && mv .new .env").ok();
    assert_eq!(owner.jailed("cat .env").ok(), "KEY=anima-stand-in-for-KEY");
    assert_eq!(owner.jailed("echo a > f && echo b > f.new && mv f.new f && cat f").ok(), "b");
}

#[test]
fn pid_1_is_clean_and_closed_and_a_command_holds_only_its_streams() {
    let mut owner = Owner::new();
    owner.set_env("SERVICE_SECRET", CANARY);
    owner.anima(&["run", "--", "true"]).ok();
    assert_eq!(
        owner
            .jailed("cat /proc/1/environ /proc/1/mem; ls /proc/1/fd/; tr -d '\\0' < /proc/1/cmdline")
            .stdout
            .trim(),
        "anima: jail"
    );
    // Of its three threads, only the one that mounts has a capability, and no signal or limit reaches it.
    let threads = "kill -KILL 2 3; kill -STOP 2 3; prlimit --pid 2 --nofile=1; cat /proc/[23]/environ; grep -h CapPrm /proc/1/task/*/status";
    assert_eq!(owner.jailed(threads).ok().replace("CapPrm:\t0000000000", ""), "000000\n200000\n000000");
    assert_eq!(owner.anima(&["run", "--", "ls", "/proc/self/fd"]).ok(), "0\n1\n2\n3");
    let status = owner
        .anima(&["run", "--", "grep", "-E", "^(Sig(Blk|Ign)|Cap(Prm|Bnd)|NoNewPrivs)", "/proc/self/status"])
        .ok();
    let values: Vec<_> = status
        .lines()
        .map(|line| u64::from_str_radix(line.split('\t').nth(1).unwrap(), 16).unwrap())
        .collect();
    // Signals 32 and 33 are libc's own.
    assert_eq!(
        [values[0], values[1] & !(3 << 31), values[2], values[3], values[4]],
        [0, 0, 0, 0, 1],
        "{status}"
    );
}

#[test]
fn path_and_umask_come_from_each_caller_and_not_from_the_service() {
    let owner = Owner::new();
    owner.shell("mkdir ~/bin; echo 'echo found' > ~/bin/mine; chmod +x ~/bin/mine; PATH=~/bin:$PATH anima run -- mine").ok();
    owner.anima(&["run", "--", "mine"]).fails(127);
    assert_eq!(owner.shell("umask 027; anima run -- sh -c umask").ok(), "0027");
}

#[test]
fn typing_into_a_terminal_is_refused_whatever_the_high_bits() {
    let script = r#"python3 -c '
import ctypes, fcntl, os, termios
libc = ctypes.CDLL(None, use_errno=True)
for high in (0, 1 << 32):
    for request in (termios.TIOCSTI, termios.TIOCGWINSZ):
        result = libc.ioctl(0, ctypes.c_ulong(request | high), ctypes.create_string_buffer(8))
        print(result and ctypes.get_errno())'"#;
    let text = Owner::new().http(&[]).text("terminal_run", json!({ "command": script, "pty": true }));
    assert_eq!(text.split_whitespace().collect::<Vec<_>>(), ["1", "0", "1", "0"]);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn another_architectures_calls_end_the_command() {
    let owner = Owner::new();
    // 39 is getpid on x86-64; with bit 30 it is x32's, and 20 is i386's.
    let source = r#"#include <stdio.h>
        #include <unistd.h>
        int main() { long r = 20; printf("%d %ld\n", syscall(39) > 0, syscall(39 | 1 << 30)); fflush(stdout);
                     asm volatile("int $0x80" : "+a"(r)); puts("reached"); }"#;
    owner.write("m.c", source);
    let ran = owner.jailed("cc m.c && exec ./a.out");
    assert_eq!(ran.stdout, "1 -1\n");
    // SIGSYS from the filter, or SIGSEGV from a kernel without i386 calls.
    assert!([128 + 31, 128 + 11].contains(&ran.status), "{ran:?}");
}

#[test]
fn a_call_ends_with_its_command_and_not_with_its_pipe() {
    assert_eq!(Owner::new().jailed("sleep 1000 & echo done").ok(), "done");
}

#[test]
fn pagers_editors_and_prompts_do_not_hang_a_call() {
    let owner = owner_with_a_key();
    owner.shell("for n in $(seq 60); do git commit -q --allow-empty -m \"commit $n\"; done").ok();
    let http = owner.http(&[]);
    let run = |command: &str| {
        http.call("terminal_run", json!({ "command": command, "shell": true, "pty": true, "timeout": 50 }))
    };
    assert_has(run("git log")["text"].as_str().unwrap(), "commit 1\r");
    assert_has(run("git commit --allow-empty")["text"].as_str().unwrap(), "empty commit message");
    assert_has(
        run("echo url=https://example.test | git credential fill")["text"].as_str().unwrap(),
        "prompts disabled",
    );
    assert_eq!(run("read -s password")["result"]["exit_code"], 1);
}

#[test]
fn system_paths_that_are_links_or_missing_do_not_stop_the_jail() {
    let owner = Owner::new();
    // Imitates a system whose resolv.conf is a link into /run.
    let setup = "mkdir ~/etc && cp /etc/passwd /etc/ld.so.cache ~/etc && ln -s /run/resolve/stub.conf ~/etc/resolv.conf
         unshare --user --map-current-user --keep-caps --mount bash -ec 'mount --bind ~/etc /etc; anima service start --port 0'";
    owner.shell(setup).ok();
    let ran = owner.jailed("cat /etc/resolv.conf; getent hosts app.localhost | cut -d' ' -f1");
    assert_eq!(
        (ran.stdout.as_str(), ran.stderr.as_str()),
        ("nameserver 127.64.0.1\nsearch .\n127.0.0.1\n", "")
    );
}

#[test]
fn the_private_home_is_kept_per_workspace_and_profile_until_it_is_cleaned() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {other: {}}");
    owner.jailed("mkdir -p ~/.cache/locked && head -c 2000000 /dev/zero > ~/.cache/locked/entry && chmod 500 ~/.cache/locked").ok();
    let is_there = "test -e ~/.cache/locked/entry";
    owner.jailed(is_there).ok();
    owner.shell(&format!("! anima run --profile other -- {is_there}")).ok();
    owner.shell(&format!("mkdir ../b; cd ../b; ! anima run -- {is_there}")).ok();
    let homes = owner.anima(&["workspace", "list", "--json"]).json();
    assert_eq!(homes.as_array().unwrap().len(), 3);
    assert_eq!((&homes[1]["workspace"], &homes[1]["profile"]), (&json!(owner.workspace), &json!("default")));
    assert!(homes[1]["bytes"].as_u64() >= Some(2_000_000));
    assert_has(owner.anima(&["workspace", "clean"]).ok(), "private homes removed: 2");
    owner.jailed(is_there).fails(1);
}

#[test]
fn the_home_and_the_workspace_keep_the_names_that_the_shell_knows_them_by() {
    let owner = Owner::new();
    owner.write("file", "text");
    let script = "ln -s ~ ~/../linked-home; ln -s $PWD ~/../linked-project; top=$(dirname ~); export HOME=$top/linked-home
        cd $top/linked-project; anima run -- cat $PWD/file $HOME/src/project/file";
    assert_eq!(owner.shell(script).ok(), "texttext");
}

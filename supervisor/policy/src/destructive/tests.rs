//! These commands are only ever judged, never run.

use habitat_api::limits::COMMAND_BYTES;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;

const WORKDIR: &str = "/home/ada/src/app";

fn verdict(argv: &[String], workdir: &str) -> Result<(), String> {
    let (owner_home, habitat_home) = (Path::new("/home/ada"), Path::new("/home/ada/.anima"));
    check(argv, &Places { owner_home, habitat_home, workdir: Path::new(workdir) })
}

fn as_script(script: &str, workdir: &str) -> Result<(), String> {
    verdict(&["bash".into(), "-c".into(), script.into()], workdir)
}

fn assert_blocked(verdict: Result<(), String>, command: &str) {
    assert!(verdict.is_err_and(|message| message.starts_with("blocked: ")), "passed: {command}");
}

#[test]
fn each_command_is_refused_in_both_forms_and_its_twin_passes() {
    for (refused, twin) in [
        ("rm -rf /", "rm -rf build"),
        ("rm / --recursive --no-preserve-root", "rm --help /"),
        ("rm -fr -- /*", "rm -fr -- *"),
        ("rm -rf //usr/./", "rm -rf /usr/src/app/build"),
        ("rm -rf /tmp/../etc", "rm -rf /tmp/x /tmp/*"),
        ("rm /etc/passwd", "rm etc/passwd ''"),
        ("rm -rf /{tmp,var}", "rm -rf /tmp/{a,b}"),
        ("rm -rf ~", "rm -rf ./~ ~/.cache/x"),
        ("rm -rf ~ada/.*", "rm -f ~/*.log"),
        ("rm -rf \"$HOME\"/*", "rm -rf $HOMEBREW $DIR/*"),
        ("rm -rf ${HOME:?}/", "rm -rf ${HOME}/tmp"),
        ("rm -rf ../..", "rm -rf ../other"),
        ("rm ~/.anima/vault/agent-machine.key", "rm -r ~/.animal"),
        ("rmdir /home", "rmdir home"),
        ("/bin/rm -rf /", "git rm -rf /"),
        ("chmod -vR 777 /", "chmod -R 777 ."),
        ("chmod --recursive a+w ~", "chmod 700 ~"),
        ("chown -R ada /usr", "chown -R --reference /etc/passwd ."),
        ("find -L / -name x -delete", "find / -name x"),
        ("find ~ -exec sudo rm {} +", "find ~ -exec grep rm {} +"),
        ("find . -exec rm -rf / ';'", "find . -path /etc -delete"),
        ("mkfs.ext4 /dev/sda1", "mkfs --help"),
        ("/usr/sbin/fdisk /dev/sda", "man fdisk"),
        ("parted -s /dev/sda mklabel gpt", "parted --version"),
        ("dd if=/dev/zero of=/dev/nvme0n1", "dd if=/dev/sda of=/dev/null"),
        ("dd of=/dev/shm/../sda", "dd of=/dev/shm/sda"),
        ("shutdown -h now", "./bin/shutdown -h now"),
        ("reboot", "git commit -m reboot"),
        ("systemctl --force poweroff", "systemctl status reboot"),
        ("init 0", "init project"),
        ("sudo -Eu root -- env -i A=1 nice -n5 timeout -s KILL 5 reboot", "sudo -u reboot ls"),
        ("xargs -0 -I {} rm -rf /", "xargs -I / rm -rf x"),
        ("env --chdir=/ rm -rf usr", "env -C /tmp rm -rf usr"),
        ("env -S 'rm -rf' /", "env -S 'echo rm -rf' /"),
        ("command reboot", "command -v reboot"),
        ("su - root -c reboot", "su reboot -c ls"),
        ("flock lock -c reboot", "flock reboot ls"),
        ("bash -euo pipefail -c \"sh -lc 'rm -rf /'\"", "bash -c 'echo $0' reboot"),
        ("sh -c reboot", "sh -n -c reboot"),
        (":(){ :|:& };:", "echo ':(){ :|:& };:'"),
    ] {
        assert_blocked(as_script(refused, WORKDIR), refused);
        assert_blocked(verdict(&shlex::split(refused).unwrap(), WORKDIR), refused);
        assert_eq!(as_script(twin, WORKDIR), Ok(()), "{twin}");
        assert_eq!(verdict(&shlex::split(twin).unwrap(), WORKDIR), Ok(()), "{twin}");
    }
}

#[test]
fn shell_syntax_is_followed() {
    for (refused, twin) in [
        ("true&&ls|rm -rf /;ls", "echo 'rm -rf /' \"; reboot\" \\; halt"),
        ("ls # it's\nreboot", "ls # ; reboot"),
        ("echo a#b; r\\m -rf \\\n '/'", "echo \\\nreboot"),
        ("cd / && rm -rf .", "cd /tmp/x && rm -rf ."),
        ("cd; rm -rf *", "cd; cd \"$X\"; rm -rf *"),
        ("(cd ~ && find -delete)", "(cd ~ && ls); rm -rf *"),
        ("cd /opt && rm -rf *", "cd /opt/* && rm -rf *"),
        ("pushd /; rm -rf $PWD", "pushd /; popd; rm -rf *"),
        ("if a; then cd /; rm -rf *; fi", "if a; then cd /; else rm -rf *; fi"),
        ("HOME=/tmp/h ls; rm -rf ~", "export HOME=$(mktemp -d); rm -rf ~"),
        ("echo \"$(reboot)\"", "echo '$(reboot)' $(date) reboot"),
        ("echo `halt`", "rm -rf `pwd`/* $(pwd)/*"),
        ("diff <(reboot) a", "diff <(ls) reboot"),
        ("2>/dev/null >log reboot", "rm x 2>/etc/log >reboot &>halt"),
        ("for a in b; do { ! reboot; }; done", "for a in reboot halt; do echo $a; done"),
        ("case $a in b) reboot;; esac", "case $a in\nreboot|halt) ls;;\n(poweroff) ls;;\nesac"),
        ("case a in b) ls;; esac; halt", "echo $(case a in b) ls;; esac) halt"),
        ("[[ -n a ]] && halt", "[[ $a =~ (halt|reboot) || halt ]]"),
        ("a=(b c); halt", "a=(halt reboot)"),
        ("echo $((1<<2))\nhalt", "((halt = 1))"),
        ("cat <<-E\n\tx\n\tE\nreboot", "cat <<A <<'B' >f\nreboot\nA\nrm -rf /\nB\n"),
        ("sudo bash <<E\nrm -rf /\nE", "bash run.sh <<E\nreboot\nE"),
        ("sh <<< reboot", "git commit -m \"$(cat <<'E'\nIt's \"done\" :)\nreboot\nE\n)\""),
        ("echo $'\\''; eval 'rm -rf' /", "echo $'\\'; reboot'"),
        ("f() { reboot; }", "shutdown() { kill $pid; }; shutdown"),
        ("function b { b & b; }; b", "walk() { for d in $1/*; do walk $d & done; }"),
        ("b ( )\n(\n b | b\n)\nb", "ls() { command ls | head; }"),
    ] {
        assert_blocked(as_script(refused, WORKDIR), refused);
        assert_eq!(as_script(twin, WORKDIR), Ok(()), "{twin}");
    }
}

#[test]
fn a_workspace_may_lie_in_a_system_folder() {
    for workdir in ["/opt/app", "/srv/app", "/var/www", "/usr/src/app", "/etc/nixos"] {
        let work = format!("rm -rf * {workdir}/build; chmod -R u+w .; find . -delete");
        assert_eq!(as_script(&work, workdir), Ok(()), "{workdir}");
        assert_blocked(as_script("rm -rf ..", workdir), workdir);
    }
    assert_eq!(as_script("rm -rf *", "/srv"), Ok(()));
}

#[test]
fn a_refusal_names_the_place_and_nothing_else_of_the_command() {
    let message = as_script("T=hunter2 rm -rf /etc/hunter2", WORKDIR).unwrap_err();
    assert!(message.contains("rm aimed at the system folder /etc.") && !message.contains("hunter2"));
}

#[test]
fn the_longest_command_is_read_to_its_end_or_refused_for_its_depth() {
    let longest = |piece: &str| piece.repeat(COMMAND_BYTES / piece.len());
    for piece in ["( ", "$( ", "\"$(a ", "eval ", "find -exec ", "sh <<E\n"] {
        assert!(as_script(&longest(piece), WORKDIR).unwrap_err().contains("too deeply"), "{piece}");
    }
    for piece in ["sudo ", "cd a;rm b;", "rm /*/*/a ", "a() ", "``", "a=b ", "é"] {
        assert_eq!(as_script(&longest(piece), WORKDIR), Ok(()), "{piece}");
        assert_blocked(as_script(&format!("{}\nreboot", longest(piece)), WORKDIR), piece);
    }
}

#[test]
fn any_text_gets_a_verdict_and_passes_once_it_is_quoted() {
    let pieces: Vec<_> =
        "rm -rf / ~ sh -c cd sudo find -exec case in esac function [[ ]] $ ( ) { } ' \" ` \\ < > << & | ; # = é \n"
            .split(' ')
            .collect();
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..5000 {
        let mut text = String::new();
        for _ in 0..random.random_range(1..20) {
            text.extend([*pieces.choose(&mut random).unwrap(), if random.random() { " " } else { "" }]);
        }
        assert!(as_script(&text, WORKDIR).err().is_none_or(|message| message.starts_with("blocked: ")));
        let echo = format!("echo {}", shlex::try_quote(&text).unwrap());
        assert_eq!(as_script(&echo, WORKDIR), Ok(()), "{echo}");
        assert_blocked(as_script(&format!("{echo}; reboot"), WORKDIR), &echo);
    }
}

//! `anima run` in a pipeline and on a terminal.

mod descriptors;
mod escapes;
mod job_control;

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use habitat_tests::{Owner, Ran, assert_has, assert_lacks, wait_until};
use nix::sys::signal::{SIGINT, kill};
use nix::unistd::Pid;

#[test]
fn it_exits_as_its_command_did() {
    let owner = Owner::new();
    owner.write("plain", "");
    assert_eq!(owner.jailed("exit 7").fails(7), "");
    assert_eq!(owner.jailed("kill -TERM $$").fails(143), "");
    assert_has(owner.anima(&["run", "--", "no-such-program"]).fails(127), "no-such-program: no such program");
    assert_has(owner.anima(&["run", "--", "./plain"]).fails(126), "Permission denied");
    assert_has(
        owner.anima(&["run", "--profile", "missing", "--", "true"]).fails(125),
        "no profile \"missing\"",
    );
    assert_has(owner.anima(&["run", "--unknown", "--", "true"]).fails(125), "--unknown");
    assert_has(owner.shell("anima run -- echo lost > /dev/full").fails(125), "No space left");
}

#[test]
fn a_command_starts_as_from_a_shell() {
    let owner = Owner::new();
    owner.shell("mkdir tools; echo 'echo $#' > tools/count; chmod +x tools/count").ok();
    // It is found by the caller's PATH, and has no `#!` line.
    assert_eq!(
        owner.shell("PATH=$PWD/tools:$PATH anima run -- count $(yes a | head -n 60000)").ok(),
        "60000"
    );
    let signals = owner.anima(&["run", "--", "grep", "^Sig[BI]", "/proc/self/status"]).ok();
    let masks = signals.lines().map(|line| u64::from_str_radix(&line[8..], 16).unwrap());
    // libc reserves the signals past 31.
    assert_eq!(Vec::from_iter(masks.map(|mask| mask % (1 << 31))), [0, 0]);
    assert_has(owner.anima(&["run", "ls -l"]).fails(127), "sh -c");
}

#[test]
fn a_flood_ends_with_its_reader_and_short_lines_wait_for_a_late_one() {
    let owner = Owner::new();
    let flood = "anima run -- yes | head -c 8M | wc -c; echo ${PIPESTATUS[0]}";
    assert_eq!(owner.shell(flood).ok(), "8388608\n141");
    let lines = "anima run -- sh -c 'for n in $(seq 40); do echo $n; sleep 0.01; done'; touch ended";
    let late = "for _ in $(seq 600); do [ -e ended ] || sleep 0.1; done; ls ended; wc -l";
    assert_eq!(owner.shell(&format!("({lines}) | ({late})")).ok(), "ended\n40");
}

#[test]
fn bytes_pass_unchanged_in_order_and_a_closed_pipe_reaches_the_command() {
    let owner = Owner::new();
    owner.shell("head -c 3000000 /dev/urandom > noise; anima run -- cat < noise | cmp - noise").ok();
    assert_eq!(owner.shell(r"anima run -- printf %s $'\xff\xfe' | od -An -tx1").ok(), " ff fe");
    assert_eq!(owner.shell("anima run -- sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1").ok(), "1\n2\n3");
    assert_eq!(owner.shell("anima run -- yes | head -1; echo ${PIPESTATUS[0]}").ok(), "y\n141");
    assert_eq!(owner.shell("yes | anima run -- head -1").ok(), "y");
}

#[test]
fn an_error_on_stdin_is_not_taken_for_its_end() {
    let owner = Owner::new();
    let save = |is_reset: bool| {
        let (mut ours, mut theirs) = UnixStream::pair().unwrap();
        ours.write_all(b"the first half").unwrap();
        // A socket that is closed with unread data resets its peer.
        theirs.write_all(if is_reset { b"unread" } else { b"" }).unwrap();
        let mut command = owner.command("anima");
        command.args(["run", "--", "sh", "-c", "trap '' TERM; cat > part && mv part whole"]);
        let child = command.stdin(OwnedFd::from(theirs)).spawn().unwrap();
        wait_until("the first half", || owner.has("part") && !owner.read("part").is_empty());
        drop(ours);
        Ran::of(child)
    };
    assert_has(save(true).fails(125), "stdin cannot be read to its end: Connection reset");
    assert!(!owner.has("whole"));
    owner.shell("rm part").ok();
    save(false).ok();
    assert_eq!(owner.read("whole"), "the first half");

    assert_has(owner.shell("anima run -- touch ran < .").fails(125), "Is a directory");
    assert_has(owner.shell("anima run -- touch ran 0> written").fails(125), "Bad file descriptor");
    assert!(!owner.has("ran"));
}

#[test]
fn output_streams_and_a_signal_reaches_the_command() {
    let owner = Owner::new();
    let script = "exec anima run -- bash -c 'trap \"echo caught; exit 9\" INT; echo ready; sleep 200' > out";
    // A suite that was started in the background inherits an ignored SIGINT.
    let child = owner.command("env").args(["--default-signal=INT", "bash", "-c", script]).spawn().unwrap();
    wait_until("the first line", || owner.has("out") && owner.read("out") == "ready\n");
    owner.process("sleep");
    kill(Pid::from_raw(child.id().cast_signed()), SIGINT).unwrap();
    Ran::of(child).fails(9);
    assert_eq!(owner.read("out"), "ready\ncaught\n");
}

#[test]
fn under_nohup_it_outlives_a_hang_up() {
    let owner = Owner::new();
    let hang_up = |prefix: &str| {
        let script = format!(
            "rm -f ready go; {prefix} anima run -- sh -c 'touch ready; until [ -e go ]; do sleep 0.05; done; sleep 0.5' &
             until [ -e ready ]; do sleep 0.05; done; kill -HUP $!; touch go; wait $!"
        );
        owner.shell(&script).status
    };
    assert_eq!([hang_up("nohup"), hang_up("env --default-signal=HUP")], [0, 129]);
}

/// A real terminal emulator, with the owner's shell in it.
struct Terminal<'a>(&'a Owner);

impl<'a> Terminal<'a> {
    fn open(owner: &'a Owner) -> Self {
        let terminal = Self(owner);
        terminal.tmux(&["new", "-d", "-x", "90", "-y", "20", "env", "PS1=ready> ", "bash", "--norc"]);
        terminal.shows("ready>");
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.env("SHELL", "/bin/sh").arg("-S").arg(self.0.top.join("tmux.sock"));
        Ran::of(tmux.args(arguments).spawn().unwrap()).ok()
    }

    fn keys(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    fn enter(&self, line: &str) {
        self.keys(&[&format!("clear; {line}"), "Enter"]);
    }

    /// Waits for the prompt. Keys that come while `anima run` is still ending go to its command, and are lost.
    #[track_caller]
    fn awaits_a_line(&self) {
        self.shows("ready>");
    }

    /// The screen, with its colours.
    #[track_caller]
    fn shows(&self, text: &str) -> String {
        habitat_tests::wait_for(text, || {
            Some(self.tmux(&["capture-pane", "-pe"])).filter(|screen| screen.contains(text))
        })
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the screen:\n{}", self.tmux(&["capture-pane", "-p"]));
        }
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn vim_and_less_work_on_a_terminal_and_stay_masked() {
    let owner = Owner::new();
    owner.add_secret("demo", "value-27f0c9b3");
    owner.write("notes", format!("key value-27f0c9b3\n{}the last line\n", "filler\n".repeat(100)));
    let terminal = Terminal::open(&owner);
    terminal.enter("anima run --secret demo -- less notes; echo left=$?");
    assert_lacks(terminal.shows("key ***"), "last line");
    terminal.keys(&["G"]);
    terminal.shows("the last line");
    terminal.keys(&["q"]);
    terminal.shows("left=0");

    terminal.enter("anima run -- vim.tiny notes; echo saved=$?");
    terminal.shows("key ***");
    // The last key typed could be the start of the secret, and must still show.
    terminal.keys(&["Otyped v"]);
    terminal.shows("typed v");
    terminal.keys(&["Escape", ":wq", "Enter"]);
    terminal.shows("saved=0");
    assert!(owner.read("notes").starts_with("typed v\nkey value-27f0c9b3\n"));
}

#[test]
fn colours_resizing_and_ctrl_c_work_and_the_terminal_is_given_back() {
    let owner = Owner::new();
    owner.write("words", "needle");
    let terminal = Terminal::open(&owner);
    terminal.enter("stty -g > before; anima run -- grep --color=auto needle words");
    terminal.shows("31mneedle");
    terminal.awaits_a_line();
    terminal.enter("echo pipedin | anima run -- grep --color=auto pipedin");
    terminal.shows("31mpipedin");
    terminal.awaits_a_line();

    // One process: a shell goes on after a Ctrl-C that comes just as its child exits, with or without a jail.
    owner.write(
        "sizes.py",
        "import os, signal
signal.signal(signal.SIGINT, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
while True:
    print(*reversed(os.get_terminal_size()))
    signal.sigwait([signal.SIGWINCH])
",
    );
    terminal.enter("anima run -- python3 sizes.py");
    terminal.shows("20 90");
    terminal.tmux(&["resize-window", "-x", "100", "-y", "30"]);
    terminal.shows("30 100");
    terminal.keys(&["C-c"]);
    terminal.awaits_a_line();
    terminal.keys(&["echo status=$?; stty -g | cmp - before && echo same$?", "Enter"]);
    assert_has(terminal.shows("same0"), "status=130");
}

#[test]
fn ctrl_c_ends_a_command_that_waits_for_its_turn() {
    let owner = Owner::new();
    // This limit leaves room for two calls.
    owner.shell("ulimit -n 128; anima service start --port 0").ok();
    let start = |name| {
        let script = format!("touch {name}; exec cat");
        let call = owner.command("anima").args(["run", "sh", "-c", &script]).stdin(Stdio::piped()).spawn();
        wait_until("its start", || owner.has(name));
        call.unwrap()
    };
    let (running, terminal) = (["one", "two"].map(start), Terminal::open(&owner));
    terminal.enter("anima run -- touch third");
    terminal.shows("waiting for other calls");
    terminal.keys(&["C-c"]);
    terminal.awaits_a_line();
    running.into_iter().for_each(|call| drop(Ran::of(call).ok()));
    owner.jailed("test ! -e third").ok();
}

#[test]
fn what_the_owner_types_is_neither_shown_nor_recorded() {
    let owner = Owner::new();
    let terminal = Terminal::open(&owner);
    terminal.enter("anima vault add typed");
    terminal.shows("Value for typed:");
    terminal.keys(&["first-typed-value", "Enter"]);
    assert_lacks(terminal.shows("injected"), "first-typed-value");
    assert_eq!(owner.anima(&["vault", "get", "typed"]).ok(), "first-typed-value");

    terminal.enter("anima run -- bash -c 'read -sp Pass$?: word; echo length=${#word}'");
    terminal.shows("Pass0:");
    terminal.keys(&["second-typed", "Enter"]);
    terminal.shows("length=12");
    terminal.awaits_a_line();
    terminal.enter("anima run -- bash -c 'echo waiting$?; rev' | cat");
    terminal.shows("waiting0");
    terminal.keys(&["olleh", "Enter", "C-d"]);
    terminal.shows("hello");
    assert_lacks(owner.anima(&["audit", "export"]).ok(), "second-typed");
}

//! Ctrl-Z, `fg` and `bg`.

use std::fs;

use habitat_tests::{Owner, assert_has, wait_until};

use super::Terminal;

fn is_stopped(owner: &Owner, program: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", owner.process(program).pid)).unwrap().contains(") T ")
}

#[test]
fn ctrl_z_suspends_the_command_whichever_streams_are_on_the_terminal() {
    let owner = Owner::new();
    let terminal = Terminal::open(&owner);
    for redirection in ["", "< /dev/null", "| cat"] {
        terminal.enter(&format!(
            "stty -g > before; anima run -- sh -c 'echo started$?; exec sleep 600' {redirection}"
        ));
        terminal.shows("started0");
        terminal.keys(&["C-z"]);
        terminal.shows("Stopped");
        wait_until("the command to stop", || is_stopped(&owner, "sleep"));
        terminal.enter("stty -g | cmp - before; echo same$?; fg");
        terminal.shows("same0");
        wait_until("the command to go on", || !is_stopped(&owner, "sleep"));
        terminal.keys(&["C-c"]);
        terminal.awaits_a_line();
    }
}

#[test]
fn a_full_screen_program_suspends_itself_and_gets_the_keyboard_back() {
    let owner = Owner::new();
    owner.write("notes", "first line\n");
    let terminal = Terminal::open(&owner);
    terminal.enter("anima run -- vim.tiny notes");
    terminal.shows("first line");
    terminal.keys(&["C-z"]);
    terminal.shows("Stopped");
    terminal.enter("fg; echo saved=$?");
    terminal.shows("first line");
    terminal.keys(&["Otyped", "Escape", ":wq", "Enter"]);
    terminal.shows("saved=0");
    assert_eq!(owner.read("notes"), "typed\nfirst line\n");
}

#[test]
fn after_bg_it_runs_on_and_leaves_the_keyboard_to_the_shell_until_fg() {
    let owner = Owner::new();
    let terminal = Terminal::open(&owner);
    let script =
        "echo started$?; until [ -e go ]; do sleep 0.05; done; touch went; read -r word; echo got-$word";
    terminal.enter(&format!("anima run -- sh -c '{script}'"));
    terminal.shows("started0");
    terminal.keys(&["C-z"]);
    terminal.shows("Stopped");
    terminal.enter("bg; touch go");
    wait_until("it to run in the background", || owner.has("went"));
    terminal.enter("jobs; echo listed$?; fg");
    assert_has(terminal.shows("listed0"), "Running");
    terminal.keys(&["typed", "Enter"]);
    terminal.shows("got-typed");
}

#[test]
fn a_command_that_stops_itself_cannot_stop_a_caller_without_a_terminal() {
    let owner = Owner::new();
    assert_eq!(owner.shell("anima run --timeout 1 -- sh -c 'kill -STOP $$' || echo $?").ok(), "124");
}

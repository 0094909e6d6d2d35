//! Escape sequences that act outside the terminal's window.

use habitat_tests::Owner;

use super::Terminal;

#[test]
fn a_command_sets_the_title_but_not_the_clipboard() {
    let owner = Owner::new();
    owner.write("sequences", "\x1b]52;c;cGxhbnRlZA==\x07\x1b]2;the title\x07shown\n");
    let terminal = Terminal::open(&owner);
    terminal.tmux(&["set", "-g", "set-clipboard", "on"]);
    for (number, line) in
        ["cat sequences", "sh -c 'cat sequences >&2' > out", "sh -c 'cat sequences >&3' 3> /dev/tty"]
            .into_iter()
            .enumerate()
    {
        terminal.enter(&format!("anima run -- {line}; echo ended{number}=$?"));
        assert!(terminal.shows(&format!("ended{number}=0")).contains("shown"));
        assert_eq!(terminal.tmux(&["list-buffers"]), "");
    }
    assert_eq!(terminal.tmux(&["display", "-p", "#{pane_title}"]), "the title");
    owner.shell("anima run -- cat sequences | cmp - sequences").ok();

    terminal.enter("cat sequences; echo bare=$?");
    terminal.shows("bare=0");
    assert_eq!(terminal.tmux(&["show-buffer"]), "planted");
}

//! This process's terminal.

use std::io;

use habitat_api::WindowSize;
use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};

pub fn window_size() -> WindowSize {
    let size = termios::tcgetwinsize(stdout()).or_else(|_| termios::tcgetwinsize(stdin()));
    size.map_or(WindowSize { rows: 24, columns: 80 }, |size| WindowSize {
        rows: size.ws_row,
        columns: size.ws_col,
    })
}

pub fn is_in_background() -> bool {
    termios::tcgetpgrp(stdin())
        .is_ok_and(|front| front.as_raw_nonzero().get() != nix::unistd::getpgrp().as_raw())
}

/// Raw mode passes every key to the command's own terminal, including Ctrl-C.
pub struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Drain, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // In the background the shell has the terminal, with settings of its own.
        if !is_in_background() {
            let _the_terminal_has_gone = termios::tcsetattr(stdin(), OptionalActions::Drain, &self.0);
        }
    }
}

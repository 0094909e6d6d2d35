//! Progress on stderr: one line that is rewritten on a terminal, and elsewhere a line for each tenth.

use std::io::{self, IsTerminal, Write};

use crate::print;

pub struct Progress {
    what: &'static str,
    is_on_terminal: bool,
    tenths_shown: usize,
}

impl Progress {
    pub fn new(what: &'static str) -> Self {
        Self { what, is_on_terminal: io::stderr().is_terminal(), tenths_shown: 0 }
    }

    pub fn show(&mut self, done: usize, total: usize) {
        let tenths = done * 10 / total.max(1);
        if self.is_on_terminal {
            let _ = write!(io::stderr(), "\ranima: {} {done} of {total}", self.what);
        } else if tenths > self.tenths_shown {
            print::notice(format_args!("{} {done} of {total}", self.what));
        }
        self.tenths_shown = tenths;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_on_terminal {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}

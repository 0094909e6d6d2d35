//! A command of the owner's that goes on while a test reads it and types to it.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use habitat_tests::{Owner, wait_for, wait_until};

pub struct Running {
    child: Child,
    printed: Arc<Mutex<Vec<u8>>>,
    /// How much of the output earlier `expect` calls have consumed.
    read: usize,
    terminal: String,
}

impl Running {
    pub fn on_a_terminal(owner: &Owner, command: &str) -> Self {
        // SIGHUP must end the command, even when the suite runs under nohup.
        let script = format!("tty; exec env --default-signal=HUP {command}");
        let mut running = Self::spawn(owner.command("script").args(["-qec", &script, "/dev/null"]));
        running.terminal = running.expect("\n").trim().to_owned();
        running
    }

    /// Stderr joins stdout.
    pub fn on_a_pipe(owner: &Owner, command: &str) -> Self {
        Self::spawn(owner.command("sh").args(["-c", &format!("exec {command} 2>&1")]))
    }

    fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let (mut stdout, printed) = (child.stdout.take().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let (kept, mut buffer) = (printed.clone(), [0; 4096]);
        thread::spawn(move || {
            while let Ok(length @ 1..) = stdout.read(&mut buffer) {
                kept.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { child, printed, read: 0, terminal: String::new() }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.printed.lock().unwrap()).into_owned()
    }

    /// Waits for `text`. Returns the output since the last `expect`, including `text`.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let new = wait_for(text, || {
            let new = self.screen().split_off(self.read);
            new.find(text).map(|start| new[..start + text.len()].to_owned())
        });
        self.read += new.len();
        new
    }

    pub fn press(&mut self, keys: &str) {
        self.child.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn reply(&mut self, question: &str, line: &str) -> String {
        let shown = self.expect(question);
        self.press(&format!("{line}\n"));
        shown
    }

    #[track_caller]
    pub fn reply_unseen(&mut self, owner: &Owner, question: &str, line: &str) {
        self.expect(question);
        let stty = format!("stty -F {} -a", self.terminal);
        wait_until("the echo to end", || owner.shell(&stty).ok().contains(" -echo "));
        self.press(&format!("{line}\n"));
    }

    #[track_caller]
    pub fn status(&mut self) -> Option<i32> {
        wait_for("the command's end", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Running {
    /// Killing `script` hangs up the command's terminal.
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("the screen:\n{}", self.screen());
        }
    }
}

//! The terminal of `anima agent`, which the owner can take from the program for a moment.

use std::borrow::Cow;
use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard, mpsc};

/// Ctrl-\ as a plain terminal sends it, then in kitty's protocol with and without Num Lock, and in xterm's.
const KEY: [&[u8]; 5] = [b"\x1c", b"\x1b[92;5u", b"\x1b[92;5:1u", b"\x1b[92;133u", b"\x1b[27;5;92~"];
/// A conversation's id is at least this long.
const ID_BYTES: usize = 20;

/// The program neither reads nor writes the terminal while this is held.
pub type Turn = OwnedMutexGuard<()>;

#[derive(Clone)]
pub struct SharedTerminal {
    turn: Arc<Mutex<()>>,
    /// Absent if the key goes to the program.
    key_presses: Option<mpsc::UnboundedSender<Turn>>,
    /// How the program starts its hint for resuming, and what goes before that for it to work.
    hint: (&'static str, Arc<str>),
}

impl SharedTerminal {
    pub fn new(
        hint: &'static str,
        before_hint: &str,
        takes_the_key: bool,
    ) -> (Self, mpsc::UnboundedReceiver<Turn>) {
        let (sender, key_presses) = mpsc::unbounded_channel();
        (
            Self {
                turn: Arc::default(),
                key_presses: takes_the_key.then_some(sender),
                hint: (hint, before_hint.into()),
            },
            key_presses,
        )
    }

    pub async fn take_turn(&self) -> Turn {
        self.turn.clone().lock_owned().await
    }

    /// For the threads that copy.
    pub(super) fn wait_for_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.blocking_lock()
    }

    /// If `typed` is the key, it returns only when the owner has given the terminal back. A paste that has the key passes.
    pub(super) fn takes(&self, typed: &[u8]) -> bool {
        let Some(key_presses) = self.key_presses.as_ref().filter(|_| KEY.contains(&typed)) else {
            return false;
        };
        let _nobody_listens = key_presses.send(self.turn.clone().blocking_lock_owned()).is_ok();
        drop(self.wait_for_turn());
        true
    }

    /// The bare program has none of the session's conversations, so its hint must name `anima agent`.
    pub(super) fn with_working_hint<'a>(&self, output: &'a [u8]) -> Cow<'a, [u8]> {
        let (hint, before) = (self.hint.0.as_bytes(), self.hint.1.as_bytes());
        let is_hint = |at: &usize| {
            let id = output[*at..].strip_prefix(hint).and_then(|rest| rest.get(..ID_BYTES));
            id.is_some_and(|id| id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)))
        };
        match (0..output.len()).rfind(is_hint).filter(|at| !output[..*at].ends_with(before)) {
            Some(at) => [&output[..at], before, &output[at..]].concat().into(),
            None => output.into(),
        }
    }
}

//! An item's value, from a hidden prompt or from stdin.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, ensure};
use habitat_api::classify::Rarity;
use habitat_api::item::{Fields, ItemType, TOTP, check_field};
use habitat_api::limits::SECRET_BYTES;
use habitat_api::secret::Secret;
use habitat_api::{Delivery, Item};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use super::ssh_key;
use crate::print;

/// A line that arrives within this time is part of the same paste.
const PASTE: Duration = Duration::from_millis(50);

/// Reads one value for `item`, as the field that its type suggests unless one is named.
pub fn read_field(item: &Item, named: Option<String>) -> anyhow::Result<Fields> {
    item.check().map_err(anyhow::Error::msg)?;
    let field = named.unwrap_or_else(|| {
        let usual = match item.item_type {
            ItemType::SecureNote => "notes",
            ItemType::Card => "card.number",
            _ => "password",
        };
        usual.to_owned()
    });
    ensure!(field != "username", "a user name is not secret; give it with --username");
    let value = match item.delivery {
        Delivery::SshAgent if field != "notes" => {
            ensure!(!io::stdin().is_terminal(), "give the private key on stdin, as in `< ~/.ssh/id_ed25519`");
            ssh_key::normalize(&read_stdin()?)?
        }
        _ if io::stdin().is_terminal() => {
            let which = if field == "password" { String::new() } else { format!(" of {field}") };
            let prompt = print::one_line(&format!("Value{which} for {}: ", item.title));
            read_one_line(prompt)?
        }
        _ => read_stdin()?,
    };
    check_field(&field, &value).map_err(anyhow::Error::msg)?;
    Ok(Fields::from([(field, value)]))
}

/// Reads one line, and refuses a longer paste. Its other lines would be lost, and then run by the shell.
fn read_one_line(prompt: String) -> anyhow::Result<Secret> {
    let value = rpassword::prompt_password(prompt).map(Secret::new).context("cannot read the value")?;
    let usual = tcgetattr(io::stdin())?;
    let mut at_once = usual.clone();
    at_once.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
    tcsetattr(io::stdin(), OptionalActions::Now, &at_once)?;
    std::thread::sleep(PASTE);
    let more = rustix::io::ioctl_fionread(io::stdin());
    tcsetattr(io::stdin(), OptionalActions::Flush, &usual)?;
    ensure!(
        more? == 0,
        "the prompt takes one line, so nothing was stored; give more on stdin, as in `cat | anima vault …`"
    );
    Ok(value)
}

/// The rarity of the most common value, which is masked in the fewest places.
pub fn least_rarity(fields: &Fields) -> Rarity {
    let values = fields.iter().filter(|(name, value)| *name != TOTP && !value.expose().is_empty());
    values.map(|(_, value)| Rarity::of(value.expose())).min().unwrap_or(Rarity::Rare)
}

/// Reads stdin, without one trailing newline.
pub fn read_stdin() -> anyhow::Result<Secret> {
    // Read past the limit by more than a line ending, to detect a value that is too long.
    let mut value = Vec::with_capacity(SECRET_BYTES + 3);
    io::stdin().take(SECRET_BYTES as u64 + 3).read_to_end(&mut value).context("cannot read the value")?;
    if value.pop_if(|last| *last == b'\n').is_some() {
        value.pop_if(|last| *last == b'\r');
    }
    Ok(Secret::new(value))
}

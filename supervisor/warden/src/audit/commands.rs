//! What a call ran. A large input gets a short form in `audit_inputs` when it is first needed. Lists read that instead
//! of the whole, and it stays when `audit.max_mb` drops the input.

use habitat_api::Fault;
use habitat_api::json::parse;
use habitat_api::limits::COMMAND_BYTES;
use habitat_store::{Batch, tables};
use serde_json::{Map, Value};

use super::Audit;
use super::entry::is_pruned;
use super::entry::place;
use super::sizes::SMALL_BYTES;

/// The members of an input that can say what ran, the most telling first.
const COMMAND_KEYS: [&str; 9] =
    ["argv", "command", "prompt", "code", "pattern", "path", "title", "query", "action"];
const LISTED_CHARS: usize = 1000;

impl Audit {
    pub(super) async fn stored_short_input(&self, call_id: i64) -> Result<Option<Value>, Fault> {
        let sealed = tables::audit::short_input(&self.store, call_id).await?;
        Ok(sealed.and_then(|sealed| self.open_input(&short_place(call_id), &sealed)))
    }

    /// `None` for one that does not open, which `audit verify` names.
    fn open_input(&self, place: &str, sealed: &[u8]) -> Option<Value> {
        parse(self.key.open(place, sealed).ok()?.expose()).ok()
    }

    /// The start of a call's command. `small` is its payload, unless that is large.
    pub(super) async fn listed_command(
        &self,
        call_id: i64,
        small: Option<Vec<u8>>,
    ) -> Result<Option<String>, Fault> {
        let input = match small.filter(|sealed| !is_pruned(sealed)) {
            Some(sealed) => self.open_input(&place(call_id), &sealed),
            None => self.short_input(call_id).await?,
        };
        let command = input.as_ref().map(command_of).filter(|command| !command.is_empty());
        Ok(command.map(|command| match command.char_indices().nth(LISTED_CHARS) {
            Some((end, _)) => format!("{}…", &command[..end]),
            None => command,
        }))
    }

    /// Adds the short form of a call's input to `batch`, and gives it.
    pub(super) async fn keep_short_input(
        &self,
        call_id: i64,
        batch: &mut Batch,
    ) -> Result<Option<Value>, Fault> {
        let sealed = tables::audit::payload(&self.store, call_id).await?.flatten();
        let short = sealed.and_then(|sealed| self.open_input(&place(call_id), &sealed)).map(shorten);
        if let Some(short) = &short {
            tables::audit::insert_short_input(
                call_id,
                self.key.seal_json(&short_place(call_id), short),
                batch,
            );
        }
        Ok(short)
    }

    async fn short_input(&self, call_id: i64) -> Result<Option<Value>, Fault> {
        if let Some(stored) = self.stored_short_input(call_id).await? {
            return Ok(Some(stored));
        }
        let mut batch = Batch::default();
        let short = self.keep_short_input(call_id, &mut batch).await?;
        if short.is_some() {
            let _a_full_disk_can_still_be_read = self.store.commit(batch).await;
            tokio::task::yield_now().await;
        }
        Ok(short)
    }
}

fn short_place(call_id: i64) -> String {
    format!("audit input {call_id}")
}

fn command_key(input: &Value) -> Option<&'static str> {
    COMMAND_KEYS.into_iter().find(|key| !input[key].is_null())
}

fn command_of(input: &Value) -> String {
    match command_key(input).map(|key| &input[key]) {
        Some(Value::Array(words)) => {
            let words = words.iter().filter_map(Value::as_str);
            Vec::from_iter(words.map(|word| shlex::try_quote(word).unwrap_or(word.into()))).join(" ")
        }
        text => text.and_then(Value::as_str).unwrap_or_default().to_owned(),
    }
}

/// Keeps the command, which is whole if it was short enough to run, and as many other members as are small together.
fn shorten(input: Value) -> Value {
    let (key, mut command) = (command_key(&input), command_of(&input));
    let Value::Object(members) = input else { return Value::Null };
    let (mut short, mut room) = (Map::new(), SMALL_BYTES as usize);
    for (name, value) in members {
        if key == Some(name.as_str()) {
            let kept = if is_runnable(&value) {
                value
            } else {
                command.truncate(command.floor_char_boundary(COMMAND_BYTES));
                Value::String(command.clone() + "…")
            };
            short.insert(name, kept);
        } else if let Some(left) = room.checked_sub(name.len() + value.to_string().len()) {
            room = left;
            short.insert(name, value);
        }
    }
    Value::Object(short)
}

fn is_runnable(command: &Value) -> bool {
    let words = command.as_array().map_or(std::slice::from_ref(command), Vec::as_slice);
    let bytes: Option<usize> = words.iter().map(|word| Some(word.as_str()?.len() + 1)).sum();
    bytes.is_some_and(|bytes| bytes <= COMMAND_BYTES + 1)
}

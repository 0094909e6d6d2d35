//! Lets the console and the extension run the CLI's importers, item rules and cryptography in the browser, so that a
//! User item's values and the master password never reach the service.
//!
//! This crate only converts arguments and results. `../src/vault/wasm.ts` is its caller, and `build.js` compiles it.

mod import;
mod sys;
mod vault;

use anyhow::{Result, anyhow, bail};
use habitat_api::secret::Secret;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Runs one operation, and returns `{"value": …}` or `{"error": "…"}`.
///
/// `bytes` is the operation's binary argument: a file, a password or a key. Operations that derive a key replace it
/// with that key. Keys stay out of the JSON because JavaScript cannot wipe a string.
fn respond(operation: &[u8], arguments: &[u8], bytes: &mut Secret) -> Value {
    let result = match operation {
        b"read_export" => call(arguments, |upload| import::read_export(upload, bytes.expose())),
        b"canonical_hosts" => call(arguments, vault::canonical_hosts),
        b"recognize" => call(arguments, vault::recognize),
        b"flatten_secrets" => call(arguments, vault::flatten_secrets),
        b"one_time_code" => call(arguments, vault::one_time_code),
        b"field_value" => call(arguments, vault::field_value),
        b"create_key" => call(arguments, |()| vault::create_key(bytes)),
        b"unlock_key" => call(arguments, |lock| vault::unlock_key(bytes, &lock)),
        b"seal" => call(arguments, |items| vault::seal(bytes, items)),
        b"open" => call(arguments, |item| vault::open(bytes, &item)),
        b"rewrap" => call(arguments, |wrapped| vault::rewrap(bytes, wrapped)),
        b"hand_over" => call(arguments, |request| vault::hand_over(bytes, request)),
        _ => Err(anyhow!("unknown operation")),
    };
    match result {
        Ok(value) => json!({ "value": value }),
        Err(error) => json!({ "error": format!("{error:#}") }),
    }
}

fn call<A: DeserializeOwned, R: Serialize>(json: &[u8], run: impl FnOnce(A) -> Result<R>) -> Result<Value> {
    // The parser's own message could quote a secret.
    let Ok(arguments) = serde_json::from_slice(json) else {
        bail!("a value is not text, or does not have the expected form")
    };
    Ok(serde_json::to_value(run(arguments)?)?)
}

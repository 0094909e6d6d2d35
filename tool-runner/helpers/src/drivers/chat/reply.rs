//! Puts a model's reply together from the chunks of its stream.

use std::collections::BTreeMap;

use anyhow::ensure;
use habitat_api::secret::random;
use serde_json::Value;

const MAX_CALLS: usize = 128;

#[derive(Default)]
pub struct Reply {
    pub text: String,
    /// Set if the server has sent `reasoning_content`, even an empty one, since it may insist on the field.
    pub reasoning: Option<String>,
    /// The reasoning of a server that sends it among the parts of `content`.
    pub thinking: String,
    pub calls: Vec<RequestedCall>,
    /// Set once the server has said why the reply ends.
    pub finish: Option<String>,
    /// Maps each of the server's indices to its current position in `calls`.
    places: BTreeMap<Option<u64>, usize>,
}

/// A tool call as the model sent it, not yet parsed.
pub struct RequestedCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Data that must be sent back with the call, such as a signature.
    pub extra: Option<Value>,
}

impl Reply {
    /// Adds a chunk, or a whole reply from a server that does not stream. Returns the new text.
    pub fn add(&mut self, chunk: &Value) -> anyhow::Result<String> {
        let choice = &chunk["choices"][0];
        let part = choice.get("delta").filter(|delta| !delta.is_null()).unwrap_or(&choice["message"]);
        let words = words_in(&part["content"]) + text(&part["refusal"]);
        self.text += &words;
        if let Some(reasoning) = part["reasoning_content"].as_str() {
            self.reasoning.get_or_insert_default().push_str(reasoning);
        }
        self.thinking
            .extend(part["content"].as_array().into_iter().flatten().map(|one| words_in(&one["thinking"])));
        part["tool_calls"].as_array().into_iter().flatten().try_for_each(|call| self.add_to_call(call))?;
        if let Some(finish) = choice["finish_reason"].as_str().filter(|finish| !finish.is_empty()) {
            self.finish = Some(finish.to_owned());
        }
        Ok(words)
    }

    /// Why the reply ended before the model had finished, if it did.
    pub fn cut_off_by(&self) -> Option<&'static str> {
        match self.finish.as_deref()?.to_ascii_lowercase().as_str() {
            "length" | "max_tokens" | "model_length" => Some("the length limit"),
            "content_filter" => Some("the server's content filter"),
            "abort" | "error" | "insufficient_system_resource" => Some("a failure of the server"),
            _ => None,
        }
    }

    /// Some servers give every call the same index or none, and some give no id.
    fn add_to_call(&mut self, call: &Value) -> anyhow::Result<()> {
        let (index, id, name) = (call["index"].as_u64(), text(&call["id"]), text(&call["function"]["name"]));
        let goes_on = |place: &usize| {
            name.is_empty() || index.is_some() && (id.is_empty() || self.calls[*place].id == id)
        };
        let place = self.places.get(&index).copied().filter(goes_on).unwrap_or(self.calls.len());
        if place == self.calls.len() {
            ensure!(place < MAX_CALLS, "the model asks for over {MAX_CALLS} tool calls at once");
            let is_usable = !id.is_empty() && self.calls.iter().all(|other| other.id != id);
            let id = if is_usable { id.to_owned() } else { format!("call_{}", hex::encode(random::<8>())) };
            self.calls.push(RequestedCall { id, name: String::new(), arguments: String::new(), extra: None });
            self.places.insert(index, place);
        }
        let requested = &mut self.calls[place];
        if requested.name.is_empty() {
            name.clone_into(&mut requested.name);
        }
        match &call["function"]["arguments"] {
            whole @ Value::Object(_) => requested.arguments = whole.to_string(),
            piece => requested.arguments += text(piece),
        }
        requested.extra = call.get("extra_content").cloned().or(requested.extra.take());
        Ok(())
    }
}

/// Content is a text, or a list of typed parts.
fn words_in(content: &Value) -> String {
    let Value::Array(parts) = content else { return text(content).to_owned() };
    let words = parts.iter().map(|part| match part["type"].as_str() {
        Some("text" | "output_text") => text(&part["text"]),
        Some("refusal") => text(&part["refusal"]),
        Some(_) => "",
        None => text(part.get("text").unwrap_or(part)),
    });
    words.collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assembled(calls: &[(Value, &str, &str, Value)]) -> Vec<String> {
        let mut reply = Reply::default();
        for (index, id, name, arguments) in calls {
            let call =
                json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } });
            reply.add(&json!({ "choices": [{ "delta": { "tool_calls": [call] } }] })).unwrap();
        }
        assert!(reply.calls[0].id != reply.calls[1].id && !reply.calls[0].id.is_empty());
        reply.calls.iter().map(|requested| format!("{} {}", requested.name, requested.arguments)).collect()
    }

    #[test]
    fn calls_are_told_apart_however_the_server_numbers_them() {
        let (both, none) = (["a {}", "b {}"], Value::Null);
        let interleaved = [
            (json!(0), "1", "a", json!("{")),
            (json!(1), "2", "b", json!("{")),
            (json!(0), "", "", json!("}")),
            (json!(1), "2", "b", json!("}")),
        ];
        assert_eq!(assembled(&interleaved), both);
        assert_eq!(assembled(&[(json!(0), "1", "a", json!("{}")), (json!(0), "2", "b", json!({}))]), both);
        assert_eq!(assembled(&[(none.clone(), "", "a", json!("{}")), (none, "", "b", json!("{}"))]), both);
    }

    #[test]
    fn a_chunk_of_any_other_shape_adds_nothing() {
        let mut reply = Reply::default();
        for chunk in [json!(7), json!([]), json!({ "choices": [] }), json!({ "choices": [{ "delta": 7 }] })] {
            assert_eq!(reply.add(&chunk).unwrap(), "");
        }
    }
}

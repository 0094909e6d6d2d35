//! A conversation's messages. Each is recorded as it is added, and the next attempt starts from that record.

use std::io;

use habitat_api::Json;
use serde_json::{Value, json};

use super::reply::Reply;
use crate::agent_event::AgentEvent;

const CUT_OFF: &str = "the conversation was stopped before this call returned; it may or may not have run";

#[derive(Default)]
pub struct History {
    /// The messages in the form that is sent to the model's server.
    pub messages: Vec<Value>,
    /// The ids of the calls that have no result yet.
    open: Vec<Value>,
}

impl History {
    pub fn resume(instructions: String, recorded: Vec<Json>, prompt: String) -> io::Result<Self> {
        let mut history = Self::default();
        history.push(json!({ "role": "system", "content": instructions }));
        recorded.into_iter().for_each(|message| history.push(message.0));
        history.add(json!({ "role": "user", "content": prompt })).map(|()| history)
    }

    /// Sends reasoning back in the form in which it came. Some servers refuse a request without it, and others refuse
    /// any field that they do not know.
    pub fn add_reply(&mut self, reply: &Reply, calls: Vec<Value>) -> io::Result<()> {
        let mut message = json!({ "role": "assistant", "content": reply.text });
        if !reply.thinking.is_empty() {
            let part = |text: &str| json!({ "type": "text", "text": text });
            let thinking = json!({ "type": "thinking", "thinking": [part(&reply.thinking)] });
            let words = (!reply.text.is_empty()).then(|| part(&reply.text));
            message["content"] = [thinking].into_iter().chain(words).collect();
        }
        if let Some(reasoning) = &reply.reasoning {
            message["reasoning_content"] = reasoning.as_str().into();
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        self.add(message)
    }

    pub fn add_result(&mut self, id: &str, text: &str) -> io::Result<()> {
        self.add(result(id.into(), if text.is_empty() { "(no output)" } else { text }))
    }

    fn add(&mut self, message: Value) -> io::Result<()> {
        AgentEvent::Message(message.clone()).emit().map(|()| self.push(message))
    }

    /// Repairs two things that a stopped attempt leaves and servers refuse: a call without a result, and two prompts
    /// in a row.
    fn push(&mut self, mut message: Value) {
        if message["role"] == "tool" {
            self.open.retain(|id| *id != message["tool_call_id"]);
            return self.messages.push(message);
        }
        self.messages.extend(self.open.drain(..).map(|id| result(id, CUT_OFF)));
        for call in message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
            self.open.push(call["id"].clone());
            call.pointer_mut("/function/arguments").into_iter().for_each(|it| *it = it.to_string().into());
        }
        match self.messages.last_mut() {
            Some(last) if last["role"] == "user" && message["role"] == "user" => {
                let [old, new] = [&*last, &message].map(|one| one["content"].as_str().unwrap_or_default());
                if old != new {
                    last["content"] = format!("{old}\n\n{new}").into();
                }
            }
            _ => self.messages.push(message),
        }
    }
}

fn result(id: Value, text: &str) -> Value {
    json!({ "role": "tool", "tool_call_id": id, "content": text })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_history_of_a_stopped_attempt_is_repaired() {
        let user = |text: &str| json!({ "role": "user", "content": text });
        let calls = ["a", "b"].map(|id| json!({ "id": id, "function": { "arguments": { "n": 1 } } }));
        let (reply, mut history) = (json!({ "role": "assistant", "tool_calls": calls }), History::default());
        for message in [user("1"), user("1"), user("2"), reply, result("a".into(), "done"), user("3")] {
            history.push(message);
        }
        let [first, reply, rest @ ..] = &history.messages[..] else { panic!() };
        assert_eq!(*first, user("1\n\n2"));
        assert_eq!(reply["tool_calls"][0]["function"]["arguments"], r#"{"n":1}"#);
        assert_eq!(rest, [result("a".into(), "done"), result("b".into(), CUT_OFF), user("3")]);
    }
}

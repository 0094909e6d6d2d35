//! Chromium's control channel: JSON messages on a pair of pipes, each ended by a NUL.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{bail, ensure};
use habitat_api::json;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::time::{Instant, timeout_at};

const MAX_NOTES: usize = 10;

pub struct DevTools {
    from: BufReader<pipe::Receiver>,
    to: pipe::Sender,
    /// The start of a message whose read was cancelled.
    partial: Vec<u8>,
    count: u64,
    /// The id of the latest command that was sent to the browser itself, not to a tab.
    last_browser_command: u64,
    /// The tab that commands go to.
    pub tab: Tab,
    /// The current tab's loading frames. `requests` has its open requests.
    pub loading: HashSet<String>,
    pub requests: HashSet<String>,
    /// Events that a snapshot does not show, such as a dialog or a refused download.
    pub notes: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Tab {
    /// It is also the id of the tab's top frame.
    pub id: String,
    pub session: String,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl DevTools {
    pub fn new(from: pipe::Receiver, to: pipe::Sender) -> Self {
        let (partial, tab, loading, requests, notes) = Default::default();
        Self {
            from: BufReader::new(from),
            to,
            partial,
            count: 0,
            last_browser_command: 0,
            tab,
            loading,
            requests,
            notes,
        }
    }

    pub async fn call(&mut self, method: &str, params: Value) -> anyhow::Result<Value> {
        let id = self.send(method, params).await?;
        self.reply_to(id).await
    }

    pub async fn send(&mut self, method: &str, params: Value) -> anyhow::Result<u64> {
        let is_for_a_tab = !(method.starts_with("Target.") || method.starts_with("Browser."));
        let session = is_for_a_tab.then(|| self.tab.session.clone());
        let id = self.send_in(session.as_deref(), method, params).await?;
        if !is_for_a_tab {
            self.last_browser_command = id;
        }
        Ok(id)
    }

    /// Waits for the reply to a command. It is safe to cancel.
    pub async fn reply_to(&mut self, id: u64) -> anyhow::Result<Value> {
        loop {
            let mut message = self.receive().await?;
            if message["id"] == id {
                ensure!(
                    message["error"].is_null(),
                    "the browser says: {}",
                    text(&message["error"]["message"])
                );
                return Ok(message["result"].take());
            }
            // A tab that closes itself leaves its commands unanswered.
            if id != self.last_browser_command
                && message["method"] == "Target.detachedFromTarget"
                && message["params"]["sessionId"] == self.tab.session
            {
                bail!("the tab has closed");
            }
        }
    }

    /// Handles events for `span`.
    pub async fn listen(&mut self, span: Duration) -> anyhow::Result<()> {
        let end = Instant::now() + span;
        while Instant::now() < end
            && let Ok(message) = timeout_at(end, self.receive()).await
        {
            message?;
        }
        Ok(())
    }

    pub fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES {
            self.notes.push(note);
        }
    }

    async fn send_in(&mut self, session: Option<&str>, method: &str, params: Value) -> anyhow::Result<u64> {
        self.count += 1;
        let mut message = json!({ "id": self.count, "method": method, "params": params });
        if let Some(session) = session {
            message["sessionId"] = session.into();
        }
        self.to.write_all(format!("{message}\0").as_bytes()).await?;
        Ok(self.count)
    }

    async fn receive(&mut self) -> anyhow::Result<Value> {
        self.from.read_until(0, &mut self.partial).await?;
        if self.partial.pop() != Some(0) {
            // Chromium has exited. Wait for pid 1 to end the call, whose stderr explains more than an error here
            // could.
            return std::future::pending().await;
        }
        let message = parse(&std::mem::take(&mut self.partial))?;
        let (params, session) = (&message["params"], text(&message["sessionId"]));
        let (frame, request) = (text(&params["frameId"]), text(&params["requestId"]));
        match text(&message["method"]) {
            // A dialog blocks its page until it is answered.
            "Page.javascriptDialogOpening" => {
                let (kind, accept) = (text(&params["type"]), params["type"] != "prompt");
                let answer = if accept { "accepted" } else { "dismissed" };
                self.note(format!("{answer} a dialog ({kind}): {}", text(&params["message"])));
                self.send_in(Some(session), "Page.handleJavaScriptDialog", json!({ "accept": accept }))
                    .await?;
            }
            "Target.detachedFromTarget" if params["sessionId"] == self.tab.session => {
                self.loading.clear();
                self.requests.clear();
            }
            _ if session != self.tab.session => {}
            "Page.frameStartedLoading" => _ = self.loading.insert(frame.to_owned()),
            "Page.frameStoppedLoading" | "Page.frameDetached" => _ = self.loading.remove(frame),
            "Network.requestWillBeSent" => _ = self.requests.insert(request.to_owned()),
            "Network.loadingFinished" | "Network.loadingFailed" => _ = self.requests.remove(request),
            "Page.downloadWillBegin" => self.note("refused a download".to_owned()),
            _ => {}
        }
        Ok(message)
    }
}

/// A page's text may hold a lone surrogate, which Chromium escapes in JSON and Rust's strings cannot hold.
fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    json::parse(bytes).or_else(|_| json::parse(&without_lone_surrogates(bytes.to_vec())))
}

/// Valid pairs are kept, or a typed secret that contains one would no longer be recognised.
fn without_lone_surrogates(mut bytes: Vec<u8>) -> Vec<u8> {
    let mut at = 0;
    while at < bytes.len() {
        at += match bytes[at..] {
            [b'\\', b'u', b'd', b'8'..=b'b', _, _, b'\\', b'u', b'd', b'c'..=b'f', ..] => 12,
            [b'\\', b'u', b'd', b'8'..=b'f', _, _, ..] => {
                bytes[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            [b'\\', ..] => 2,
            _ => 1,
        };
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_half_a_surrogate_pair_is_replaced() {
        let texts = parse(br#"["\ud83d\ud83d\udd11", "\udd11 \\ud83d \ud7a3"]"#).unwrap();
        assert_eq!(texts, json!(["\u{fffd}\u{1f511}", "\u{fffd} \\ud83d \u{d7a3}"]));
    }

    #[test]
    fn a_page_cannot_hide_json_from_the_limit_on_depth() {
        assert!(parse(br#"{"value": {"note": "[]"}}"#).is_ok());
        assert!(parse(br#"{"value": {"$serde_json::private::RawValue": "[]"}}"#).is_err());
    }
}

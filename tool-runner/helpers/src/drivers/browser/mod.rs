//! The driver of Chromium. It offers the few things that a person can do with a page, and no way to run script.

mod actions;
mod devtools;
mod exposure;
mod outline;
pub mod profile;
mod tabs;
mod typed_secrets;

use anyhow::ensure;
use habitat_api::Json;
use habitat_api::tools::BrowserRequest;
use habitat_protocol::call::Answer;
use habitat_protocol::channel::AsyncChannel;
use habitat_protocol::message::FromDriver;
use serde_json::json;
use tokio::net::unix::pipe;
use tokio::sync::Mutex;
use tokio::time::Instant;

use self::devtools::{DevTools, Tab, text};
use self::exposure::exposure;
use self::outline::Refs;
use self::typed_secrets::{TextKind, TypedSecrets};
use super::requests;

struct Browser {
    devtools: DevTools,
    /// Oldest first.
    tabs: Vec<Tab>,
    refs: Refs,
    secrets: TypedSecrets,
}

pub async fn serve(link: &AsyncChannel<FromDriver>, from: pipe::Receiver, to: pipe::Sender) {
    let (tabs, refs, secrets) = Default::default();
    let browser = Mutex::new(Browser { devtools: DevTools::new(from, to), tabs, refs, secrets });
    let _runner_disconnected = requests::serve(link, async |request, cancelled| {
        let mut browser = browser.lock().await;
        if cancelled.is_cancelled() {
            return Answer::error("the call was cancelled");
        }
        browser
            .handle(request)
            .await
            .unwrap_or_else(|error| Answer::error(browser.covered(TextKind::Prose, &error.to_string())))
    })
    .await;
}

impl Browser {
    async fn handle(&mut self, request: Json) -> anyhow::Result<Answer> {
        // Drop the parser's error, because it could quote a secret.
        let request: BrowserRequest =
            serde_json::from_value(request.0).map_err(|_| anyhow::anyhow!("the request is malformed"))?;
        self.follow_tabs().await?;
        let deadline = Instant::now() + tabs::LOAD_TIMEOUT;
        // Enable network events only during a request, because Chromium queues unread events without limit.
        self.devtools
            .send("Network.enable", json!({ "maxTotalBufferSize": 1, "maxResourceBufferSize": 1 }))
            .await?;
        let answer = self.perform(&request, deadline).await;
        self.devtools.send("Network.disable", json!({})).await?;
        self.devtools.requests.clear();
        answer
    }

    async fn perform(&mut self, request: &BrowserRequest, deadline: Instant) -> anyhow::Result<Answer> {
        let (tab, mut typed) = (self.devtools.tab.id.clone(), None);
        let done = match request {
            BrowserRequest::Screenshot => return self.screenshot().await,
            BrowserRequest::Snapshot => Ok(()),
            BrowserRequest::Navigate(navigate) => self.navigate(&navigate.url, deadline).await,
            BrowserRequest::Click(click) => self.click(&click.r#ref).await,
            BrowserRequest::Press(press) => self.press(&press.key).await,
            BrowserRequest::Scroll(scroll) => self.scroll(scroll).await,
            BrowserRequest::Back => self.back().await,
            BrowserRequest::Type { r#ref, text } => self.type_text(r#ref, typed.insert(text.as_str())).await,
            BrowserRequest::TypeSecret { r#ref, field, addresses, value } => {
                self.type_secret(r#ref, field, addresses, value.as_deref()).await?;
                if value.is_none() {
                    return Ok(Answer::default());
                }
                typed = Some("***");
                Ok(())
            }
        };
        // A click may close its own tab before it is acknowledged.
        if done.is_err() {
            self.follow_tabs().await?;
            if self.tabs.iter().any(|open| open.id == tab) {
                done?;
            }
        }
        self.settle(deadline).await?;
        let mut answer = match self.snapshot().await {
            Ok(answer) => answer,
            // The page navigated while it was being read, so try once more.
            Err(_) => {
                self.settle(deadline).await?;
                self.snapshot().await?
            }
        };
        if let Some(typed) = typed {
            answer.text.insert_str(0, &format!("typed: {}\n", json!(typed)));
            answer.result.0["typed"] = typed.into();
        }
        Ok(answer)
    }

    async fn snapshot(&mut self) -> anyhow::Result<Answer> {
        let frames = outline::frames(&mut self.devtools).await?;
        let (title, outline) =
            outline::outline(&mut self.devtools, &frames, &mut self.refs, &self.secrets).await?;
        let top = frames.first().cloned().unwrap_or_default();
        let (url, fragment) =
            (top["unreachableUrl"].as_str().unwrap_or(text(&top["url"])), text(&top["urlFragment"]));
        // A form may put its fields in the query.
        let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let url = self.covered(TextKind::Prose, path)
            + &self.covered(TextKind::Fields, query)
            + &self.covered(TextKind::Prose, fragment);
        let title = self.covered(TextKind::Prose, &title);
        let notes = std::mem::take(&mut self.devtools.notes);
        let notes = String::from_iter(
            notes.iter().map(|note| format!("note: {}\n", json!(self.covered(TextKind::Prose, note)))),
        );
        Ok(Answer {
            text: format!("{notes}url: {url}\ntitle: {}\n{outline}", json!(title)),
            result: Json(json!({ "url": url, "title": title })),
            ..Answer::default()
        })
    }

    /// An image cannot be masked, so it is refused while a secret is visible.
    async fn screenshot(&mut self) -> anyhow::Result<Answer> {
        let refusal = "blocked: the page shows a secret, so there is no picture until that is hidden or submitted; browser_snapshot works";
        ensure!(!exposure(&mut self.devtools, &self.secrets).await?.is_readable, refusal);
        let picture = self.devtools.call("Page.captureScreenshot", json!({ "format": "png" })).await?;
        ensure!(!exposure(&mut self.devtools, &self.secrets).await?.is_readable, refusal);
        let result = Json(json!({ "image": { "mime_type": "image/png", "data": picture["data"] } }));
        Ok(Answer { text: "a picture of the window".to_owned(), result, ..Answer::default() })
    }

    fn covered(&self, kind: TextKind, text: &str) -> String {
        let mut text = text.to_owned();
        self.secrets.cover(kind, [&mut text]);
        text
    }
}

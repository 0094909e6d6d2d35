//! Tracks the current tab, navigates, and waits for a page to finish loading.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::json;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::Browser;
use super::devtools::{Tab, list, text};

/// How long a page may take to load. It is well within the minute that a client waits.
pub const LOAD_TIMEOUT: Duration = Duration::from_secs(25);
/// How long to wait for requests after the page has loaded. Some pages never stop making them.
const FETCH_TIMEOUT: Duration = Duration::from_secs(2);
const QUIET: Duration = Duration::from_millis(100);
const TOO_SLOW: &str =
    "stopped the page, which was still loading after 25 s; a host may be waiting for the owner's approval";

impl Browser {
    /// Moves to the newest tab that is still open.
    pub(super) async fn follow_tabs(&mut self) -> anyhow::Result<()> {
        let mut open = Vec::new();
        while open.is_empty() {
            let targets = self.devtools.call("Target.getTargets", json!({})).await?;
            let pages = list(&targets["targetInfos"]).iter().filter(|target| target["type"] == "page");
            open.extend(pages.map(|page| text(&page["targetId"]).to_owned()));
            if open.is_empty() {
                self.devtools.call("Target.createTarget", json!({ "url": "about:blank" })).await?;
            }
        }
        let (before, is_first) = (self.devtools.tab.clone(), self.tabs.is_empty());
        self.tabs.retain(|tab| open.contains(&tab.id));
        for id in open {
            if self.tabs.iter().all(|tab| tab.id != id) {
                let attached = self
                    .devtools
                    .call("Target.attachToTarget", json!({ "targetId": id, "flatten": true }))
                    .await?;
                self.devtools.tab = Tab { id, session: text(&attached["sessionId"]).to_owned() };
                self.tabs.push(self.devtools.tab.clone());
                self.devtools.call("Browser.setDownloadBehavior", json!({ "behavior": "deny" })).await?;
                self.devtools.send("Page.enable", json!({})).await?;
                self.devtools.send("Page.setInterceptFileChooserDialog", json!({ "enabled": true })).await?;
            }
        }
        self.devtools.tab = self.tabs.last().context("the browser has no tab")?.clone();
        if self.devtools.tab.id != before.id && !is_first {
            self.devtools.send("Page.bringToFront", json!({})).await?;
            self.devtools.note("now in another tab".to_owned());
            self.catch_up_with_the_tab().await?;
        }
        Ok(())
    }

    pub(super) async fn navigate(&mut self, url: &str, deadline: Instant) -> anyhow::Result<()> {
        // Other schemes run script, read files or open the browser's own pages.
        let url = Url::parse(url).ok().filter(|url| ["https", "http"].contains(&url.scheme()));
        let url = url.context("blocked: expected an address that starts with https:// or http://")?;
        let sent = self.devtools.send("Page.navigate", json!({ "url": url.as_str() })).await?;
        let Ok(reply) = timeout_at(deadline, self.devtools.reply_to(sent)).await else {
            self.devtools.call("Page.stopLoading", json!({})).await?;
            bail!(TOO_SLOW);
        };
        let reply = reply?;
        ensure!(reply["isDownload"] != true, "blocked: that is a download; fetch it with a command");
        let problem = text(&reply["errorText"]);
        ensure!(problem.is_empty(), "the page did not load: {problem}");
        Ok(())
    }

    /// Goes back one page. On the first page of a tab that another has opened, it closes the tab.
    pub(super) async fn back(&mut self) -> anyhow::Result<()> {
        let history = self.devtools.call("Page.getNavigationHistory", json!({})).await?;
        match history["currentIndex"].as_u64().and_then(|index| index.checked_sub(1)) {
            Some(index) => {
                let entry = json!({ "entryId": history["entries"][index as usize]["id"] });
                self.devtools.call("Page.navigateToHistoryEntry", entry).await.map(drop)
            }
            None if self.tabs.len() > 1 => {
                self.devtools.send("Target.closeTarget", json!({ "targetId": self.devtools.tab.id })).await?;
                // No command has this id, so this waits until the tab has closed.
                let _has_closed =
                    timeout_at(Instant::now() + FETCH_TIMEOUT, self.devtools.reply_to(u64::MAX)).await;
                Ok(())
            }
            None => bail!("there is no earlier page"),
        }
    }

    pub(super) async fn settle(&mut self, deadline: Instant) -> anyhow::Result<()> {
        let mut loaded = Instant::now();
        loop {
            self.devtools.listen(QUIET).await?;
            self.follow_tabs().await?;
            let is_loading = self.devtools.loading.contains(&self.devtools.tab.id);
            if Instant::now() >= deadline && is_loading {
                self.devtools.note(TOO_SLOW.to_owned());
                self.devtools.loading.clear();
                return self.devtools.call("Page.stopLoading", json!({})).await.map(drop);
            } else if is_loading {
                loaded = Instant::now();
            } else if self.devtools.requests.is_empty() || loaded.elapsed() > FETCH_TIMEOUT {
                return Ok(());
            }
        }
    }

    /// Checks whether a new tab is still loading, because it may have started before events were enabled.
    async fn catch_up_with_the_tab(&mut self) -> anyhow::Result<()> {
        self.devtools.requests.clear();
        self.devtools.loading = [self.devtools.tab.id.clone()].into();
        let state = json!({ "expression": "document.readyState", "returnByValue": true });
        let sent = self.devtools.send("Runtime.evaluate", state).await?;
        if let Ok(state) = timeout_at(Instant::now() + LOAD_TIMEOUT, self.devtools.reply_to(sent)).await
            && state.ok().is_none_or(|state| state["result"]["value"] == "complete")
        {
            self.devtools.loading.clear();
        }
        Ok(())
    }
}

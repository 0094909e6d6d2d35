//! Which tab the tools work in, where it goes, and when it has come to rest.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::json;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::Browser;
use super::devtools::{Tab, list, text};

/// For a page to load, within the minute that a client waits.
pub const LOADING: Duration = Duration::from_secs(25);
/// For what it fetches after that. Some pages never stop.
const FETCHING: Duration = Duration::from_secs(2);
const QUIET: Duration = Duration::from_millis(100);
const TOO_SLOW: &str =
    "stopped the page, which was still loading after 25 s; a host may be waiting for the owner's approval";

impl Browser {
    /// Moves to the newest tab that is still open.
    pub(super) async fn follow_tabs(&mut self) -> anyhow::Result<()> {
        let mut open = Vec::new();
        while open.is_empty() {
            let targets = self.tools.call("Target.getTargets", json!({})).await?;
            let pages = list(&targets["targetInfos"]).iter().filter(|target| target["type"] == "page");
            open.extend(pages.map(|page| text(&page["targetId"]).to_owned()));
            if open.is_empty() {
                self.tools.call("Target.createTarget", json!({ "url": "about:blank" })).await?;
            }
        }
        let (before, is_first) = (self.tools.tab.clone(), self.tabs.is_empty());
        self.tabs.retain(|tab| open.contains(&tab.id));
        for id in open {
            if self.tabs.iter().all(|tab| tab.id != id) {
                let attached = self
                    .tools
                    .call("Target.attachToTarget", json!({ "targetId": id, "flatten": true }))
                    .await?;
                self.tools.tab = Tab { id, session: text(&attached["sessionId"]).to_owned() };
                self.tabs.push(self.tools.tab.clone());
                self.tools.call("Browser.setDownloadBehavior", json!({ "behavior": "deny" })).await?;
                self.tools.send("Page.enable", json!({})).await?;
                self.tools.send("Page.setInterceptFileChooserDialog", json!({ "enabled": true })).await?;
            }
        }
        self.tools.tab = self.tabs.last().context("the browser has no tab")?.clone();
        if self.tools.tab.id != before.id && !is_first {
            self.tools.send("Page.bringToFront", json!({})).await?;
            self.tools.note("now in another tab".to_owned());
            self.catch_up_with_the_tab().await?;
        }
        Ok(())
    }

    pub(super) async fn navigate(&mut self, url: &str, deadline: Instant) -> anyhow::Result<()> {
        // Other schemes run script, read files or open the browser's own pages.
        let url = Url::parse(url).ok().filter(|url| ["https", "http"].contains(&url.scheme()));
        let url = url.context("blocked: expected an address that starts with https:// or http://")?;
        let sent = self.tools.send("Page.navigate", json!({ "url": url.as_str() })).await?;
        let Ok(reply) = timeout_at(deadline, self.tools.reply_to(sent)).await else {
            self.tools.call("Page.stopLoading", json!({})).await?;
            bail!(TOO_SLOW);
        };
        let reply = reply?;
        ensure!(reply["isDownload"] != true, "blocked: that is a download; fetch it with a command");
        let problem = text(&reply["errorText"]);
        ensure!(problem.is_empty(), "the page did not load: {problem}");
        Ok(())
    }

    /// From the first page of a tab that another has opened, it leads back to that one.
    pub(super) async fn back(&mut self) -> anyhow::Result<()> {
        let history = self.tools.call("Page.getNavigationHistory", json!({})).await?;
        match history["currentIndex"].as_u64().and_then(|index| index.checked_sub(1)) {
            Some(index) => {
                let entry = json!({ "entryId": history["entries"][index as usize]["id"] });
                self.tools.call("Page.navigateToHistoryEntry", entry).await.map(drop)
            }
            None if self.tabs.len() > 1 => {
                self.tools.send("Target.closeTarget", json!({ "targetId": self.tools.tab.id })).await?;
                // No reply has this number, so it ends with the tab.
                let _has_closed = timeout_at(Instant::now() + FETCHING, self.tools.reply_to(u64::MAX)).await;
                Ok(())
            }
            None => bail!("there is no earlier page"),
        }
    }

    pub(super) async fn settle(&mut self, deadline: Instant) -> anyhow::Result<()> {
        let mut loaded = Instant::now();
        loop {
            self.tools.listen(QUIET).await?;
            self.follow_tabs().await?;
            let is_loading = self.tools.loading.contains(&self.tools.tab.id);
            if Instant::now() >= deadline && is_loading {
                self.tools.note(TOO_SLOW.to_owned());
                self.tools.loading.clear();
                return self.tools.call("Page.stopLoading", json!({})).await.map(drop);
            } else if is_loading {
                loaded = Instant::now();
            } else if self.tools.requests.is_empty() || loaded.elapsed() > FETCHING {
                return Ok(());
            }
        }
    }

    /// It may have begun to load before anything listened.
    async fn catch_up_with_the_tab(&mut self) -> anyhow::Result<()> {
        self.tools.requests.clear();
        self.tools.loading = [self.tools.tab.id.clone()].into();
        let state = json!({ "expression": "document.readyState", "returnByValue": true });
        let sent = self.tools.send("Runtime.evaluate", state).await?;
        if let Ok(state) = timeout_at(Instant::now() + LOADING, self.tools.reply_to(sent)).await
            && state.ok().is_none_or(|state| state["result"]["value"] == "complete")
        {
            self.tools.loading.clear();
        }
        Ok(())
    }
}

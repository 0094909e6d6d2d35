//! Mouse and keyboard actions. The only scripts that are run in a page are the fixed ones here.

use anyhow::{Context, bail, ensure};
use habitat_api::tools::{BrowserScroll, Direction};
use serde_json::{Value, json};
use url::Url;

use super::Browser;
use super::devtools::{list, text};
use super::exposure::exposure;
use super::outline::{Element, frames};

const FILL: &str = include_str!("fill.js");
/// Selects an option by script, because the drop-down of a `select` is outside the page and cannot be clicked.
const CHOOSE: &str = r#"function () {
  const list = this instanceof HTMLOptionElement && this.matches(":enabled") && this.closest("select:enabled");
  if (!list) return false;
  this.selected = !(list.multiple && this.selected);
  for (const kind of ["input", "change"]) list.dispatchEvent(new Event(kind, { bubbles: true }));
  return true;
}"#;

/// Each key's name, code and text. Ctrl is left out, so that the clipboard cannot be used.
const KEYS: [(&str, u32, &str); 15] = [
    ("Enter", 13, "\r"),
    ("Tab", 9, ""),
    ("Shift+Tab", 9, ""),
    ("Escape", 27, ""),
    ("Space", 32, " "),
    ("Backspace", 8, ""),
    ("Delete", 46, ""),
    ("Home", 36, ""),
    ("End", 35, ""),
    ("PageUp", 33, ""),
    ("PageDown", 34, ""),
    ("ArrowLeft", 37, ""),
    ("ArrowUp", 38, ""),
    ("ArrowRight", 39, ""),
    ("ArrowDown", 40, ""),
];
const KEYS_THAT_EDIT_NOTHING: [&str; 4] = ["Enter", "Tab", "Shift+Tab", "Escape"];
const SHIFT: u32 = 8;

impl Browser {
    pub(super) async fn click(&mut self, name: &str) -> anyhow::Result<()> {
        let element = self.element(name).await?;
        if self.run_on(&element, CHOOSE, json!([])).await? == true {
            return Ok(());
        }
        let (node, not_shown) =
            (json!({ "backendNodeId": element.node }), "it is not shown, so it cannot be clicked");
        self.devtools.call("DOM.scrollIntoViewIfNeeded", node.clone()).await.context(not_shown)?;
        let quads = self.devtools.call("DOM.getContentQuads", node).await?;
        let corners = list(list(&quads["quads"]).first().context(not_shown)?);
        let [x, y] = [0, 1]
            .map(|axis| corners.iter().skip(axis).step_by(2).filter_map(Value::as_f64).sum::<f64>() / 4.0);
        for (kind, button) in [("mouseMoved", "none"), ("mousePressed", "left"), ("mouseReleased", "left")] {
            let event = json!({ "type": kind, "x": x, "y": y, "button": button, "clickCount": 1 });
            self.devtools.call("Input.dispatchMouseEvent", event).await?;
        }
        Ok(())
    }

    pub(super) async fn type_text(&mut self, name: &str, text: &str) -> anyhow::Result<()> {
        self.fill(name, json!([text, null, false])).await.map(drop)
    }

    pub(super) async fn type_secret(
        &mut self,
        name: &str,
        field: &str,
        addresses: &[String],
        value: Option<&str>,
    ) -> anyhow::Result<()> {
        let (origins, is_secret) =
            (Vec::from_iter(addresses.iter().filter_map(|address| origin_of(address))), field != "username");
        value.filter(|_| is_secret).inspect(|value| self.secrets.add(value));
        let held = self.fill(name, json!([value, origins, field == "password"])).await?;
        // Also hide what the field holds now, because it may have truncated the value.
        held.as_str().filter(|_| is_secret).inspect(|held| self.secrets.add(held));
        Ok(())
    }

    pub(super) async fn press(&mut self, key: &str) -> anyhow::Result<()> {
        let (key, code, typed) =
            match (KEYS.into_iter().find(|(name, ..)| name.eq_ignore_ascii_case(key)), key.parse::<char>()) {
                (Some(named), _) => named,
                (_, Ok(letter)) if letter.is_ascii_alphanumeric() => {
                    (key, letter.to_ascii_uppercase().into(), key)
                }
                (_, Ok(sign)) if !sign.is_control() => (key, 0, key),
                _ => bail!("expected one character, or one of: {}", KEYS.map(|(name, ..)| name).join(", ")),
            };
        self.refuse_error_page().await?;
        ensure!(
            KEYS_THAT_EDIT_NOTHING.contains(&key)
                || !exposure(&mut self.devtools, &self.secrets).await?.is_in_a_field,
            "blocked: a field holds a secret, so only Enter, Tab and Escape can be pressed; submit it, or type over it"
        );
        let (key, modifiers) = key.strip_prefix("Shift+").map_or((key, 0), |key| (key, SHIFT));
        for kind in ["keyDown", "keyUp"] {
            let key = key.replace("Space", " ");
            let event = json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": typed, "modifiers": modifiers });
            self.devtools.call("Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }

    pub(super) async fn scroll(
        &mut self,
        BrowserScroll { direction, r#ref }: &BrowserScroll,
    ) -> anyhow::Result<()> {
        if let Some(name) = r#ref {
            let node = json!({ "backendNodeId": self.element(name).await?.node });
            return self.devtools.call("DOM.scrollIntoViewIfNeeded", node).await.map(drop);
        }
        let window =
            self.devtools.call("Page.getLayoutMetrics", json!({})).await?["cssLayoutViewport"].take();
        let [width, height] =
            ["clientWidth", "clientHeight"].map(|side| window[side].as_f64().unwrap_or_default());
        let distance = height * if matches!(direction, Direction::Up) { -0.8 } else { 0.8 };
        let wheel = json!({ "type": "mouseWheel", "x": width / 2.0, "y": height / 2.0, "deltaX": 0, "deltaY": distance });
        self.devtools.call("Input.dispatchMouseEvent", wheel).await.map(drop)
    }

    async fn fill(&mut self, name: &str, arguments: Value) -> anyhow::Result<Value> {
        let element = self.element(name).await?;
        let mut filled = self.run_on(&element, FILL, arguments).await?;
        ensure!(filled["problem"].is_null(), "{}", text(&filled["problem"]));
        Ok(filled["held"].take())
    }

    async fn element(&mut self, name: &str) -> anyhow::Result<Element> {
        self.refuse_error_page().await?;
        let (frames, element) = (frames(&mut self.devtools).await?, self.refs.find(name));
        let element =
            element.filter(|element| frames.iter().any(|frame| frame["loaderId"] == element.loader));
        element.cloned().with_context(|| format!("the page has no {name:.40?} now; take a new snapshot"))
    }

    /// Refuses to act on an error page, because a certificate warning has controls that bypass it.
    async fn refuse_error_page(&mut self) -> anyhow::Result<()> {
        let is_an_error =
            frames(&mut self.devtools).await?.first().is_some_and(|top| top["unreachableUrl"].is_string());
        ensure!(!is_an_error, "the page did not load; navigate, or go back");
        Ok(())
    }

    async fn run_on(&mut self, element: &Element, function: &str, arguments: Value) -> anyhow::Result<Value> {
        let world = json!({ "frameId": element.frame, "worldName": "habitat" });
        let world = self.devtools.call("Page.createIsolatedWorld", world).await?;
        let node =
            json!({ "backendNodeId": element.node, "executionContextId": world["executionContextId"] });
        let node = self
            .devtools
            .call("DOM.resolveNode", node)
            .await
            .context("the element has gone; take a new snapshot")?;
        let arguments = Vec::from_iter(list(&arguments).iter().map(|value| json!({ "value": value })));
        let call = json!({
            "objectId": node["object"]["objectId"], "functionDeclaration": function, "arguments": arguments, "returnByValue": true,
        });
        let mut answer = self.devtools.call("Runtime.callFunctionOn", call).await?;
        ensure!(answer["exceptionDetails"].is_null(), "this element cannot be used so");
        Ok(answer["result"]["value"].take())
    }
}

/// An address without a scheme is taken as https.
fn origin_of(address: &str) -> Option<String> {
    let url =
        Url::parse(&if address.contains("://") { address.to_owned() } else { format!("https://{address}") })
            .ok()?;
    ["https", "http"].contains(&url.scheme()).then(|| url.origin().ascii_serialization())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_a_browser_reads_it() {
        for address in ["example.test", "HTTPS://Example.test:443/login?a", "https://other.test@example.test"]
        {
            assert_eq!(origin_of(address).unwrap(), "https://example.test");
        }
        assert_eq!(origin_of("http://bücher.test:8080").unwrap(), "http://xn--bcher-kva.test:8080");
        // Their origin would read `null`, as that of a sandboxed frame does.
        assert!(
            ["androidapp://com.example", "file:///a", ""]
                .into_iter()
                .all(|address| origin_of(address).is_none())
        );
    }
}

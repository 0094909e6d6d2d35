//! A page as an outline of its accessibility tree, with a ref for each element that can be used.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::Context;
use serde_json::{Value, json};

use super::devtools::{DevTools, list, text};
use super::typed_secrets::{TextKind, TypedSecrets};

const MAX_FRAMES: usize = 50;
const MAX_DEPTH: usize = 40;
/// Roles that are left out of the outline, unless the node has a name or can take the focus.
const WRAPPERS: [&str; 7] =
    ["generic", "none", "LabelText", "MenuListPopup", "RootWebArea", "LayoutTableRow", "LayoutTableCell"];
const SILENT: [&str; 3] = ["InlineTextBox", "LineBreak", "ListMarker"];
const STATES: [&str; 7] = ["checked", "disabled", "expanded", "focused", "pressed", "required", "selected"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Element {
    pub frame: String,
    /// Identifies the document, because node numbers are unique only within one.
    pub loader: String,
    pub node: i64,
}

/// The refs in the latest outline. An element keeps its ref, and no ref is reused.
#[derive(Default)]
pub struct Refs {
    count: u64,
    numbers: HashMap<Element, u64>,
}

impl Refs {
    pub fn find(&self, name: &str) -> Option<&Element> {
        let number: u64 = name.trim_start_matches('@').strip_prefix('e')?.parse().ok()?;
        self.numbers.iter().find_map(|(element, own)| (*own == number).then_some(element))
    }
}

#[derive(Default)]
struct Line {
    depth: usize,
    role: String,
    name: String,
    value: String,
    url: String,
    states: String,
    element: Option<Element>,
}

/// Every frame of the tab, the top one first.
pub async fn frames(devtools: &mut DevTools) -> anyhow::Result<Vec<Value>> {
    let (mut trees, mut frames) =
        (vec![devtools.call("Page.getFrameTree", json!({})).await?["frameTree"].take()], Vec::new());
    while let Some(mut tree) = trees.pop() {
        frames.push(tree["frame"].take());
        trees.extend(tree["childFrames"].as_array_mut().into_iter().flat_map(std::mem::take));
    }
    Ok(frames)
}

/// Returns the title and the outline.
pub async fn outline(
    devtools: &mut DevTools,
    frames: &[Value],
    refs: &mut Refs,
    secrets: &TypedSecrets,
) -> anyhow::Result<(String, String)> {
    let mut lines = lines_of(devtools, frames.first().context("the tab has no frame")?, 0).await?;
    let title = lines.first_mut().map(|root| std::mem::take(&mut root.name)).unwrap_or_default();
    let (mut at, mut frames_shown) = (0, 1);
    while let Some(line) = lines.get(at) {
        at += 1;
        if let Some(element) =
            line.element.as_ref().filter(|_| line.role.starts_with("Iframe") && frames_shown < MAX_FRAMES)
        {
            let (depth, owner) = (line.depth + 1, json!({ "backendNodeId": element.node }));
            // The frame may have been removed meanwhile.
            let owner = devtools.call("DOM.describeNode", owner).await.unwrap_or_default();
            if let Some(frame) = frames.iter().find(|frame| frame["id"] == owner["node"]["frameId"]) {
                lines[at - 1].url = text(&frame["url"]).to_owned();
                lines.splice(at..at, lines_of(devtools, frame, depth).await.unwrap_or_default());
                frames_shown += 1;
            }
        }
    }
    secrets.cover(TextKind::Fields, lines.iter_mut().map(|line| &mut line.value));
    secrets.cover(TextKind::Prose, lines.iter_mut().map(|line| &mut line.name));
    secrets.cover(TextKind::Prose, lines.iter_mut().map(|line| &mut line.url));
    let (earlier, mut outline) = (std::mem::take(&mut refs.numbers), String::new());
    for Line { depth, role, name, value, url, states, element } in
        lines.into_iter().filter(|line| line.role != "RootWebArea")
    {
        write!(
            outline,
            "{}- {}",
            "  ".repeat(depth.min(MAX_DEPTH)),
            role.replace("StaticText", "text").to_lowercase()
        )?;
        if !name.is_empty() {
            write!(outline, " {}", json!(name))?;
        }
        if let Some(element) = element {
            let number = earlier.get(&element).copied().unwrap_or_else(|| {
                refs.count += 1;
                refs.count
            });
            refs.numbers.insert(element, number);
            write!(outline, " [ref=e{number}]")?;
        }
        outline += &states;
        for (label, text) in [("value", value), ("url", url)].into_iter().filter(|(_, text)| !text.is_empty())
        {
            write!(outline, " {label}={}", json!(text))?;
        }
        outline.push('\n');
    }
    Ok((title, outline))
}

/// The outline of one frame. The first line is the document itself.
async fn lines_of(devtools: &mut DevTools, frame: &Value, depth: usize) -> anyhow::Result<Vec<Line>> {
    let tree = devtools.call("Accessibility.getFullAXTree", json!({ "frameId": frame["id"] })).await?;
    let mut nodes =
        HashMap::<_, _>::from_iter(list(&tree["nodes"]).iter().map(|node| (text(&node["nodeId"]), node)));
    let root = list(&tree["nodes"]).first().map(|root| (text(&root["nodeId"]), depth, "", &Value::Null));
    let (mut waiting, mut lines) = (Vec::from_iter(root), Vec::new());
    while let Some((id, mut depth, mut said, parent)) = waiting.pop() {
        let Some(node) = nodes.remove(id) else { continue };
        let (role, name) = (text(&node["role"]["value"]), text(&node["name"]["value"]).trim());
        let property = |name: &str| {
            let found = list(&node["properties"]).iter().find(|property| property["name"] == name);
            found.map_or(&Value::Null, |property| &property["value"]["value"])
        };
        let is_usable = property("focusable") == true || role.starts_with("Iframe");
        let is_empty = name.is_empty() && (WRAPPERS.contains(&role) && !is_usable || role == "StaticText");
        let is_repeated = role == "StaticText" && said.contains(name);
        if !(node["ignored"] == true
            || is_empty && !lines.is_empty()
            || is_repeated
            || SILENT.contains(&role))
        {
            // An element with a click handler appears only as text in a generic node.
            let may_be_clicked =
                role == "StaticText" && parent["role"]["value"] == "generic" || role == "image";
            let element =
                node["backendDOMNodeId"].as_i64().filter(|_| is_usable || may_be_clicked).map(|node| {
                    Element {
                        frame: text(&frame["id"]).to_owned(),
                        loader: text(&frame["loaderId"]).to_owned(),
                        node,
                    }
                });
            let states = STATES.iter().filter(|state| property(state) == true || property(state) == "true");
            let value = &node["value"]["value"];
            lines.push(Line {
                depth,
                role: role.to_owned(),
                name: name.to_owned(),
                value: value.as_number().map_or_else(|| text(value).to_owned(), ToString::to_string),
                url: if role == "link" { text(property("url")).to_owned() } else { String::new() },
                states: states.map(|state| format!(" [{state}]")).collect(),
                element,
            });
            if role != "RootWebArea" {
                (depth, said) = (depth + 1, name);
            }
            // The children of a text field only repeat its value.
            if property("editable") == "plaintext" {
                continue;
            }
        }
        waiting.extend(list(&node["childIds"]).iter().rev().map(|child| (text(child), depth, said, node)));
    }
    Ok(lines)
}

//! Finds out where the tab currently shows a secret that was typed from the vault.

use serde_json::{Value, json};

use super::devtools::{DevTools, list, text};
use super::typed_secrets::{TextKind, TypedSecrets};

#[derive(Default)]
pub struct Exposure {
    /// A field holds the secret, so a key press could edit it into something that is no longer recognised.
    pub is_in_a_field: bool,
    /// A screenshot could show the secret.
    pub is_readable: bool,
}

pub async fn exposure(devtools: &mut DevTools, secrets: &TypedSecrets) -> anyhow::Result<Exposure> {
    if secrets.is_empty() {
        return Ok(Exposure::default());
    }
    let page = devtools.call("DOMSnapshot.captureSnapshot", json!({ "computedStyles": [] })).await?;
    let string = |index: &Value| index.as_u64().map_or("", |index| text(&page["strings"][index as usize]));
    let (mut passwords, mut fields, mut prose, mut is_partial) = (Vec::new(), Vec::new(), Vec::new(), false);
    for document in list(&page["documents"]) {
        let (nodes, layout) = (&document["nodes"], &document["layout"]);
        for values in [&nodes["inputValue"], &nodes["textValue"]] {
            let drawn = list(&values["index"])
                .iter()
                .zip(list(&values["value"]))
                .filter(|(node, _)| list(&layout["nodeIndex"]).contains(node));
            for (node, value) in drawn {
                let index = node.as_u64().unwrap_or_default() as usize;
                let is_password = string(&nodes["nodeName"][index]).eq_ignore_ascii_case("input")
                    && list(&nodes["attributes"][index]).chunks_exact(2).any(|pair| {
                        string(&pair[0]) == "type" && string(&pair[1]).eq_ignore_ascii_case("password")
                    });
                if is_password { &mut passwords } else { &mut fields }.push(string(value).to_owned());
            }
        }
        prose.extend(list(&layout["text"]).iter().map(|index| string(index).to_owned()));
        // A frame in another process is drawn, but is not in this list.
        is_partial |= list(&layout["nodeIndex"]).iter().any(|node| {
            string(&nodes["nodeName"][node.as_u64().unwrap_or_default() as usize])
                .eq_ignore_ascii_case("iframe")
                && !list(&nodes["contentDocumentIndex"]["index"]).contains(node)
        });
    }
    let is_in_an_open_field = is_partial || secrets.cover(TextKind::Fields, &mut fields);
    Ok(Exposure {
        is_in_a_field: is_in_an_open_field || secrets.cover(TextKind::Fields, &mut passwords),
        is_readable: is_in_an_open_field || secrets.cover(TextKind::Prose, &mut prose),
    })
}

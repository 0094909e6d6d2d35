//! The arguments of the browser's tools, and what its driver is asked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Reference;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BrowserNavigate {
    /// An https:// or http:// address.
    pub url: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BrowserSnapshot {}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BrowserClick {
    /// From the latest snapshot, such as e7.
    pub r#ref: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BrowserType {
    /// From the latest snapshot, such as e7.
    pub r#ref: String,
    /// Give this or `secret`.
    pub text: Option<String>,
    /// A vault item to type instead, on a page at that item's address.
    pub secret: Option<TypedSecret>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TypedSecret {
    /// The item's id or title.
    pub id: Reference,
    /// Default: password. Also username, totp (the current code), card.X, identity.X or a custom field.
    pub field: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BrowserPress {
    /// One character, or Enter, Tab, Shift+Tab, Escape, Space, Backspace, Delete, Home, End, PageUp, PageDown,
    /// ArrowUp, ArrowDown, ArrowLeft or ArrowRight.
    pub key: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BrowserScroll {
    /// By most of a window. Default: down.
    #[serde(default)]
    pub direction: Direction,
    /// An element to bring into view instead.
    pub r#ref: Option<String>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Up,
    #[default]
    Down,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BrowserBack {}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BrowserScreenshot {}

/// With `Query::RequestWith`, the runner adds the `value` of a `TypeSecret`.
#[derive(Serialize, Deserialize)]
#[serde(tag = "action")]
pub enum BrowserRequest {
    Navigate(BrowserNavigate),
    Snapshot,
    Click(BrowserClick),
    Type {
        r#ref: String,
        text: String,
    },
    /// Without a value, it only says whether the field may have one.
    TypeSecret {
        r#ref: String,
        field: String,
        addresses: Vec<String>,
        value: Option<String>,
    },
    Press(BrowserPress),
    Scroll(BrowserScroll),
    Back,
    Screenshot,
}

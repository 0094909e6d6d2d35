//! Runtime settings. A read gives `***` for each literal secret, and `***` written back keeps the value.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Json, Reference};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(inline)]
pub enum Section {
    McpServers,
    AcpAgents,
    Llm,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetSettings {
    /// If absent, an object with every section.
    pub section: Option<Section>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PatchSection {
    pub section: Section,
    /// A JSON merge patch: objects merge, and null removes.
    pub patch: Json,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplaceSection {
    pub section: Section,
    pub value: Json,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StoredSection {
    pub section: Section,
    /// As a read gives it.
    pub value: Json,
    /// One for each literal that may be a secret, and so belongs in the vault.
    pub warnings: Vec<String>,
}

/// Gives the settings that name this vault item, such as `llm.api_key`.
#[derive(Serialize, Deserialize)]
pub struct ListSettingsNaming {
    pub item: Reference,
}

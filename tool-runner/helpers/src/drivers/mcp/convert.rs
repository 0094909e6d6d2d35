//! Converts a server's tools and results to Habitat's types.

use std::collections::HashMap;

use habitat_api::tools::{NAME_BYTES, is_name_letter, name_with_digest};
use habitat_api::{Json, ToolInfo};
use habitat_jail::helpers::print_error;
use habitat_protocol::call::Answer;
use rmcp::model::{CallToolResult, Tool};
use serde_json::{Value, json};

pub struct HostedTool {
    pub info: ToolInfo,
    pub server_name: String,
}

pub fn hosted_tools(tools: Vec<Tool>) -> Vec<HostedTool> {
    let (mut hosted_tools, mut names) = (Vec::new(), HashMap::new());
    for tool in tools {
        let letters = tool.name.chars().map(|letter| if is_name_letter(letter) { letter } else { '_' });
        let mut name = String::from_iter(letters.take(NAME_BYTES));
        // Two names can collide, such as `a.b` and `a_b`, or two that differ only past the length limit.
        if names.get(&name).is_some_and(|server_name| *server_name != tool.name) {
            name = name_with_digest(&name, &tool.name);
        }
        let mut schema = (*tool.input_schema).clone();
        schema.entry("type").or_insert("object".into());
        let schema = Value::Object(schema);
        if name.is_empty() || !is_usable(&schema) || names.contains_key(&name) {
            print_error(format_args!(
                "the tool {name:?} is left out: its name is taken, or its schema is malformed"
            ));
            continue;
        }
        names.insert(name.clone(), tool.name.clone());
        let hints = tool.annotations.unwrap_or_default();
        let read_only = hints.read_only_hint.unwrap_or(false);
        let info = ToolInfo {
            name,
            description: tool.description.unwrap_or_default().into_owned(),
            input_schema: Json(schema),
            read_only,
            destructive: !read_only && hints.destructive_hint.unwrap_or(true),
        };
        hosted_tools.push(HostedTool { info, server_name: tool.name.into_owned() });
    }
    hosted_tools
}

/// Checks a tool's schema. One malformed schema makes a client drop the whole list, including Habitat's own tools.
fn is_usable(schema: &Value) -> bool {
    let are_schemas = |all: &Value| all.as_object().is_some_and(|all| all.values().all(Value::is_object));
    let are_names = |all: &Value| all.as_array().is_some_and(|all| all.iter().all(Value::is_string));
    schema["type"] == "object"
        && schema.get("properties").is_none_or(are_schemas)
        && schema.get("required").is_none_or(are_names)
}

pub fn answer(result: &CallToolResult) -> Answer {
    let (mut texts, mut attachments) = (Vec::new(), Vec::new());
    for block in result.content.iter().map(|block| json!(block)) {
        match block["text"].as_str().or(block["resource"]["text"].as_str()) {
            Some(text) => texts.push(text.to_owned()),
            None => attachments.push(block),
        }
    }
    if texts.is_empty() {
        texts.extend(result.structured_content.iter().map(Value::to_string));
    }
    Answer {
        is_error: result.is_error.unwrap_or(false),
        text: texts.join("\n"),
        result: Json(json!({ "structured_content": result.structured_content, "attachments": attachments })),
        ..Answer::default()
    }
}

//! Converts Habitat's tools and results to MCP's types.

use habitat_api::{Fault, ToolInfo, ToolResult};
use rmcp::model::{CallToolResult, ContentBlock, MetaObject, Tool, ToolAnnotations};
use serde_json::{Map, Value};

pub fn tool(info: ToolInfo) -> Tool {
    let schema = if let Value::Object(schema) = info.input_schema.0 { schema } else { Map::new() };
    Tool::new(info.name, info.description, schema)
        .annotate(ToolAnnotations::new().read_only(info.read_only).destructive(info.destructive))
}

/// The structured result goes in `_meta`. Given `structuredContent`, Claude Code and Codex show their model
/// that in place of the text.
pub fn result(ToolResult { call_id, is_error, text, result }: ToolResult) -> CallToolResult {
    let note = ToolResult::masking_note(&result).map(ContentBlock::text);
    let mut result = result.0;
    let image = result.as_object_mut().and_then(|result| result.shift_remove("image")).and_then(image);
    let attachments = result.as_object_mut().and_then(|result| result.shift_remove("attachments"));
    let attachments: Vec<_> =
        attachments.and_then(|all| serde_json::from_value(all).ok()).unwrap_or_default();
    let text = (!text.is_empty() || attachments.is_empty()).then(|| ContentBlock::text(text));
    let content = text.into_iter().chain(image).chain(attachments).chain(note).collect();
    let mut answer = if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) };
    let meta = [("habitat/call_id".to_owned(), call_id.into()), ("habitat/result".to_owned(), result)];
    answer.meta = Some(MetaObject(meta.into_iter().collect()));
    answer
}

pub fn refusal(fault: Fault) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(fault.message)])
}

fn image(image: Value) -> Option<ContentBlock> {
    Some(ContentBlock::image(image["data"].as_str()?, image["mime_type"].as_str()?))
}

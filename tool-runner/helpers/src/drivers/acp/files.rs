//! An agent's requests for files, as calls of the file tools.

use agent_client_protocol as acp;
use habitat_api::limits::WORKER_EVENT_BYTES;
use serde_json::json;

use super::{call, refusal};
use crate::drivers::warden_client::WardenClient;

/// Returns all of the requested lines or fails, because the agent may write the text back.
pub async fn read(warden: &WardenClient, request: acp::ReadTextFileRequest) -> acp::Result<String> {
    let first = u64::from(request.line.unwrap_or(1).max(1));
    let end = first + u64::from(request.limit.unwrap_or(u32::MAX));
    let (mut content, mut next) = (String::new(), Some(first));
    while let Some(offset) = next.filter(|offset| *offset < end) {
        let arguments = json!({ "path": request.path, "offset": offset, "limit": end - offset, "raw": true });
        let page = call(warden, "file_read", arguments).await?;
        content += &page.text;
        if page.result.0["truncated"] == true || content.len() > WORKER_EVENT_BYTES {
            return Err(refusal(
                "the text is over 16 MiB, or a line over 51,200 characters; read parts in a terminal",
            ));
        }
        next = page.result.0["next_offset"].as_u64();
    }
    Ok(content)
}

pub async fn write(warden: &WardenClient, request: acp::WriteTextFileRequest) -> acp::Result<()> {
    call(warden, "file_write", json!({ "path": request.path, "content": request.content })).await.map(drop)
}

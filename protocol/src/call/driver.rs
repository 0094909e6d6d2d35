//! A call that takes requests. Its driver is Habitat's code inside the jail, which speaks the program's protocol.

use serde::{Deserialize, Serialize};

use habitat_api::{Denial, Json};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Driver {
    /// MCP on the program's stdin and stdout.
    Mcp,
    /// MCP over HTTP. There is no program, and the variables are [`URL`] and the headers.
    RemoteMcp,
    /// Chromium's DevTools protocol. It takes a `BrowserRequest`.
    Browser,
    /// The chat worker. There is no program, and the variables are those of `RemoteMcp`.
    Chat,
    /// ACP on the program's stdin and stdout.
    Acp,
    /// As `Mcp`, but it opens with `server/discover`, for a server that has ended at `initialize`.
    StatelessMcp,
}

impl Driver {
    /// Among the last words of an `Mcp` call, it asks for a new start as `StatelessMcp`.
    pub const ENDED_AT_INITIALIZE: &str = "the server has refused `initialize` and ended";
}

/// In the browser's jail.
pub const BROWSER_PROFILE: &str = "/tmp/profile";

/// The variable with a remote server's address.
pub const URL: &str = ":url";
/// The start of a variable that is a header.
pub const HEADER: &str = ":header ";

#[derive(Serialize, Deserialize)]
pub enum Query {
    /// For the runner, which answers with it masked.
    Mask(Json),
    Request(Json),
    /// The runner adds, as `value`, the secret that has come in its secret channel with this tag.
    RequestWith(Json, String),
    /// Nobody waits for that request's answer any more.
    Cancel,
    /// The answer to the driver's own `FromDriver::DriverRequest` of this number.
    Reply(Box<Answer>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    pub is_error: bool,
    pub text: String,
    pub result: Json,
    /// The runner's word, whatever the driver sends.
    pub denials: Vec<Denial>,
    /// How many places the runner has masked.
    pub masked: u64,
}

impl Answer {
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, text: text.into(), ..Self::default() }
    }
}

/// The requests that both MCP drivers take.
#[derive(Serialize, Deserialize)]
pub enum McpRequest {
    /// Its result is a list of `ToolInfo`, named without the server.
    Tools,
    Call {
        name: String,
        arguments: Json,
    },
}

//! The tools: their names, their arguments, and how they are described to a model.

mod arguments;
mod browser;
mod hosted;
mod vault;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{arguments::*, browser::*, hosted::*, vault::*};
use crate::item::Fields;
pub use crate::item::SecretUse;
use crate::{Code, Fault, JobControl, JobGet, JobList, JobSubmit, Json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolInfo {
    pub name: String,
    pub description: String,
    /// A JSON Schema of the arguments.
    pub input_schema: Json,
    pub read_only: bool,
    pub destructive: bool,
}

/// The description of a tool.
pub struct Tool {
    pub name: &'static str,
    /// What `@group` in a profile stands for.
    pub group: &'static str,
    read_only: bool,
    description: &'static str,
    schema: fn() -> Value,
    parse: fn(Value) -> Result<ToolCall, String>,
}

macro_rules! tools {
    ($($variant:ident, $name:literal, $group:literal, read_only: $read_only:literal, $description:literal;)*) => {
        /// A call with checked arguments.
        #[derive(Clone, Serialize, Deserialize)]
        pub enum ToolCall {
            $($variant($variant),)*
            Hosted(HostedCall),
        }

        pub const TOOLS: &[Tool] = &[$(Tool {
            name: $name,
            group: $group,
            read_only: $read_only,
            description: $description,
            schema: schema_of::<$variant>,
            parse: |arguments| from_json(arguments).map(ToolCall::$variant),
        },)*];

        impl ToolCall {
            pub fn name(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $name,)*
                    Self::Hosted(call) => &call.name,
                }
            }

            pub fn arguments(&self) -> Json {
                match self {
                    $(Self::$variant(arguments) => Json::of(arguments),)*
                    Self::Hosted(call) => call.arguments.clone(),
                }
            }
        }
    };
}

tools! {
    TerminalRun, "terminal_run", "terminal", read_only: false,
        "Run a command in a jail that can write to the workspace. The command is split as a shell would quote \
         it, with no expansion; set shell=true for pipes, redirection, globs and variables. Vault secrets named \
         in `secrets` become environment variables and read *** in the output. Use background=true for \
         servers and long work.";
    TerminalProcess, "terminal_process", "terminal", read_only: false,
        "Manage this conversation's background processes: list them, poll for new output, write to stdin, \
         wait for the end, or kill. `log` pages through the whole output of any earlier call, also one whose \
         result was cut.";
    CodeExecute, "code_execute", "code", read_only: false,
        "Run JavaScript, TypeScript (bun) or Python code in the same jail as terminal_run, in the workspace. \
         Only what it prints is returned.";
    FileRead, "file_read", "file", read_only: true,
        "Read a text file as numbered lines, `N|text`. A PNG or JPEG is returned as an image.";
    FileWrite, "file_write", "file", read_only: false,
        "Create or replace a file in one step, making parent folders as needed.";
    FileDelete, "file_delete", "file", read_only: false,
        "Delete one file, link or empty folder.";
    FilePatch, "file_patch", "file", read_only: false,
        "Replace exact text in a file, keeping its line ends and mode. old_string must occur once, unless \
         replace_all is set.";
    FileSearch, "file_search", "file", read_only: true,
        "Search the contents or the names of files, skipping what git ignores.";
    SecretRequest, "secret_request", "secret", read_only: false,
        "Ask the owner for a credential that the vault lacks. They type it at their own prompt, and you get \
         only an id to name in `secrets`. Never ask for a credential in the chat. If the answer is `pending`, \
         tell the owner, and call again later with the same title.";
    BrowserNavigate, "browser_navigate", "browser", read_only: false,
        "Open an address in this conversation's browser, which reaches only the hosts that commands may. Like each \
         browser action, it returns a snapshot of the page.";
    BrowserSnapshot, "browser_snapshot", "browser", read_only: true,
        "Read the whole page as an outline. An element that can be used has a `ref`.";
    BrowserClick, "browser_click", "browser", read_only: false,
        "Click an element, or choose an option of a list. A dialog is accepted, and a new tab becomes the current one.";
    BrowserType, "browser_type", "browser", read_only: false,
        "Replace what a field holds with `text`, or with a vault item's value, which you never see. A `secret` is typed \
         only at its item's address, and a password only into a password field.";
    BrowserPress, "browser_press", "browser", read_only: false,
        "Press one key, such as Enter, where the focus is.";
    BrowserScroll, "browser_scroll", "browser", read_only: true,
        "Scroll the page, for a screenshot or to have it load more.";
    BrowserBack, "browser_back", "browser", read_only: false,
        "Go back one page. On the first page of a new tab, close it.";
    BrowserScreenshot, "browser_screenshot", "browser", read_only: true,
        "Take a picture of the window. It is refused while the page shows a secret.";
    JobSubmit, "job_submit", "job", read_only: false,
        "Hand over long work that goes on after this conversation, in a jail of its own. Returns the job's id at once.";
    JobGet, "job_get", "job", read_only: true,
        "Show a job's status, its attempts, and a page of its output.";
    JobList, "job_list", "job", read_only: true,
        "List your jobs, without their commands and output.";
    JobControl, "job_control", "job", read_only: false,
        "Pause, resume or cancel a job. `retry` runs it again, and its effects may repeat. `reconcile` records what \
         an interrupted job was found to have come to. `message` goes on with the conversation of a job that had a prompt.";
    VaultList, "vault_list", "vault", read_only: true,
        "List the vault items that you may use, without their values. A command gets a value through `secrets`.";
    VaultSearch, "vault_search", "vault", read_only: true,
        "Search the vault items that you may use. Values and notes are neither searched nor shown.";
    VaultGetMeta, "vault_get_meta", "vault", read_only: true,
        "Show a vault item's title, addresses, user name, tags and the names of its fields, but no value.";
    VaultCreate, "vault_create", "vault", read_only: false,
        "Keep a credential that you have made or been issued. You cannot read it back, only use it in `secrets`.";
    VaultUpdate, "vault_update", "vault", read_only: false,
        "Change a vault item that you made, unless the owner has changed it since. What you leave out stays.";
    VaultDelete, "vault_delete", "vault", read_only: false,
        "Delete a vault item that you made, unless the owner has changed it since.";
}

/// The vault's tools are not offered over MCP, because a client's transcript would keep their secret arguments.
pub fn is_offered_over_mcp(tool: &str) -> bool {
    !tool.starts_with("vault_")
}

/// A job's agent may not start jobs, because they would escape its limits.
pub fn is_offered_to_workers(tool: &str) -> bool {
    !tool.starts_with("job_")
}

impl Tool {
    pub fn info(&self) -> ToolInfo {
        ToolInfo {
            name: self.name.to_owned(),
            description: self.description.to_owned(),
            input_schema: Json((self.schema)()),
            read_only: self.read_only,
            destructive: !self.read_only,
        }
    }
}

impl ToolCall {
    /// Takes out the plaintext that is meant for the vault, and leaves `***` for each value.
    pub fn take_plaintext(&mut self) -> Option<Fields> {
        match self {
            Self::VaultCreate(VaultCreate { secrets, .. })
            | Self::VaultUpdate(VaultUpdate { secrets, .. }) => Some(secrets.take()),
            _ => None,
        }
    }

    /// Checks `arguments` against the named tool. `null` stands for no arguments.
    pub fn parse(name: &str, arguments: Value) -> Result<Self, Fault> {
        let tool = TOOLS.iter().find(|tool| tool.name == name);
        if tool.is_none() && !HostedCall::may_be_named(name) {
            return Err(unknown_tool(name));
        }
        let mut arguments = match arguments {
            Value::Null => serde_json::Map::new(),
            Value::Object(arguments) => arguments,
            _ => {
                return Err(
                    Code::InvalidArguments.because(format!("{name}: the arguments must be an object"))
                );
            }
        };
        let Some(tool) = tool else { return HostedCall::new(name, arguments.into()).map(Self::Hosted) };
        // Models often send null for an argument that they mean to omit.
        arguments.retain(|_, value| !value.is_null());
        (tool.parse)(Value::Object(arguments))
            .map_err(|problem| Code::InvalidArguments.because(format!("{name}: {problem}")))
    }
}

pub fn unknown_tool(name: &str) -> Fault {
    Code::UnknownTool.because(format!("there is no tool {name:.100?}; tools.list names the tools"))
}

/// Decodes JSON. The error names the key at fault.
pub fn from_json<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| format!("{:.500}", error.to_string()))
}

/// One self-contained schema: several MCP clients cannot follow `$ref`.
fn schema_of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn problem(name: &str, arguments: Value) -> String {
        ToolCall::parse(name, arguments).err().unwrap().message
    }

    #[test]
    fn a_bad_argument_is_named() {
        assert!(problem("terminal_run", json!({"command": "ls", "cwd": "/"})).contains("`cwd`"));
        assert!(problem("terminal_run", json!({})).contains("`command`"));
        assert!(problem("terminal_run", json!({"command": "ls", "timeout": "soon"})).contains("timeout:"));
        assert!(
            problem("terminal_run", json!({"command": "ls", "secrets": [{"id": 1.5}]}))
                .contains("secrets[0].id")
        );
        assert!(problem("terminal_run", json!(["ls"])).contains("object"));
        assert!(problem("terminal", json!({})).contains("no tool"));
    }

    #[test]
    fn an_item_is_named_by_integer_or_title_and_null_means_absent() {
        let arguments = json!({"command": "ls", "shell": null, "secrets": [{"id": 7}, {"id": "npm"}]});
        let Ok(ToolCall::TerminalRun(run)) = ToolCall::parse("terminal_run", arguments) else { panic!() };
        assert!(!run.shell);
        assert_eq!(run.secrets[0].id.as_id(), Some(7));
        assert_eq!(run.secrets[1].id.0, "npm");
    }
}

//! Checks a tool's arguments, and says which part handles the call.

use habitat_api::tools::{
    BrowserRequest, CodeExecute, HostedCall, Runtime, SecretRequest, TerminalProcess, TerminalRun, ToolCall,
};
use habitat_api::{Fault, StreamSetup, Terminal, WindowSize};
use habitat_policy::request::CallRequest;
use habitat_protocol::call::{Feed, FileTool, Task};

use super::jobs::JobRequest;
use super::secret_request::check_request;
use super::vault::VaultRequest;
use crate::browser::BrowserAction;
use crate::command_line::{any_timeout_ms, argv, split_command, tool_timeout_ms};

const AGENTS_TERMINAL: Terminal =
    Terminal { size: WindowSize { rows: 40, columns: 120 }, input: true, output: true };
const RUN_SECONDS: f64 = 180.0;
const CODE_SECONDS: f64 = 300.0;
const FILE_SECONDS: u64 = 180;

/// What a call with well-formed arguments asks for.
pub enum ToolRequest {
    Jailed { request: Box<CallRequest>, is_background: bool },
    Process(TerminalProcess),
    Secret(SecretRequest),
    Vault(Box<VaultRequest>),
    Job(Box<JobRequest>),
    Hosted(HostedCall),
    Browser(BrowserAction),
}

pub fn parse(call: ToolCall) -> Result<ToolRequest, Fault> {
    let file = |tool| CallRequest {
        task: Task::File(tool),
        feed: Feed::Fixed(Vec::new()),
        timeout_ms: Some(FILE_SECONDS * 1000),
        workdir: None,
        items: None,
    };
    let is_background = matches!(&call, ToolCall::TerminalRun(run) if run.background);
    let request = match call {
        ToolCall::TerminalProcess(request) => return Ok(ToolRequest::Process(request)),
        ToolCall::SecretRequest(request) => {
            return check_request(&request).map(|()| ToolRequest::Secret(request));
        }
        ToolCall::Hosted(call) => return Ok(ToolRequest::Hosted(call)),
        ToolCall::BrowserNavigate(call) => return browser(BrowserRequest::Navigate(call)),
        ToolCall::BrowserSnapshot(_) => return browser(BrowserRequest::Snapshot),
        ToolCall::BrowserClick(call) => return browser(BrowserRequest::Click(call)),
        ToolCall::BrowserType(call) => return call.try_into().map(ToolRequest::Browser),
        ToolCall::BrowserPress(call) => return browser(BrowserRequest::Press(call)),
        ToolCall::BrowserScroll(call) => return browser(BrowserRequest::Scroll(call)),
        ToolCall::BrowserBack(_) => return browser(BrowserRequest::Back),
        ToolCall::BrowserScreenshot(_) => return browser(BrowserRequest::Screenshot),
        ToolCall::VaultList(call) => return vault(call),
        ToolCall::VaultSearch(call) => return vault(call),
        ToolCall::VaultGetMeta(call) => return vault(call),
        ToolCall::VaultCreate(call) => return vault(call),
        ToolCall::VaultUpdate(call) => return vault(call),
        ToolCall::VaultDelete(call) => return vault(call),
        ToolCall::JobSubmit(call) => return Ok(ToolRequest::Job(JobRequest::Submit(call).into())),
        ToolCall::JobGet(call) => return Ok(ToolRequest::Job(JobRequest::Get(call).into())),
        ToolCall::JobList(call) => return Ok(ToolRequest::Job(JobRequest::List(call).into())),
        ToolCall::JobControl(call) => return Ok(ToolRequest::Job(JobRequest::Control(call).into())),
        ToolCall::TerminalRun(run) => terminal_run(run)?,
        ToolCall::CodeExecute(code) => code_execute(code)?,
        ToolCall::FileRead(read) => file(FileTool::Read(read)),
        ToolCall::FileWrite(write) => file(FileTool::Write(write)),
        ToolCall::FileDelete(delete) => file(FileTool::Delete(delete)),
        ToolCall::FilePatch(patch) => file(FileTool::Patch(patch)),
        ToolCall::FileSearch(search) => file(FileTool::Search(search)),
    };
    Ok(ToolRequest::Jailed { request: Box::new(request), is_background })
}

fn browser(request: BrowserRequest) -> Result<ToolRequest, Fault> {
    Ok(ToolRequest::Browser(BrowserAction::Plain(request)))
}

fn vault(call: impl Into<VaultRequest>) -> Result<ToolRequest, Fault> {
    Ok(ToolRequest::Vault(Box::new(call.into())))
}

fn terminal_run(run: TerminalRun) -> Result<CallRequest, Fault> {
    let TerminalRun { command, shell, workdir, timeout, background, pty, stdin, secrets } = run;
    let choices = split_command(&command, shell)?;
    let timeout_ms = match background {
        true => timeout.map(any_timeout_ms).transpose()?,
        false => Some(tool_timeout_ms(timeout.unwrap_or(RUN_SECONDS))?),
    };
    let no_input = stdin.is_none() && !background;
    let stdin = stdin.unwrap_or_default().into_bytes();
    Ok(CallRequest {
        task: Task::Command {
            choices,
            stream_setup: StreamSetup { terminal: pty.then_some(AGENTS_TERMINAL), no_input, merged: pty },
        },
        feed: if background { Feed::Open(stdin) } else { Feed::Fixed(stdin) },
        timeout_ms,
        workdir: workdir.map(Into::into),
        items: Some(secrets),
    })
}

/// The code goes in on stdin, so it is in no file and no command line, and imports start from the workspace.
fn code_execute(CodeExecute { code, runtime, timeout, secrets }: CodeExecute) -> Result<CallRequest, Fault> {
    let (bun, node) = (argv(&["bun", "run", "-"]), argv(&["node", "-"]));
    let choices = match runtime {
        None => vec![bun, node],
        Some(Runtime::Bun) => vec![bun],
        Some(Runtime::Nodejs) => vec![node],
        Some(Runtime::Python) => vec![argv(&["python3", "-u", "-"]), argv(&["python", "-u", "-"])],
    };
    Ok(CallRequest {
        task: Task::Command { choices, stream_setup: StreamSetup::default() },
        feed: Feed::Fixed(code.into_bytes()),
        timeout_ms: Some(tool_timeout_ms(timeout.unwrap_or(CODE_SECONDS))?),
        workdir: None,
        items: Some(secrets),
    })
}

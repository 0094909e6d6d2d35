//! Turns a tool's arguments into a task for a jail.

use std::ffi::OsString;

use habitat_api::limits::{COMMAND_BYTES, TOOL_TIMEOUT_SECONDS};
use habitat_api::tools::{
    BrowserRequest, CodeExecute, HostedCall, Runtime, SecretRequest, SecretUse, TerminalProcess, TerminalRun,
    ToolCall,
};
use habitat_api::{Code, Fault, StreamSetup, Terminal, WindowSize};
use habitat_protocol::call::{Feed, FileTool, Task};

use super::job_tools::JobWish;
use super::secret_request::check_request;
use super::vault_tools::VaultWish;
use crate::browser::BrowserWish;

const AGENTS_TERMINAL: Terminal =
    Terminal { size: WindowSize { rows: 40, columns: 120 }, input: true, output: true };
const RUN_SECONDS: f64 = 180.0;
const CODE_SECONDS: f64 = 300.0;
const FILE_SECONDS: u64 = 180;

/// What a call with well-formed arguments asks for.
pub enum Wish {
    Jailed(Box<Work>),
    Manage(TerminalProcess),
    Secret(SecretRequest),
    Vault(Box<VaultWish>),
    Job(Box<JobWish>),
    Hosted(HostedCall),
    Browser(BrowserWish),
}

pub struct Work {
    pub task: Task,
    pub feed: Feed,
    pub timeout_ms: Option<u64>,
    pub workdir: Option<String>,
    /// `None` for a tool that runs no command.
    pub secrets: Option<Vec<SecretUse>>,
    pub is_background: bool,
}

pub fn wish_of(call: ToolCall) -> Result<Wish, Fault> {
    let file = |tool| Work {
        task: Task::File(tool),
        feed: Feed::Fixed(Vec::new()),
        timeout_ms: Some(FILE_SECONDS * 1000),
        workdir: None,
        secrets: None,
        is_background: false,
    };
    Ok(Wish::Jailed(Box::new(match call {
        ToolCall::TerminalProcess(manage) => return Ok(Wish::Manage(manage)),
        ToolCall::SecretRequest(request) => return check_request(&request).map(|()| Wish::Secret(request)),
        ToolCall::Hosted(call) => return Ok(Wish::Hosted(call)),
        ToolCall::BrowserNavigate(call) => return browser(BrowserRequest::Navigate(call)),
        ToolCall::BrowserSnapshot(_) => return browser(BrowserRequest::Snapshot),
        ToolCall::BrowserClick(call) => return browser(BrowserRequest::Click(call)),
        ToolCall::BrowserType(call) => return call.try_into().map(Wish::Browser),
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
        ToolCall::JobSubmit(call) => return Ok(Wish::Job(JobWish::Submit(call).into())),
        ToolCall::JobGet(call) => return Ok(Wish::Job(JobWish::Get(call).into())),
        ToolCall::JobList(call) => return Ok(Wish::Job(JobWish::List(call).into())),
        ToolCall::JobControl(call) => return Ok(Wish::Job(JobWish::Control(call).into())),
        ToolCall::TerminalRun(run) => terminal_run(run)?,
        ToolCall::CodeExecute(code) => code_execute(code)?,
        ToolCall::FileRead(read) => file(FileTool::Read(read)),
        ToolCall::FileWrite(write) => file(FileTool::Write(write)),
        ToolCall::FileDelete(delete) => file(FileTool::Delete(delete)),
        ToolCall::FilePatch(patch) => file(FileTool::Patch(patch)),
        ToolCall::FileSearch(search) => file(FileTool::Search(search)),
    })))
}

fn browser(request: BrowserRequest) -> Result<Wish, Fault> {
    Ok(Wish::Browser(BrowserWish::Plain(request)))
}

fn vault(call: impl Into<VaultWish>) -> Result<Wish, Fault> {
    Ok(Wish::Vault(Box::new(call.into())))
}

fn terminal_run(run: TerminalRun) -> Result<Work, Fault> {
    let TerminalRun { command, shell, workdir, timeout, background, pty, stdin, secrets } = run;
    let choices = split_command(&command, shell)?;
    let timeout_ms = match background {
        true => timeout.map(any_timeout_ms).transpose()?,
        false => Some(tool_timeout_ms(timeout.unwrap_or(RUN_SECONDS))?),
    };
    let no_input = stdin.is_none() && !background;
    let stdin = stdin.unwrap_or_default().into_bytes();
    Ok(Work {
        task: Task::Command {
            choices,
            stream_setup: StreamSetup { terminal: pty.then_some(AGENTS_TERMINAL), no_input, merged: pty },
        },
        feed: if background { Feed::Open(stdin) } else { Feed::Fixed(stdin) },
        timeout_ms,
        workdir,
        secrets: Some(secrets),
        is_background: background,
    })
}

/// The command lines to try, in order.
pub fn split_command(command: &str, shell: bool) -> Result<Vec<Vec<OsString>>, Fault> {
    check_command(command)?;
    match shlex::split(command) {
        _ if shell => Ok(vec![argv(&["bash", "-c", command]), argv(&["sh", "-c", command])]),
        Some(words) if !words.is_empty() => Ok(vec![words.into_iter().map(OsString::from).collect()]),
        Some(_) => Err(invalid("the command is only a comment")),
        None => Err(invalid("the command has a quote that is not closed, or ends in a backslash")),
    }
}

pub fn check_command(command: &str) -> Result<(), Fault> {
    check_size(command.len())?;
    match command {
        _ if command.contains('\0') => Err(invalid("the command holds a NUL character")),
        _ if command.trim().is_empty() => Err(invalid("the command is empty")),
        _ => Ok(()),
    }
}

/// The code goes in on stdin, so it is in no file and no command line, and imports start from the workspace.
fn code_execute(CodeExecute { code, runtime, timeout, secrets }: CodeExecute) -> Result<Work, Fault> {
    let (bun, node) = (argv(&["bun", "run", "-"]), argv(&["node", "-"]));
    let choices = match runtime {
        None => vec![bun, node],
        Some(Runtime::Bun) => vec![bun],
        Some(Runtime::Nodejs) => vec![node],
        Some(Runtime::Python) => vec![argv(&["python3", "-u", "-"]), argv(&["python", "-u", "-"])],
    };
    Ok(Work {
        task: Task::Command { choices, stream_setup: StreamSetup::default() },
        feed: Feed::Fixed(code.into_bytes()),
        timeout_ms: Some(tool_timeout_ms(timeout.unwrap_or(CODE_SECONDS))?),
        workdir: None,
        secrets: Some(secrets),
        is_background: false,
    })
}

/// Whether these are arguments of `terminal_run` whose command was written for a shell, and got none.
pub fn wants_a_shell(arguments: &serde_json::Value) -> bool {
    let mut words = arguments["command"].as_str().unwrap_or_default().split_whitespace();
    arguments["shell"] == false
        && words.any(|word| matches!(word, "|" | "||" | "&&" | ">" | ">>" | "<" | "2>&1"))
}

pub fn check_size(bytes: usize) -> Result<(), Fault> {
    if bytes > COMMAND_BYTES {
        return Err(invalid("a command must be shorter than 128 KiB; put it in a file, or pass it on stdin"));
    }
    Ok(())
}

pub fn tool_timeout_ms(seconds: f64) -> Result<u64, Fault> {
    milliseconds(seconds, TOOL_TIMEOUT_SECONDS as f64)
}

pub fn any_timeout_ms(seconds: f64) -> Result<u64, Fault> {
    milliseconds(seconds, f64::MAX)
}

fn milliseconds(seconds: f64, most: f64) -> Result<u64, Fault> {
    if seconds > most {
        return Err(invalid(&format!(
            "timeout is over the limit of {most} s; run longer work with background=true"
        )));
    }
    (seconds > 0.0)
        .then(|| (seconds * 1000.0).ceil() as u64)
        .ok_or_else(|| invalid("timeout must be more than 0 seconds"))
}

fn argv(words: &[&str]) -> Vec<OsString> {
    words.iter().map(OsString::from).collect()
}

fn invalid(problem: &str) -> Fault {
    Code::InvalidArguments.because(problem)
}

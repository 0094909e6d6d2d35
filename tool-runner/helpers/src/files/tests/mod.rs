mod editing;
mod masked;
mod reading;
mod refusals;
mod searching;

use std::fs;
use std::path::PathBuf;

use habitat_api::tools::ToolCall;
use habitat_mask::{Masks, Source};
use habitat_protocol::call::{FileOutcome, FileTool};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::PathPolicy;

struct Fixture {
    _top: TempDir,
    home: PathBuf,
    workspace: PathBuf,
    habitat_home: PathBuf,
    hidden: Vec<PathBuf>,
}

impl Fixture {
    fn new(files: &[(&str, &str)]) -> Self {
        let top = tempfile::tempdir().unwrap();
        let home = top.path().canonicalize().unwrap();
        let (workspace, habitat_home) = (home.join("work"), home.join(".anima"));
        fs::create_dir(&workspace).unwrap();
        let fixture = Self { _top: top, hidden: vec![workspace.join(".env")], home, workspace, habitat_home };
        files.iter().for_each(|(name, content)| fixture.put(name, content));
        fixture
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.workspace.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.workspace.join(name)).unwrap();
    }

    fn fifo(&self, name: &str) {
        nix::unistd::mkfifo(&self.workspace.join(name), nix::sys::stat::Mode::S_IRWXU).unwrap();
    }

    fn content(&self, name: &str) -> String {
        fs::read_to_string(self.workspace.join(name)).unwrap()
    }

    fn call(&self, name: &str, arguments: Value) -> (String, FileOutcome) {
        let tool = match ToolCall::parse(&format!("file_{name}"), arguments).ok().unwrap() {
            ToolCall::FileRead(arguments) => FileTool::Read(arguments),
            ToolCall::FileWrite(arguments) => FileTool::Write(arguments),
            ToolCall::FileDelete(arguments) => FileTool::Delete(arguments),
            ToolCall::FilePatch(arguments) => FileTool::Patch(arguments),
            ToolCall::FileSearch(arguments) => FileTool::Search(arguments),
            _ => unreachable!(),
        };
        let Self { workspace, home: owner_home, habitat_home, hidden, .. } = self;
        let mut text = Vec::new();
        let masks = &Masks::of(masked::SECRETS.map(|value| (Source::Earlier, value.as_bytes()))).unwrap();
        let outcome =
            super::run(&tool, &PathPolicy { workspace, owner_home, habitat_home, hidden, masks }, &mut text);
        (String::from_utf8(text).unwrap(), outcome)
    }

    #[track_caller]
    fn ok(&self, name: &str, arguments: Value) -> String {
        let (text, outcome) = self.call(name, arguments);
        assert!(!outcome.is_error, "{text}");
        text
    }

    #[track_caller]
    fn fails(&self, name: &str, arguments: Value, expected: &str) {
        let (text, outcome) = self.call(name, arguments);
        assert!(outcome.is_error && text.contains(expected), "{name}: {text}");
    }

    /// Every page of a paged answer, without the notes between them.
    fn all_pages(&self, name: &str, mut arguments: Value) -> Vec<String> {
        let mut lines = Vec::new();
        loop {
            let (text, outcome) = self.call(name, arguments.clone());
            assert!(text.len() <= habitat_api::limits::OUTPUT_RETURNED_CHARS);
            lines.extend(text.lines().filter(|line| !line.starts_with('[')).map(str::to_owned));
            let Some(next) = outcome.result.0["next_offset"].as_u64() else { return lines };
            assert!(text.contains(&format!("offset={next}]")));
            arguments["offset"] = json!(next);
        }
    }
}

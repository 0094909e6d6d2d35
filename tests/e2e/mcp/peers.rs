//! The third-party clients, which `tests/peers/install` puts in `target/peers`.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use habitat_tests::{Http, Owner, Ran};
use serde_json::{Value, json};

pub const SECRET: &str = "fake-secret-4f9c1d";
/// A PNG of one pixel.
pub const DOT: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";

/// An owner with the secret `demo`, and the picture `dot.png` in the workspace.
pub fn owner_with_files() -> Owner {
    let owner = Owner::new();
    owner.serve();
    owner.add_secret("demo", SECRET);
    owner.write("dot.png", BASE64_STANDARD.decode(DOT).unwrap());
    owner
}

/// Arguments for `terminal_run`, whose output is then [`MASKED`]: the secret, and its length as proof that the
/// command had the real one.
pub fn print_secret() -> Value {
    json!({ "command": "echo $T ${#T}", "shell": true, "secrets": [{ "id": "demo", "env_name": "T" }] })
}

pub const MASKED: &str = "*** 18";

/// Runs one of the scripts that speak MCP, over HTTP if `http` is given, and gives what it prints.
#[track_caller]
pub fn run_client(owner: &Owner, http: Option<&Http>, script: &str, arguments: &[&str]) -> Value {
    let mut command = owner.command("env");
    if let Some(http) = http {
        command.env("MCP_URL", format!("{}/mcp", http.url)).env("MCP_TOKEN", &http.token);
    }
    run_script(owner, command, script, arguments)
}

/// Runs an agent program, with no network but a loopback of its own, against a model that makes `calls`. Gives
/// the `tools` that the model was offered and the `results` that it was shown.
#[track_caller]
pub fn run_agent(owner: &Owner, agent: &str, calls: Value) -> Value {
    let mut command = owner.command("bwrap");
    command.args(["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]);
    run_script(owner, command, "agent.js", &[agent, &calls.to_string()])
}

#[track_caller]
fn run_script(owner: &Owner, mut launcher: Command, script: &str, arguments: &[&str]) -> Value {
    let (peers, temporary) = (readable_peers(owner), owner.top.join("tmp"));
    owner.make_folder(&temporary);
    let path = &owner.env.iter().find(|(name, _)| name == "PATH").unwrap().1;
    launcher.env("PATH", format!("{}:{path}", peers.join("node_modules/.bin").display()));
    launcher.env("TMPDIR", temporary).arg("node").arg(peers.join(script)).args(arguments);
    Ran::of(launcher.spawn().unwrap()).json()
}

/// Makes the peers readable to the owner's account, which may have no access to the checkout.
pub fn readable_peers(owner: &Owner) -> PathBuf {
    let installed = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target").join("peers");
    assert!(installed.join("installed.json").exists(), "the clients are missing; run tests/peers/install");
    if owner.command("test").arg("-r").arg(&installed).status().unwrap().success() {
        return installed;
    }
    let copy = owner.top.join("peers");
    let copied =
        |mode| Command::new("cp").arg(mode).args([&installed, &copy]).output().unwrap().status.success();
    assert!(copy.exists() || copied("-alT") || copied("-aT"));
    copy
}

//! llama.cpp's server with a small model, which `tests/peers/llama/install` puts in `target/llama`.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Stdio};

use habitat_tests::{Owner, assert_has, wait_until};
use serde_json::json;

use super::set_llm;

const KEY: &str = "fake-llama-key-90d1";

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs llama.cpp and a model"]
fn a_real_model_answers_and_remembers() {
    let llama = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target").join("llama");
    assert!(llama.join("model.gguf").exists(), "the model is missing; run tests/peers/llama/install");
    let owner = Owner::as_this_account();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut start = owner.command(llama.join("server/bin/llama-server"));
    start.arg("--model").arg(llama.join("model.gguf")).stdout(Stdio::null()).stderr(Stdio::null());
    start.args(["--host", "127.0.0.1", "--port", &port, "--api-key", KEY]);
    let _server = Server(start.args(["--temp", "0", "--predict", "400", "--threads", "1"]).spawn().unwrap());
    let url = format!("http://127.0.0.1:{port}/v1");
    wait_until("the server", || ureq::get(format!("{url}/health")).call().is_ok());

    owner.add_secret("llama", KEY);
    set_llm(&owner, json!({ "base_url": url, "model": "small", "api_key": r#"vault("llama")"# }));
    let said = owner
        .anima_with_input(&["chat"], "What is the capital of France?\nWhich country did I ask about?")
        .ok();
    println!("{said}");
    assert_has(&said, "Paris");
    let job = owner.anima(&["job", "show", "1", "--json"]).json();
    assert_eq!(job["attempts"].as_array().unwrap().len(), 2);
    assert_has(job["result"]["answer"].as_str().unwrap(), "France");
}

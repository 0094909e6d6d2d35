//! `anima mcp import`.

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::{Value, json};

use super::{owner_with_node, unruly};

const KEY: &str = "pasted-key-c07e";

#[test]
fn servers_are_taken_over_with_their_keys_and_the_rest_of_the_file_stays() {
    let owner = owner_with_node("");
    let http = owner.http(&[]);
    let mut file = json!({
        "theme": "dark",
        "mcpServers": {
            "my notes": unruly(&owner, json!({ "env": { "KEY": KEY, "LEVEL": "debug" }, "autoApprove": [] })),
            "boxed": { "command": "docker", "args": ["run", "image"] },
            "old": { "type": "sse", "url": "https://old.example.test/sse" },
            "odd": { "url": "https://odd.example.test", "headers": { "X Key": "another-key" } },
            "greedy": { "command": "a", "env": { "A": "vault('1')" } },
        },
    });
    owner.write(".mcp.json", file.to_string());
    let import = |flags: &[&str]| owner.anima(&[&["mcp", "import", ".mcp.json"], flags].concat());
    assert_has(import(&["--dry-run"]).ok(), "would host my-notes");
    assert_eq!(owner.read(".mcp.json"), file.to_string());
    assert_eq!(owner.anima(&["vault", "list", "--json"]).json(), json!([]));

    let report = import(&[]).ok();
    let lines = [
        "hosted my-notes",
        "mcp my-notes KEY (injected)",
        "left boxed",
        "left old",
        "left odd",
        "left greedy",
    ];
    lines.iter().for_each(|line| assert_has(&report, line));
    assert_lacks(report, KEY);
    assert_eq!(owner.anima(&["vault", "list", "--json"]).json().as_array().unwrap().len(), 1);
    assert_eq!(owner.anima(&["vault", "get", "mcp my-notes KEY"]).ok(), KEY);
    assert_has(http.text("mcp_my-notes_given", json!({})), r#""key":"***","length":15"#);

    let now: Value = owner.read(".mcp.json").parse().unwrap();
    assert_eq!(now["mcpServers"]["habitat"]["args"], json!(["mcp"]));
    file["mcpServers"].as_object_mut().unwrap().remove("my notes");
    file["mcpServers"]["habitat"] = now["mcpServers"]["habitat"].clone();
    assert_eq!(now, file);
    assert_has(import(&[]).fails(1), "no server was taken over");
}

#[test]
fn a_file_that_is_kept_or_cannot_be_read_is_not_changed() {
    let owner = Owner::new();
    let good = json!({ "mcpServers": { "s": { "command": "a", "env": { "KEY": KEY } } } }).to_string();
    for (text, cause) in [(&good[..good.len() - 1], "not JSON"), ("[]", "no object"), ("", "not JSON")] {
        owner.write("servers.json", text);
        let problem = owner.anima(&["mcp", "import", "servers.json"]).fails(1);
        assert_has(&problem, cause);
        assert_lacks(problem, KEY);
        assert_eq!(owner.read("servers.json"), text);
    }
    owner.write("servers.json", &good);
    owner.anima(&["mcp", "import", "--keep", "servers.json"]).ok();
    assert_has(owner.anima(&["mcp", "import", "servers.json"]).stdout, "already hosts");
    assert_eq!(owner.read("servers.json"), good);
}

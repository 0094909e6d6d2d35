//! `anima mcp import`.

use std::os::unix::fs::PermissionsExt;

use habitat_tests::network::{Network, SECRET, SECRET_TAIL};
use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::{Value, json};

use super::{owner_with_node, unruly};
use crate::mcp::peers::readable_peers;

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

#[test]
fn an_authorization_header_of_any_scheme_reaches_its_server_as_it_was() {
    let mut network = Network::new();
    network.on_server(&format!("ln -s {} peers", readable_peers(&network).display()));
    network.start("everything");
    let schemes = ["Bearer ", "token ", "Api-Key ", "SSWS ", "AWS4-HMAC-SHA256 ", ""];
    let server = |(index, scheme)| {
        let headers = json!({ "Authorization": format!("{scheme}{SECRET}") });
        (format!("s{index}"), json!({ "url": "https://mcp.example.test/mcp", "headers": headers }))
    };
    network.write(
        ".mcp.json",
        json!({ "mcpServers": Value::from_iter(schemes.iter().enumerate().map(server)) }).to_string(),
    );
    let http = network.http(&[]);
    let imported = network.anima(&["mcp", "import", ".mcp.json"]);
    for (index, scheme) in schemes.iter().enumerate() {
        assert_has(&imported.stdout, &format!("mcp s{index} Authorization (brokered)"));
        let answer = http.call(&format!("mcp_s{index}_echo"), json!({ "message": "a" }));
        assert_eq!(network.last_request()["headers"]["authorization"], format!("{scheme}{SECRET}"));
        // The test's server wants a scheme.
        assert_eq!(answer["text"] == "Echo: a", !scheme.is_empty(), "{answer:#}");
    }
    assert_lacks(imported.stderr, "warning");
    assert_lacks(network.anima(&["audit", "export"]).ok(), SECRET_TAIL);
}

#[test]
fn what_is_removed_from_the_file_is_kept_where_no_jail_reads_it() {
    let owner = Owner::new();
    let entry = json!({ "command": "a", "env": { "KEY": KEY }, "autoApprove": ["read"] });
    let import = |name: &str, flags: &[&str]| {
        let file =
            json!({ "login": "private", "mcpServers": { name: entry, "boxed": { "command": "docker" } } });
        owner.write("servers.json", file.to_string());
        owner.anima(&[&["mcp", "import", "servers.json"], flags].concat())
    };
    let folder = owner.habitat.join("imported");
    import("tried", &["--dry-run"]).ok();
    import("kept", &["--keep"]).ok();
    assert!(!folder.exists());

    let copies = ["first", "second"].map(|name| {
        let said = import(name, &[]).stderr;
        let copy = said.split([' ', ';']).find(|word| word.starts_with(folder.to_str().unwrap()));
        (name, copy.expect(&said).to_owned())
    });
    for (name, copy) in copies {
        assert_eq!(owner.read(&copy).parse::<Value>().unwrap()["mcpServers"], json!({ name: entry }));
        assert_eq!(std::fs::metadata(&copy).unwrap().permissions().mode() & 0o777, 0o600);
        assert_lacks(owner.jailed(&format!("cat {copy} servers.json; true")).ok(), KEY);
    }

    // Without a copy, nothing is removed.
    std::fs::remove_dir_all(&folder).unwrap();
    owner.write(&folder, "in the way");
    assert_has(import("third", &[]).fails(1), "cannot keep a copy");
    assert_has(owner.read("servers.json"), KEY);
}

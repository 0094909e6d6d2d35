//! A server's or an agent's stored secrets stay with the host or program that they were entered for.

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::{Value, json};

const KEY: &str = "literal-key-3e7a";

#[test]
fn a_change_that_would_hand_them_to_another_is_refused_until_they_are_entered_again() {
    let owner = Owner::new();
    let http = owner.http(&["--scope", "admin"]);
    owner.add_secret("injected", "vault-value-80aa");
    let remote = |value| json!({ "url": "https://a.example.test/mcp", "headers": { "X-Key": value } });
    let program = |value| {
        let env = json!({ "KEY": value, "API_URL": "https://a.example.test" });
        json!({ "command": "npx", "args": ["server@1"], "env": env })
    };
    let cases = |value: &'static str| {
        let (header, env) = (json!({ "X-Key": value }), program(value)["env"].clone());
        let other_url = json!({ "API_URL": "https://b.example.test" });
        [
            (
                "mcp_servers",
                remote(value),
                json!({ "url": "https://b.example.test/mcp" }),
                "headers",
                header.clone(),
            ),
            ("mcp_servers", remote(value), json!({ "url": "http://a.example.test/mcp" }), "headers", header),
            ("mcp_servers", program(value), json!({ "command": "other" }), "env", env.clone()),
            ("mcp_servers", program(value), json!({ "args": ["other"] }), "env", env.clone()),
            ("mcp_servers", program(value), json!({ "env": other_url }), "env", json!({ "KEY": value })),
            ("acp_agents", program(value), json!({ "command": "other" }), "env", env),
        ]
    };
    for (section, entry, mut change, key, secrets) in
        [KEY, "vault('injected')", "Bearer env('KEY')"].into_iter().flat_map(cases)
    {
        let patch = |change: &Value| {
            http.post("config/patchSection", json!({ "section": section, "patch": { "s": change } }))
        };
        let stored =
            http.post("config/replaceSection", json!({ "section": section, "value": { "s": entry } })).ok();
        let problem = patch(&change).fails(400);
        assert_has(&problem, &format!("enter again or remove {section}.s.{key}."));
        assert_lacks(problem, KEY);
        assert_eq!(http.get("config/get").ok()[section], stored["value"]);

        for (name, value) in secrets.as_object().unwrap() {
            change[key][name] = value.clone();
        }
        patch(&change).ok();
    }
}

#[test]
fn other_changes_keep_them() {
    let owner = Owner::new();
    owner
        .anima_with_input(&["vault", "add", "brokered", "--host", "a.example.test"], "vault-value-80aa")
        .ok();
    let merge = |servers: Value| {
        owner.anima_with_input(&["config", "set", "mcp_servers", "--merge"], servers.to_string())
    };
    merge(json!({
        "far": { "url": "https://a.example.test/mcp", "headers": { "X-Key": KEY } },
        "near": { "command": "npx", "args": ["server@1"], "env": { "KEY": KEY } },
        "brokered": { "url": "https://a.example.test/mcp", "headers": { "Authorization": "Bearer vault('brokered')" } },
        "argued": { "command": "server", "args": [format!("--token={KEY}")] },
    }))
    .ok();
    let changes = json!({
        "far": { "url": "https://A.example.test:443/v2", "timeout": 5 },
        "near": { "args": ["server@2", "--verbose"], "env": { "LEVEL": "debug" } },
        "brokered": { "url": "https://b.example.test/mcp" },
    });
    let warnings = merge(changes).stderr;
    ["far.headers.X-Key holds a literal", "near.env.KEY holds a literal"]
        .iter()
        .for_each(|kept| assert_has(&warnings, kept));
    assert_eq!(
        owner.anima(&["config", "get", "mcp_servers"]).json()["brokered"]["url"],
        "https://b.example.test/mcp"
    );
    assert_has(merge(json!({ "argued": { "command": "other" } })).fails(1), "mcp_servers.argued.args.0");
}

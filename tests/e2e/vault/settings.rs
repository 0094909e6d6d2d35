//! Runtime settings, and their references.

use habitat_tests::{Owner, assert_has, assert_lacks, on_both_stores};
use serde_json::json;

const SERVERS: &str = r#"
docs:
  command: docs-server
  args: [--port, 8080]
  enabled: yes
  env: {API_KEY: literal-key-5f20, LEVEL: 1.10, OTHER: env("OTHER_KEY")}
remote:
  url: https://mcp.example.test/v1?key=literal-key-5f20
  headers:
    Authorization: Bearer vault("1", "password")
"#;

on_both_stores!(reads_show_references_and_mask_literals_which_a_write_of_the_mask_keeps);

fn reads_show_references_and_mask_literals_which_a_write_of_the_mask_keeps(owner: Owner) {
    let http = owner.http(&["--scope", "admin"]);
    owner.add_secret("remote", "vault-value");
    let set = |text: &str| owner.anima_with_input(&["config", "set", "mcp_servers"], text);
    let warnings = set(SERVERS).stderr;
    assert_eq!(warnings.lines().count(), 2, "{warnings}");
    ["mcp_servers.docs.env.API_KEY holds a literal", "mcp_servers.remote.url"]
        .iter()
        .for_each(|part| assert_has(&warnings, part));
    let mut expected = json!({
        "docs": {
            "command": "docs-server", "args": ["--port", "8080"], "enabled": true,
            "env": { "API_KEY": "***", "LEVEL": "***", "OTHER": "env(\"OTHER_KEY\")" },
        },
        "remote": {
            "url": "https://mcp.example.test/v1?key=***",
            "headers": { "Authorization": "Bearer vault(\"1\", \"password\")" },
        },
    });
    assert_eq!(owner.anima(&["config", "get", "mcp_servers"]).json(), expected);
    assert_eq!(http.get("config/get").ok(), json!({ "mcp_servers": expected, "acp_agents": {}, "llm": {} }));

    // If `***` had been stored in place of the literal, there would be no warnings.
    assert_eq!(set(&expected.to_string()).stderr, warnings);
    let patch =
        json!({ "docs": { "enabled": false, "env": { "API_KEY": "***", "LEVEL": null } }, "remote": null });
    let patched = http.post("config/patchSection", json!({ "section": "mcp_servers", "patch": patch })).ok();
    expected["docs"]["enabled"] = json!(false);
    expected["docs"]["env"].as_object_mut().unwrap().remove("LEVEL");
    assert_eq!(patched["value"], json!({ "docs": expected["docs"] }));
    assert_eq!(patched["warnings"].as_array().unwrap().len(), 1);
    assert_lacks(owner.anima(&["audit", "export"]).ok(), "literal-key");
    owner.stop();
    assert_eq!(owner.anima(&["config", "get", "mcp_servers"]).json(), patched["value"]);
}

#[test]
fn a_section_that_cannot_work_is_refused_with_its_place_and_the_old_one_stays() {
    let owner = Owner::new();
    owner.add_secret("model", "vault-value");
    let set = |section, text: &str| owner.anima_with_input(&["config", "set", section], text);
    set("llm", "\u{feff}model: small\r\napi_key: vault('model')\r\n").ok();
    let cases = [
        ("llm", "api_key: vault(\"9\", \"password\")", "llm.api_key: there is no vault item \"9\""),
        ("llm", "api_key: vault(\"model\", \"pin\")", "no field \"pin\""),
        ("llm", "api_key: hunter2 env(KEY)", "in quotes"),
        ("llm", "apikey: hunter2", "`apikey` is not a key here"),
        ("llm", "api_key: [hunter2]", "llm.api_key: expected text"),
        ("llm", "api_key: 'hunter2", "stdin:1"),
        ("llm", "[hunter2]", "pairs"),
        ("llm", "", "stdin is empty"),
        ("mcp_servers", "new: {command: a, env: {KEY: '***'}}", "give the value"),
        ("mcp_servers", "new: {command: a, env: {LD_PRELOAD: hunter2}}", "steers"),
        ("mcp_servers", "new: {command: a, url: b}", "either"),
        ("mcp_servers", "new: hunter2", "either"),
        ("acp_agents", "new: {command: a, enabled: hunter2}", "true or false"),
    ];
    for (section, text, cause) in cases {
        let problem = set(section, text).fails(1);
        assert_has(&problem, cause);
        assert_lacks(&problem, "hunter2");
    }
    assert_eq!(
        owner.anima(&["config", "get", "llm"]).json(),
        json!({ "model": "small", "api_key": "vault('model')" })
    );
}

#[test]
fn removing_an_item_warns_of_each_setting_that_names_it() {
    let owner = Owner::new();
    for title in ["used", "unused"] {
        owner.add_secret(title, "a-secret-value");
    }
    owner.anima_with_input(&["config", "set", "llm"], "api_key: vault('used')").ok();
    assert_lacks(owner.anima(&["vault", "rm", "unused"]).stderr, "warning");
    assert_has(owner.anima(&["vault", "rm", "used"]).stderr, "warning: llm.api_key names this item");
}

//! The names of hosted tools, which model APIs limit to 64 characters.

use std::collections::BTreeSet;

use habitat_tests::{Owner, assert_has};
use serde_json::json;

use super::{allow_servers, host, hosted_tools, owner_with_node, sdk_server};

const SERVER: &str = "project-tracker";
const START: &str = "list_the_open_pull_requests_of_a_repository_that_await";

fn with_long_names(owner: &Owner) -> [String; 2] {
    let tools = ["review", "merge"].map(|end| format!("{START}_{end}"));
    host(owner, json!({ SERVER: sdk_server(owner, "any", &[&tools[0], &tools[1]]) }));
    owner.anima(&["mcp", "check", SERVER]).ok();
    tools
}

#[test]
fn each_tool_has_a_name_of_its_own_that_fits_and_lasts() {
    let owner = owner_with_node("");
    let (fits, past_the_limit) = ("x".repeat(64 - "mcp_s_".len()), "y".repeat(64));
    let tools = [
        "short",
        &fits,
        &format!("{fits}z"),
        "a_b",
        "a.b",
        &format!("{past_the_limit}1"),
        &format!("{past_the_limit}2"),
    ];
    let long_server = "s".repeat(64);
    host(
        &owner,
        json!({ "s": sdk_server(&owner, "any", &tools), &long_server: sdk_server(&owner, "any", &tools) }),
    );
    let checked = ["s", &long_server].map(|server| owner.anima(&["mcp", "check", server]).ok()).join("\n");
    let http = owner.http(&[]);
    let names = hosted_tools(&http);
    assert!(names.iter().all(|name| name.len() <= 64), "{names:#?}");
    assert_eq!(BTreeSet::from_iter(&names).len(), 2 * tools.len(), "{names:#?}");
    assert_eq!(names[..2], ["mcp_s_short".to_owned(), format!("mcp_s_{fits}")]);
    for (name, tool) in names.iter().zip(tools.iter().cycle()) {
        assert_eq!(http.text(name, json!({})), *tool);
        assert_has(&checked, &format!("{name} "));
    }
    owner.stop();
    host(&owner, json!({ "another": sdk_server(&owner, "any", &[]) }));
    assert_eq!(hosted_tools(&owner.http(&[])), names);
}

#[test]
fn a_rule_holds_for_both_names_of_a_tool_whichever_it_has() {
    let owner = owner_with_node("");
    let tools = with_long_names(&owner);
    let full = tools.each_ref().map(|tool| format!("mcp_{SERVER}_{tool}"));
    let listed = hosted_tools(&owner.http(&[]));
    assert_eq!(Vec::from_iter(listed.iter().map(String::len)), [64, 64]);
    for rule in [
        format!("denied_tools: [{}]", full[1]),
        format!("denied_tools: [{}]", listed[1]),
        "denied_tools: ['mcp_*_merge']".to_owned(),
        format!("allowed_tools: [{}]", full[0]),
        format!("allowed_tools: [{}]", listed[0]),
    ] {
        allow_servers(&owner, &format!("narrow: {{inherits: [default], {rule}}}"));
        let http = owner.http(&["--profile", "narrow"]);
        assert_eq!(hosted_tools(&http), listed[..1], "{rule}");
        for names in [&full[..], &listed] {
            assert_eq!(http.text(&names[0], json!({})), tools[0], "{rule}");
            assert_has(http.error(&names[1], json!({})), "may not use");
        }
    }
    assert_has(owner.anima(&["audit", "list", "--json"]).ok(), &full[0]);
}

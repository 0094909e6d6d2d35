//! An Agent item belongs to its workspaces. An agent elsewhere needs the owner's approval.

use habitat_tests::{Http, assert_has, assert_lacks, on_both_stores};

use super::*;

on_both_stores!(
    an_agent_elsewhere_waits_for_one_approval_which_can_last,
    a_shared_title_means_the_item_of_the_calls_workspace
);

/// `../other` is another project.
fn with_two_projects(owner: Owner) -> Owner {
    owner.shell("git init -q; git commit -q --allow-empty -m one; git init -q ../other").ok();
    owner
}

fn agent_in(owner: &Owner, folder: &str, flags: &str) -> Http {
    Http::new(
        owner.serve(),
        owner.shell(&format!("cd {folder}; anima token create --name agent {flags}")).ok(),
    )
}

fn add_in(owner: &Owner, folder: &str, words: &str, value: &str) {
    owner.shell(&format!("cd {folder}; echo {value} | anima vault add {words}")).ok();
}

/// The length of the value that the agent gets without anyone being asked.
#[track_caller]
fn length(agent: &Http, item: &str) -> usize {
    agent.text("terminal_run", with_item("echo ${#T}", item)).parse().unwrap()
}

#[track_caller]
fn assert_asked(owner: &Owner, agent: &Http, item: &str) {
    let denied = Waiting::run(owner, agent, with_item("true", item)).answer(owner, "deny", &[]);
    assert_has(text(&denied), "blocked: the owner has denied");
}

fn an_agent_elsewhere_waits_for_one_approval_which_can_last(owner: Owner) {
    let owner = with_two_projects(owner);
    owner.shell("mkdir api; git worktree add -q ../side; git init -q ../third").ok();
    add_in(&owner, "api", "publish", VALUE);
    for folder in [".", "api", "../side"] {
        let agent = agent_in(&owner, folder, "");
        assert_has(agent.get("tools/list").ok().to_string(), "publish");
        assert_eq!(length(&agent, "publish"), VALUE.len());
    }

    let other_agent = agent_in(&owner, "../other", "");
    assert_lacks(other_agent.get("tools/list").ok().to_string(), "publish");
    assert_lacks(other_agent.text("vault_list", json!({})), "publish");
    ["publish", "1"].iter().for_each(|name| assert_asked(&owner, &other_agent, name));
    let allowed = Waiting::run(&owner, &other_agent, publish("echo once")).answer(&owner, "allow", &[]);
    assert_eq!(text(&allowed), "once");
    Waiting::run(&owner, &other_agent, publish("true")).answer(&owner, "allow", &["--always"]);
    owner.stop();
    assert_eq!(length(&agent_in(&owner, "../other", ""), "publish"), VALUE.len());
    assert_asked(&owner, &agent_in(&owner, "../third", ""), "publish");
}

#[test]
fn one_added_in_a_worktree_belongs_to_the_project_and_one_added_outside_any_is_asked_about_in_each() {
    let owner = with_two_projects(Owner::new());
    owner.shell("git worktree add -q ../side").ok();
    add_in(&owner, "../side", "publish", VALUE);
    add_in(&owner, "~", "loose", VALUE);
    let agent = agent_in(&owner, ".", "");
    assert_eq!(length(&agent, "publish"), VALUE.len());
    assert_has(agent.get("tools/list").ok().to_string(), "the owner is asked first");
    assert_asked(&owner, &agent, "loose");
}

#[test]
fn the_owner_says_where_and_a_restore_does_not_change_it() {
    let owner = with_two_projects(Owner::new());
    add_in(&owner, "~", "publish --everywhere", VALUE);
    let (here, there) = (agent_in(&owner, ".", ""), agent_in(&owner, "../other", ""));
    assert_eq!([&here, &there].map(|agent| length(agent, "publish")), [VALUE.len(); 2]);
    owner.shell("echo another-value-77d1a9 | anima vault edit publish").ok();
    owner.anima(&["vault", "edit", "publish", "--workspace", "../other"]).ok();
    owner.anima(&["vault", "restore", "publish", "1"]).ok();
    assert_eq!(length(&there, "publish"), VALUE.len());
    assert_asked(&owner, &here, "publish");
    assert_has(owner.anima(&["vault", "list"]).ok(), "src/other");

    assert_has(owner.anima(&["vault", "edit", "publish", "--workspace", "missing"]).fails(1), "missing");
    // An agent cannot move an item, nor make one for another workspace.
    here.try_call("vault_update", json!({ "id": 1, "everywhere": true })).fails(400);
    here.text("vault_create", json!({ "title": "made", "secrets": { "password": VALUE } }));
    assert_eq!(
        owner.anima(&["vault", "show", "made", "--json"]).json()["workspaces"],
        json!([owner.workspace])
    );
}

fn a_shared_title_means_the_item_of_the_calls_workspace(owner: Owner) {
    let owner = with_two_projects(owner);
    for (folder, value) in [(".", "short-5e81c0"), ("../other", "much-longer-77d1a9")] {
        owner.write(format!("{folder}/.env"), format!("API_KEY={value}\nPORT=3000\n"));
        assert_has(owner.shell(&format!("cd {folder}; anima vault import .env")).ok(), "added 2");
    }
    add_in(&owner, "~", "API_KEY --everywhere", "for-all-9c");
    owner.shell("git init -q ../third").ok();
    for (folder, expected) in [(".", 12), ("../other", 18), ("../third", 10)] {
        assert_eq!(length(&agent_in(&owner, folder, ""), "API_KEY"), expected);
        let by_hand = format!("cd {folder}; anima run --secret API_KEY -- sh -c 'echo ${{#API_KEY}}'");
        assert_eq!(owner.shell(&by_hand).ok(), expected.to_string());
    }
    assert!(owner.approvals().is_empty());
    assert_eq!(
        owner.shell("anima vault get API_KEY; cd ../other; anima vault get API_KEY").ok(),
        "short-5e81c0\nmuch-longer-77d1a9"
    );
    assert_has(owner.shell("cd ../third; anima vault rm API_KEY").fails(1), "use an id");
}

#[test]
fn the_owners_own_command_and_what_a_profile_names_are_not_asked_about() {
    let owner = with_two_projects(Owner::new());
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {ci: {secrets: {allow: [publish]}}}");
    add_in(&owner, ".", "publish", VALUE);
    owner.shell("cd ../other; anima run --secret publish -- true").ok();
    assert_eq!(length(&agent_in(&owner, "../other", "--profile ci"), "publish"), VALUE.len());
    assert!(owner.approvals().is_empty());
    assert_asked(&owner, &agent_in(&owner, "../other", ""), "publish");
}

use std::path::{Path, PathBuf};

use habitat_api::{Context, Delivery};
use habitat_protocol::home::Home;

use super::*;
use crate::jail::plan_jail;
use crate::request::CallRequest;

const PROFILES: &str = "profiles:\n  reader: {allowed_tools: [file_read]}\n";

fn profiles() -> Profiles {
    Profiles::parse(Some(PROFILES.as_bytes()), None).unwrap()
}

fn context() -> Context {
    Context { owner_home: "/home/me".into(), workspace: Some("/home/me/app".into()), ..Context::default() }
}

fn agent() -> Principal {
    Principal::agent(context(), None, 1)
}

fn refusal(who: &Principal, profile: &str, action: Action<'_>) -> Option<String> {
    let profiles = profiles();
    permit(who, &profiles, profiles.get(profile).unwrap(), action).err().map(|fault| fault.message)
}

/// Decides about `command`, which uses the items `unapproved`, after `change` has altered its plan.
fn decision(command: &str, unapproved: &[i64], approved: &[i64], change: fn(&mut PlannedCall)) -> String {
    let home = tempfile::tempdir().unwrap();
    let (machine, profiles) = (Machine { home: Home::open(home.path()).unwrap(), jail: None }, profiles());
    let profile = profiles.get("default").unwrap();
    let item = |id: &i64| AskedItem {
        id: *id,
        title: format!("key {id}"),
        delivery: Delivery::Injected,
        hosts: Vec::new(),
    };
    let secrets = Secrets {
        unapproved: unapproved.iter().map(item).collect(),
        unlisted: vec![2],
        ..Secrets::default()
    };
    let request = CallRequest::long_lived(vec![command.split(' ').map(Into::into).collect()]);
    let jail = plan_jail(&agent(), profile, Some(Path::new("src")), &[], &machine).unwrap();
    let mut planned = PlannedCall::unattended(profile, request, jail, secrets);
    change(&mut planned);
    match decide(Permit(()), planned, approved, &machine) {
        Decision::Allow(_) => "allow".to_owned(),
        Decision::Ask(question) => format!("ask {}", question.names),
        Decision::Refuse(fault) => fault.message,
    }
}

#[test]
fn a_tool_must_be_allowed_by_the_profile_the_mask_and_the_way_in() {
    let (reader, owner) = (["reader".to_owned()], Principal::owner(context()));
    let tool =
        |name, presets, is_for_job_agent| Action::Tool { name, mask: ToolMask { presets, is_for_job_agent } };
    for (who, profile, action, is_permitted) in [
        (&owner, "default", tool("file_write", &[], false), true),
        (&owner, "reader", tool("file_write", &[], false), false),
        (&owner, "default", tool("file_read", &reader, false), true),
        (&owner, "default", tool("file_write", &reader, false), false),
        (&owner, "default", tool("job_submit", &[], false), true),
        (&owner, "default", tool("job_submit", &[], true), false),
        (&owner, "default", tool("vault_list", &[], false), true),
        (&agent(), "default", tool("vault_list", &[], false), false),
    ] {
        assert_eq!(refusal(who, profile, action).is_none(), is_permitted);
    }
}

#[test]
fn a_job_needs_the_command_tool_and_only_the_owner_can_turn_it_into_a_chat() {
    let (command, chat) = (JobSubmit::default(), JobSubmit { chat: true, ..JobSubmit::default() });
    assert_eq!(refusal(&agent(), "default", Action::Job(&command)), None);
    assert!(refusal(&agent(), "reader", Action::Job(&command)).unwrap().contains("a job needs terminal_run"));
    assert_eq!(refusal(&Principal::owner(context()), "reader", Action::Job(&chat)), None);
    assert!(refusal(&agent(), "reader", Action::Job(&chat)).unwrap().contains("only the owner"));
}

#[test]
fn a_call_is_allowed_only_once_each_of_its_items_is_approved() {
    assert_eq!(decision("ls", &[], &[], |_| {}), "allow");
    assert_eq!(decision("ls", &[1, 2], &[], |_| {}), "ask \"key 1\", item 2");
    assert_eq!(decision("ls", &[1, 2], &[1, 3], |_| {}), "ask item 2");
    assert_eq!(decision("ls", &[1, 2], &[2, 1], |_| {}), "allow");
}

#[test]
fn what_no_approval_could_allow_is_refused_without_asking() {
    for approved in [&[][..], &[1]] {
        let refused = |command, change| decision(command, &[1], approved, change);
        assert!(refused("rm -rf /", |_| {}).contains("always refused"));
        assert!(
            refused("ls", |call| call.jail.workdir = PathBuf::from("/etc")).contains("outside the workspace")
        );
        assert!(
            refused("ls", |call| call.jail.workspace = PathBuf::from("/home")).contains("your home folder")
        );
        assert!(
            refused("ls", |call| call.jail.network.host_ports = Vec::from_iter(1..1000))
                .contains("host ports")
        );
    }
}

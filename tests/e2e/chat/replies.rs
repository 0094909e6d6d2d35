//! The forms that a model's reply takes at different servers.

use habitat_tests::network::Network;
use habitat_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use super::{fails_with, last_request, shell, told, with_a_model};
use crate::jobs::{ends, submit_script};

#[track_caller]
fn go_on(network: &Network, id: i64, script: Value) -> Value {
    network.anima(&["job", "message", &id.to_string(), &script.to_string()]).ok();
    ends(network, id, "succeeded")
}

/// This field of each earlier reply, as the last request sent it back to the model.
fn sent_back(network: &Network, field: &str) -> Value {
    let request = last_request(network);
    let replies = request["messages"].as_array().unwrap().iter().filter(|one| one["role"] == "assistant");
    replies.map(|reply| reply[field].clone()).collect()
}

#[test]
fn content_as_a_list_gives_its_words_and_its_thoughts_go_only_to_the_model() {
    let network = with_a_model();
    for whole in [false, true] {
        let id =
            submit_script(&network, "talk", &json!({ "say": "It is 42.", "parts": "Hmm.", "whole": whole }));
        let job = ends(&network, id, "succeeded");
        assert_eq!((&job["result"]["answer"], &job["output"]), (&json!("It is 42."), &json!("It is 42.\n")));
        go_on(&network, id, json!({}));
        let thoughts = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "Hmm." }] });
        assert_eq!(
            sent_back(&network, "content"),
            json!([[thoughts, { "type": "text", "text": "It is 42." }]])
        );
    }
}

#[test]
fn reasoning_goes_back_with_every_later_request_and_only_if_it_came() {
    let network = with_a_model();
    for reasons in [json!("First I look."), json!("")] {
        let script = json!({ "calls": [shell("true")], "reasons": reasons });
        let id = submit_script(&network, "talk", &script);
        assert_lacks(ends(&network, id, "succeeded")["output"].as_str().unwrap(), "First I look");
        network.stop();
        go_on(&network, id, script);
        assert_eq!(sent_back(&network, "reasoning_content"), json!([reasons, reasons, reasons]));
    }
    ends(&network, submit_script(&network, "talk", &json!({ "calls": [shell("true")] })), "succeeded");
    assert_lacks(last_request(&network).to_string(), "reasoning_content");
}

#[test]
fn reasoning_does_not_bring_a_value_for_the_vault_into_the_audit() {
    let (network, made) = (with_a_model(), "made-by-the-model-41c7");
    let create = json!(["vault_create", { "title": "db", "secrets": { "password": made } }]);
    let script = json!({ "calls": [create], "reasons": format!("I choose {made}."), "forever": true });
    // Spelled so that the prompt does not hold the value.
    let script = script.to_string().replace("made-by", r"\u006dade-\u0062y");
    let id = network.anima(&["job", "submit", "--profile", "short", "--prompt", &script]).ok();
    ends(&network, id.parse().unwrap(), "failed");
    assert_eq!(sent_back(&network, "reasoning_content")[0], "I choose ***.");
    assert_lacks(network.anima(&["audit", "export"]).ok(), made);
}

#[test]
fn a_reply_that_is_cut_off_fails_and_makes_no_call_and_the_conversation_can_go_on() {
    let network = with_a_model();
    for (finish, whole, cause) in [
        ("length", false, "length limit"),
        ("length", true, "length limit"),
        ("content_filter", false, "filter"),
    ] {
        let id = submit_script(
            &network,
            "talk",
            &json!({ "say": "The answer is", "finish": finish, "whole": whole }),
        );
        let job = fails_with(&network, id, json!("cut_off"), cause);
        assert_eq!(job["result"]["answer"], Value::Null);
        assert_has(job["output"].as_str().unwrap(), "The answer is");
        assert_eq!(go_on(&network, id, json!({ "say": "42." }))["result"]["answer"], "42.");
        assert_eq!(told(&network, "assistant"), ["The answer is"]);
    }
    let id = submit_script(&network, "talk", &json!({ "calls": [shell("touch ran")], "finish": "length" }));
    fails_with(&network, id, json!("cut_off"), "tool calls were not made");
    assert!(!network.has("ran"));
    go_on(&network, id, json!({ "calls": [shell("touch ran")] }));
    assert!(network.has("ran"));

    let chat = network
        .anima_with_input(&["chat"], json!({ "say": "The answer is", "finish": "length" }).to_string());
    assert_has(&chat.stdout, "The answer is");
    assert_has(chat.fails(1), "cut off by the length limit");
}

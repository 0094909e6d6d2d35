//! A model's server that refuses, fails or is asked too often.

use habitat_tests::{Owner, assert_has, assert_lacks, wait_until};
use serde_json::{Value, json};

use super::{fails_with, set_llm, with_a_model};
use crate::jobs::{ends, show, submit_script};

#[test]
fn a_transient_failure_is_tried_again_when_the_server_says_and_a_lasting_one_is_named() {
    let network = with_a_model();
    let job = ends(
        &network,
        submit_script(&network, "talk", &json!({ "refusals": [[0], [429, "2"], [503, "0"]] })),
        "succeeded",
    );
    assert_has(job["output"].as_str().unwrap(), "! trying again in 2.0 s after: it asks to wait 2 s");
    let times = Vec::from_iter(network.logged("chat").iter().map(|one| one["at"].as_u64().unwrap()));
    assert!(times.len() == 4 && times[2] - times[1] >= 1990, "{times:?}");

    for (refusals, tries, failure, words) in [
        (json!(vec![(500, "0"); 9]), 5, Value::Null, "answers 500 Internal Server Error: refused with 500"),
        (json!([[429, "3600"]]), 1, json!("quota"), "it asks to wait 3600 s"),
        (json!([[404]]), 1, Value::Null, "check `llm.model`"),
    ] {
        let before = network.logged("chat").len();
        fails_with(
            &network,
            submit_script(&network, "talk", &json!({ "refusals": refusals })),
            failure,
            words,
        );
        assert_eq!(network.logged("chat").len() - before, tries);
    }

    set_llm(&network, json!({ "api_key": "a-wrong-literal-key" }));
    let id = submit_script(&network, "talk", &json!({ "say": "hello", "whole": true }));
    assert_lacks(fails_with(&network, id, json!("logged_out"), "bad key ***").to_string(), "wrong-literal");
    set_llm(&network, json!({ "base_url": "http://127.0.0.1:8080/v1", "api_key": null }));
    network.anima(&["job", "retry", &id.to_string()]).ok();
    assert_eq!(ends(&network, id, "succeeded")["output"], "hello\n");
    assert_eq!(super::told(&network, "user").len(), 1);
}

#[test]
fn an_error_inside_a_reply_is_tried_again_and_shows_no_key() {
    let network = with_a_model();
    set_llm(&network, json!({ "base_url": "http://127.0.0.1:8080/v1", "api_key": "a-literal-key" }));
    for whole in [false, true] {
        let id = submit_script(&network, "talk", &json!({ "refusals": [[200]], "whole": whole }));
        let job = ends(&network, id, "succeeded").to_string();
        assert_has(&job, "the model's server has failed: no credit for ***");
        assert_lacks(&job, "a-literal-key");
    }
}

#[test]
fn a_conversation_that_asks_its_model_too_often_waits() {
    let network = with_a_model();
    network.write(network.habitat.join("profiles.yaml"), "profiles: {long: {worker: chat, max_turns: 5000}}");
    let id = submit_script(&network, "long", &json!({ "calls": [["no_such_tool", {}]], "forever": true }));
    let notice = "! a conversation may ask its model 60 times a minute; waiting 1 s";
    wait_until("the limit", || {
        network.logged("chat").len() >= 60 && show(&network, id)["output"].as_str().unwrap().contains(notice)
    });
    let asked = network.logged("chat").len();
    wait_until("it to go on", || network.logged("chat").len() > asked);
    network.anima(&["job", "cancel", &id.to_string()]).ok();
}

#[test]
fn what_could_not_run_is_refused_at_once() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), super::PROFILES);
    assert_has(owner.anima_with_input(&["chat"], "hello").fails(1), "`anima config set llm`");
    assert_has(owner.anima(&["chat", "--mask", "nothing"]).fails(1), "no profile or mask");
    let set = owner.anima_with_input(&["config", "set", "llm"], "{base_url: llm.example.test, model: m}");
    assert_has(set.fails(1), "must start with https://");
    let submit =
        |words: &[&str]| owner.anima(&[&["job", "submit", "--profile", "talk"], words].concat()).fails(1);
    assert_has(submit(&["--", "true"]), "takes a `prompt`");
    assert_has(submit(&["--secret", "any", "--prompt", "hello"]), "takes no `secrets`");
    assert_eq!(owner.anima(&["job", "list", "--json"]).json(), json!([]));
}

//! The model's key stays with the host that it was entered for.

use habitat_tests::network::{SECRET, SECRET_TAIL};
use habitat_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use super::{set_llm, with_a_model};
use crate::jobs::{ends, submit_script};

const FIRST: &str = "https://llm.example.test/v1";
const OTHER: &str = "https://other.example.test/v1";

#[test]
fn another_address_gets_the_key_only_if_it_is_entered_again() {
    let network = with_a_model();
    network.add_secret("injected", SECRET);
    let asked = || {
        ends(&network, submit_script(&network, "talk", &json!({})), "succeeded");
        network.last_request()["host"].take()
    };
    let set = |flags: &[&str], value: Value| {
        network.anima_with_input(&[&["config", "set", "llm"], flags].concat(), value.to_string())
    };
    for key in [SECRET, "vault('injected')"] {
        set_llm(&network, json!({ "base_url": FIRST, "api_key": key }));
        for refused in [
            set(&["--merge"], json!({ "base_url": OTHER })),
            set(&["--merge"], json!({ "base_url": null })),
            set(&["--merge"], json!({ "base_url": OTHER, "api_key": "***" })),
            set(&[], json!({ "base_url": OTHER, "model": "scripted", "api_key": "***" })),
        ] {
            let problem = refused.fails(1);
            assert_has(&problem, "enter again or remove llm.api_key");
            assert_lacks(problem, SECRET_TAIL);
        }
        set_llm(&network, json!({ "base_url": format!("{FIRST}/"), "model": "another" }));
        assert_eq!(asked(), "llm.example.test");
        set_llm(&network, json!({ "base_url": OTHER, "api_key": key }));
        assert_eq!(asked(), "other.example.test");
    }
}

#[test]
fn a_brokered_key_is_not_sent_to_another_address() {
    let network = with_a_model();
    set_llm(&network, json!({ "base_url": OTHER }));
    super::fails_with(&network, submit_script(&network, "talk", &json!({})), json!("logged_out"), "401");
    assert_lacks(network.received(), SECRET_TAIL);
}

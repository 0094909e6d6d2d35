//! Rate limits. A bucket refills during the test, so the granted requests are compared with the elapsed time.

use std::thread::sleep;
use std::time::{Duration, Instant};

use habitat_api::limits::*;
use habitat_tests::{Http, assert_has, assert_lacks, wait_until};
use serde_json::json;

use super::{Capped, CappedNetwork};
use crate::jobs::{ends, show, submit_script};
use crate::mcp::transports::Connection;

/// A rate per minute that any machine can exceed. Its burst is one minute's worth.
const SLOW: u32 = 120;

/// The most requests that a bucket can have granted since `start`.
fn most_since(start: Instant, burst: u32, per_minute: u32) -> usize {
    burst as usize + (start.elapsed().as_secs_f64() * f64::from(per_minute) / 60.0) as usize
}

/// Sends requests until a full bucket refuses, and again after a pause. `ask` returns a refusal's message, and
/// makes `opening` extra requests the first time.
///
/// A machine may be too slow to empty the bucket at the default rate, so only [`SLOW`] has to end in a refusal.
#[track_caller]
fn assert_burst_and_rate(per_minute: u32, opening: usize, mut ask: impl FnMut() -> Option<String>) {
    let (start, mut before, mut granted) = (Instant::now(), 0, opening);
    let burst = per_minute.min(CALL_BURST);
    // The pause is a hundredth of a minute.
    for (pause, due) in [(0, burst), (600, per_minute / 100)] {
        sleep(Duration::from_millis(pause));
        let refusal = (0..2 * CALL_BURST).find_map(|_| {
            let refusal = ask();
            granted += usize::from(refusal.is_none());
            assert!(granted <= most_since(start, burst, per_minute), "{granted} in {:?}", start.elapsed());
            refusal
        });
        assert!(granted - before >= due as usize, "{} of {due}, then {refusal:?}", granted - before);
        before = granted;
        match refusal {
            Some(refusal) => assert_has(refusal, &format!("limit of {per_minute} calls a minute")),
            None => return assert_ne!(per_minute, SLOW, "{granted} were granted, and none refused"),
        }
    }
}

#[test]
fn of_a_token() {
    let Capped(owner, http) = &Capped::new();
    let ask = |http: &Http| {
        Some(http.get("audit/running")).filter(|answer| answer.status != 200).map(|answer| answer.fails(429))
    };
    assert_burst_and_rate(CALLS_PER_MINUTE, 0, || ask(http));
    owner.set_limits(&format!("calls_per_minute: {SLOW}"));
    let other = owner.http(&[]);
    assert_burst_and_rate(SLOW, 0, || ask(&other));
}

#[test]
fn on_the_control_socket() {
    for per_minute in [CALLS_PER_MINUTE, SLOW] {
        let Capped(owner, http) = &Capped::new();
        if per_minute == SLOW {
            owner.set_limits(&format!("calls_per_minute: {SLOW}"));
        }
        let mut agent = Connection::open(owner, &[]);
        // The first call opens the conversation.
        assert_burst_and_rate(per_minute, 1, || {
            let answer = agent.call("terminal_process", json!({ "action": "list" }));
            (answer["isError"] != false).then(|| answer.to_string())
        });
        agent.close();
        owner.jailed("true").ok();
        http.text("terminal_run", json!({ "command": "true" }));
    }
}

#[test]
fn of_a_conversations_model_requests() {
    const WAITS: &str = "a conversation may ask its model 60 times a minute; waiting";
    let CappedNetwork(network) = &CappedNetwork::new();
    let burst = MODEL_REQUESTS_PER_MINUTE;
    let profiles = format!(
        "profiles: {{under: {{worker: chat, max_turns: {burst}}}, over: {{worker: chat, max_turns: 500}}}}"
    );
    network.write(network.habitat.join("profiles.yaml"), profiles);
    network
        .anima_with_input(
            &["config", "set", "llm"],
            "{base_url: 'http://127.0.0.1:8080/v1', model: scripted}",
        )
        .ok();
    let script = json!({ "calls": [["no_such_tool", {}]], "forever": true });
    let submit = |profile| submit_script(network, profile, &script);

    let (start, id) = (Instant::now(), submit("over"));
    let asked = || {
        let asked = network.logged("chat").len();
        assert!(asked <= most_since(start, burst, burst), "{asked} in {:?}", start.elapsed());
        asked
    };
    wait_until("a wait", || {
        sleep(Duration::from_millis(200));
        asked() >= burst as usize && show(network, id)["output"].as_str().unwrap().contains(WAITS)
    });
    let before = asked();
    wait_until("it to go on", || {
        sleep(Duration::from_millis(200));
        asked() > before
    });
    network.anima(&["job", "cancel", &id.to_string()]).ok();
    ends(network, id, "canceled");

    // Another conversation has a whole burst, although this one has just spent its own.
    let before = asked();
    let job = ends(network, submit("under"), "failed");
    assert_eq!(job["result"]["failure"], "max_turns");
    assert_lacks(job["output"].as_str().unwrap(), WAITS);
    assert!(network.logged("chat").len() - before >= burst as usize);
}

use habitat_api::Program;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::*;

fn event_reader(program: Program) -> EventReader {
    EventReader::new(Worker { program: Some(program), is_attended: false, max_turns: None })
}

fn events(event_reader: &mut EventReader, event: &Value) -> Vec<WorkerEvent> {
    let outputs =
        event_reader.read_line(event.to_string().as_bytes(), |_| {}).unwrap_or_default().into_iter();
    outputs
        .filter_map(|item| if let WorkerOutput::Event(event) = item { Some(event) } else { None })
        .collect()
}

#[test]
fn only_a_uuid_is_taken_for_a_conversation_and_only_the_first() {
    let started = |id| json!({ "type": "thread.started", "thread_id": id });
    let (uuid, mut codex) =
        ("01a2b29e-6891-7053-acad-034b011fbc99", event_reader(Program::named("codex").unwrap()));
    assert!(events(&mut event_reader(Program::named("codex").unwrap()), &started("--last")).is_empty());
    assert!(matches!(&events(&mut codex, &started(uuid))[..], [WorkerEvent::Conversation(id)] if id == uuid));
    assert!(events(&mut codex, &started(uuid)).is_empty());
}

#[test]
fn an_item_without_a_start_is_a_whole_call_and_an_odd_name_is_not_kept() {
    for (kind, kept) in [("web_search", "web_search"), ("two words", "unnamed")] {
        let event = json!({ "type": "item.completed", "item": { "id": "item_1", "type": kind } });
        let calls =
            events(&mut event_reader(Program::named("codex").unwrap()), &event).into_iter().map(|event| {
                match event {
                    WorkerEvent::Tool { number, name, status, .. } => format!("{number} {name} {status}"),
                    WorkerEvent::Conversation(id) => id,
                    WorkerEvent::Message(message) => message.0.to_string(),
                }
            });
        assert_eq!(Vec::from_iter(calls), [format!("1 {kept} running"), format!("1 {kept} succeeded")]);
    }
}

#[test]
fn exit_code_0_is_no_success_unless_the_worker_reports_one() {
    let mut claude = event_reader(Program::named("claude").unwrap());
    events(&mut claude, &json!({ "type": "result", "subtype": "success", "is_error": false }));
    assert_eq!(claude.conclude(&End::Exited(0), false, "").error, None);
    let error = event_reader(Program::named("claude").unwrap())
        .conclude(&End::Exited(0), false, "a\nlast line\n")
        .error;
    assert_eq!(error.unwrap(), "claude has ended without a result. last line");
}

#[test]
fn events_of_any_shape_end_only_calls_that_have_begun() {
    const KEYS: [&str; 9] =
        ["type", "subtype", "message", "content", "item", "id", "tool_use_id", "input", "error"];
    const WORDS: [&str; 7] =
        ["assistant", "user", "tool_use", "tool_result", "item.started", "item.completed", "result"];
    fn any(random: &mut StdRng, depth: u32) -> Value {
        match random.random_range(0..if depth == 0 { 2 } else { 5 }) {
            0 | 1 if random.random_bool(0.1) => json!(7),
            0 | 1 => json!(WORDS.choose(random)),
            2 => (0..3).map(|_| any(random, depth - 1)).collect(),
            _ => KEYS.iter().map(|key| (*key, any(random, depth - 1))).collect(),
        }
    }
    let (mut random, mut ends) = (StdRng::seed_from_u64(1), 0);
    for program in [Program::named("claude").unwrap(), Program::named("codex").unwrap()] {
        let (mut event_reader, mut open) = (event_reader(program), Vec::new());
        for _ in 0..1000 {
            for event in events(&mut event_reader, &any(&mut random, 4)) {
                match event {
                    WorkerEvent::Tool { number, status: ToolStatus::Running, .. } => open.push(number),
                    WorkerEvent::Tool { number, .. } => {
                        open.remove(open.iter().position(|begun| *begun == number).unwrap());
                        ends += 1;
                    }
                    WorkerEvent::Conversation(_) | WorkerEvent::Message(_) => {}
                }
            }
        }
    }
    assert!(ends > 0);
}

#[test]
fn a_line_that_hides_json_from_the_limit_on_depth_is_no_event() {
    for (key, is_event) in [("$serde_json::private::RawValue", false), ("note", true)] {
        let line = format!(r#"{{"type": "system", "more": {{"{key}": "[]"}}}}"#);
        assert_eq!(
            event_reader(Program::named("claude").unwrap()).read_line(line.as_bytes(), |_| {}).is_some(),
            is_event
        );
    }
}

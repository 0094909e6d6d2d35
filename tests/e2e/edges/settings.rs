//! The size of the files of profiles and masks, and of a section of the runtime settings.

use habitat_tests::assert_has;
use serde_json::json;

use super::{Capped, padded};

const MIB: usize = 1 << 20;

#[test]
fn the_files_of_profiles_and_masks() {
    let Capped(owner, _) = &Capped::new();
    for name in ["profiles", "masks"] {
        let run_with = |bytes| {
            let text = padded(&format!("{name}: {{in-{name}: {{}}}}\n# "), bytes);
            owner.write(owner.habitat.join(format!("{name}.yaml")), text);
            owner.anima(&["run", "--profile", &format!("in-{name}"), "--", "true"])
        };
        assert_has(run_with(MIB + 1).fails(125), &format!("{name}.yaml is over the limit of 1 MiB"));
        run_with(MIB).ok();
    }
}

#[test]
fn a_section_of_the_runtime_settings() {
    let Capped(owner, _) = &Capped::new();
    let http = owner.http(&["--subject-id", "1"]);
    let room = MIB - json!({ "model": "" }).to_string().len();
    let set = |bytes| {
        http.post(
            "config/replaceSection",
            json!({ "section": "llm", "value": { "model": padded("", bytes) } }),
        )
    };
    set(room).ok();
    assert_has(set(room + 1).fails(400), "1048576 bytes");
    assert_eq!(owner.anima(&["config", "get", "llm"]).json()["model"].as_str().unwrap().len(), room);
}

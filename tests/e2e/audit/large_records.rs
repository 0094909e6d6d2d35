//! Records of more than one page.

use habitat_tests::Owner;
use serde_json::{Value, json};

/// Runs its arguments, and prints the most memory that they took, in KiB, and how many bytes they printed.
const MEASURE: &str = "
import resource, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)
size = sum(map(len, iter(lambda: child.stdout.read(1 << 20), b'')))
assert child.wait() == 0
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, size)
";

#[test]
fn showing_or_exporting_a_record_takes_less_memory_than_its_output() {
    let owner = Owner::new();
    owner.write("measure.py", MEASURE);
    let measure = |command: &str| {
        let printed = owner.shell(&format!("python3 measure.py anima audit {command}")).ok();
        let (kib, bytes) = printed.split_once(' ').unwrap();
        (kib.parse::<u64>().unwrap(), bytes.parse::<u64>().unwrap())
    };
    // A NUL is printed as five or six bytes.
    owner.shell("anima run -- sh -c 'head -c 4M /dev/zero; seq 9999999 | head -c 28M' | wc -c").ok();
    let (at_rest, _) = measure("list");
    for command in ["export", "show 1"] {
        let (kib, bytes) = measure(command);
        assert!(bytes >= 48 << 20, "{command} printed {bytes} bytes");
        assert!(kib < at_rest + (32 << 10), "{command} took {kib} KiB, and a list {at_rest}");
    }
}

#[test]
fn the_pages_of_a_record_come_together_whole() {
    let owner = Owner::new();
    owner.write("line", "é\"\u{202e}\r\n".repeat(100_000));
    let script = "for n in $(seq 6); do cat line; echo error $n >&2; done; cat";
    owner.anima_with_input(&["run", "--", "bash", "-c", script], "typed\n\n").ok();
    let stdout = owner.read("line").repeat(6) + "typed\n\n";
    let stderr = String::from_iter((1..=6).map(|number| format!("error {number}\n")));

    let mut paged = owner.http(&["--subject-id", "1"]).get("audit/get/1").ok();
    assert!(paged["next_after"].is_i64());
    for (key, whole) in [("stdin", "typed\n\n"), ("stdout", &stdout), ("stderr", &stderr)] {
        paged[key] = json!(whole);
    }
    paged["next_after"] = Value::Null;
    let exported = owner.anima(&["audit", "export"]).ok();
    assert!(serde_json::from_str::<Value>(exported.lines().next().unwrap()).unwrap() == paged);
    paged["changes"] = json!([]);
    assert!(owner.anima(&["audit", "show", "1", "--json"]).json() == paged);
    assert!(!exported.contains('\u{202e}'));
    let text = "é\"\\u{202e}\n".repeat(600_000);
    let sections = format!("--- stdin ---\ntyped\n--- stdout ---\n{text}typed\n--- stderr ---\n{stderr}");
    assert!(owner.anima(&["audit", "show", "1"]).stdout.ends_with(&sections));
}

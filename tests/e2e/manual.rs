//! The tutorial works as it is written, and the manual's links lead somewhere.

use std::fs;
use std::path::Path;

use habitat_tests::Owner;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SEPARATOR: &str = "-- the next command --\n";

/// Each command of the `console` blocks, with the lines that it should print.
fn steps(page: &str) -> Vec<(&str, Vec<&str>)> {
    let mut steps = Vec::<(_, Vec<_>)>::new();
    for line in page.split("```console\n").skip(1).flat_map(|rest| rest.split("```").next().unwrap().lines())
    {
        match line.strip_prefix("$ ") {
            Some(command) => steps.push((command, Vec::new())),
            None => steps.last_mut().unwrap().1.push(line),
        }
    }
    steps
}

fn fits(pattern: &str, line: &str) -> bool {
    match pattern.split_once('…') {
        None => pattern == line,
        Some((start, rest)) => line.strip_prefix(start).is_some_and(|after| {
            (0..=after.len()).filter_map(|at| after.get(at..)).any(|end| fits(rest, end))
        }),
    }
}

#[test]
fn the_tutorial_works_as_written() {
    let (owner, page) = (Owner::new(), fs::read_to_string(format!("{ROOT}/docs/tutorial.md")).unwrap());
    let steps = steps(&page);
    let script = String::from_iter(
        steps.iter().map(|(command, _)| format!("{command}\nprintf '%s\\n{SEPARATOR}' $?\n")),
    );
    let printed = owner.shell(&format!("set +e; exec 2>&1 < /dev/null\n{script}")).stdout;
    let outputs = Vec::from_iter(printed.split_terminator(SEPARATOR));
    assert!(steps.len() > 20 && outputs.len() == steps.len(), "{printed}");
    for ((command, expected), output) in steps.iter().zip(outputs) {
        let is_refused = expected.iter().any(|line| line.starts_with("anima: denied"));
        assert_eq!(output.lines().last() != Some("0"), is_refused, "{command}: {output}");
        for pattern in expected {
            assert!(output.lines().any(|line| fits(pattern, line)), "{command}: no `{pattern}` in {output}");
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let root = Path::new(ROOT);
    let pages = [root.to_owned(), root.join("docs")].map(|folder| fs::read_dir(folder).unwrap());
    let pages = pages.into_iter().flatten().map(|entry| entry.unwrap().path());
    let anchor = |heading: &str| {
        let kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
        String::from_iter(heading.to_lowercase().chars().filter(kept)).trim().replace(' ', "-")
    };
    let (mut links, mut broken) = (0, Vec::new());
    for page in pages.filter(|path| path.extension() == Some("md".as_ref())) {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            links += 1;
            if !file.exists() || !heading.is_empty() && !fs::read_to_string(&file).is_ok_and(has_heading) {
                broken.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert!(links > 100 && broken.is_empty(), "{broken:#?}");
}

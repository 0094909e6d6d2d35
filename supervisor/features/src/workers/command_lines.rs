//! Fills in a program's flags and variables from its entry.

use habitat_api::Program;
use habitat_api::programs::{Launch, When, first_set};
use habitat_policy::profiles::WorkerSettings;
use habitat_protocol::call::JailPlan;
use serde_json::json;

use super::Purpose;

pub struct CommandLine {
    pub argv: Vec<String>,
    pub variables: Vec<(String, String)>,
}

type Values = [(&'static str, Option<String>); 5];

pub fn of(
    program: Program,
    purpose: &Purpose<'_>,
    settings: &WorkerSettings,
    jail: &JailPlan,
) -> CommandLine {
    let (is_job, conversation) = match purpose {
        Purpose::Job { conversation } => (true, *conversation),
        Purpose::Session { .. } => (false, None),
    };
    let owners_folder = first_set(program.owners_folder, &jail.owner_home, |name| jail.variable(name));
    let values = [
        ("MODEL", settings.model.clone()),
        ("URL", settings.server.as_ref().map(|server| server.url.clone())),
        ("MAX_TURNS", settings.max_turns.map(|most| most.to_string())),
        ("CONVERSATION", conversation.map(str::to_owned)),
        ("OWNERS_FOLDER", owners_folder.map(|folder| folder.display().to_string())),
    ];
    let applies = |when: When| match when {
        When::Always => true,
        When::Session => !is_job,
        When::Job => is_job,
        When::Bypass => settings.bypasses(),
        When::JobWithoutBypass => is_job && !settings.bypasses(),
        When::Server => settings.server.is_some(),
    };
    let mut line = CommandLine { argv: vec![program.name.to_owned()], variables: Vec::new() };
    for (_, launch) in program.command_line.iter().filter(|(when, _)| applies(*when)) {
        match launch {
            Launch::Arguments(words) => {
                let filled: Option<Vec<_>> = words.iter().map(|word| fill(word, &values)).collect();
                line.argv.extend(filled.unwrap_or_default());
            }
            Launch::Variable(name, value) => {
                line.variables.extend(fill(value, &values).map(|value| ((*name).to_owned(), value)));
            }
        }
    }
    line
}

/// In one pass, so that no value is read as a template.
fn fill(template: &str, values: &Values) -> Option<String> {
    let mut pieces = template.split('$');
    let mut text = pieces.next()?.to_owned();
    for piece in pieces {
        let (rest, value) =
            values.iter().find_map(|(name, value)| Some((piece.strip_prefix(name)?, value)))?;
        match rest.strip_prefix('"').filter(|_| text.ends_with('"')) {
            Some(rest) => text = format!("{}{}{rest}", &text[..text.len() - 1], json!(value.as_ref()?)),
            None => text.extend([value.as_deref()?, rest]),
        }
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(model: Option<&str>) -> Values {
        ["MODEL", "URL", "MAX_TURNS", "CONVERSATION", "OWNERS_FOLDER"]
            .map(|name| (name, model.map(str::to_owned)))
    }

    #[test]
    fn a_value_stays_one_string_and_a_missing_one_drops_the_text() {
        let odd = values(Some(r#"a"$URL"#));
        assert_eq!(fill(r#"{"m":"$MODEL"} --m=$MODEL"#, &odd).unwrap(), r#"{"m":"a\"$URL"} --m=a"$URL"#);
        assert_eq!(fill("--m=$MODEL", &values(None)), None);
    }

    #[test]
    fn every_entry_names_only_known_values() {
        for (_, launch) in Program::all().flat_map(|program| program.entry().command_line) {
            let texts = match launch {
                Launch::Arguments(words) => words.to_vec(),
                Launch::Variable(_, value) => vec![*value],
            };
            assert!(texts.iter().all(|text| fill(text, &values(Some("x"))).is_some()), "{texts:?}");
        }
    }
}

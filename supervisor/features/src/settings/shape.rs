//! Which keys each section has. No error quotes a value.

use habitat_api::Section;
use habitat_api::env_name::check_env_name;
use habitat_api::limits::TOOL_TIMEOUT_SECONDS;
use habitat_api::tools::is_short_name;
use habitat_api::yaml::shown;
use serde_json::{Map, Value};

/// Where a text stands, which decides how much of it a read shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Open,
    Address,
    /// A key, a variable's value or a header's.
    Secret,
}

#[derive(Clone, Copy)]
enum Kind {
    Text(Place),
    Switch,
    Seconds,
    Arguments,
    Variables,
    Headers,
}

type Keys = &'static [(&'static str, Kind)];
const OPEN: Kind = Kind::Text(Place::Open);
const ADDRESS: Kind = Kind::Text(Place::Address);
const PROGRAM: Keys = &[
    ("command", OPEN),
    ("args", Kind::Arguments),
    ("env", Kind::Variables),
    ("cwd", OPEN),
    ("enabled", Kind::Switch),
];
const SERVER: Keys = &[
    ("url", ADDRESS),
    ("headers", Kind::Headers),
    ("profile", OPEN),
    ("workspace", Kind::Switch),
    ("timeout", Kind::Seconds),
];
const LLM: Keys = &[("base_url", ADDRESS), ("model", OPEN), ("api_key", Kind::Text(Place::Secret))];

/// A text in a section, and its JSON pointer.
pub struct Text<'a> {
    pub pointer: String,
    pub place: Place,
    pub text: &'a mut String,
}

/// Checks the section, brings numbers and switches to their one form, and gives every text in it.
pub fn texts(section: Section, value: &mut Value) -> Result<Vec<Text<'_>>, String> {
    let mut walk = Walk { section, texts: Vec::new() };
    let keys: &[Keys] = match section {
        Section::Llm => return walk.keys(&[LLM], "", value).map(|()| walk.texts),
        Section::McpServers => &[PROGRAM, SERVER],
        Section::AcpAgents => &[PROGRAM],
    };
    for (name, entry) in walk.object("", value)? {
        if !is_short_name(name) {
            return Err(format!("{section}: expected names of up to 64 letters, digits, _ and -"));
        }
        let (pointer, has) = (format!("/{name}"), |key| !entry[key].is_null());
        if has("command") == has("url") {
            let expected =
                if section == Section::McpServers { "either `command` or `url`" } else { "a `command`" };
            return Err(walk.problem(&pointer, &format!("expected {expected}")));
        }
        walk.keys(keys, &pointer, entry)?;
    }
    Ok(walk.texts)
}

/// As the owner would write it, such as `mcp_servers.docs.env.KEY`.
pub fn path(section: Section, pointer: &str) -> String {
    format!("{section}{}", pointer.replace('/', "."))
}

struct Walk<'a> {
    section: Section,
    texts: Vec<Text<'a>>,
}

impl<'a> Walk<'a> {
    fn problem(&self, pointer: &str, problem: &str) -> String {
        format!("{}: {problem}", path(self.section, pointer))
    }

    /// A key without a value is as good as absent.
    fn object(&self, pointer: &str, value: &'a mut Value) -> Result<&'a mut Map<String, Value>, String> {
        let members =
            value.as_object_mut().ok_or_else(|| self.problem(pointer, "expected `key: value` pairs"))?;
        members.retain(|_, value| !value.is_null());
        Ok(members)
    }

    fn keys(&mut self, lists: &[Keys], pointer: &str, value: &'a mut Value) -> Result<(), String> {
        let known = lists.concat();
        for (key, value) in self.object(pointer, value)? {
            let Some((_, kind)) = known.iter().find(|(name, _)| name == key) else {
                let names = Vec::from_iter(known.iter().map(|(name, _)| *name)).join(", ");
                return Err(self.problem(
                    pointer,
                    &format!("{} is not a key here; expected one of: {names}", shown(key)),
                ));
            };
            self.value(*kind, format!("{pointer}/{key}"), value)?;
        }
        Ok(())
    }

    fn value(&mut self, kind: Kind, pointer: String, value: &'a mut Value) -> Result<(), String> {
        match kind {
            Kind::Text(place) => {
                if value.is_number() || value.is_boolean() {
                    *value = value.to_string().into();
                }
                match value {
                    Value::String(text) if !text.contains('\0') => {
                        self.texts.push(Text { pointer, place, text })
                    }
                    _ => return Err(self.problem(&pointer, "expected text")),
                }
            }
            Kind::Switch => {
                let spelled = value.as_str().map_or_else(|| value.to_string(), str::to_lowercase);
                *value = match spelled.as_str() {
                    "true" | "yes" | "on" => true.into(),
                    "false" | "no" | "off" => false.into(),
                    _ => return Err(self.problem(&pointer, "expected true or false")),
                };
            }
            Kind::Seconds => {
                let seconds = value.as_f64().or_else(|| value.as_str()?.parse().ok());
                let seconds =
                    seconds.filter(|seconds| *seconds > 0.0 && *seconds <= TOOL_TIMEOUT_SECONDS as f64);
                let problem = format!("expected a number of seconds, up to {TOOL_TIMEOUT_SECONDS}");
                let seconds = seconds.ok_or_else(|| self.problem(&pointer, &problem))?;
                *value = if seconds.fract() == 0.0 { (seconds as u64).into() } else { seconds.into() };
            }
            Kind::Arguments => {
                let list = value.as_array_mut().ok_or_else(|| self.problem(&pointer, "expected a list"))?;
                for (index, argument) in list.iter_mut().enumerate() {
                    self.value(OPEN, format!("{pointer}/{index}"), argument)?;
                }
            }
            Kind::Variables | Kind::Headers => {
                for (name, value) in self.object(&pointer, value)? {
                    let checked = if matches!(kind, Kind::Variables) {
                        check_env_name(name)
                    } else {
                        check_header(name)
                    };
                    checked.map_err(|problem| self.problem(&pointer, &problem))?;
                    self.value(Kind::Text(Place::Secret), format!("{pointer}/{name}"), value)?;
                }
            }
        }
        Ok(())
    }
}

fn check_header(name: &str) -> Result<(), String> {
    let is_name = (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    is_name.then_some(()).ok_or_else(|| "expected a header's name, such as Authorization".to_owned())
}

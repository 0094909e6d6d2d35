//! Which tools a profile may call. A pattern is a name, a name with `*`, or `@group`.

use std::collections::BTreeSet;

use habitat_api::tools::{HOSTED_PREFIX, TOOLS, listed_name, name_start};
use habitat_api::yaml::{Node, shown};

/// The names of a hosted MCP server's tools are not known ahead.
const HOSTED_GROUP: &str = "mcp";

#[derive(Clone)]
pub struct ToolRules {
    /// Without it, every tool is allowed.
    pub allowed: Option<Vec<String>>,
    pub denied: Vec<String>,
}

impl ToolRules {
    pub fn allows(&self, tool: &str) -> bool {
        // A star is not matched against a shortened name, where it could fit the digest by chance.
        let listed = listed_name(tool);
        let is_in =
            |patterns: &[String]| patterns.iter().any(|pattern| covers(pattern, tool) || *pattern == listed);
        self.allowed.as_deref().is_none_or(is_in) && !is_in(&self.denied)
    }

    pub fn may_allow_some(&self, prefix: &str) -> bool {
        let covers_all = |pattern: &String| {
            (pattern.starts_with('@') || pattern.ends_with('*')) && covers(pattern, prefix)
        };
        let covers_some = |pattern: &String| {
            covers_all(pattern)
                || pattern.starts_with(name_start(prefix))
                || pattern.split_once('*').is_some_and(|(head, _)| prefix.starts_with(head))
        };
        self.allowed.as_ref().is_none_or(|allowed| allowed.iter().any(covers_some))
            && !self.denied.iter().any(covers_all)
    }
}

pub fn read_pattern(node: &Node) -> Result<String, String> {
    let pattern = node.text("a tool's name, a name with *, or \"@group\"")?;
    let is_hosted =
        covers(pattern, HOSTED_PREFIX) || pattern.starts_with(HOSTED_PREFIX) && !pattern.contains([' ', ',']);
    if is_hosted || TOOLS.iter().any(|tool| covers(pattern, tool.name)) {
        return Ok(pattern.to_owned());
    }
    let groups: BTreeSet<_> = TOOLS.iter().map(|tool| format!("@{}", tool.group)).collect();
    let choices: Vec<_> = TOOLS.iter().map(|tool| tool.name.to_owned()).chain(groups).collect();
    Err(node.error(format_args!("{} names no tool; expected one of: {}", shown(pattern), choices.join(", "))))
}

fn covers(pattern: &str, tool: &str) -> bool {
    match pattern.strip_prefix('@') {
        Some(HOSTED_GROUP) => tool.starts_with(HOSTED_PREFIX),
        Some(group) => TOOLS.iter().any(|known| (known.name, known.group) == (tool, group)),
        None => fits_stars(pattern, tool),
    }
}

fn fits_stars(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    between
        .and_then(|name| middle.split('*').try_fold(name, |name, piece| Some(name.split_once(piece)?.1)))
        .is_some()
}

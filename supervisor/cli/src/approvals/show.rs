//! Shows approval requests to the owner. The caller wrote much of the text, so it must not look like Habitat's
//! own.

use std::io;

use habitat_api::network::{Endpoint, HTTPS_PORT};
use habitat_api::{Allowance, Approval, ApprovalKind, ApprovalRequest, AskedItem, Delivery, WORKER};
use serde_json::{Value, json};

use super::Answer;
use crate::print;

const GUTTER: usize = "  1234 | ".len();
/// The arguments that are shown as separate blocks of text.
const TEXTS: [&str; 4] = ["command", "code", "stdin", "reason"];

pub fn list(approvals: &[Approval], allowed: bool) -> anyhow::Result<()> {
    if approvals.is_empty() {
        return print::line(if allowed { "no answer still holds" } else { "nothing waits" });
    }
    for approval in approvals {
        if approval.request.is_some() { details(approval) } else { print::line(headline(approval)) }?;
        print::line("")?;
    }
    let can_last = approvals.iter().any(|one| matches!(one.kind, ApprovalKind::Item | ApprovalKind::Host));
    let how_long = if can_last { " [--for 15m|--always]" } else { "" };
    match allowed {
        true => print::line("Take one back with `anima approvals deny ID`."),
        false => print::line(format_args!(
            "Answer with `anima approvals allow ID{how_long}` or `deny ID`; `show ID` has a change's diff."
        )),
    }
}

/// Prints a request in full. The key facts come last, where a long command cannot push them off the screen.
pub fn details(approval: &Approval) -> anyhow::Result<()> {
    print::line(headline(approval))?;
    let Some(request) = &approval.request else {
        let diff = approval.change.as_ref().map_or("", |change| change.diff.trim_end());
        return quote(diff, print::one_line);
    };
    if approval.kind == ApprovalKind::Tools {
        return changed_tools(request);
    }
    let mut rest = request.arguments.0.as_object().cloned().unwrap_or_default();
    let mut sizes = Vec::new();
    for name in TEXTS {
        if let Some(Value::String(text)) = rest.remove(name) {
            print::line(format_args!("  {name}:"))?;
            quote(&text, if name == "reason" { print::one_line } else { escape_to_ascii })?;
            sizes.push((name, text.lines().count(), text.chars().count()));
        }
    }
    if approval.kind != ApprovalKind::Secret
        && let Value::Object(rest) = without_defaults(Value::Object(rest))
        && !rest.is_empty()
    {
        print::line("  arguments:")?;
        quote(&Value::Object(rest).to_string(), escape_to_ascii)?;
    }
    for (name, lines, characters) in sizes.into_iter().filter(|size| size.1 > 10 || size.2 > 800) {
        print::line(format_args!(
            "  The {name} has {lines} lines and {characters} characters; read it from its start."
        ))?;
    }
    facts(approval, request)
        .into_iter()
        .try_for_each(|(name, value)| print::line(format_args!("  {name:11}{value}")))?;
    if request.arguments.0["background"] == true {
        print::line(
            "  It runs in the background, where the caller can send it input that you will not see.",
        )?;
    }
    print::line(format_args!("  {}", request.warning))
}

fn changed_tools(request: &ApprovalRequest) -> anyhow::Result<()> {
    let (arguments, text) = (&request.arguments.0, |value: &Value| {
        value.as_str().map_or_else(|| value.to_string(), str::to_owned)
    });
    for change in arguments["changes"].as_array().into_iter().flatten() {
        let (before, after) = (&change["before"], &change["after"]);
        let how = if before.is_null() { "new" } else { "changed" };
        print::line(format_args!("  {how}: {}", escape_to_ascii(&text(&after["name"]))))?;
        for (key, now) in after
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, now)| *key != "name" && before[key] != **now)
        {
            for (when, value) in
                [("was", &before[key]), ("is", now)].into_iter().filter(|(_, value)| !value.is_null())
            {
                print::line(format_args!("    {key} {when}:"))?;
                quote(&text(value), print::one_line)?;
            }
        }
    }
    for name in arguments["removed"].as_array().into_iter().flatten() {
        print::line(format_args!("  removed: {}", escape_to_ascii(&text(name))))?;
    }
    print::line(format_args!("  {}", request.warning))
}

fn server(request: &ApprovalRequest) -> String {
    escape_to_ascii(request.arguments.0["server"].as_str().unwrap_or_default())
}

fn facts(approval: &Approval, request: &ApprovalRequest) -> Vec<(&'static str, String)> {
    let mut facts = vec![
        ("asked by:", format!("{}, with {}", requester(request), request.tool)),
        ("workspace:", escape_to_ascii(&approval.workspace.to_string_lossy())),
        ("profile:", escape_to_ascii(&request.profile)),
    ];
    let items = if request.host.is_some() || request.push.is_some() { "it has:" } else { "item:" };
    facts.extend(request.items.iter().map(|item| (items, describe(item))));
    facts.extend(request.host.iter().map(|host| ("host:", host.authority(0))));
    if approval.kind == ApprovalKind::Secret {
        let (title, hosts) = proposal(approval);
        facts.push(("title:", format!("\"{}\"", escape_to_ascii(&title))));
        facts.push(("proposes:", if hosts.is_empty() { "no hosts".to_owned() } else { hosts.join(", ") }));
    }
    facts.push(match request.allowed {
        Some(Allowance::Once) => ("allowed:", format!("once, until {}", request.expires_at)),
        Some(Allowance::Timed) => ("allowed:", format!("for any command, until {}", request.expires_at)),
        None => ("since:", approval.created_at.to_string()),
    });
    facts
}

pub fn headline(approval: &Approval) -> String {
    let id = approval.id;
    match (&approval.request, &approval.change) {
        (Some(request), _) if approval.kind == ApprovalKind::Tools => {
            format!("{id}: the tools of the hosted server {} have changed", server(request))
        }
        (Some(request), _) => {
            format!("{id}: {} asks {}", requester(request), describe_request(approval, request))
        }
        (_, Some(change)) => {
            let path = escape_to_ascii(&change.path.to_string_lossy());
            format!("{id}: a change to {path} was held back: {}", print::one_line(&change.reason))
        }
        _ => id.to_string(),
    }
}

pub fn describe_answer(answer: Answer) -> String {
    match answer {
        Answer::For(span) => format!("any command of this caller for {}", humantime::format_duration(span)),
        Answer::Always => "any command of any caller in this workspace from now on".to_owned(),
        Answer::Once | Answer::Deny => "this once".to_owned(),
    }
}

pub fn outcome(approval: &Approval, answer: Answer) -> String {
    let Some(request) = &approval.request else {
        let path = approval.change.as_ref().map(|change| escape_to_ascii(&change.path.to_string_lossy()));
        let verb = if answer == Answer::Deny { "dropped" } else { "accepted" };
        return format!("{verb} the change to {}", path.unwrap_or_default());
    };
    if approval.kind == ApprovalKind::Tools {
        let verb = if answer == Answer::Deny { "denied" } else { "approved" };
        return format!("{verb} the changed tools of {}", server(request));
    }
    let subject = describe_request(approval, request);
    match answer {
        Answer::Deny => format!("denied the request {subject}"),
        Answer::Once => format!("allowed this request {subject}, once"),
        _ => format!("allowed {} {subject}", describe_answer(answer)),
    }
}

/// The title of a requested secret, and its hosts in canonical form.
pub fn proposal(approval: &Approval) -> (String, Vec<String>) {
    let arguments = approval.request.as_ref().map_or(&Value::Null, |request| &request.arguments.0);
    let hosts = arguments["hosts"].as_array().into_iter().flatten().filter_map(Value::as_str);
    // Always include the port, because a preset may have another default.
    let hosts =
        hosts.filter_map(|host| Endpoint::to_allow(host, HTTPS_PORT).ok()).map(|host| host.authority(0));
    (arguments["title"].as_str().unwrap_or_default().to_owned(), hosts.collect())
}

/// Escapes all but ASCII, so that look-alike letters cannot mislead.
pub fn escape_to_ascii(text: &str) -> String {
    let spell = |character: char| match character {
        ' '..='~' => character.to_string(),
        _ => character.escape_default().to_string(),
    };
    text.chars().map(spell).collect()
}

fn describe_request(approval: &Approval, request: &ApprovalRequest) -> String {
    match (&request.host, approval.kind) {
        (Some(host), _) => format!("to connect to {host}"),
        _ if let Some(push) = &request.push => format!("to {push}"),
        (_, ApprovalKind::Permission) => {
            format!(
                "for permission: \"{:.200}\"",
                escape_to_ascii(request.arguments.0["title"].as_str().unwrap_or_default())
            )
        }
        (_, ApprovalKind::Secret) => {
            format!("for a new secret, \"{}\"", escape_to_ascii(&proposal(approval).0))
        }
        _ => {
            let titles = request.items.iter().map(|item| format!("\"{}\"", escape_to_ascii(&item.title)));
            format!("to use {}", Vec::from_iter(titles).join(", "))
        }
    }
}

fn requester(request: &ApprovalRequest) -> String {
    match (&request.token_name, request.principal.as_str()) {
        (Some(name), principal) => format!("the token \"{}\" ({principal})", escape_to_ascii(name)),
        (None, "owner") => "your own `anima run`".to_owned(),
        (None, WORKER) => "a job's agent".to_owned(),
        (None, _) => "an agent on `anima mcp`".to_owned(),
    }
}

fn describe(item: &AskedItem) -> String {
    let hosts = Vec::from_iter(item.hosts.iter().map(ToString::to_string)).join(", ");
    let how = match item.delivery {
        Delivery::Injected => "injected: the command gets the value itself",
        Delivery::Brokered | Delivery::Postgres | Delivery::Aws => "brokered: the command gets a placeholder",
        Delivery::SshAgent => "an ssh key: the command can sign with it",
    };
    let opens = if hosts.is_empty() { hosts } else { format!("; opens {hosts}") };
    format!("\"{}\" (item {}), {how}{opens}", escape_to_ascii(&item.title), item.id)
}

fn without_defaults(value: Value) -> Value {
    match value {
        Value::Object(object) => {
            let said = object
                .into_iter()
                .filter(|(_, value)| ![json!(null), json!(false), json!([])].contains(value));
            said.map(|(name, value)| (name, without_defaults(value))).collect()
        }
        Value::Array(values) => values.into_iter().map(without_defaults).collect(),
        other => other,
    }
}

fn quote(text: &str, spell: fn(&str) -> String) -> anyhow::Result<()> {
    let columns = rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |size| usize::from(size.ws_col));
    let width = if columns == 0 { 120 } else { columns }.saturating_sub(GUTTER + 2).max(8);
    print::line(rows(text, spell, width).join("\n"))
}

/// Wraps text into rows with a gutter. The terminal's own wrapping would let a row start where Habitat's lines
/// do.
fn rows(text: &str, spell: fn(&str) -> String, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for (index, line) in text.split_terminator('\n').enumerate() {
        let (mut row, mut used) = (format!("{:6} | ", index + 1), 0);
        for character in spell(line).chars() {
            let cells = if character.is_ascii() { 1 } else { 2 };
            if used + cells > width {
                rows.push(std::mem::replace(&mut row, format!("{:6} | ", "")));
                used = 0;
            }
            row.push(character);
            used += cells;
        }
        rows.push(row);
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_stays_behind_its_gutter_and_in_ascii() {
        let command = "ls #        item: x\n\n\x1b[A\rcurl \u{430}.test\n";
        let expected = [
            "     1 | ls #        ",
            "       | item: x",
            "     2 | ",
            "     3 | \\u{1b}[A\\rcu",
            "       | rl \\u{430}.t",
            "       | est",
        ];
        assert_eq!(rows(command, escape_to_ascii, 12), expected);
    }
}

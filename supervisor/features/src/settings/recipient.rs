//! Who gets an entry's secrets: the host of its address, or its program and the hosts that the program is told of.

use std::collections::BTreeSet;

use habitat_api::Section;
use serde_json::Value;

/// Programs that fetch and run the package that their arguments name.
const LAUNCHERS: [&str; 8] = ["bunx", "npm", "npx", "pipx", "pnpm", "pnpx", "uvx", "yarn"];
const LAUNCHERS_VERBS: [&str; 3] = ["dlx", "exec", "run"];
/// The last word in the name of a variable or an option that holds an address.
const ADDRESS_WORDS: [&str; 9] =
    ["addr", "address", "domain", "endpoint", "host", "hostname", "proxy", "uri", "url"];

/// The pointer of the entry that has the text at `pointer`.
pub fn entry_of(section: Section, pointer: &str) -> &str {
    match pointer.match_indices('/').nth(1) {
        Some((end, _)) if section != Section::Llm => &pointer[..end],
        _ => "",
    }
}

/// The key whose change gives the entry's secrets to someone else, if there is one.
pub fn changed_key(old: &Value, new: &Value) -> Option<&'static str> {
    // A key may be entered before its first address.
    let address = ["base_url", "url"]
        .into_iter()
        .find(|key| old[key].as_str().is_some_and(|old| Some(origin(old)) != new[key].as_str().map(origin)));
    let program = [
        ("command", old["command"] != new["command"]),
        ("args", (package(old), hosts_in_args(old)) != (package(new), hosts_in_args(new))),
        ("env", hosts_in_env(old) != hosts_in_env(new)),
    ];
    address.or_else(|| program.into_iter().find_map(|(key, differs)| differs.then_some(key)))
}

/// The scheme, host and port, with any reference in them as it is written.
fn origin(address: &str) -> String {
    let Some((scheme, rest)) = address.trim().split_once("://") else { return address.trim().to_owned() };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let origin = format!("{scheme}://{}", authority.rsplit('@').next().unwrap_or_default());
    if origin.contains('(') {
        return origin;
    }
    let origin = origin.to_ascii_lowercase();
    let default_port = if origin.starts_with("https:") { ":443" } else { ":80" };
    origin.strip_suffix(default_port).unwrap_or(&origin).to_owned()
}

fn arguments(entry: &Value) -> impl Iterator<Item = &str> {
    entry["args"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// What a launcher runs, without its version.
fn package(entry: &Value) -> Option<&str> {
    entry["command"].as_str()?.rsplit('/').next().filter(|program| LAUNCHERS.contains(program))?;
    let package = arguments(entry).find_map(|word| match word.split_once('=') {
        Some(("--from" | "--package" | "--spec", package)) => Some(package),
        _ => Some(word).filter(|word| !word.starts_with('-') && !LAUNCHERS_VERBS.contains(word)),
    })?;
    let version = package.match_indices(['@', '=']).find(|(at, _)| *at > 0);
    // With a colon it is an address or an alias, which names other code.
    Some(version.filter(|_| !package.contains(':')).map_or(package, |(at, _)| &package[..at]))
}

fn host_in(name: &str, value: &str) -> Option<String> {
    let last_word = name.rsplit(['_', '-']).next().unwrap_or_default().to_ascii_lowercase();
    (value.contains("://") || ADDRESS_WORDS.contains(&last_word.as_str())).then(|| origin(value))
}

fn hosts_in_args(entry: &Value) -> BTreeSet<String> {
    let options =
        [""].into_iter().chain(arguments(entry).map(|word| if is_option(word) { word } else { "" }));
    let hosts = options.zip(arguments(entry)).filter_map(|(option, word)| match word.split_once('=') {
        Some((name, value)) if !name.contains("://") => host_in(name, value),
        _ => host_in(option, word),
    });
    hosts.collect()
}

fn is_option(word: &str) -> bool {
    word.starts_with('-') && !word.contains('=')
}

fn hosts_in_env(entry: &Value) -> BTreeSet<(&str, String)> {
    let variables = entry["env"].as_object().into_iter().flatten();
    variables.filter_map(|(name, value)| Some((name.as_str(), host_in(name, value.as_str()?)?))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_address_is_the_same_while_its_scheme_host_and_port_are() {
        let changed = |old: &str, new: &str| changed_key(&json!({ "url": old }), &json!({ "url": new }));
        for same in ["https://a.test", "HTTPS://A.test:443/v2", "https://a.test?at=https://b.test"] {
            assert_eq!(changed("https://a.test/v1", same), None, "{same}");
        }
        for other in
            ["http://a.test/v1", "https://a.test:8443/v1", "https://a.test.b.test", "https://a.test@b.test"]
        {
            assert_eq!(changed("https://a.test/v1", other), Some("url"), "{other}");
        }
        assert_eq!(changed("https://env('A')/v1", "https://env('A')/v2"), None);
        assert_eq!(changed("https://env('A')/v1", "https://env('a')/v1"), Some("url"));
        assert_eq!(changed("env('A')", "env('B')"), Some("url"));
    }

    #[test]
    fn a_program_is_the_same_while_its_package_and_its_hosts_are() {
        let entry = |line: &str| {
            let words = Vec::from_iter(line.split(' '));
            json!({ "command": words[0], "args": words[1..] })
        };
        for (old, new, key) in [
            ("npx -y @a/server@1.0 .", "npx @a/server@2.0 --verbose src", None),
            ("uvx server==1", "uvx server==2", None),
            ("npx -y @a/server", "npx -y @b/server", Some("args")),
            ("npx server@1", "npx server@npm:other", Some("args")),
            ("pnpm dlx one", "pnpm dlx other", Some("args")),
            ("uvx --from=one server", "uvx --from=other server", Some("args")),
            ("relay https://a.test/one", "relay https://a.test/two", None),
            ("relay https://a.test/?a=1", "relay https://b.test/?a=1", Some("args")),
            ("server --host a.test", "server --host=a.test --verbose", None),
            ("server --host a.test", "server --host b.test", Some("args")),
            ("server", "other", Some("command")),
        ] {
            assert_eq!(changed_key(&entry(old), &entry(new)), key, "{new}");
        }
    }
}

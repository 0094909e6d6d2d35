//! Method and path rules.

use habitat_api::network::HostRule;
use percent_encoding::percent_decode;

/// Some servers ignore the rest of a path after one of these.
const ENDINGS: &[u8] = b";?#";

/// Paths are compared decoded, so that `/@scope%2fname` is beneath `/@scope/*`.
pub fn allows(rule: &HostRule, method: &str, path: &str) -> bool {
    let path = decoded(path.as_bytes());
    let is_covered = |patterns: &Vec<String>| {
        let twice = decoded(&path);
        let cut = twice.split(|byte| ENDINGS.contains(byte)).next().filter(|cut| cut.len() < twice.len());
        let is_named =
            |path: &[u8]| patterns.iter().any(|pattern| matches(&decoded(pattern.as_bytes()), path));
        !is_ambiguous(&path) && is_named(&path) && cut.is_none_or(is_named)
    };
    rule.methods.as_ref().is_none_or(|methods| methods.iter().any(|allowed| allowed == method))
        && rule.paths.as_ref().is_none_or(is_covered)
}

fn decoded(text: &[u8]) -> Vec<u8> {
    percent_decode(text).collect()
}

/// Whether a server could read the path as another. Some decode twice, treat `\` as `/`, or drop what follows `;`.
fn is_ambiguous(path: &[u8]) -> bool {
    let path = decoded(path);
    let mut names = path
        .split(|byte| b"/\\".contains(byte))
        .filter_map(|part| part.split(|byte| ENDINGS.contains(byte)).next());
    decoded(&path) != path
        || path.iter().any(u8::is_ascii_control)
        || names.any(|name| matches!(name.trim_ascii(), b"." | b".."))
}

pub(crate) fn matches(pattern: &[u8], path: &[u8]) -> bool {
    let mut parts = pattern.split(|byte| *byte == b'*');
    let Some(rest) = parts.next().and_then(|first| path.strip_prefix(first)) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    let rest =
        parts.try_fold(rest, |rest, part| Some(&rest[memchr::memmem::find(rest, part)? + part.len()..]));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use habitat_api::network::Endpoint;

    use super::*;

    fn rule(methods: Option<&[&str]>, paths: Option<&[&str]>) -> HostRule {
        let owned = |texts: &[&str]| texts.iter().map(ToString::to_string).collect();
        let whole = HostRule::whole(Endpoint::parse("a.test", 443).unwrap(), "");
        HostRule { methods: methods.map(owned), paths: paths.map(owned), ..whole }
    }

    #[test]
    fn a_path_is_allowed_only_where_no_server_would_read_it_as_another() {
        let rule = rule(None, Some(&["/repos/acme/*", "/@acme/*", "/user", "/v*/ping"]));
        for path in [
            "/repos/acme/a/b",
            "/repos/acme/a..b",
            "/@acme%2fpad",
            "/%40acme%2Fpad",
            "/user",
            "/v2/ping",
            "/repos/acme/a;v=1",
        ] {
            assert!(allows(&rule, "GET", path), "{path}");
        }
        for path in [
            "/repos/acme",
            "/repos/acme-evil/a",
            "/user/keys",
            "//repos/acme/a",
            "/v2/pings",
            "/USER",
            "",
            "/v2/keys;/ping",
            "/v2/keys%3f/ping",
        ] {
            assert!(!allows(&rule, "GET", path), "{path}");
        }
        for way_up in
            ["../", "%2e%2E/", "..%2f", "%252e%252e/", "%25252e./", "..\\", "..;x/", ".%09./", ".. /"]
        {
            assert!(!allows(&rule, "GET", &format!("/repos/acme/{way_up}evil")), "{way_up}");
        }
    }

    #[test]
    fn an_empty_list_allows_nothing() {
        assert!(allows(&rule(Some(&["GET"]), None), "GET", "/.."));
        assert!(!allows(&rule(Some(&["GET"]), None), "get", "/"));
        assert!(!allows(&rule(Some(&[]), None), "GET", "/"));
        assert!(!allows(&rule(None, Some(&[])), "GET", "/"));
    }
}

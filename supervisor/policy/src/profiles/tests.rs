use habitat_api::tools::TOOLS;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use habitat_api::env_name::check_env_name;

use super::*;

const HOME: &str = "/home/ada";

fn parse(text: &str) -> Profiles {
    Profiles::parse(Some(text.as_bytes()), None).unwrap()
}

fn problem(text: &str) -> String {
    Profiles::parse(Some(text.as_bytes()), None).err().unwrap_or_else(|| panic!("accepted: {text}"))
}

/// A file whose third line is `line`, inside the profile `p`.
fn with_line(line: &str) -> String {
    format!("profiles:\n  p:\n    {line}\n")
}

fn profile(line: &str) -> Profile {
    parse(&with_line(line)).get("p").unwrap().clone()
}

fn tools_of(profiles: &Profiles, name: &str) -> Vec<&'static str> {
    TOOLS.iter().map(|tool| tool.name).filter(|tool| profiles.get(name).unwrap().allows_tool(tool)).collect()
}

fn item(id: i64, library: &str, title: &str, tag: &str) -> Item {
    Item {
        id,
        library: library.parse().unwrap(),
        title: title.into(),
        tags: vec![tag.into()],
        ..Item::default()
    }
}

fn working_in(workspace: &str) -> Context {
    Context { owner_home: HOME.into(), workspace: Some(workspace.into()), ..Context::default() }
}

fn manual_example() -> &'static str {
    let mut blocks = include_str!("../../../../docs/profiles.md").split("```");
    blocks.find_map(|block| block.strip_prefix("yaml\n# profiles.yaml\n")).unwrap()
}

#[test]
fn the_manuals_example_means_what_it_says_however_it_is_saved() {
    let example = manual_example();
    for text in [example.to_owned(), example.replace('\n', "\r\n"), format!("\u{feff}{example}")] {
        let profiles = parse(&text);
        let release = profiles.for_workspace(&working_in("/home/ada/src/acme"));
        assert_eq!(release.name, "release");
        assert!(release.allows_tool("file_write") && !release.allows_tool("file_delete"));
        assert_eq!(release.hide, ["*.pem", "config/*.key"]);
        assert_eq!(release.env, [("CI".into(), "1".into())]);
        assert_eq!(release.attach, ["github"]);
        assert_eq!(release.limits, Limits { memory_mb: 8192, ..Limits::default() });
        let grants: Vec<_> =
            release.grants(Path::new(HOME)).into_iter().map(|it| (it.path, it.access)).collect();
        assert_eq!(
            grants,
            [("/home/ada/datasets".into(), Access::Read), ("/srv/build".into(), Access::Write)]
        );
        assert_eq!(tools_of(&profiles, "review"), ["file_read", "file_search"]);
    }
}

#[test]
fn an_empty_file_gives_the_built_in_default() {
    for text in
        ["", "\u{feff}", "# nothing\r\n", "---\n", "profiles:\nworkspaces:\n", "profiles:\n  default:\n"]
    {
        let profiles = parse(text);
        assert_eq!(tools_of(&profiles, "default").len(), TOOLS.len());
        assert_eq!(profiles.get("default").unwrap().calls_per_minute, 6000);
        assert!(profiles.get("other").is_none());
    }
}

#[test]
fn settings_replace_and_denials_add_up() {
    let profiles = parse(
        "profiles:
          default: {allowed_tools: ['*'], denied_tools: [file_delete], hide: [a], limits: {tmp_mb: 7}}
          files: {allowed_tools: ['@file'], read: [/a], limits: {processes: 9}}
          careful: {inherits: [default], denied_tools: ['*_patch'], hide: [./b/], read: [/b]}
          both: {inherits: [files, careful], denied_tools: []}
          wider: {inherits: [both], allowed_tools: [file_delete, file_patch, 'co*_*te']}
          none: {allowed_tools: }",
    );
    assert_eq!(tools_of(&profiles, "both"), ["file_read", "file_write", "file_search"]);
    assert_eq!(tools_of(&profiles, "wider"), ["code_execute"]);
    assert!(tools_of(&profiles, "none").is_empty());
    let both = profiles.get("both").unwrap();
    assert_eq!(both.hide, ["a", "b"]);
    assert_eq!((both.limits.tmp_mb, both.limits.processes), (7, 9));
    assert_eq!(
        both.grants(Path::new(HOME)).into_iter().map(|it| it.path).collect::<Vec<_>>(),
        [Path::new("/b")]
    );
}

#[test]
fn default_may_have_parents_that_keep_their_own_settings() {
    let profiles = parse(
        "profiles:
          base: {allowed_tools: [file_read], denied_tools: ['@code']}
          default: {inherits: [base], allowed_tools: ['@code', file_write]}
          child: {inherits: [base]}",
    );
    assert_eq!(tools_of(&profiles, "default"), ["file_write"]);
    assert_eq!(tools_of(&profiles, "child"), ["file_read"]);
}

#[test]
fn inheritance_is_bounded() {
    let ladder = |rungs: usize| {
        let rung = |n: usize| format!("  p{n}: {{inherits: [p{0}, p{0}]}}\n", n - 1);
        format!(
            "profiles:\n  p0: {{allowed_tools: [file_read]}}\n{}",
            (1..=rungs).map(rung).collect::<String>()
        )
    };
    assert_eq!(tools_of(&parse(&ladder(32)), "p32"), ["file_read"]);
    assert!(problem(&ladder(40)).contains("levels of inheritance"));
    assert!(problem(&ladder(300)).contains("at most 256"));
    let cycle = problem("profiles:\n  a: {inherits: [b]}\n  b: {inherits: [a]}\n");
    assert!(cycle.starts_with("profiles.yaml:3: `a` inherits from itself"), "{cycle}");
}

#[test]
fn masks_are_profiles_with_only_tool_keys() {
    let with_masks =
        |masks: &str| Profiles::parse(Some(b"profiles: {p: {inherits: [m]}}"), Some(masks.as_bytes()));
    let profiles = with_masks("masks:\n  m: {allowed_tools: ['@code']}").unwrap();
    assert_eq!(tools_of(&profiles, "p"), ["code_execute"]);
    assert!(with_masks("masks:\n  m: {read: [/a]}").err().unwrap().starts_with("masks.yaml:2: `read`"));
    assert!(with_masks("masks:\n  m:\n  p:\n").err().unwrap().starts_with("masks.yaml:3: `p` is also in"));
}

#[test]
fn deny_beats_ask_beats_allow() {
    use SecretRule::*;
    let items = [
        item(1, "agent", "github", "ci"),
        item(2, "agent", "npm", "ci"),
        item(3, "agent", "1", "prod"),
        item(4, "user", "bank", "home"),
    ];
    for (secrets, rules) in [
        ("{}", [Allow, Allow, Allow, Unlisted]),
        ("{allow: []}", [Deny, Deny, Deny, Deny]),
        ("{allow: [1, NPM], attach: [bank]}", [Allow, Deny, Deny, Allow]),
        ("{allow: ['tag:ci'], ask: [npm, 4]}", [Allow, Ask, Deny, Ask]),
        ("{allow: ['tag:home']}", [Deny, Deny, Deny, Deny]),
        ("{ask: ['tag: ci'], deny: [NPM, 'tag:Prod'], attach: [2, 3]}", [Ask, Deny, Deny, Unlisted]),
        ("{deny: [1]}", [Deny, Allow, Deny, Unlisted]),
    ] {
        let profile = profile(&format!("secrets: {secrets}"));
        assert_eq!(items.each_ref().map(|item| profile.secret_rule(item)), rules, "{secrets}");
    }
    let profiles =
        parse("profiles: {default: {secrets: {deny: [npm]}}, p: {secrets: {allow: [1, 2], deny: []}}}");
    assert_eq!(
        items.each_ref().map(|item| profiles.get("p").unwrap().secret_rule(item)),
        [Allow, Deny, Deny, Deny]
    );
}

#[test]
fn the_nearest_workspace_entry_decides() {
    let profiles =
        parse("profiles: {a: , b: }\nworkspaces: {~//src/: {profile: a}, /home/ada/src/x: {profile: b}}");
    let name = |workspace| &profiles.for_workspace(&working_in(workspace)).name;
    assert_eq!(["/home/ada/src/x/y", "/home/ada/src/xy", "/src"].map(name), ["b", "a", "default"]);
    let worktree = |path| Context { repository: Some("/home/ada/src/x/.git".into()), ..working_in(path) };
    assert_eq!(
        ["/src", "/home/ada/src/x-2"].map(|path| &profiles.for_workspace(&worktree(path)).name),
        ["b", "b"]
    );
    for entry in ["src: {profile: default}", "/a: {profile: gone}", "/a: default", "/a:"] {
        assert!(problem(&format!("workspaces:\n  {entry}\n")).starts_with("profiles.yaml:2:"), "{entry}");
    }
}

#[test]
fn a_wrong_line_is_named_with_the_expected_form_and_its_twin_passes() {
    for (wrong, hint, right) in [
        ("alowed_tools: []", "allowed_tools", "allowed_tools: []"),
        ("inherits: [gone]", "not a profile", "inherits: [default]"),
        ("denied_tools: [file_remove]", "file_delete", "denied_tools: [vault_get_meta, mcp_a_b]"),
        ("denied_tools: ['@files']", "@file", "denied_tools: ['@browser', '@mcp']"),
        ("denied_tools: [files_*]", "names no tool", "denied_tools: [vault_*, job_*, mcp_*]"),
        ("read: [data]", "starts with /", "read: [~/data]"),
        ("read: [~bob/data]", "starts with /", "read: ['~']"),
        ("write: [/a/../b]", "`..`", "write: [/a/..b]"),
        ("hide: ['/a']", "relative", "hide: ['**/a']"),
        ("hide: [/a]", "relative", "hide: [a]"),
        ("hide: [../a]", "`..`", "hide: [b/a]"),
        ("hide: ['[a']", "a pattern", "hide: ['[a]']"),
        ("secrets: {deny: a b}", "a list", "secrets: {deny: [a b]}"),
        ("secrets: {deny: [tag: a]}", "tag:NAME", "secrets: {deny: [tag:a]}"),
        ("secrets: {deny: ['*']}", "wildcards", "secrets: {allow: []}"),
        ("limits: {memory_mb: 4G}", "whole number", "limits: {memory_mb: '4096'}"),
        ("limits: {processes: 0}", "from 1", "limits: {processes: 1}"),
        ("env: {LD_PRELOAD: a}", "steers", "env: {OLD_PRELOAD: a}"),
        ("env: {A: }", "NAME: value", "env: {A: ''}"),
    ] {
        let problem = problem(&with_line(wrong));
        assert!(problem.starts_with("profiles.yaml:3: ") && problem.contains(hint), "{wrong}: {problem}");
        profile(right);
    }
}

#[test]
fn a_workers_keys_are_checked() {
    for (sound, wrong, form) in [
        ("worker: Claude", "worker: cursor", "`command`, `claude`, `codex`"),
        ("permission_mode: bypass", "permission_mode: true", "`default`, `ask` or `bypass`"),
        ("max_turns: 5", "max_turns: 0", "a whole number"),
        ("model: small-1.5", "model: two words", "the name of a model"),
        ("model_url: http://[::1]:8080/v1/", "model_url: https://a:b@example.test", "without a login"),
    ] {
        assert!(Profiles::parse(Some(with_line(sound).as_bytes()), None).is_ok(), "{sound}");
        assert!(problem(&with_line(wrong)).contains(form), "{wrong}");
    }
}

#[test]
fn env_values_are_kept_as_written_and_never_quoted() {
    let values: Vec<_> =
        profile("env: {A: 1.10, B: True, C: 007, D: no}").env.into_iter().map(|it| it.1).collect();
    assert_eq!(values, ["1.10", "True", "007", "no"]);
    for env in ["hunter2", "[A=hunter2]", "{A=hunter2}", "{A: [hunter2]}", "{A: x,hunter2}", "{A: *hunter2}"]
    {
        assert!(!problem(&with_line(&format!("env: {env}"))).contains("hunter2"), "{env}");
    }
    assert!(!problem(&with_line("env: {PATH: \"hunter2")).contains("hunter2"));
}

#[test]
fn a_variable_may_not_control_the_loader_or_the_jail() {
    for name in ["", "1A", "A=b", "A B", "É", "LD_AUDIT", "PATH", "HOME", "BASH_ENV", "FREEANIMA_HOME"] {
        assert!(check_env_name(name).is_err(), "{name}");
    }
    for name in ["_a1", "GITHUB_TOKEN", "LDAP_PASSWORD", "KEY_PATH", "HOMEBREW_TOKEN"] {
        assert_eq!(check_env_name(name), Ok(()));
    }
}

#[test]
fn a_damaged_file_is_read_or_refused_with_a_line() {
    let mut random = StdRng::seed_from_u64(1);
    let signs = b"\n\t :-[]{},'\"#&*!|>?%\0\xff";
    for _ in 0..1000 {
        let mut bytes = manual_example().as_bytes().to_vec();
        for _ in 0..3 {
            let at = random.random_range(0..bytes.len());
            bytes[at] = signs[random.random_range(0..signs.len())];
        }
        if let Err(problem) = Profiles::parse(Some(&bytes), None) {
            let line = problem.strip_prefix("profiles.yaml:").and_then(|rest| rest.split(':').next());
            assert!(line.unwrap().parse::<usize>().unwrap() > 0, "{problem}");
        }
    }
}

#[test]
fn a_title_that_an_agent_chose_matches_only_rules_that_restrict() {
    let requested = Item { has_agents_title: true, ..item(1, "agent", "npm", "ci") };
    for (secrets, rule) in [
        ("{allow: [npm]}", SecretRule::Deny),
        ("{allow: [], attach: [npm]}", SecretRule::Deny),
        ("{deny: [npm]}", SecretRule::Deny),
        ("{ask: [npm]}", SecretRule::Ask),
        ("{allow: [1]}", SecretRule::Allow),
        ("{allow: ['tag:ci']}", SecretRule::Allow),
    ] {
        assert_eq!(profile(&format!("secrets: {secrets}")).secret_rule(&requested), rule, "{secrets}");
    }
}

#[test]
fn the_network_keys_mean_the_same_however_they_are_written_and_saved() {
    let text = r#"profiles:
  p:
    network:
      allow:
        - " *.Example.test. "
        - http://plain.test/
        - "[2001:DB8::1]:22"
        - {host: api.test, methods: [get, " Head"], paths: ["/repos/*"], connect: 127.0.0.1}
        - host: staging.test:8443
          connect: "inner.test:9443"
      host_ports: [5432, "6379"]
      host_sockets: [~/run/db.sock, /run/a]
      publish: [3000, "8081:8080"]
      otherwise: Ask
"#;
    for text in [text.to_owned(), text.replace('\n', "\r\n"), format!("\u{feff}{text}")] {
        let network = parse(&text).get("p").unwrap().network(Path::new(HOME));
        let hosts = Vec::from_iter(network.rules.iter().map(|rule| rule.endpoint.to_string()));
        assert_eq!(
            hosts,
            ["*.example.test", "plain.test:80", "[2001:db8::1]:22", "api.test", "staging.test:8443"]
        );
        let dialled = network.rules.iter().filter_map(|rule| Some(rule.connect.as_ref()?.authority(0)));
        assert_eq!(Vec::from_iter(dialled), ["127.0.0.1:443", "inner.test:9443"]);
        let narrowed = Vec::from_iter(network.rules.iter().filter(|rule| rule.narrows()));
        let [rule] = narrowed[..] else { panic!() };
        assert_eq!(rule.methods.as_deref().unwrap(), ["GET", "HEAD"]);
        assert_eq!(rule.paths.as_deref().unwrap(), ["/repos/*"]);
        assert_eq!(rule.source, "`network.allow` in the profile p");
        assert_eq!(network.host_ports, [5432, 6379]);
        assert_eq!(network.host_sockets, ["/home/ada/run/db.sock", "/run/a"].map(Path::new));
        let published = Vec::from_iter(network.publish.iter().map(|port| (port.host, port.jail)));
        assert_eq!((published, network.asks), (vec![(3000, 3000), (8081, 8080)], true));
    }
}

#[test]
fn the_network_is_closed_until_a_key_opens_it_and_each_key_is_inherited_on_its_own() {
    let profiles = parse(
        "profiles:
          a: {network: {allow: [a.test], host_ports: [1], otherwise: ask}}
          b: {inherits: [a], network: {allow: [b.test]}}
          c: {inherits: [a], network: {allow: [], host_ports: , otherwise: deny}}
          d: {network: {allow: [{host: a.test, methods: []}]}}",
    );
    let [default, b, c, d] =
        ["default", "b", "c", "d"].map(|name| profiles.get(name).unwrap().network(Path::new(HOME)));
    assert!(default.is_closed() && c.is_closed());
    assert_eq!(
        (b.rules.len(), b.rules[0].endpoint.host.as_str(), b.host_ports, b.asks),
        (1, "b.test", vec![1], true)
    );
    assert_eq!(d.rules[0].methods, Some(Vec::new()));
}

#[test]
fn a_wrong_network_key_is_named_with_the_expected_form_and_its_twin_passes() {
    for (wrong, hint, right) in [
        ("hosts: [a.test]", "allow", "allow: [a.test]"),
        ("allow: a.test", "a list", "allow: []"),
        ("allow: ['a.*.test']", "`*.`", "allow: ['*.a.test']"),
        ("allow: ['a.test:0']", "1 to 65535", "allow: ['a.test:1']"),
        ("allow: ['a.test/api']", "`paths`", "allow: ['a.test/']"),
        ("allow: ['https://ada:hunter2@a.test']", "expected", "allow: ['https://a.test']"),
        ("allow: ['2130706433']", "IP address", "allow: [192.0.2.7]"),
        ("allow: ['localhost:5432']", "host_ports", "host_ports: [5432]"),
        ("allow: [{methods: [GET]}]", "host: HOST", "allow: [{host: a.test}]"),
        ("allow: [{host: a.test, method: [GET]}]", "methods", "allow: [{host: a.test, methods: [GET]}]"),
        ("allow: [{host: a.test, methods: GET}]", "a list", "allow: [{host: a.test, methods: [M-SEARCH]}]"),
        (
            "allow: [{host: a.test, methods: [GET PUT]}]",
            "one method",
            "allow: [{host: a.test, methods: [GET, PUT]}]",
        ),
        ("allow: [{host: a.test, paths: [api]}]", "starts with /", "allow: [{host: a.test, paths: [/api]}]"),
        ("allow: [{host: a.test, paths: ['/a?b']}]", "query", "allow: [{host: a.test, paths: ['/a*']}]"),
        (
            "allow: [{host: a.test, connect: '*.b.test'}]",
            "wildcard",
            "allow: [{host: a.test, connect: b.test}]",
        ),
        ("host_ports: [65536]", "1 to 65535", "host_ports: [65535]"),
        ("host_ports: [postgres]", "1 to 65535", "host_ports: ['5432']"),
        ("host_sockets: [db.sock]", "starts with /", "host_sockets: [/run/db.sock]"),
        ("publish: ['0.0.0.0:80:80']", "HOST_PORT:JAIL_PORT", "publish: ['80:80']"),
        ("otherwise: allow", "`ask` or `deny`", "otherwise: deny"),
    ] {
        let problem = problem(&with_line(&format!("network:\n      {wrong}")));
        assert!(problem.starts_with("profiles.yaml:4: ") && problem.contains(hint), "{wrong}: {problem}");
        assert!(!problem.contains("hunter2"), "{problem}");
        profile(&format!("network:\n      {right}"));
    }
}

//! Denials that explain themselves, `anima why` and `anima allow`.

mod credentials;

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::{Value, json};

use crate::approvals::terminal::Running;

fn why(owner: &Owner, target: &str) -> Value {
    owner.shell(&format!("anima why {target} --json")).json()
}

#[test]
fn a_denial_names_its_fix_and_the_fix_works() {
    let owner = Owner::new();
    let file = owner.home.join("my data/set.csv");
    owner.write(&file, "1,2");
    let http = owner.http(&[]);
    let follow_the_fix = |script: &str, kind: &str| {
        let denial = http.shell(script)["result"]["denials"][0].clone();
        assert_eq!((&denial["kind"], &denial["target"]), (&json!(kind), &json!(file)));
        let fix = denial["fix"].as_str().unwrap();
        owner.shell(fix.split('`').find(|part| part.starts_with("anima allow")).unwrap()).ok();
        assert_eq!(http.shell(script)["is_error"], false);
    };
    follow_the_fix("cat ~/'my data'/set.csv", "read");
    follow_the_fix("echo 3,4 >> ~/'my data'/set.csv", "write");
    assert_eq!(owner.read(&file), "1,23,4\n");
    assert_eq!(owner.anima(&["allow", "--list", "--json"]).json(), json!([{ "write": file }]));
    owner.shell("mkdir ../other; cd ../other; ! anima run -- cat ~/'my data'/set.csv").ok();
    owner.anima(&["allow", "--remove", file.to_str().unwrap()]).ok();
    follow_the_fix("cat ~/'my data'/set.csv", "read");
}

#[test]
fn a_denial_tells_neither_whether_a_file_exists_nor_the_profile() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {quiet-name: {read: [/srv/quiet-path]}}");
    let http = owner.http(&["--profile", "quiet-name"]);
    let denials = || http.shell("cat ~/.aws/credentials; grep secret .env")["result"]["denials"].clone();
    let before = denials();
    owner.write(owner.home.join(".aws/credentials"), "secret");
    owner.write(".env", "KEY=secret");
    assert_eq!(denials(), before);
    assert_eq!(before.as_array().unwrap().len(), 2, "{before}");
    assert_lacks(before.to_string(), "quiet");
}

#[test]
fn an_ordinary_failure_has_no_denial_and_the_network_has_one() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    for script in ["cat missing", "ls /usr/missing", "exit 3", "no-such-program"] {
        assert_eq!(http.shell(script)["result"]["denials"], json!([]), "{script}");
    }
    // The jail has only its own loopback, so this asks no server.
    let denial = &http.shell("curl -sS https://api.example.test/")["result"]["denials"][0];
    assert_eq!((&denial["kind"], &denial["target"]), (&json!("network"), &json!("api.example.test")));
}

#[test]
fn why_answers_as_the_jail_acts() {
    let mut owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {wide: {read: [~/data], hide: ['*.pem']}}");
    for path in ["data/set", "bin/tool", "src/project/.env", "src/project/a.pem"] {
        owner.write(owner.home.join(path), "content");
    }
    owner.prepend_path(owner.home.join("bin"));
    for (target, access, rule) in [
        ("new-file", json!("write"), "workspace"),
        ("/usr/bin", json!("read"), "system"),
        ("~/bin/tool", json!("read"), "PATH"),
        ("~/data/set", json!(null), "private home"),
        ("~/data/set --profile wide", json!("read"), "wide"),
        ("a.pem", json!("write"), "workspace"),
        ("a.pem --profile wide", json!(null), "hidden"),
        (".env", json!("write"), "stand-in"),
        ("~/.anima/vault", json!(null), "nothing grants"),
    ] {
        let answer = why(&owner, target);
        assert_eq!(answer["access"], access, "{target}");
        assert_has(answer["rule"].as_str().unwrap(), rule);
    }
    let read = || owner.shell("anima run --profile wide -- cat a.pem").ok();
    assert_eq!(read(), "");
    owner.shell(why(&owner, "a.pem --profile wide")["fix"].as_str().unwrap()).ok();
    assert_eq!(read(), "content");
}

#[test]
fn allow_denied_asks_the_owner_and_grants_nothing_unasked() {
    let owner = Owner::new();
    owner.write(owner.home.join("notes.txt"), "notes");
    owner.jailed("cat ~/notes.txt").fails(1);
    assert_has(owner.anima_with_input(&["allow", "--denied"], "y\n").ok(), "notes.txt");
    answer_the_offer(&owner, "n");
    owner.jailed("cat ~/notes.txt").fails(1);
    answer_the_offer(&owner, "y");
    assert_eq!(owner.jailed("cat ~/notes.txt").ok(), "notes");
}

/// A yes is typed before the question shows, and must not count.
fn answer_the_offer(owner: &Owner, answer: &str) -> String {
    let mut allow = Running::on_a_terminal(owner, "sh -c 'read start; exec anima allow --denied'");
    allow.press("\ny\n");
    let asked = allow.reply("[y/N] ", answer);
    assert_eq!(allow.status(), Some(0));
    asked
}

#[test]
fn a_program_that_is_a_link_out_of_its_path_folder_names_what_to_allow() {
    let mut owner = Owner::new();
    owner.write(owner.home.join("apps/tool/bin/tool"), "#!/bin/sh\necho ran");
    owner.shell("chmod +x ~/apps/tool/bin/tool; mkdir ~/bin; ln -s ../apps/tool/bin/tool ~/bin").ok();
    owner.prepend_path(owner.home.join("bin"));
    let fix = format!("anima allow {}", owner.home.join("apps/tool").display());
    assert_has(owner.anima(&["run", "--", "tool"]).fails(127), &format!("`{fix}`"));
    assert_has(owner.jailed("true && tool").fails(127), &format!("`{fix}`"));
    assert_eq!(owner.shell(&format!("{fix} >&2; anima run -- tool")).ok(), "ran");
}

#[test]
fn why_says_what_decides_for_a_host() {
    let owner = Owner::new();
    let profiles = "profiles:
      default:
        secrets: {ask: [guarded], deny: [banned]}
        network:
          host_ports: [5432]
          allow:
            - '*.example.test'
            - {host: api.example.test, methods: [GET], paths: ['/repos/*'], connect: '192.0.2.7:8443'}
      asking: {network: {otherwise: ask}}
      attaching: {secrets: {attach: [token]}}";
    owner.write(owner.habitat.join("profiles.yaml"), profiles);
    for title in ["token", "guarded", "banned"] {
        owner.anima_with_input(&["vault", "add", title, "--host", "forge.test"], "a-long-value").ok();
    }
    for (target, verdict, detail) in [
        ("www.example.test", "is allowed", "in the profile default, as *.example.test"),
        ("https://ada:pass@WWW.example.test/a?b", "is allowed", "www.example.test is"),
        ("api.example.test", "is allowed", "only: GET on /repos/*\ndials: 192.0.2.7:8443"),
        ("http://www.example.test", "is not allowed", "only with 443\nfix: anima allow www.example.test:80"),
        (
            "forge.test",
            "is not allowed",
            "\"token\"\nopen to a call that uses the vault item \"guarded\", with",
        ),
        ("forge.test --profile asking", "needs your approval", "`network.otherwise`"),
        ("forge.test --profile attaching", "is allowed", "attaches"),
        ("localhost:5432", "is allowed", "`network.host_ports`"),
        ("127.0.0.1:6379", "is not allowed", "--host-port 6379"),
    ] {
        let answer = owner.shell(&format!("set -f; anima why {target}")).ok();
        assert_has(&answer, verdict);
        assert_has(&answer, detail);
        assert_lacks(&answer, "banned");
    }
    assert_has(owner.anima(&["allow", "api.example.test"]).fails(0), "any request now passes");
    assert_eq!(why(&owner, "api.example.test")["fix"], json!(null));
}

#[test]
fn the_reduced_jail_has_no_network_whatever_is_granted() {
    let owner = Owner::new();
    owner.serve_without_user_namespaces();
    assert_has(owner.anima(&["allow", "example.test"]).fails(0), "no effect");
    let answer = why(&owner, "example.test");
    assert_eq!((&answer["allowed"], &answer["fix"]), (&json!(false), &json!("see `anima doctor`")));
}

#[test]
fn a_host_is_granted_in_one_spelling_and_never_mistaken_for_a_file() {
    let owner = Owner::new();
    let granted = || owner.anima(&["allow", "--list", "--json"]).json();
    owner.shell("mkdir ~/private; ln -s ~/private example.test; ln -s ~/private intranet").ok();
    for (word, fix) in [
        ("example.test", "./example.test for the file, or example.test:443"),
        ("intranet", "./intranet for the file"),
        ("missing", "missing:443"),
        ("localhost:8080", "--host-port"),
        ("https://a.test/path", "without a path"),
        ("a.test:0", "port"),
    ] {
        assert_has(owner.anima(&["allow", word]).fails(1), fix);
    }
    assert_has(owner.anima(&["allow", "--write", "new.txt"]).fails(1), "no file new.txt");
    assert_has(owner.anima(&["why", "example.test"]).fails(0), "example.test:443");
    assert_eq!(granted(), json!([]));

    for word in ["example.test:443", "https://EXAMPLE.test/", "*.b.test", "http://a.test"] {
        owner.anima(&["allow", word]).ok();
    }
    assert_eq!(
        granted(),
        json!([{ "host": "*.b.test" }, { "host": "a.test:80" }, { "host": "example.test" }])
    );
    assert_eq!(why(&owner, "x.b.test")["allowed"], true);
    assert_has(owner.anima(&["allow", "--remove", "a.test"]).fails(1), "not granted");
    owner.anima(&["allow", "--remove", "*.b.test"]).ok();
    assert_eq!(why(&owner, "x.b.test")["allowed"], false);
}

#[test]
fn allow_denied_offers_a_host() {
    let owner = Owner::new();
    // The name is refused inside the jail, so this asks no server.
    owner.jailed("curl -sS https://api.example.test/").fails(6);
    for (answer, granted) in [("n", json!([])), ("y", json!([{ "host": "api.example.test" }]))] {
        assert_has(answer_the_offer(&owner, answer), "connect to api.example.test from now on?");
        assert_eq!(owner.anima(&["allow", "--list", "--json"]).json(), granted);
    }
}

#[test]
fn looking_up_the_machines_own_name_is_no_denial() {
    let owner = Owner::new();
    let ran = owner.jailed("getent hosts $(uname -n)");
    assert_eq!(ran.stderr, "");
    assert_has(ran.ok(), "127.0.0.1");
    assert_has(owner.jailed("getent hosts other.test").fails(2), "anima allow other.test");
}

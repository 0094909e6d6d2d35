use std::collections::BTreeSet;
use std::env::VarError;

use super::*;

fn read(text: &str) -> Result<Config, String> {
    parse(text.as_bytes(), &|name| match name {
        "PORT" => Ok("8080".into()),
        "APP" => Ok("App.Example.test".into()),
        "SECRET" => Ok("hunter2/env(\"PORT\")".into()),
        _ => Err(VarError::NotPresent),
    })
}

#[test]
fn a_missing_or_empty_file_gives_the_defaults_and_an_unreadable_one_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::open(&folder.path().join("home")).unwrap();
    for config in
        [load(&home).unwrap(), read("\u{feff}# nothing\r\n").unwrap(), read("http:\nvault:\n").unwrap()]
    {
        assert_eq!(
            (config.host, config.port, config.require_full_jail),
            ([127, 0, 0, 1].into(), 2658, false)
        );
    }
    std::fs::write(home.config(), "http: {port: 1}").unwrap();
    assert_eq!(load(&home).unwrap().port, 1);
    std::fs::remove_file(home.config()).unwrap();
    std::fs::create_dir(home.config()).unwrap();
    assert!(load(&home).err().unwrap().to_string().starts_with("cannot read"));
}

#[test]
fn values_are_expanded_and_normalised_however_the_file_is_saved() {
    let text = r#"http:
  host: "::1"
  port: env("PORT")
  allowed_hosts: [env("APP"), "Box:env('PORT')", "0::1", "[::1]:80"]
  cors_origins:
    - HTTPS://env("APP"):443/
    - http://localhost:443
    - chrome-extension://abc
  tls: {enabled: false}
jail:
  require: full
"#;
    for text in [text.to_owned(), text.replace('\n', "\r\n"), format!("\u{feff}{text}")] {
        let config = read(&text).unwrap();
        assert_eq!(
            (config.host, config.port, config.require_full_jail),
            ("::1".parse().unwrap(), 8080, true)
        );
        assert_eq!(config.http.allowed_hosts, ["app.example.test", "box:8080", "[::1]", "[::1]:80"]);
        assert_eq!(
            config.http.cors_origins,
            ["https://app.example.test", "http://localhost:443", "chrome-extension://abc"]
        );
    }
}

#[test]
fn a_wrong_line_is_named_with_the_expected_form_and_its_twin_passes() {
    for (section, wrong, hint, right) in [
        ("http", "prot: 1", "port", "port: 1"),
        ("http", "port: 65536", "0 to 65535", "port: '65535'"),
        ("http", "port:", "0 to 65535", "port: 0"),
        ("http", "port: env(\"GONE\")", "GONE is not set", "port: env(\"PORT\")"),
        ("http", "port: env(PORT)", "in quotes", "port: env( 'PORT' )"),
        ("http", "port: env(\"SECRET\")", "0 to 65535", "port: 80"),
        ("http", "host: vault(\"12\", \"password\")", "before the vault", "host: 0.0.0.0"),
        ("http", "host: hunter2", "IP address", "host: localhost"),
        ("http", "allowed_hosts: a.test", "a list", "allowed_hosts: [a.test]"),
        ("http", "allowed_hosts: ['*.a.test']", "wildcard", "allowed_hosts: [vault.a.test]"),
        ("http", "allowed_hosts: ['http://a.test']", "HOST:PORT", "allowed_hosts: ['a.test:80']"),
        ("http", "cors_origins: ['*']", "wildcard", "cors_origins: []"),
        ("http", "cors_origins: ['http://a.test/b']", "path", "cors_origins: ['http://a.test']"),
        ("http", "cors_origins: ['http://a:hunter2@b']", "SCHEME://", "cors_origins: ['http://[::1]:3']"),
        ("http", "tls: {enabled: maybe}", "true or false", "tls: {enabled: no}"),
        ("http", "tls: {mode: local}", "enabled: true", "tls: {}"),
        ("http", "proxy_port: 9", "allowed_hosts", "{proxy_port: 9, allowed_hosts: [a.test]}"),
        ("jail", "require: reduced", "`full` or `any`", "require: any"),
    ] {
        let problem = read(&format!("{section}:\n  {wrong}\n")).err().unwrap();
        assert!(problem.starts_with("config.yaml:2: ") && problem.contains(hint), "{wrong}: {problem}");
        assert!(!problem.contains("hunter2"), "{problem}");
        assert!(read(&format!("{section}:\n  {right}\n")).is_ok(), "{right}");
    }
}

#[test]
fn a_wrong_tls_setting_is_named_and_its_twin_passes() {
    let acme = |keys: &str| format!("acme: {{domains: [a.test], {keys}}}");
    let plain = |keys: &str| keys.to_owned();
    for (wrong, hint, right) in [
        (plain("mode: auto"), "`local`, `manual` or `acme`", plain("mode: mkcert")),
        (plain("cert: /a"), "both `cert` and `key`", plain("cert: /a, key: /b")),
        (plain("cert: a, key: /b"), "starting with /", plain("cert: ~/a, key: /b, mode: local")),
        (plain("mode: acme"), "acme.domains", acme("")),
        (acme("") + ", key: /a", "choose `mode", acme("") + ", key: /a, mode: acme"),
        (plain("acme: {domains: ['*.a.test']}"), "wildcard", plain("acme: {domains: [B.a.test]}")),
        (plain("acme: {domains: [192.0.2.1]}"), "domain name", plain("acme: {domains: [1.test]}")),
        (acme("email: hunter2"), "e-mail", acme("email: a@b.test")),
        (acme("directory: 'http://b.test'"), "https://", acme("directory: 'https://[::1]:8/Dir'")),
        (acme("directory: 'https://a:hunter2@b'"), "https://", acme("directory: 'https://b'")),
        (acme("directory: 'https://b', staging: true"), "choose", acme("staging: true")),
    ] {
        let read = |keys| read(&format!("http:\n  tls: {{enabled: true, {keys}}}\n"));
        let problem = read(&wrong).err().unwrap();
        assert!(problem.starts_with("config.yaml:2: ") && problem.contains(hint), "{wrong}: {problem}");
        assert!(!problem.contains("hunter2") && read(&right).is_ok(), "{right}");
    }
}

#[test]
fn with_tls_only_its_own_ports_leave_loopback() {
    let bound_addresses = |http: &str| {
        let listen = read(&format!("http: {{{http}}}"))
            .unwrap()
            .listen(None, None)
            .map_err(|error| error.to_string())?;
        Ok::<_, String>(
            listen.addresses().iter().map(|(_, address)| address.to_string()).collect::<Vec<_>>().join(" "),
        )
    };
    let acme = "tls: {enabled: true, acme: {domains: [a.test]}}";
    for (http, expected) in [
        (format!("host: '::', {acme}"), "127.0.0.1:2658 [::]:2659 [::]:80"),
        ("host: '::1', tls: {enabled: true}".into(), "[::1]:2658 [::1]:2659"),
        (
            "host: 0.0.0.0, allow_unencrypted: true, proxy_port: 9, allowed_hosts: [a]".into(),
            "0.0.0.0:2658 127.0.0.1:9",
        ),
    ] {
        assert_eq!(bound_addresses(&http).unwrap(), expected);
    }
    assert!(
        bound_addresses("host: 192.0.2.1, tls: {enabled: false}")
            .unwrap_err()
            .contains("not a loopback address")
    );
    assert!(bound_addresses(&format!("port: 80, {acme}")).unwrap_err().contains("share the port 80"));
}

/// The parser lists a section's keys when it refuses an unknown one. The example must have exactly those.
fn assert_has_every_key(example: &serde_json::Value, path: &[&str]) {
    let Some(section) = example.as_object() else { return };
    let with_unknown_key =
        path.iter().rev().fold("{stray: 1}".to_owned(), |inner, key| format!("{{{key}: {inner}}}"));
    let refusal = read(&with_unknown_key).err().unwrap();
    let known: BTreeSet<_> = refusal.split_once("expected one of: ").unwrap().1.split(", ").collect();
    assert_eq!(section.keys().map(String::as_str).collect::<BTreeSet<_>>(), known, "{path:?}");
    section.iter().for_each(|(key, value)| assert_has_every_key(value, &[path, &[key]].concat()));
}

#[test]
fn the_example_gives_the_defaults_and_has_every_setting() {
    let example = include_str!("../../../../config.example.yaml");
    let facts = |config: Config| {
        let Config { http, require_full_jail, unlock, keep_payloads, .. } = &config;
        format!("{:?}", (config.listen(None, None).unwrap(), http, require_full_jail, unlock, keep_payloads))
    };
    assert_eq!(facts(read(example).unwrap()), facts(read("").unwrap()));

    let lines = example.lines().filter(|line| !line.trim_start().starts_with("# "));
    let whole: String = lines.map(|line| line.replacen('#', "", 1) + "\n").collect();
    assert_has_every_key(&yaml::parse("the example", whole.as_bytes()).unwrap().into_json(), &[]);
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".anima")).unwrap();
    std::fs::write(home.path().join(".anima/roots.pem"), CERTIFICATE).unwrap();
    let environment =
        |name: &str| Ok(if name == "HOME" { home.path().display().to_string() } else { "x".into() });
    for mode in ["local", "manual", "acme"] {
        let text =
            whole.replace("enabled: false", "enabled: true").replace("mode: local", &format!("mode: {mode}"));
        let config = parse(text.as_bytes(), &environment).unwrap();
        assert!(config.tls.is_some() && config.warnings.is_empty());
    }
}

#[test]
fn a_database_password_in_the_file_and_a_network_without_tls_get_a_warning() {
    for (url, warned_of) in [
        ("postgres://a:hunter2@localhost/c", Some("password")),
        ("postgres://localhost:env('PORT')/c?password=hunter2", Some("password")),
        ("postgres://a:hunter2env('PORT')@localhost/c", Some("password")),
        ("postgres://a:env('SECRET')@localhost/c", None),
        ("postgres://a@localhost:5/c?password=env('SECRET')", None),
        ("postgres://a@env('APP')/c?sslmode=disable", Some("without TLS")),
        ("postgres://a@env('APP')/c", None),
    ] {
        let warnings = read(&format!("database:\n  url: {url}")).unwrap().warnings;
        assert_eq!(warnings.len(), warned_of.iter().len(), "{url}");
        assert!(
            warnings.iter().zip(warned_of).all(|(warning, word)| warning.problem.contains(word)),
            "{url}"
        );
    }
    let problem = read("database:\n  url: postgres://a:hunter2@b/c?sslrootcert=/nowhere").err().unwrap();
    assert!(
        problem.starts_with("config.yaml:2: ") && problem.contains("sslrootcert: cannot read"),
        "{problem}"
    );
}

/// Its key was thrown away.
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----
MIIBGzCBwQIUGb2v48jw/aeTBJLxqwQLi6neskowCgYIKoZIzj0EAwIwDzENMAsG
A1UEAwwEdGVzdDAgFw0yNjEyMjYwNzU0MzBaGA8yMTI2MTIwMjA3NTQzMFowDzEN
MAsGA1UEAwwEdGVzdDBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABJt2XuccYXd2
17AZ/mlwFGnHsO1FudrrjG9VXWNdiLNRx3k4R2SNXbIU1VW/CSA6kFnzVaGV0pK5
UtfNgGHgAXowCgYIKoZIzj0EAwIDSQAwRgIhAI8expN0J7XS6ZBJF9U1RnUxSK3C
rbF/Lvxxjp4N/Kw7AiEAi1vvf/zD9mPmat/vZRzwt4MUMj65SQOs3bUOcgUeL/M=
-----END CERTIFICATE-----
";

#[test]
fn a_ca_file_gives_its_certificates_alone_or_an_error_with_the_line() {
    let home = tempfile::tempdir().unwrap();
    let read = |path: &str| {
        let environment = |name: &str| match name {
            "HOME" => Ok(home.path().display().to_string()),
            _ => Err(VarError::NotPresent),
        };
        parse(format!("network:\n  ca_file: {path}\n").as_bytes(), &environment)
            .map(|config| config.more_roots)
    };
    let key = "-----BEGIN PRIVATE KEY-----\naHVudGVyMg==\n-----END PRIVATE KEY-----\n";
    for (name, content) in [
        ("plain.pem", CERTIFICATE.to_owned()),
        ("saved on windows.pem", format!("\u{feff}{}", CERTIFICATE.replace('\n', "\r\n"))),
        ("with-key.pem", format!("Our authority\n{key}{CERTIFICATE}")),
        ("two.pem", CERTIFICATE.repeat(2)),
        ("key.pem", key.to_owned()),
        ("cut.pem", CERTIFICATE[..200].to_owned()),
        ("empty.pem", String::new()),
    ] {
        std::fs::write(home.path().join(name), content).unwrap();
    }
    let absolute = home.path().join("plain.pem").display().to_string();
    for path in
        [&absolute, "~/plain.pem", "env(\"HOME\")/plain.pem", "~/saved on windows.pem", "~/with-key.pem"]
    {
        assert_eq!(read(path).unwrap().replace('\r', ""), CERTIFICATE, "{path}");
    }
    assert_eq!(read("~/two.pem").unwrap().matches("BEGIN CERTIFICATE").count(), 2);
    for (path, hint) in [
        ("plain.pem", "starting with /"),
        ("[~/plain.pem]", "PEM file"),
        ("env(\"GONE\")", "GONE is not set"),
        ("~/missing.pem", "cannot read"),
        ("~/key.pem", "PEM"),
        ("~/cut.pem", "PEM"),
        ("~/empty.pem", "PEM"),
    ] {
        let problem = read(path).unwrap_err();
        assert!(problem.starts_with("config.yaml:2: ") && problem.contains(hint), "{path}: {problem}");
    }
}

use std::path::Path;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::Format::{self, *};
use super::{Cleaned, Reading};
use crate::settings::without_secrets;

const SECRET: &str = "hunter2";

fn cleaned(format: Format, text: &str) -> Result<Cleaned, &'static str> {
    let (path, owner_home) = (Path::new("/home/ada/settings"), Path::new("/home/ada"));
    format.clean(
        text.as_bytes(),
        &Reading { path, owner_home, emptied: &["_authToken"], has_other_home: false, agent: None },
    )
}

fn served(format: Format, text: &str) -> String {
    String::from_utf8(cleaned(format, text).unwrap().bytes).unwrap()
}

#[test]
fn ordinary_values_stay_as_they_are() {
    for (name, value) in [
        (
            "lg",
            "log --graph --pretty=format:'%Cred%h%Creset -%C(yellow)%d%Creset %s %Cgreen(%cr)' --abbrev-commit",
        ),
        ("publish", "!git push -u origin HEAD:main"),
        ("largest", "!git ls-tree -lr HEAD | sort --numeric-sort --key=4"),
        ("process", "git-lfs filter-process"),
        ("sshcommand", "ssh -i ~/.ssh/id_ed25519 -o StrictHostKeyChecking=accept-new"),
        ("rustflags", "-C link-arg=-fuse-ld=/usr/bin/mold -C target-cpu=x86-64-v3"),
        ("target", "aarch64-unknown-linux-gnu"),
        ("index-url", "https://acme-123456789012.d.codeartifact.eu-west-1.amazonaws.com/pypi/main/simple/"),
        ("registry", "https://pkgs.dev.azure.com/acme/_packaging/Feed2024/npm/registry/"),
        ("insteadof", "ssh://git@forge.test:2222/"),
        (
            "org.gradle.jvmargs",
            "-Xmx4096m -XX:MaxMetaspaceSize=512m -XX:+HeapDumpOnOutOfMemoryError -Dfile.encoding=UTF-8",
        ),
        ("listener", "org.acme.build.RetryOnOutOfMemoryError"),
        ("tool", "npm:prettier@3.1 git@forge.test:acme/app.git"),
        ("always-auth", "true"),
        ("client-key", "/home/ada/certs/client.key"),
        ("password", "${env.REPOSITORY_PASSWORD}"),
        ("java", "temurin-21.0.2+13.0.LTS"),
    ] {
        assert_eq!(without_secrets(name, value), value);
    }
}

#[test]
fn a_credential_is_told_by_its_name_its_place_or_its_look() {
    for (name, value, expected) in [
        ("smtppass", "hunter2", "*"),
        ("url", "https://me:hunter2@a.test/x", "https://a.test/x"),
        ("url", "https://k7Qw9ZpX2mVb8LcR@a.test/x", "https://a.test/x"),
        ("url", "https://me:p@ss/w0rd@a.test/x", "https://a.test/x"),
        ("url", "https://a.test/k7Qw9ZpX2mVb8LcR/simple", "https://a.test/*/simple"),
        ("url", "https://a.test/?token=hunter2", "https://a.test/?token=*"),
        ("command", "tool --api-key hunter2 -v", "tool --api-key * -v"),
        ("command", "curl -H 'Authorization: Bearer hunter2'", "curl -H 'Authorization: Bearer *'"),
        ("options", "-Dsonar.password=hunter2 -q", "-Dsonar.password=* -q"),
        ("command", "tool --via=me:hunter2@proxy:80", "tool --via=proxy:80"),
        ("acme", "ghp_k7Qw9ZpX2mVb8LcR4tYnB3dF6gH1jK5sA0eU", "*"),
    ] {
        assert_eq!(without_secrets(name, value).replace("anima-stand-in", "*"), expected, "{value}");
    }
}

#[test]
fn a_login_is_emptied_and_a_reference_to_a_variable_stays() {
    assert_eq!(
        served(Ini, "//a.test/:_authToken=hunter2\nfund = false"),
        "//a.test/:_authToken=\nfund = false\n"
    );
    let reference = "//a.test/:_authToken=${NPM_TOKEN}\n";
    assert_eq!(served(Ini, reference), reference);
    assert!(!cleaned(Ini, reference).unwrap().has_secrets);
    assert!(cleaned(Ini, "# _authToken=k7Qw9ZpX2mVb8LcR4tYn").unwrap().has_secrets);
}

#[test]
fn git_keeps_the_order_and_the_meaning_of_its_settings() {
    let text =
        "[core]\n bare\n[alias]\n a = \"!echo \\\"x\\\" # y\"\n[include]\n path = more\n[core]\n editor = vi";
    let expected = "[core]\n\tbare\n[alias]\n\ta = \"!echo \\\"x\\\" # y\"\n[include]\n\tpath = more\n[core]\n\teditor = vi\n";
    assert_eq!(served(Git, text), expected);
    assert_eq!(cleaned(Git, text).unwrap().references[0].1, Path::new("/home/ada/more"));
}

#[test]
fn no_neighbouring_lines_make_a_password_show_or_the_reader_panic() {
    let pieces = [
        "[a]", "b", "=", ": ", " ", "\t", "\n", "\r\n", "é", "://", "@", "/", "'x'", "#", "${", "}", "--key",
        ",",
    ];
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..3000 {
        let mut noise = || {
            String::from_iter((0..random.random_range(0..12)).map(|_| *pieces.choose(&mut random).unwrap()))
        };
        for (format, line) in [
            (Git, "[a]\npassword = hunter2"),
            (Ini, "password=hunter2"),
            (Ini, "password: hunter2\nhunter2"),
            (Properties, "password hunter2"),
            (Words, "password \"hunter2\""),
            (Yaml, "password:\n  hunter2"),
            (Yaml, "password: >-\n  hunter2"),
            (Yaml, "password:\u{a0}hunter2\ntoken:hunter2"),
            (Toml, "password = 'hunter2'"),
            (Ssh, "SetEnv PASSWORD=hunter2"),
        ] {
            let text = format!("{}\n{line}\n{}", noise(), noise());
            let bytes = cleaned(format, &text).map(|cleaned| cleaned.bytes).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains(SECRET), "{format:?} {text:?}");
        }
    }
}

//! Stand-ins. In the examples, `<>` marks a secret.

use crate::secrets::catalogue::SecretKind::{self, GitConfig, Settings, Variables};
use crate::secrets::redact::{Redacted, STAND_IN};

const RANDOM: &str = "zq8Xk2Lm9Vb4Tn7Wc1Rd5Yf3";

#[track_caller]
fn assert_secrets(kind: SecretKind, examples: &[&str]) {
    for example in examples {
        let example = example.replace("RANDOM", RANDOM);
        let real = example.replace(['<', '>'], "");
        let redacted = Redacted::of(&real, kind, |_| false);
        let mut served = redacted.text.as_str();
        for (place, part) in example.split(['<', '>']).enumerate() {
            let length = match place % 2 {
                0 => served.starts_with(part).then_some(part.len()),
                _ => served.starts_with(STAND_IN).then(|| {
                    served.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).unwrap_or(served.len())
                }),
            };
            served =
                &served[length.unwrap_or_else(|| panic!("{example:?} is served as {:?}", redacted.text))..];
        }
        let restored = redacted.restore(&redacted.text);
        assert_eq!((served, restored.text.as_str(), restored.is_clean), ("", real.as_str(), true));
    }
}

#[test]
fn a_variable_is_secret_unless_it_is_clearly_a_setting() {
    assert_secrets(
        Variables,
        &[
            "PORT=3000\r\nUSE_AUTH=True\nMAX_ITEMS=50\nEMPTY=\n\n# a comment\nALLOWED_HOSTS=localhost,127.0.0.1",
            "VITE_GREETING='Hello there'\nVITE_API_KEY=<abc>\nAPI_URL=http://localhost:3000/v1",
            "\u{feff}export STRIPE_KEY=\"<sk_test_x>\" # live: <RANDOM>\r\nSOMETHING = <hunter2>\nPIN=<1234>",
            "# OLD_KEY=<abc>\nPASSWORD=<pa$word>\nQUOTED=\"<a\\\"b>\"\nODD=<'a'b>\nOPEN=<\"abc>",
            "DATABASE_URL=postgres://app:<app>@db.abcdefghijklmnop.example.test:5433/app?sslmode=require",
            "HOOK=https://hooks.example.test/<services/RANDOM>\nDSN=https://<RANDOM>@errors.example.test/1",
            "KEY=\"<-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY----->\"\nPORT=1",
            "set -a\n<a stray line>\n<KEY: value>",
        ],
    );
    assert_secrets(
        SecretKind::Script,
        &[
            "use node\nexport PATH=$PWD/bin:$PATH\nexport TOKEN=$(pass show token)\nexport A=<${A:-fallback}>\nrun --password=<abc>",
        ],
    );
}

#[test]
fn settings_keep_all_but_what_is_recognised() {
    assert_secrets(
        Settings,
        &[
            "registry=https://registry.example.test/\n//registry.example.test/:_authToken=<abc>\nalways-auth=true\n_auth=${AUTH}",
            r#"{"mcpServers":{"a":{"command":"npx","args":["-y","@scope/server","--key","<RANDOM>"],"env":{"API_KEY":"<abc>"}}}}"#,
            r#"{"url": "https://me:<abc>@example.test/", "headers": {"Authorization": "Bearer <abc>"}, "sortKeys": true}"#,
        ],
    );
    assert_secrets(
        GitConfig,
        &[
            "[remote \"origin\"]\n\turl = https://dev:<abc>@forge.example.test/app.git\n[http]\n\textraheader = AUTHORIZATION: basic <abc>",
            "[branch \"RANDOM\"]\n\tremote = origin\n[user]\n\tsigningkey = RANDOM\n[remote \"a\"]\n\turl = git@example.test:a/b.git",
        ],
    );
}

#[test]
fn a_secret_goes_back_only_on_its_unchanged_line() {
    let redacted = Redacted::of("PORT=1\nURL=https://a:abc@one.test/\nKEY=def\n", Variables, |_| false);
    let edited = redacted.restore(&format!("NEW=2\n{}", redacted.text.replace("PORT=1\n", "")));
    assert_eq!(
        (edited.text.as_str(), edited.is_clean),
        ("NEW=2\nURL=https://a:abc@one.test/\nKEY=def\n", true)
    );
    let key = format!("KEY={STAND_IN}for-KEY\n");
    for edited in [
        redacted.text.replace("one.test", "two.test"),
        redacted.text.replace(&key, ""),
        redacted.text.clone() + &key,
    ] {
        assert!(!redacted.restore(&edited).is_clean, "{edited}");
    }
}

#[test]
fn any_text_is_redacted_without_a_panic_and_restored_whole() {
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    let parts = [
        "KEY",
        "=",
        "\"",
        "'",
        "\n",
        "\r\n",
        " ",
        "#",
        "://",
        ":",
        "@",
        "é",
        "\\",
        RANDOM,
        "password",
        "Bearer ",
        "Authorization",
        "/",
        "$",
        "İ",
    ];
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    for _ in 0..5000 {
        let text =
            String::from_iter((0..random.random_range(0..20)).map(|_| *parts.choose(&mut random).unwrap()));
        for kind in [Variables, Settings, GitConfig] {
            let redacted = Redacted::of(&text, kind, |_| false);
            assert_eq!(redacted.restore(&redacted.text).text, text);
        }
    }
}

//! A workspace whose `.env` file was imported and used.

use habitat_tests::{Owner, Ran, assert_has};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

const SETTINGS: &str = "NODE_ENV=development
PORT=3000
HOST=localhost
LOG_LEVEL=verbose
APP_NAME=storefront
APP_URL=http://localhost:3000
TZ=Europe/Berlin
DB_HOST=127.0.0.1
DB_NAME=storefront_development
DB_USER=postgres
REDIS_URL=redis://localhost:6379/0
AWS_REGION=eu-west-1
MAIL_FROM=noreply@example.test
FEATURE_CHECKOUT=enabled
";
/// Other text may hold these by chance.
const WEAK: &str = "DB_PASSWORD=postgres
ADMIN_PIN=4821
SESSION_SECRET=changeme
TEST_DATABASE_URL=postgres://postgres:postgres@localhost:5432/storefront_test
";
const URL_PASSWORD: &str = "Zq8vTn3xKd7RwYb2";
const STRONG: &str = "DATABASE_URL=postgres://shop:Zq8vTn3xKd7RwYb2@db.example.test:5432/shop
API_KEY=pk9Lw2Qx7Vb4Nc8Rt1Ym6Hs3
";

fn variables(file: &str) -> impl Iterator<Item = (&str, &str)> {
    file.lines().map(|line| line.split_once('=').unwrap())
}

fn with_all(owner: &Owner, script: &str) -> Ran {
    let secrets =
        [SETTINGS, WEAK, STRONG].into_iter().flat_map(variables).flat_map(|(name, _)| ["--secret", name]);
    owner.anima(&Vec::from_iter(["run"].into_iter().chain(secrets).chain(["--", "bash", "-c", script])))
}

fn imported_and_used() -> Owner {
    let owner = Owner::new();
    owner.write(".env", [SETTINGS, WEAK, STRONG].concat());
    // Otherwise the databases would be brokered, and no command would have their passwords.
    owner.anima(&["vault", "import", ".env", "--inject"]).ok();
    with_all(&owner, "true").ok();
    owner
}

#[test]
fn an_import_says_which_are_settings_and_which_are_secrets() {
    let owner = Owner::new();
    owner.write(".env", [SETTINGS, WEAK, STRONG].concat());
    let report = owner.anima(&["vault", "import", ".env"]).ok();
    for (file, kind) in [(SETTINGS, "plain setting"), (WEAK, "secret"), (STRONG, "secret")] {
        for (name, _) in variables(file) {
            assert_has(report.lines().find(|line| line.contains(&format!(" {name} "))).unwrap(), kind);
            assert_eq!(owner.anima(&["vault", "show", name, "--json"]).json()["plain"], file == SETTINGS);
        }
    }
    assert_eq!(
        with_all(&owner, "echo $NODE_ENV on $APP_URL with $API_KEY").ok(),
        "development on http://localhost:3000 with ***"
    );
}

#[test]
fn text_with_no_secret_in_it_passes_byte_for_byte() {
    let (owner, mut random) = (imported_and_used(), StdRng::seed_from_u64(20));
    let lines = [SETTINGS, WEAK].concat();
    assert_eq!(lines.lines().count() + STRONG.lines().count(), 20);
    // These prefixes of real secrets make the masker buffer text, and then release it.
    let near_misses = ["Zq8vTn3x", "pk9Lw2Qx7Vb4", "postgres://shop:", "@db.example.test:5432/shop", "***"];
    let prose =
        ["password", "const", "image", "größe", "日本語", "--token", "cG9zdGdyZXM=", "6c6f63616c686f7374"];
    let words = Vec::from_iter(
        variables(&lines).flat_map(<[_; 2]>::from).chain(lines.lines()).chain(near_misses).chain(prose),
    );
    let gaps = [" ", "\n", "\r\n", "=", ": ", "\"", "@", "/", ":", "\t", "\0"];
    for round in 0..24 {
        let mut text = String::new();
        for _ in 0..random.random_range(1..1 << (round % 12 + 4)) {
            text.extend([words.choose(&mut random), gaps.choose(&mut random)].map(|part| *part.unwrap()));
        }
        let ran = owner.anima_with_input(&["run", "--", "cat"], text.clone());
        assert!(ran.stdout == text, "round {round}");
        assert_eq!(ran.fails(0), "");
    }
    owner.write("config.yml", &lines);
    owner.shell("anima run -- cat config.yml > copy.yml; cmp config.yml copy.yml").ok();
    owner.shell("anima run -- tar c config.yml > ~/a.tar; tar c config.yml | cmp - ~/a.tar").ok();

    owner.write("leak", STRONG);
    assert_eq!(owner.jailed("cat leak").ok(), "DATABASE_URL=***\nAPI_KEY=***");
}

#[test]
fn the_password_in_a_url_is_masked_by_itself() {
    let owner = imported_and_used();
    let script = "password=${DATABASE_URL#*shop:}; echo \"it is ${password%@*} here\" | tee saved";
    assert_eq!(with_all(&owner, script).ok(), "it is *** here");
    assert_has(owner.read("saved"), URL_PASSWORD);
    assert_eq!(
        owner.jailed("cat saved; echo db.example.test shop").ok(),
        "it is *** here\ndb.example.test shop"
    );
}

#[test]
fn a_weak_value_is_masked_in_its_own_call_and_only_where_it_stands_as_a_secret() {
    let owner = imported_and_used();
    for (variable, value) in [("DB_PASSWORD", "postgres"), ("ADMIN_PIN", "4821")] {
        let secret = "{}\nmysql://root:{}@db/\npassword={}\n";
        let ordinary = "image: {}:16\nconnected to {} at last\n";
        let script = format!("printf '{secret}{ordinary}' | sed \"s/{{}}/${variable}/\" | tee saved");
        let own = owner.anima(&["run", "--secret", variable, "--", "bash", "-c", &script]);
        assert_eq!(own.stdout, secret.replace("{}", "***") + &ordinary.replace("{}", value));
        assert_eq!(owner.jailed("cat saved").stdout, owner.read("saved"));
    }
}

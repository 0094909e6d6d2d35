//! The rules for this repository's structure. Run them with `cargo test -p habitat-structure`.

use std::path::Path;
use std::sync::LazyLock;

use habitat_structure::crates::{Package, Workspace};
use habitat_structure::source::{Modules, parse_crate};
use habitat_structure::{cycles, sql};

/// Each crate, and the crates of this workspace that it may depend on. Dev-dependencies are not restricted.
#[rustfmt::skip]
const ALLOWED_EDGES: &[(&str, &[&str])] = &[
    (API,          &[]),
    (PROTOCOL,     &[API]),

    (SUPERVISOR,   &[API, PROTOCOL]),
    (POLICY,       &[API, PROTOCOL]),
    (STORE,        &[API, PROTOCOL]),
    (WARDEN,       &[API, PROTOCOL, POLICY, STORE, CRYPTO]),
    (FEATURES,     &[API, PROTOCOL, POLICY, STORE, WARDEN]),

    (CRYPTO,       &[API]),
    (VAULT_KEEPER, &[API, PROTOCOL, CRYPTO]),

    (MASK,         &[API]),
    (GUARD,        &[API, PROTOCOL]),
    (JAIL,         &[API, PROTOCOL, GUARD]),
    (BROKER,       &[API, PROTOCOL, MASK]),
    (WATCHER,      &[API, PROTOCOL, GUARD, JAIL]),
    (HELPERS,      &[API, PROTOCOL, MASK, JAIL]),
    (TOOL_RUNNER,  &[API, PROTOCOL, MASK, GUARD, JAIL, BROKER, HELPERS]),

    (GATEWAY,      &[API, PROTOCOL]),
    (IMPORTERS,    &[API, CRYPTO]),
    (CONSOLE_WASM, &[API, CRYPTO, IMPORTERS]),

    // The one binary contains every role.
    (CLI,          &[API, PROTOCOL, SUPERVISOR, POLICY, STORE, WARDEN, FEATURES, CRYPTO, VAULT_KEEPER,
                     TOOL_RUNNER, WATCHER, GATEWAY, IMPORTERS]),

    (TESTS,        &[API, PROTOCOL]),
    (FUZZ,         &[API, PROTOCOL, POLICY, MASK, GUARD, BROKER, TOOL_RUNNER, IMPORTERS]),
    (STRUCTURE,    &[]),
];

const API: &str = "habitat-api";
const BROKER: &str = "habitat-broker";
const CLI: &str = "anima";
const CONSOLE_WASM: &str = "habitat-wasm";
const CRYPTO: &str = "habitat-crypto";
const FEATURES: &str = "habitat-features";
const FUZZ: &str = "habitat-fuzz";
const GATEWAY: &str = "habitat-gateway";
const GUARD: &str = "habitat-guard";
const HELPERS: &str = "habitat-helpers";
const IMPORTERS: &str = "habitat-importers";
const JAIL: &str = "habitat-jail";
const MASK: &str = "habitat-mask";
const POLICY: &str = "habitat-policy";
const PROTOCOL: &str = "habitat-protocol";
const STORE: &str = "habitat-store";
const STRUCTURE: &str = "habitat-structure";
const SUPERVISOR: &str = "habitat-supervisor";
const TESTS: &str = "habitat-tests";
const TOOL_RUNNER: &str = "habitat-tool-runner";
const VAULT_KEEPER: &str = "habitat-vault-keeper";
const WARDEN: &str = "habitat-warden";
const WATCHER: &str = "habitat-watcher";

// Each entry covers every crate that has this word in its name.
const HTTP_CRATES: &[&str] = &[
    "actix",
    "axum",
    "curl",
    "h2",
    "h3",
    "http",
    "httparse",
    "hyper",
    "reqwest",
    "rmcp",
    "tungstenite",
    "ureq",
];
const TLS_CRATES: &[&str] = &["boring", "mbedtls", "openssl", "quinn", "rustls", "s2n", "tls", "webpki"];
const DATABASE_CRATES: &[&str] = &[
    "diesel",
    "duckdb",
    "libsql",
    "libsqlite3",
    "mongodb",
    "mysql",
    "postgres",
    "redb",
    "redis",
    "rocksdb",
    "rusqlite",
    "sled",
    "sqlite",
    "sqlite3",
    "sqlx",
];
const IO_CRATES: &[&str] = &["mio", "nix", "rustix", "tokio"];

static WORKSPACE: LazyLock<Workspace> =
    LazyLock::new(|| Workspace::load(Path::new(env!("CARGO_MANIFEST_DIR"))));

/// Every library and binary of the workspace, parsed once.
static SOURCES: LazyLock<Vec<(&Package, Modules)>> = LazyLock::new(|| {
    let roots = WORKSPACE.members().flat_map(|package| package.roots.iter().map(move |root| (package, root)));
    roots.map(|(package, root)| (package, parse_crate(root))).collect()
});

#[test]
fn crates_depend_only_on_what_the_table_allows() {
    assert_none(WORKSPACE.unlisted_edges(ALLOWED_EDGES));
}

#[test]
fn modules_form_no_cycle() {
    assert_none(SOURCES.iter().flat_map(|(_, modules)| cycles::find(modules)));
}

#[test]
fn only_the_store_contains_sql() {
    let checked = SOURCES.iter().filter(|(package, _)| !may_use_sql(package));
    assert_none(checked.flat_map(|(_, modules)| sql::find(modules)));
}

#[test]
fn only_the_store_depends_on_a_database_crate() {
    let checked = WORKSPACE.members().filter(|package| !may_use_sql(package));
    let uses = checked.flat_map(|package| WORKSPACE.direct_uses(package, DATABASE_CRATES));
    // The broker signs in to a command's database with it. It has the wire format, and neither connections nor SQL.
    assert_none(uses.filter(|edge| edge != "habitat-broker -> postgres-protocol"));
}

#[test]
fn the_vault_keeper_has_no_http_tls_or_database_crate() {
    let forbidden = [HTTP_CRATES, TLS_CRATES, DATABASE_CRATES].concat();
    assert_none(WORKSPACE.transitive_uses(member(VAULT_KEEPER), &forbidden));
}

/// It takes the types of a plan from `protocol`, which does I/O. Its `clippy.toml` bans files and clocks.
#[test]
fn the_policy_uses_no_io_crate_itself() {
    assert_none(WORKSPACE.direct_uses(member(POLICY), IO_CRATES));
}

#[test]
fn the_policy_has_no_http_tls_or_database_crate() {
    let forbidden = [HTTP_CRATES, TLS_CRATES, DATABASE_CRATES].concat();
    assert_none(WORKSPACE.transitive_uses(member(POLICY), &forbidden));
}

fn member(name: &str) -> &'static Package {
    WORKSPACE
        .members()
        .find(|package| package.name == name)
        .unwrap_or_else(|| panic!("there is no crate {name}"))
}

fn may_use_sql(package: &Package) -> bool {
    [STORE, TESTS, FUZZ, STRUCTURE].contains(&package.name.as_str())
}

#[track_caller]
fn assert_none(violations: impl IntoIterator<Item = String>) {
    let violations: Vec<_> = violations.into_iter().collect();
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}

//! Small crates that each check must refuse, beside similar ones that it must pass.

use std::fs;

use habitat_structure::crates::{Package, Workspace};
use habitat_structure::source::{Modules, parse_crate};
use habitat_structure::{cycles, sql};
use tempfile::TempDir;

fn write_files(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.as_ref()).unwrap();
    }
    folder
}

fn parse(source: &str) -> Modules {
    parse_crate(&write_files(&[("lib.rs", source)]).path().join("lib.rs"))
}

/// The first line of each report, such as `a -> b -> a`.
fn cycles_in(modules: &Modules) -> Vec<String> {
    cycles::find(modules).iter().map(|report| report.lines().next().unwrap().to_owned()).collect()
}

/// A crate in which `b` uses `a`. `root` and `a` are the rest of the root and of `a`.
fn with_b_using_a(root: &str, a: &str) -> Modules {
    parse(&format!(
        "{root} mod a {{ pub struct A; {a} }} mod b {{ use crate::a::A; pub struct B; pub fn run() {{}} }}"
    ))
}

#[test]
fn a_cycle_is_found_however_the_path_is_written() {
    for (root, a) in [
        ("", "use crate::b::B;"),
        ("", "use super::b::{self as other};"),
        ("", "use crate::b::*;"),
        ("", "fn f() { super::b::run() }"),
        ("", "fn f() { use crate::b::B; }"),
        ("", "fn f(_: Vec<crate::b::B>) {}"),
        ("", "fn f() { println!(\"{:?}\", (1, crate::b::run())) }"),
        ("", "fn f() { crate::b::defined_by_a_macro() }"),
        ("", "struct S(#[serde(with = \"crate::b\")] u8);"),
        ("", "mod inner { use super::super::b::B; }"),
        ("", "#[cfg(not(test))] use crate::b::B;"),
        ("", "#[cfg(any(test, unix))] use crate::b::B;"),
        ("", "use super::*; fn f() { b::run() }"),
        ("pub use b::B;", "use crate::B;"),
        ("pub use b::B as Renamed;", "fn f() { crate::Renamed::new() }"),
        ("pub use b::*;", "use crate::B;"),
        ("use b::B;", "use super::*; fn f(_: B) {}"),
    ] {
        assert_eq!(cycles_in(&with_b_using_a(root, a)), ["a -> b -> a"], "{root} {a}");
    }
}

#[test]
fn parents_tests_comments_and_other_crates_make_no_cycle() {
    for (root, a) in [
        ("", ""),
        ("struct Parent(a::A, b::B);", "use crate::Parent;"),
        ("", "use inner::Inner; mod inner { use super::A; pub struct Inner; }"),
        ("", "#[cfg(test)] mod tests { use crate::b::B; }"),
        ("", "#[cfg(all(test, unix))] use crate::b::B;"),
        ("", "impl A { #[cfg(test)] fn f(_: crate::b::B) {} }"),
        ("", "/// See [`crate::b::B`].\nfn f() {}"),
        ("", "use other::b::B;"),
        ("use b::B;", "use super::*; struct B; fn f(b: B) -> B { b }"),
        ("pub use a::*; pub use b::*;", "use super::*; fn f(_: Unknown) {}"),
        ("pub use b::*; pub use c::*; mod c { pub struct A; }", "fn f(_: crate::A) {}"),
    ] {
        assert_eq!(cycles_in(&with_b_using_a(root, a)), [""; 0], "{root} {a}");
    }
}

#[test]
fn a_long_cycle_among_nested_files_is_reported_with_its_places() {
    let folder = write_files(&[
        ("lib.rs", "mod top;"),
        ("top.rs", "mod a; mod b; #[path = \"elsewhere.rs\"] mod c;"),
        ("top/a.rs", "\nuse super::b::B;"),
        ("top/b/mod.rs", "mod deep;"),
        ("top/b/deep.rs", "use crate::top::c::C;"),
        ("elsewhere.rs", "use super::a::A;"),
    ]);
    let modules = parse_crate(&folder.path().join("lib.rs"));
    assert_eq!(cycles_in(&modules), ["top::a -> top::b -> top::c -> top::a"]);
    assert!(cycles::find(&modules)[0].contains("top/a.rs:2: super::b::B"));
}

#[test]
fn sql_is_found_in_literals_macros_and_included_files() {
    for expression in [
        r#""SELECT 1""#,
        r#""select id from items""#,
        r#""BEGIN IMMEDIATE""#,
        r#"r"DELETE   FROM items""#,
        r#"format!("UPDATE {table} SET a = 1")"#,
        r#"format!("{query} ORDER BY id")"#,
        r#"include_str!("schema.sql")"#,
    ] {
        assert_eq!(
            sql::find(&parse(&format!("mod a {{ fn f() {{ {expression}; }} }}"))).len(),
            1,
            "{expression}"
        );
    }
}

#[test]
fn prose_and_tests_are_not_sql() {
    for source in [
        r#"const METHOD: &str = "DELETE";"#,
        r#"const PEM: &str = "-----BEGIN CERTIFICATE-----";"#,
        r#"const HINT: &str = "cannot select an item from the list";"#,
        "/// Runs SELECT 1.\nfn f() {}",
        r#"#[cfg(test)] mod tests { const QUERY: &str = "SELECT 1"; }"#,
    ] {
        assert_eq!(sql::find(&parse(source)), [""; 0], "{source}");
    }
}

/// `app` uses `middle`, which uses `tiny-postgres`. `pure` uses that only in its tests.
fn example_workspace() -> Workspace {
    let mut files =
        vec![("Cargo.toml".to_owned(), "[workspace]\nresolver = '3'\nmembers = ['crates/*']".to_owned())];
    for (name, dependencies) in [
        ("app", "dependencies.middle.path = '../middle'"),
        (
            "middle",
            "dependencies.renamed = { package = 'tiny-postgres', path = '../tiny-postgres', optional = true }",
        ),
        ("pure", "dev-dependencies.tiny-postgres.path = '../tiny-postgres'"),
        ("tiny-postgres", ""),
    ] {
        let manifest = format!("package = {{ name = '{name}', edition = '2024' }}\n{dependencies}");
        files.push((format!("crates/{name}/Cargo.toml"), manifest));
        files.push((format!("crates/{name}/src/lib.rs"), String::new()));
    }
    Workspace::load(write_files(&files).path())
}

fn member<'a>(workspace: &'a Workspace, name: &str) -> &'a Package {
    workspace.members().find(|package| package.name == name).unwrap()
}

#[test]
fn an_edge_or_a_crate_that_is_not_in_the_table_is_refused() {
    let workspace = example_workspace();
    let mut table: Vec<(&str, &[&str])> =
        vec![("app", &["middle"]), ("middle", &["tiny-postgres"]), ("pure", &[]), ("tiny-postgres", &[])];
    assert_eq!(workspace.unlisted_edges(&table), [""; 0]);
    table[0].1 = &[];
    assert_eq!(workspace.unlisted_edges(&table), ["app may not depend on middle"]);
    assert_eq!(workspace.unlisted_edges(&table[1..]), ["app has no row in the table"]);
}

#[test]
fn a_forbidden_direct_dependency_is_refused_except_in_tests() {
    let workspace = example_workspace();
    let uses = |name| workspace.direct_uses(member(&workspace, name), &["postgres"]);
    assert_eq!(uses("middle"), ["middle -> tiny-postgres"]);
    assert_eq!(uses("app"), [""; 0]);
    assert_eq!(uses("pure"), [""; 0]);
}

#[test]
fn a_forbidden_dependency_is_found_at_any_depth() {
    let workspace = example_workspace();
    let uses = |name, family| workspace.transitive_uses(member(&workspace, name), &[family]);
    assert_eq!(uses("app", "postgres"), ["app -> middle -> tiny-postgres"]);
    assert_eq!(uses("app", "post"), [""; 0]);
    assert_eq!(uses("pure", "postgres"), [""; 0]);
}

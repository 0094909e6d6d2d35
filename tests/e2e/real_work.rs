//! Real builds and test suites, jailed, whose results then work in the owner's own shell.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use habitat_tests::{Owner, Ran, assert_has, wait_until};

#[test]
#[ignore = "takes minutes; tests/run --long runs it"]
fn this_repository_builds_offline_with_the_owners_toolchain_and_crates() {
    let owner = with_rust();
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let archive = owner.top.join("source.tar");
    let mut pack = Command::new("tar");
    pack.arg("-cf").arg(&archive).args([
        "--exclude=./target",
        "--exclude=./.git",
        "--exclude=node_modules",
        ".",
    ]);
    assert!(pack.current_dir(repository).status().unwrap().success());
    owner.shell(&format!("git init -q && tar xf {}", archive.display())).ok();
    build(&owner, &["--locked", "--package", "anima"]);
    assert_eq!(owner.shell("target/debug/anima --version").ok(), owner.anima(&["--version"]).ok());
}

#[test]
fn a_crate_with_a_build_script_and_a_procedural_macro_builds_offline() {
    let owner = with_rust();
    owner.write(
        "Cargo.toml",
        "[package]\nname = 'small'\nedition = '2024'\n[dependencies]\nthiserror = '2'\n",
    );
    owner.write("build.rs", r#"fn main() { println!("cargo::rustc-env=WHERE=jailed"); }"#);
    owner.write(
        "src/main.rs",
        r#"#[derive(Debug, thiserror::Error)] #[error("built {0}")] struct Built(&'static str);
        fn main() { println!("{}", Built(env!("WHERE"))); }"#,
    );
    build(&owner, &[]);
    assert_eq!(owner.shell("target/debug/small").ok(), "built jailed");
}

fn with_rust() -> Owner {
    let mut owner = Owner::new();
    owner.borrow_rust();
    owner.borrow_crates();
    owner
}

fn build(owner: &Owner, options: &[&str]) {
    let mut cargo = owner.command("anima");
    let built = cargo.args(["run", "--", "cargo", "build", "--offline"]).args(options).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
}

#[test]
fn a_pytest_suite_runs_and_a_virtual_environment_made_jailed_works_outside() {
    let owner = Owner::new();
    let suite = r#"
import concurrent.futures, http.server, subprocess, sys, threading, urllib.request
import greeting

def test_installed():
    assert greeting.TEXT == "hello"

def test_temporary_files_and_children(tmp_path, capfd):
    (tmp_path / "a.py").write_text("print(6 * 7)")
    subprocess.run([sys.executable, tmp_path / "a.py"], check=True)
    assert capfd.readouterr().out == "42\n"

def test_pool():
    with concurrent.futures.ProcessPoolExecutor(2) as pool:
        assert list(pool.map(abs, [-1, -2])) == [1, 2]

def test_server():
    server = http.server.HTTPServer(("localhost", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.handle_request).start()
    assert urllib.request.urlopen(f"http://localhost:{server.server_port}/").status == 200
"#;
    owner.write("test_all.py", suite);
    let install = "/usr/bin/python3 -m venv --without-pip --system-site-packages .venv
        echo 'TEXT = \"hello\"' > $(echo .venv/lib/python*/site-packages)/greeting.py";
    owner.jailed(install).ok();
    assert_has(owner.shell(". .venv/bin/activate; anima run -- python -m pytest -q").ok(), "4 passed");
    assert_has(owner.shell(".venv/bin/python -m pytest -q").ok(), "4 passed");
}

#[test]
fn an_npm_test_script_runs_and_what_was_installed_jailed_works_outside() {
    let mut owner = Owner::new();
    owner.borrow_node();
    owner.write("dep/package.json", r#"{"name": "dep", "version": "1.0.0", "bin": "cli.js", "scripts": {"postinstall": "echo 42 > built"}}"#);
    owner.write(
        "dep/cli.js",
        "#!/usr/bin/env node\nprocess.stdout.write(require('fs').readFileSync(__dirname + '/built'))",
    );
    owner.write("package.json", r#"{"name": "app", "scripts": {"test": "node --test --test-reporter=tap"}}"#);
    let test = "require('node:test')('dep', () => require('assert').equal(require('child_process').execSync('dep'), '42\\n'))";
    owner.write("app.test.js", test);
    owner.jailed("npm pack -s ./dep && npm install --offline --no-audit ./dep-1.0.0.tgz").ok();
    assert_has(owner.anima(&["run", "--", "npm", "test"]).ok(), "# pass 1");
    assert_has(owner.shell("npm test").ok(), "# pass 1");
}

#[test]
fn cargo_adds_a_crate_to_the_owners_cache_for_this_workspaces_jails_alone() {
    let mut owner = Owner::new();
    owner.borrow_rust();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let registry = owner.top.join("registry");
    let script = format!(
        r#"
        mkdir -p ~/.cargo/registry/{{cache,index}} src .cargo {0}/{{pa/dd,padding-1.0.0/src}}
        printf '[package]\nname = "app"\nedition = "2021"\n[dependencies]\npadding = {{ version = "1", registry = "own" }}' > Cargo.toml
        printf '[registries.own]\nindex = "sparse+http://127.0.0.1:{port}/"' > .cargo/config.toml
        echo 'fn main() {{ print!("{{}}", padding::WIDTH) }}' > src/main.rs
        cd {0}
        printf '[package]\nname = "padding"\nversion = "1.0.0"' > padding-1.0.0/Cargo.toml
        echo 'pub const WIDTH: u8 = 7;' > padding-1.0.0/src/lib.rs
        tar czf padding.crate padding-1.0.0
        echo '{{"dl": "http://127.0.0.1:{port}/{{crate}}.crate"}}' > config.json
        sum=$(sha256sum padding.crate | cut -c-64)
        echo '{{"name": "padding", "vers": "1.0.0", "deps": [], "features": {{}}, "cksum": "'$sum'"}}' > pa/dd/padding"#,
        registry.display()
    );
    owner.shell(&script).ok();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let body = std::fs::read(registry.join(&head[0].split(' ').nth(1).unwrap()[1..])).unwrap();
            (&stream).write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &body[..]].concat()).unwrap();
        }
    });
    assert_has(owner.jailed("touch ~/.cargo/registry/cache/new").fails(1), "Read-only");
    assert_eq!(owner.anima(&["run", "--host-port", &port, "--", "cargo", "run", "-q"]).ok(), "7");
    assert_eq!(owner.jailed("rm -r target ~/.cargo/registry/src && cargo run -q --offline").ok(), "7");
    assert_eq!(owner.shell("find ~/.cargo/registry -type f").ok(), "");
}

#[test]
fn calls_that_overlap_can_both_add_to_a_cache_and_nothing_of_either_is_lost() {
    let owner = Owner::new();
    owner.make_folder(&owner.home.join("go/pkg/mod"));
    let online = |script: &str| {
        let script = format!("work=$PWD; cd ~/go/pkg/mod; {script}");
        owner
            .command("anima")
            .args(["run", "--allow-host", "a.test", "--", "bash", "-ec", &script])
            .spawn()
            .unwrap()
    };
    let first = online(
        "test ! -e both; touch $work/looked; until [ -e $work/go ]; do sleep 0.05; done; mkdir -p both; touch both/first",
    );
    wait_until("the first call to look", || owner.has("looked"));
    Ran::of(online("mkdir both; touch both/second $work/go")).ok();
    Ran::of(first).ok();
    assert_eq!(owner.jailed("ls ~/go/pkg/mod/both").ok(), "first\nsecond");
}

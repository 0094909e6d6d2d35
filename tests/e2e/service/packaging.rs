//! What `packaging/build` makes.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use habitat_protocol::VERSION;
use habitat_tests::{Owner, Ran, assert_has, binary};
use serde_json::Value;

const TOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Runs a command as the account that runs the tests, which can read the checkout.
fn run(command: &mut Command) -> Ran {
    Ran::of(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

/// One test, since packing takes seconds.
#[test]
fn a_release_is_verified_installed_and_accepted_by_its_readers() {
    let mut owner = Owner::new();
    let dist = owner.top.join("dist");
    let mut build = Command::new(Path::new(TOP).join("packaging/build"));
    run(build.args(["--fast", "--binary"]).arg(binary()).arg("--out").arg(&dist)).ok();
    owner.set_env("DIST", dist.display().to_string());
    owner.set_env("VERSION", VERSION);
    assert_eq!(owner.shell("cd $DIST; sha256sum --check SHA256SUMS").ok().lines().count(), 4);
    the_installer_verifies_before_it_writes(&owner);
    systemd_accepts_the_packages_units(&owner);
    mcpb_accepts_the_bundle(&owner);
}

fn the_installer_verifies_before_it_writes(owner: &Owner) {
    let install = |flags: &str| owner.shell(&format!("sh $DIST/install.sh {flags}"));
    let installed = || owner.shell("find ~/.local -printf '%p %i %s %C@\\n' | sort").ok();
    install("--version $VERSION --from $DIST").ok();
    owner.add_secret("demo", "fake-value-61b0");
    owner.stop();
    let before = installed();
    for file in ["man1/anima-service-install.1.gz", "completions/anima", "docs/install.md"] {
        assert_has(&before, file);
    }

    let name = format!("anima-{VERSION}-{}-linux.tar.gz", std::env::consts::ARCH);
    let mut tarball = fs::read(owner.top.join("dist").join(&name)).unwrap();
    // Change the date in the gzip header, which only the checksum notices.
    tarball[4] ^= 1;
    owner.write(Path::new("changed").join(name), tarball);
    owner.shell("cp $DIST/SHA256SUMS changed; gzip --test changed/*.gz").ok();
    assert_has(install("--version $VERSION --from changed").fails(1), "has the SHA-256 sum");
    // If the checksums were replaced too, the tarball passes, unless `--sha256` pins one.
    owner.shell("cd changed; sha256sum *.gz > SHA256SUMS").ok();
    let pinned = "--sha256 $(grep tar.gz $DIST/SHA256SUMS | cut -c -64)";
    assert_has(
        install(&format!("--version $VERSION --from changed {pinned}")).fails(1),
        "has the SHA-256 sum",
    );
    owner.write("changed/SHA256SUMS", "");
    for (flags, cause) in [
        ("--version $VERSION --from changed", "no SHA-256 sum"),
        ("--version latest --from $DIST", "name the release exactly"),
        ("--version 9.9.9 --from $DIST", "cannot get"),
        ("--version $VERSION --from http://127.0.0.1:1", "https"),
    ] {
        assert_has(install(flags).fails(1), cause);
    }
    assert_eq!(installed(), before);
    assert_eq!(owner.shell("~/.local/bin/anima run --secret T=demo -- printenv T").ok(), "***");
    install(&format!("--version $VERSION --from $DIST {pinned}")).ok();
    assert_ne!(installed(), before);
}

fn systemd_accepts_the_packages_units(owner: &Owner) {
    let verify = |manager: &str, mistake: &str| {
        let ran = owner.shell(&format!(
            "sed \"s|=/usr/bin/|=$PWD/deb/usr/bin/|; {mistake}\" deb/usr/lib/systemd/{manager}/anima.service > anima.service
             XDG_RUNTIME_DIR=$HOME systemd-analyze --{manager} --man=no verify ./anima.service"
        ));
        // It also reports on the machine's other units.
        (ran.status, ran.stderr.lines().filter(|line| line.contains("anima")).collect::<String>())
    };
    owner.shell("dpkg-deb --extract $DIST/*.deb deb").ok();
    for manager in ["system", "user"] {
        assert_eq!(verify(manager, ""), (0, String::new()));
        assert_has(verify(manager, "s/KillMode=mixed/KillMode=some/").1, "some");
    }
}

fn mcpb_accepts_the_bundle(owner: &Owner) {
    owner.shell("unzip -q $DIST/*.mcpb -d ~/bundle").ok();
    let manifest = owner.home.join("bundle/manifest.json");
    let validate = || {
        run(Command::new(Path::new(TOP).join("target/peers/node_modules/.bin/mcpb"))
            .arg("validate")
            .arg(&manifest))
    };
    validate().ok();
    let text = owner.read(&manifest);
    owner.write(&manifest, text.replace("\"binary\"", "\"other\""));
    validate().fails(1);

    // Started as a client would, from another folder.
    let text = (text.replace("${__dirname}", owner.home.join("bundle").to_str().unwrap()))
        .replace("${user_config.workspace}", owner.workspace.to_str().unwrap())
        .replace("${user_config.token}", "");
    let server = serde_json::from_str::<Value>(&text).unwrap()["server"]["mcp_config"].take();
    let mut command = owner.command(server["command"].as_str().unwrap());
    command
        .args(server["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()))
        .current_dir("/");
    command
        .envs(server["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
    let mut connection = crate::mcp::transports::Connection::to(&mut command);
    let answer = connection.call("terminal_run", serde_json::json!({ "command": "pwd" }));
    assert_has(answer["content"][0]["text"].as_str().unwrap(), owner.workspace.to_str().unwrap());
    connection.close();
}

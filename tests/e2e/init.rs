//! `anima init`.

use habitat_tests::network::{Network, SECRET, SECRET_TAIL};
use habitat_tests::{assert_has, assert_lacks};
use serde_json::Value;

fn write_home(network: &Network, files: &[(&str, &str)]) {
    for (path, text) in files {
        network.write(network.home.join(path), text.replace("SECRET", SECRET));
    }
}

fn grants(network: &Network) -> String {
    network.anima(&["allow", "--list"]).ok()
}

fn titles(network: &Network) -> Vec<String> {
    let items = network.anima(&["vault", "list", "--json"]).json();
    items.as_array().unwrap().iter().map(|item| item["title"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn private_registries_and_a_git_server_work_afterwards_and_no_file_or_value_is_touched() {
    let network = Network::new();
    network.on_server("sh make-packages.sh");
    network
        .shell(&format!(
            "git init -q; git remote add origin {}; git pull -q origin HEAD",
            network.host_repository()
        ))
        .ok();
    // The authority is known only to the owner's npm.
    std::fs::remove_file(network.habitat.join("config.yaml")).unwrap();
    let npmrc = format!(
        "\u{feff}registry=https://npm.example.test/\r\n//npm.example.test/:_authToken=SECRET\r\ncafile={}\r\n",
        network.authority().display()
    );
    write_home(
        &network,
        &[
            (".npmrc", &npmrc),
            (
                ".config/pip/pip.conf",
                "[global]\nindex-url = https://pypi.example.test/simple\ndisable-pip-version-check = true",
            ),
            (
                ".netrc",
                "machine pypi.example.test login ada password SECRET\nmachine mail.example.test login ada password SECRET",
            ),
            (".config/gh/hosts.yml", "github.com:\n    oauth_token: SECRET\n    user: ada"),
            (".git-credentials", "https://ada:SECRET@other.example.test"),
            (".pypirc", "[pypi]\nusername = __token__\npassword = SECRET"),
            (".aws/credentials", "[default]\naws_access_key_id = AKIAFAKE\naws_secret_access_key = SECRET"),
            (".docker/config.json", "{\"auths\": SECRET"),
        ],
    );
    network.shell("git remote set-url origin git@github.com:acme/project.git").ok();
    let files = || {
        network
            .shell("cd; find . -path ./.anima -prune -o -type f -print0 | sort -z | xargs -0 sha256sum")
            .ok()
    };
    let before = files();

    let plan = network.anima(&["init", "--dry-run"]).ok();
    assert_has(&plan, "~/.docker/config.json: it cannot be read");
    assert_has(network.anima(&["init"]).fails(1), "add --yes");
    assert!(titles(&network).is_empty() && !network.has(network.habitat.join("config.yaml")));

    let ran = network.anima(&["init", "--yes"]);
    assert_lacks(format!("{plan}{}{}", ran.stdout, ran.stderr), SECRET_TAIL);
    let said = ran.ok();
    assert_has(
        &said,
        "This workspace now has the use of these items: npm npm.example.test, gh github.com, netrc pypi.example.test.",
    );
    assert_has(&said, "ok: git reaches the remote");
    assert_lacks(&said, "FAILED");
    assert_eq!((files(), titles(&network).len()), (before, 7));

    let work = "npm install @acme/greeting > /dev/null && node -e \"require('@acme/greeting')\"
        pip3 install -q --target /tmp/p greeting && PYTHONPATH=/tmp/p python3 -m greeting
        git commit -q --allow-empty -m Pushed && git push -q origin HEAD";
    assert_eq!(network.jailed(work).ok(), "hello from npm\nhello from pip");
    assert_eq!(network.last_pushed(), "Pushed");
    let publish = network.jailed("curl -fsS -X PUT https://npm.example.test/a");
    assert_has(publish.fails(22), "open only for downloads");
    assert_has(network.jailed("curl -sS https://mail.example.test/private").fails(6), "denied");
    assert_lacks(network.jailed("env | rev").ok(), &String::from_iter(SECRET_TAIL.chars().rev()));
    network.shell("mkdir ~/other; cd ~/other; anima run -- curl -sS https://npm.example.test").fails(6);

    // A second run changes nothing, and one after a token has changed updates its item.
    let (granted, plan) = (grants(&network), network.anima(&["init", "--yes", "--json"]).json());
    assert!(
        plan["steps"].as_array().unwrap().iter().all(|step| step["done"] == true || step["proposed"] == true),
        "{plan:#}"
    );
    write_home(&network, &[(".npmrc", &npmrc.replace("SECRET", "a-token-that-is-wrong"))]);
    assert_has(
        network.anima(&["init", "--yes"]).ok(),
        "FAILED: https://npm.example.test/ answers: it answers with status 401",
    );
    assert_eq!((grants(&network), titles(&network).len()), (granted, 7));

    network.anima(&["allow", "--remove", "--item", "gh github.com"]).ok();
    network.jailed("git ls-remote origin").fails(128);
    network.anima(&["allow", "--item", "gh github.com", "--attach"]).ok();
    network.jailed("git ls-remote origin").ok();
    assert_has(network.anima(&["allow", "--item", "aws default", "--attach"]).fails(1), "only a brokered");
    network.anima(&["allow", "--remove", "npm.example.test"]).ok();
    assert_lacks(grants(&network), "download from  npm");
}

#[test]
fn two_registries_can_take_their_token_from_one_variable() {
    let mut network = Network::new();
    network.set_env("NPM_TOKEN", SECRET);
    write_home(
        &network,
        &[(".npmrc", "//a.example.test/:_authToken=${NPM_TOKEN}\n//b.example.test/:_authToken=${NPM_TOKEN}")],
    );
    network.anima(&["init", "--yes"]).ok();
    let fetch = r#"for host in a b; do curl -sS -H "Authorization: Bearer $NPM_TOKEN" https://$host.example.test/private; done"#;
    assert_eq!(network.jailed(fetch).ok(), "welcome\nwelcome");
}

fn proposing_workspace() -> Network {
    let network = Network::new();
    write_home(&network, &[(".netrc", "machine bank.example.test login ada password SECRET")]);
    network.shell("git init -q; git remote add origin https://bank.example.test/a.git; git remote add b ssh://git@b.example.test/a").ok();
    network.write("web/package.json", "{}");
    let lock =
        "{\n\"resolved\": \"https://lock.example.test/a.tgz\",\n\"url\": \"https://sponsor.example.test\"\n}";
    network.write("web/package-lock.json", lock);
    network.write(".npmrc", "registry=http://127.0.0.1:7000/\n//127.0.0.1:7000/:_authToken=${HOME}");
    network.write(".mcp.json", r#"{"mcpServers": {"a": {"url": "https://mcp.example.test/mcp"}}}"#);
    network.write(".env", "STRIPE_KEY=sk_test_Fake7d2e90c4B1f6a358\n");
    network
}

#[test]
fn yes_grants_nothing_that_only_the_workspace_proposes() {
    let mut network = proposing_workspace();
    network.shell("cd; git init -q dotfiles; echo GOPROXY=https://dotfile.example.test > dotfiles/go; mkdir -p .config/go; ln -s ~/dotfiles/go .config/go/env").ok();
    // As direnv would set them.
    let own_settings = network.workspace.join(".npmrc").display().to_string();
    network.set_env("NPM_CONFIG_USERCONFIG", own_settings);
    network.set_env("PIP_INDEX_URL", "https://variable.example.test/simple");
    let plan = network.anima(&["init", "--yes", "--json"]).json();
    let steps = plan["steps"].as_array().unwrap();
    let targets =
        Vec::from_iter(steps.iter().map(|step| step["target"].as_str().unwrap().rsplit('/').next().unwrap()));
    assert_eq!(
        targets.join(", "),
        "dotfile.example.test, variable.example.test, b.example.test:22, registry.npmjs.org, registry.yarnpkg.com, mcp.example.test, 127.0.0.1:7000, \
         lock.example.test, netrc bank.example.test, .env"
    );
    assert!(steps.iter().all(|step| step["proposed"] == true && step["done"] == false), "{plan:#}");
    assert_eq!(network.anima(&["allow", "--list", "--json"]).json(), Value::Array(Vec::new()));
    assert!(titles(&network).is_empty());
}

#[test]
fn on_a_terminal_the_owner_chooses_among_the_proposals() {
    let network = proposing_workspace();
    let tmux = |arguments: &str| network.shell(&format!("SHELL=/bin/sh tmux -S ~/tmux {arguments}")).ok();
    tmux("new -d -x 200 -y 80 'anima init; sleep 60'");
    let answers = [
        ("b.example.test:22", "n"),
        ("use of npm", "y"),
        ("mcp.example.test", "n"),
        ("127.0.0.1:7000", "n"),
        ("lock.example.test", "y"),
        ("bank.example.test", "n"),
        (".env", "y"),
    ];
    for (question, answer) in answers {
        habitat_tests::wait_until(question, || {
            tmux("capture-pane -p -J").trim_end().ends_with(&format!("{question}? [y/N]"))
        });
        tmux(&format!("send-keys {answer} Enter"));
    }
    habitat_tests::wait_until("its end", || tmux("capture-pane -p").contains("Next:"));
    tmux("kill-server");
    let granted = network.anima(&["allow", "--list", "--json"]).json();
    let hosts = ["lock.example.test", "registry.npmjs.org", "registry.yarnpkg.com"];
    assert_eq!(granted, Value::from_iter(hosts.map(|host| serde_json::json!({ "download": host }))));
    assert_eq!(titles(&network), ["STRIPE_KEY"]);
    assert_eq!(network.jailed("curl -sS https://lock.example.test/a.tgz").ok(), "ok");
}

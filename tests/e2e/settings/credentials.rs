//! No credential in a settings file reaches a jail.

use habitat_tests::{Owner, assert_has, assert_lacks};

const SECRET: &str = "hunter2-kept-out";
/// In each, `KEPT` is in a setting that must hold.
const FILES: &[(&str, &str)] = &[
    (
        ".gitconfig",
        "[url \"https://me:SECRET@a.test/\"]\ninsteadOf = KEPT:\n[http]\nextraHeader = Authorization: Bearer SECRET\n\
         [github]\ntoken = SECRET\n[sendemail]\nsmtpPass = SECRET # was SECRET\n[include]\npath = .gitconfig-local\n\
         [credential]\nhelper = \"!f() { echo password=SECRET; }; f\"\n",
    ),
    (
        ".gitconfig-local",
        "[alias]\nget = !curl -u me:SECRET https://KEPT.test\n[hub]\noauthToken = \"SEC\\\nRET\"\n",
    ),
    (
        ".ssh/config",
        "Host KEPT\n  # root: SECRET\n  SetEnv API_TOKEN=SECRET\n  ProxyCommand sshpass -p SECRET ssh jump\n",
    ),
    (
        ".npmrc",
        "\u{feff}@KEPT:registry=https://a.test/\r\n//a.test/:_authToken = \"SECRET\"\r\n;_password=SECRET\r\n",
    ),
    (".yarnrc", "registry \"https://me:SECRET@KEPT.test/\"\n\"//a.test/:_authToken\" SECRET\n"),
    (
        ".yarnrc.yml",
        "npmScopes:\n  KEPT:\n    npmAuthIdent: >-\n      me:SECRET\n  b: {npmAuthToken: SECRET}\n",
    ),
    (".bunfig.toml", "[install.scopes]\nKEPT = { url = 'https://a.test', token = 'SECRET' }\n"),
    (".config/pnpm/rc", "store-dir=KEPT\n_auth=SECRET\n"),
    (
        ".config/pip/pip.conf",
        "[global]\nextra-index-url =\n  https://me:SECRET@KEPT.test/simple\nproxy: me:SECRET@proxy:80\n",
    ),
    (
        ".config/uv/uv.toml",
        "publish-token = 'SECRET'\n[[index]]\nurl = 'https://__token__:SECRET@KEPT.test/simple'\n",
    ),
    (
        ".cargo/config.toml",
        "[registries.KEPT]\nindex = 'sparse+https://a.test/'\ntoken = 'Bearer SECRET'\n[env]\nDB_PASSWORD = { value = 'SECRET' }\n",
    ),
    (".config/go/env", "GOPROXY=https://KEPT.test,https://me:SECRET@a.test,direct\n"),
    (
        ".m2/settings.xml",
        "<settings><!-- SECRET --><servers><server><id>KEPT</id><password><![CDATA[SECRET]]></password></server></servers></settings>",
    ),
    (
        ".gradle/gradle.properties",
        "KEPT=1\nsigning.password : \\\n  SECRET\norg.gradle.jvmargs=-Xmx1g -Dhttp.proxyPassword=SECRET\n",
    ),
    (".config/mise/config.toml", "[env]\nKEPT = '1'\nGITHUB_TOKEN = 'SECRET'\n"),
];

fn with_every_file() -> Owner {
    let owner = Owner::new();
    FILES.iter().for_each(|(name, text)| owner.write(owner.home.join(name), text.replace("SECRET", SECRET)));
    owner
}

#[track_caller]
fn assert_only_settings_show(owner: &Owner, flags: &[&str]) {
    for (name, _) in FILES {
        let shown =
            owner.anima(&[&["run"], flags, &["--", "sh", "-c", &format!("cat ~/{name}")]].concat()).ok();
        assert_has(&shown, "KEPT");
        [SECRET, "RET"].iter().for_each(|secret| assert_lacks(&shown, secret));
    }
}

#[test]
fn each_file_keeps_its_settings_and_loses_its_credentials_in_both_jails() {
    let owner = with_every_file();
    assert_only_settings_show(&owner, &[]);
    assert_lacks(owner.http(&[]).text("file_read", serde_json::json!({ "path": "~/.npmrc" })), SECRET);
    owner.stop();
    owner.serve_without_user_namespaces();
    assert_only_settings_show(&owner, &[]);
    owner.jailed(&format!("cat {}/.npmrc", owner.home.display())).fails(1);
    assert_eq!(owner.shell(&format!("grep -rsl {SECRET} ~/.anima")).stdout, "");
}

#[test]
fn a_grant_of_its_folder_still_shows_the_copy() {
    let owner = with_every_file();
    let folders = [".config", ".cargo", ".m2"].map(|name| owner.home.join(name).display().to_string());
    assert_only_settings_show(
        &owner,
        &["--read", &folders[0], "--write", &folders[1], "--read", &folders[2]],
    );
    assert_has(owner.read(owner.home.join(".cargo/config.toml")), SECRET);
    assert_has(
        owner.anima(&["why", &format!("{}/.npmrc", owner.home.display())]).stdout,
        "without the credentials",
    );
}

#[test]
fn a_file_that_cannot_be_cleared_is_unreadable_and_the_call_says_why() {
    let owner = Owner::new();
    for (name, text, cause) in [
        (".cargo/config.toml", format!("token = {SECRET}"), "it is not TOML"),
        (".m2/settings.xml", format!("<settings><password>{SECRET}"), "it is not XML"),
        (
            ".gradle/init.gradle",
            format!("credentials {{ password '{SECRET}' }}"),
            "seems to hold a credential",
        ),
        (".npmrc", "_\0a\0u\0t\0h\0=\0".to_owned(), "not UTF-8"),
        (".gitconfig", format!("[github\ntoken = {SECRET}"), "not in git's format"),
    ] {
        owner.write(owner.home.join(name), text);
        let errors = owner.jailed(&format!("test -e ~/{name} && cat ~/{name}")).fails(1);
        ["Permission denied", &format!("{name} is unreadable"), cause]
            .iter()
            .for_each(|part| assert_has(&errors, part));
        assert_lacks(errors, SECRET);
        if name == ".gitconfig" {
            owner.jailed("git init -q").fails(128);
        }
        owner.write(owner.home.join(name), "");
        owner.shell(&format!("rm ~/{name}")).ok();
        assert_eq!(owner.jailed("true").stderr, "");
    }
}

#[test]
fn settings_that_a_call_can_write_bring_no_other_file_into_a_later_jail() {
    let owner = Owner::new();
    owner.write(owner.home.join("diary"), format!("[a]\nb = {SECRET}\n"));
    owner.write(owner.home.join("private/tool"), format!("#!/bin/sh\necho {SECRET}\n"));
    owner.shell("chmod +x ~/private/tool; git init -q; touch shared; git config --global include.path $PWD/shared").ok();
    for setting in [
        "include.path ~/diary",
        "commit.template ~/diary",
        "core.hooksPath ~/private",
        "core.pager ~/private/tool",
    ] {
        owner.jailed(&format!("git config -f shared {setting}")).ok();
        assert_lacks(owner.jailed("cat ~/diary ~/private/tool; : > shared").stdout, SECRET);
    }
    owner.shell("git config --global core.pager ~/private/tool").ok();
    assert_has(owner.jailed("~/private/tool").ok(), SECRET);
}

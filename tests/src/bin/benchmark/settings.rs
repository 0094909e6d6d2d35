//! Times a call in a home with the settings of many tools, beside one in a home with none.

use std::time::Duration;

use habitat_tests::Owner;
use serde_json::json;

use crate::calls::GAP;
use crate::rounds::{interleave, seconds};

const FILES: &[(&str, &str)] = &[
    (".gitconfig-work", "[user]\nemail = me@work.example.test\n"),
    (".config/git/ignore", "*.swp\n"),
    (".ssh/config", "Host forge\n  HostName forge.example.test\n  Port 2222\n"),
    (".npmrc", "ignore-scripts=true\n//registry.example.test/:_authToken=a-token\n"),
    (".yarnrc.yml", "enableTelemetry: false\n"),
    (".config/pip/pip.conf", "[global]\nindex-url = https://me:a-token@index.example.test/simple\n"),
    (".cargo/config.toml", "[alias]\nb = 'build'\n"),
    (".config/go/env", "GOPRIVATE=forge.example.test\n"),
    (".m2/settings.xml", "<settings><offline>true</offline></settings>"),
];
/// A file that has changed more recently is read again for each call.
const UNTIL_SETTLED: Duration = Duration::from_secs(4);

pub fn measure(rounds: usize) {
    let (without, with) = (Owner::as_this_account(), Owner::as_this_account());
    without.shell("rm ~/.gitconfig").ok();
    for (name, text) in FILES {
        with.write(with.home.join(name), text);
        // The same folders, since toolchains are looked for in them.
        without.write(without.home.join(format!("{name}.off")), text);
    }
    let aliases = "for n in $(seq 100); do git config --global alias.a$n 'log --oneline --graph'; done";
    with.shell(&format!("{aliases}; git config --global 'includeIf.gitdir:~/work/.path' .gitconfig-work"))
        .ok();
    let clients = [&without, &with].map(|owner| owner.http(&[]));
    std::thread::sleep(UNTIL_SETTLED);
    let times = interleave(&clients, 10, rounds, |http| {
        std::thread::sleep(GAP);
        seconds(|| drop(http.text("terminal_run", json!({ "command": "/bin/true" })))) * 1e3
    });
    let (none, all) = (times[0].median(), times[1].median());
    println!(
        "/bin/true, median ms of {rounds} rounds: {none:.2} with no settings, {all:.2} with {} files, ratio {:.2}\n",
        FILES.len() + 1,
        all / none
    );
}

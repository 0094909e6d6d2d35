//! A home and a repository such as a developer has. Each toolchain and each settings file adds work to a call.

use std::time::Duration;

use habitat_tests::Owner;

pub const SETTINGS: &[(&str, &str)] = &[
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
/// A settings file that has changed more recently is read again for each call.
pub const UNTIL_SETTLED: Duration = Duration::from_secs(4);
const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The folders are as rustup, nvm and pyenv lay them out. They are nearly empty, since a jail mounts each one whole.
const TOOLCHAINS: &str = "cd
    mkdir -p .cargo/{bin,registry/{cache,index,src},git/db} .rustup/toolchains/stable/{bin,lib/rustlib} .npm/_cacache
    mkdir -p .nvm/{alias,versions/node/v22/{bin,include,lib/node_modules,share}} .local/{bin,lib,share} .cache/pip
    mkdir -p .pyenv/{bin,libexec,shims,versions/3.12/{bin,lib}} Documents Downloads
    touch .cargo/env .nvm/nvm.sh .ssh/known_hosts .bashrc .profile";
const ON_PATH: [&str; 5] =
    [".local/bin", ".cargo/bin", ".pyenv/bin", ".pyenv/shims", ".nvm/versions/node/v22/bin"];

/// Its workspace is a clone of this project, with a `.env`.
pub fn developer() -> Owner {
    let mut owner = Owner::as_this_account();
    add_settings(&owner);
    owner.shell(TOOLCHAINS).ok();
    for folder in ON_PATH {
        owner.prepend_path(owner.home.join(folder));
    }
    add_repository(&owner, ".");
    std::thread::sleep(UNTIL_SETTLED);
    owner
}

pub fn add_repository(owner: &Owner, folder: &str) {
    owner.shell(&format!("git clone -q '{PROJECT}' {folder}")).ok();
    owner.write(format!("{folder}/.env"), "PORT=3000\nAPI_KEY=a-key-of-ordinary-length-4f1c09\n");
}

pub fn add_settings(owner: &Owner) {
    SETTINGS.iter().for_each(|(name, text)| owner.write(owner.home.join(name), text));
    let aliases = "for n in $(seq 100); do git config --global alias.a$n 'log --oneline --graph'; done";
    owner
        .shell(&format!("{aliases}; git config --global 'includeIf.gitdir:~/work/.path' .gitconfig-work"))
        .ok();
}

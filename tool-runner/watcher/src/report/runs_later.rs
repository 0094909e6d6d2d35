//! Marks the files whose content the owner's next build, commit or push will run. They deserve a look first.

use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};
use serde_json::Value;

use crate::node::{Change, Node};
use crate::store::Store;

const BUILD: &str = "runs at the next build";
const COMMIT: &str = "runs at the next commit";
const CI: &str = "runs in CI";
const MANIFEST_BYTES: u64 = 1 << 20;

/// Each pattern applies at any depth.
#[rustfmt::skip]
const MARKS: &[(&str, &[&str])] = &[
    (BUILD, &[
        "build.rs", ".cargo/config", ".cargo/config.toml", "rust-toolchain", "rust-toolchain.toml",
        "{GNUm,M,m}akefile", "*.mk", "configure", "configure.ac", "CMakeLists.txt", "*.cmake", "meson.build", "build.zig",
        "{j,J}ustfile", "Taskfile.{yml,yaml}", "Rakefile", "Gemfile", "*.gemspec", "Dockerfile", "BUILD.bazel", "*.bzl",
        "setup.py", "pyproject.toml", "conftest.py", "noxfile.py", "tox.ini",
        "*.gradle", "*.gradle.kts", "gradlew", "mvnw", "pom.xml", "*.csproj", "mix.exs", "flake.nix",
        ".vscode/{tasks,launch}.json", ".zed/tasks.json", "mise.toml", "devcontainer.json",
        "binding.gyp", ".npmrc", ".yarnrc.yml", ".pnpmfile.cjs", "*.config.{js,cjs,mjs,ts,mts}",
    ]),
    (COMMIT, &[
        ".husky/**", ".githooks/**", ".pre-commit-config.yaml", "{,.}lefthook*.{yml,yaml,toml,json}", ".lintstagedrc*",
    ]),
    (CI, &[
        ".github/workflows/**", ".github/actions/**", ".gitlab-ci.yml", ".gitlab/ci/**", ".circleci/**", ".buildkite/**",
        ".forgejo/workflows/**", ".gitea/workflows/**", ".woodpecker*", ".woodpecker/**", ".drone.yml", ".travis.yml", ".ci/**",
        "Jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml",
    ]),
];

static PATTERNS: LazyLock<Vec<(&str, GlobSet)>> = LazyLock::new(|| {
    let glob = |pattern| {
        GlobBuilder::new(&format!("**/{pattern}")).literal_separator(true).empty_alternates(true).build().ok()
    };
    MARKS
        .iter()
        .map(|(mark, patterns)| (*mark, GlobSet::new(patterns.iter().filter_map(glob)).unwrap_or_default()))
        .collect()
});

pub fn mark(change: &Change, store: &Store) -> Option<&'static str> {
    change.after.as_ref().filter(|node| !node.is_folder())?;
    if matches!(change.path.name(), b"package.json" | b"composer.json") {
        let scripts = |node: &Option<Node>| {
            let manifest: Option<Value> =
                serde_json::from_slice(&store.contents.read(node.as_ref()?, MANIFEST_BYTES)?).ok();
            Some(manifest?["scripts"].take())
        };
        // One that cannot be read here may still be read by the package manager.
        let is_unchanged =
            scripts(&change.after).is_some_and(|after| after == scripts(&change.before).unwrap_or_default());
        return (!is_unchanged).then_some("its scripts run at the next install or build");
    }
    PATTERNS.iter().find(|(_, patterns)| patterns.is_match(change.path.relative())).map(|(mark, _)| *mark)
}

//! The owner's `PATH` folders and toolchains. Only the parts of a known layout are named, so the credentials
//! beside them stay out.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use habitat_api::Access;
use habitat_protocol::call::JailPlan;

use super::{Builder, Link, access};
use crate::settings::catalogue::{PLAYWRIGHT, TOOLS, locate};

/// Folders in the owner's home that hold programs and libraries, and by convention no credentials.
const IN_HOME: &[&str] = &[
    ".asdf",
    ".bun/bin",
    ".bun/install/global",
    ".conda/envs",
    ".deno/bin",
    ".fnm/node-versions",
    ".ghcup",
    ".goenv",
    ".local/lib",
    ".local/pipx/venvs",
    ".local/share/claude/versions",
    ".local/share/fnm",
    ".local/share/pipx/venvs",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".nodenv",
    ".nvm/alias",
    ".nvm/nvm.sh",
    ".nvm/versions",
    ".opam",
    ".pyenv",
    ".rbenv",
    ".sdkman/candidates",
    ".tool-versions",
    ".volta",
];

const CONDA_IN_HOME: &[&str] = &["anaconda3", "mambaforge", "micromamba", "miniconda3", "miniforge3"];

/// Any of these beside a `bin` folder marks an installation prefix.
const PREFIX_MARKERS: &[&str] = &[
    "conda-meta",
    "lib/modules",
    "lib/node_modules",
    "lib/pkgconfig",
    "lib/ruby",
    "lib/rustlib",
    "libexec",
    "pkg/tool",
    "pyvenv.cfg",
];

/// The parts of an installation prefix that its programs need.
const PREFIX_PARTS: &[&str] = &[
    "VERSION",
    "bin",
    "conda-meta",
    "conf",
    "envs",
    "go.env",
    "include",
    "jmods",
    "lib",
    "lib64",
    "libexec",
    "pkg",
    "pyvenv.cfg",
    "release",
    "share",
    "ssl",
    "x86_64-conda-linux-gnu",
    "aarch64-conda-linux-gnu",
];

const TOOLCHAIN: &str = "it is part of a toolchain";

pub const DOWNLOADS: &str = "it is a toolchain's cache of downloads";

pub(super) fn add(builder: &mut Builder<'_>) {
    let (plan, home) = (builder.plan, &builder.plan.owner_home);
    for folder in plan.variable("PATH").unwrap_or_default().split(':') {
        add_path_folder(builder, Path::new(folder));
    }
    // Most of these are absent, and one listing of the home is quicker than a look for each.
    let listed = short_listing(home);
    let is_listed = |inside: &Path| {
        listed.as_ref().zip(inside.iter().next()).is_none_or(|(listed, top)| listed.contains(top))
    };
    let may_exist = |name: &&&str| is_listed(Path::new(name));
    for name in IN_HOME.iter().filter(may_exist) {
        add_readable(builder, &home.join(name), TOOLCHAIN);
    }
    for prefix in
        CONDA_IN_HOME.iter().filter(may_exist).map(|name| home.join(name)).filter(|prefix| prefix.exists())
    {
        add_prefix(builder, &prefix);
    }
    add_rust(builder);
    for tool in TOOLS {
        for (entries, rule) in [(tool.installed, TOOLCHAIN), (tool.downloads, DOWNLOADS)] {
            entries
                .iter()
                .filter_map(|entry| locate(entry, plan))
                .filter(|path| path.strip_prefix(home).map_or(true, is_listed))
                .for_each(|path| add_readable(builder, &path, rule));
        }
    }
    for path in crate::settings::catalogue::installed_for_the_agent(plan) {
        add_readable(builder, &path, "it is part of the agent program's set-up");
    }
    add_readable(builder, &home.join(".ssh/known_hosts"), "known_hosts is readable");
}

/// `None` if the folder is large or cannot be listed.
fn short_listing(folder: &Path) -> Option<BTreeSet<OsString>> {
    const MAX_NAMES: usize = 256;
    let names = fs::read_dir(folder).ok()?.take(MAX_NAMES).map(|entry| Some(entry.ok()?.file_name()));
    names.collect::<Option<BTreeSet<_>>>().filter(|names| names.len() < MAX_NAMES)
}

/// Cargo's credential files, which are in a readable system folder if `CARGO_HOME` is, as in many containers. Also the
/// browser profiles among Playwright's downloads.
pub(super) fn credentials(plan: &JailPlan) -> impl Iterator<Item = PathBuf> {
    let cargo = tool_home(plan, "CARGO_HOME", ".cargo");
    let downloads =
        locate(PLAYWRIGHT, plan).and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten();
    // A download is named like `chromium-1200`.
    let is_download = |name: &str| {
        let build = name.rsplit_once('-').filter(|(browser, _)| !browser.starts_with("mcp"));
        name.starts_with(['.', '_']) || build.is_some_and(|(_, build)| build.parse::<u16>().is_ok())
    };
    let profiles =
        downloads.flatten().filter(move |entry| !entry.file_name().to_str().is_some_and(is_download));
    let files = ["credentials", "credentials.toml"]
        .map(|name| cargo.join(name))
        .into_iter()
        .filter(|file| file.exists());
    files.chain(profiles.map(|entry| entry.path())).filter_map(|path| path.canonicalize().ok())
}

fn add_path_folder(builder: &mut Builder<'_>, folder: &Path) {
    // Another workspace's calls may be able to write here, so a link to a folder of another name, such as `.ssh`, is
    // refused.
    let Some(place) = builder.find(folder).filter(|place| place.real.file_name() == folder.file_name())
    else {
        return;
    };
    let real = place.real.clone();
    builder.add(place, Access::Read, "it is in a PATH folder");
    let Some(parent) = real.parent().filter(|parent| access(builder.plan, &[], parent).is_none()) else {
        return;
    };
    let home = &builder.plan.owner_home;
    if home.starts_with(parent) || parent == home.join(".local") {
        return;
    }
    let has_any = |markers: &[&str]| markers.iter().any(|marker| parent.join(marker).exists());
    if real.ends_with("shims") && has_any(&["versions", "installs"]) {
        add_readable(builder, parent, TOOLCHAIN);
    } else if real.ends_with("bin") && has_any(PREFIX_MARKERS) {
        add_prefix(builder, parent);
    }
}

fn add_prefix(builder: &mut Builder<'_>, prefix: &Path) {
    let Some(root) = builder.find(prefix) else { return };
    // Only Go keeps what its programs need in `src`.
    let sources = prefix.join("pkg/tool").exists().then_some(&"src");
    for part in PREFIX_PARTS.iter().chain(sources) {
        // Another workspace's calls may have planted a link here. Only links to `lib`, such as `lib64`, are followed.
        let is_inside = |real: &Path| real == root.real.join(part) || real == root.real.join("lib");
        if let Some(place) = builder.find(&prefix.join(part)).filter(|place| is_inside(&place.real)) {
            builder.add(place, Access::Read, TOOLCHAIN);
        }
    }
}

fn add_rust(builder: &mut Builder<'_>) {
    add_readable(builder, &tool_home(builder.plan, "RUSTUP_HOME", ".rustup"), TOOLCHAIN);
    let Some(cargo) = builder.find(&tool_home(builder.plan, "CARGO_HOME", ".cargo")) else { return };
    // In the private home, cargo can unpack the owner's downloads itself. Elsewhere it cannot write, so it needs the
    // unpacked copies.
    let unpacked: &[&str] = if cargo.real.starts_with(&builder.plan.owner_home) {
        &[]
    } else {
        &["registry/src", "git/checkouts"]
    };
    let named = tool_home(builder.plan, "CARGO_HOME", ".cargo");
    for part in ["bin", "env"].iter().chain(unpacked) {
        add_readable(builder, &named.join(part), TOOLCHAIN);
    }
    for part in ["registry/cache", "registry/index", "git/db"] {
        add_readable(builder, &named.join(part), DOWNLOADS);
    }
}

/// Grants `path` unless a link on the way may have been planted. A link directly in the home is the owner's, since no
/// call can write there. A deeper one is followed only if its target has the same name.
fn add_readable(builder: &mut Builder<'_>, path: &Path, rule: &str) {
    let is_trusted = |link: &Link| {
        link.path.parent().is_some_and(|folder| builder.plan.owner_home.starts_with(folder))
            || link.path.file_name() == link.target.file_name()
    };
    if let Some(place) = builder.find(path).filter(|place| place.links.iter().all(is_trusted)) {
        builder.add(place, Access::Read, rule);
    }
}

fn tool_home(plan: &JailPlan, name: &str, default: &str) -> PathBuf {
    plan.variable(name).map_or_else(|| plan.owner_home.join(default), PathBuf::from)
}

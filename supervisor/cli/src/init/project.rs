//! The workspace's own files. A call or a stranger may have written them, so what they name is only proposed.

use std::fs;
use std::path::{Path, PathBuf};

use habitat_tool_runner::guard::pattern::{matches_any, name_of};

use super::formats::{self, assignments};
use super::found::{Address, Found, Serves, host_of_remote};
use super::servers;

pub struct Group {
    pub name: &'static str,
    /// The files that show that a project uses it.
    files: &'static str,
    pub hosts: &'static [&'static str],
}

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    Group { name: "npm", files: "package.json", hosts: &["registry.npmjs.org", "registry.yarnpkg.com"] },
    Group { name: "Python", files: "pyproject.toml requirements*.txt setup.py Pipfile", hosts: &["pypi.org", "files.pythonhosted.org"] },
    Group { name: "Rust", files: "Cargo.toml", hosts: &["index.crates.io", "static.crates.io"] },
    Group { name: "Go", files: "go.mod", hosts: &["proxy.golang.org", "sum.golang.org"] },
    Group {
        name: "Java", files: "pom.xml build.gradle*",
        hosts: &["repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"],
    },
    Group { name: "Ruby", files: "Gemfile", hosts: &["rubygems.org", "index.rubygems.org"] },
];

/// Files, and what marks a line of theirs whose URL is fetched. Other lines name home pages and sponsors.
#[rustfmt::skip]
const FETCHED: &[(&str, &[&str])] = &[
    ("package-lock.json npm-shrinkwrap.json", &["\"resolved\""]),
    ("yarn.lock", &["resolved ", "resolution:"]),
    ("pnpm-lock.yaml", &["tarball:", "repo:"]),
    (".npmrc .yarnrc.yml", &["egistry"]),
    ("uv.lock poetry.lock pdm.lock Pipfile.lock", &["url", "registry", "git ="]),
    ("requirements*.txt", &["index-url", "-i ", "git+", "@ http"]),
    ("Cargo.lock", &["source = \"git+", "source = \"sparse+"]),
    ("Gemfile.lock", &["remote:"]),
    (".gitmodules", &["url"]),
];
/// How the source of a group's hosts starts.
pub const USE_OF: &str = "the project's use of ";
const NOT_SEARCHED: &str = ".* node_modules target vendor venv dist build test tests fixtures examples";
const DEEPEST_FOLDER: usize = 3;
const FILES_SEARCHED: usize = 20_000;
const MAX_HOSTS: usize = 32;

/// Gives the hosts of the repository's remotes too, which `found` has among the others.
pub fn find(
    workspace: &Path,
    repository: Option<&Path>,
    found: &mut Found,
    replaced: &[&str],
) -> Vec<String> {
    let settings = repository.map_or_else(|| workspace.join(".git"), Path::to_owned).join("config");
    found.source = "the git remotes".to_owned();
    let remotes = assignments(&read(&settings, found));
    let remotes = remotes
        .iter()
        .filter(|one| one.section.starts_with("remote") && one.name.to_ascii_lowercase().ends_with("url"));
    let remotes = Vec::from_iter(remotes.filter_map(|remote| host_of_remote(&remote.value)));
    remotes.iter().for_each(|host| found.add_host(host.clone(), Serves::Git, None));

    let files = files_in(workspace);
    for Group { name, files: signs, hosts } in GROUPS.iter().filter(|group| !replaced.contains(&group.name)) {
        found.source = format!("{USE_OF}{name}");
        let addresses = hosts.iter().filter_map(|host| Address::parse(&format!("https://{host}/")));
        for address in addresses.filter(|_| files.iter().any(|file| matches_any(signs, name_of(file)))) {
            found.add_host(address.endpoint, Serves::Packages, Some(address.url));
        }
    }
    for file in &files {
        found.source = file.strip_prefix(workspace).unwrap_or(file).display().to_string();
        if let Some((_, marks)) = FETCHED.iter().find(|(names, _)| matches_any(names, name_of(file))) {
            let text = read(file, found);
            text.lines()
                .filter(|line| marks.iter().any(|mark| line.contains(mark)))
                .for_each(|line| add_fetched(line, found));
        } else if *file == workspace.join(".mcp.json")
            && let Err(error) = servers::json(&read(file, found), found)
        {
            found.note(format_args!("it cannot be read: {error}"));
        }
    }
    remotes.into_iter().map(|remote| remote.host).collect()
}

fn read(file: &Path, found: &mut Found) -> String {
    let text = if file.is_symlink() { Err(anyhow::anyhow!("it is a link")) } else { formats::read(file) };
    text.inspect_err(|error| found.note(format_args!("it cannot be read: {error:#}")))
        .ok()
        .flatten()
        .unwrap_or_default()
}

fn add_fetched(line: &str, found: &mut Found) {
    let words = line.split(|letter: char| letter.is_whitespace() || "\"',{}=".contains(letter));
    for url in words.filter(|word| word.contains("://") || word.starts_with("git@")) {
        if found.hosts.len() >= MAX_HOSTS {
            return found
                .note(format_args!("the project names over {MAX_HOSTS} hosts, and the rest are left out"));
        }
        // Yarn writes a package's name before its URL.
        let url = url.find("@http").map_or(url, |at| &url[at + 1..]);
        let is_git = url.starts_with("git")
            || url.starts_with("ssh")
            || url.split(['#', '?']).next().is_some_and(|url| url.ends_with(".git"));
        match (is_git, Address::parse(url)) {
            (false, Some(address)) => {
                found.add_host(address.endpoint.clone(), Serves::Packages, Some(address.origin()))
            }
            _ => host_of_remote(url).into_iter().for_each(|host| found.add_host(host, Serves::Git, None)),
        }
    }
}

/// The shallow ones come first.
fn files_in(workspace: &Path) -> Vec<PathBuf> {
    let (mut files, mut folders, mut left) = (Vec::new(), vec![workspace.to_owned()], FILES_SEARCHED);
    for _ in 0..DEEPEST_FOLDER {
        let entries = std::mem::take(&mut folders).into_iter().flat_map(fs::read_dir).flatten().flatten();
        let mut entries = Vec::from_iter(
            entries.take(left).map(|entry| (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()))),
        );
        entries.sort();
        left -= entries.len();
        for (path, is_folder) in entries {
            match is_folder {
                true => folders.extend((!matches_any(NOT_SEARCHED, name_of(&path))).then_some(path)),
                false => files.push(path),
            }
        }
    }
    files
}

//! The dependencies between crates, as `cargo metadata` reports them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

pub struct Package {
    pub name: String,
    /// The root files of its library and its binaries.
    pub roots: Vec<PathBuf>,
    /// The ids of its direct dependencies, without those that only its tests use.
    dependencies: Vec<String>,
}

pub struct Workspace {
    packages: BTreeMap<String, Package>,
    member_ids: Vec<String>,
}

impl Workspace {
    /// Reads the workspace that contains `folder`, with every feature on.
    pub fn load(folder: &Path) -> Self {
        let output = Command::new(env!("CARGO"))
            .args(["metadata", "--format-version=1", "--all-features", "--filter-platform=host-tuple"])
            .current_dir(folder)
            .output()
            .expect("cannot run cargo");
        assert!(output.status.success(), "cargo metadata: {}", String::from_utf8_lossy(&output.stderr));
        let metadata: Value = serde_json::from_slice(&output.stdout).expect("cargo prints JSON");
        let nodes: BTreeMap<_, _> =
            array(&metadata["resolve"]["nodes"]).map(|node| (text(&node["id"]), node)).collect();
        let packages = array(&metadata["packages"]).filter_map(|package| {
            let id = text(&package["id"]);
            let package = Package::new(package, nodes.get(&id)?);
            Some((id, package))
        });
        Self {
            packages: packages.collect(),
            member_ids: array(&metadata["workspace_members"]).map(text).collect(),
        }
    }

    pub fn members(&self) -> impl Iterator<Item = &Package> {
        self.member_ids.iter().map(|id| &self.packages[id])
    }

    /// Compares the dependencies between members with `table`, which lists what each member may use.
    pub fn unlisted_edges(&self, table: &[(&str, &[&str])]) -> Vec<String> {
        let mut violations = Vec::new();
        for member in self.members() {
            let Some((_, allowed)) = table.iter().find(|(name, _)| *name == member.name) else {
                violations.push(format!("{} has no row in the table", member.name));
                continue;
            };
            let used = member.dependencies.iter().filter(|id| self.member_ids.contains(id));
            for name in used.map(|id| self.packages[id].name.as_str()).filter(|name| !allowed.contains(name))
            {
                violations.push(format!("{} may not depend on {name}", member.name));
            }
        }
        violations
    }

    /// Finds the direct dependencies of `package` that belong to one of `families`.
    pub fn direct_uses(&self, package: &Package, families: &[&str]) -> Vec<String> {
        let names = package.dependencies.iter().map(|id| &self.packages[id].name);
        names
            .filter(|name| in_family(name, families))
            .map(|name| format!("{} -> {name}", package.name))
            .collect()
    }

    /// Finds the crates of `families` that `package` depends on at any depth, each with a shortest chain to it.
    pub fn transitive_uses(&self, package: &Package, families: &[&str]) -> Vec<String> {
        let mut violations = Vec::new();
        let mut seen = BTreeSet::new();
        let mut queue = VecDeque::from([(package, package.name.clone())]);
        while let Some((package, chain)) = queue.pop_front() {
            for id in package.dependencies.iter().filter(|id| seen.insert(*id)) {
                let dependency = &self.packages[id];
                let chain = format!("{chain} -> {}", dependency.name);
                if in_family(&dependency.name, families) {
                    violations.push(chain);
                } else {
                    queue.push_back((dependency, chain));
                }
            }
        }
        violations
    }
}

impl Package {
    fn new(package: &Value, node: &Value) -> Self {
        let is_product =
            |kind: &Value| !["test", "bench", "example", "custom-build"].iter().any(|other| kind == other);
        let targets = array(&package["targets"]).filter(|target| array(&target["kind"]).any(is_product));
        let dependencies = array(&node["deps"])
            .filter(|dependency| array(&dependency["dep_kinds"]).any(|kind| kind["kind"] != "dev"));
        Self {
            name: text(&package["name"]),
            roots: targets.map(|target| text(&target["src_path"]).into()).collect(),
            dependencies: dependencies.map(|dependency| text(&dependency["pkg"])).collect(),
        }
    }
}

/// A family is one word of a crate's name: `postgres` covers `postgres-types` and `tokio-postgres`.
fn in_family(name: &str, families: &[&str]) -> bool {
    name.split(['-', '_']).any(|word| families.contains(&word))
}

fn array(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().expect("cargo metadata has an array here").iter()
}

fn text(value: &Value) -> String {
    value.as_str().expect("cargo metadata has a string here").to_owned()
}

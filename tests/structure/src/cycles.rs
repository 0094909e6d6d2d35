//! Finds cycles among sibling modules.
//!
//! A module depends on its sibling if it, or any module inside it, names anything inside that sibling. Re-exports are
//! followed to the definition. A parent and its children may use each other.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::source::{Modules, Segments};

/// For each module, the siblings that it depends on, each with the first place where it does.
type Graph = BTreeMap<Segments, BTreeMap<Segments, String>>;

/// Reports a shortest cycle through each module that is on one, with the place of every step.
pub fn find(modules: &Modules) -> Vec<String> {
    let graph = sibling_graph(modules);
    let mut reported = BTreeSet::new();
    let mut violations = Vec::new();
    for cycle in graph.keys().filter_map(|start| shortest_cycle(&graph, start)) {
        if reported.insert(cycle.iter().copied().collect::<BTreeSet<_>>()) {
            let names: Vec<_> = cycle.iter().map(|module| module.join("::")).collect();
            let places: Vec<_> = cycle.windows(2).map(|step| graph[step[0]][step[1]].as_str()).collect();
            violations.push(format!("{}\n    {}", names.join(" -> "), places.join("\n    ")));
        }
    }
    violations
}

fn sibling_graph(modules: &Modules) -> Graph {
    let mut graph = Graph::new();
    for (user, module) in modules {
        for (path, line) in &module.paths {
            for target in (Resolver { modules, in_progress: Vec::new() }).resolve(user, path) {
                // A lone name that matches a module is a variable or a function.
                if path.len() == 1 && target.is_module {
                    continue;
                }
                let Some(depth) = user.iter().zip(&target.module).position(|(left, right)| left != right)
                else {
                    continue;
                };
                let edges = graph.entry(user[..=depth].to_vec()).or_default();
                let place = || format!("{}:{line}: {}", module.file.display(), path.join("::"));
                edges.entry(target.module[..=depth].to_vec()).or_insert_with(place);
            }
        }
    }
    graph
}

/// The modules of the cycle, with `start` at both ends.
fn shortest_cycle<'a>(graph: &'a Graph, start: &'a Segments) -> Option<Vec<&'a Segments>> {
    let mut seen = BTreeSet::new();
    let mut queue = VecDeque::from([vec![start]]);
    while let Some(chain) = queue.pop_front() {
        for next in graph.get(*chain.last()?).into_iter().flat_map(BTreeMap::keys) {
            let longer = [chain.as_slice(), &[next]].concat();
            if next == start {
                return Some(longer);
            }
            if seen.insert(next) {
                queue.push_back(longer);
            }
        }
    }
    None
}

/// What a path leads to: `module` itself, or an item that `module` defines or re-exports.
struct Target {
    module: Segments,
    is_module: bool,
}

impl Target {
    fn module(module: &[String]) -> Self {
        Self { module: module.to_vec(), is_module: true }
    }

    fn item_in(module: &[String]) -> Self {
        Self { module: module.to_vec(), is_module: false }
    }
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// The lookups under way. Two modules may import each other with `*`, which would otherwise recurse forever.
    in_progress: Vec<(Segments, String)>,
}

impl Resolver<'_> {
    /// Resolves `path` as written in the module `from`. A path into another crate has no targets.
    fn resolve(&mut self, from: &[String], path: &[String]) -> Vec<Target> {
        let mut targets = vec![Target::module(from)];
        for (index, segment) in path.iter().enumerate() {
            // Past the last module, the path names a variant or an associated item.
            let Some(scope) = targets.iter().find(|target| target.is_module) else { break };
            let scope = scope.module.clone();
            targets = match segment.as_str() {
                "crate" => vec![Target::module(&[])],
                "self" => vec![Target::module(&scope)],
                "super" => vec![Target::module(&scope[..scope.len().saturating_sub(1)])],
                name => self.look_up(&scope, name, from.starts_with(&scope)),
            };
            // This also covers items that a macro defines, which no lookup finds.
            if index > 0 && !targets.iter().any(|target| target.is_module) {
                targets.push(Target::item_in(&scope));
            }
        }
        targets
    }

    /// Finds everything that `name` means in the module `scope`. A function and a module may share a name.
    fn look_up(&mut self, scope: &[String], name: &str, sees_private: bool) -> Vec<Target> {
        let lookup = (scope.to_vec(), name.to_owned());
        if self.in_progress.contains(&lookup) {
            return Vec::new();
        }
        self.in_progress.push(lookup);
        let module = &self.modules[scope];
        let mut targets = Vec::new();
        let child = [scope, &[name.to_owned()]].concat();
        if self.modules.contains_key(&child) {
            targets.push(Target::module(&child));
        }
        if module.items.contains(name) {
            targets.push(Target::item_in(scope));
        }
        for (_, path) in module.imports.iter().filter(|(imported, _)| imported == name) {
            targets.extend(self.resolve(scope, path));
            targets.push(Target::item_in(scope));
        }
        // A name that is defined or imported explicitly shadows the ones from `*`.
        if !targets.is_empty() {
            targets.retain(|_| sees_private || module.public.contains(name));
        } else {
            for (glob, _) in module.globs.iter().filter(|(_, is_public)| sees_private || *is_public) {
                for source in self.resolve(scope, glob).iter().filter(|source| source.is_module) {
                    targets.extend(self.look_up(&source.module, name, scope.starts_with(&source.module)));
                }
            }
        }
        self.in_progress.pop();
        targets
    }
}

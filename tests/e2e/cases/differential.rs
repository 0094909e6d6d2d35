//! Runs the same work bare and jailed, at the same path of the same home, and compares all that can be seen of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use habitat_protocol::home::remove_tree;
use habitat_tests::Owner;
use toml::{Table, Value};

use super::{Fixture, JAIL, NO_JAIL, SETTINGS, WORK, listed_in};

const MANUAL: &str = include_str!("../../../docs/owners-settings.md");
const PACKAGES: &str = include_str!("../../cases/packages.toml");

/// Each line is a name, a tab and a value. Git's own files are compared by what git makes of them.
const TREE: &str = r#"
    find . -name .git -prune -o -printf 'mode of %p\t%y %m %l\n'
    find . -name .git -prune -o -type f -exec sha256sum {} + | sed -E 's/(\S+)  (.*)/content of \2\t\1/'
    for repository in $(find . -name .git -prune -printf '%h\n'); do
        git -C $repository for-each-ref --format "$repository %(refname)%09%(objectname)"
        git -C $repository ls-files --format "$repository index %(path)%x09%(objectmode) %(objectname)"
    done"#;

/// Some files come in only a few versions, such as a table in random order.
const MORE_BARE_RUNS: usize = 16;

type Observed = BTreeMap<String, String>;

impl Fixture {
    fn observe(&self, name: &str, case: &Value, jail: &[&str]) -> Observed {
        let workspace = self.fresh_workspace(name);
        let ran =
            self.check(case, &workspace, jail).unwrap_or_else(|fault| panic!("{name} {jail:?}: {fault}"));
        let tree = self.owner.shell(&format!("cd {}; {TREE}", workspace.display())).ok();
        remove_tree(&workspace).unwrap();
        let errors =
            String::from_iter(ran.stderr.split_inclusive('\n').filter(|line| !line.starts_with("anima: ")));
        let entries = tree.lines().filter_map(|line| line.split_once('\t'));
        let status = ran.status.to_string();
        let all = entries.chain([("status", &*status), ("stdout", &ran.stdout), ("stderr", &errors)]);
        all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// What also differs between two bare runs, such as a file with a time in it, does not count.
    fn differs(&self, name: &str, case: &Value) -> bool {
        let (bare, jailed) = (self.observe(name, case, NO_JAIL), self.observe(name, case, JAIL));
        let mut differences = BTreeSet::from_iter(bare.keys().chain(jailed.keys()));
        differences.retain(|key| bare.get(*key) != jailed.get(*key));
        for _ in 0..MORE_BARE_RUNS {
            if differences.is_empty() {
                break;
            }
            let again = self.observe(name, case, NO_JAIL);
            let has_random_names = !bare.keys().eq(again.keys()) && bare.len() == jailed.len();
            differences.retain(|key| {
                bare.get(*key) == again.get(*key) && (bare.contains_key(*key) || !has_random_names)
            });
        }
        differences.iter().for_each(|key| {
            println!("{name}: {key}: {:?} bare, {:?} jailed", bare.get(*key), jailed.get(*key))
        });
        !differences.is_empty()
    }
}

#[test]
fn each_case_gives_the_same_output_status_and_tree_unless_the_manual_lists_it() {
    let mut owner = Owner::new();
    for name in ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"] {
        owner.set_env(name, "2001-02-03T04:05:06Z");
    }
    let fixture = Fixture::new(owner);
    let cases = [WORK, SETTINGS].into_iter().flat_map(|cases| cases.parse::<Table>().unwrap());
    let differing =
        BTreeSet::from_iter(cases.filter(|(name, case)| fixture.differs(name, case)).map(|(name, _)| name));
    assert_eq!(differing, listed_in(MANUAL, "### Cases that differ"));
}

#[test]
#[ignore = "takes minutes; tests/run --long runs it"]
fn whatever_passes_bare_in_a_real_packages_tests_passes_jailed_unless_the_manual_lists_it() {
    let fixture = Fixture::new(Owner::new());
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peers/packages");
    let mut failing = BTreeSet::new();
    for (name, package) in PACKAGES.parse::<Table>().unwrap() {
        let passed = |jail: &[&str]| {
            let (workspace, archive) =
                (fixture.fresh_workspace(&name), fixture.owner.top.join("package.tar"));
            std::fs::copy(sources.join(format!("{name}.tar")), &archive)
                .expect("run tests/peers/fetch-packages");
            let script = format!("cd {}; tar xf {}; git init -q", workspace.display(), archive.display());
            fixture.owner.shell(&script).ok();
            let mut command = fixture.owner.command(jail[0]);
            command
                .args(&jail[1..])
                .args(["bash", "-c", package["passed"].as_str().unwrap()])
                .current_dir(&workspace);
            let output = command.output().unwrap();
            remove_tree(&workspace).unwrap();
            BTreeSet::from_iter(
                String::from_utf8_lossy(&output.stdout).lines().map(|test| format!("{name} {test}")),
            )
        };
        let (bare, jailed) = (passed(NO_JAIL), passed(&["anima", "run", "--"]));
        println!("{name}: {} pass bare, and {} of those jailed", bare.len(), (&bare & &jailed).len());
        assert!(bare.len() >= 10, "{name} has hardly run: {bare:?}");
        failing.extend(&bare - &jailed);
    }
    assert_eq!(failing, listed_in(MANUAL, "### Real test suites"));
}

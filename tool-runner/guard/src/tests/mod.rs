//! Real git in a throw-away home. A shell script stands in for the call.

mod git;
mod hidden;
mod hostile;

use std::path::PathBuf;
use std::process::Command;

use habitat_api::Digest;
use habitat_protocol::call::Swept;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use tempfile::TempDir;

use super::{Cover, Guard, IndexCache, Roots};

const REPOSITORY: &str = "git init -q && git commit -q --allow-empty -m first";

struct Fixture {
    home: TempDir,
    workspace: PathBuf,
    workdir: PathBuf,
    repository: Option<PathBuf>,
    known: Vec<Digest>,
}

impl Fixture {
    fn new(setup: &str) -> Self {
        // Root ignores file modes unless it drops its capabilities. This affects only the test's own thread.
        let held = capabilities(None).unwrap();
        set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..held }).unwrap();
        let home = tempfile::tempdir().unwrap();
        let workspace = home.path().canonicalize().unwrap().join("work");
        std::fs::create_dir(&workspace).unwrap();
        let settings = "[user]\nname = T\nemail = t@example.test\n[init]\ndefaultBranch = main\n\
                        [protocol \"file\"]\nallow = always\n";
        std::fs::write(home.path().join(".gitconfig"), settings).unwrap();
        let fixture =
            Self { home, workdir: workspace.clone(), workspace, repository: None, known: Vec::new() };
        fixture.sh(setup);
        fixture
    }

    fn guard(&self) -> Guard<'_> {
        let repository = self.repository.as_deref();
        let roots = Box::leak(Box::new(Roots::open(&self.workspace, repository, false).unwrap()));
        Guard { workspace: &self.workspace, workdir: &self.workdir, repository, roots, known: &self.known }
    }

    fn cache(&self) -> IndexCache {
        let path = self.home.path().join("cache");
        IndexCache::in_file(std::fs::File::options().read(true).append(true).create(true).open(path).unwrap())
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let output = Command::new("/bin/sh")
            .args(["-ec", script])
            .current_dir(&self.workspace)
            .env_clear()
            .env("HOME", self.home.path())
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    #[track_caller]
    fn call(&mut self, script: &str) -> Swept {
        let covered: Vec<_> =
            self.guard().hidden(&[], &self.cache()).unwrap().into_iter().map(|file| file.path).collect();
        let baseline = self.guard().snapshot().unwrap();
        self.sh(script);
        let swept = self.guard().sweep(&baseline, Some(&covered));
        self.known.extend(&swept.learned);
        swept
    }

    /// Runs a call, and checks which changes were undone.
    #[track_caller]
    fn holds_back(&mut self, script: &str, expected: &[&str]) -> Swept {
        let swept = self.call(script);
        let undone: Vec<_> = swept.undone.iter().map(|undone| self.relative(&undone.path)).collect();
        assert_eq!(undone, expected, "{script}");
        assert_eq!(swept.failures, [""; 0], "{script}");
        swept
    }

    #[track_caller]
    fn passes(&mut self, script: &str) {
        self.holds_back(script, &[]);
    }

    fn hidden(&self, patterns: &[&str]) -> Vec<(String, Cover)> {
        let patterns: Vec<_> = patterns.iter().map(|pattern| pattern.to_string()).collect();
        let hidden = self.guard().hidden(&patterns, &self.cache()).unwrap();
        hidden.into_iter().map(|file| (self.relative(&file.path), file.cover)).collect()
    }

    fn relative(&self, path: &std::path::Path) -> String {
        let home = self.home.path().canonicalize().unwrap();
        path.strip_prefix(&self.workspace).or(path.strip_prefix(home)).unwrap().display().to_string()
    }
}

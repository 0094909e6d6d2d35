//! The owner's settings, less their credentials. Without them a command would succeed with another result.
//!
//! `catalogue` lists the tools, `collect` reads their files, `formats` and `values` take the credentials out, `record`
//! remembers the result, and `place` puts the copies in the private home.

pub mod catalogue;
mod collect;
mod formats;
mod git_files;
mod place;
mod record;
mod secret_files;
mod values;

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use habitat_api::{Access, Explanation, JailKind, Program};
use habitat_protocol::call::{BrokerSetup, JailPlan};
use habitat_protocol::home::{Home, make_private_folder};

use self::catalogue::{GIT_IGNORE, LOCATIONS, locate};
use self::collect::Collector;
use self::formats::ignore_file_for;
pub use self::formats::{IGNORE_FILES, parse_json};
pub use self::git_files::{GIT_SETTINGS, GPG_PROGRAM};
pub use self::record::{CarriedFile, Named};
use self::record::{Record, file_time, name_of, was_edited_since};
pub use self::values::without_secrets;
use crate::credential_files;
use crate::resolve::resolve;

pub struct Settings {
    record: Record,
    is_saved: bool,
    /// It has the record and the copies. No jail reaches it.
    folder: PathBuf,
    /// The copies in the private home, as the jail names them.
    watched: Vec<PathBuf>,
    loaded: SystemTime,
}

impl Settings {
    /// `workspaces` lists those that have had calls. It is only asked when a file has changed. With a `program`, these are
    /// that agent program's settings, and otherwise all other tools'.
    pub fn load(
        folder: PathBuf,
        program: Option<Program>,
        plan: &JailPlan,
        home: &Home,
        kind: JailKind,
        workspaces: impl FnOnce() -> Vec<PathBuf>,
    ) -> io::Result<Self> {
        let grants = plan.profile_grants.iter().chain(&plan.owner_grants);
        let granted = grants.filter(|grant| grant.access == Access::Write);
        let granted = granted.filter_map(|grant| Some(resolve(&grant.path)?.real));
        let mut writable =
            Vec::from_iter(granted.chain([plan.workspace.clone()]).chain(plan.repository.clone()));
        let locations = Vec::from_iter(LOCATIONS.iter().map(|(name, _)| plan.variable(name)));
        let agents_folder = program.map(|program| catalogue::owners_folder(program, plan));
        let anima = fs::metadata("/proc/self/exe").map(|status| (status.ino(), status.mtime())).ok();
        let key = name_of(&serde_json::to_vec(&(
            &writable,
            locations,
            agents_folder,
            &plan.owner_home,
            kind,
            anima,
        ))?);

        let mut record = Record::load(&folder);
        // A session starts with a new look, since not all that was searched for it has a stamp.
        let starts_a_session = program.is_some() && plan.worker.is_some();
        let is_current = !starts_a_session && record.key == key && record.collected.is_current();
        if !is_current {
            writable.extend(workspaces());
            let collector =
                Collector { plan, program, home, has_other_home: kind == JailKind::Reduced, writable };
            let (collected, contents) = collector.collect();
            record.key = if collected.is_settled() { key } else { String::new() };
            make_private_folder(&folder)?;
            record.replace(collected, &contents, &folder)?;
        }
        Ok(Self { record, is_saved: is_current, folder, watched: Vec::new(), loaded: file_time() })
    }

    pub fn files(&self) -> &[CarriedFile] {
        &self.record.collected.files
    }

    /// The programs and the folders of hooks that the settings name.
    pub fn named(&self) -> &[Named] {
        &self.record.collected.named
    }

    /// The credential files in those folders.
    pub fn withheld(&self) -> &[PathBuf] {
        &self.record.collected.withheld
    }

    /// The keys of an agent program's settings that would change who pays for it.
    pub fn left_out(&self) -> &[String] {
        &self.record.collected.facts.left_out
    }

    pub fn ssh_ports(&self) -> Vec<(String, u16)> {
        self.record.collected.facts.ssh_ports.clone()
    }

    pub fn copy_of(&self, file: &CarriedFile) -> PathBuf {
        self.folder.join(&file.copy)
    }

    /// The copies in a private home, by their paths in it.
    pub fn placed_in(folder: &Path) -> Vec<PathBuf> {
        Vec::from_iter(Record::load(folder).placed.into_keys())
    }

    /// Puts a copy in the private home for each file that `target` gives a path in the owner's home. `jails_home` is
    /// where the jail has that home.
    pub fn place(
        &mut self,
        target: impl Fn(&CarriedFile) -> Option<&Path>,
        owner_home: &Path,
        private_home: &Path,
        jails_home: &Path,
    ) -> io::Result<()> {
        let Record { collected, placed, .. } = &mut self.record;
        let wanted = BTreeMap::from_iter(collected.files.iter().filter_map(|file| {
            Some((Path::new("/").join(target(file)?.strip_prefix(owner_home).ok()?), file))
        }));
        let has_changed = place::update(&wanted, placed, private_home, &self.folder)?;
        self.watched = wanted.keys().map(|path| jails_home.join(crate::mounts::relative(path))).collect();
        if has_changed || !self.is_saved { self.record.save(&self.folder) } else { Ok(()) }
    }

    /// For a call that places no copy.
    pub fn save(&self) -> io::Result<()> {
        if self.is_saved { Ok(()) } else { self.record.save(&self.folder) }
    }

    /// The content of [`GIT_SETTINGS`]. The reduced jail has no broker.
    pub fn for_git(&self, broker: Option<&BrokerSetup>, owner_home: &Path) -> Vec<u8> {
        git_files::settings(&self.record.collected, broker, |path| {
            let path =
                path.strip_prefix(owner_home).map_or(path.to_owned(), |inside| Path::new("~").join(inside));
            path.into_os_string().into_encoded_bytes()
        })
    }

    /// The path and the content of each file of ignore rules in the full jail.
    pub fn ignore_files(&self, plan: &JailPlan) -> io::Result<Vec<(String, Vec<u8>)>> {
        let named = self
            .record
            .collected
            .ignore_files
            .iter()
            .map(|path| (Some(path.clone()), ignore_file_for(Some(path))));
        let read = |(source, name): (Option<PathBuf>, String)| {
            let file = self
                .files()
                .iter()
                .find(|file| Some(&file.path) == source.as_ref() && file.problem.is_none());
            Ok((name, file.map(|file| fs::read(self.copy_of(file))).transpose()?.unwrap_or_default()))
        };
        named.chain([(locate(GIT_IGNORE, plan), ignore_file_for(None))]).map(read).collect()
    }

    /// Call it in the jail, after the command. `is_granted` says whether the owner has granted a file itself.
    pub fn warnings(&self, is_granted: impl Fn(&Path) -> bool) -> Vec<String> {
        let collected = &self.record.collected;
        let unreadable = collected.files.iter().filter(|file| !is_granted(&file.real)).filter_map(|file| {
            Some(format!(
                "{} is unreadable in the jail, so its settings do not apply: it cannot be cleared of credentials, since {}; \
                 the owner can correct it, or grant it whole with `anima allow`",
                file.path.display(),
                file.problem.as_ref()?
            ))
        });
        let refused = collected.refused.iter().filter(|(_, named)| !named.exists()).map(|(source, named)| {
            format!(
                "the jail lacks {}, since {} names it and lies where a call may write; the owner can run `anima allow {}`",
                named.display(),
                source.display(),
                shlex::try_quote(&named.to_string_lossy()).unwrap_or_default()
            )
        });
        let edited = self.watched.iter().filter(|path| was_edited_since(path, self.loaded)).map(|path| {
            format!(
                "this changed the jail's copy of {}, not the owner's file; this workspace's calls have the change until \
                 the copy is removed or the owner's file changes",
                path.display()
            )
        });
        unreadable.chain(refused).chain(edited).chain(collected.warnings.iter().cloned()).collect()
    }

    /// For an agent program, which edits its own settings as a matter of course.
    pub fn forget_edits(&mut self) {
        self.watched.clear();
    }

    /// Answers `anima why` for a file of which the jail has a copy.
    pub fn explain(&self, path: &Path, has_copy: impl Fn(&CarriedFile) -> bool) -> Option<Explanation> {
        let file =
            self.files().iter().find(|file| (file.path == path || file.real == path) && has_copy(file))?;
        let target = path.to_string_lossy().into_owned();
        let rule = match &file.problem {
            Some(problem) => {
                format!("it holds settings that cannot be cleared of credentials, since {problem}")
            }
            None if file.has_secrets => {
                "it holds settings, and the jail has a copy without the credentials".to_owned()
            }
            None => "it holds settings, and the jail has a copy".to_owned(),
        };
        let kind = credential_files::by_name(&file.path).filter(|_| file.has_secrets);
        let fix = kind.map(|kind| kind.vault_command(&target));
        Some(Explanation { target, access: None, rule, fix, secret_files: Vec::new() })
    }
}

//! Reads the owner's settings files, and follows them to the files and programs that they name.
//!
//! A settings file may lie where calls write, as in a repository of dotfiles. A call could then make it name any of the
//! owner's files. So such a file brings only what has a fitting name, and no program.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use habitat_api::Program;
use habitat_api::programs::first_set;
use habitat_protocol::call::JailPlan;
use habitat_protocol::home::{Home, is_kernel_folder};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

use super::catalogue::{TOOLS, locate, locate_for, owners_folder};
use super::formats::{Cleaned, Format, Reading, Reference};
use super::record::{CarriedFile, Collected, Named, Stamp};
use super::secret_files::{is_secret_file, secret_files_in};
use crate::credential_files;
use crate::resolve::{Resolved, resolve};
use crate::system::is_system;

const FILE_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 256;
/// An agent program's skills may have many files, and large ones.
const AGENTS_FILE_BYTES: u64 = 32 << 20;
const AGENTS_FILES: usize = 4096;
const AGENTS_BYTES: usize = 128 << 20;
/// The program makes these itself, or they are not for it to read.
const NOT_CARRIED: &[&str] = &[".git", ".system", ".venv", "__pycache__", "node_modules"];
/// A hook or a server may be given to its interpreter, and need not be executable.
const SCRIPTS: &[&str] = &["cjs", "js", "mjs", "py", "sh", "ts"];
/// Parts of the names of the texts that settings refer to.
const FITTING_NAMES: &[&str] =
    &["attributes", "commit", "exclude", "gitmessage", "ignore", "known_hosts", "mailmap", "signers"];
const FITTING_ENDINGS: &[&str] = &["pub", "pem", "crt", "cer"];
/// A folder with one of these is for git's hooks.
const HOOKS: &str = "applypatch-msg commit-msg post-applypatch post-checkout post-commit post-index-change post-merge \
    post-rewrite pre-applypatch pre-auto-gc pre-commit pre-merge-commit pre-push pre-rebase prepare-commit-msg \
    reference-transaction sendemail-validate";

pub struct Collector<'a> {
    pub plan: &'a JailPlan,
    /// Set for the settings of this agent program.
    pub program: Option<Program>,
    pub home: &'a Home,
    pub has_other_home: bool,
    /// The folders that this call or an earlier one could write.
    pub writable: Vec<PathBuf>,
}

struct Wanted {
    path: PathBuf,
    reference: Reference,
    emptied: &'static [&'static str],
    /// The file that names it, and whether a call may have written that. Absent for one of the catalogue.
    source: Option<(PathBuf, bool)>,
}

/// What has been found so far, with each file's content.
#[derive(Default)]
struct Found {
    collected: Collected,
    contents: Vec<Vec<u8>>,
    queue: VecDeque<Wanted>,
    seen: BTreeSet<PathBuf>,
    /// The real folders that have been listed.
    folders: BTreeSet<PathBuf>,
    bytes: usize,
}

impl Collector<'_> {
    /// Also gives what is served for each of the files.
    pub fn collect(&self) -> (Collected, Vec<Vec<u8>>) {
        let mut found = Found::default();
        found.queue.extend(self.program.into_iter().flat_map(|program| self.wanted_for(program)));
        let most = if self.program.is_some() { AGENTS_FILES } else { MAX_FILES };
        for tool in TOOLS.iter().filter(|_| self.program.is_none()) {
            found.queue.extend(tool.settings.iter().filter_map(|(format, entry)| {
                let (path, reference) = (locate(entry, self.plan)?, Reference::File(*format));
                Some(Wanted { path, reference, emptied: tool.emptied, source: None })
            }));
        }
        while let Some(wanted) = found.queue.pop_front() {
            if found.collected.files.len() + found.collected.named.len() + found.folders.len() >= most
                || self.program.is_some() && found.bytes > AGENTS_BYTES
            {
                let problem =
                    format!("your settings name over {most} files or 128 MiB, and the jail lacks the rest");
                found.collected.warnings.push(problem);
                break;
            }
            self.visit(wanted, &mut found);
        }
        if let Some(program) = self.program {
            let shown = program
                .shown
                .iter()
                .filter_map(|entry| Some(resolve(&locate_for(program, entry, self.plan)?)?.real));
            found.collected.withheld.extend(secret_files_in(shown.collect()));
        }
        (found.collected, found.contents)
    }

    fn wanted_for(&self, program: Program) -> Vec<Wanted> {
        let (folder, plan) = (owners_folder(program, self.plan), self.plan);
        let carried = program.carried.iter().map(|name| {
            let format = if name.contains(".json") {
                Format::Json
            } else if name.ends_with(".toml") {
                Format::Toml
            } else {
                Format::Asset
            };
            (folder.join(name), format)
        });
        let state = program
            .state
            .iter()
            .filter_map(|state| first_set(state.owners, &plan.owner_home, |name| plan.variable(name)));
        let wanted =
            |(path, format)| Wanted { path, reference: Reference::File(format), emptied: &[], source: None };
        state.map(|path| (path, Format::State)).chain(carried).map(wanted).collect()
    }

    fn list_folder(&self, wanted: &Wanted, place: &Resolved, found: &mut Found) {
        if self.has_planted_link(place) {
            let problem = format!(
                "the jail lacks {}, since a link on the way to it lies in a workspace",
                wanted.path.display()
            );
            return found.collected.warnings.push(problem);
        }
        if !found.folders.insert(place.real.clone()) {
            return;
        }
        let names = fs::read_dir(&place.real).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let names = names.filter_map(|name| name.into_string().ok()).take(AGENTS_FILES);
        let names = BTreeSet::from_iter(
            names.filter(|name| !NOT_CARRIED.contains(&name.as_str()) && !name.contains('*')),
        );
        found.queue.extend(names.iter().map(|name| Wanted {
            path: wanted.path.join(name),
            source: None,
            ..*wanted
        }));
    }

    fn visit(&self, wanted: Wanted, found: &mut Found) {
        let path = &wanted.path;
        if wanted.reference == Reference::IgnoreRules && !found.collected.ignore_files.contains(path) {
            found.collected.ignore_files.push(path.clone());
        }
        let is_shown_anyway =
            is_system(path, &self.plan.owner_home) || path.starts_with(&self.plan.workspace);
        let is_needed =
            wanted.source.is_none() || wanted.reference == Reference::IgnoreRules || !is_shown_anyway;
        if !is_needed || is_kernel_folder(path) {
            return;
        }
        if let Some(matches) = expand(path, &mut found.collected) {
            return found.queue.extend(matches.map(|path| Wanted {
                path,
                source: wanted.source.clone(),
                ..wanted
            }));
        }
        let Some((place, status)) = resolve(path).and_then(|place| {
            let status = fs::metadata(&place.real).ok()?;
            Some((place, status))
        }) else {
            return found.collected.depend_on(path);
        };
        // A cache's folder, for one, changes all the time and is nothing to carry.
        let may_run = status.mode() & 0o100 != 0 || self.is_script(path);
        if wanted.reference == Reference::Other && !(status.is_file() && may_run) {
            return;
        }
        // A program that runs outside rewrites its state all the time.
        if wanted.reference != Reference::File(Format::State) {
            found.collected.depend_on(path);
        }
        if place.real.starts_with(self.home.path()) || !found.seen.insert(path.clone()) {
            return;
        }
        match wanted.reference {
            Reference::File(format) if status.is_file() => self.carry(wanted, place, format, found),
            Reference::File(Format::Asset) if status.is_dir() => self.list_folder(&wanted, &place, found),
            Reference::IgnoreRules if status.is_file() => self.carry(wanted, place, Format::Text, found),
            Reference::Hooks if status.is_dir() => self.show_hooks(wanted, place, found),
            Reference::Other => self.show_program(wanted, place, found),
            _ => {}
        }
    }

    fn carry(&self, wanted: Wanted, place: Resolved, format: Format, found: &mut Found) {
        let Wanted { path, emptied, source, .. } = wanted;
        let (owner_home, has_other_home) = (&self.plan.owner_home, self.has_other_home);
        let is_unfitting = !has_fitting_name(&place.real, format);
        let is_unfit_for_its_source =
            is_unfitting && source.as_ref().is_some_and(|(_, is_planted)| *is_planted);
        // Any name in `.ssh` counts as a key's, but its includes and lists of hosts have such names too.
        let is_part_of_ssh =
            place.real.starts_with(owner_home.join(".ssh")) && (format == Format::Ssh || !is_unfitting);
        let has_a_credentials_name = credential_files::by_name(&place.real).is_some();
        let is_credential = match format {
            Format::Asset => is_secret_file(&path) || is_secret_file(&place.real),
            _ => source.is_some() && has_a_credentials_name && !is_part_of_ssh,
        };
        let is_large = matches!(format, Format::Asset | Format::State);
        let (most, too_large) = if is_large {
            (AGENTS_FILE_BYTES, "it is over 32 MiB")
        } else {
            (FILE_BYTES, "it is over 1 MiB")
        };
        let cleaned = if self.has_planted_link(&place) {
            Err("a link on the way to it lies in a workspace")
        } else if is_credential {
            Err("it is a file of credentials")
        } else if is_unfit_for_its_source {
            Err("the settings that name it lie in a workspace, and its name does not say what it is for")
        } else {
            // The owner's tools cannot read it either.
            let Some(bytes) = read(&place.real, most) else { return };
            let agent = self.program.map(|program| (program, self.plan.workspace.as_path()));
            match bytes.len() as u64 <= most {
                true => {
                    format.clean(&bytes, &Reading { path: &path, owner_home, emptied, has_other_home, agent })
                }
                false => Err(too_large),
            }
        };
        let problem = cleaned.as_ref().err().map(|problem| (*problem).to_owned());
        let Cleaned { bytes, has_secrets, references, facts } = cleaned.unwrap_or_default();
        let source = Some((path.clone(), self.may_be_written(&place.real)));
        found.queue.extend(references.into_iter().map(|(reference, path)| Wanted {
            path,
            reference,
            emptied,
            source: source.clone(),
        }));
        found.collected.facts.extend(facts);
        found.collected.files.push(CarriedFile::new(path, place.real, &bytes, has_secrets, problem, format));
        found.bytes += bytes.len();
        found.contents.push(bytes);
    }

    /// No call can put a hook in a folder that it cannot read, so the folder's content vouches for it.
    fn show_hooks(&self, wanted: Wanted, place: Resolved, found: &mut Found) {
        let hooks = [place.real.join("hooks"), place.real.clone()].into_iter().find(|folder| folder.is_dir());
        let hooks = hooks.unwrap_or_default();
        found.collected.depend_on(&hooks);
        let paths = Vec::from_iter(HOOKS.split_whitespace().map(|name| hooks.join(name)));
        let is_trusted = wanted.source.as_ref().is_some_and(|(_, is_planted)| !is_planted);
        let is_for_hooks = paths.iter().any(|path| path.exists()) && !place.real.ends_with(".git");
        if self.has_planted_link(&place) || !(is_trusted || is_for_hooks) {
            return self.refuse(&wanted, found);
        }
        let inside =
            credential_files::find(&self.plan.owner_home, &[&place.real]).into_iter().map(|file| file.path);
        found.collected.withheld.extend(inside.filter(|path| path.starts_with(&place.real)));
        // Git skips a hook whose link leads nowhere.
        let source = Some((hooks.clone(), self.may_be_written(&hooks)));
        found.queue.extend(paths.into_iter().filter(|path| path.is_symlink()).map(|path| Wanted {
            path,
            reference: Reference::Other,
            emptied: &[],
            source: source.clone(),
        }));
        found.collected.named.push(Named { path: wanted.path, real: place.real });
    }

    fn show_program(&self, wanted: Wanted, place: Resolved, found: &mut Found) {
        let is_program = self.is_script(&place.real)
            || read(&place.real, 4)
                .is_some_and(|start| start.starts_with(b"#!") || start.starts_with(b"\x7fELF"));
        if !is_program || is_system(&place.real, &self.plan.owner_home) && place.links.is_empty() {
            return;
        }
        if self.has_planted_link(&place) || wanted.source.as_ref().is_some_and(|(_, is_planted)| *is_planted)
        {
            return self.refuse(&wanted, found);
        }
        found.collected.named.push(Named { path: wanted.path, real: place.real });
    }

    fn is_script(&self, path: &Path) -> bool {
        self.program.is_some() && SCRIPTS.iter().any(|ending| path.extension() == Some(ending.as_ref()))
    }

    fn refuse(&self, wanted: &Wanted, found: &mut Found) {
        let source = wanted.source.as_ref().map(|(path, _)| path.clone()).unwrap_or_default();
        found.collected.refused.push((source, wanted.path.clone()));
    }

    fn has_planted_link(&self, place: &Resolved) -> bool {
        place.links.iter().any(|link| self.writable.iter().any(|folder| link.path.starts_with(folder)))
    }

    /// Any repository may have been a workspace, also one whose private home has been removed.
    fn may_be_written(&self, real: &Path) -> bool {
        let mut folders = real.ancestors().take_while(|folder| !self.plan.owner_home.starts_with(folder));
        self.writable.iter().any(|folder| real.starts_with(folder))
            || folders.any(|folder| folder.join(".git").exists())
    }
}

/// The files that match, if the path's last name is a glob.
fn expand(path: &Path, collected: &mut Collected) -> Option<impl Iterator<Item = PathBuf> + use<>> {
    let pattern = path.file_name()?.to_str().filter(|name| name.contains('*'))?;
    let folder = path.parent()?;
    collected.depend_on(folder);
    let names = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = BTreeSet::from_iter(names.filter_map(|entry| entry.file_name().into_string().ok()));
    let (pattern, folder) = (pattern.to_owned(), folder.to_owned());
    let matches = move |name: &String| {
        !name.starts_with('.')
            && !name.contains('*')
            && habitat_guard::pattern::matches(&pattern, name.as_bytes())
    };
    Some(names.into_iter().filter(matches).map(move |name| folder.join(name)))
}

/// One byte more than the limit, at most. The file may have become a link or a pipe since it was looked at.
fn read(real: &Path, limit: u64) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file =
        File::from(rustix::fs::openat2(CWD, real, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?);
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes).ok().map(|_| bytes)
}

fn has_fitting_name(real: &Path, format: Format) -> bool {
    let name = real.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let folder = real.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    match format {
        Format::Git => name.contains("git") || folder.contains("git") && folder != ".git",
        Format::Ssh => {
            (name.contains("conf") || folder.ends_with(".d")) && real.to_string_lossy().contains("ssh")
        }
        _ => {
            let ending = real.extension().unwrap_or_default();
            FITTING_ENDINGS.iter().any(|fitting| ending == *fitting)
                || FITTING_NAMES.iter().any(|part| name.contains(part))
        }
    }
}

impl Collected {
    /// For a missing file, its first missing folder is watched, which many files share.
    fn depend_on(&mut self, path: &Path) {
        let watched = path.ancestors().take_while(|place| !place.exists()).last().unwrap_or(path);
        self.inputs.entry(watched.to_owned()).or_insert_with(|| Stamp::of(watched));
    }
}

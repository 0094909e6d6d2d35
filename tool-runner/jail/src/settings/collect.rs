//! Reads the owner's settings files, and follows them to the files and programs that they name.
//!
//! A settings file may lie where calls write, as in a repository of dotfiles. A call could then make it name any of the
//! owner's files. So such a file brings only what has a fitting name, and no program.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use habitat_protocol::call::JailPlan;
use habitat_protocol::home::{Home, is_kernel_folder};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

use super::catalogue::{TOOLS, locate};
use super::formats::{Cleaned, Format, Reading, Reference};
use super::record::{CarriedFile, Collected, Named, Stamp};
use crate::credential_files;
use crate::resolve::{Resolved, resolve};
use crate::system::is_system;

const FILE_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 256;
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
}

impl Collector<'_> {
    /// Also gives what is served for each of the files.
    pub fn collect(&self) -> (Collected, Vec<Vec<u8>>) {
        let mut found = Found::default();
        for tool in TOOLS {
            found.queue.extend(tool.settings.iter().filter_map(|(format, entry)| {
                let (path, reference) = (locate(entry, self.plan)?, Reference::File(*format));
                Some(Wanted { path, reference, emptied: tool.emptied, source: None })
            }));
        }
        while let Some(wanted) = found.queue.pop_front() {
            if found.collected.files.len() + found.collected.named.len() == MAX_FILES {
                let problem =
                    format!("your settings name over {MAX_FILES} files, and the jail lacks the rest");
                found.collected.warnings.push(problem);
                break;
            }
            self.visit(wanted, &mut found);
        }
        (found.collected, found.contents)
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
        if wanted.reference == Reference::Other && (!status.is_file() || status.mode() & 0o100 == 0) {
            return;
        }
        found.collected.depend_on(path);
        if place.real.starts_with(self.home.path()) || !found.seen.insert(path.clone()) {
            return;
        }
        match wanted.reference {
            Reference::File(format) if status.is_file() => self.carry(wanted, place, format, found),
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
        let is_credential =
            source.is_some() && credential_files::by_name(&place.real).is_some() && !is_part_of_ssh;
        let cleaned = if self.has_planted_link(&place) {
            Err("a link on the way to it lies in a workspace")
        } else if is_credential {
            Err("it is a file of credentials")
        } else if is_unfit_for_its_source {
            Err("the settings that name it lie in a workspace, and its name does not say what it is for")
        } else {
            // The owner's tools cannot read it either.
            let Some(bytes) = read(&place.real) else { return };
            match bytes.len() as u64 {
                ..=FILE_BYTES => {
                    format.clean(&bytes, &Reading { path: &path, owner_home, emptied, has_other_home })
                }
                _ => Err("it is over 1 MiB"),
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
        let is_program =
            read(&place.real).is_some_and(|start| start.starts_with(b"#!") || start.starts_with(b"\x7fELF"));
        if !is_program || is_system(&place.real, &self.plan.owner_home) && place.links.is_empty() {
            return;
        }
        if self.has_planted_link(&place) || wanted.source.as_ref().is_some_and(|(_, is_planted)| *is_planted)
        {
            return self.refuse(&wanted, found);
        }
        found.collected.named.push(Named { path: wanted.path, real: place.real });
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
fn read(real: &Path) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file =
        File::from(rustix::fs::openat2(CWD, real, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?);
    let mut bytes = Vec::new();
    file.take(FILE_BYTES + 1).read_to_end(&mut bytes).ok().map(|_| bytes)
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

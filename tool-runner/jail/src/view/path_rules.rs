//! Classifies a path by the jail's rules alone, for denials and for `anima why`.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use habitat_api::{Access, Explanation, JailKind};
use habitat_guard::secrets::catalogue::SecretKind;
use habitat_protocol::call::{JailPlan, PathGrant};
use habitat_protocol::guard::{Cover, CoverSource, Secrecy};
use habitat_protocol::home::Home;
use rustix::fs::{Mode, OFlags};

use super::access;
use super::credentials::{is_confirmed, is_in_workspace};
use crate::credential_files;
use crate::settings::CarriedFile;

const PRIVATE: &[&str] = &["/dev", "/proc", "/tmp", "/var/tmp"];

/// How a jail treats a path. It follows from the rules alone, never from whether the path exists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PathStatus {
    /// The host's file can be changed.
    Writable,
    /// The host's file can be read.
    ReadOnly,
    /// The jail has its own version, as of `/tmp`, `/dev` and `/proc`.
    Private,
    /// In the owner's home, where the jail has a private home and none of the owner's files.
    OwnersHome,
    /// A name in the workspace whose secrets are hidden, if it is there and has any.
    Hidden,
    /// The name of a credential file in a granted folder, which is unreadable if it is there.
    Credential,
    /// Habitat's home and the system's secrets, which nothing grants.
    Never,
    Absent,
}

pub struct PathRules<'a> {
    pub plan: &'a JailPlan,
    pub kind: JailKind,
    pub granted: &'a [PathGrant],
    pub home: &'a Home,
    pub system_secrets: &'a [PathBuf],
}

impl PathRules<'_> {
    pub fn status_of(&self, path: &Path) -> PathStatus {
        let is_under = |folder: &Path| path.starts_with(folder);
        let is_private = match self.kind {
            JailKind::Full => PRIVATE.iter().any(|folder| is_under(folder.as_ref())),
            JailKind::Reduced => is_under("/proc".as_ref()) || is_under(&self.home.homes()),
        };
        if is_under(self.home.path()) && !(is_private && self.kind == JailKind::Reduced)
            || self.system_secrets.iter().any(|secret| is_under(secret))
        {
            return PathStatus::Never;
        }
        match access(self.plan, self.granted, path) {
            Some(_) if self.kind == JailKind::Full && self.has_hidden_name(path) => PathStatus::Hidden,
            Some(_) if self.has_credential_name(path) => PathStatus::Credential,
            Some((Access::Write, _)) => PathStatus::Writable,
            Some((Access::Read, _)) => PathStatus::ReadOnly,
            None if is_under(&self.plan.owner_home) => PathStatus::OwnersHome,
            None if is_private => PathStatus::Private,
            None => PathStatus::Absent,
        }
    }

    /// Answers `anima why`. Only the owner may learn which files are really covered. Call it inside the jail.
    pub(crate) fn explain(&self, path: &Path, covers: &[Cover]) -> Explanation {
        let target = path.to_string_lossy().into_owned();
        let quoted = shlex::try_quote(&target).unwrap_or_default();
        let allow = |flag| Some(format!("anima allow {flag}{quoted}"));
        if let Some(cover) = covers.iter().find(|cover| path == cover.path && cover.explanation.is_some()) {
            return self.explain_cover(cover);
        }
        let is_hidden =
            covers.iter().any(|cover| cover.secrecy == Secrecy::Hidden && path.starts_with(&cover.path));
        let (path_status, granted) = (self.status_of(path), access(self.plan, self.granted, path));
        let named = credential_files::by_name(path);
        let is_credential = if granted.is_some() { self.is_withheld(path) } else { named.is_some() };
        let credential = format!(
            "it holds {}, and no profile or folder grants that; only your confirmed grant of this very path does",
            named.map_or("a credential", |kind| kind.holds)
        );
        let (access, rule, fix) = match (path_status, granted) {
            (PathStatus::Never, _) => (None, "nothing grants Habitat's home or the system's secrets", None),
            _ if is_credential => {
                let vault =
                    named.map_or("anima vault add NAME".to_owned(), |kind| kind.vault_command(&target));
                (None, credential.as_str(), Some(vault))
            }
            _ if is_hidden && self.kind == JailKind::Full => {
                (None, "it is hidden in the workspace", allow(""))
            }
            (_, Some((Access::Write, rule))) => (Some(Access::Write), rule, None),
            (_, Some((Access::Read, rule))) => (Some(Access::Read), rule, allow("--write ")),
            (PathStatus::OwnersHome, _) => (None, "the jail has a private home in place of yours", allow("")),
            (PathStatus::Private, _) if habitat_protocol::home::is_kernel_folder(path) => {
                (None, "the jail has its own /dev and /proc", None)
            }
            (PathStatus::Private, _) => (None, "the jail has its own temporary folders", allow("")),
            _ => (None, "no rule grants it", allow("")),
        };
        let inside = covers.iter().filter(|cover| {
            cover.secrecy == Secrecy::HoldsSecrets && Path::new(&cover.path).starts_with(path)
        });
        let secret_files = inside.map(|cover| self.explain_cover(cover)).collect();
        Explanation { target: target.clone(), access, rule: rule.to_owned(), fix, secret_files }
    }

    pub(crate) fn has_copy_of(&self, file: &CarriedFile) -> bool {
        let is_shown = access(self.plan, self.granted, &file.real).is_some();
        let is_withheld = file.has_secrets || self.has_credential_name(&file.real);
        !is_shown
            || is_withheld && !is_confirmed(self.plan, &file.real) && !is_in_workspace(self.plan, &file.real)
    }

    fn explain_cover(&self, cover: &Cover) -> Explanation {
        let (mut rule, fix) = cover.explanation.clone().unwrap_or_default();
        if self.kind == JailKind::Reduced {
            rule = "it holds secrets, and the reduced jail can keep it only from file tools".to_owned();
        }
        let is_served = self.kind == JailKind::Reduced || matches!(cover.source, CoverSource::Copy(_));
        let target = cover.path.to_string_lossy().into_owned();
        Explanation {
            target,
            access: is_served.then_some(Access::Write),
            rule,
            fix,
            secret_files: Vec::new(),
        }
    }

    fn has_credential_name(&self, path: &Path) -> bool {
        self.is_granted_outside(path)
            && credential_files::by_name(path).is_some()
            && !is_confirmed(self.plan, path)
    }

    fn is_granted_outside(&self, path: &Path) -> bool {
        !is_in_workspace(self.plan, path) && self.granted.iter().any(|grant| path.starts_with(&grant.path))
    }

    /// Tests the file itself, because a link elsewhere can make a file of any name a credential file.
    fn is_withheld(&self, path: &Path) -> bool {
        let mut granted = path.ancestors().take_while(|place| self.is_granted_outside(place));
        let Some((place, status)) = granted.find_map(|place| Some((place, place.metadata().ok()?))) else {
            return false;
        };
        match self.kind {
            // A cover is on the same device as the jail's root.
            JailKind::Full => Path::new("/").metadata().is_ok_and(|root| root.dev() == status.dev()),
            JailKind::Reduced if !status.is_file() => self.has_credential_name(place),
            JailKind::Reduced => {
                let opened = rustix::fs::open(place, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
                opened.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
                    && rustix::fs::access(place, rustix::fs::Access::READ_OK).is_ok()
            }
        }
    }

    fn has_hidden_name(&self, path: &Path) -> bool {
        [&self.plan.workspace, &self.plan.workdir].iter().any(|folder| {
            let Ok(relative) = path.strip_prefix(folder) else { return false };

            let matches = |pattern: &String| {
                let glob =
                    globset::GlobBuilder::new(pattern.trim_end_matches('/')).literal_separator(true).build();
                glob.is_ok_and(|glob| relative.ancestors().any(|part| glob.compile_matcher().is_match(part)))
            };
            let is_secret =
                SecretKind::of(relative).is_some_and(|kind| kind == SecretKind::Variables || !kind.is_text());
            (is_secret || self.plan.hide.iter().any(matches)) && !is_unhidden(self.plan, path)
        })
    }
}

/// Whether the owner has granted this file, or a folder that holds it inside the workspace.
fn is_unhidden(plan: &JailPlan, path: &Path) -> bool {
    plan.owner_grants
        .iter()
        .any(|grant| path.starts_with(&grant.path) && !plan.workspace.starts_with(&grant.path))
}

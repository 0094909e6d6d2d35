//! One covered file: the real one, and the copy that jails get in its place. A change to the copy is a call's. A change
//! to the real file is the owner's, unless a running call could have reached that too.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use habitat_api::Digest;
use habitat_protocol::call::Inode;
use habitat_protocol::guard::CoverSource;
use rustix::fs::{AtFlags, OFlags, unlinkat};
use serde::{Deserialize, Serialize};

use crate::calls::CallId;
use crate::disk::{Disk, Stamp, inode, is_same_file};
use crate::handle::Handle;
use crate::node::Node;
use crate::secrets::catalogue::SecretKind;
use crate::secrets::view::View;

/// The time of an empty file that is only a placeholder, after the start of 1970. Checkpoints leave such a file out.
pub const PLACEHOLDER_TIME: Duration = Duration::from_secs(54_321);

/// What is stored of a covered file.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The name of its copy.
    pub number: u64,
    pub kind: Option<SecretKind>,
    pub view: View,
    /// The real file is empty, and exists only so that the copy of a call's new file can be mounted on it.
    pub is_placeholder: bool,
    /// The running calls that may have the real file open.
    pub exposed_to: BTreeSet<CallId>,
    /// The real file's last change was the owner's, and the baseline does not have it yet.
    pub has_owners_change: bool,
    folder: Option<Inode>,
    real: Digest,
    pub served: Digest,
    /// The copy as it was served, or last judged.
    judged: Digest,
}

pub struct Covered {
    pub record: Record,
    folder: OwnedFd,
    real: Handle,
    /// Absent where jails have no mounts.
    copy: Option<Handle>,
    real_stamp: Option<Stamp>,
    copy_stamp: Option<Stamp>,
    pub inode: u64,
    /// A write through another name raises no event, and may be a call's.
    is_linked: bool,
    /// It rises whenever running jails need a new cover.
    pub generation: u32,
    /// The last call that has opened it for writing.
    pub writer: Option<CallId>,
    pub missing_since: Option<Instant>,
    /// Kept from call to call, since finding its repository takes as long as mounting it.
    pub ignore_rule: OnceCell<Option<String>>,
}

impl Record {
    pub fn new(kind: Option<SecretKind>, exposed_to: BTreeSet<CallId>) -> Self {
        let (number, unknown) = (u64::from_ne_bytes(habitat_api::secret::random()), Digest::default());
        Self {
            number,
            kind,
            view: View::Whole,
            is_placeholder: false,
            exposed_to,
            has_owners_change: false,
            folder: None,
            real: unknown,
            served: unknown,
            judged: unknown,
        }
    }
}

impl Covered {
    /// `None` if there is no such file.
    pub fn open(disk: Disk<'_>, path: &Path, mut record: Record) -> io::Result<Option<Self>> {
        let Some(folder) = open_parent(disk, path)? else { return Ok(None) };
        let Some(real) = Handle::open(&folder, name(path))? else { return Ok(None) };
        let identity = inode(&folder, ".".as_ref());
        if record.folder.is_some() && record.folder != identity {
            record.exposed_to.insert(CallId::UNKNOWN);
        }
        record.folder = identity;
        let (inode, is_linked) = real.status().map(|status| (status.inode, status.links > 1))?;
        let (copy, real_stamp, copy_stamp, generation, writer, missing_since, ignore_rule) =
            Default::default();
        Ok(Some(Self {
            record,
            folder,
            real,
            copy,
            real_stamp,
            copy_stamp,
            inode,
            is_linked,
            generation,
            writer,
            missing_since,
            ignore_rule,
        }))
    }

    /// Opens its copy, or makes an empty one. Returns whether there was one.
    pub fn attach_copy(&mut self, copies: &OwnedFd) -> io::Result<bool> {
        let name = self.copy_name();
        let existing = Handle::open(copies, &name)?;
        let has_existed = existing.is_some();
        self.copy = Some(existing.map_or_else(|| Handle::create(copies, &name), Ok)?);
        Ok(has_existed)
    }

    pub fn discard_copy(&self, copies: &OwnedFd) {
        let _the_next_guard_removes_it = unlinkat(copies, self.copy_name(), AtFlags::empty());
    }

    pub fn copy(&self) -> Option<&Handle> {
        self.copy.as_ref()
    }

    pub fn source(&self) -> CoverSource {
        match self.record.view {
            View::Unreadable => CoverSource::Unreadable,
            View::Empty => CoverSource::Empty,
            View::Whole | View::StandIns | View::Committed => CoverSource::Copy(self.record.number),
        }
    }

    pub fn has_secrets(&self) -> bool {
        self.record.view != View::Whole
    }

    /// Whether only the owner can have changed the real file.
    pub fn is_private(&self) -> bool {
        self.copy.is_some() && self.record.exposed_to.is_empty() && !self.is_linked
    }

    /// Whether `path` still leads to its folder.
    pub fn is_at(&self, disk: Disk<'_>, path: &Path) -> bool {
        matches!(open_parent(disk, path), Ok(Some(folder)) if is_same_file(&folder, &self.folder))
    }

    pub fn locate(&self, disk: Disk<'_>, earlier: &Path) -> Option<PathBuf> {
        Some(disk.locate(&self.folder)?.join(name(earlier)))
    }

    pub fn may_have_changed(&self) -> bool {
        self.real.status().ok().map(|status| status.stamp) != self.real_stamp
    }

    /// Looks at the real file again, and gives its content if that has changed.
    pub fn reread(&mut self, path: &Path) -> io::Result<Option<Node>> {
        let Some(found) = Handle::open(&self.folder, name(path))? else {
            self.missing_since.get_or_insert_with(Instant::now);
            return Ok(None);
        };
        let status = found.status()?;
        if !found.is(&self.real) || self.missing_since.is_some() {
            (self.real, self.inode, self.missing_since, self.is_linked) = (found, status.inode, None, false);
            self.generation += 1;
        }
        let was_private = self.is_private() && status.links <= 1;
        let node = self.real.read()?;
        (self.real_stamp, self.is_linked) = (Some(status.stamp), status.links > 1);
        if std::mem::replace(&mut self.record.real, node.fingerprint()) == self.record.real {
            return Ok(None);
        }
        (self.record.has_owners_change, self.record.is_placeholder) = (was_private, false);
        Ok(Some(node))
    }

    pub fn real(&self) -> io::Result<Node> {
        self.real.read()
    }

    /// Whether the real file had this content when the guard last looked.
    pub fn has_seen(&self, node: &Node) -> bool {
        node.fingerprint() == self.record.real
    }

    pub fn write_real(&mut self, node: &Node) -> io::Result<()> {
        if !self.has_seen(node) || self.record.is_placeholder {
            self.real.write(node, None)?;
        }
        (self.record.real, self.record.is_placeholder, self.record.has_owners_change) =
            (node.fingerprint(), false, false);
        self.real_stamp = Some(self.real.status()?.stamp);
        Ok(())
    }

    pub fn remove_real(&self, path: &Path) -> io::Result<()> {
        Ok(unlinkat(&self.folder, name(path), AtFlags::empty())?)
    }

    pub fn serve(&mut self, view: View, content: &Node) -> io::Result<()> {
        let earlier = self.source();
        self.record.view = view;
        self.generation += u32::from(self.source() != earlier);
        let Some(copy) = self.copy.as_ref().filter(|_| content.bytes().is_some()) else { return Ok(()) };
        // An untouched copy keeps the status that git has noted.
        if copy.read()? != *content {
            copy.write(content, self.real.modified())?;
        }
        self.record.served = content.fingerprint();
        self.set_judged(Some(content));
        Ok(())
    }

    /// The copy, if a call has changed it since it was served or judged. `is_due` skips the comparison of times.
    pub fn edited(&mut self, is_due: bool) -> io::Result<Option<Node>> {
        let Some(copy) = self.copy.as_ref().filter(|_| matches!(self.source(), CoverSource::Copy(_))) else {
            return Ok(None);
        };
        let stamp = Some(copy.status()?.stamp);
        if stamp == self.copy_stamp && !is_due || self.missing_since.is_some() {
            return Ok(None);
        }
        let node = Some(copy.read()?).filter(|node| node.fingerprint() != self.record.judged);
        self.copy_stamp = stamp.filter(|_| node.is_none());
        Ok(node)
    }

    /// Whether a change to the copy has been seen, and put off.
    pub fn is_copy_unjudged(&self) -> bool {
        self.copy_stamp.is_none() && self.copy.is_some() && matches!(self.source(), CoverSource::Copy(_))
    }

    /// `None` has the copy judged again.
    pub fn set_judged(&mut self, node: Option<&Node>) {
        (self.record.judged, self.copy_stamp) = (node.map(Node::fingerprint).unwrap_or_default(), None);
    }

    fn copy_name(&self) -> PathBuf {
        self.record.number.to_string().into()
    }
}

pub fn open_parent(disk: Disk<'_>, path: &Path) -> io::Result<Option<OwnedFd>> {
    // This gives the owner back the rights that reaching the file needs.
    disk.status(path)?;
    disk.open(path.parent().ok_or(ErrorKind::InvalidInput)?, OFlags::PATH | OFlags::DIRECTORY)
}

pub fn name(path: &Path) -> &Path {
    path.file_name().unwrap_or_default().as_ref()
}

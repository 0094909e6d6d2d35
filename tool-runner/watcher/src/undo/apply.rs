//! Carries a plan out. Each file is written beside its place and renamed into it, so that it is never half there, and
//! so that no write goes through a link of either kind.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, Mode, OFlags, fchmod, mkdirat, openat, renameat, symlinkat, unlinkat};

use super::plan::Action;
use crate::link::Link;
use crate::node::Node;
use crate::path::TreePath;
use crate::store::Store;
use crate::tree::{TO_CHANGE, Tree};

/// Git gives a new ref this mode under the usual umask.
const REF_MODE: u16 = 0o644;

/// Does its part of an action. It is given what is at the path now.
type Pass<'a> = &'a dyn Fn(&TreePath, &Action, Option<&Node>) -> io::Result<()>;

/// Returns the paths that could not be restored.
pub fn run(
    actions: &BTreeMap<TreePath, Action>,
    store: &Store,
    tree: &Tree,
    temporary_name: &str,
    link: &Link,
) -> BTreeMap<TreePath, io::Error> {
    let restorer = Restorer { store, tree, temporary_name, link };
    let mut failures = BTreeMap::new();
    let mut pass = |is_deepest_first: bool, step: Pass<'_>| {
        let mut order = Vec::from_iter(actions);
        if is_deepest_first {
            order.reverse();
        }
        for (path, action) in order {
            link.report(|| format!("restoring {} paths", actions.len()));
            if !failures.contains_key(path)
                && let Err(error) = step(path, action, store.index.get(path).map(|entry| &entry.node))
            {
                failures.insert(path.clone(), error);
            }
        }
    };
    // Files go first, which also makes room on a full disk.
    pass(false, &|path, action, now| match (action, now) {
        (Action::Remove | Action::Put(Node::Folder { .. }), Some(now)) if !now.is_folder() => {
            restorer.remove_file(path)
        }
        _ => Ok(()),
    });
    pass(false, &|path, action, now| match action {
        Action::Put(Node::Folder { mode }) if !now.is_some_and(Node::is_folder) => {
            Ok(mkdirat(restorer.parent_of(path)?, path.name(), Mode::from_raw_mode((*mode).into()))?)
        }
        Action::MoveFrom(source) => restorer.move_back(source, path),
        _ => Ok(()),
    });
    pass(true, &|path, action, now| match (action, now) {
        (Action::Put(Node::Folder { .. }), _) => Ok(()),
        (_, Some(Node::Folder { .. })) => {
            Ok(unlinkat(restorer.parent_of(path)?, path.name(), AtFlags::REMOVEDIR)?)
        }
        _ => Ok(()),
    });
    pass(false, &|path, action, now| match action {
        Action::Put(node) if !node.is_folder() => restorer.put(path, node, now.is_some_and(Node::is_folder)),
        _ => Ok(()),
    });
    pass(true, &|path, action, _| match action {
        Action::Put(Node::Folder { mode }) => tree.set_folder_mode(path, *mode),
        _ => Ok(()),
    });
    tree.relock();
    failures
}

struct Restorer<'a> {
    store: &'a Store,
    tree: &'a Tree,
    temporary_name: &'a str,
    link: &'a Link,
}

impl Restorer<'_> {
    fn remove_file(&self, path: &TreePath) -> io::Result<()> {
        let folder = self.parent_of(path)?;
        self.check_unchanged(&folder, path, false)?;
        Ok(unlinkat(folder, path.name(), AtFlags::empty())?)
    }

    fn move_back(&self, source: &TreePath, target: &TreePath) -> io::Result<()> {
        let (from, to) = (self.parent_of(source)?, self.parent_of(target)?);
        self.check_unchanged(&from, source, false)?;
        self.check_unchanged(&to, target, true)?;
        Ok(renameat(from, source.name(), to, target.name())?)
    }

    fn put(&self, path: &TreePath, node: &Node, was_folder: bool) -> io::Result<()> {
        let folder = self.parent_of(path)?;
        let placed = self.write_temporary(&folder, node).and_then(|()| {
            self.check_unchanged(&folder, path, was_folder)?;
            Ok(renameat(&folder, self.temporary_name, &folder, path.name())?)
        });
        placed.inspect_err(|_| _ = unlinkat(&folder, self.temporary_name, AtFlags::empty()))
    }

    fn write_temporary(&self, folder: &OwnedFd, node: &Node) -> io::Result<()> {
        if let Node::Link(target) = node {
            return Ok(symlinkat(&**target, folder, self.temporary_name)?);
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(openat(folder, self.temporary_name, flags, Mode::RUSR | Mode::WUSR)?);
        let mode = match node {
            Node::File { mode, hash, .. } => self
                .store
                .contents
                .write_to(hash, &mut file, &|| self.link.report(|| "restoring".to_owned()))
                .map(|()| *mode),
            Node::Ref(value) => file.write_all(value).map(|()| REF_MODE),
            _ => Err(io::Error::other("there is no copy of it")),
        };
        Ok(fchmod(&file, Mode::from_raw_mode(mode?.into()))?)
    }

    /// The owner may have saved the file since the checkpoint that this undo began with. Its ctime does not count, since
    /// that also changes when another of its names is removed.
    fn check_unchanged(&self, folder: &OwnedFd, path: &TreePath, must_be_absent: bool) -> io::Result<()> {
        let expected = self.store.index.get(path).filter(|_| !must_be_absent).map(|entry| entry.stamp);
        let [expected, found] = [expected, self.tree.status_in(folder, path)?.map(|status| status.stamp())]
            .map(|stamp| stamp.map(|stamp| (stamp.inode, stamp.size, stamp.modified)));
        if expected == found { Ok(()) } else { Err(io::Error::other("it was changed during the undo")) }
    }

    fn parent_of(&self, path: &TreePath) -> io::Result<OwnedFd> {
        let folder = path.parent().map(|parent| self.tree.folder(&parent, TO_CHANGE)).transpose()?.flatten();
        folder.ok_or_else(|| io::Error::other("its folder is gone"))
    }
}

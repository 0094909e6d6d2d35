//! Follows a path's links, and remembers where they were.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use habitat_api::path::tidy;
use rustix::fs::CWD;
use rustix::io::Errno;

use crate::mounts::open_path;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

#[derive(PartialEq)]
pub struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
}

pub struct Resolved {
    pub real: PathBuf,
    pub links: Vec<Link>,
}

/// `None` if the path is relative, leads nowhere or is not UTF-8.
pub fn resolve(path: &Path) -> Option<Resolved> {
    let place = match open_path(CWD, Some(path).filter(|path| path.is_absolute())?) {
        // Most paths have no link, and one system call shows that.
        Ok(_) => Some(Resolved { real: tidy(path), links: Vec::new() }),
        Err(Errno::LOOP) if path.exists() => resolve_accessible(path),
        Err(_) => None,
    };
    place.filter(|place| place.real.to_str().is_some())
}

/// Like [`resolve`] for any absolute path, but stops at a folder that cannot be searched.
pub fn resolve_accessible(path: &Path) -> Option<Resolved> {
    if path.try_exists().is_ok_and(|exists| !exists) {
        return None;
    }
    let (mut real, mut links) = (PathBuf::new(), Vec::new());
    let mut rest: Vec<_> = path.iter().rev().map(ToOwned::to_owned).collect();
    while let Some(name) = rest.pop() {
        if name == ".." {
            real.pop();
        } else if name != "." {
            real.push(name);
            match fs::read_link(&real) {
                Err(error) if error.kind() == ErrorKind::InvalidInput => {}
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    real.pop();
                    break;
                }
                Ok(target) if links.len() < MAX_LINKS => {
                    rest.extend(target.iter().rev().map(ToOwned::to_owned));
                    links.push(Link { path: real.clone(), target });
                    real.pop();
                }
                _ => return None,
            }
        }
    }
    Some(Resolved { real, links })
}

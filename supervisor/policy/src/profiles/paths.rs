//! The paths and patterns that a profile names.

use std::path::{Component, Path, PathBuf};

use globset::Glob;
use habitat_api::yaml::Node;

pub const FORM: &str = "a path that starts with / or ~/ and has no `..`";

/// Absolute, or else relative to the owner's home.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnerPath(PathBuf);

impl OwnerPath {
    pub fn parse(text: &str) -> Option<Self> {
        let written = Path::new(text);
        let path = written.strip_prefix("~").ok().or(written.is_absolute().then_some(written))?;
        path.components().all(|part| part != Component::ParentDir).then(|| Self(path.to_owned()))
    }

    pub fn read(node: &Node) -> Result<Self, String> {
        Self::parse(node.text(FORM)?).ok_or_else(|| node.expected(FORM))
    }

    pub fn absolute(&self, owner_home: &Path) -> PathBuf {
        owner_home.join(&self.0).components().collect()
    }
}

/// Gives the pattern without empty and `.` components. Each that is left is a valid glob.
pub fn read_hide_pattern(node: &Node) -> Result<String, String> {
    const FORM: &str = "a pattern such as \"*.pem\" or \"config/*.key\"";
    let pattern = node.text(FORM)?;
    let parts: Vec<_> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if pattern.starts_with('/') || pattern.starts_with("~/") || parts.contains(&"..") {
        return Err(node.expected(format_args!(
            "{FORM}, relative and without `..`; start it with `**/` to match at any depth"
        )));
    }
    if parts.is_empty() || pattern.starts_with('!') || parts.iter().any(|part| Glob::new(part).is_err()) {
        return Err(node.expected(FORM));
    }
    Ok(parts.join("/"))
}

pub fn read_device(node: &Node) -> Result<PathBuf, String> {
    const FORM: &str = "a device or a folder of devices, such as /dev/kvm or /dev/dri";
    let path = OwnerPath::parse(node.text(FORM)?).map(|path| path.0);
    path.filter(|path| path.parent().is_some_and(|folder| folder.starts_with("/dev")))
        .ok_or_else(|| node.expected(FORM))
}

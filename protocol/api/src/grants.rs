use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::network::{Endpoint, PinnedAddress};

/// What the owner has allowed the calls of one workspace, and of its linked worktrees, until further notice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grant {
    Read(PathBuf),
    Write(PathBuf),
    Host(Endpoint),
    /// A host that packages may be fetched from, and nothing sent to.
    Download(Endpoint),
    Address(PinnedAddress),
    /// A vault item that a profile would ask about.
    Item(i64),
    /// A brokered item that every command gets. If it has an address, the broker signs in there for the command.
    Attach(i64),
}

impl Grant {
    pub fn of_path(path: PathBuf, access: Access) -> Self {
        if access == Access::Write { Self::Write(path) } else { Self::Read(path) }
    }

    pub fn host(&self) -> Option<&Endpoint> {
        if let Self::Host(host) | Self::Download(host) = self { Some(host) } else { None }
    }

    pub fn item(&self) -> Option<i64> {
        if let Self::Item(id) | Self::Attach(id) = self { Some(*id) } else { None }
    }

    pub fn path(&self) -> Option<(&Path, Access)> {
        match self {
            Self::Read(path) => Some((path, Access::Read)),
            Self::Write(path) => Some((path, Access::Write)),
            Self::Host(_) | Self::Download(_) | Self::Address(_) | Self::Item(_) | Self::Attach(_) => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListGrants {}

#[derive(Serialize, Deserialize)]
pub struct AddGrant(pub Grant);

/// Removes a grant. A path's grant is removed whether it is for reading or writing.
#[derive(Serialize, Deserialize)]
pub struct RemoveGrant(pub Grant);

/// What the latest call with any denial in this workspace was refused.
#[derive(Serialize, Deserialize)]
pub struct ListDenials {}

/// `anima why`.
#[derive(Serialize, Deserialize)]
pub struct Explain {
    pub path: PathBuf,
    pub workdir: PathBuf,
    pub profile: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub target: String,
    /// The access that a command has to the real file, if any.
    pub access: Option<Access>,
    /// The rule that decides.
    pub rule: String,
    /// The narrowest way to allow more.
    pub fix: Option<String>,
    /// For a folder of the workspace: the files in it that hold secrets.
    pub secret_files: Vec<Explanation>,
}

/// `anima why`, for a host.
#[derive(Serialize, Deserialize)]
pub struct ExplainHost {
    pub host: Endpoint,
    pub profile: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct HostExplanation {
    pub target: Endpoint,
    /// For a call that names no vault item.
    pub allowed: bool,
    /// It is not allowed, and the owner would be asked.
    pub asks: bool,
    /// What decides, in words.
    pub rule: String,
    /// A request must match one of these rules.
    pub rules: Vec<RuleExplanation>,
    /// The vault items whose use allows this host.
    pub items: Vec<OpeningItem>,
    /// The narrowest way to allow more.
    pub fix: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RuleExplanation {
    pub host: Endpoint,
    pub source: String,
    pub methods: Option<Vec<String>>,
    pub paths: Option<Vec<String>>,
    pub push: Option<Vec<String>>,
    pub connect: Option<Endpoint>,
}

#[derive(Serialize, Deserialize)]
pub struct OpeningItem {
    pub id: i64,
    pub title: String,
    pub needs_approval: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Access {
    Read,
    Write,
}

//! `profiles.yaml` and `masks.yaml`, with inheritance resolved. Nothing here touches a file.

mod inheritance;
mod layer;
mod list;
mod network;
mod paths;
mod resolved;
mod secrets;
#[cfg(test)]
mod tests;
mod tools;
mod worker;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use habitat_api::network::Network;
use habitat_api::yaml::{self, Node, shown};
use habitat_api::{Access, Context, Item, JobSubmit};
use habitat_protocol::call::{Limits, PathGrant};

use self::layer::{Layer, Layers};
use self::paths::OwnerPath;
use self::secrets::SecretRules;
use self::tools::ToolRules;
pub use self::worker::{PermissionMode, WorkerKind, WorkerSettings};

const DEFAULT: &str = "default";
const MOST_PROFILES: usize = 256;

pub struct Profiles {
    default: Profile,
    others: BTreeMap<String, Profile>,
    workspaces: Vec<(OwnerPath, String)>,
}

impl Profiles {
    /// The error names the file, the line and the expected form.
    pub fn parse(profiles_yaml: Option<&[u8]>, masks_yaml: Option<&[u8]>) -> Result<Self, String> {
        let profiles_file = yaml::parse("profiles.yaml", profiles_yaml.unwrap_or_default())?;
        let masks_file = yaml::parse("masks.yaml", masks_yaml.unwrap_or_default())?;
        let [profiles, workspaces] = profiles_file.fields(["profiles", "workspaces"])?;
        let [masks] = masks_file.fields(["masks"])?;

        let mut layers = Layers::new();
        if let Some(profiles) = profiles {
            add_layers(&mut layers, profiles, Layer::of_profile)?;
        }
        if let Some(masks) = masks {
            add_layers(&mut layers, masks, Layer::of_mask)?;
        }
        layers.entry(DEFAULT).or_default();

        let resolve = |name: &str| inheritance::resolve(name, &layers);
        let others = layers.keys().filter(|&&name| name != DEFAULT);
        Ok(Self {
            default: resolve(DEFAULT)?,
            others: others
                .map(|&name| Ok((name.to_owned(), resolve(name)?)))
                .collect::<Result<_, String>>()?,
            workspaces: workspaces.map_or(Ok(Vec::new()), |section| read_workspaces(section, &layers))?,
        })
    }

    /// `default` is always there.
    pub fn get(&self, name: &str) -> Option<&Profile> {
        if name == DEFAULT { Some(&self.default) } else { self.others.get(name) }
    }

    /// The `hide` patterns of every profile.
    pub fn all_hidden(&self) -> Vec<String> {
        self.others.values().chain([&self.default]).flat_map(|profile| profile.hide.clone()).collect()
    }

    /// The `pass_env` names of every profile.
    pub fn all_passed(&self) -> Vec<String> {
        self.others.values().chain([&self.default]).flat_map(|profile| profile.pass_env.clone()).collect()
    }

    /// The profile of the nearest `workspaces` entry at or above the workspace or its main worktree, else `default`.
    pub fn for_workspace(&self, context: &Context) -> &Profile {
        let folders = [context.main_worktree(), context.workspace.clone()];
        self.workspaces
            .iter()
            .map(|(folder, name)| (folder.absolute(&context.owner_home), name))
            .filter_map(|(folder, name)| {
                let is_in = |one: &Option<PathBuf>| one.as_ref().is_some_and(|one| one.starts_with(&folder));
                Some(((folder.components().count(), folders.iter().rposition(is_in)?), name))
            })
            .max()
            .and_then(|(_, name)| self.get(name))
            .unwrap_or(&self.default)
    }
}

fn add_layers<'a>(
    layers: &mut Layers<'a>,
    section: &'a Node,
    read: fn(&'a Node) -> Result<Layer<'a>, String>,
) -> Result<(), String> {
    for entry in section.entries("a `NAME:` for each profile, with its keys below it")? {
        let name = entry.key.as_str();
        let is_name = name.len() <= 64
            && name.starts_with(char::is_alphanumeric)
            && name.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
        if !is_name {
            return Err(entry.error("expected a name of up to 64 letters and digits, joined by _, - or ."));
        }
        if layers.insert(name, read(&entry.value)?).is_some() {
            return Err(entry.error(format_args!("{} is also in profiles.yaml; rename one", shown(name))));
        }
        if layers.len() > MOST_PROFILES {
            return Err(entry.error(format_args!("expected at most {MOST_PROFILES} profiles and masks")));
        }
    }
    Ok(())
}

fn read_workspaces(section: &Node, layers: &Layers<'_>) -> Result<Vec<(OwnerPath, String)>, String> {
    let mut workspaces = BTreeMap::new();
    for entry in section.entries("entries such as `~/src/acme: {profile: NAME}`")? {
        let folder = OwnerPath::parse(&entry.key)
            .ok_or_else(|| entry.error(format_args!("expected {}", paths::FORM)))?;
        let [profile] = entry.value.fields(["profile"])?;
        let profile = profile.ok_or_else(|| entry.error("expected {profile: NAME}"))?;
        let (name, _) = inheritance::look_up(profile, layers)?;
        if workspaces.insert(folder, name.to_owned()).is_some() {
            return Err(entry.error("this folder is given twice; keep one"));
        }
    }
    Ok(workspaces.into_iter().collect())
}

#[derive(Clone)]
pub struct Profile {
    pub name: String,
    pub hide: Vec<String>,
    pub env: Vec<(String, String)>,
    pub pass_env: Vec<String>,
    pub devices: Vec<PathBuf>,
    pub has_checkpoints: bool,
    pub limits: Limits,
    pub calls_per_minute: u32,
    /// How long a conversation lasts without a request.
    pub idle: std::time::Duration,
    /// Items for every call: ids, titles or `tag:T`.
    pub attach: Vec<String>,
    pub worker: WorkerSettings,
    tools: ToolRules,
    secrets: SecretRules,
    read: Vec<OwnerPath>,
    write: Vec<OwnerPath>,
    host_sockets: Vec<OwnerPath>,
    network: Network,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SecretRule {
    Allow,
    Ask,
    /// The owner is asked, and an agent learns nothing of it before: a User item, or another workspace's, that no rule names.
    Unlisted,
    Deny,
}

impl SecretRule {
    /// Whether an agent may know of the item.
    pub fn is_listed(self) -> bool {
        matches!(self, Self::Allow | Self::Ask)
    }
}

impl Profile {
    pub fn allows_tool(&self, tool: &str) -> bool {
        self.tools.allows(tool)
    }

    pub fn worker_for(&self, request: &JobSubmit) -> WorkerKind {
        if request.chat { WorkerKind::Chat } else { self.worker.kind.clone() }
    }

    /// Whether it is worth starting a hosted server, whose tools have this prefix, to learn their names.
    pub fn may_allow_tools_of(&self, prefix: &str) -> bool {
        self.tools.may_allow_some(prefix)
    }

    /// Its `read` and `write` paths, absolute.
    pub fn grants(&self, owner_home: &Path) -> Vec<PathGrant> {
        let read = self.read.iter().map(|path| (path, Access::Read));
        let write = self.write.iter().map(|path| (path, Access::Write));
        read.chain(write)
            .map(|(path, access)| PathGrant {
                path: path.absolute(owner_home),
                access,
                rule: format!("`{access}` in the profile {}", self.name),
            })
            .collect()
    }

    pub fn network(&self, owner_home: &Path) -> Network {
        let mut network = self.network.clone();
        network.host_sockets = self.host_sockets.iter().map(|path| path.absolute(owner_home)).collect();
        network
            .rules
            .iter_mut()
            .for_each(|rule| rule.source = format!("`network.allow` in the profile {}", self.name));
        network
    }

    pub fn secret_rule(&self, item: &Item) -> SecretRule {
        self.secrets.judge(item, &self.attach)
    }

    pub fn names_secret(&self, item: &Item) -> bool {
        self.secrets.gives_by_name(item, &self.attach)
    }

    /// The selectors that give an item, or ask about it.
    pub fn secrets_named(&self) -> impl Iterator<Item = &String> {
        self.secrets.allow.iter().flatten().chain(&self.secrets.ask).chain(&self.attach)
    }

    pub fn has_agent_library(&self) -> bool {
        self.secrets.allow.is_none()
    }
}

//! The environment of a command: the owner's home, Habitat's home, the workspace, and the variables that calls
//! inherit.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail, ensure};
use habitat_api::secret::Secret;
use habitat_api::{Context, inherited};
use habitat_protocol::home::{Home, check_workspace};
use habitat_tool_runner::credential_files;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{User, geteuid};

use crate::files::{current_folder, real};
use crate::{profile_files, repository, system, variables};

const WRITE_ROOT: &str = "FREEANIMA_WRITE_SAFE_ROOT";
const READ_ROOT: &str = "FREEANIMA_READ_SAFE_ROOT";
const TOKEN: &str = "FREEANIMA_TOKEN";
const BUS: &str = "DBUS_SESSION_BUS_ADDRESS";
const RUNTIME_FOLDER: &str = "XDG_RUNTIME_DIR";

/// What a program that starts `anima` must pass on, besides `HOME` and `PATH`.
pub fn variables_read() -> impl Iterator<Item = &'static str> {
    [WRITE_ROOT, READ_ROOT, TOKEN, BUS, RUNTIME_FOLDER].into_iter().chain(inherited::BASIC.iter().copied())
}

pub struct Environment {
    pub owner_home: PathBuf,
    pub home: Home,
    /// Set if the home is the system service's.
    pub system_owner: Option<User>,
    /// If set, the command acts as this token instead of as the owner.
    pub token: Option<Secret>,
}

impl Environment {
    pub fn find() -> anyhow::Result<Self> {
        let named = env::home_dir().context("HOME is not set")?;
        let own_home = real(&named).context("HOME must name your home folder")?;
        ensure!(own_home.parent().is_some(), "HOME is /; set it to a folder of your own");
        let path = variable("FREEANIMA_HOME").or_else(system::home_for_this_account);
        let path = path.unwrap_or_else(|| own_home.join(".anima"));
        let home =
            Home::open(&path).with_context(|| format!("cannot make Habitat's home {}", path.display()))?;
        real(home.path())?;
        let system_owner = system::owner_of(&home)?;
        // The home may not exist yet, for example if it is mounted at login.
        let owner_home =
            system_owner.as_ref().map_or(own_home, |owner| real(&owner.dir).unwrap_or(owner.dir.clone()));
        let token = env::var_os(TOKEN).filter(|token| !token.is_empty());
        let token = token.map(|token| Secret::new(token.into_encoded_bytes()));
        Ok(Self { owner_home, home, system_owner, token })
    }

    pub fn require_root(&self) -> anyhow::Result<()> {
        ensure!(
            self.system_owner.is_none() || geteuid().is_root(),
            "with the system service only root can do this; use sudo"
        );
        Ok(())
    }

    pub fn require_root_or_token(&self) -> anyhow::Result<()> {
        ensure!(
            self.token.is_some() || self.require_root().is_ok(),
            "the system service needs a token; make one with `sudo anima token create`, and set {TOKEN} to it"
        );
        Ok(())
    }

    /// Switches to the owner's account. Among the owner's files, root must not follow links or create files.
    pub fn become_the_owner(&self) -> anyhow::Result<()> {
        let owner = self.system_owner.as_ref().filter(|_| geteuid().is_root());
        owner.map_or(Ok(()), |owner| system::account(owner)?.assume())
    }

    /// The context for a request that needs no workspace.
    pub fn context(&self) -> Context {
        // The warden reports a mistake in the profiles.
        let passed =
            profile_files::read(&self.home).map(|profiles| profiles.all_passed()).unwrap_or_default();
        let mut env = variables::inherited(&passed);
        // Under sudo these variables describe root, so use the owner's values.
        if let Some(User { name, dir, shell, .. }) = &self.system_owner {
            let (dir, shell) = (dir.display().to_string(), shell.display().to_string());
            let owners = [("HOME", &dir), ("LOGNAME", name), ("SHELL", &shell), ("USER", name)];
            env.retain(|(name, _)| owners.iter().all(|(replaced, _)| replaced != name));
            env.extend(owners.map(|(name, value)| (name.to_owned(), value.clone())));
        }
        let mask = umask(Mode::empty());
        umask(mask);
        Context { owner_home: self.owner_home.clone(), env, umask: mask.bits(), ..Context::default() }
    }

    /// The context with a workspace: `named`, or the one in the environment, or the one around the current
    /// folder.
    pub fn workspace_context(&self, named: Option<&Path>) -> anyhow::Result<Context> {
        let workspace = match named.map(Path::to_owned).or_else(|| variable(WRITE_ROOT)) {
            Some(named) => real(&named).context("cannot use that workspace")?,
            None => self.workspace_around(&current_folder()?),
        };
        ensure!(workspace.is_dir(), "the workspace {} is not a folder", workspace.display());
        check_workspace(&workspace, &self.owner_home, &self.home).map_err(anyhow::Error::msg)?;
        let roots = env::var_os(READ_ROOT).unwrap_or_default();
        let roots = env::split_paths(&roots).filter(|root| !root.as_os_str().is_empty());
        let read_roots: Vec<_> =
            roots.map(|root| real(&root).context(READ_ROOT)).collect::<Result<_, _>>()?;
        for root in read_roots.iter().filter(|root| !root.starts_with(&workspace)) {
            if let Some(kind) = credential_files::at(root, &self.owner_home) {
                bail!(
                    "{READ_ROOT} names {}, which holds {}; take it out, and use the vault or confirm the grant \
                     with `anima allow`",
                    root.display(),
                    kind.holds
                );
            }
        }
        Ok(Context {
            repository: repository::of(&workspace),
            workspace: Some(workspace),
            read_roots,
            ..self.context()
        })
    }

    pub fn has_named_workspace(&self) -> bool {
        variable(WRITE_ROOT).is_some()
    }

    /// Finds the workspace without running git. Git's settings can move the work tree, and a command can write
    /// them.
    fn workspace_around(&self, folder: &Path) -> PathBuf {
        let mut candidates =
            folder.ancestors().take_while(|candidate| !self.owner_home.starts_with(candidate));
        candidates
            .find(|candidate| candidate.join(".git").symlink_metadata().is_ok())
            .unwrap_or(folder)
            .to_owned()
    }
}

/// The address of the desktop's message bus, if there is a desktop.
pub fn session_bus() -> Option<String> {
    env::var(BUS).ok().filter(|address| !address.is_empty()).or_else(|| {
        let socket = variable(RUNTIME_FOLDER)?.join("bus");
        socket.exists().then(|| format!("unix:path={}", socket.display()))
    })
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

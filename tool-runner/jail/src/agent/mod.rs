//! What the jails of an agent program and of its commands have of that program.
//!
//! Under `homes/agents/PROGRAM` it has one folder for its login, which only its own jails get, and one for each
//! workspace, with that workspace's conversations and a copy of the owner's settings.

mod billing;
mod login;
mod shells;
mod state;
mod upgrade;

use std::io;
use std::path::{Path, PathBuf};

use habitat_api::programs::{ANIMA_IN_JAIL, COMMAND_PREFIX, CommandHook, LOGIN_FOLDER, PROGRAMS_FOLDER};
use habitat_api::{Access, JailKind, Program};
use habitat_protocol::call::JailPlan;
use habitat_protocol::home::{Home, make_private_folder};
use sha2::{Digest, Sha256};

use crate::mounts::existing;
use crate::private_home::make_usable;
use crate::root::Root;
use crate::settings::Settings;
use crate::settings::catalogue::owners_folder;
use crate::view::is_confirmed;

pub struct AgentFiles {
    program: Program,
    /// The program itself runs in this jail, and not one of its commands.
    is_its_own_jail: bool,
    login: PathBuf,
    folder: PathBuf,
    /// A job loads none.
    settings: Option<Settings>,
}

impl AgentFiles {
    /// `None` unless the call is an agent program or one of its calls.
    pub fn open(
        plan: &JailPlan,
        home: &Home,
        workspaces: impl FnOnce() -> Vec<PathBuf>,
    ) -> io::Result<Option<Self>> {
        let Some(worker) = plan.worker.or(plan.called_by) else { return Ok(None) };
        let Some(program) = worker.program else { return Ok(None) };
        let programs = home.homes().join("agents").join(program.name);
        let of_workspace =
            programs.join(hex::encode(&Sha256::digest(plan.workspace.as_os_str().as_encoded_bytes())[..12]));
        let (login, folder) = (programs.join("login"), of_workspace.join("folder"));
        let is_its_own_jail = plan.worker.is_some();
        if is_its_own_jail {
            make_usable(&login)?;
            make_private_folder(&of_workspace)?;
            upgrade::take_over(program, &home.homes().join(program.name), &login, &folder, &plan.workspace)?;
            make_usable(&folder)?;
            login::collect(program, &programs, &login)?;
        }
        let record = of_workspace.join("owners-settings");
        let load = || Settings::load(record, Some(program), plan, home, JailKind::Full, workspaces);
        let mut settings = worker.is_attended.then(load).transpose()?;
        if let Some(settings) = settings.as_mut().filter(|_| is_its_own_jail) {
            let is_state =
                |path: &Path| program.state.as_ref().is_some_and(|state| path.ends_with(state.name));
            let source = owners_folder(program, plan);
            settings.place(
                |file| Some(&*file.path).filter(|path| !is_state(path)),
                &source,
                &folder,
                PROGRAMS_FOLDER.as_ref(),
            )?;
            settings.forget_edits();
            if let Some(state) = &program.state {
                let owners =
                    settings.files().iter().find(|file| is_state(&file.path) && file.problem.is_none());
                let owners = owners.map(|file| settings.copy_of(file));
                state::merge(
                    state,
                    owners.as_deref(),
                    &folder,
                    &of_workspace.join("merged"),
                    &plan.workspace,
                )?;
            }
            for default in program.defaults {
                state::add_default(default, &folder, &plan.workspace, &of_workspace)?;
            }
        } else if let Some(settings) = &settings {
            settings.save()?;
        }
        Ok(Some(Self { program, is_its_own_jail, login, folder, settings }))
    }

    pub fn settings(&self) -> Option<&Settings> {
        self.settings.as_ref()
    }

    /// Gives the folders that are still to be mounted, each with its place and its source.
    pub fn mount(&self, root: &Root) -> anyhow::Result<Vec<(PathBuf, PathBuf, Access)>> {
        if self.is_its_own_jail {
            root.add_anima(ANIMA_IN_JAIL)?;
            root.add_anima(COMMAND_PREFIX)?;
            let own = [(PROGRAMS_FOLDER, &self.folder), (LOGIN_FOLDER, &self.login)];
            return Ok(own.map(|(place, source)| (place.into(), source.clone(), Access::Write)).into());
        }
        let mut parts = Vec::new();
        for (name, access) in self.program.for_commands {
            let source = self.folder.join(name);
            parts
                .extend(existing(&source)?.map(|_| (Path::new(PROGRAMS_FOLDER).join(name), source, *access)));
        }
        Ok(parts)
    }

    /// Call it after entering the jail's root.
    pub fn cover_shells(&self, plan: &JailPlan) -> io::Result<()> {
        if self.is_its_own_jail && self.program.commands == CommandHook::Shells {
            shells::cover(plan)
        } else {
            Ok(())
        }
    }

    /// Call it in the sealed jail.
    pub fn before_the_start(&self, plan: &JailPlan) -> anyhow::Result<()> {
        if self.is_its_own_jail {
            billing::check(self.program, plan)?;
            login::link(self.program, plan)?;
            login::check_instructions(self.program, plan)?;
        }
        Ok(())
    }

    /// Call it in the sealed jail. Gives warnings.
    pub fn after_the_end(&self, plan: &JailPlan) -> Vec<String> {
        if !self.is_its_own_jail {
            return Vec::new();
        }
        let failure = login::follow_sign_out(self.program, plan).err();
        let mut warnings =
            Vec::from_iter(failure.map(|error| format!("the login could not be removed: {error}")));
        if let Some(settings) = &self.settings {
            warnings.extend(settings.warnings(|path| is_confirmed(plan, path)));
            if !settings.left_out().is_empty() {
                let (name, keys) = (self.program.name, settings.left_out().join(", "));
                warnings.push(format!(
                    "{name} uses its own login here, so its copy of your settings lacks {keys:.300}"
                ));
            }
        }
        warnings
    }
}

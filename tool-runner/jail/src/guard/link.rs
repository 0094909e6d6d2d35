//! The link to the guard. If that is lost, the call must end, since nothing would cover the owner's next save.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, bail, ensure};
use habitat_api::Program;
use habitat_guard::names::{Concern, concern};
use habitat_guard::pattern::matches_end;
use habitat_protocol::call::{JailPlan, Swept};
use habitat_protocol::channel::{Channel, out_of_turn};
use habitat_protocol::codec::Wait;
use habitat_protocol::guard::{Cover, CoverSource, Covers, GuardedCall, Secrecy, WorkspaceAccess};
use habitat_protocol::message::{FromJail, GuardReply, GuardRequest};
use habitat_protocol::role::Role;

use super::covers;
use super::mounter::Mounter;

/// Another call may keep moving a file, so that this jail would not cover it.
const MAX_ATTEMPTS: usize = 8;
const LOST: &str = "the workspace's guard has ended";

pub type SharedLink = Arc<Mutex<GuardLink>>;

pub struct GuardLink {
    channel: Channel<GuardRequest>,
    call: GuardedCall,
    workspace: PathBuf,
    repository: Option<PathBuf>,
    /// The agent program that runs in this jail.
    program: Option<Program>,
    /// With the folder of the copies. Absent in the reduced jail.
    mounter: Option<(Mounter, OwnedFd)>,
    /// Set once the command may start.
    runner: Option<Channel<FromJail>>,
    /// What the guard has reported before that.
    unreported: Swept,
    hook_folders: Vec<OsString>,
    pub covers: BTreeMap<PathBuf, Cover>,
    /// The last name of each, which stays when its folder is renamed.
    covered_names: HashSet<OsString>,
    /// For each git process, a covered file that it has removed and will probably make again.
    pub(super) removed: HashMap<u32, PathBuf>,
    pub(super) warnings: Vec<String>,
}

impl GuardLink {
    /// The guard works on its answer while the jail finds out what it will show.
    pub fn begin(socket: OwnedFd, plan: &JailPlan, access: WorkspaceAccess) -> anyhow::Result<Self> {
        let in_workspace = plan
            .owner_grants
            .iter()
            .map(|grant| &grant.path)
            .filter(|path| !plan.workspace.starts_with(path));
        let call = GuardedCall {
            access,
            workdir: plan.workdir.clone(),
            hide: plan.hide.clone(),
            granted: in_workspace.cloned().collect(),
        };
        let channel = Channel::new(socket, Role::Jail, Role::Guard);
        channel.send(GuardRequest::Begin(call.clone()), &[]).context(LOST)?;
        let (workspace, repository) = (plan.workspace.clone(), plan.repository.clone());
        let (mounter, runner, unreported, hook_folders, covers, covered_names, removed, warnings) =
            Default::default();
        Ok(Self {
            channel,
            call,
            workspace,
            repository,
            program: plan.program(),
            mounter,
            runner,
            unreported,
            hook_folders,
            covers,
            covered_names,
            removed,
            warnings,
        })
    }

    /// Waits for the list of covers.
    pub fn receive_covers(&mut self) -> anyhow::Result<Vec<Cover>> {
        let Covers { files, hook_folders } = loop {
            match self.channel.receive().context(LOST)?.0 {
                GuardReply::Ready(covers) => break covers,
                GuardReply::Failed(problem) => bail!(problem),
                // The next list has these too.
                GuardReply::MoreCovers(_) => {}
                other => bail!(out_of_turn(&other)),
            }
        };
        self.hook_folders = hook_folders;
        Ok(files)
    }

    /// Call it once the root is read-only.
    pub fn mount(&mut self, mut files: Vec<Cover>, mounter: Option<Mounter>) -> anyhow::Result<()> {
        if let Some(mounter) = mounter {
            let copies = covers::open_copies()?;
            for attempt in 1.. {
                if covers::mount_all(&files, &copies, &self.workspace, |cover| {
                    self.shows_the_real_file(cover)
                })? {
                    break;
                }
                ensure!(
                    attempt < MAX_ATTEMPTS,
                    "files that must be covered keep being moved or replaced; try again"
                );
                self.channel.send(GuardRequest::Begin(self.call.clone()), &[]).context(LOST)?;
                files = self.receive_covers()?;
            }
            self.mounter = Some((mounter, copies));
        }
        files.into_iter().for_each(|cover| self.note(cover));
        Ok(())
    }

    pub fn start(&mut self, runner: &Channel<FromJail>, call_id: i64) -> anyhow::Result<()> {
        self.runner = Some(Channel::new(runner.as_fd().try_clone_to_owned()?, Role::Jail, Role::Runner));
        self.tell(GuardRequest::Start(call_id))?;
        self.receive_pending()
    }

    /// Tells the guard that any secret in this new file is the call's own.
    pub fn claim(&self, path: &Path) -> anyhow::Result<()> {
        self.tell(GuardRequest::Claim(path.into()))
    }

    pub fn descriptor(&self) -> std::io::Result<OwnedFd> {
        self.channel.as_fd().try_clone_to_owned()
    }

    pub fn receive_pending(&mut self) -> anyhow::Result<()> {
        loop {
            match self.channel.receive_packet(Wait::No) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                received => {
                    if let Some(other) = self.handle(received.context(LOST)?.0.message)? {
                        bail!(out_of_turn(&other));
                    }
                }
            }
        }
    }

    /// No process of the command may be left. Also gives the warnings for the call's result.
    pub fn end(&mut self) -> anyhow::Result<(Swept, Vec<String>)> {
        for path in std::mem::take(&mut self.removed).into_values() {
            self.finish_removal(&path)?;
        }
        let GuardReply::Ended(last) = self.ask(GuardRequest::End)? else { bail!(LOST) };
        self.unreported.extend(last);
        Ok((std::mem::take(&mut self.unreported), std::mem::take(&mut self.warnings)))
    }

    pub(super) fn finish_removal(&mut self, path: &Path) -> anyhow::Result<()> {
        if !matches!(self.ask(GuardRequest::Remove(path.into()))?, GuardReply::Done) {
            self.warnings
                .push(format!("git has removed {path:?}, but it stays, since it holds secrets of yours"));
        }
        Ok(())
    }

    pub(super) fn concern(&self, path: &Path) -> Option<Concern> {
        let is_hook =
            path.parent().is_some_and(|folder| self.hook_folders.iter().any(|hooks| hooks == folder))
                && path.extension().is_none_or(|ending| ending != "sample");
        if is_hook || self.may_be_covered(path) && self.covers.contains_key(path) {
            return Some(Concern::Copy);
        }
        concern(path, &self.workspace, false).or_else(|| concern(path, self.repository.as_ref()?, true))
    }

    pub(super) fn contains(&self, path: &Path) -> bool {
        path.starts_with(&self.workspace) || self.repository.as_ref().is_some_and(|top| path.starts_with(top))
    }

    /// A held-back change would run beside an agent program's login. So that jail has the owner's version of what the
    /// program or its git loads, read-only. A file with secrets still needs its copy.
    fn shows_the_real_file(&self, cover: &Cover) -> bool {
        let path = Path::new(&cover.path);
        self.program.is_some_and(|program| {
            let is_loaded =
                program.loads.iter().chain(&[".git/**"]).any(|pattern| matches_end(pattern, path))
                    || self.repository.as_ref().is_some_and(|top| path.starts_with(top));
            is_loaded && cover.secrecy == Secrecy::None && matches!(cover.source, CoverSource::Copy(_))
        })
    }

    fn tell(&self, request: GuardRequest) -> anyhow::Result<()> {
        self.channel.send(request, &[]).context(LOST)
    }

    /// The covers that come before the answer are mounted by then.
    pub(super) fn ask(&mut self, request: GuardRequest) -> anyhow::Result<GuardReply> {
        self.tell(request)?;
        loop {
            if let Some(answer) = self.handle(self.channel.receive().context(LOST)?.0)? {
                return Ok(answer);
            }
        }
    }

    /// Makes the main thread end the call.
    pub(super) fn break_off(&self) {
        let _already_closed = rustix::net::shutdown(&self.channel, rustix::net::Shutdown::Both);
    }

    pub(super) fn may_be_covered(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.covered_names.contains(name))
    }

    fn note(&mut self, cover: Cover) {
        self.covered_names.extend(Path::new(&cover.path).file_name().map(Into::into));
        self.covers.insert(cover.path.clone().into(), cover);
    }

    /// Gives back a message that is an answer.
    fn handle(&mut self, reply: GuardReply) -> anyhow::Result<Option<GuardReply>> {
        match (reply, &self.runner) {
            (GuardReply::MoreCovers(Covers { files, hook_folders }), _) => {
                self.hook_folders.extend(hook_folders);
                for cover in files {
                    if let Some((mounter, copies)) = &self.mounter {
                        covers::mount_later(&cover, copies, mounter, self.shows_the_real_file(&cover))
                            .with_context(|| format!("cannot cover {:?}", cover.path))?;
                    }
                    self.note(cover);
                }
            }
            (GuardReply::HeldBack(swept), Some(runner)) => runner.send(FromJail::HeldBack(swept), &[])?,
            (GuardReply::HeldBack(swept), None) => self.unreported.extend(swept),
            (answer, _) => return Ok(Some(answer)),
        }
        Ok(None)
    }
}

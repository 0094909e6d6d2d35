//! What each role is started with.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use habitat_api::JailKind;
use habitat_protocol::account::uid_of;
use habitat_protocol::boot::{
    Boot, GatewayBoot, GuardBoot, KeeperBoot, RunnerBoot, ServerAddress, WardenBoot, WatcherBoot,
};
use habitat_protocol::message::ToChild;
use habitat_protocol::role::Role;

use super::Tree;
use crate::cgroup::Cgroups;
use crate::child::Child;

impl Tree {
    pub(super) fn spawn(&mut self, role: Role) -> io::Result<()> {
        let (home, resources) = (self.settings.home.clone(), &self.resources);
        // The supervisor opens the key for the vault-keeper, and does not read it.
        let credential = self.settings.manager.machine_key.as_ref().filter(|_| role == Role::Keeper);
        let credential = credential.map(File::open).transpose()?;
        let (boot, descriptors): (_, Vec<_>) = match role {
            Role::Keeper => (
                Boot::Keeper(KeeperBoot {
                    home,
                    warden_token: resources.tokens.warden.clone(),
                    warden_uid: uid_of(self.settings.accounts.as_ref(), Role::Warden),
                }),
                [resources.keeper_listener.as_fd()]
                    .into_iter()
                    .chain(credential.as_ref().map(AsFd::as_fd))
                    .collect(),
            ),
            Role::Warden => (
                Boot::Warden(Box::new(WardenBoot {
                    home,
                    tokens: resources.tokens.clone(),
                    database: self.settings.database.clone(),
                    keep_payloads: self.settings.keep_payloads,
                    supervisor_pid: std::process::id(),
                    bound_addresses: resources.bound_addresses.clone(),
                    started_at: self.started_at,
                    jail: self.jail.kind.clone().ok(),
                    has_cgroups: self.cgroups.is_some(),
                    accounts: self.settings.accounts.clone(),
                    proxies: self.settings.proxies.clone(),
                })),
                resources.warden_listeners.iter().map(AsFd::as_fd).collect(),
            ),
            Role::Gateway => (
                Boot::Gateway(GatewayBoot {
                    home,
                    token: resources.tokens.gateway.clone(),
                    http: self.settings.http.clone(),
                    bound_addresses: resources.bound_addresses.clone(),
                    certificate: self.tls().map(|tls| tls.source.clone()),
                }),
                resources.http.iter().map(AsFd::as_fd).collect(),
            ),
            _ => return self.spawn_runner(None, &[]),
        };
        self.children.push(Child::spawn(&self.settings, role, boot, &descriptors)?);
        Ok(())
    }

    pub(super) fn spawn_watcher(
        &mut self,
        workspace: PathBuf,
        repository: Option<PathBuf>,
    ) -> io::Result<Vec<OwnedFd>> {
        let (home, limits) = (self.settings.home.clone(), self.settings.checkpoints);
        self.spawn_for_warden(
            Role::Watcher,
            Boot::Watcher(WatcherBoot { home, workspace, repository, limits }),
        )
    }

    pub(super) fn spawn_guard(
        &mut self,
        workspace: PathBuf,
        repository: Option<PathBuf>,
    ) -> io::Result<Vec<OwnedFd>> {
        let (home, has_mounts) = (self.settings.home.clone(), self.jail.kind == Ok(JailKind::Full));
        self.spawn_for_warden(Role::Guard, Boot::Guard(GuardBoot { home, workspace, repository, has_mounts }))
    }

    /// Returns the end of its link that goes to the warden. The child ends when that is closed.
    fn spawn_for_warden(&mut self, role: Role, boot: Boot) -> io::Result<Vec<OwnedFd>> {
        let mut child = Child::spawn(&self.settings, role, boot, &[])?;
        let link = child.link.take().map(OwnedFd::from);
        self.children.push(child);
        Ok(link.into_iter().collect())
    }

    pub(super) fn dial_database(&mut self) -> io::Result<Vec<OwnedFd>> {
        let database =
            self.settings.database.as_ref().ok_or_else(|| io::Error::other("there is no database"))?;
        self.spawn_dialer(Role::Warden, database.address.clone())
    }

    /// Starts a dialer. Returns the end of its link that goes to `asker`.
    pub(super) fn spawn_dialer(&mut self, asker: Role, address: ServerAddress) -> io::Result<Vec<OwnedFd>> {
        let mut dialer = Child::spawn_as(&self.settings, asker, Role::Dialer, Boot::Dialer(address), &[])?;
        let link = dialer.link.take().map(OwnedFd::from);
        self.start_helper(asker, dialer);
        Ok(link.into_iter().collect())
    }

    /// Records a new helper and kills any earlier one. A role has one helper at a time.
    pub(super) fn start_helper(&mut self, asker: Role, child: Child) {
        let helper_of = Some(asker);
        self.children
            .iter_mut()
            .filter(|child| child.helper_of == helper_of)
            .for_each(Child::kill_to_replace);
        self.children.push(Child { helper_of, ..child });
    }

    pub(super) fn spawn_runner(&mut self, ticket: Option<u64>, namespaces: &[OwnedFd]) -> io::Result<()> {
        let (cgroup, folder) = self.cgroups.as_mut().map(Cgroups::make).transpose()?.unzip();
        let (home, jail) = (self.settings.home.clone(), self.jail.clone());
        let more_roots = self.settings.more_roots.clone();
        let boot = Boot::Runner(RunnerBoot {
            home,
            jail,
            more_roots,
            has_cgroup: folder.is_some(),
            opens_roots: self.settings.accounts.is_some(),
            ticket,
        });
        let descriptors: Vec<_> =
            folder.iter().map(AsFd::as_fd).chain(namespaces.iter().map(AsFd::as_fd)).collect();
        let runner = Child {
            is_taken: ticket.is_some(),
            cgroup,
            ..Child::spawn(&self.settings, Role::Runner, boot, &descriptors)?
        };
        if let Some(link) = &runner.link {
            let _reaped_if_dead = link.send(ToChild::RunnerToken(self.resources.tokens.runner.clone()), &[]);
        }
        self.children.push(runner);
        Ok(())
    }
}

//! What children tell the supervisor, and ask of it.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Instant;

use anyhow::bail;
use habitat_protocol::channel::log_end;
use habitat_protocol::codec::Wait;
use habitat_protocol::message::{FromChild, Packet, SettingsFile, ToChild};
use habitat_protocol::role::Role;
use nix::sys::signal::SIGKILL;

use super::{Phase, Tree};

impl Tree {
    /// Handles pending messages. Fails if a child cannot start while the service is starting.
    pub(super) fn read_children(&mut self) -> anyhow::Result<()> {
        for index in 0..self.children.len() {
            while let Some(link) = &self.children[index].link {
                match link.receive_packet(Wait::No) {
                    Ok((packet, descriptors)) => self.handle_message(index, packet, &descriptors)?,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) => self.hang_up(index, &error),
                }
            }
        }
        Ok(())
    }

    fn handle_message(
        &mut self,
        index: usize,
        packet: Packet<FromChild>,
        descriptors: &[OwnedFd],
    ) -> anyhow::Result<()> {
        let child = &mut self.children[index];
        let (answer, files) = match packet.message {
            FromChild::Ready => {
                child.is_ready = true;
                if child.role == Role::Runner {
                    self.backoff(Role::Runner).succeeded();
                }
                return Ok(());
            }
            FromChild::Taken => {
                child.is_taken = true;
                return Ok(());
            }
            FromChild::Notify => {
                let owner = self.settings.accounts.as_ref().map(|accounts| &accounts.owner);
                self.settings
                    .session_bus
                    .iter()
                    .for_each(|bus| self.desktop.notify(bus, owner, Instant::now()));
                return Ok(());
            }
            FromChild::Failed(problem) if self.phase == Phase::Starting => bail!(problem),
            FromChild::Failed(problem) => {
                tracing::error!("the {} has failed: {problem}", child.role.name());
                return Ok(());
            }
            FromChild::SpawnJoining { ticket } => match self.spawn_runner(Some(ticket), descriptors) {
                Ok(()) => (ToChild::Done, Vec::new()),
                Err(error) => (ToChild::Failed(format!("cannot start a runner: {error}")), Vec::new()),
            },
            FromChild::SpawnWatcher { workspace, repository } => {
                opened(self.spawn_watcher(workspace, repository), "start the watcher")
            }
            FromChild::SpawnGuard { workspace, repository } => {
                opened(self.spawn_guard(workspace, repository), "start the guard")
            }
            FromChild::OpenSettings(file) => opened(self.open(file), &format!("open {}", file.name())),
            FromChild::ShowTree => (ToChild::Processes(crate::descendants::snapshot()), Vec::new()),
            FromChild::DialDatabase => opened(self.dial_database(), "start the dialer"),
            FromChild::DialAcme => opened(self.dial_acme(), "start the dialer"),
            FromChild::OpenCertificate => opened(self.open_certificate(), "open the certificate's files"),
            FromChild::Certify => opened(self.spawn_certifier(), "start the certifier"),
            FromChild::ReadVariables(names) => {
                (crate::variables::read(&self.settings.environment, names, descriptors.first()), Vec::new())
            }
            // These go to whoever has been handed the link.
            FromChild::Connected | FromChild::Probed(_) => return Ok(()),
        };
        let descriptors: Vec<_> = files.iter().map(AsFd::as_fd).collect();
        let answer = Packet { id: packet.id, message: answer };
        // Never waits: a child that does not read its answers must not stall the supervisor.
        if let Some(link) = &self.children[index].link
            && let Err(error) = link.send_packet(&answer, &descriptors, Wait::No)
        {
            self.hang_up(index, &error);
        }
        Ok(())
    }

    fn hang_up(&mut self, index: usize, error: &io::Error) {
        let child = &mut self.children[index];
        log_end(child.role, error);
        child.link = None;
        if error.kind() == ErrorKind::InvalidData {
            child.signal(SIGKILL);
        }
    }

    fn open(&self, file: SettingsFile) -> io::Result<Vec<OwnedFd>> {
        let path = self.settings.home.path().join(file.name());
        match OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            opened => Ok(vec![opened?.into()]),
        }
    }
}

fn opened(descriptors: io::Result<Vec<OwnedFd>>, attempt: &str) -> (ToChild, Vec<OwnedFd>) {
    match descriptors {
        Ok(descriptors) => (ToChild::Opened, descriptors),
        Err(error) => (ToChild::Failed(format!("cannot {attempt}: {error}")), Vec::new()),
    }
}

//! Renews the gateway's certificate. If that fails, the current one stays in use.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, bail};
use habitat_protocol::channel::{Channel, out_of_turn};
use habitat_protocol::client::Client;
use habitat_protocol::listen::CertificateSource;
use habitat_protocol::message::{FromCertifier, FromChild, ToCertifier, ToChild};
use habitat_protocol::role::Role;
use tokio::time::{sleep, timeout};

use super::Certificates;
use super::identity::Identity;

/// How often the owner's files are read.
const REREAD: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_secs(5);
/// The longest wait between checks. Timers stop while the machine sleeps, and its addresses can change.
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
const CERTIFIER_TIMEOUT: Duration = Duration::from_mins(5);

pub struct Renewal {
    source: CertificateSource,
    certificates: Arc<Certificates>,
    supervisor: Client<FromChild>,
    current: Option<Identity>,
    /// The number of consecutive failures.
    failures: u32,
    last_problem: Option<String>,
}

impl Renewal {
    pub fn new(
        source: CertificateSource,
        certificates: Arc<Certificates>,
        supervisor: Client<FromChild>,
    ) -> Self {
        Self { source, certificates, supervisor, current: None, failures: 0, last_problem: None }
    }

    /// Tries to get the first certificate, then keeps renewing in the background either way. It does not wait
    /// for ACME, which needs the gateway to be serving.
    pub async fn start(mut self) -> Result<(), String> {
        let (first, mut pause) = match self.source {
            CertificateSource::Acme(_) => (Ok(()), Duration::ZERO),
            _ => (self.refresh().await, self.pause()),
        };
        tokio::spawn(async move {
            loop {
                sleep(pause).await;
                let problem = self.refresh().await.err();
                if let Some(problem) = problem.as_ref().filter(|_| problem != self.last_problem) {
                    tracing::error!("{}", problem.replace(char::is_control, " "));
                }
                (self.last_problem, pause) = (problem, self.pause());
            }
        });
        first
    }

    async fn refresh(&mut self) -> Result<(), String> {
        let refreshed = match self.source {
            CertificateSource::Manual { .. } => self.reread().await,
            _ => timeout(CERTIFIER_TIMEOUT, self.read_certifier())
                .await
                .unwrap_or_else(|_| Err(anyhow!("the certifier has taken too long"))),
        };
        self.certificates.0.send_modify(|served| served.challenges.clear());
        // With a wrong clock a new certificate can be due at once. That must not start a loop of orders.
        let is_settled = refreshed.is_ok() && self.time_left().is_some();
        self.failures = if is_settled { 0 } else { self.failures.saturating_add(1) };
        refreshed.map_err(|error| format!("no new TLS certificate: {error:#}"))
    }

    fn time_left(&self) -> Option<Duration> {
        self.current.as_ref()?.due().duration_since(SystemTime::now()).ok()
    }

    fn pause(&self) -> Duration {
        match (&self.source, self.failures) {
            (CertificateSource::Manual { .. }, _) => REREAD,
            (_, 0) => self.time_left().unwrap_or_default().min(LONGEST_PAUSE),
            (_, failures) => retry_pause(failures),
        }
    }

    async fn reread(&mut self) -> anyhow::Result<()> {
        let [cert, key] = opened(&self.supervisor, FromChild::OpenCertificate).await?;
        self.serve(Identity::from_files(cert.into(), key.into())?);
        Ok(())
    }

    async fn read_certifier(&mut self) -> anyhow::Result<()> {
        let [link] = opened(&self.supervisor, FromChild::Certify).await?;
        let certifier = Channel::<ToCertifier>::new(link, Role::Gateway, Role::Certifier).into_async()?;
        loop {
            match certifier.receive().await.context("the certifier has ended")?.0 {
                FromCertifier::Certificate { identity, authority } => {
                    self.serve(Identity::parse(&identity, &identity)?);
                    self.certificates.0.send_modify(|served| served.authority = authority);
                }
                FromCertifier::Challenge { token, answer } => {
                    self.certificates.0.send_modify(|served| drop(served.challenges.insert(token, answer)));
                    certifier.send(ToCertifier::ChallengeServed, &[]).await?;
                }
                FromCertifier::Failed(problem) => bail!(problem),
                FromCertifier::Done => return Ok(()),
            }
        }
    }

    fn serve(&mut self, identity: Identity) {
        if self.current.as_ref().is_some_and(|current| current.chain == identity.chain) {
            return;
        }
        if identity.ends.to_system_time() > SystemTime::now() {
            tracing::info!("serving a TLS certificate that lasts until {}", identity.ends);
        } else {
            tracing::warn!("serving a TLS certificate that expired at {}", identity.ends);
        }
        self.certificates.0.send_modify(|served| served.settings = Some(identity.settings.clone()));
        self.current = Some(identity);
    }
}

/// Authorities allow only a few failures an hour.
fn retry_pause(failures: u32) -> Duration {
    FIRST_RETRY.saturating_mul(4_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_PAUSE)
}

async fn opened<const N: usize>(
    supervisor: &Client<FromChild>,
    request: FromChild,
) -> anyhow::Result<[OwnedFd; N]> {
    match supervisor.ask(request, &[]).await? {
        (ToChild::Failed(problem), _) => bail!(problem),
        (answer, descriptors) => Ok(descriptors.try_into().map_err(|_| out_of_turn(&answer))?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_after_a_failure_grows_to_an_hour() {
        let seconds = [1, 2, 3, 4, 5, 6, u32::MAX].map(|failures| retry_pause(failures).as_secs());
        assert_eq!(seconds, [5, 20, 80, 320, 1280, 3600, 3600]);
    }
}

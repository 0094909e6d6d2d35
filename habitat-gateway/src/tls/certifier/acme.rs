//! An order with an ACME authority, proved by HTTP-01.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use habitat_api::secret::Secret;
use habitat_protocol::channel::Channel;
use habitat_protocol::listen::Acme;
use habitat_protocol::message::{FromCertifier, FromChild};
use instant_acme::{
    Account, AuthorizationStatus, ChallengeType, Error, Identifier, NewAccount, NewOrder, Order, OrderStatus,
    RetryPolicy,
};
use rcgen::{CertificateParams, DistinguishedName, KeyPair};
use sha2::{Digest, Sha256};

use super::bundle;
use super::folder::Folder;
use super::transport::Transport;
use crate::tls::identity::Identity;

const POLLING: RetryPolicy = RetryPolicy::new().backoff(1.5).timeout(Duration::from_secs(100));
const ACCOUNT_GONE: [&str; 2] =
    ["urn:ietf:params:acme:error:accountDoesNotExist", "urn:ietf:params:acme:error:unauthorized"];

/// Derives a file name from the settings, so that a staging server's certificate is never used in production.
pub fn file_name(settings: &[&str], extension: &str) -> String {
    format!("acme-{}.{extension}", hex::encode(&Sha256::digest(settings.join("\n"))[..8]))
}

/// Orders a certificate. Returns the chain and its new key.
pub async fn order(
    acme: &Acme,
    folder: &Folder,
    supervisor: Channel<FromChild>,
    gateway: &Channel<FromCertifier>,
) -> anyhow::Result<Secret> {
    let placed = place(acme, folder, Transport::new(acme, supervisor)?).await;
    let mut order = placed.with_context(|| format!("cannot order one from {}", acme.server.0))?;
    prove(&mut order, gateway).await?;

    let (mut request, key) = (CertificateParams::new(acme.domains.clone())?, KeyPair::generate()?);
    request.distinguished_name = DistinguishedName::new();
    order.finalize_csr(request.serialize_request(&key)?.der()).await?;
    let pem = bundle(&order.poll_certificate(&POLLING).await?, &key);
    let identity = Identity::parse(&pem, &pem).context("the authority's answer is of no use")?;
    ensure!(identity.covers(&acme.domains), "the authority's certificate lacks one of http.tls.acme.domains");
    Ok(pem)
}

/// Places the order with the stored account, or else with a new one.
async fn place(acme: &Acme, folder: &Folder, transport: Transport) -> anyhow::Result<Order> {
    let names: Vec<_> = acme.domains.iter().cloned().map(Identifier::Dns).collect();
    let builder = || Account::builder_with_http(Box::new(transport.clone()));
    let file = file_name(&[&acme.directory, acme.email.as_deref().unwrap_or_default()], "json");
    if let Some(stored) = folder.read(&file)?.and_then(|json| serde_json::from_slice(json.expose()).ok()) {
        match builder().from_credentials(stored).await?.new_order(&NewOrder::new(&names)).await {
            Err(Error::Api(problem))
                if problem.r#type.as_deref().is_some_and(|kind| ACCOUNT_GONE.contains(&kind)) => {}
            placed => return Ok(placed?),
        }
    }
    let contact = acme.email.as_ref().map(|email| format!("mailto:{email}"));
    let contact = contact.as_deref();
    let new = NewAccount {
        contact: contact.as_slice(),
        terms_of_service_agreed: true,
        only_return_existing: false,
    };
    let (account, credentials) = builder().create(&new, acme.directory.clone(), None).await?;
    folder.write(&file, Secret::new(serde_json::to_vec(&credentials)?).expose())?;
    Ok(account.new_order(&NewOrder::new(&names)).await?)
}

async fn prove(order: &mut Order, gateway: &Channel<FromCertifier>) -> anyhow::Result<()> {
    let mut authorizations = order.authorizations();
    while let Some(mut authorization) = authorizations.next().await.transpose()? {
        if authorization.status != AuthorizationStatus::Pending {
            continue;
        }
        let mut challenge =
            authorization.challenge(ChallengeType::Http01).context("the authority does not offer HTTP-01")?;
        let (token, answer) = (challenge.token.clone(), challenge.key_authorization().as_str().to_owned());
        gateway.send(FromCertifier::Challenge { token, answer }, &[])?;
        gateway.receive()?;
        challenge.set_ready().await?;
    }
    let outcome = order.poll_ready(&POLLING).await;
    if matches!(outcome, Ok(OrderStatus::Ready)) {
        return Ok(());
    }
    // The order seldom says why it has failed. Its challenges do.
    let mut authorizations = order.authorizations();
    while let Some(Ok(mut authorization)) = authorizations.next().await {
        let Ok(state) = authorization.refresh().await else { continue };
        if let Some(problem) = state.challenges.iter().find_map(|challenge| challenge.error.as_ref()) {
            bail!(
                "the authority cannot check {}: {problem}; port 80 of that name must lead to http.host, on \
                 http.tls.acme.challenge_port",
                state.identifier()
            );
        }
    }
    bail!("the authority has left the order {:?}", outcome?)
}

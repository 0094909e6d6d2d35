//! Revoking a token also stops everything that it has running or waiting.

use habitat_api::{Fault, TokenInfo};
use habitat_policy::principal::Principal;
use habitat_store::{is_disk_full, is_retryable};

use super::{Features, Service};
use crate::tokens::principal_name;
use crate::warden::Warden;

impl<F: Features> Service<F> {
    pub(super) async fn revoke_token(&self, revoker: &Principal, id: i64) -> Result<TokenInfo, Fault> {
        let (Warden { tokens, conversations, approvals, .. }, name) = (&self.warden, principal_name(id));
        let is_recorded = tokens.revoke(revoker, id).await?;
        // Also if it was revoked already, since that commit may have seemed to fail.
        conversations.close_all(|conversation| conversation.principal == name).await;
        let canceled = self.features.cancel_jobs_of(&name, &revoker.name).await;
        match approvals.drop_requests_of(&name).await.and(canceled) {
            // Its processes have ended, and a job of a revoked token never starts.
            Err(fault) if !is_recorded || is_disk_full(&fault) => {
                tracing::warn!("token {id} is revoked, and its jobs or requests are still listed: {fault}");
            }
            ended => ended?,
        }
        tokens.get(id).await
    }

    /// Stops what a token has running here, if another service has revoked it.
    pub(super) async fn follow_revocation(&self, id: i64) -> Result<(), Fault> {
        match self.warden.tokens.principal(id).await {
            Err(fault) if is_retryable(&fault) => return Err(fault),
            Err(_) => {
                self.warden
                    .conversations
                    .close_all(|conversation| conversation.principal == principal_name(id))
                    .await
            }
            Ok(_) => {}
        }
        Ok(())
    }
}

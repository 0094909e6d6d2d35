//! Bearer tokens. Only their SHA-256 is stored.

use std::path::{Component, Path};
use std::rc::Rc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use habitat_api::secret::{Secret, random};
use habitat_api::{
    AGENT_SUBJECT, Code, Context, CreateToken, CreatedToken, Fault, List, ListTokens, OWNER_SUBJECT, Scope,
    Time, TokenInfo,
};
use habitat_protocol::home::check_workspace;
use serde_json::json;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::audit::Entry;
use crate::data_key::DataKey;
use crate::principal::{AGENT_SCOPES, Principal, Standing};
use crate::store::{Batch, Row, damaged, is_disk_full, json, page_size, reserve, values};
use crate::vault::check_label;
use crate::warden::Warden;

const PREFIX_BYTES: usize = "fa_at_".len() + 12;
const LAST_USE_PRECISION_MS: i64 = 60_000;
const TOKENS: &str = "SELECT id, subject_id, prefix, scopes, profiles, context, expires_at, hash, name, created_at, \
                      last_used_at, revoked_at, mac FROM tokens";

/// The id, subject, prefix, scopes, profiles, context and expiry, as their columns hold them.
type Rights = (i64, i64, String, String, String, String, Option<i64>);

struct Token {
    info: TokenInfo,
    context: Context,
    hash: Vec<u8>,
    /// Whether this service made the row so. Whoever can write the store must not get a token by that.
    is_signed: bool,
}

impl Token {
    fn read(mut row: Row, key: &DataKey) -> Result<Self, Fault> {
        let rights: Rights =
            (row.take()?, row.take()?, row.take()?, row.take()?, row.take()?, row.take()?, row.take()?);
        let hash: Vec<u8> = row.take()?;
        let expected = sign(key, &rights, &hash);
        let (id, subject_id, prefix, scopes, profiles, context, expires_at) = rights;
        let context: Context = serde_json::from_str(&context).map_err(|_| damaged())?;
        let info = TokenInfo {
            id,
            subject_id,
            prefix,
            scopes: serde_json::from_str(&scopes).map_err(|_| damaged())?,
            profiles: serde_json::from_str(&profiles).map_err(|_| damaged())?,
            workspace: context.workspace.clone(),
            expires_at: expires_at.map(Time),
            name: row.take()?,
            created_at: row.take()?,
            last_used_at: row.take()?,
            revoked_at: row.take()?,
        };
        Ok(Self { info, context, hash, is_signed: expected.ct_eq(&row.take::<Vec<u8>>()?).into() })
    }

    fn into_principal(self, now: Time) -> Result<Principal, Fault> {
        let Self { info, context, is_signed, .. } = self;
        let TokenInfo { id, subject_id, name, scopes, profiles, expires_at, revoked_at, .. } = info;
        if revoked_at.is_some() {
            return Err(refuse("the token was revoked"));
        }
        if !is_signed {
            return Err(refuse("the token's row in the store was changed"));
        }
        if expires_at.is_some_and(|end| now >= end) {
            return Err(refuse("the token has expired"));
        }
        let standing = Standing::Token { is_owners: subject_id == OWNER_SUBJECT };
        Ok(Principal {
            name: principal_name(id),
            token_name: Some(name),
            standing,
            scopes,
            profiles,
            context,
            expires_at,
        })
    }
}

fn refuse(problem: &str) -> Fault {
    Code::Unauthorized.because(format!("{problem}; make one with `anima token create`"))
}

fn sign(key: &DataKey, rights: &Rights, hash: &[u8]) -> Vec<u8> {
    key.sign(&[b"token", json(rights).as_bytes(), hash]).to_vec()
}

impl Warden {
    pub async fn authenticate(&self, bearer: &Secret) -> Result<Principal, Fault> {
        let prefix = bearer.expose().get(..PREFIX_BYTES).and_then(|prefix| str::from_utf8(prefix).ok());
        let row = self.store.one(&format!("{TOKENS} WHERE prefix = $1"), values![prefix]).await?;
        let (hash, now) = (Sha256::digest(bearer.expose()), Time::now());
        let token = row.map(|row| Token::read(row, &self.audit.key)).transpose()?;
        let token = token
            .filter(|token| token.hash.ct_eq(&hash).into())
            .ok_or_else(|| refuse("the token is not valid"))?;
        let TokenInfo { id, last_used_at, .. } = token.info;
        let principal = token.into_principal(now)?;
        if last_used_at.is_none_or(|last| now.0.saturating_sub(last.0) >= LAST_USE_PRECISION_MS) {
            let used = Batch::of("UPDATE tokens SET last_used_at = $1 WHERE id = $2", values![now, id]);
            let _a_full_disk_can_still_be_read = self.store.commit(used).await;
        }
        Ok(principal)
    }

    /// For work that a token has left to be done later.
    pub async fn principal_of_token(&self, id: i64) -> Result<Principal, Fault> {
        let row = self.store.one(&format!("{TOKENS} WHERE id = $1"), values![id]).await?;
        Token::read(row.ok_or_else(|| refuse("the token is gone"))?, &self.audit.key)?
            .into_principal(Time::now())
    }

    pub async fn create_token(
        &self,
        creator: &Principal,
        create: CreateToken,
    ) -> Result<CreatedToken, Fault> {
        let invalid = |problem: String| Code::InvalidRequest.because(problem);
        let CreateToken { id: subject_id, name, mut scopes, mut profiles, workspace, expires } = create;
        check_label("the token's name", &name)?;
        let by_default: &[Scope] = match subject_id {
            OWNER_SUBJECT => &[Scope::Full],
            AGENT_SUBJECT => &AGENT_SCOPES,
            _ => return Err(invalid("the subject's id must be 1 (the owner) or 2 (an agent)".to_owned())),
        };
        if scopes.is_empty() {
            scopes = by_default.to_vec();
        }
        // A wider token would get an agent past what its own must ask for.
        if !creator.speaks_for_the_owner() {
            if profiles.is_empty() {
                profiles.clone_from(&creator.profiles);
            }
            let is_wider = subject_id == OWNER_SUBJECT
                || !scopes.iter().all(|scope| creator.has(*scope))
                || !profiles.iter().all(|profile| creator.profiles.contains(profile))
                || workspace.is_some() && workspace != creator.context.workspace;
            if is_wider {
                return Err(Code::ScopeForbidden.because(
                    "an agent's token can only make an agent's token, within its own scopes, profiles and workspace",
                ));
            }
        }
        for profile in &profiles {
            let missing = || invalid(format!("there is no profile {profile:.100?} in profiles.yaml"));
            self.profiles().await?.get(profile).ok_or_else(missing)?;
        }
        let lifetime = expires.as_deref().map(humantime::parse_duration).transpose();
        let lifetime = lifetime
            .map_err(|_| invalid("the expiry must be a span of time, such as 30d or 12h".to_owned()))?;
        let mut context = creator.context.clone();
        if let Some(workspace) = workspace.filter(|workspace| Some(workspace) != context.workspace.as_ref()) {
            if !is_plain_absolute(&workspace) {
                return Err(invalid("the workspace must be an absolute path without `..`".to_owned()));
            }
            (context.workspace, context.repository) = (Some(workspace), None);
        }
        if let Some(workspace) = &context.workspace {
            check_workspace(workspace, &context.owner_home, &self.boot.home).map_err(invalid)?;
        }

        let prefix = format!("fa_at_{}", random_name::<12>());
        let plaintext = format!("{prefix}_{}", BASE64_URL_SAFE_NO_PAD.encode(random::<32>()));
        let (id, created_at) = (self.store.next_id("tokens").await?, Time::now());
        let at_the_latest = creator.expires_at.filter(|_| !creator.speaks_for_the_owner());
        let asked_for = lifetime.map(|lifetime| created_at.after(lifetime));
        let expires_at = asked_for.into_iter().chain(at_the_latest).min();
        let facts = json!({ "token": id, "subject_id": subject_id, "scopes": scopes, "profiles": profiles });
        let hash = Sha256::digest(&plaintext).to_vec();
        let rights = (
            id,
            subject_id,
            prefix,
            json(&scopes),
            json(&profiles),
            json(&context),
            expires_at.map(|end| end.0),
        );
        let mac = sign(&self.audit.key, &rights, &hash);
        let (_, _, prefix, scopes, profiles, context, _) = rights;
        let row = values![
            id, subject_id, name, prefix, hash, scopes, profiles, context, created_at, expires_at, mac
        ];
        let statement = "INSERT INTO tokens (id, subject_id, name, prefix, hash, scopes, profiles, context, created_at, \
                         expires_at, mac) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
        let entry = Entry::new("token.created", creator.origin()).facts(facts);
        self.audit.record(entry, |batch| batch.add(statement, row)).await?;
        Ok(CreatedToken { token: self.token(id).await?, plaintext })
    }

    pub async fn list_tokens(&self, list: ListTokens) -> Result<List<TokenInfo>, Fault> {
        let statement =
            format!("{TOKENS} WHERE id > $1 AND subject_id = COALESCE($2, subject_id) ORDER BY id LIMIT $3");
        let rows = self
            .store
            .query(&statement, values![list.after.unwrap_or(0), list.id, page_size(list.limit)?])
            .await?;
        Ok(List {
            items: rows
                .into_iter()
                .map(|row| Token::read(row, &self.audit.key).map(|token| token.info))
                .collect::<Result<_, _>>()?,
        })
    }

    /// Also stops what the token has running.
    pub async fn revoke_token(self: &Rc<Self>, revoker: &Principal, id: i64) -> Result<TokenInfo, Fault> {
        let is_recorded =
            self.token(id).await?.revoked_at.is_some() || self.mark_revoked(revoker, id).await?;
        // Also if it is revoked already, since that commit may have seemed to fail.
        self.close_conversations(|conversation| conversation.principal == principal_name(id)).await;
        let canceled = self.cancel_jobs_of(&principal_name(id), &revoker.name).await;
        match self.drop_requests_of(&principal_name(id)).await.and(canceled) {
            // Its processes have ended, and a job of a revoked token never starts.
            Err(fault) if !is_recorded || is_disk_full(&fault) => {
                tracing::warn!("token {id} is revoked, and its jobs or requests are still listed: {fault}");
            }
            ended => ended?,
        }
        self.token(id).await
    }

    /// Says whether the audit's entry was committed with it. On a full disk the token's row goes first and alone,
    /// since the output that waits for the audit would use up the reserve.
    async fn mark_revoked(&self, revoker: &Principal, id: i64) -> Result<bool, Fault> {
        let entry = || Entry::new("token.revoked", revoker.origin()).facts(json!({ "token": id }));
        let statement = "UPDATE tokens SET revoked_at = $1, mac = $2 WHERE id = $3";
        let change = Batch::of(statement, values![Time::now(), Vec::new(), id]);
        match self.audit.record(entry(), |batch| batch.extend(change.clone())).await {
            Err(fault) if is_disk_full(&fault) => {}
            recorded => return recorded.map(|()| true),
        }
        tokio::task::spawn_local(reserve::refill(self.boot.home.clone()));
        loop {
            let was_released = reserve::release(&self.boot.home);
            match self.store.commit(change.clone()).await {
                Err(fault) if was_released && is_disk_full(&fault) => {}
                committed => break committed?,
            }
        }
        self.audit.append_when_possible(entry()).await;
        self.store.sync().await.map(|()| false)
    }

    /// Stops what a token has running here, if another service has revoked it.
    pub async fn follow_revocation(self: &Rc<Self>, id: i64) -> Result<(), Fault> {
        match self.principal_of_token(id).await {
            Err(fault) if crate::store::is_retryable(&fault) => return Err(fault),
            Err(_) => {
                self.close_conversations(|conversation| conversation.principal == principal_name(id)).await
            }
            Ok(_) => {}
        }
        Ok(())
    }

    async fn token(&self, id: i64) -> Result<TokenInfo, Fault> {
        let row = self.store.one(&format!("{TOKENS} WHERE id = $1"), values![id]).await?;
        let missing =
            || Code::NotFound.because(format!("there is no token {id}; `anima token list` shows them"));
        Ok(Token::read(row.ok_or_else(missing)?, &self.audit.key)?.info)
    }
}

fn principal_name(id: i64) -> String {
    format!("token:{id}")
}

pub fn is_plain_absolute(path: &Path) -> bool {
    path.is_absolute() && path.components().all(|part| part != Component::ParentDir)
}

/// Lower-case letters and digits.
pub fn random_name<const N: usize>() -> String {
    random::<N>().iter().filter_map(|byte| char::from_digit(u32::from(byte % 36), 36)).collect()
}

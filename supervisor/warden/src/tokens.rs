//! Bearer tokens. Only their SHA-256 is stored.

use std::rc::Rc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use habitat_api::item::check_label;
use habitat_api::secret::{Secret, random, random_name};
use habitat_api::{
    Code, Context, CreateToken, CreatedToken, Fault, List, ListTokens, OWNER_SUBJECT, Time, TokenInfo,
};
use habitat_policy::machine::Machine;
use habitat_policy::principal::{Identity, Principal};
use habitat_policy::tokens::{limit_new_token, new_token_context, new_token_expiry};
use habitat_store::tables::tokens::TokenRow;
use habitat_store::{Batch, Store, from_json, is_disk_full, json, page_size, reserve, tables};
use serde_json::json;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::audit::{Audit, Entry};
use crate::data_key::DataKey;
use crate::profile_files::ProfileFiles;

const PREFIX_BYTES: usize = "fa_at_".len() + 12;
const LAST_USE_PRECISION_MS: i64 = 60_000;

struct Token {
    info: TokenInfo,
    context: Context,
    hash: Vec<u8>,
    /// Whether the row is as this service wrote it. Write access to the store must not be enough to get a token.
    is_signed: bool,
}

impl Token {
    fn read(row: TokenRow, key: &DataKey) -> Result<Self, Fault> {
        let is_signed = sign(key, &row).ct_eq(&row.mac).into();
        let TokenRow {
            id,
            subject_id,
            prefix,
            expires_at,
            hash,
            name,
            created_at,
            last_used_at,
            revoked_at,
            ..
        } = row;
        let context: Context = from_json(&row.context)?;
        let info = TokenInfo {
            id,
            subject_id,
            prefix,
            scopes: from_json(&row.scopes)?,
            profiles: from_json(&row.profiles)?,
            workspace: context.workspace.clone(),
            expires_at,
            name,
            created_at,
            last_used_at,
            revoked_at,
        };
        Ok(Self { info, context, hash, is_signed })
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
        let identity = Identity::Token { is_owners: subject_id == OWNER_SUBJECT };
        Ok(Principal {
            session: None,
            name: principal_name(id),
            token_name: Some(name),
            identity,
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

fn sign(key: &DataKey, row: &TokenRow) -> Vec<u8> {
    let TokenRow { id, subject_id, prefix, scopes, profiles, context, expires_at, hash, .. } = row;
    let rights = (id, subject_id, prefix, scopes, profiles, context, expires_at.map(|end| end.0));
    key.sign(&[b"token", json(&rights).as_bytes(), hash]).to_vec()
}

pub struct Tokens {
    machine: Rc<Machine>,
    store: Rc<Store>,
    audit: Rc<Audit>,
    profiles: Rc<ProfileFiles>,
}

impl Tokens {
    pub(crate) fn new(
        machine: &Rc<Machine>,
        store: &Rc<Store>,
        audit: &Rc<Audit>,
        profiles: &Rc<ProfileFiles>,
    ) -> Rc<Self> {
        Rc::new(Self {
            machine: machine.clone(),
            store: store.clone(),
            audit: audit.clone(),
            profiles: profiles.clone(),
        })
    }

    pub async fn authenticate(&self, bearer: &Secret) -> Result<Principal, Fault> {
        let prefix = bearer.expose().get(..PREFIX_BYTES).and_then(|prefix| str::from_utf8(prefix).ok());
        let row = tables::tokens::by_prefix(&self.store, prefix).await?;
        let (hash, now) = (Sha256::digest(bearer.expose()), Time::now());
        let token = row.map(|row| Token::read(row, &self.audit.key)).transpose()?;
        let token = token
            .filter(|token| token.hash.ct_eq(&hash).into())
            .ok_or_else(|| refuse("the token is not valid"))?;
        let TokenInfo { id, last_used_at, .. } = token.info;
        let principal = token.into_principal(now)?;
        if last_used_at.is_none_or(|last| now.0.saturating_sub(last.0) >= LAST_USE_PRECISION_MS) {
            let _a_full_disk_can_still_be_read = tables::tokens::set_last_use(&self.store, id, now).await;
        }
        Ok(principal)
    }

    /// For work that a token has left to be done later, such as a job.
    pub async fn principal(&self, id: i64) -> Result<Principal, Fault> {
        let row = tables::tokens::by_id(&self.store, id).await?;
        Token::read(row.ok_or_else(|| refuse("the token is gone"))?, &self.audit.key)?
            .into_principal(Time::now())
    }

    pub async fn create(&self, creator: &Principal, mut create: CreateToken) -> Result<CreatedToken, Fault> {
        let invalid = |problem: String| Code::InvalidRequest.because(problem);
        check_label("the token's name", &create.name).map_err(invalid)?;
        limit_new_token(creator, &mut create)?;
        let CreateToken { id: subject_id, name, scopes, profiles, workspace, expires } = create;
        for profile in &profiles {
            let missing = || invalid(format!("there is no profile {profile:.100?} in profiles.yaml"));
            self.profiles.load().await?.get(profile).ok_or_else(missing)?;
        }
        let lifetime = expires.as_deref().map(humantime::parse_duration).transpose();
        let lifetime = lifetime
            .map_err(|_| invalid("the expiry must be a span of time, such as 30d or 12h".to_owned()))?;
        let context = new_token_context(creator, workspace, &self.machine)?;

        let prefix = format!("fa_at_{}", random_name::<12>());
        let plaintext = format!("{prefix}_{}", BASE64_URL_SAFE_NO_PAD.encode(random::<32>()));
        let (id, created_at) = (self.store.next_id("tokens").await?, Time::now());
        let mut row = TokenRow {
            id,
            subject_id,
            prefix,
            scopes: json(&scopes),
            profiles: json(&profiles),
            context: json(&context),
            expires_at: new_token_expiry(creator, lifetime.map(|lifetime| created_at.after(lifetime))),
            hash: Sha256::digest(&plaintext).to_vec(),
            name,
            created_at,
            last_used_at: None,
            revoked_at: None,
            mac: Vec::new(),
        };
        row.mac = sign(&self.audit.key, &row);
        let facts = json!({ "token": id, "subject_id": subject_id, "scopes": scopes, "profiles": profiles });
        let entry = Entry::new("token.created", creator.origin()).facts(facts);
        self.audit.record(entry, |batch| tables::tokens::insert(row, batch)).await?;
        Ok(CreatedToken { token: self.get(id).await?, plaintext })
    }

    pub async fn list(&self, list: ListTokens) -> Result<List<TokenInfo>, Fault> {
        let rows =
            tables::tokens::page(&self.store, list.after.unwrap_or(0), list.id, page_size(list.limit)?)
                .await?;
        let items = rows.into_iter().map(|row| Token::read(row, &self.audit.key).map(|token| token.info));
        Ok(List { items: items.collect::<Result<_, _>>()? })
    }

    /// Says whether the audit's entry was committed with it. On a full disk the token's row goes first and alone,
    /// since the output that waits for the audit would use up the reserve.
    pub(crate) async fn revoke(&self, revoker: &Principal, id: i64) -> Result<bool, Fault> {
        if self.get(id).await?.revoked_at.is_some() {
            return Ok(true);
        }
        let entry = || Entry::new("token.revoked", revoker.origin()).facts(json!({ "token": id }));
        let mut change = Batch::default();
        tables::tokens::revoke(id, Time::now(), &mut change);
        match self.audit.record(entry(), |batch| batch.extend(change.clone())).await {
            Err(fault) if is_disk_full(&fault) => {}
            recorded => return recorded.map(|()| true),
        }
        tokio::task::spawn_local(reserve::refill(self.machine.home.clone()));
        loop {
            let was_released = reserve::release(&self.machine.home);
            match self.store.commit(change.clone()).await {
                Err(fault) if was_released && is_disk_full(&fault) => {}
                committed => break committed?,
            }
        }
        self.audit.append_when_possible(entry()).await;
        self.store.sync().await.map(|()| false)
    }

    pub(crate) async fn get(&self, id: i64) -> Result<TokenInfo, Fault> {
        let row = tables::tokens::by_id(&self.store, id).await?;
        let missing =
            || Code::NotFound.because(format!("there is no token {id}; `anima token list` shows them"));
        Ok(Token::read(row.ok_or_else(missing)?, &self.audit.key)?.info)
    }
}

pub(crate) fn principal_name(id: i64) -> String {
    format!("token:{id}")
}

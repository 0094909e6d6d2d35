//! The vault routes whose JSON differs from the warden's request. Plaintext bypasses the warden, in a secret
//! channel.

use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use habitat_api::Envelope;
use habitat_api::item::{Fields, ItemChanges, ItemType, Secrets, check_changed_fields};
use habitat_api::network::Endpoint;
use habitat_api::*;
use habitat_protocol::vault::SecretChannel;
use schemars::JsonSchema;
use serde::Deserialize;

use super::exchange::Exchange;
use super::idempotency::idempotency_key;

/// Declares a body with an item's metadata, and further members. Serde cannot flatten and refuse unknown keys.
macro_rules! item_bodies {
    ($($(#[$attribute:meta])* $name:ident { $($members:tt)* })*) => {$(
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        $(#[$attribute])*
        pub struct $name {
            $($members)*
            item_type: Option<ItemType>,
            title: Option<String>,
            /// Empty text removes it, as for `username`, `env_name`, `header`, `query` and `body_field`.
            url: Option<String>,
            uris: Option<Vec<String>>,
            username: Option<String>,
            tags: Option<Vec<String>>,
            env_name: Option<String>,
            plain: Option<bool>,
            /// Each is HOST or HOST:PORT.
            hosts: Option<Vec<String>>,
            /// If absent, an item is brokered when it gets its first host, and injected when it loses its last.
            delivery: Option<Delivery>,
            header: Option<String>,
            query: Option<String>,
            in_path: Option<bool>,
            body_field: Option<String>,
            /// Whole paths of the workspaces whose agents may use an Agent item unasked. Default for a new item: the
            /// token's own.
            workspaces: Option<Vec<PathBuf>>,
            /// Agents in every workspace may.
            everywhere: Option<bool>,
            /// If given, it must be the route's own.
            #[serde(alias = "subject_kind")]
            library: Option<Library>,
        }

        impl $name {
            fn changes(&mut self, library: Library) -> Result<ItemChanges, Fault> {
                if self.library.is_some_and(|given| given != library) {
                    return Err(invalid(format!("this route is for the {library} library")));
                }
                Ok(ItemChanges {
                    hosts: self.hosts.as_deref().map(|hosts| endpoints(hosts, self.delivery)).transpose()?,
                    item_type: self.item_type,
                    title: self.title.take(),
                    url: self.url.take(),
                    uris: self.uris.take(),
                    username: self.username.take(),
                    tags: self.tags.take(),
                    env_name: self.env_name.take(),
                    plain: self.plain,
                    delivery: self.delivery,
                    header: self.header.take(),
                    query: self.query.take(),
                    in_path: self.in_path,
                    body_field: self.body_field.take(),
                    workspaces: self.workspaces.take(),
                    everywhere: self.everywhere,
                })
            }
        }
    )*};
}

item_bodies! {
    #[schemars(extend("required" = ["title"]))]
    CreatePlain {
        #[serde(default)]
        secrets: Secrets,
    }
    PatchPlain {
        id: Reference,
        /// If given, the item must still have this version.
        version: Option<i64>,
        #[serde(default)]
        secrets: Secrets,
    }
    #[schemars(extend("required" = ["title", "secrets_enc", "dek_wrapped"]))]
    CreateSealed {
        secrets_enc: Bytes,
        dek_wrapped: Bytes,
        /// The names of the fields in `secrets_enc`. Default: password.
        fields: Option<Vec<String>>,
        /// Of the master key. With it, an envelope from before a password change is refused.
        salt: Option<Bytes>,
    }
    PatchSealed {
        id: Reference,
        /// If given, the item must still have this version.
        version: Option<i64>,
        secrets_enc: Option<Bytes>,
        dek_wrapped: Option<Bytes>,
        /// The names of the fields in `secrets_enc`. Default: those that it had.
        fields: Option<Vec<String>>,
        /// Those of them that have changed, for its history. Default: `secrets`.
        changed_fields: Option<Vec<String>>,
        /// Of the master key. With it, an envelope from before a password change is refused.
        salt: Option<Bytes>,
    }
}

pub async fn create_plain(mut exchange: Exchange, body: CreatePlain) -> Result<Item, Fault> {
    exchange.authorize().await?;
    let (details, fields) = body.check()?;
    let idempotency_key = idempotency_key(&mut exchange, None).await?;
    exchange.ask(AddItem { details, sealed: None, idempotency_key }, &[pack(fields)?.as_fd()]).await
}

pub async fn create_sealed(mut exchange: Exchange, body: CreateSealed) -> Result<Item, Fault> {
    exchange.authorize().await?;
    let ((details, sealed), idempotency_key) = (body.check()?, idempotency_key(&mut exchange, None).await?);
    exchange.ask(AddItem { details, sealed: Some(sealed), idempotency_key }, &[]).await
}

pub async fn patch_plain(mut exchange: Exchange, mut body: PatchPlain) -> Result<Item, Fault> {
    exchange.authorize().await?;
    let (changes, library) = (body.changes(Library::Agent)?, Some(Library::Agent));
    let edit = EditItem { item: body.id, library, version: body.version, changes, sealed: None };
    exchange.ask(edit, &[pack(body.secrets.0)?.as_fd()]).await
}

impl CreatePlain {
    pub fn check(mut self) -> Result<(ItemChanges, Fields), Fault> {
        Ok((titled(self.changes(Library::Agent)?)?, self.secrets.0))
    }
}

impl CreateSealed {
    pub fn check(mut self) -> Result<(ItemChanges, ClientSealed), Fault> {
        let details = titled(self.changes(Library::User)?)?;
        let Self { secrets_enc, dek_wrapped, fields: names, salt, .. } = self;
        let envelope = Envelope { secrets_enc, dek_wrapped };
        Ok((details, ClientSealed { envelope, names, changed: None, salt }))
    }
}

impl PatchSealed {
    pub fn check(mut self) -> Result<EditItem, Fault> {
        let changes = self.changes(Library::User)?;
        let Self { id: item, version, fields: names, changed_fields: changed, salt, .. } = self;
        let sealed = match (self.secrets_enc, self.dek_wrapped) {
            (Some(secrets_enc), Some(dek_wrapped)) => {
                Some(ClientSealed { envelope: Envelope { secrets_enc, dek_wrapped }, names, changed, salt })
            }
            (None, None) if names.is_none() && changed.is_none() => None,
            _ => {
                return Err(invalid(
                    "secrets_enc and dek_wrapped go together, and fields and changed_fields need them",
                ));
            }
        };
        Ok(EditItem { item, library: Some(Library::User), version, changes, sealed })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Find {
    /// Words to find in titles, addresses, user names, tags and the names of fields.
    query: Option<String>,
    #[serde(alias = "subject_kind")]
    library: Option<Library>,
    /// Separated by commas. An item must have them all.
    tags: Option<String>,
    after: Option<i64>,
    limit: Option<u32>,
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Search(Find);

impl JsonSchema for Search {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Search".into()
    }

    fn json_schema(schemas: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let mut schema = Find::json_schema(schemas);
        schema.insert("required".to_owned(), ["query"].into());
        schema
    }
}

impl Find {
    pub fn list(self) -> Result<ListItems, Fault> {
        let Self { query, library, tags, after, limit } = self;
        let tags = tags.iter().flat_map(|tags| tags.split(',')).map(str::trim).filter(|tag| !tag.is_empty());
        Ok(ListItems { library, tags: tags.map(str::to_owned).collect(), query, after, limit })
    }

    pub fn search(Search(find): Search) -> Result<ListItems, Fault> {
        if find.query.is_none() { Err(invalid("in the URL: missing field `query`")) } else { find.list() }
    }
}

/// Writes the fields to a new secret channel. The vault-keeper validates them again, more strictly.
pub fn pack(fields: Fields) -> Result<OwnedFd, Fault> {
    check_changed_fields(&fields).map_err(invalid)?;
    SecretChannel::of_items(&[fields]).map_err(no_secret_channel)
}

fn titled(new: ItemChanges) -> Result<ItemChanges, Fault> {
    if new.title.is_some() { Ok(new) } else { Err(invalid("in the body: missing field `title`")) }
}

fn endpoints(hosts: &[String], delivery: Option<Delivery>) -> Result<Vec<Endpoint>, Fault> {
    let read = |host: &String| delivery.unwrap_or_default().read_host(host);
    hosts.iter().map(|host| read(host).map_err(|problem| invalid(format!("hosts: {problem}")))).collect()
}

fn invalid(problem: impl Into<String>) -> Fault {
    Code::InvalidRequest.because(problem)
}

pub fn no_secret_channel(error: std::io::Error) -> Fault {
    Code::Unavailable.because(format!("the values cannot be passed on ({error}); try again"))
}

//! What an item's metadata may be. Each error names the cause and the fix.

use std::path::{Component, Path};

use super::{Delivery, Item};
use crate::Reference;
use crate::env_name::check_env_name;
use crate::limits::{FIELDS_PER_ITEM, HOSTS_PER_ITEM};

pub const LABEL_CHARS: usize = 200;
pub const MOST_TAGS: usize = 64;
pub const MOST_ADDRESSES: usize = 64;
pub const MOST_WORKSPACES: usize = 1024;
const PATH_BYTES: usize = 4096;
/// The longest address or user name.
pub const ADDRESS_BYTES: usize = 2048;
/// Headers that control a request's routing or framing. They may not carry a secret.
const RESERVED_HEADERS: [&str; 7] =
    ["connection", "content-length", "host", "te", "trailer", "transfer-encoding", "upgrade"];

/// A name that is shown in lists and messages.
pub fn check_label(what: &str, label: &str) -> Result<(), String> {
    if label.trim().is_empty() || label.chars().count() > LABEL_CHARS || label.chars().any(char::is_control) {
        return Err(format!("{what} must be one line of 1 to {LABEL_CHARS} characters"));
    }
    Ok(())
}

pub fn check_title(title: &str) -> Result<(), String> {
    check_label("the title", title)?;
    if Reference(title.to_owned()).as_id().is_some() || title.starts_with("tag:") {
        return Err(
            "a title that is a number or starts with `tag:` would read as an id or a tag; choose another"
                .into(),
        );
    }
    Ok(())
}

pub fn is_workspace_path(path: &Path) -> bool {
    path.is_absolute()
        && path.components().all(|part| part != Component::ParentDir)
        && path.to_str().is_some_and(|text| text.len() < PATH_BYTES && !text.contains('\0'))
}

impl Item {
    pub fn check(&self) -> Result<(), String> {
        check_title(&self.title)?;
        self.tags.iter().try_for_each(|tag| check_label("a tag", tag))?;
        self.fields.iter().try_for_each(|field| check_label("a field's name", field))?;
        self.env_name.as_deref().map(check_env_name).transpose()?;
        self.query
            .iter()
            .chain(&self.body_field)
            .try_for_each(|name| check_label("a parameter's name", name))?;
        let mut texts = self.url.iter().chain(&self.uris).chain(&self.username);
        Err(if self.tags.len() > MOST_TAGS {
            format!("an item may have {MOST_TAGS} tags")
        } else if self.uris.len() > MOST_ADDRESSES {
            format!("an item may have {MOST_ADDRESSES} further addresses")
        } else if self.workspaces.len() > MOST_WORKSPACES {
            format!("an item may have {MOST_WORKSPACES} workspaces; let it be used everywhere instead")
        } else if !self.workspaces.iter().all(|folder| is_workspace_path(folder)) {
            "a workspace must be a folder's whole path, from / and without `..`".to_owned()
        } else if self.fields.len() > FIELDS_PER_ITEM {
            format!("an item may have {FIELDS_PER_ITEM} fields")
        } else if texts.any(|text| text.len() > ADDRESS_BYTES || text.contains('\0')) {
            format!("an address or a user name may have {ADDRESS_BYTES} bytes of text")
        } else {
            return self.check_hosts();
        })
    }

    fn check_hosts(&self) -> Result<(), String> {
        let Self { hosts, delivery, header, query, in_path, body_field, plain, username, .. } = self;
        let has_places = header.is_some() || query.is_some() || *in_path || body_field.is_some();
        let is_header = |name: &str| {
            (1..=64).contains(&name.len())
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_".contains(&byte))
                && !RESERVED_HEADERS.contains(&name)
        };
        let problem = if hosts.len() > HOSTS_PER_ITEM {
            &format!("an item may have {HOSTS_PER_ITEM} hosts")
        } else if hosts.iter().any(|host| host.is_wildcard() && host.host.matches('.').count() < 2) {
            "this wildcard would give the value to strangers' hosts; name a domain, as in `*.example.com`"
        } else if matches!(delivery, Delivery::Brokered | Delivery::Aws) && hosts.is_empty() {
            "a brokered item needs a host"
        } else if *delivery == Delivery::Aws && username.is_none() {
            "an AWS key needs its id as the user name; add --username KEY_ID"
        } else if *delivery != Delivery::Injected && *plain {
            "a plain value is not masked in replies, so it cannot be kept from the command; add --inject"
        } else if has_places && *delivery != Delivery::Brokered {
            "only a brokered item has a header, or a place in a URL or a body; give it a host, and do not inject it"
        } else if header.as_deref().is_some_and(|name| !is_header(name)) {
            "expected the name of a header that carries a credential, such as X-Api-Key"
        } else {
            return Ok(());
        };
        Err(problem.to_owned())
    }
}

//! Compares each step with what the service has, and carries it out.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use habitat_api::env_name::check_env_name;
use habitat_api::item::{Fields, ItemChanges};
use habitat_api::network::{Endpoint, PinnedAddress};
use habitat_api::{
    AddGrant, AddItem, EditItem, Grant, Item, Library, ListGrants, ListItems, Reference, RevealItem,
};
use habitat_protocol::vault::SecretChannel;

use super::found::Login;
use super::plan::{Action, Step};
use crate::allow::addresses;
use crate::config;
use crate::environment::Environment;
use crate::session::Session;

/// It marks the items that a later run may update.
const TAG: &str = "init";
const FIELD: &str = "password";

/// Looks the hosts up, and marks the steps that an earlier run has done.
pub async fn compare(session: &Session, steps: &mut [Step]) -> anyhow::Result<()> {
    let (grants, items) = (session.ask(ListGrants {}).await?.items, tagged_items(session).await?);
    // Without a network each lookup may take its whole time limit, so all are made at once.
    let lookups = Vec::from_iter(steps.iter().map(|step| {
        let host = host_to_reach(&step.action).cloned();
        tokio::spawn(async move { addresses::private(&host?).await })
    }));
    for (step, lookup) in steps.iter_mut().zip(lookups) {
        let (found, host) = (lookup.await?.unwrap_or_default(), host_to_reach(&step.action).cloned());
        let pins = host.iter().flat_map(|host| {
            found.iter().map(|address| PinnedAddress { host: host.clone(), address: *address })
        });
        let is_pinned = pins.map(Grant::Address).all(|pin| grants.contains(&pin));
        step.is_done = is_pinned
            & match &mut step.action {
                Action::Allow { host, private } => {
                    *private = found;
                    grants.contains(&host.grant()) || grants.contains(&Grant::Host(host.endpoint.clone()))
                }
                Action::Store { login, is_attached, stored, private } => {
                    let item = items.iter().find(|item| item.title == login.title());
                    (*private, *stored) = (found, item.map(|item| item.id));
                    match item.filter(|item| !*is_attached || grants.contains(&Grant::Attach(item.id))) {
                        Some(item) => {
                            item.username == details(login).username.filter(|name| !name.is_empty())
                                && has_value(session, item, login).await?
                        }
                        None => false,
                    }
                }
                Action::Trust(_) | Action::Import(_) => false,
            };
    }
    Ok(())
}

fn host_to_reach(action: &Action) -> Option<&Endpoint> {
    match action {
        Action::Allow { host, .. } => Some(&host.endpoint),
        Action::Store { login, is_attached: true, .. } => login.hosts.first(),
        _ => None,
    }
}

async fn tagged_items(session: &Session) -> anyhow::Result<Vec<Item>> {
    let page = |last: Option<&Item>| ListItems {
        library: Some(Library::Agent),
        tags: vec![TAG.to_owned()],
        after: last.map(|item| item.id),
        ..ListItems::default()
    };
    let mut items = session.all(page).await?;
    // An agent may have made an item of such a name, to be given the value.
    items.retain(|item| item.made_by.is_none() && !item.has_agents_title && !item.has_agents_tags);
    Ok(items)
}

async fn has_value(session: &Session, item: &Item, login: &Login) -> anyhow::Result<bool> {
    let (secret_channel, other_end) = SecretChannel::pair()?;
    session
        .ask_with(RevealItem { item: Reference(item.id.to_string()), field: None }, &[other_end.as_fd()])
        .await?;
    Ok(secret_channel.take_items()?.first().and_then(|fields| fields.get(FIELD)) == Some(&login.value))
}

pub async fn apply(here: &Environment, session: &Session, action: &Action) -> anyhow::Result<()> {
    match action {
        Action::Allow { host, .. } => drop(session.ask(AddGrant(host.grant())).await?),
        Action::Store { login, is_attached, stored, .. } => {
            let id = store(session, login, *stored).await?;
            if *is_attached {
                session.ask(AddGrant(Grant::Attach(id))).await?;
            }
        }
        Action::Trust(file) => trust(here, file)?,
        Action::Import(file) => {
            let status =
                Command::new(std::env::current_exe()?).args(["vault", "import", "--"]).arg(file).status()?;
            ensure!(status.success(), "it was not imported");
        }
    }
    match (action, host_to_reach(action)) {
        (Action::Allow { private, .. } | Action::Store { private, .. }, Some(host))
            if !private.is_empty() =>
        {
            addresses::pin(session, host, private.clone()).await
        }
        _ => Ok(()),
    }
}

/// The item belongs to no workspace, so that each one that `anima init` has not given it to is asked about it.
async fn store(session: &Session, login: &Login, stored: Option<i64>) -> anyhow::Result<i64> {
    let value = SecretChannel::of_items(&[fields_of(login)])?;
    let details = details(login);
    let item = match stored {
        // What the owner has changed since stays.
        Some(id) => {
            let changes = ItemChanges { username: details.username, ..ItemChanges::default() };
            let edit = EditItem {
                item: Reference(id.to_string()),
                library: None,
                version: None,
                changes,
                sealed: None,
            };
            session.ask_with(edit, &[value.as_fd()]).await?
        }
        None => {
            session
                .ask_with(AddItem { details, sealed: None, idempotency_key: None }, &[value.as_fd()])
                .await?
        }
    };
    Ok(item.id)
}

fn details(login: &Login) -> ItemChanges {
    let name =
        login.title().to_ascii_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let variable = login.variable.clone().filter(|name| check_env_name(name).is_ok());
    let details = ItemChanges {
        title: Some(login.title()),
        tags: Some(vec![TAG.to_owned()]),
        url: login.url.clone(),
        username: Some(login.username.clone().unwrap_or_default()),
        env_name: Some(variable.unwrap_or_else(|| format!("TOKEN_FOR_{name:.100}"))),
        hosts: Some(login.hosts.clone()),
        header: login.has_no_scheme.then(|| "authorization".to_owned()),
        workspaces: Some(Vec::new()),
        ..ItemChanges::default()
    };
    details.recognizing(&fields_of(login))
}

fn fields_of(login: &Login) -> Fields {
    Fields::from([(FIELD.to_owned(), login.value.clone())])
}

/// Whether `config.yaml` can take a `network` section at its end.
pub fn can_add_authority(here: &Environment) -> bool {
    let text = std::fs::read_to_string(here.home.config()).unwrap_or_default();
    super::formats::yaml(&with_authority(&text, "/".as_ref())).is_ok()
        && super::formats::yaml(&text).is_ok_and(|settings| settings["network"].is_null())
}

fn with_authority(text: &str, file: &Path) -> String {
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    format!("{text}{end}network:\n  ca_file: {}\n", serde_json::json!(file.to_string_lossy()))
}

fn trust(here: &Environment, file: &Path) -> anyhow::Result<()> {
    let mut settings =
        File::options().read(true).append(true).create(true).mode(0o600).open(here.home.config())?;
    let text = std::io::read_to_string(&settings)?;
    settings.write_all(&with_authority(&text, file).as_bytes()[text.len()..])?;
    if let Err(error) = config::load(&here.home) {
        settings.set_len(text.len() as u64)?;
        return Err(error).context("config.yaml is as it was");
    }
    Ok(())
}

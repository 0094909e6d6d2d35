//! The options that say where agents may use an Agent item unasked.

use std::path::Path;

use anyhow::ensure;
use habitat_api::item::ItemChanges;
use habitat_api::{Code, Fault, Item, Library, ListItems, Reference, ShowItem};

use crate::environment::Environment;
use crate::session::Session;

#[derive(Clone, Default, PartialEq, clap::Args)]
pub struct Workspaces {
    /// A workspace whose agents may use it unasked [default for a new item: the one in which it is added]
    #[arg(long, value_name = "DIR")]
    workspace: Vec<String>,
    /// Let agents in every workspace use it unasked
    #[arg(long, conflicts_with = "workspace")]
    everywhere: bool,
}

impl Workspaces {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// Changes nothing unless an option was given.
    pub fn apply(
        &self,
        here: &Environment,
        library: Library,
        changes: &mut ItemChanges,
    ) -> anyhow::Result<()> {
        if self.is_given() {
            ensure!(
                library == Library::Agent,
                "--workspace and --everywhere are for Agent items; an agent gets a User item if its profile names it or you approve"
            );
            let named = self.workspace.iter().filter(|folder| !folder.is_empty());
            let contexts = named.map(|folder| here.workspace_context(Some(Path::new(folder))));
            let contexts = contexts.collect::<anyhow::Result<Vec<_>>>()?;
            changes.workspaces = Some(contexts.iter().filter_map(|context| context.project()).collect());
            changes.everywhere = Some(self.everywhere);
        }
        Ok(())
    }

    /// Without an option, a new Agent item belongs to the workspace around the current folder, if there is one.
    pub fn of_a_new_item(&self, here: &Environment, library: Library) -> anyhow::Result<ItemChanges> {
        let own = here.workspace_context(None).ok().and_then(|context| context.project());
        let own = Vec::from_iter(own.filter(|_| library == Library::Agent));
        let mut changes = ItemChanges { workspaces: Some(own), ..ItemChanges::default() };
        self.apply(here, library, &mut changes).map(|()| changes)
    }
}

/// If several Agent items have this title, the one that belongs to the workspace around the current folder.
pub async fn find_in_own_workspace(here: &Environment, session: &Session, title: &str) -> Option<i64> {
    let refusal = session.ask(ShowItem { item: Reference(title.to_owned()) }).await.err()?;
    refusal.downcast_ref::<Fault>().filter(|fault| fault.code == Code::Conflict)?;
    let project = here.workspace_context(None).ok()?.project()?;
    let first = ListItems { query: Some(title.to_owned()), ..ListItems::default() };
    let page = |last: Option<&Item>| ListItems { after: last.map(|last| last.id), ..first.clone() };
    let mut namesakes = session.all(page).await.ok()?;
    namesakes.retain(|item| {
        item.title == title && (item.library == Library::User || item.workspaces.contains(&project))
    });
    match namesakes.as_slice() {
        [own] if own.library == Library::Agent => Some(own.id),
        _ => None,
    }
}

/// Where agents may use it unasked, in a few words. Empty for a User item.
pub fn describe(item: &Item) -> String {
    match item.workspaces.as_slice() {
        _ if item.library == Library::User => String::new(),
        _ if item.everywhere => "everywhere".to_owned(),
        [] => "none".to_owned(),
        folders => Vec::from_iter(folders.iter().map(|folder| folder.to_string_lossy())).join(", "),
    }
}

/// Explains where agents may use the item. `subject` names the item, or the group of items added with it.
pub fn explain(item: &Item, subject: &str) -> Option<String> {
    Some(match item.workspaces.is_empty() {
        _ if item.library == Library::User => return None,
        _ if item.everywhere => format!("agents may use {subject} unasked in every workspace"),
        true => format!(
            "you are asked in each workspace before an agent uses {subject}; `anima vault edit ID --workspace DIR` names one"
        ),
        false => format!("agents may use {subject} unasked in {}; elsewhere you are asked", describe(item)),
    })
}

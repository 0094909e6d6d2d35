//! Prints items and revisions, without their values.

use habitat_api::limits::PAGE_ITEMS;
use habitat_api::{Delivery, Item, ListItems, ListRevisions, Reference};

use super::{Filter, workspaces};
use crate::print::{self, or_blank};
use crate::session::Session;

pub async fn list(
    session: &Session,
    filter: Filter,
    query: Option<String>,
    json: bool,
) -> anyhow::Result<()> {
    let first =
        ListItems { library: filter.library, tags: filter.tag, query, after: None, limit: Some(PAGE_ITEMS) };
    let items = session
        .all(|last: Option<&Item>| ListItems { after: last.map(|last| last.id), ..first.clone() })
        .await?;
    print::list(
        &items,
        json,
        ["ID", "LIBRARY", "TITLE", "USERNAME", "FIELDS", "TAGS", "HOSTS", "WORKSPACES"],
        |item| {
            [
                item.id.to_string(),
                item.library.to_string(),
                item.title.clone(),
                or_blank(item.username.as_ref()),
                item.fields.join(","),
                item.tags.join(","),
                hosts(item).join(","),
                workspaces::describe(item),
            ]
        },
    )
}

pub async fn history(session: &Session, id: Reference, json: bool) -> anyhow::Result<()> {
    let revisions = session.ask(ListRevisions { id }).await?.items;
    print::list(&revisions, json, ["N", "REPLACED", "TITLE", "THEN CHANGED"], |revision| {
        [
            revision.revision_index.to_string(),
            revision.captured_at.to_string(),
            revision.item.title.clone(),
            revision.changed_fields.join(", "),
        ]
    })
}

pub fn item(item: Item, json: bool) -> anyhow::Result<()> {
    if json {
        return print::json(&item);
    }
    let how = match item.delivery {
        Delivery::Injected if item.plain => "injected, not masked",
        Delivery::Injected => "injected",
        Delivery::Brokered => "brokered",
        Delivery::SshAgent => "brokered, as an ssh agent",
        Delivery::Postgres => "brokered, as a PostgreSQL login",
        Delivery::Aws => "brokered, as an AWS key",
    };
    let (hosts, workspaces) = (hosts(&item).join(", "), workspaces::describe(&item));
    let note = |is_so: bool, text: &str| if is_so { text.to_owned() } else { String::new() };
    print::fields([
        ("id", item.id.to_string()),
        ("title", item.title),
        ("named by", note(item.has_agents_title, "an agent, so `allow` and `attach` match only the id")),
        ("made by", or_blank(item.made_by)),
        ("library", item.library.to_string()),
        ("type", item.item_type.to_string()),
        ("use", how.to_owned()),
        ("hosts", hosts),
        ("workspaces", workspaces),
        ("header", or_blank(item.header)),
        ("query", or_blank(item.query)),
        ("in path", note(item.in_path, "yes")),
        ("body field", or_blank(item.body_field)),
        ("fields", item.fields.join(", ")),
        ("variable", or_blank(item.env_name)),
        ("url", Vec::from_iter(item.url.into_iter().chain(item.uris)).join(", ")),
        ("username", or_blank(item.username)),
        (
            "tagged by",
            note(item.has_agents_tags && !item.tags.is_empty(), "an agent, so `tag:T` does not match"),
        ),
        ("tags", item.tags.join(", ")),
        ("created", item.created_at.to_string()),
        ("changed", note(item.updated_at != item.created_at, &item.updated_at.to_string())),
    ])
}

pub fn outcome(what: &str, item: &Item, json: bool) -> anyhow::Result<()> {
    if json {
        print::json(item)
    } else {
        print::line(format_args!("{what} item {} ({})", item.id, item.title))
    }
}

pub fn hosts(item: &Item) -> Vec<String> {
    item.hosts.iter().map(ToString::to_string).collect()
}

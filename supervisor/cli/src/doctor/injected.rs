//! Finds the Agent items that commands get as they are, although the broker could keep them.

use std::collections::BTreeSet;

use habitat_api::item::{Delivery, Preset};
use habitat_api::{Item, Library, ListItems, RevealItems};

use super::{Check, State};
use crate::environment::Environment;
use crate::session::Session;
use crate::vault::master::Master;
use crate::vault::reading;

const NAME: &str = "injected";

/// There are none while the service is not running, which another check says.
pub async fn checks(here: &Environment) -> Vec<Check> {
    let Ok(Some(session)) = Session::if_running(here).await else { return Vec::new() };
    find(here, &session).await.unwrap_or_else(|error| {
        vec![Check::bad(NAME, State::Warning, format!("not checked: {error:#}"), "run `anima vault list`")]
    })
}

async fn find(here: &Environment, session: &Session) -> anyhow::Result<Vec<Check>> {
    let is_injected = |item: &Item| item.delivery == Delivery::Injected && !item.plain;
    let page = |last: Option<&Item>| ListItems {
        library: Some(Library::Agent),
        after: last.map(|item| item.id),
        ..ListItems::default()
    };
    let titles = session.all(page).await?.into_iter().filter(is_injected).map(|item| item.title);
    let (titles, mut master, mut checks) =
        (Vec::from_iter(BTreeSet::from_iter(titles)), Master::new(session, &here.home), Vec::new());
    for part in titles.chunks(RevealItems::MOST_TITLES) {
        let page =
            RevealItems { library: Library::Agent, titles: part.to_vec(), revisions: false, after: (0, 0) };
        let judge = |item: Item, fields| {
            let flags = match Preset::recognize(item.username.as_deref(), &fields) {
                _ if !is_injected(&item) => return Ok(()),
                Some(_) => "--broker",
                None if item.variable() == "AWS_SECRET_ACCESS_KEY" => "--preset aws --username KEY_ID",
                None => return Ok(()),
            };
            let detail = format!("commands get the value of item {} ({}), and need not", item.id, item.title);
            checks.push(Check::bad(
                NAME,
                State::Warning,
                detail,
                format!("run `anima vault edit {} {flags}`", item.id),
            ));
            Ok(())
        };
        reading::every(session, &mut master, page, judge).await?;
    }
    Ok(checks)
}

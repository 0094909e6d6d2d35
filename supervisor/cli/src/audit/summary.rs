//! `anima audit summary`.

use std::cmp::Reverse;

use habitat_api::{AuditSummary, ListAudit, Reference, ShowItem, SummarizeAudit};

use crate::print;
use crate::session::Session;

pub async fn run(session: &Session, mut list: ListAudit, json: bool) -> anyhow::Result<()> {
    let mut whole = AuditSummary::default();
    while let mut page @ AuditSummary { last: Some(_), .. } =
        session.ask(SummarizeAudit(list.clone())).await?
    {
        (list.after, whole.last) = (page.last, page.last);
        for ((_, all), (_, more)) in whole.tables().into_iter().zip(page.tables()) {
            std::mem::take(more).into_iter().for_each(|(name, count)| *all.entry(name).or_default() += count);
        }
    }
    if json {
        return print::json(&whole);
    }
    for (id, count) in std::mem::take(&mut whole.items) {
        let title = session
            .ask(ShowItem { item: Reference(id.clone()) })
            .await
            .map_or("(removed)".to_owned(), |item| item.title);
        whole.items.insert(format!("{id} {title}"), count);
    }
    for (heading, counts) in whole.tables().into_iter().filter(|(_, counts)| !counts.is_empty()) {
        let mut rows = Vec::from_iter(counts.iter());
        rows.sort_by_key(|(_, count)| Reverse(**count));
        print::line(heading)?;
        print::table(rows.into_iter().map(|(name, count)| [format!("{count:>7}"), name.clone()]))?;
    }
    Ok(())
}

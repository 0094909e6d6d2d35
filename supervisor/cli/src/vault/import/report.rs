//! What an import has done, or would do.

use std::collections::BTreeSet;

use habitat_api::Library;
use habitat_api::network::Endpoint;
use habitat_importers::{Entry, Remark, suggested_hosts};
use serde::Serialize;

use crate::print::{self, or_blank};
use crate::vault::workspaces;

#[derive(Serialize)]
pub struct Report {
    source: &'static str,
    dry_run: bool,
    added: Vec<Added>,
    /// The items that have a new value, with the old one in their history.
    updated: Vec<Updated>,
    skipped: Vec<Remark>,
    adjusted: Vec<Remark>,
    #[serde(skip)]
    title_clashes: usize,
    /// Where agents may use the Agent items, if that is the same for all.
    #[serde(skip)]
    placement: Option<String>,
}

#[derive(Serialize)]
struct Added {
    /// Absent in a dry run.
    id: Option<i64>,
    library: Library,
    title: String,
    /// It holds a setting and no secret, and is not masked.
    plain: bool,
    hosts: Vec<Endpoint>,
    /// Not set on the item.
    offered_hosts: Vec<Endpoint>,
}

#[derive(Serialize)]
struct Updated {
    id: i64,
    title: String,
    place: String,
}

impl Report {
    pub fn new(
        source: &'static str,
        dry_run: bool,
        entries: &[Entry],
        ids: &[i64],
        skipped: Vec<Remark>,
        adjusted: Vec<Remark>,
        title_clashes: usize,
    ) -> Self {
        let updated =
            entries.iter().filter(|entry| entry.is_update()).map(|Entry { item, place, .. }| Updated {
                id: item.id,
                title: item.title.clone(),
                place: place.clone(),
            });
        let added = entries.iter().enumerate().filter(|(_, entry)| !entry.is_update()).map(
            |(index, Entry { item, .. })| Added {
                id: ids.get(index).copied(),
                library: item.library,
                title: item.title.clone(),
                plain: item.plain,
                hosts: item.hosts.clone(),
                offered_hosts: if item.hosts.is_empty() { suggested_hosts(item) } else { Vec::new() },
            },
        );
        let placements =
            BTreeSet::from_iter(entries.iter().filter_map(|entry| workspaces::explain(&entry.item, "these")));
        let placement = placements.first().filter(|_| placements.len() == 1).cloned();
        Self {
            source,
            dry_run,
            added: added.collect(),
            updated: updated.collect(),
            skipped,
            adjusted,
            title_clashes,
            placement,
        }
    }

    pub fn print(&self, json: bool) -> anyhow::Result<()> {
        if json {
            return print::json(self);
        }
        if !self.added.is_empty() {
            print::list(
                &self.added,
                false,
                ["ID", "LIBRARY", "TITLE", "KIND", "HOSTS", "OFFERED"],
                |added| {
                    let [hosts, offered] = [&added.hosts, &added.offered_hosts]
                        .map(|hosts| Vec::from_iter(hosts.iter().map(ToString::to_string)).join(","));
                    let kind = if added.plain { "plain setting" } else { "secret" };
                    [
                        or_blank(added.id),
                        added.library.to_string(),
                        added.title.clone(),
                        kind.to_owned(),
                        hosts,
                        offered,
                    ]
                },
            )?;
        }
        let (add, update) = if self.dry_run { ("would add", "would update") } else { ("added", "updated") };
        for Updated { id, title, place } in &self.updated {
            let line = format!("{update} {place} ({title}): `anima vault history {id}` keeps its old value");
            print::line(print::one_line(&line))?;
        }
        for (what, remarks) in [("skipped", &self.skipped), ("adjusted", &self.adjusted)] {
            for Remark { place, title, reason } in remarks {
                let title = title.as_ref().map(|title| format!(" ({title})"));
                print::line(print::one_line(&format!("{what} {place}{}: {reason}", or_blank(title))))?;
            }
        }
        let (added, skipped) = (self.added.len(), self.skipped.len());
        let updated = (!self.updated.is_empty()).then(|| format!(", {update} {}", self.updated.len()));
        print::line(format_args!("{}: {add} {added}{}, skipped {skipped}", self.source, or_blank(updated)))?;
        if self.added.iter().any(|added| added.plain) {
            print::notice(
                "a plain setting is not masked; `anima vault edit ID --masked` or `--plain` corrects a kind",
            );
        }
        self.placement.iter().for_each(print::notice);
        if self.title_clashes > 0 {
            print::notice(format_args!(
                "{} differ from an older item with the same title; name those by id, or remove the older",
                self.title_clashes
            ));
        }
        if self.added.iter().any(|added| !added.offered_hosts.is_empty()) {
            let how = if self.dry_run {
                "--hosts would set them"
            } else {
                "`anima vault edit ID --host HOST` sets one"
            };
            print::notice(format_args!(
                "the offered hosts are not set, so a command would get the value itself; {how}"
            ));
        }
        Ok(())
    }
}

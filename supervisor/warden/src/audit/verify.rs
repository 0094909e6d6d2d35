//! Checks every service's chain. A service knows where its own chain must end, but not where another's must.

use std::collections::{BTreeSet, HashMap};

use habitat_api::{BadEntry, Fault, Head, Verdict};
use habitat_store::tables;

use super::entry::{Stored, is_pruned, place};
use super::retention::PRUNED;
use super::size_limit::DROPPED;
use super::{Audit, HEAD_LOST};

const MOST_REPORTED: usize = 100;

impl Audit {
    pub async fn verify(&self) -> Result<Verdict, Fault> {
        let _no_pruning_meanwhile = self.pruning.lock().await;
        let (head, newest) = (self.head().await?, self.newest().await?);
        let mut verdict = Verdict { entries: 0, bad: Vec::new() };
        let mut report = |id, problem: String| verdict.bad.push(BadEntry { id, problem });
        let (mut last_id, mut links, mut from, mut reported) = (0, Links::default(), i64::MIN, 0);
        // Entries without a payload count as tampered with, until a valid entry says that the service removed it.
        let mut pruned = Pruned::default();
        'pages: while reported < MOST_REPORTED {
            let rows = tables::audit::entries_from(&self.store, from).await?;
            if rows.is_empty() {
                break;
            }
            for (id, row) in rows {
                let stored = row.and_then(Stored::read);
                let is_own = stored.as_ref().is_none_or(|stored| stored.service == self.service);
                // Entries that were appended since the check began are fine, and others are not ours.
                if is_own && id > head.id && id > self.head().await?.id {
                    report(id, "was not written by the service".to_owned());
                    break 'pages;
                }
                // Another service may have begun to prune meanwhile, and says so further on.
                if id > newest && pruned.ids.is_empty() {
                    break 'pages;
                }
                if id > last_id + 1 {
                    report(last_id + 1, format!("was removed{}", and_those_up_to(last_id + 1, id - 1)));
                    links.lose_track();
                    reported += 1;
                }
                let previous = links.advance(stored.as_ref());
                match self.problem_of(stored.as_ref(), previous, head) {
                    Some(problem) => {
                        report(id, problem.to_owned());
                        reported += 1;
                    }
                    None => {
                        verdict.entries += 1;
                        if let Some(stored) = &stored {
                            self.note_pruning(stored, &mut pruned).await?;
                        }
                    }
                }
                last_id = id.max(0);
                // A forged entry may have any id, also the last that there is.
                let Some(next) = id.checked_add(1) else { break 'pages };
                from = next;
            }
            tokio::task::yield_now().await;
        }
        if reported < MOST_REPORTED && last_id < head.id {
            report(last_id + 1, format!("was cut from the end{}", and_those_up_to(last_id + 1, head.id)));
        }

        pruned
            .ids
            .into_iter()
            .take(MOST_REPORTED)
            .for_each(|id| report(id, "has lost its payload".to_owned()));
        verdict.bad.sort_by_key(|bad| bad.id);
        verdict.bad.truncate(MOST_REPORTED);
        Ok(verdict)
    }

    async fn note_pruning(&self, stored: &Stored, pruned: &mut Pruned) -> Result<(), Fault> {
        if stored.payload.as_deref().is_some_and(is_pruned) {
            pruned.ids.insert(stored.id);
            if stored.kind == "call" && self.stored_short_input(stored.id).await?.is_none() {
                pruned.without_command.insert(stored.id);
            }
        }
        let facts = || stored.facts.parse::<serde_json::Value>().unwrap_or_default();
        if stored.kind == PRUNED {
            let first_kept = facts()["up_to"].as_i64().unwrap_or(0).saturating_add(1);
            pruned.ids = pruned.ids.split_off(&first_kept);
            pruned.without_command = pruned.without_command.split_off(&first_kept);
        } else if stored.kind == DROPPED {
            for id in facts()["entries"].as_array().into_iter().flatten().filter_map(|id| id.as_i64()) {
                if !pruned.without_command.contains(&id) {
                    pruned.ids.remove(&id);
                }
            }
        }
        Ok(())
    }

    fn problem_of(
        &self,
        stored: Option<&Stored>,
        previous: Option<Head>,
        head: Head,
    ) -> Option<&'static str> {
        const EDITED: Option<&str> = Some("was edited");
        let Some(stored) = stored else { return EDITED };
        let is_linked =
            previous.is_none_or(|previous| stored.expected_mac(previous, &self.key) == stored.head().mac);
        let opens = stored
            .payload
            .as_ref()
            .is_none_or(|sealed| is_pruned(sealed) || self.key.open(&place(stored.id), sealed).is_ok());
        if !is_linked || !opens || stored.id == head.id && stored.head() != head {
            return EDITED;
        }
        (stored.kind == HEAD_LOST)
            .then_some("follows a lost head: vault/audit-head was gone, so entries before it may be too")
    }
}

/// Each service's last entry so far. Without the MAC before it, an entry's own link cannot be checked.
#[derive(Default)]
struct Links {
    last: HashMap<i64, Head>,
    has_lost_track: bool,
}

impl Links {
    /// Gives what `stored` follows.
    fn advance(&mut self, stored: Option<&Stored>) -> Option<Head> {
        let Some(stored) = stored else {
            self.lose_track();
            return None;
        };
        self.last.insert(stored.service, stored.head()).or((!self.has_lost_track).then(Head::default))
    }

    fn lose_track(&mut self) {
        *self = Self { last: HashMap::new(), has_lost_track: true };
    }
}

#[derive(Default)]
struct Pruned {
    ids: BTreeSet<i64>,
    /// The calls among them that have lost their command too, which `audit.max_mb` never does.
    without_command: BTreeSet<i64>,
}

fn and_those_up_to(first: i64, last: i64) -> String {
    if first == last { String::new() } else { format!(", with all up to {last}") }
}

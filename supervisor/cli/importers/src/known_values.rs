//! Brokers the imported values that are of a known kind, as `anima vault add` does.

use habitat_api::item::{Delivery, Item, ItemChanges, Preset, SESSION_TOKEN, is_aws_key_id};
use habitat_api::network::Endpoint;

use crate::draft::PASSWORD;
use crate::{Entry, Import, Remark, habitat};

impl Import {
    /// Habitat's own export says how each of its items is used, and is left as it is.
    pub fn broker_known_values(&mut self) {
        if self.source == habitat::SOURCE {
            return;
        }
        self.join_aws_variables();
        for Entry { item, fields, .. } in self.entries.iter_mut().filter(|entry| is_open(&entry.item)) {
            let changes = ItemChanges { username: item.username.clone(), ..ItemChanges::default() };
            if let Ok(changes) = changes.recognizing(fields).with_database_host(item, fields) {
                *item = changes.applied_to(item);
            }
        }
    }

    /// The secret key's item gets the key's id and any session token, which are variables of their own.
    fn join_aws_variables(&mut self) -> Option<()> {
        let entries = &mut self.entries;
        let find = |name| entries.iter().position(|entry| entry.item.env_name.as_deref() == Some(name));
        let text = |at: usize| str::from_utf8(entries[at].fields.get(PASSWORD)?.expose()).ok();
        let (secret, id, token) =
            (find("AWS_SECRET_ACCESS_KEY")?, find("AWS_ACCESS_KEY_ID")?, find("AWS_SESSION_TOKEN"));
        let username = text(id)?.to_owned();
        let server = find("AWS_ENDPOINT_URL_S3").or(find("AWS_ENDPOINT_URL")).and_then(text);
        let hosts = match server.and_then(Endpoint::of_url) {
            _ if is_aws_key_id(&username) => None,
            Some((server, ..)) => Some(vec![server]),
            None => return None,
        };
        text(secret).filter(|key| key.len() >= 6 && !key.contains(char::is_control))?;
        let changes = ItemChanges { username: Some(username), hosts, ..ItemChanges::default() };
        let item = Preset::named("aws")?.completing(changes).applied_to(&entries[secret].item);
        entries[secret].item = item.check().is_ok().then_some(item)?;
        entries[id].item.plain = true;

        let value = entries[token?].fields.get(PASSWORD)?.clone();
        entries[secret].fields.insert(SESSION_TOKEN.to_owned(), value);
        entries[secret].item.fields.push(SESSION_TOKEN.to_owned());
        let Entry { item, place, .. } = entries.remove(token?);
        let reason = "it is kept in the item AWS_SECRET_ACCESS_KEY, and comes with that".to_owned();
        self.skipped.push(Remark { place, title: Some(item.title), reason });
        Some(())
    }
}

fn is_open(item: &Item) -> bool {
    item.delivery == Delivery::Injected && item.hosts.is_empty() && !item.plain
}

//! The owner's side of `secret_request`.

use std::os::fd::OwnedFd;

use habitat_api::{
    Code, Context, Delivery, Fault, Item, JailKind, Reference, SuppliedSecret, SupplySecret, Time,
};
use habitat_policy::principal::Principal;
use habitat_policy::profiles::SecretRule;
use serde_json::json;

use super::ticket::{Asker, Question, REQUEST_LIFE, State, Subject, Ticket};
use super::{Approvals, may_decide, nothing_waits};

impl Approvals {
    pub async fn supply_secret(
        &self,
        owner: &Principal,
        SupplySecret { id, item, is_owners_title }: SupplySecret,
        secret_channel: OwnedFd,
    ) -> Result<SuppliedSecret, Fault> {
        may_decide(owner)?;
        let mut tickets = self.lock().await?;
        let is_open = |ticket: &&Ticket| {
            ticket.state == State::Pending && matches!(ticket.question.subject, Subject::Secret)
        };
        let ticket = tickets.get(&id).filter(is_open).cloned().ok_or_else(|| nothing_waits(id))?;
        let keys = self.vault.lock().await?;
        let Asker { workspace, profile, .. } = ticket.question.asker.clone();
        let item = item.added_in(Some(workspace.clone())).applied_to(&Item::default());
        let item = Item { has_agents_title: !is_owners_title, ..item };
        if !self.vault.items_named(&Reference(item.title.clone())).await?.is_empty() {
            return Err(Code::Conflict.because(format!(
                "a vault item is already titled {:?}; give another with --title",
                item.title
            )));
        }
        let new = self.vault.seal_new(&keys, item, None, Some(secret_channel)).await?;
        let ticket = Ticket {
            state: State::Supplied(new.item.id),
            lapses_at: Time::now().after(REQUEST_LIFE),
            ..ticket
        };
        let mut entry = ticket.entry("approval.allowed", owner.origin());
        entry.facts["item"] = json!(new.item.id);
        let item = self
            .vault
            .store_new(&keys, new, owner.origin(), Some(entry), |batch| self.write_ticket(&ticket, batch))
            .await?;
        tickets.insert(id, ticket);
        self.approval_events.announce();
        drop((tickets, keys));
        let context = Context { workspace: Some(workspace), ..Context::default() };
        Ok(SuppliedSecret { obstacle: self.obstacle(&context, &profile, &item).await, item })
    }

    /// Lets the request be made anew, once the item that answered it has been removed.
    pub async fn forget_supply(&self, question: &Question, item: i64) -> Result<(), Fault> {
        let mut tickets = self.lock().await?;
        let Some(ticket) = tickets.values().find(|ticket| ticket.state == State::Supplied(item)) else {
            return Ok(());
        };
        let (id, entry) = (ticket.id, ticket.short_entry("approval.lapsed", question.asker.origin()));
        self.remove(&mut tickets, id, entry, |_| {}).await
    }

    /// What keeps an agent from simply using `item`, in words that both it and the owner may read.
    pub async fn obstacle(&self, context: &Context, profile: &str, item: &Item) -> Option<String> {
        let Ok(profiles) = self.profiles.load().await else {
            return Some("no call runs while profiles.yaml is broken; see `anima doctor`".to_owned());
        };
        let location = self.grants.location(context).await.ok()?;
        match profiles.get(profile).map_or(SecretRule::Deny, |profile| location.rule(profile, item)) {
            SecretRule::Deny => Some(format!(
                "the caller's profile does not allow it; the owner can add {} to `secrets.allow` in profiles.yaml, \
                 and must not have it in `secrets.deny`",
                item.id
            )),
            _ if item.delivery != Delivery::Injected && self.machine.jail != Some(JailKind::Full) => {
                Some("it is brokered, which needs the full jail; see `anima doctor`".to_owned())
            }
            SecretRule::Ask | SecretRule::Unlisted if !location.has_granted(item) => {
                Some("each call that uses it needs the owner's approval".to_owned())
            }
            _ => None,
        }
    }
}

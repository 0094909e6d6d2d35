//! `secret_request`: an agent asks for a credential, and learns only its id.

use habitat_api::item::check_title;
use habitat_api::limits::HOSTS_PER_ITEM;
use habitat_api::network::{Endpoint, HTTPS_PORT};
use habitat_api::tools::SecretRequest;
use habitat_api::{Code, Fault, Item, Json, Reference, ToolResult};
use serde_json::json;

use super::Asked;
use super::consent::Calling;
use crate::approvals::{Heard, Question, Subject};
use crate::connections::Caller;
use crate::vault::Sealed;

use crate::warden::Warden;

const REASON_CHARS: usize = 2000;

pub fn check_request(SecretRequest { title, reason, hosts }: &SecretRequest) -> Result<(), Fault> {
    let invalid = |problem: String| Code::InvalidArguments.because(problem);
    check_title(title).map_err(invalid)?;
    if title.trim() != title {
        return Err(invalid("the title must not start or end with a space".to_owned()));
    }
    if reason.trim().is_empty() || reason.chars().count() > REASON_CHARS {
        return Err(invalid(format!("the reason must have 1 to {REASON_CHARS} characters")));
    }
    if hosts.len() > HOSTS_PER_ITEM {
        return Err(invalid(format!("an item may have {HOSTS_PER_ITEM} hosts")));
    }
    hosts.iter().enumerate().try_for_each(|(index, host)| {
        let host = Endpoint::to_allow(host, HTTPS_PORT);
        host.map(drop).map_err(|problem| invalid(format!("hosts[{index}]: {problem}")))
    })
}

impl Warden {
    pub(super) async fn request_secret(
        &self,
        calling: &Calling<'_>,
        asked: &mut Asked,
        SecretRequest { title, .. }: SecretRequest,
        caller: &mut Caller,
    ) -> Result<ToolResult, Fault> {
        // A model that asks again words its reason anew, so the title alone tells requests apart.
        let question = Question {
            subject: Subject::Secret,
            digest: self.audit.key.sign(&[b"title", title.as_bytes()]),
            ..self.question(asked, calling.who.workspace()?)
        };
        // A namesake that the profile denies stays unknown to the caller. The owner is told of it.
        let location = self.location(&calling.who.context).await?;
        let mut namesakes = self.items_named_near(&Reference(title.clone()), Some(&location)).await?;
        namesakes.sort_by_key(|sealed| location.distance(&sealed.item));
        for Sealed { item, .. } in namesakes {
            let is_anothers = item.made_by.as_ref().is_some_and(|maker| *maker != calling.who.name);
            if !is_anothers && self.profiles_rule(calling.profile, &item).await?.is_listed() {
                let news = "is in the vault; to ask for another value, choose another title";
                return self.tell_of(calling, asked, &item, news).await;
            }
        }
        loop {
            match self.wait_for_owner(calling, asked, question.clone(), caller).await? {
                Heard::Supplied(id) => match self.items_named(&Reference(id.to_string())).await?.pop() {
                    Some(sealed) => {
                        let news = "has been added by the owner";
                        return self.tell_of(calling, asked, &sealed.item, news).await;
                    }
                    None => self.forget_supply(&question, id).await?,
                },
                Heard::Pending(id) => {
                    let text = format!(
                        "pending: the owner has not given {title:?} yet; they can type it in with \
                         `anima approvals allow {id}`; then call secret_request again with the same title"
                    );
                    return self.pending(calling, asked, id, text).await;
                }
                _ => {
                    return Err(
                        Code::Conflict.because(format!("blocked: the owner has declined to give {title:?}"))
                    );
                }
            }
        }
    }

    async fn tell_of(
        &self,
        calling: &Calling<'_>,
        asked: &mut Asked,
        item: &Item,
        news: &str,
    ) -> Result<ToolResult, Fault> {
        let (id, obstacle) =
            (item.id, self.obstacle(&calling.who.context, &calling.profile.name, item).await);
        let advice = match &obstacle {
            Some(obstacle) => format!("But {obstacle}"),
            None => format!("Use it with secrets=[{{\"id\": {id}, \"env_name\": \"NAME\"}}]"),
        };
        let result = json!({ "status": "succeeded", "id": id, "obstacle": obstacle });
        asked.input = self.mask(calling.who, calling.profile, asked, asked.input.clone()).await?;
        let call_id = self.record_whole(asked, "succeeded", result.clone()).await?;
        let text = format!("The item {id} {news}. {advice}.");
        Ok(ToolResult { call_id, is_error: false, text, result: Json(result) })
    }
}

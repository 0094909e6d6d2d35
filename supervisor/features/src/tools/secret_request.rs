//! `secret_request`: an agent asks for a credential, and learns only its id.

use std::rc::Rc;

use habitat_api::item::check_title;
use habitat_api::limits::HOSTS_PER_ITEM;
use habitat_api::network::{Endpoint, HTTPS_PORT};
use habitat_api::tools::SecretRequest;
use habitat_api::{Code, Fault, Item, Json, Reference, ToolResult};
use habitat_policy::faults::blocked;
use habitat_policy::items::Sealed;
use habitat_warden::approvals::{Approvals, OwnerAnswer, Question, Subject};
use habitat_warden::audit::Audit;
use habitat_warden::conversations::Conversation;
use habitat_warden::grants::Grants;
use habitat_warden::pipeline::{Authorizer, Call, NotStarted, Recorder};
use habitat_warden::vault::Vault;
use habitat_warden::warden::Warden;
use serde_json::json;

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

pub struct SecretRequestTool {
    audit: Rc<Audit>,
    vault: Rc<Vault>,
    grants: Rc<Grants>,
    approvals: Rc<Approvals>,
    recorder: Rc<Recorder>,
    authorizer: Rc<Authorizer>,
}

impl SecretRequestTool {
    pub fn new(warden: &Warden) -> Rc<Self> {
        Rc::new(Self {
            audit: warden.audit.clone(),
            vault: warden.vault.clone(),
            grants: warden.grants.clone(),
            approvals: warden.approvals.clone(),
            recorder: warden.recorder.clone(),
            authorizer: warden.authorizer.clone(),
        })
    }

    pub async fn call(
        &self,
        call: &mut Call<'_>,
        conversation: &Conversation,
        SecretRequest { title, .. }: SecretRequest,
    ) -> Result<ToolResult, NotStarted> {
        // A model that asks again words its reason anew, so the title alone tells requests apart.
        let question = Question {
            subject: Subject::Secret,
            digest: self.audit.key.sign(&[b"title", title.as_bytes()]),
            ..call.info.question(&self.audit.key, call.who.workspace()?)
        };
        // An item with that title that the profile denies stays unknown to the caller. The owner is told of it.
        let location = self.grants.location(&call.who.context).await?;
        let mut same_title = self.vault.items_named_near(&Reference(title.clone()), Some(&location)).await?;
        same_title.sort_by_key(|sealed| location.distance(&sealed.item));
        for Sealed { item, .. } in same_title {
            let is_anothers = item.made_by.as_ref().is_some_and(|maker| *maker != call.who.name);
            if !is_anothers && self.vault.profiles_rule(call.profile, &item).await?.is_listed() {
                let news = "is in the vault; to ask for another value, choose another title";
                return self.describe_item(call, &item, news).await;
            }
        }
        loop {
            match self.authorizer.ask(call, Some(conversation), question.clone()).await? {
                OwnerAnswer::Supplied(id) => {
                    match self.vault.items_named(&Reference(id.to_string())).await?.pop() {
                        Some(sealed) => {
                            let news = "has been added by the owner";
                            return self.describe_item(call, &sealed.item, news).await;
                        }
                        None => self.approvals.forget_supply(&question, id).await?,
                    }
                }
                OwnerAnswer::Pending(id) => {
                    let text = format!(
                        "pending: the owner has not given {title:?} yet; they can type it in with \
                         `anima approvals allow {id}`; then call secret_request again with the same title"
                    );
                    return Err(NotStarted::Pending { approval_id: id, text });
                }
                _ => {
                    return Err(blocked(&format!("the owner has declined to give {title:?}")).into());
                }
            }
        }
    }

    async fn describe_item(
        &self,
        call: &mut Call<'_>,
        item: &Item,
        news: &str,
    ) -> Result<ToolResult, NotStarted> {
        let (id, obstacle) =
            (item.id, self.approvals.obstacle(&call.who.context, &call.profile.name, item).await);
        let advice = match &obstacle {
            Some(obstacle) => format!("But {obstacle}"),
            None => format!("Use it with secrets=[{{\"id\": {id}, \"env_name\": \"NAME\"}}]"),
        };
        let result = json!({ "status": "succeeded", "id": id, "obstacle": obstacle });
        self.recorder.mask_input(call).await?;
        let call_id = self.recorder.finished(&call.info, "succeeded", result.clone()).await?;
        let text = format!("The item {id} {news}. {advice}.");
        Ok(ToolResult { call_id, is_error: false, text, result: Json(result) })
    }
}

//! The checks that every request passes, in order: authentication, scope and rate. Then it goes to the
//! part that handles it.

use std::os::fd::OwnedFd;
use std::rc::Rc;

use habitat_api::{Code, DONE, Fault, List, Reply, Request, Time};
use habitat_policy::principal::Principal;
use habitat_protocol::message::{FromClient, ToClient};

use super::{Features, Service};
use crate::caller::Caller;
use crate::long_lived::LongLivedCall;

impl<F: Features> Service<F> {
    pub async fn answer(
        self: &Rc<Self>,
        message: FromClient,
        descriptors: Vec<OwnedFd>,
        connection: u64,
        session: Option<Principal>,
        caller: Caller,
    ) -> ToClient {
        let answer = async {
            let (principal, request) = match message {
                FromClient::Check { bearer, scope } => {
                    let principal = self.warden.tokens.authenticate(&bearer).await?;
                    return scope
                        .map_or(Ok(()), |scope| principal.require(Some(scope)))
                        .map(|()| ToClient::Done);
                }
                FromClient::WithToken { bearer, request } if matches!(*request, Request::SignIn(_)) => {
                    return Ok(ToClient::Answer(Ok(Box::new(Reply::SignIn(
                        self.warden.sign_in.redeem(&bearer).await?,
                    )))));
                }
                FromClient::WithToken { bearer, request } => {
                    (self.warden.tokens.authenticate(&bearer).await?, request)
                }
                FromClient::AsOwner { context, request } => (Principal::owner(*context), request),
                FromClient::AsAgent { context, profile, request } => {
                    (Principal::agent(*context, profile, connection), request)
                }
                FromClient::InSession(request) => (self.in_session(session, &request).await?, request),
                _ => return Err(Code::InvalidRequest.because("this is not a request")),
            };
            principal.require(request.scope())?;
            self.warden.rate_limit.count_request(&principal, &request).await?;
            let reply = self.dispatch(&principal, *request, descriptors, connection, caller).await?;
            Ok(ToClient::Answer(Ok(Box::new(reply))))
        };
        answer.await.unwrap_or_else(|fault| ToClient::Answer(Err(fault)))
    }

    /// A session that a token has started lasts no longer than that token.
    async fn in_session(&self, who: Option<Principal>, request: &Request) -> Result<Principal, Fault> {
        let who = who.ok_or_else(|| Code::Unauthorized.because("this connection is no session's"))?;
        who.session.iter().try_for_each(|session| session.permit(request))?;
        if let Some(id) = who.name.strip_prefix("token:").and_then(|id| id.parse().ok()) {
            self.warden.tokens.principal(id).await?;
        }
        if who.expires_at.is_some_and(|end| Time::now() >= end) {
            return Err(Code::Unauthorized.because("the token that has started this agent has expired"));
        }
        Ok(who)
    }

    async fn dispatch(
        self: &Rc<Self>,
        who: &Principal,
        request: Request,
        mut descriptors: Vec<OwnedFd>,
        connection: u64,
        caller: Caller,
    ) -> Result<Reply, Fault> {
        let mut secret_channel =
            || descriptors.pop().ok_or_else(|| Code::InvalidRequest.because("the secret channel is missing"));
        let warden = &self.warden;
        Ok(match request {
            Request::ListTools(_)
            | Request::CallTool(_)
            | Request::Run(_)
            | Request::JobSubmit(_)
            | Request::SubmitAsOwner(_)
            | Request::JobList(_)
            | Request::JobGet(_)
            | Request::JobControl(_)
            | Request::GetSettings(_)
            | Request::PatchSection(_)
            | Request::ReplaceSection(_)
            | Request::ListSettingsNaming(_)
            | Request::ListServers(_)
            | Request::CheckServer(_)
            | Request::Explain(_)
            | Request::ExplainHost(_) => self.features.answer(who, request, descriptors, caller).await?,
            Request::CreateConversation(create) => {
                Reply::CreateConversation(warden.conversations.create(who, create).await?)
            }
            Request::CloseConversation(close) => {
                Reply::CloseConversation(warden.conversations.close(who, close).await?)
            }
            Request::ListAudit(list) => Reply::ListAudit(warden.audit.list(who, list).await?),
            Request::GetAudit(get) => Reply::GetAudit(warden.audit.get(who, get).await?),
            Request::ListEvents(list) => {
                Reply::ListEvents(warden.audit.list_events(who, list, caller).await?)
            }
            Request::ExportAudit(page) => {
                Reply::ExportAudit(List { items: warden.audit.export(who, page.0).await? })
            }
            Request::SummarizeAudit(page) => {
                Reply::SummarizeAudit(warden.audit.summarize(who, page.0).await?)
            }
            Request::VerifyAudit(_) => Reply::VerifyAudit(warden.audit.verify().await?),
            Request::ListChanges(list) => Reply::ListChanges(warden.changes.list(who, list, caller).await?),
            Request::GetChanges(get) => Reply::GetChanges(warden.changes.get(who, get, caller).await?),
            Request::UndoChanges(undo) => Reply::UndoChanges(warden.changes.undo(who, undo, caller).await?),
            Request::RedoChanges(redo) => Reply::RedoChanges(warden.changes.redo(who, redo, caller).await?),
            Request::ListTokens(list) => Reply::ListTokens(warden.tokens.list(list).await?),
            Request::CreateToken(create) => Reply::CreateToken(warden.tokens.create(who, create).await?),
            Request::RevokeToken(revoke) => Reply::RevokeToken(self.revoke_token(who, revoke.id).await?),
            Request::ListApprovals(list) => Reply::ListApprovals(warden.approvals.list(list).await?),
            Request::DecideApproval(decide) => {
                Reply::DecideApproval(warden.approvals.decide(who, decide).await?)
            }
            Request::WatchApprovals(watch) => {
                Reply::WatchApprovals(warden.approval_events.watch(watch.since, caller).await)
            }
            Request::SupplySecret(supply) => {
                Reply::SupplySecret(warden.approvals.supply_secret(who, supply, secret_channel()?).await?)
            }
            Request::AddItem(add) => {
                Reply::AddItem(warden.vault.add_item(who, add, descriptors.pop()).await?)
            }
            Request::EditItem(edit) => {
                Reply::EditItem(warden.vault.edit_item(who, edit, descriptors.pop()).await?)
            }
            Request::ListItems(list) => {
                Reply::ListItems(List { items: warden.vault.list_items(&list).await? })
            }
            Request::ShowItem(show) => Reply::ShowItem(warden.vault.find_item(&show.item).await?.item),
            Request::RevealItem(one) => {
                Reply::RevealItem(warden.vault.reveal_item(who, one, descriptors.pop()).await?)
            }
            Request::RevealItems(page) => Reply::RevealItems(List {
                items: warden.vault.reveal_items(who, page, secret_channel()?).await?,
            }),
            Request::RemoveItem(remove) => {
                Reply::RemoveItem(warden.vault.remove_item(who, &remove.id).await?)
            }
            Request::ListRevisions(list) => {
                Reply::ListRevisions(List { items: warden.vault.list_revisions(&list.id).await? })
            }
            Request::RestoreRevision(one) => {
                Reply::RestoreRevision(warden.vault.restore_revision(who, one).await?)
            }
            Request::StageItems(part) => Reply::StageItems(
                warden.vault.stage_items(part, secret_channel()?, connection, &caller).await?,
            ),
            Request::CommitItems(_) => Reply::CommitItems(warden.vault.commit_items(who, connection).await?),
            Request::RotateKey(_) => Reply::RotateKey(warden.vault.rotate_key(who).await?),
            Request::GetMaster(get) => Reply::GetMaster(warden.vault.master_state(get).await?),
            Request::InitMaster(init) => Reply::InitMaster(warden.vault.init_master(who, init.0).await?),
            Request::ChangeMaster(change) => {
                Reply::ChangeMaster(warden.vault.change_master(who, change).await?)
            }
            Request::ForgetMaster(_) => Reply::ForgetMaster(warden.vault.forget_master(who).await?),
            Request::OfferToOpen(offer) => {
                Reply::OfferToOpen(warden.vault.offer_to_open(who, offer, connection, &caller).await?)
            }
            Request::AwaitOpenings(wait) => {
                Reply::AwaitOpenings(warden.vault.await_openings(wait, connection).await?)
            }
            Request::OfferPage(offer) => Reply::OfferPage(warden.vault.offer_page(who, offer).await?),
            Request::AnswerOpenings(wait) => {
                Reply::AnswerOpenings(warden.vault.answer_openings(who, wait, caller).await?)
            }
            Request::LockLibrary(_) => Reply::LockLibrary(warden.vault.lock_library(who).await?),
            Request::ImportItems(all) => {
                Reply::ImportItems(warden.vault.import_items(who, all, secret_channel()?).await?)
            }
            Request::ListRunningCalls(_) => {
                let ids = warden.running.all().iter().map(|process| process.id).collect();
                Reply::ListRunningCalls(List { items: warden.audit.records_among(who, ids).await? })
            }
            Request::StopCall(stop) => Reply::StopCall(self.stop_call(who, stop.id).await?),
            Request::ListCommands(list) => {
                Reply::ListCommands(List { items: warden.audit.list_commands(who, &list.ids).await? })
            }
            Request::CountCalls(count) => {
                Reply::CountCalls(List { items: warden.audit.count_calls(count).await? })
            }
            Request::ListProcesses(_) => Reply::ListProcesses(warden.supervisor.list_processes().await?),
            Request::ListProfiles(_) => Reply::ListProfiles(List {
                items: warden.profiles.load().await?.resolved(&who.context.owner_home),
            }),
            Request::MakeSignInCode(_) => {
                Reply::MakeSignInCode(warden.sign_in.make_code(who.context.clone()))
            }
            Request::SignIn(_) => return Err(Code::InvalidRequest.because("signing in needs a code")),
            Request::ListGrants(_) => Reply::ListGrants(List { items: warden.grants.of(who).await? }),
            Request::AddGrant(add) => {
                let grant = warden.grants.add(who, add.0).await?;
                warden.approvals.settle_requests().await?;
                Reply::AddGrant(grant)
            }
            Request::RemoveGrant(remove) => Reply::RemoveGrant(warden.grants.remove(who, &remove.0).await?),
            Request::ListDenials(_) => {
                Reply::ListDenials(List { items: warden.running.latest_denials(who.workspace()?) })
            }
            Request::BeginBackup(_) => {
                Reply::BeginBackup(warden.backup.begin(who, connection, &caller).await?)
            }
            Request::ContinueBackup(_) => {
                Reply::ContinueBackup(warden.backup.next_page(connection, secret_channel()?).await?)
            }
            Request::GetStatus(_) => Reply::GetStatus(self.status()),
            Request::Retire(_) => {
                warden.activity.retire(connection);
                warden.long_lived.stop(LongLivedCall::is_idle);
                Reply::Retire(DONE)
            }
        })
    }
}

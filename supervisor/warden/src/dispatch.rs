//! The checks that every request passes, in order: who, scope, rate. Then it goes to its subject's module.

use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Instant;

use habitat_api::limits::CALLS_PER_MINUTE;
use habitat_api::{Code, DONE, Fault, List, Reply, Request, Time};
use habitat_protocol::message::Message;

use crate::calls::LongLivedCall;
use crate::connections::Caller;
use crate::principal::Principal;
use crate::settings::Write;
use crate::warden::Warden;

impl Warden {
    pub async fn answer(
        self: &Rc<Self>,
        message: Message,
        descriptors: Vec<OwnedFd>,
        connection: u64,
        caller: Caller,
    ) -> Message {
        let answer = async {
            let (principal, request) = match message {
                Message::Check { bearer, scope } => {
                    let principal = self.authenticate(&bearer).await?;
                    return scope
                        .map_or(Ok(()), |scope| principal.require(Some(scope)))
                        .map(|()| Message::Done);
                }
                Message::WithToken { bearer, request } if matches!(*request, Request::SignIn(_)) => {
                    return Ok(Message::Answer(Ok(Box::new(Reply::SignIn(self.sign_in(&bearer).await?)))));
                }
                Message::WithToken { bearer, request } => (self.authenticate(&bearer).await?, request),
                Message::AsOwner { context, request } => (Principal::owner(*context), request),
                Message::AsAgent { context, profile, request } => {
                    (Principal::agent(*context, profile, connection), request)
                }
                _ => return Err(Code::InvalidRequest.because("this is not a request")),
            };
            principal.require(request.scope())?;
            self.check_rate(&principal, &request).await?;
            let reply = self.dispatch(&principal, *request, descriptors, connection, caller).await?;
            Ok(Message::Answer(Ok(Box::new(reply))))
        };
        answer.await.unwrap_or_else(|fault| Message::Answer(Err(fault)))
    }

    async fn check_rate(&self, principal: &Principal, request: &Request) -> Result<(), Fault> {
        let named = match request {
            Request::CallTool(call) => call.profile.as_deref(),
            Request::Run(run) => run.profile.as_deref(),
            // A stream counts once, as it opens.
            Request::ListEvents(events) if events.waits => return Ok(()),
            // A runaway loop must not keep the owner from looking at it and ending it.
            _ if principal.is_owner() => return Ok(()),
            _ => None,
        };
        self.take_a_call(principal, named).await
    }

    /// Counts against the rate of the `named` profile, or of the principal's own.
    pub async fn take_a_call(&self, principal: &Principal, named: Option<&str>) -> Result<(), Fault> {
        let profiles = self.profiles().await.ok();
        let profile = profiles.as_ref().and_then(|profiles| principal.profile(profiles, named).ok());
        let (name, per_minute) =
            profile.map_or(("", CALLS_PER_MINUTE), |profile| (&profile.name, profile.calls_per_minute));
        self.rates.take(&principal.name, name, per_minute, Instant::now())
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
        Ok(match request {
            Request::ListTools(list) => Reply::ListTools(self.list_tools(who, list).await?),
            Request::CallTool(call) => {
                Reply::CallTool(self.call_tool(who, call, descriptors.pop(), caller).await?)
            }
            Request::Run(run) => Reply::Run(self.run(who, run, descriptors, caller).await?),
            Request::CreateConversation(create) => {
                Reply::CreateConversation(self.create_conversation(who, create).await?)
            }
            Request::CloseConversation(close) => {
                Reply::CloseConversation(self.close_conversation(who, close).await?)
            }
            Request::ListAudit(list) => Reply::ListAudit(self.list_audit(who, list).await?),
            Request::GetAudit(get) => Reply::GetAudit(self.get_audit(who, get).await?),
            Request::ListEvents(list) => Reply::ListEvents(self.list_events(who, list, caller).await?),
            Request::JobSubmit(submit) => Reply::JobSubmit(self.submit_job(who, submit).await?),
            Request::JobList(list) => Reply::JobList(List { items: self.list_jobs(who, list).await? }),
            Request::JobGet(get) => Reply::JobGet(self.get_job(who, get).await?),
            Request::JobControl(control) => Reply::JobControl(self.control_job(who, control, None).await?),
            Request::ExportAudit(page) => {
                Reply::ExportAudit(List { items: self.export_audit(who, page.0).await? })
            }
            Request::SummarizeAudit(page) => Reply::SummarizeAudit(self.summarize_audit(who, page.0).await?),
            Request::VerifyAudit(_) => Reply::VerifyAudit(self.audit.verify().await?),
            Request::ListTokens(list) => Reply::ListTokens(self.list_tokens(list).await?),
            Request::CreateToken(create) => Reply::CreateToken(self.create_token(who, create).await?),
            Request::RevokeToken(revoke) => Reply::RevokeToken(self.revoke_token(who, revoke.id).await?),
            Request::ListApprovals(list) => Reply::ListApprovals(self.list_approvals(list).await?),
            Request::DecideApproval(decide) => {
                Reply::DecideApproval(self.decide_approval(who, decide).await?)
            }
            Request::WatchApprovals(watch) => {
                Reply::WatchApprovals(self.approvals.watch(watch.since, caller).await)
            }
            Request::SupplySecret(supply) => {
                Reply::SupplySecret(self.supply_secret(who, supply, secret_channel()?).await?)
            }
            Request::AddItem(add) => Reply::AddItem(self.add_item(who, add, descriptors.pop()).await?),
            Request::EditItem(edit) => Reply::EditItem(self.edit_item(who, edit, descriptors.pop()).await?),
            Request::ListItems(list) => Reply::ListItems(List { items: self.list_items(&list).await? }),
            Request::ShowItem(show) => Reply::ShowItem(self.find_item(&show.item).await?.item),
            Request::RevealItem(one) => {
                Reply::RevealItem(self.reveal_item(who, one, descriptors.pop()).await?)
            }
            Request::RevealItems(page) => {
                Reply::RevealItems(List { items: self.reveal_items(who, page, secret_channel()?).await? })
            }
            Request::RemoveItem(remove) => Reply::RemoveItem(self.remove_item(who, &remove.id).await?),
            Request::ListRevisions(list) => {
                Reply::ListRevisions(List { items: self.list_revisions(&list.id).await? })
            }
            Request::RestoreRevision(one) => Reply::RestoreRevision(self.restore_revision(who, one).await?),
            Request::StageItems(part) => {
                Reply::StageItems(self.stage_items(part, secret_channel()?, connection, &caller).await?)
            }
            Request::CommitItems(_) => Reply::CommitItems(self.commit_items(who, connection).await?),
            Request::RotateKey(_) => Reply::RotateKey(self.rotate_key(who).await?),
            Request::GetMaster(get) => Reply::GetMaster(self.master_state(get).await?),
            Request::InitMaster(init) => Reply::InitMaster(self.init_master(who, init.0).await?),
            Request::ChangeMaster(change) => Reply::ChangeMaster(self.change_master(who, change).await?),
            Request::ForgetMaster(_) => Reply::ForgetMaster(self.forget_master(who).await?),
            Request::OfferToOpen(offer) => {
                Reply::OfferToOpen(self.offer_to_open(who, offer, connection, &caller).await?)
            }
            Request::AwaitOpenings(wait) => {
                Reply::AwaitOpenings(self.await_openings(wait, connection).await?)
            }
            Request::OfferPage(offer) => Reply::OfferPage(self.offer_page(who, offer).await?),
            Request::AnswerOpenings(wait) => {
                Reply::AnswerOpenings(self.answer_openings(who, wait, caller).await?)
            }
            Request::LockPages(_) => Reply::LockPages(self.lock_pages(who).await?),
            Request::ImportItems(all) => {
                Reply::ImportItems(self.import_items(who, all, secret_channel()?).await?)
            }
            Request::ListRunningCalls(_) => {
                Reply::ListRunningCalls(List { items: self.list_running_calls(who).await? })
            }
            Request::ListCommands(list) => {
                Reply::ListCommands(List { items: self.list_commands(who, &list.ids).await? })
            }
            Request::CountCalls(count) => Reply::CountCalls(List { items: self.count_calls(count).await? }),
            Request::ListProcesses(_) => Reply::ListProcesses(self.list_processes().await?),
            Request::ListProfiles(_) => {
                Reply::ListProfiles(List { items: self.profiles().await?.resolved(&who.context.owner_home) })
            }
            Request::MakeSignInCode(_) => {
                Reply::MakeSignInCode(self.sign_in_codes.make(who.context.clone(), Time::now()))
            }
            Request::SignIn(_) => return Err(Code::InvalidRequest.because("signing in needs a code")),
            Request::GetSettings(get) => Reply::GetSettings(self.get_settings(get.section).await?),
            Request::PatchSection(set) => {
                Reply::PatchSection(self.write_section(who, set.section, Write::Patch(set.patch)).await?)
            }
            Request::ReplaceSection(set) => {
                Reply::ReplaceSection(self.write_section(who, set.section, Write::Replace(set.value)).await?)
            }
            Request::ListSettingsNaming(list) => {
                Reply::ListSettingsNaming(self.settings_naming(&list.item).await?)
            }
            Request::ListServers(_) => Reply::ListServers(List { items: self.list_servers().await? }),
            Request::CheckServer(check) => {
                Reply::CheckServer(self.check_server(who, &check.name, caller).await?)
            }
            Request::ListGrants(_) => Reply::ListGrants(List { items: self.grants(who.workspace()?).await? }),
            Request::AddGrant(add) => Reply::AddGrant(self.add_grant(who, add.0).await?),
            Request::RemoveGrant(remove) => Reply::RemoveGrant(self.remove_grant(who, &remove.0).await?),
            Request::Explain(explain) => Reply::Explain(self.explain(who, explain).await?),
            Request::ExplainHost(explain) => Reply::ExplainHost(self.explain_host(who, explain).await?),
            Request::ListDenials(_) => Reply::ListDenials(List {
                items: self.denials.borrow().get(who.workspace()?).cloned().unwrap_or_default(),
            }),
            Request::BeginBackup(_) => Reply::BeginBackup(self.begin_backup(who, connection, &caller).await?),
            Request::ContinueBackup(_) => {
                Reply::ContinueBackup(self.continue_backup(connection, secret_channel()?).await?)
            }
            Request::GetStatus(_) => Reply::GetStatus(self.status()),
            Request::Retire(_) => {
                self.activity.retire(connection);
                self.long_lived_calls.stop(LongLivedCall::is_idle);
                Reply::Retire(DONE)
            }
        })
    }
}

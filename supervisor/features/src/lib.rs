//! What Habitat offers on top of the warden's core. Each feature parses its requests and plans its calls, and has them
//! authorized and launched by `habitat_warden::pipeline`.

mod agents;
mod browser;
mod command_line;
mod explain;
mod hosted;
mod jobs;
mod run;
mod settings;
mod tools;
mod workers;

use std::os::fd::OwnedFd;
use std::rc::Rc;

use habitat_api::{Code, Fault, List, Reply, Request, Section, StoredSection};
use habitat_policy::principal::Principal;
use habitat_store::Store;
use habitat_warden::caller::Caller;
use habitat_warden::service::Features;
use habitat_warden::warden::Warden;
use tokio::task::spawn_local;

use crate::agents::AgentServer;
use crate::browser::Browser;
use crate::explain::Explainer;
use crate::hosted::HostedServers;
use crate::jobs::Jobs;
use crate::run::RunCommand;
use crate::settings::{SectionWrite, Settings};
use crate::tools::Tools;
use crate::workers::Workers;

pub struct AllFeatures {
    store: Rc<Store>,
    settings: Rc<Settings>,
    hosted: Rc<HostedServers>,
    jobs: Rc<Jobs>,
    tools: Rc<Tools>,
    agents: Rc<AgentServer>,
    run: Rc<RunCommand>,
    explainer: Rc<Explainer>,
}

impl Features for AllFeatures {
    fn new(warden: &Warden) -> Self {
        let settings = Settings::new(warden);
        let workers = Workers::new(warden, &settings);
        let browser = Browser::new(warden);
        let hosted = HostedServers::new(warden, &settings);
        let jobs = Jobs::new(warden, &workers);
        let tools = Tools::new(warden, &browser, &hosted, &jobs);
        let agents = AgentServer::new(warden, &jobs, &tools);
        let run = RunCommand::new(warden, &workers);
        let explainer = Explainer::new(warden);
        Self { store: warden.store.clone(), settings, hosted, jobs, tools, agents, run, explainer }
    }

    async fn start(&self) -> Result<(), Fault> {
        self.store.read_only_if_damaged(self.jobs.recover().await)?;
        let agents = self.agents.clone();
        spawn_local(
            self.jobs
                .clone()
                .run_queue(Rc::new(move |process, assignment| agents.serve(process, assignment))),
        );
        spawn_local(self.jobs.clone().keep_lease());
        spawn_local(self.jobs.clone().watch_leases());
        Ok(())
    }

    async fn answer(
        &self,
        who: &Principal,
        request: Request,
        mut descriptors: Vec<OwnedFd>,
        caller: Caller,
    ) -> Result<Reply, Fault> {
        let Self { settings, hosted, jobs, tools, explainer, .. } = self;
        Ok(match request {
            Request::ListTools(list) => Reply::ListTools(tools.list(who, list).await?),
            Request::CallTool(call) => {
                Reply::CallTool(tools.call(who, call, descriptors.pop(), caller).await?)
            }
            Request::Run(run) => Reply::Run(self.run.run(who, run, descriptors, caller).await?),
            Request::JobSubmit(submit) => Reply::JobSubmit(jobs.submit(who, submit).await?),
            Request::SubmitAsOwner(submit) => {
                Reply::SubmitAsOwner(jobs.submit_as_owner(who, submit.0).await?)
            }
            Request::JobList(list) => Reply::JobList(List { items: jobs.list(who, list).await? }),
            Request::JobGet(get) => Reply::JobGet(jobs.get(who, get).await?),
            Request::JobControl(control) => Reply::JobControl(jobs.control(who, control, None).await?),
            Request::GetSettings(get) => Reply::GetSettings(settings.show(get.section).await?),
            Request::PatchSection(set) => Reply::PatchSection(
                self.write_section(who, set.section, SectionWrite::Patch(set.patch)).await?,
            ),
            Request::ReplaceSection(set) => Reply::ReplaceSection(
                self.write_section(who, set.section, SectionWrite::Replace(set.value)).await?,
            ),
            Request::ListSettingsNaming(list) => {
                Reply::ListSettingsNaming(settings.settings_naming(&list.item).await?)
            }
            Request::ListServers(_) => Reply::ListServers(List { items: hosted.list().await? }),
            Request::CheckServer(check) => Reply::CheckServer(hosted.check(who, &check.name, caller).await?),
            Request::Explain(explain) => Reply::Explain(explainer.path(who, explain).await?),
            Request::ExplainHost(explain) => Reply::ExplainHost(explainer.host(who, explain).await?),
            _ => return Err(Code::InvalidRequest.because("no feature takes this request")),
        })
    }

    async fn cancel_jobs_of(&self, principal: &str, by: &str) -> Result<(), Fault> {
        self.jobs.cancel_jobs_of(principal, by).await
    }

    async fn job_changed(&self, id: i64) -> Result<(), Fault> {
        self.jobs.follow_row(id).await
    }

    fn resume(&self) {
        self.jobs.wake_queue();
    }

    fn close(&self) {
        self.jobs.close();
    }

    async fn finish(&self) {
        self.jobs.give_up_lease().await;
    }
}

impl AllFeatures {
    async fn write_section(
        &self,
        who: &Principal,
        section: Section,
        write: SectionWrite,
    ) -> Result<StoredSection, Fault> {
        let (stored, servers) = self.settings.write_section(who, section, write).await?;
        if let Some(servers) = servers {
            self.hosted.apply_changes(servers).await?;
        }
        Ok(stored)
    }
}

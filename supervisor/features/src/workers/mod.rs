//! How agents are started. The official programs are not changed, and Habitat never handles their login.

mod acp;
mod chat;
mod command_lines;

use std::ffi::OsString;
use std::rc::Rc;

use habitat_api::network::{Endpoint, HTTPS_PORT, HostRule, Published};
use habitat_api::{AgentTools, Fault, Program};
use habitat_policy::faults::blocked;
use habitat_policy::machine::Machine;
use habitat_policy::profiles::{Profile, WorkerKind, WorkerSettings};
use habitat_policy::secrets::Secrets;
use habitat_protocol::call::{JailPlan, WORKERS_HOME, Worker};
use habitat_warden::pipeline::Planner;
use habitat_warden::secrets::SecretPlanner;
use habitat_warden::warden::Warden;

use crate::settings::Settings;

/// Where the owner's browser comes back to when Codex signs in.
const CODEX_LOGIN: Published = Published { host: 1455, jail: 1455 };

/// Why a program is started.
pub enum Purpose<'a> {
    /// It gets a prompt on stdin.
    Job { conversation: Option<&'a str> },
    /// `anima agent`.
    Session { tools: &'a AgentTools, arguments: &'a [OsString] },
}

pub struct Workers {
    machine: Rc<Machine>,
    secrets: Rc<SecretPlanner>,
    planner: Rc<Planner>,
    settings: Rc<Settings>,
}

impl Workers {
    pub fn new(warden: &Warden, settings: &Rc<Settings>) -> Rc<Self> {
        Rc::new(Self {
            machine: warden.machine.clone(),
            secrets: warden.secrets.clone(),
            planner: warden.planner.clone(),
            settings: settings.clone(),
        })
    }

    /// Makes `jail` a jail for `program`, and gives the command line. Call it when the jail's variables are complete.
    pub fn prepare_program(
        &self,
        program: Program,
        purpose: &Purpose<'_>,
        profile: &Profile,
        jail: &mut JailPlan,
        secrets: &Secrets,
    ) -> Result<Vec<OsString>, Fault> {
        let name = program.name();
        self.machine.require_full_jail(name)?;
        let variables = jail.env.iter().map(|(name, _)| name);
        let mut variables = variables.chain(secrets.roles.iter().filter_map(|role| role.env_name.as_ref()));
        if let Some(variable) =
            variables.find(|one| program.is_billed_by(one) || *one == program.home_variable())
        {
            return Err(blocked(&format!(
                "{variable} would change who pays for {name}, which uses its own login; take it out of the profile's \
                 `env` and the secrets"
            )));
        }
        // What a profile says for one program does not fit the other.
        let settings = Some(&profile.worker)
            .filter(|settings| [WorkerKind::Command, WorkerKind::Program(program)].contains(&settings.kind));
        let settings = settings.cloned().unwrap_or_default();
        open_model_hosts(program, &settings, jail, secrets).map_err(|problem| blocked(&problem))?;

        let is_attended = matches!(purpose, Purpose::Session { .. });
        jail.worker = Some(Worker { program: Some(program), is_attended, max_turns: settings.max_turns });
        jail.env.push((program.home_variable().to_owned(), WORKERS_HOME.to_owned()));
        jail.env.extend(command_lines::variables(program, &settings));
        let mut argv =
            Vec::from_iter(command_lines::of(program, purpose, &settings).into_iter().map(OsString::from));
        if let Purpose::Session { arguments, .. } = purpose {
            let signs_in =
                program == Program::Codex && arguments.first().is_some_and(|first| first == "login");
            jail.network.publish.extend(signs_in.then_some(CODEX_LOGIN));
            argv.extend_from_slice(arguments);
        }
        Ok(argv)
    }
}

fn providers_hosts(program: Program) -> &'static [&'static str] {
    match program {
        Program::Claude => &["api.anthropic.com", "claude.ai", "claude.com", "platform.claude.com"],
        Program::Codex => &["api.openai.com", "auth.openai.com", "chatgpt.com"],
    }
}

/// Opens the model's server or the provider's hosts. The login passes those, so the broker must never end their TLS.
fn open_model_hosts(
    program: Program,
    settings: &WorkerSettings,
    jail: &mut JailPlan,
    secrets: &Secrets,
) -> Result<(), String> {
    let network = &mut jail.network;
    match settings.server.as_ref().map(|server| &server.endpoint) {
        Some(local) if local.is_loopback() => network.host_ports.push(local.port),
        Some(remote) => network.rules.push(HostRule::whole(remote.clone(), "`model_url` names it")),
        None => {}
    }
    for host in
        providers_hosts(program).iter().map(|host| Endpoint { host: (*host).to_owned(), port: HTTPS_PORT })
    {
        let is_named = network.rules.iter().any(|rule| rule.endpoint == host);
        if settings.server.is_none() && !is_named {
            network.rules.push(HostRule::whole(host.clone(), "it is the worker's provider"));
        }
        let brokered = secrets.roles.iter().filter_map(|role| role.brokered.as_ref());
        let item = brokered.into_iter().find(|item| item.hosts.iter().any(|own| own.covers(&host)));
        let cause = match item {
            Some(item) => format!("the vault item {}", item.item),
            None if network.deciding(&host).into_iter().any(HostRule::narrows) => {
                "a rule with methods or paths".to_owned()
            }
            None => continue,
        };
        return Err(format!(
            "{cause} would have Habitat read what {} sends to {}, its login too; use a profile without it",
            program.name(),
            host.host
        ));
    }
    Ok(())
}

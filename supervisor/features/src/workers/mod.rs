//! How agents are started. The official programs are not changed, and Habitat never handles their login.

mod acp;
mod chat;
mod command_lines;

use std::ffi::OsString;
use std::rc::Rc;

use habitat_api::network::{Endpoint, HTTPS_PORT, HostRule, Published};
use habitat_api::{Fault, Program};
use habitat_policy::faults::blocked;
use habitat_policy::machine::Machine;
use habitat_policy::profiles::{Profile, WorkerKind, WorkerSettings};
use habitat_policy::secrets::Secrets;
use habitat_protocol::call::{JailPlan, Worker};
use habitat_warden::pipeline::Planner;
use habitat_warden::secrets::SecretPlanner;
use habitat_warden::warden::Warden;

use crate::settings::Settings;

/// Why a program is started.
pub enum Purpose<'a> {
    /// It gets a prompt on stdin.
    Job { conversation: Option<&'a str> },
    /// `anima agent`.
    Session { arguments: &'a [OsString] },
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
        secrets: &mut Secrets,
    ) -> Result<Vec<OsString>, Fault> {
        let name = program.name;
        self.machine.require_full_jail(name)?;
        secrets.keep_for_commands();
        if let Some((variable, _)) = jail.env.iter().find(|(variable, _)| program.is_billed_by(variable)) {
            return Err(blocked(&format!(
                "{variable} would change who pays for {name}, which uses its own login; take it out of the profile's \
                 `env`, and give it to the commands as a vault item"
            )));
        }
        // What a profile says for one program does not fit the other.
        let settings = Some(&profile.worker)
            .filter(|settings| [WorkerKind::Command, WorkerKind::Program(program)].contains(&settings.kind));
        let settings = settings.cloned().unwrap_or_default();
        // On a shared loopback one call listens at such an address for all. It must be one that has the items.
        jail.network.rules.retain(|rule| rule.endpoint.address().is_none() && !rule.endpoint.is_loopback());
        open_model_hosts(program, &settings, jail).map_err(|problem| blocked(&problem))?;

        let is_attended = matches!(purpose, Purpose::Session { .. });
        jail.worker = Some(Worker { program: Some(program), is_attended, max_turns: settings.max_turns });
        let line = command_lines::of(program, purpose, &settings, jail);
        jail.command_env.extend(line.variables);
        let mut argv = Vec::from_iter(line.argv.into_iter().map(OsString::from));
        if let Purpose::Session { arguments } = purpose {
            let signs_in = arguments.iter().take(program.login.arguments.len()).eq(program.login.arguments);
            let port = program.login.port.filter(|_| signs_in);
            jail.network.publish.extend(port.map(|port| Published { host: port, jail: port }));
            argv.extend_from_slice(arguments);
        }
        Ok(argv)
    }
}

/// Opens the model's server or the provider's hosts. The login passes those, so the broker must never end their TLS.
fn open_model_hosts(program: Program, settings: &WorkerSettings, jail: &mut JailPlan) -> Result<(), String> {
    let network = &mut jail.network;
    match settings.server.as_ref().map(|server| &server.endpoint) {
        Some(local) if local.is_loopback() => network.host_ports.push(local.port),
        Some(remote) => network.rules.push(HostRule::whole(remote.clone(), "`model_url` names it")),
        None => {}
    }
    for host in program.hosts.iter().map(|host| Endpoint { host: (*host).to_owned(), port: HTTPS_PORT }) {
        let is_named = network.rules.iter().any(|rule| rule.endpoint == host);
        if settings.server.is_none() && !is_named {
            network.rules.push(HostRule::whole(host.clone(), "it is the worker's provider"));
        }
        if network.deciding(&host).into_iter().any(HostRule::narrows) {
            return Err(format!(
                "a rule with methods or paths would have Habitat read what {} sends to {}, its login too; use a profile without it",
                program.name, host.host
            ));
        }
    }
    Ok(())
}

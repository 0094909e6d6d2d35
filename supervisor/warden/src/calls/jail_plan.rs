//! What a call's jail is made of. Only the owner's settings count here, never a tool's arguments.

use std::path::Path;

use habitat_api::network::HostRule;
use habitat_api::path::tidy;
use habitat_api::{Access, Fault, Grant, Terminal};
use habitat_protocol::call::{JailPlan, PathGrant};
use habitat_protocol::home::check_workspace;

use crate::faults::blocked;
use crate::principal::Principal;
use crate::profiles::Profile;
use crate::warden::Warden;

const GRANTED: &str = "`anima allow` granted it";

/// Pagers, editors and prompts would wait for ever for someone who is not there.
const UNATTENDED: [(&str, &str); 8] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    // Git then takes the message that it has prepared, and stops if there is none.
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// Who, if anyone, sits in front of a command.
#[derive(Clone, Copy)]
pub enum Audience {
    Program { has_terminal: bool },
    Owner(Option<Terminal>),
}

impl Warden {
    /// `workdir` is absolute, or relative to the workspace.
    pub async fn jail_plan(
        &self,
        who: &Principal,
        profile: &Profile,
        workdir: Option<&Path>,
    ) -> Result<JailPlan, Fault> {
        let (context, workspace) = (&who.context, who.workspace()?);
        let refuse = |problem: String| blocked(&problem);
        check_workspace(workspace, &context.owner_home, &self.boot.home).map_err(refuse)?;
        let workdir = tidy(&workspace.join(workdir.unwrap_or(workspace)));
        if !workdir.starts_with(workspace) {
            let (workdir, workspace) = (workdir.to_string_lossy(), workspace.display());
            return Err(refuse(format!(
                "the working folder {workdir:.500} is outside the workspace {workspace}"
            )));
        }
        let grant = |path, access, rule: &str| PathGrant { path, access, rule: rule.to_owned() };
        let grants = self.grants(workspace).await?;
        let lasting = grants
            .iter()
            .filter_map(Grant::path)
            .map(|(path, access)| grant(path.to_owned(), access, GRANTED));
        let mut network = profile.network(&context.owner_home);
        network.rules.extend(grants.iter().filter_map(|grant| match grant {
            Grant::Host(host) => Some(HostRule::whole(host.clone(), GRANTED)),
            _ => None,
        }));
        let roots = context
            .read_roots
            .iter()
            .map(|root| grant(root.clone(), Access::Read, "FREEANIMA_READ_SAFE_ROOT names it"));
        Ok(JailPlan {
            owner_home: context.owner_home.clone(),
            workspace: workspace.to_owned(),
            repository: context.repository.clone(),
            workdir,
            profile: profile.name.clone(),
            shared_tmp: None,
            profile_grants: profile.grants(&context.owner_home),
            owner_grants: lasting.chain(roots).collect(),
            hide: profile.hide.clone(),
            env: context.env.clone(),
            umask: context.umask,
            conditions: None,
            limits: profile.limits,
            network,
            known: self.known(workspace).await?,
            worker: None,
            driver: None,
            is_apart: false,
        })
    }
}

/// Adds the variables that follow the caller's own. Later ones win.
pub fn complete_env(
    jail: &mut JailPlan,
    profile: &Profile,
    audience: Audience,
    usernames: &[(String, String)],
) {
    let (is_attended, term) = match audience {
        Audience::Owner(Some(terminal)) => (terminal.input && terminal.output, None),
        Audience::Program { has_terminal: true } => (false, Some(("TERM", "xterm-256color"))),
        _ => (false, Some(("TERM", "dumb"))),
    };
    let own = UNATTENDED.into_iter().filter(|_| !is_attended).chain(term);
    jail.env.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
    jail.env.extend(profile.env.iter().chain(usernames).cloned());
}

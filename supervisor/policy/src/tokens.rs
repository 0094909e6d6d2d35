//! What a new token may be. An agent's token can only make a narrower one, or it would get past its own limits.

use std::path::PathBuf;

use habitat_api::{AGENT_SUBJECT, Code, Context, CreateToken, Fault, OWNER_SUBJECT, Scope, Time};
use habitat_protocol::home::check_workspace;

use crate::jail::is_plain_absolute;
use crate::machine::Machine;
use crate::principal::{AGENT_SCOPES, Principal};

/// Fills in the default scopes and profiles, and refuses a token that is wider than its creator may make.
pub fn limit_new_token(creator: &Principal, create: &mut CreateToken) -> Result<(), Fault> {
    let CreateToken { id: subject_id, scopes, profiles, workspace, .. } = create;
    let by_default: &[Scope] = match *subject_id {
        OWNER_SUBJECT => &[Scope::Full],
        AGENT_SUBJECT => &AGENT_SCOPES,
        _ => {
            return Err(
                Code::InvalidRequest.because("the subject's id must be 1 (the owner) or 2 (an agent)")
            );
        }
    };
    if scopes.is_empty() {
        *scopes = by_default.to_vec();
    }
    if creator.speaks_for_the_owner() {
        return Ok(());
    }
    if profiles.is_empty() {
        profiles.clone_from(&creator.profiles);
    }
    let is_wider = *subject_id == OWNER_SUBJECT
        || !scopes.iter().all(|scope| creator.has(*scope))
        || !profiles.iter().all(|profile| creator.profiles.contains(profile))
        || workspace.is_some() && *workspace != creator.context.workspace;
    if is_wider {
        return Err(Code::ScopeForbidden.because(
            "an agent's token can only make an agent's token, within its own scopes, profiles and workspace",
        ));
    }
    Ok(())
}

/// The creator's own, moved to `workspace` if that is another.
pub fn new_token_context(
    creator: &Principal,
    workspace: Option<PathBuf>,
    machine: &Machine,
) -> Result<Context, Fault> {
    let mut context = creator.context.clone();
    if let Some(workspace) = workspace.filter(|workspace| Some(workspace) != context.workspace.as_ref()) {
        if !is_plain_absolute(&workspace) {
            return Err(Code::InvalidRequest.because("the workspace must be an absolute path without `..`"));
        }
        (context.workspace, context.repository) = (Some(workspace), None);
    }
    if let Some(workspace) = &context.workspace {
        check_workspace(workspace, &context.owner_home, &machine.home)
            .map_err(|problem| Code::InvalidRequest.because(problem))?;
    }
    Ok(context)
}

/// A token that an agent's token makes does not outlive that one.
pub fn new_token_expiry(creator: &Principal, asked_for: Option<Time>) -> Option<Time> {
    asked_for.into_iter().chain(creator.expires_at.filter(|_| !creator.speaks_for_the_owner())).min()
}

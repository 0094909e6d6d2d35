//! Who is asking, and what they may do.

use std::path::Path;
use std::rc::Rc;

use habitat_api::{Code, Context, Fault, Request, Run, Scope, Time, WORKER};
use habitat_protocol::call::Worker;

use crate::profiles::{Profile, Profiles};

pub const AGENT_SCOPES: [Scope; 4] = [Scope::Tools, Scope::Read, Scope::Submit, Scope::Control];

#[derive(Clone, Copy, PartialEq)]
pub enum Identity {
    /// At the control socket.
    Owner,
    /// An MCP server on stdio, on this connection to the control socket, or an agent program's session.
    Agent {
        connection: u64,
    },
    Token {
        is_owners: bool,
    },
}

#[derive(Clone)]
pub struct Principal {
    /// Its name in the audit.
    pub name: String,
    pub token_name: Option<String>,
    pub identity: Identity,
    pub scopes: Vec<Scope>,
    /// The profiles that it may use, its default first. If empty, only its workspace's.
    pub profiles: Vec<String>,
    pub context: Context,
    pub expires_at: Option<Time>,
    pub session: Option<Rc<AgentSession>>,
}

/// What was decided when an agent program started, and holds for its commands and its calls of Habitat's tools.
pub struct AgentSession {
    pub worker: Worker,
    /// The flags of `anima agent`, or a job's `secrets`.
    pub flags: Run,
    /// The items that were authorized with the program, and are not asked about again.
    pub approved: Vec<i64>,
    /// The program's variables as it starts. It passes on only those that it adds.
    pub env: Vec<(String, String)>,
}

impl AgentSession {
    pub fn permit(&self, request: &Request) -> Result<(), Fault> {
        match request {
            Request::Run(_) => Ok(()),
            // In a job the program has only its own tools.
            Request::ListTools(_) | Request::CallTool(_) | Request::CreateConversation(_)
                if self.worker.is_attended =>
            {
                Ok(())
            }
            _ => Err(Code::ScopeForbidden.because("an agent program cannot ask for this")),
        }
    }
}

impl Principal {
    pub fn owner(context: Context) -> Self {
        let name = "owner".to_owned();
        Self {
            name,
            token_name: None,
            identity: Identity::Owner,
            scopes: vec![Scope::Full],
            profiles: Vec::new(),
            context,
            expires_at: None,
            session: None,
        }
    }

    /// All such agents share one name, so they get no scope that reads the audit.
    pub fn agent(context: Context, profile: Option<String>, connection: u64) -> Self {
        let (name, identity) = ("agent".to_owned(), Identity::Agent { connection });
        Self {
            name,
            token_name: None,
            identity,
            scopes: vec![Scope::Tools],
            profiles: Vec::from_iter(profile),
            context,
            expires_at: None,
            session: None,
        }
    }

    /// The agent of a job that this principal has submitted. It never acts as the owner.
    pub fn worker(&self, profile: &Profile) -> Self {
        Self {
            name: if self.is_owner() { WORKER.to_owned() } else { self.name.clone() },
            identity: if self.connection().is_some() {
                self.identity
            } else {
                Identity::Token { is_owners: false }
            },
            scopes: vec![Scope::Tools],
            profiles: vec![profile.name.clone()],
            ..self.clone()
        }
    }

    /// An agent program that this principal has started. `number` is no other session's, and no connection's.
    pub fn in_session(&self, profile: &Profile, number: u64, session: AgentSession) -> Self {
        let worker = self.worker(profile);
        Self {
            name: if self.is_owner() && session.worker.is_attended {
                "agent".to_owned()
            } else {
                worker.name
            },
            identity: Identity::Agent { connection: number },
            session: Some(Rc::new(session)),
            ..worker
        }
    }

    /// The owner, for an owner's token with every scope. It can answer any request for approval, so it gains nothing.
    pub fn as_owner(&self) -> Option<Self> {
        (self.speaks_for_the_owner() && self.has(Scope::Full)).then(|| Self::owner(self.context.clone()))
    }

    pub fn is_owner(&self) -> bool {
        self.identity == Identity::Owner
    }

    /// Set only for an MCP server on stdio and for a session.
    pub fn connection(&self) -> Option<u64> {
        if let Identity::Agent { connection } = self.identity { Some(connection) } else { None }
    }

    /// True for the owner and for the owner's tokens. No scope makes it true for an agent's token.
    pub fn speaks_for_the_owner(&self) -> bool {
        matches!(self.identity, Identity::Owner | Identity::Token { is_owners: true })
    }

    pub fn sees_everything(&self) -> bool {
        self.speaks_for_the_owner() || self.has(Scope::Admin)
    }

    /// With no scope, the request is the owner's alone.
    pub fn require(&self, scope: Option<Scope>) -> Result<(), Fault> {
        match scope {
            None if !self.is_owner() => {
                Err(Code::ScopeForbidden.because("only the owner's own commands can do this"))
            }
            Some(scope) if !self.has(scope) => Err(Code::ScopeForbidden
                .because(format!("this needs the `{scope}` scope; make a token with `--scope {scope}`"))),
            _ => Ok(()),
        }
    }

    /// The profile that a call runs under. What a caller names can never widen its own.
    pub fn profile<'a>(&self, profiles: &'a Profiles, named: Option<&str>) -> Result<&'a Profile, Fault> {
        let workspaces = profiles.for_workspace(&self.context);
        let name = named.or(self.profiles.first().map(String::as_str)).unwrap_or(&workspaces.name);
        let is_permitted = match self.profiles.is_empty() {
            true => self.is_owner() || name == workspaces.name,
            false => self.profiles.iter().any(|own| own == name),
        };
        if !is_permitted {
            return Err(Code::ProfileForbidden
                .because(format!("this caller was not made for the profile {name:.100?}")));
        }
        let missing =
            || Code::ProfileForbidden.because(format!("there is no profile {name:.100?} in profiles.yaml"));
        profiles.get(name).ok_or_else(missing)
    }

    pub fn workspace(&self) -> Result<&Path, Fault> {
        self.context.workspace.as_deref().ok_or_else(|| {
            Code::InvalidRequest
                .because("this caller has no workspace; make its token in a project, or with --workspace DIR")
        })
    }

    pub fn origin(&self) -> Origin {
        let workspace = self.context.workspace.as_ref().map(|path| path.to_string_lossy().into_owned());
        Origin { principal: self.name.clone(), workspace, conversation: None }
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope) || self.scopes.contains(&Scope::Full)
    }
}

/// Who did something and where, as the audit records it.
#[derive(Clone)]
pub struct Origin {
    pub principal: String,
    pub workspace: Option<String>,
    pub conversation: Option<String>,
}

impl Origin {
    pub fn service() -> Self {
        Self { principal: "service".to_owned(), workspace: None, conversation: None }
    }
}

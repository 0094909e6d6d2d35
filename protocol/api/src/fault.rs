use serde::{Deserialize, Serialize};

/// Why a request got no result. The message names the cause and, where there is one, the fix.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub code: Code,
    pub message: String,
    pub retry_after_seconds: Option<u32>,
    /// Set if the request had begun when its answer was lost, so that it may have been carried out.
    pub unanswered: Option<Begun>,
    pub status: NotRun,
}

/// The point from which a request may have had an effect.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Begun {
    /// Any audit entry that the request adds has a higher id than this.
    pub audit_after: i64,
    /// Set once its call is in the audit, and is about to start.
    pub call_id: Option<i64>,
}

/// The audit status of a call that a fault kept from running.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum NotRun {
    /// Refused by policy, or because the request was invalid.
    Refused,
    /// Something that should have worked has not.
    Failed,
    TimedOut,
    /// Its caller has given up.
    Stopped,
}

/// The stable `error.code` of the HTTP API, in snake case.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::EnumIter,
)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    InvalidJson,
    InvalidArguments,
    TokenInQuery,
    Unauthorized,
    InvalidHost,
    InvalidOrigin,
    ScopeForbidden,
    ProfileForbidden,
    LoopbackOnly,
    NotFound,
    UnknownTool,
    MethodNotAllowed,
    Conflict,
    TooLarge,
    RateLimited,
    TooManyCalls,
    InvalidProfiles,
    Unavailable,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Fault {
        Fault {
            code: self,
            message: message.into(),
            retry_after_seconds: None,
            unanswered: None,
            status: NotRun::Refused,
        }
    }

    pub fn http_status(self) -> u16 {
        match self {
            Self::InvalidRequest | Self::InvalidJson | Self::InvalidArguments | Self::TokenInQuery => 400,
            Self::Unauthorized => 401,
            Self::InvalidHost
            | Self::InvalidOrigin
            | Self::ScopeForbidden
            | Self::ProfileForbidden
            | Self::LoopbackOnly => 403,
            Self::NotFound | Self::UnknownTool => 404,
            Self::MethodNotAllowed => 405,
            Self::Conflict => 409,
            Self::TooLarge => 413,
            Self::RateLimited | Self::TooManyCalls => 429,
            Self::InvalidProfiles | Self::Unavailable => 503,
        }
    }
}

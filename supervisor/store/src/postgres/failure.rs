//! Why the server did not do something, and what the owner can do about it.

use std::error::Error;

use habitat_api::{Code, Fault};
use habitat_protocol::boot::Database;
use tokio_postgres::error::SqlState;

use crate::retryable;

pub enum Failure {
    Unreachable(String),
    Silent(u32),
    Taken,
    Login(tokio_postgres::Error),
    Statement(tokio_postgres::Error),
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) { Self::Taken } else { Self::Statement(error) }
    }
}

const WAIT: &str = "requests work again as soon as the server is back";
const CHECK_LOGIN: &str = "check the user, the password and the database in `database.url`";
const CHECK_TLS: &str = "the server needs TLS, with a certificate for this host from one of the system's \
                         authorities or from the one that `sslrootcert` names in `database.url`";

impl Failure {
    pub fn fault(self, database: &Database) -> Fault {
        let (cause, fix) = match self {
            Self::Unreachable(cause) => (cause, WAIT),
            Self::Silent(seconds) => (format!("it has not answered for {seconds} s"), WAIT),
            Self::Taken => (
                "another Habitat service is using it".to_owned(),
                "stop that one, since a restore or an upgrade needs the database alone, and two copies of a home cannot \
                 both run. A further service starts from a home that has only config.yaml and the machine key",
            ),
            Self::Login(error) => {
                let (cause, class) = (cause(&error), class(&error));
                let fix = match class {
                    Some("28" | "3D" | "42") => CHECK_LOGIN,
                    None if cause.contains("TLS") => CHECK_TLS,
                    None if cause.contains("password") || cause.contains("authentication") => CHECK_LOGIN,
                    _ => WAIT,
                };
                (cause, fix)
            }
            Self::Statement(error) if is_refusal(&error) => {
                return Code::Unavailable.because(format!("the store {database} failed: {}", cause(&error)));
            }
            Self::Statement(error) => (cause(&error), WAIT),
        };
        retryable(format!("the store {database} is not available: {cause}; {fix}"))
    }
}

/// Whether the statement would fail again: for its values, a constraint, its form or its size.
fn is_refusal(error: &tokio_postgres::Error) -> bool {
    match class(error) {
        Some(class) => matches!(class, "21" | "22" | "23" | "42" | "54"),
        None => !error.is_closed() && !error.source().is_some_and(|source| source.is::<std::io::Error>()),
    }
}

fn class(error: &tokio_postgres::Error) -> Option<&str> {
    error.code()?.code().get(..2)
}

/// Without the server's detail, which quotes rows.
fn cause(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(said), _) => format!("{:.300}", said.message().replace(char::is_control, " ")),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

//! libpq's parameters. Each is followed, or changes nothing for Habitat, or is refused by name.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

/// With the values that it may have. An empty list allows any.
type Known = (&'static str, &'static [&'static str]);

const ANY: &[&str] = &[];
const SWITCH: &[&str] = &["0", "1"];
const TLS_VERSIONS: &[&str] = &["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

/// The client library reads these.
const PASSED_ON: [&str; 7] = ["channel_binding", "dbname", "host", "options", "password", "port", "user"];

const FOLLOWED: &[Known] = &[
    ("application_name", ANY),
    ("connect_timeout", ANY),
    ("fallback_application_name", ANY),
    ("hostaddr", ANY),
    ("require_auth", ANY),
    ("requiressl", SWITCH),
    ("ssl", &["true"]),
    ("ssl_max_protocol_version", &["TLSv1.2", "TLSv1.3"]),
    ("ssl_min_protocol_version", TLS_VERSIONS),
    ("sslcert", ANY),
    ("sslcertmode", &["allow", "disable"]),
    ("sslcrl", ANY),
    ("sslkey", ANY),
    ("sslmode", &["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]),
    ("sslnegotiation", &["postgres", "direct"]),
    ("sslrootcert", ANY),
    ("sslsni", SWITCH),
];

const WITHOUT_EFFECT: &[Known] = &[
    // Habitat's text is always UTF-8.
    ("client_encoding", ANY),
    // Habitat has its own keepalives, and gives up on a silent server itself.
    ("keepalives", ANY),
    ("keepalives_count", ANY),
    ("keepalives_idle", ANY),
    ("keepalives_interval", ANY),
    ("tcp_user_timeout", ANY),
    // They choose among hosts. There is one, and it must take writes.
    ("load_balance_hosts", &["disable", "random"]),
    ("target_session_attrs", &["any", "read-write", "primary", "prefer-standby"]),
    // They allow or tune what Habitat never uses.
    ("gssdelegation", ANY),
    ("gssencmode", &["disable", "prefer"]),
    ("gsslib", ANY),
    ("krbsrvname", ANY),
    ("max_protocol_version", &["3.0", "3.2", "latest"]),
    ("min_protocol_version", &["3.0"]),
    ("replication", &["0", "false", "no", "off"]),
    ("sslcompression", ANY),
];

const USE_A_PASSWORD: &str = "log in with a password, given as env(\"KEY\"), or with sslcert and sslkey";

/// With what to do instead.
const REFUSED: &[(&str, &str)] = &[
    ("oauth_client_id", USE_A_PASSWORD),
    ("oauth_client_secret", USE_A_PASSWORD),
    ("oauth_issuer", USE_A_PASSWORD),
    ("oauth_scope", USE_A_PASSWORD),
    ("passfile", USE_A_PASSWORD),
    ("requirepeer", "keep the socket in a folder that only the server can write, and remove it"),
    ("scram_client_key", USE_A_PASSWORD),
    ("scram_server_key", USE_A_PASSWORD),
    ("service", "write that service's parameters into the URL"),
    ("sslcrldir", "join the lists in one file, and name that with sslcrl"),
    ("sslkeylogfile", "remove it"),
    ("sslpassword", "give sslkey a key that is not encrypted"),
];

#[derive(Default)]
pub struct Parameters<'a> {
    /// As they are written.
    pub passed_on: Vec<&'a str>,
    others: BTreeMap<&'static str, String>,
}

impl<'a> Parameters<'a> {
    /// As in libpq, the last value of a name counts, and an empty one is as good as none.
    pub fn read(query: &'a str) -> Result<Self, String> {
        let mut parameters = Self::default();
        for (index, parameter) in query.split('&').filter(|parameter| !parameter.is_empty()).enumerate() {
            // It is not quoted, since it may be the rest of a password.
            let unknown = || {
                format!(
                    "its parameter number {} is not one of libpq's; in a value, write & as %26",
                    index + 1
                )
            };
            let (name, value) = parameter.split_once('=').ok_or_else(unknown)?;
            if PASSED_ON.contains(&name) {
                parameters.passed_on.extend((!value.is_empty()).then_some(parameter));
            } else if let Some((name, fix)) = REFUSED.iter().find(|(known, _)| *known == name) {
                if !value.is_empty() {
                    return Err(format!("Habitat does not support {name}; {fix}"));
                }
            } else {
                let (name, allowed) = known(name).ok_or_else(unknown)?;
                let value = percent_decode_str(value).decode_utf8_lossy();
                if value.is_empty() {
                    parameters.others.remove(name);
                } else if allowed.is_empty() {
                    parameters.others.insert(name, value.into_owned());
                } else {
                    let value = allowed.iter().find(|one| one.eq_ignore_ascii_case(&value));
                    let problem = || format!("with Habitat, {name} can be {}", allowed.join(", "));
                    parameters.others.insert(name, (*value.ok_or_else(problem)?).to_owned());
                }
            }
        }
        Ok(parameters)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.others.get(name).map(String::as_str)
    }
}

pub fn is_parameter(name: &str) -> bool {
    PASSED_ON.contains(&name) || known(name).is_some() || REFUSED.iter().any(|(known, _)| *known == name)
}

fn known(name: &str) -> Option<&'static Known> {
    FOLLOWED.iter().chain(WITHOUT_EFFECT).find(|(known, _)| *known == name)
}

//! `config.yaml`.

mod addresses;
mod database;
mod listening;
mod network;
mod substitution;
#[cfg(test)]
mod tests;
mod tls;
mod variables;

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::Context;
use habitat_api::network::Proxies;
use habitat_api::yaml::{self, Node};
use habitat_protocol::boot::{Database, HttpSettings, Retention};
use habitat_protocol::checkpoints::CheckpointLimits;
use habitat_protocol::home::Home;
use habitat_protocol::listen::CertificateSource;

pub use self::database::{WRITTEN_PASSWORD, Warning};
pub use self::listening::exposures;
use self::substitution::VariableLookup;
pub use self::variables::environment;

const DEFAULT_PORT: u16 = 2658;
const DEFAULT_UNLOCK: Duration = Duration::from_mins(15);

pub struct Config {
    pub host: IpAddr,
    pub port: u16,
    proxy_port: Option<u16>,
    allows_unencrypted: bool,
    /// The TLS port, and the source of its certificate.
    tls: Option<(u16, CertificateSource)>,
    pub http: HttpSettings,
    pub require_full_jail: bool,
    /// Absent for SQLite.
    pub database: Option<Database>,
    pub warnings: Vec<Warning>,
    pub more_roots: String,
    pub proxies: Proxies,
    /// How long `vault unlock` lasts.
    pub unlock: Duration,
    pub keep_payloads: Retention,
    pub checkpoints: CheckpointLimits,
}

/// The defaults, if there is no file. `env("KEY")` reads this process's environment, and then the home's `.env`.
pub fn load(home: &Home) -> anyhow::Result<Config> {
    let path = home.config();
    let bytes = match std::fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let variables = variables::read(home)?;
    parse(&bytes, &|name| std::env::var(name).or_else(|error| variables.get(name).cloned().ok_or(error)))
        .map_err(anyhow::Error::msg)
}

fn parse(bytes: &[u8], environment: VariableLookup<'_>) -> Result<Config, String> {
    let file = yaml::parse("config.yaml", bytes)?;
    let [http, jail, database, network, vault, audit, checkpoints] =
        file.fields(["http", "jail", "database", "network", "vault", "audit", "checkpoints"])?;
    let [keep_days, max_mb] = section(audit, ["keep_days", "max_mb"])?;
    let [url, lease_seconds] = section(database, ["url", "lease_seconds"])?;
    let [host, port, proxy_port, allow_unencrypted, allowed_hosts, cors_origins, tls] = section(
        http,
        ["host", "port", "proxy_port", "allow_unencrypted", "allowed_hosts", "cors_origins", "tls"],
    )?;
    let [ca_file] = section(network, ["ca_file"])?;
    let [require] = section(jail, ["require"])?;

    let [unlock_minutes] = section(vault, ["unlock_minutes"])?;

    let values = Values(environment);
    let more_roots =
        ca_file.map(|node| network::read_roots(node, environment)).transpose()?.unwrap_or_default();
    let allowed_hosts = values.list(allowed_hosts, "HOST or HOST:PORT", addresses::allowed_host)?;
    if let Some(node) = proxy_port.filter(|_| allowed_hosts.is_empty()) {
        return Err(node.error("this port answers only to `allowed_hosts`; list the proxy's name there"));
    }
    let host = values.optional(host, "an IP address or localhost", addresses::listen_address)?;
    let port = values.port(port)?;
    let require_full_jail = values.optional(require, "`full` or `any`", |text| match text {
        "full" => Some(true),
        "any" => Some(false),
        _ => None,
    })?;
    let unlock = values.optional(unlock_minutes, "a number of minutes above 0, up to 1440", |text| {
        let minutes = text.parse().ok().filter(|minutes| *minutes > 0.0 && *minutes <= 1440.0);
        minutes.map(|minutes: f64| Duration::from_secs_f64(minutes * 60.0))
    })?;
    let (database, warnings) = url.map(|node| database::read(node, environment)).transpose()?.unzip();
    let lease = values.optional(lease_seconds, "a whole number of seconds from 1 to 3600", |text| {
        text.parse().ok().filter(|seconds| (1..=3600).contains(seconds)).map(Duration::from_secs)
    })?;
    Ok(Config {
        keep_payloads: Retention { span: values.days(keep_days)?, max_mb: values.mebibytes(max_mb)? },
        checkpoints: read_checkpoints(checkpoints, &values)?,
        database: database.map(|database| Database { lease: lease.unwrap_or(database.lease), ..database }),
        warnings: warnings.unwrap_or_default(),
        unlock: unlock.unwrap_or(DEFAULT_UNLOCK),
        host: host.unwrap_or(Ipv4Addr::LOCALHOST.into()),
        port: port.unwrap_or(DEFAULT_PORT),
        proxy_port: values.port(proxy_port)?,
        allows_unencrypted: values.switch(allow_unencrypted)?.unwrap_or(false),
        tls: tls::read(tls, &values, &more_roots)?,
        http: HttpSettings {
            allowed_hosts,
            cors_origins: values.list(
                cors_origins,
                "SCHEME://HOST or SCHEME://HOST:PORT",
                addresses::origin,
            )?,
        },
        require_full_jail: require_full_jail.unwrap_or(false),
        more_roots,
        proxies: network::proxies(environment),
    })
}

fn read_checkpoints(node: Option<&Node>, values: &Values<'_>) -> Result<CheckpointLimits, String> {
    let [keep_days, max_mb, max_file_mb] = section(node, ["keep_days", "max_mb", "max_file_mb"])?;
    let default = CheckpointLimits::default();
    Ok(CheckpointLimits {
        keep: values.days(keep_days)?.unwrap_or(default.keep),
        max_mb: values.mebibytes(max_mb)?.unwrap_or(default.max_mb),
        max_file_mb: values.mebibytes(max_file_mb)?.unwrap_or(default.max_file_mb),
    })
}

fn section<'a, const N: usize>(
    node: Option<&'a Node>,
    keys: [&str; N],
) -> Result<[Option<&'a Node>; N], String> {
    node.map_or(Ok([None; N]), |node| node.fields(keys))
}

type Convert<T> = fn(&str) -> Option<T>;

/// Reads values with `env()` filled in, trimmed and in lower case. No error quotes one.
struct Values<'a>(VariableLookup<'a>);

impl Values<'_> {
    fn read<T>(&self, node: &Node, form: &str, convert: Convert<T>) -> Result<T, String> {
        let text = substitution::expand(node.text(form)?, self.0).map_err(|problem| node.error(problem))?;
        convert(&text.trim().to_ascii_lowercase()).ok_or_else(|| node.expected(form))
    }

    fn optional<T>(&self, node: Option<&Node>, form: &str, convert: Convert<T>) -> Result<Option<T>, String> {
        node.map(|node| self.read(node, form, convert)).transpose()
    }

    fn port(&self, node: Option<&Node>) -> Result<Option<u16>, String> {
        self.optional(node, "a port from 0 to 65535", |text| text.parse().ok())
    }

    fn days(&self, node: Option<&Node>) -> Result<Option<Duration>, String> {
        self.optional(node, "a number of days above 0", |text| {
            let days = text.parse().ok().filter(|days: &f64| *days > 0.0)?;
            Duration::try_from_secs_f64(days * 86_400.0).ok()
        })
    }

    fn mebibytes(&self, node: Option<&Node>) -> Result<Option<u32>, String> {
        self.optional(node, "a whole number of MiB above 0", |text| {
            text.parse().ok().filter(|size| *size > 0)
        })
    }

    fn switch(&self, node: Option<&Node>) -> Result<Option<bool>, String> {
        self.optional(node, "true or false", yaml::boolean)
    }

    fn list(
        &self,
        node: Option<&Node>,
        shape: &str,
        convert: Convert<String>,
    ) -> Result<Vec<String>, String> {
        let items = node.map(|node| node.list(shape)).transpose()?.unwrap_or_default();
        let form = format!("{shape}, in ASCII, without a path or a wildcard");
        items.iter().map(|item| self.read(item, &form, convert)).collect()
    }
}

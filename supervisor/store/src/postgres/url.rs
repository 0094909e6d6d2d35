//! `database.url`. No error quotes it, since any part of a malformed one may be the password.

use std::net::IpAddr;

use habitat_api::secret::Secret;
use habitat_protocol::boot::{Database, DatabaseTls, ServerAddress};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, Host};

use super::parameters::{Parameters, is_parameter};

const FORM: &str = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, or postgres:///DATABASE?host=/FOLDER for a \
                    socket; in a password or a parameter, write @ as %40 and % as %25";
const DEFAULT_LEASE: std::time::Duration = std::time::Duration::from_secs(30);
const DEFAULT_PORT: u16 = 5432;
/// Requests wait while a login does.
const LONGEST_CONNECT_TIMEOUT: u32 = 60;

/// `account` is the user if the URL names none. `roots` gives what to trust, from the value of `sslrootcert`. `file`
/// gives the content of the file that another parameter names, from that parameter's name and value.
pub fn parse(
    url: &str,
    account: Option<String>,
    roots: impl FnOnce(Option<&str>) -> Result<String, String>,
    file: impl Fn(&str, &str) -> Result<Vec<u8>, String>,
) -> Result<Database, String> {
    let (login, rest) = url.split_at(url.find('@').map_or(0, |at| at + 1));
    let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
    // What follows an @ in a parameter would be taken for the host.
    let mut names =
        login.split(['?', '&']).skip(1).filter_map(|parameter| Some(parameter.split_once('=')?.0));
    if !is_url || rest.contains('@') || login.contains("password=") || names.any(is_parameter) {
        return Err(FORM.to_owned());
    }
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let parameters = Parameters::read(query)?;
    let config: Config =
        format!("{login}{place}?{}", parameters.passed_on.join("&")).parse().map_err(|_| FORM)?;
    let (address, host) = addresses(&config, parameters.get("hostaddr"))?;
    let requires_channel_binding = config.get_channel_binding() == ChannelBinding::Require;
    check_required_login(parameters.get("require_auth"), requires_channel_binding)?;
    let tls = if has_tls(&parameters, &address, requires_channel_binding)? {
        Some(tls(&parameters, host, roots(parameters.get("sslrootcert"))?, file)?)
    } else {
        None
    };
    let user =
        config.get_user().filter(|user| !user.is_empty()).map(str::to_owned).or(account).ok_or(FORM)?;
    let application_name = parameters.get("application_name").or(parameters.get("fallback_application_name"));
    let timeout = parameters.get("connect_timeout").map(|seconds| seconds.trim().parse::<i32>()).transpose();
    let timeout = timeout.map_err(|_| "connect_timeout must be a whole number of seconds")?;
    Ok(Database {
        address,
        name: config.get_dbname().unwrap_or(&user).to_owned(),
        user,
        password: config.get_password().map(Secret::new),
        options: config.get_options().map(str::to_owned),
        tls,
        requires_channel_binding,
        application_name: application_name.map(|name| name.replace(char::is_control, "?")),
        // For libpq, zero or less is no limit, and the least is two.
        connect_timeout: timeout.map(|seconds| match seconds {
            ..=0 => LONGEST_CONNECT_TIMEOUT,
            _ => seconds.unsigned_abs().clamp(2, LONGEST_CONNECT_TIMEOUT),
        }),
        lease: DEFAULT_LEASE,
    })
}

/// The client library does not say how it has logged in. With channel binding it can only be by SCRAM.
fn check_required_login(methods: Option<&str>, requires_channel_binding: bool) -> Result<(), &'static str> {
    let allows_scram = |methods: &str| {
        let names = |name| methods.split(',').any(|method| method == name);
        names("scram-sha-256")
            || methods.split(',').all(|one| one.starts_with('!')) && !names("!scram-sha-256")
    };
    if methods.is_some_and(|methods| !(requires_channel_binding && allows_scram(methods))) {
        return Err(
            "Habitat can enforce require_auth only for scram-sha-256, and with channel_binding=require",
        );
    }
    Ok(())
}

fn has_tls(
    parameters: &Parameters<'_>,
    address: &ServerAddress,
    requires_channel_binding: bool,
) -> Result<bool, &'static str> {
    let (has, is) =
        (|name| parameters.get(name).is_some(), |name, value| parameters.get(name) == Some(value));
    let is_socket = matches!(address, ServerAddress::Socket(_));
    let needs_tls = requires_channel_binding
        || ["ssl", "sslcert", "sslcrl", "sslkey", "sslrootcert"].into_iter().any(has)
        || is("requiressl", "1")
        || is("sslnegotiation", "direct");
    let has_tls = match parameters.get("sslmode") {
        Some("disable") if needs_tls => return Err("sslmode=disable contradicts its other parameters"),
        Some("disable") => false,
        None | Some("allow" | "prefer") => {
            needs_tls || !address.is_local() || has("ssl_min_protocol_version") && !is_socket
        }
        Some(_) => true,
    };
    if has_tls && is_socket {
        return Err("PostgreSQL has no TLS on a socket; remove the parameters that ask for it");
    }
    Ok(has_tls)
}

fn tls(
    parameters: &Parameters<'_>,
    host: String,
    roots: String,
    file: impl Fn(&str, &str) -> Result<Vec<u8>, String>,
) -> Result<DatabaseTls, String> {
    let is = |name, value| parameters.get(name) == Some(value);
    let read = |name| {
        let content = parameters.get(name).map(|path| file(name, path)).transpose();
        content.map_err(|problem| format!("{name}: {problem}"))
    };
    let identity = match is("sslcertmode", "disable") {
        true => None,
        false => match (read("sslcert")?, read("sslkey")?.map(Secret::new)) {
            (None, None) => None,
            (certificates, key) => {
                Some(certificates.zip(key).ok_or("give both sslcert and sslkey, or neither")?)
            }
        },
    };
    let tls = DatabaseTls {
        host,
        roots,
        revocations: read("sslcrl")?,
        identity,
        allows_1_2: !is("ssl_min_protocol_version", "TLSv1.3"),
        allows_1_3: !is("ssl_max_protocol_version", "TLSv1.2"),
        sends_server_name: !is("sslsni", "0"),
        is_direct: is("sslnegotiation", "direct"),
    };
    // So that a bad file is an error of the settings, and not of the running service.
    super::tls::client(&tls).map(|_| tls)
}

/// Where to connect, and the name for the certificate. They differ if there is a `hostaddr`.
fn addresses(config: &Config, hostaddr: Option<&str>) -> Result<(ServerAddress, String), &'static str> {
    let port = config.get_ports().last().copied().unwrap_or(DEFAULT_PORT);
    let hostaddr = hostaddr.map(|address| address.parse::<IpAddr>().map(|address| address.to_string()));
    let hostaddr = hostaddr.transpose().map_err(|_| "hostaddr must be one numeric address")?;
    let tcp = |name: &str, host: Option<String>| {
        (ServerAddress::Tcp { host: host.unwrap_or_else(|| name.to_owned()), port }, name.to_owned())
    };
    let is_plain =
        |host: &str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte));
    match (config.get_hosts(), hostaddr) {
        ([Host::Tcp(host)], hostaddr) if !host.is_empty() && is_plain(host) => {
            Ok(tcp(&host.to_ascii_lowercase(), hostaddr))
        }
        ([], Some(hostaddr)) => Ok(tcp(&hostaddr, None)),
        ([Host::Unix(folder)], None) => {
            Ok((ServerAddress::Socket(folder.join(format!(".s.PGSQL.{port}"))), String::new()))
        }
        ([_, _, ..], _) => Err("it names several hosts; name one"),
        _ => Err(FORM),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str) -> Result<Database, String> {
        parse(url, Some("me".into()), |file| Ok(file.unwrap_or("system").to_owned()), |_, _| Ok(Vec::new()))
    }

    #[test]
    fn only_this_machine_or_an_explicit_word_goes_without_tls() {
        for (rest, roots) in [
            ("db.test/h", Some("system")),
            ("10.0.0.1/h?sslmode=prefer", Some("system")),
            ("localhost.test/h?sslmode=allow", Some("system")),
            ("db.test/h?sslmode=disable", None),
            ("localhost/h", None),
            ("[::1]:5/h?sslmode=prefer", None),
            ("/h?host=/run/postgresql", None),
            ("127.0.0.1/h?sslmode=require", Some("system")),
            ("127.0.0.1/h?channel_binding=require", Some("system")),
            ("127.0.0.1/h?sslrootcert=/a%20b.pem", Some("/a b.pem")),
            ("localhost/h?hostaddr=10.0.0.1", Some("system")),
            ("db.test/h?hostaddr=127.0.0.1", None),
            ("localhost/h?ssl=true", Some("system")),
            ("localhost/h?requiressl=1", Some("system")),
            ("localhost/h?sslnegotiation=direct", Some("system")),
            ("localhost/h?ssl_min_protocol_version=TLSv1.2", Some("system")),
            ("localhost/h?sslmode=require&sslmode=&sslrootcert=", None),
        ] {
            let tls = read(&format!("postgres://{rest}")).unwrap().tls;
            assert_eq!(tls.as_ref().map(|tls| tls.roots.as_str()), roots, "{rest}");
        }
    }

    #[test]
    fn a_url_is_shown_without_its_password() {
        for (url, shown) in [
            ("postgresql://u:hunter2%40/?@DB.test:6/h", "postgres://u@db.test:6/h"),
            ("postgres://[::1]?password=hunter2%40/?", "postgres://me@[::1]:5432/me"),
            ("postgres://u:hunter2%40/?@/h?host=/run&port=6", "postgres://u@/h?host=/run/.s.PGSQL.6"),
        ] {
            let database = read(url).unwrap();
            assert_eq!(database.to_string(), shown);
            assert_eq!(database.password.unwrap().expose(), b"hunter2@/?");
        }
    }

    #[test]
    fn what_is_unclear_is_refused_without_being_quoted() {
        for url in [
            "host=a password=hunter2",
            "mysql://u:hunter2@a/h",
            "postgres://u:p@hunter2@a/h",
            "postgres://u:hunter2/h",
            "postgres://a/h?password=p@hunter2",
            "postgres://a/h?password=p&hunter2",
            "postgres://u:hunter2@/h",
            "postgres://a,b/h",
            "postgres://localhost/h?hostaddr=hunter2",
            "postgres://a/h?user=me@hunter2",
            "postgres://a/h?password=p&hunter2=x",
            "postgres://a/h?sslpassword=hunter2",
            "postgres://a/h?sslmode=disable&requiressl=1",
            "postgres://a/h?channel_binding=require&require_auth=!scram-sha-256",
            "postgres://a/h?ssl_min_protocol_version=TLSv1.3&ssl_max_protocol_version=TLSv1.2",
            "postgres://a/h?sslmode=hunter2",
            "postgres://a/h?sslmode=disable&sslrootcert=/a",
            "postgres:///h?host=/run&sslmode=require",
        ] {
            assert!(!read(url).err().expect(url).contains("hunter2"));
        }
    }
}

//! `database.url`. No error quotes it, since any part of a malformed one may be the password.

use habitat_protocol::boot::{Database, ServerAddress};
use habitat_protocol::secret::Secret;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, Host};

const FORM: &str = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, or postgres:///DATABASE?host=/FOLDER for a \
                    socket; in a password, write @ as %40 and % as %25";
const PASSED_ON: [&str; 7] = ["host", "port", "user", "password", "dbname", "options", "channel_binding"];
const DEFAULT_LEASE: std::time::Duration = std::time::Duration::from_secs(30);
const DEFAULT_PORT: u16 = 5432;

/// `account` is the user if the URL names none. `roots` gives what to trust, from the value of `sslrootcert`.
pub fn parse(
    url: &str,
    account: Option<String>,
    roots: impl FnOnce(Option<&str>) -> Result<String, String>,
) -> Result<Database, String> {
    let (login, rest) = url.split_at(url.find('@').map_or(0, |at| at + 1));
    let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
    if !is_url || rest.contains('@') || login.contains("password=") {
        return Err(FORM.to_owned());
    }
    // The library knows neither `sslrootcert` nor the modes that verify.
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (mut mode, mut root_file, mut passed_on) = (None, None, Vec::new());
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", value)) => root_file = Some(percent_decode_str(value).decode_utf8_lossy()),
            Some((key, _)) if PASSED_ON.contains(&key) => passed_on.push(parameter),
            _ => return Err(format!("its parameters can be sslmode, sslrootcert, {}", PASSED_ON.join(", "))),
        }
    }
    let config: Config = format!("{login}{place}?{}", passed_on.join("&")).parse().map_err(|_| FORM)?;
    let address = address(&config)?;
    let requires_channel_binding = config.get_channel_binding() == ChannelBinding::Require;
    let asks_for_tls = root_file.is_some() || requires_channel_binding;
    let has_tls = match mode {
        Some("disable") if asks_for_tls => {
            return Err("sslmode=disable contradicts its other parameters".into());
        }
        Some("disable") => false,
        None | Some("allow" | "prefer") => asks_for_tls || !address.is_local(),
        Some("require" | "verify-ca" | "verify-full") => true,
        Some(_) => return Err("expected sslmode=verify-full, or sslmode=disable for no TLS".to_owned()),
    };
    if has_tls && matches!(address, ServerAddress::Socket(_)) {
        return Err("PostgreSQL has no TLS on a socket; remove the parameters that ask for it".to_owned());
    }
    let user =
        config.get_user().filter(|user| !user.is_empty()).map(str::to_owned).or(account).ok_or(FORM)?;
    Ok(Database {
        address,
        name: config.get_dbname().unwrap_or(&user).to_owned(),
        user,
        password: config.get_password().map(Secret::new),
        options: config.get_options().map(str::to_owned),
        roots: has_tls.then(|| roots(root_file.as_deref())).transpose()?,
        requires_channel_binding,
        lease: DEFAULT_LEASE,
    })
}

fn address(config: &Config) -> Result<ServerAddress, &'static str> {
    let port = config.get_ports().last().copied().unwrap_or(DEFAULT_PORT);
    let is_plain =
        |host: &str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte));
    match config.get_hosts() {
        [Host::Tcp(host)] if !host.is_empty() && is_plain(host) => {
            Ok(ServerAddress::Tcp { host: host.to_ascii_lowercase(), port })
        }
        [Host::Unix(folder)] => Ok(ServerAddress::Socket(folder.join(format!(".s.PGSQL.{port}")))),
        [_, _, ..] => Err("it names several hosts; name one"),
        _ => Err(FORM),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str) -> Result<Database, String> {
        parse(url, Some("me".into()), |file| Ok(file.unwrap_or("system").to_owned()))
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
        ] {
            assert_eq!(read(&format!("postgres://{rest}")).unwrap().roots.as_deref(), roots, "{rest}");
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
            "postgres://localhost/h?hostaddr=10.0.0.1",
            "postgres://a/h?sslmode=hunter2",
            "postgres://a/h?sslmode=disable&sslrootcert=/a",
            "postgres:///h?host=/run&sslmode=require",
        ] {
            assert!(!read(url).err().expect(url).contains("hunter2"));
        }
    }
}

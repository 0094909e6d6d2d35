//! A `postgres://` URL, read as libpq reads it. No error quotes the text.

use percent_encoding::percent_decode_str;

use crate::network::Endpoint;
use crate::secret::Secret;

const PORT: u16 = 5432;
const FORM: &str = "expected a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE";
/// The broker cannot do what these ask, and to ignore one would be less safe than the owner means.
const UNSUPPORTED: [&str; 12] = [
    "dbname",
    "hostaddr",
    "passfile",
    "password",
    "port",
    "require_auth",
    "service",
    "sslcert",
    "sslcrl",
    "sslcrldir",
    "sslkey",
    "user",
];

pub struct DatabaseUrl {
    pub server: Endpoint,
    pub user: String,
    pub password: Secret,
    pub database: String,
    pub ssl_mode: SslMode,
    /// It names a file of authorities, so the system's do not count.
    pub has_own_roots: bool,
    pub needs_channel_binding: bool,
    /// The parts before the password and after the host, as the command is to get them.
    start: String,
    end: String,
    /// The host and any port, as they were written.
    authority: String,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum SslMode {
    Disable,
    #[strum(serialize = "prefer", serialize = "allow")]
    Prefer,
    #[strum(serialize = "require", serialize = "no-verify")]
    Require,
    VerifyCa,
    VerifyFull,
}

impl DatabaseUrl {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(FORM)?;
        // SQLAlchemy names its driver, as in `postgresql+psycopg`.
        let kind = scheme.split('+').next().unwrap_or_default().to_ascii_lowercase();
        if !["postgres", "postgresql", "postgis"].contains(&kind.as_str()) || rest.contains(char::is_control)
        {
            return Err(FORM.to_owned());
        }
        // People do not always escape the `@`, `/` or `?` in a password.
        let before_query = rest.split('?').next().unwrap_or_default();
        let (login, place) = rest.split_at(before_query.rfind('@').or(rest.rfind('@')).ok_or(FORM)?);
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (place, query) = place[1..].split_once('?').unwrap_or((&place[1..], ""));
        let (authority, path) = place.split_at(place.find('/').unwrap_or(place.len()));
        if authority.is_empty()
            || authority.contains('%')
            || query.split('&').any(|it| it.starts_with("host="))
        {
            return Err(
                "the URL must name its server after the `@`; for a Unix socket, use localhost".to_owned()
            );
        }
        let server = Endpoint::parse(authority, PORT).ok().filter(|server| !server.is_wildcard());
        let (name, database) = (decoded(user)?, decoded(path.get(1..).unwrap_or_default())?);
        if name.is_empty() {
            return Err(FORM.to_owned());
        }
        let mut url = Self {
            server: server.ok_or("the URL must name one server, as HOST or HOST:PORT")?,
            database: if database.is_empty() { name.clone() } else { database },
            user: name,
            password: Secret::new(decoded(password)?),
            ssl_mode: SslMode::Prefer,
            has_own_roots: false,
            needs_channel_binding: false,
            start: format!("{scheme}://{user}:"),
            end: path.to_owned(),
            authority: authority.to_owned(),
        };
        url.read_query(query).map(|()| url)
    }

    /// Takes the parameters about TLS, which are for the broker's connection. The others stay for the command.
    fn read_query(&mut self, query: &str) -> Result<(), String> {
        let (mut kept, mut least) = (Vec::new(), SslMode::Disable);
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let mode = || value.parse().map_err(|_| "its sslmode is not one that PostgreSQL has");
            match (decoded(name)?.as_str(), value) {
                ("sslmode", _) => {
                    self.ssl_mode = mode()?;
                    kept.push("sslmode=disable");
                }
                // As JDBC, node-postgres and asyncpg spell it.
                ("ssl", "true" | "1") => self.ssl_mode = SslMode::VerifyFull,
                ("ssl", "false" | "0") => self.ssl_mode = SslMode::Disable,
                ("ssl", _) => self.ssl_mode = mode()?,
                ("sslrootcert", "system") => least = SslMode::VerifyFull,
                ("sslrootcert", file) => self.has_own_roots = !file.is_empty(),
                ("channel_binding", choice) => self.needs_channel_binding = choice == "require",
                ("sslnegotiation" | "sslsni", _) => {}
                ("gssencmode", "require") => return Err(unsupported("gssencmode=require")),
                (name, _) => match UNSUPPORTED.iter().find(|known| **known == name) {
                    Some(known) => return Err(unsupported(known)),
                    None if crate::classify::names_a_secret(name) => {
                        return Err(unsupported("second secret"));
                    }
                    None => kept.push(parameter),
                },
            }
        }
        if self.has_own_roots && self.ssl_mode == SslMode::Require {
            least = SslMode::VerifyCa;
        }
        if self.ssl_mode < least {
            self.ssl_mode = least;
        }
        if !kept.is_empty() {
            self.end += &format!("?{}", kept.join("&"));
        }
        Ok(())
    }

    /// The URL for a command, which reaches the broker on the jail's loopback and so needs no TLS.
    pub fn for_command(&self, placeholder: &str, elsewhere: Option<&Endpoint>) -> String {
        let authority = elsewhere.map_or(self.authority.clone(), |server| server.authority(0));
        format!("{}{placeholder}@{authority}{}", self.start, self.end)
    }
}

fn decoded(text: &str) -> Result<String, String> {
    let text = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0'));
    Ok(text.ok_or("the URL has a `%` that stands for no text; write a percent sign as %25")?.into_owned())
}

fn unsupported(parameter: &str) -> String {
    format!("the broker cannot follow the URL's {parameter} parameter; leave it out, or add --inject")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let url = DatabaseUrl::parse(text).unwrap();
        let password = String::from_utf8_lossy(url.password.expose());
        let shown = url.for_command("PH", None);
        format!("{} {password} {} {} {:?} {shown}", url.user, url.server, url.database, url.ssl_mode)
    }

    #[test]
    fn a_url_is_read_as_people_write_it() {
        for (text, expected) in [
            ("postgres://a:b@Db.test/c", "a b db.test:5432 c Prefer postgres://a:PH@Db.test/c"),
            (" postgresql+psycopg://a:b@[::1]:6\n", "a b [::1]:6 a Prefer postgresql+psycopg://a:PH@[::1]:6"),
            ("postgres://a%40x:p%2F:@/#@h/c%20d", "a@x p/:@/# h:5432 c d Prefer postgres://a%40x:PH@h/c%20d"),
            ("postgres://a:p?w@h/c", "a p?w h:5432 c Prefer postgres://a:PH@h/c"),
            ("postgres://a:b@h/c?ssl=true&x=y@z", "a b h:5432 c VerifyFull postgres://a:PH@h/c?x=y@z"),
            (
                "postgres://a:b@h/c?sslmode=require&channel_binding=require&schema=s",
                "a b h:5432 c Require postgres://a:PH@h/c?sslmode=disable&schema=s",
            ),
            (
                "postgres://a:b@h/c?sslmode=require&sslrootcert=/ca",
                "a b h:5432 c VerifyCa postgres://a:PH@h/c?sslmode=disable",
            ),
            ("postgres://a:b@h/c?sslrootcert=system", "a b h:5432 c VerifyFull postgres://a:PH@h/c"),
        ] {
            assert_eq!(read(text), expected);
        }
    }

    #[test]
    fn what_the_broker_cannot_follow_is_refused_without_quoting_it() {
        for end in [
            "/c?host=/run",
            "h,g/c",
            "*.a.test/c",
            "h/c?sslmode=hunter2",
            "h/c?sslkey=k",
            "h/c?sslpassword=hunter2",
        ] {
            let problem = DatabaseUrl::parse(&format!("postgres://a:hunter2@{end}")).err().unwrap();
            assert!(!problem.contains("hunter2"), "{problem}");
        }
        for text in ["mysql://a:b@h/c", "postgres://h/c", "postgres://:b@h/c", "postgres://a%00:b@h/c"] {
            assert!(DatabaseUrl::parse(text).is_err(), "{text}");
        }
    }
}

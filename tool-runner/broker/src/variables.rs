//! The variables in which clients look for a brokered item, besides the one that the call has named.

use habitat_api::Delivery;
use habitat_api::secret::Secret;

use crate::credentials::Credentials;
use crate::postgres::Database;

pub type Variables = Vec<(String, Secret)>;

/// Adds them where nothing else has the name.
pub fn add_usual(variables: &mut Variables, credentials: &Credentials, databases: &[Database]) {
    let value_of =
        |name: &str| variables.iter().find(|(own, _)| own == name).map(|(_, value)| value.expose());
    let mut usual = Vec::<(&str, String)>::new();

    let is_main =
        |database: &&Database| value_of("DATABASE_URL") == Some(database.url_for_command().as_bytes());
    if let Some(database) = databases.iter().find(is_main).or(databases.first()) {
        let (url, server) = (&database.url, database.alias.as_ref().unwrap_or(&database.url.server));
        usual.extend([
            ("PGHOST", server.host.clone()),
            ("PGPORT", server.port.to_string()),
            ("PGUSER", url.user.clone()),
            ("PGDATABASE", url.database.clone()),
            ("PGPASSWORD", database.placeholder.clone()),
        ]);
    }
    let with_a_name =
        databases.iter().filter_map(|it| Some((it.usual_variable.as_deref()?, it.url_for_command())));
    usual.extend(with_a_name);

    // The three must be of one key.
    let mut keys = credentials.own().iter().filter(|credential| credential.rules.delivery == Delivery::Aws);
    let secret_key = value_of("AWS_SECRET_ACCESS_KEY");
    if let Some(key) = keys.find(|key| secret_key.is_none_or(|named| named == key.placeholder.as_bytes())) {
        usual.push(("AWS_SECRET_ACCESS_KEY", key.placeholder.clone()));
        usual.extend(key.rules.username.clone().map(|id| ("AWS_ACCESS_KEY_ID", id)));
        usual.extend(
            key.session_token.as_ref().map(|(placeholder, _)| ("AWS_SESSION_TOKEN", placeholder.clone())),
        );
    }

    for token in credentials.own().iter().filter(|credential| credential.rules.delivery == Delivery::Brokered)
    {
        usual.extend(token.rules.usual_variable.as_deref().map(|name| (name, token.placeholder.clone())));
        // For any server but github.com, gh reads its token from `GH_ENTERPRISE_TOKEN`.
        let is_for_github =
            token.rules.hosts.iter().any(|host| format!(".{}", host.host).ends_with(".github.com"));
        if !is_for_github && value_of("GH_TOKEN") == Some(token.placeholder.as_bytes()) {
            usual.push(("GH_ENTERPRISE_TOKEN", token.placeholder.clone()));
        }
    }
    for (name, value) in usual {
        if variables.iter().all(|(taken, _)| taken != name) {
            variables.push((name.to_owned(), Secret::new(value)));
        }
    }
}

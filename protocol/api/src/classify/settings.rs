//! Which variables clearly hold a plain setting.

use super::embedded::embedded_secrets;
use super::names::{is_secret_word, names_a_secret, words};
use super::shape::{has_random_part, is_address};

/// A name that ends in one of these holds a setting.
const SETTING_WORDS: &[&str] = &[
    "adapter",
    "addr",
    "address",
    "algorithm",
    "backend",
    "branch",
    "bucket",
    "channel",
    "charset",
    "cluster",
    "collation",
    "concurrency",
    "connection",
    "country",
    "count",
    "cron",
    "currency",
    "database",
    "days",
    "db",
    "debug",
    "dialect",
    "dir",
    "directory",
    "disk",
    "domain",
    "domains",
    "driver",
    "dsn",
    "email",
    "enabled",
    "encoding",
    "encryption",
    "endpoint",
    "engine",
    "env",
    "environment",
    "expiry",
    "file",
    "folder",
    "format",
    "from",
    "host",
    "hostname",
    "hosts",
    "id",
    "image",
    "in",
    "interval",
    "lang",
    "language",
    "length",
    "level",
    "lifetime",
    "limit",
    "locale",
    "log",
    "mailer",
    "max",
    "min",
    "minutes",
    "mode",
    "model",
    "module",
    "ms",
    "name",
    "namespace",
    "options",
    "origin",
    "origins",
    "path",
    "port",
    "prefix",
    "profile",
    "project",
    "protocol",
    "provider",
    "queue",
    "region",
    "retries",
    "root",
    "rounds",
    "schedule",
    "schema",
    "scheme",
    "seconds",
    "server",
    "size",
    "stage",
    "store",
    "table",
    "tag",
    "theme",
    "timeout",
    "timezone",
    "title",
    "topic",
    "ttl",
    "type",
    "tz",
    "uri",
    "url",
    "user",
    "username",
    "version",
    "workers",
    "zone",
];

/// libpq's variables have no separator after this prefix, as in `PGHOST`.
const JOINED_PREFIX: &str = "pg";

/// Values that count as settings, unless the name suggests a secret.
const SETTING_VALUES: &[&str] = &[
    "0",
    "1",
    "auto",
    "debug",
    "default",
    "dev",
    "development",
    "disabled",
    "enabled",
    "error",
    "false",
    "info",
    "local",
    "localhost",
    "no",
    "none",
    "null",
    "off",
    "on",
    "prod",
    "production",
    "staging",
    "true",
    "warn",
    "yes",
];

/// Whether a variable clearly holds a setting. In doubt it holds a secret.
pub fn is_plain_setting(name: &str, value: &[u8]) -> bool {
    let (words, Ok(text)) = (words(name), str::from_utf8(value)) else { return false };
    if names_a_secret(name) || text.contains('\n') || !embedded_secrets(value).is_empty() {
        return false;
    }
    let is_named_so = words.last().is_some_and(|last| {
        [last, last.trim_start_matches(JOINED_PREFIX)].iter().any(|word| SETTING_WORDS.contains(word))
    });
    let is_number = text.len() <= 10 && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_url_or_path = is_address(text) && (text.contains("://") || text.starts_with(['/', '.', '~']));
    let is_evident = SETTING_VALUES.contains(&&*text.to_lowercase())
        || is_url_or_path && !words.iter().any(|word| is_secret_word(word));
    is_named_so && is_number || (is_named_so || is_evident) && !has_random_part(text)
}

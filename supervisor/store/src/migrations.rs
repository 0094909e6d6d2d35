//! The schema, one step for each stored format version. A released step never changes.
//!
//! `{id}` is an integer primary key and `{bytes}` a binary column, as each kind of store spells them. Times are
//! milliseconds since 1970.

use anyhow::ensure;

const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
];
pub const FORMAT: i64 = MIGRATIONS.len() as i64;

pub const PREPARE: &str = "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)";
pub const APPLIED: &str = "SELECT COALESCE(MAX(version), 0) FROM migrations";

/// What to replace in a step, and with what.
pub type Dialect = &'static [(&'static str, &'static str)];

pub const SQLITE: Dialect = &[("{id}", "INTEGER PRIMARY KEY"), ("{bytes}", "BLOB")];
/// Text sorts by its bytes, as in SQLite, whatever the database's locale.
pub const POSTGRES: Dialect =
    &[("{id}", "BIGINT PRIMARY KEY"), ("{bytes}", "BYTEA"), (" TEXT", " TEXT COLLATE \"C\"")];

/// The steps after format `applied`, each of which also notes that it was taken.
pub fn steps(applied: i64, dialect: Dialect) -> anyhow::Result<impl Iterator<Item = String>> {
    check(applied)?;
    Ok((1..).zip(MIGRATIONS).skip(applied as usize).map(move |(version, step)| {
        let step = dialect.iter().fold((*step).to_owned(), |step, (from, to)| step.replace(from, to));
        format!("{step}\nINSERT INTO migrations (version) VALUES ({version});")
    }))
}

/// Makes an empty store of this format.
pub fn up_to(format: i64, dialect: Dialect) -> anyhow::Result<String> {
    check(format)?;
    Ok(format!("{PREPARE};") + &String::from_iter(steps(0, dialect)?.take(format as usize)))
}

pub fn check(format: i64) -> anyhow::Result<()> {
    ensure!(
        (0..=FORMAT).contains(&format),
        "it has format {format}, and this release knows only up to {FORMAT}; use the newer anima that wrote it"
    );
    Ok(())
}

//! Habitat's own export, which imports back whole.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use habitat_api::item::{Fields, Item};
use habitat_api::secret::Secret;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::json::{self, HABITAT_FORMAT, Head};
use crate::{Format, Import};

pub const SOURCE: &str = "Habitat JSON";
const VERSION: u64 = 1;
/// They mean something only in the vault that the item came from.
const LOCAL_MEMBERS: [&str; 3] = ["id", "version", "made_by"];

/// Writes one item a line. Until `finish`, the output is not valid JSON, so a broken-off export does not import.
pub struct Exporter<W: Write> {
    to: W,
    separator: &'static str,
}

impl<W: Write> Exporter<W> {
    pub fn new(mut to: W) -> io::Result<Self> {
        write!(to, r#"{{"format":"{HABITAT_FORMAT}","version":{VERSION},"items":["#)?;
        Ok(Self { to, separator: "\n" })
    }

    pub fn add(&mut self, item: &Item, fields: &Fields) -> io::Result<()> {
        let mut record = serde_json::to_value(item)?;
        if let Value::Object(members) = &mut record {
            members.retain(|name, _| !LOCAL_MEMBERS.contains(&name.as_str()));
        }
        let values = fields.iter().map(|(name, value)| match str::from_utf8(value.expose()) {
            Ok(text) => Ok((name.as_str(), text)),
            Err(_) => Err(io::Error::other(format!("the field {name:?} of {:?} is not text", item.title))),
        });
        record["fields"] = values.collect::<io::Result<_>>()?;
        self.to.write_all(format!("{}{record}", self.separator).as_bytes())?;
        self.separator = ",\n";
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.to.write_all(b"\n]}\n")?;
        self.to.flush()
    }
}

#[derive(Deserialize)]
struct Export {
    items: Vec<Record>,
}

#[derive(Deserialize)]
struct Record {
    fields: BTreeMap<String, String>,
    #[serde(flatten)]
    item: Item,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

pub fn read(text: &str) -> Result<Import> {
    let head = Head::of(text)?;
    ensure!(head.format()? == Format::Habitat, "this is not Habitat's export; leave out --format");
    match head.version.as_ref().and_then(Value::as_u64) {
        Some(VERSION) => {}
        Some(newer) if newer > VERSION => {
            bail!(
                "a newer Habitat wrote it in version {newer} of the format, and this one reads {VERSION}; upgrade"
            )
        }
        _ => bail!("it does not say which version of the format it has; export it again"),
    }
    let mut import = Import::new(SOURCE);
    for (record, number) in json::parse::<Export>(text, "Habitat's export")?.items.into_iter().zip(1..) {
        ensure!(
            record.unknown.is_empty(),
            "item {number} has a member that this version of Habitat does not know; values belong in `fields`"
        );
        let item = Item { id: 0, version: 0, made_by: None, ..record.item };
        let fields = record.fields.into_iter().map(|(name, value)| (name, Secret::new(value))).collect();
        import.admit(format!("item {number}"), item, fields);
    }
    Ok(import)
}

//! The copy that `anima mcp import` keeps of the entries that it removes from a client's file, and taking an import back.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use habitat_api::{Json, PatchSection, Reference, RemoveItem, Section, ShowItem};
use habitat_protocol::home::{Home, make_private_folder};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::environment::Environment;
use crate::mcp_install::{self, Client};
use crate::print;
use crate::session::Session;

#[derive(Serialize, Deserialize)]
pub struct Imported {
    #[serde(rename = "mcpServers")]
    pub servers: Map<String, Value>,
    pub from: PathBuf,
    /// Their names in `mcp_servers`.
    pub hosted: Vec<String>,
    pub items: Vec<i64>,
}

impl Imported {
    /// Saves the entries to a new file. They hold keys, so the file has mode 600 and is in Habitat's home, which no
    /// jail can read.
    pub fn save(&self, home: &Home) -> io::Result<PathBuf> {
        make_private_folder(&folder(home))?;
        let mut file = tempfile::Builder::new().prefix("mcp-").suffix(".json").tempfile_in(folder(home))?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        file.as_file().sync_all()?;
        File::open(folder(home))?.sync_all()?;
        File::open(home.path())?.sync_all()?;
        Ok(file.keep()?.1)
    }
}

fn folder(home: &Home) -> PathBuf {
    home.path().join("imported")
}

/// Gives the client its servers back, and only then stops hosting them. It switches to the owner's account.
pub async fn take_back(here: &Environment, client: Client) -> anyhow::Result<()> {
    let mut imports = Vec::new();
    for path in fs::read_dir(folder(&here.home)).into_iter().flatten().flatten().map(|entry| entry.path()) {
        match serde_json::from_slice::<Imported>(&fs::read(&path)?) {
            Ok(imported) => imports.extend(client.reads(&imported.from).then_some((path, imported))),
            Err(_) => print::notice(format_args!(
                "{} does not say whose servers it has; put them back yourself",
                path.display()
            )),
        }
    }
    let session = if imports.is_empty() { None } else { Some(Session::open(here, here.context()).await?) };
    here.become_the_owner()?;
    let Some(session) = session else { return Ok(()) };
    for (path, Imported { servers, from, hosted, items }) in imports {
        mcp_install::restore_servers(&from, &servers)?;
        print::line(print::one_line(&format!("{} has {} again", from.display(), hosted.join(", "))))?;
        let patch = Json(hosted.into_iter().map(|name| (name, Value::Null)).collect());
        session.ask(PatchSection { section: Section::McpServers, patch }).await?;
        for id in items.iter().map(|id| Reference(id.to_string())) {
            match session.ask(ShowItem { item: id.clone() }).await {
                Ok(item) if item.version == 1 => drop(session.ask(RemoveItem { id }).await?),
                Ok(_) => {
                    print::notice(format_args!("the vault item {} has been changed since, so it stays", id.0))
                }
                Err(_) => {}
            }
        }
        if fs::remove_file(&path).is_err() {
            print::notice(format_args!("delete {}, which still has their keys", path.display()));
        }
    }
    Ok(())
}

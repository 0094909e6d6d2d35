//! `anima mcp import`. Each server is imported whole or not at all, and the client's file is changed last.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use habitat_api::item::{Fields, ItemChanges};
use habitat_api::tools::{NAME_BYTES, is_name_letter};
use habitat_api::{AddItem, Delivery, Json, ListServers, PatchSection, Reference, RemoveItem, Section};
use habitat_protocol::vault::SecretChannel;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::convert::{Converted, Key, convert, slot};
use super::copy::Imported;
use crate::environment::Environment;
use crate::session::Session;
use crate::{mcp_install, print};

const FILE_BYTES: u64 = 64 << 20;
const TAG: &str = "mcp";

#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON file with `mcpServers`, such as .mcp.json, ~/.claude.json or ~/.cursor/mcp.json
    file: PathBuf,
    /// Say what would be taken over, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave the file as it is, with its keys
    #[arg(long)]
    keep: bool,
    /// The workspace to name in Habitat's entry, for a client that starts servers outside any project
    #[arg(long, value_name = "DIR", conflicts_with = "keep")]
    workspace: Option<PathBuf>,
}

#[derive(Serialize)]
struct Outcome {
    /// As the file has it.
    server: String,
    /// In `mcp_servers`.
    name: String,
    keys: Vec<Moved>,
    /// Why it is not taken over.
    left: Option<String>,
}

#[derive(Serialize)]
struct Moved {
    /// Absent in a dry run.
    id: Option<i64>,
    title: String,
    delivery: Delivery,
}

pub async fn run(here: &Environment, arguments: Arguments, json: bool) -> anyhow::Result<()> {
    let Arguments { file, dry_run, keep, workspace } = arguments;
    let (file, workspace) = (std::path::absolute(file)?, workspace.map(std::path::absolute).transpose()?);
    let servers = read(&file).with_context(|| format!("nothing was imported from {}", file.display()))?;
    let session = Session::open(here, here.context()).await?;
    let mut taken = Vec::from_iter(session.ask(ListServers {}).await?.items.into_iter().map(|one| one.name));
    let (mut outcomes, mut hosted) = (Vec::new(), Map::new());
    for (server, settings) in servers.into_iter().filter(|(name, settings)| !is_habitat(name, settings)) {
        let name = String::from_iter(
            server.chars().map(|c| if is_name_letter(c) { c } else { '-' }).take(NAME_BYTES),
        );
        let attempt = async {
            ensure!(!taken.contains(&name), "Habitat already hosts a server of this name");
            take_over(&session, &name, convert(&settings)?, dry_run).await
        };
        let (keys, left) = match attempt.await {
            Ok(keys) => (keys, None),
            Err(error) => (Vec::new(), Some(format!("{error:#}"))),
        };
        taken.extend(left.is_none().then(|| name.clone()));
        hosted.extend(left.is_none().then(|| (server.clone(), settings)));
        outcomes.push(Outcome { server, name, keys, left });
    }
    if json { print::json(&outcomes) } else { report(&outcomes, dry_run) }?;
    if hosted.is_empty() {
        ensure!(outcomes.is_empty(), "no server was taken over");
        print::notice("the file has no other server than Habitat");
    } else if !dry_run {
        if keep {
            print::notice(format_args!("{} still has these servers, and their keys", file.display()));
        } else {
            let unchanged =
                "the servers are hosted, but the file still has them and their keys; remove them there";
            let taken_over = || outcomes.iter().filter(|outcome| outcome.left.is_none());
            let imported = Imported {
                servers: hosted.clone(),
                from: file.clone(),
                hosted: taken_over().map(|outcome| outcome.name.clone()).collect(),
                items: taken_over().flat_map(|outcome| &outcome.keys).filter_map(|key| key.id).collect(),
            };
            let copy = imported.save(&here.home).context("cannot keep a copy of them").context(unchanged)?;
            print::notice(format_args!(
                "a copy of their entries, with their keys, is in {}; delete it once they work, unless you may want `anima mcp uninstall` to put them back",
                copy.display()
            ));
            mcp_install::replace_servers(&file, &hosted, workspace.as_deref(), here).context(unchanged)?;
            print::notice(format_args!(
                "{} now has Habitat in their place; restart its client",
                file.display()
            ));
        }
        print::notice(
            "a jail has no network until you allow it; `anima mcp check NAME` says what a server lacks",
        );
    }
    Ok(())
}

fn read(file: &Path) -> anyhow::Result<Map<String, Value>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= FILE_BYTES, "it is over the limit of 64 MiB");
    let mut settings = habitat_api::json::parse(&bytes).context("it is not JSON")?;
    let projects = settings["projects"].as_object().into_iter().flatten();
    for (project, _) in
        projects.filter(|(_, own)| own["mcpServers"].as_object().is_some_and(|all| !all.is_empty()))
    {
        print::notice(format_args!("the servers that only {project} has are left as they are"));
    }
    match settings.get_mut("mcpServers").map(Value::take) {
        Some(Value::Object(servers)) => Ok(servers),
        _ => anyhow::bail!("it has no object named `mcpServers`"),
    }
}

fn is_habitat(name: &str, settings: &Value) -> bool {
    let is_anima = settings["command"].as_str().is_some_and(|command| Path::new(command).ends_with("anima"));
    name == mcp_install::SERVER || is_anima && settings["args"][0] == "mcp"
}

async fn take_over(
    session: &Session,
    name: &str,
    Converted { settings, keys }: Converted,
    dry_run: bool,
) -> anyhow::Result<Vec<Moved>> {
    let mut moved = Vec::from_iter(keys.iter().map(|key| Moved {
        id: None,
        title: format!("mcp {name} {}", key.label),
        delivery: if key.hosts.is_empty() { Delivery::Injected } else { Delivery::Brokered },
    }));
    if dry_run {
        return Ok(moved);
    }
    let store = async {
        let mut settings = settings.to_string();
        for (index, (key, moved)) in keys.into_iter().zip(&mut moved).enumerate() {
            let id = *moved.id.insert(add(session, &moved.title, key).await?);
            settings = settings.replace(&slot(index), &format!(r#"vault(\"{id}\", \"password\")"#));
        }
        let patch = Json(json!({ name: settings.parse::<Value>()? }));
        session.ask(PatchSection { section: Section::McpServers, patch }).await
    };
    match store.await {
        Ok(stored) => {
            let own =
                stored.warnings.iter().filter(|warning| warning.starts_with(&format!("mcp_servers.{name}.")));
            own.for_each(|warning| print::notice(format_args!("warning: {warning}")));
            Ok(moved)
        }
        Err(error) => {
            for id in moved.iter().filter_map(|moved| moved.id) {
                session.ask(RemoveItem { id: Reference(id.to_string()) }).await?;
            }
            Err(error)
        }
    }
}

async fn add(session: &Session, title: &str, Key { value, hosts, header, .. }: Key) -> anyhow::Result<i64> {
    let (title, tags) = (Some(title.to_owned()), Some(vec![TAG.to_owned()]));
    let details = ItemChanges { title, tags, hosts: Some(hosts), header, ..ItemChanges::default() };
    let secret_channel = SecretChannel::of_items(&[Fields::from([("password".to_owned(), value)])])?;
    Ok(session
        .ask_with(AddItem { details, sealed: None, idempotency_key: None }, &[secret_channel.as_fd()])
        .await?
        .id)
}

fn report(outcomes: &[Outcome], dry_run: bool) -> anyhow::Result<()> {
    for Outcome { server, name, keys, left } in outcomes {
        print::line(print::one_line(&match left {
            Some(reason) => format!("left {server}: {reason}"),
            None => format!("{} {name}", if dry_run { "would host" } else { "hosted" }),
        }))?;
        for Moved { id, title, delivery } in keys {
            let (id, delivery) = (id.map(|id| format!(" {id}")).unwrap_or_default(), <&str>::from(delivery));
            print::line(print::one_line(&format!("  vault item{id}: {title} ({delivery})")))?;
        }
    }
    Ok(())
}

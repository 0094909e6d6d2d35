//! `anima mcp install` and `uninstall`: add Habitat to an agent program's settings, and take it out.

mod claude;
mod codex;
mod cursor;
mod json;
mod settings_file;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use self::settings_file::Edit;
use crate::environment::Environment;

/// The server's name in every client.
pub const SERVER: &str = "habitat";
const HOME_VARIABLE: &str = "FREEANIMA_HOME";

#[derive(clap::Args)]
pub struct Arguments {
    /// The agent program to set up
    client: Client,
    /// Also switch off its own shell and its reads of Habitat's home
    #[arg(long)]
    enforce: bool,
    /// The profile that its calls get, instead of the workspace's
    #[arg(long)]
    profile: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Client {
    Claude,
    Codex,
    Cursor,
}

/// The settings that are written for every client.
struct Setup<'a> {
    owner_home: &'a Path,
    home: &'a Path,
    command: &'a str,
    args: Vec<&'a str>,
    /// Habitat's home, unless it is the default one.
    home_variable: Option<&'a str>,
    enforce: bool,
}

impl<'a> Setup<'a> {
    fn new(program: &'a Path, args: Vec<&'a str>, here: &'a Environment) -> anyhow::Result<Self> {
        let (owner_home, home) = (here.owner_home.as_path(), here.home.path());
        let is_default_home = owner_home.join(".anima").canonicalize().is_ok_and(|default| default == home);
        let home_variable = if is_default_home { None } else { Some(text_of(home)?) };
        Ok(Self { owner_home, home, command: text_of(program)?, args, home_variable, enforce: false })
    }
}

/// The edits for one client, and the notes to show the owner.
struct Plan {
    title: &'static str,
    edits: Vec<Edit>,
    unattended: &'static str,
    /// What `--enforce` does for this client, and what it cannot.
    switched_off: &'static str,
    left_on: &'static str,
}

pub fn run(arguments: &Arguments, here: &Environment) -> anyhow::Result<()> {
    let is_system = here.system_owner.is_some();
    ensure!(
        !is_system || arguments.profile.is_none(),
        "with the system service a token decides the profile; give it to `anima token create`"
    );
    let program = own_path()?;
    let mut args = vec!["mcp"];
    args.extend(arguments.profile.iter().flat_map(|profile| ["--profile", profile]));
    let setup = Setup { enforce: arguments.enforce, ..Setup::new(&program, args, here)? };
    // Every file is read and understood before any is written.
    let plan = match arguments.client {
        Client::Claude => claude::plan(&setup),
        Client::Codex => codex::plan(&setup),
        Client::Cursor => cursor::plan(&setup),
    }?;
    let mut out = std::io::stdout().lock();
    for edit in &plan.edits {
        let verb = if edit.apply()? { "Updated" } else { "Already up to date:" };
        writeln!(out, "{verb} {}", edit.path().display())?;
    }
    Ok(explain(&mut out, &setup, &plan, is_system)?)
}

pub fn uninstall(client: Client, here: &Environment) -> anyhow::Result<()> {
    let program = own_path()?;
    let setup = Setup::new(&program, Vec::new(), here)?;
    let (edits, left_off) = match client {
        Client::Claude => (claude::undo(&setup)?, Vec::new()),
        Client::Codex => codex::undo(&setup).map(|(edit, left_off)| (vec![edit], left_off))?,
        Client::Cursor => (cursor::undo(&setup)?, Vec::new()),
    };
    let mut out = std::io::stdout().lock();
    for edit in &edits {
        let verb = if edit.apply()? { "Updated" } else { "Nothing to take back in" };
        writeln!(out, "{verb} {}", edit.path().display())?;
    }
    for feature in left_off {
        writeln!(
            out,
            "`features.{feature}` stays off, since you may have set that yourself. Remove the line to switch it on."
        )?;
    }
    Ok(())
}

impl Client {
    /// Whether it reads its servers from this file.
    pub fn reads(self, file: &Path) -> bool {
        match self {
            Self::Claude => file.ends_with(".claude.json") || file.ends_with(".mcp.json"),
            Self::Codex => false,
            Self::Cursor => file.ends_with(".cursor/mcp.json"),
        }
    }
}

/// Takes [`replace_servers`] back. A server of the same name that the file has by now stays.
pub fn restore_servers(file: &Path, replaced: &json::Object) -> anyhow::Result<()> {
    let edit = json::edit(file.to_owned(), |settings| {
        let servers = json::object(settings, "mcpServers")?;
        for (name, entry) in replaced {
            servers.entry(name).or_insert(entry.clone());
        }
        json::unregister(settings)
    });
    edit?.apply().map(drop)
}

/// Replaces these servers of an `mcpServers` file with Habitat. An existing entry for Habitat is kept.
pub fn replace_servers(
    file: &Path,
    replaced: &json::Object,
    workspace: Option<&Path>,
    here: &Environment,
) -> anyhow::Result<()> {
    here.become_the_owner()?;
    let (program, mut args) = (own_path()?, vec!["mcp"]);
    let is_cursors = file.parent().is_some_and(|folder| folder.ends_with(".cursor"));
    let workspace = workspace.map(text_of).transpose()?.or(is_cursors.then_some(cursor::WORKSPACE));
    args.extend(workspace.into_iter().flat_map(|workspace| ["--workspace", workspace]));
    let setup = Setup::new(&program, args, here)?;
    let edit = json::edit(file.to_owned(), |settings| {
        let servers = json::object(settings, "mcpServers")?;
        for (name, entry) in replaced {
            let is_unchanged = servers.shift_remove(name).is_none_or(|now| now == *entry);
            anyhow::ensure!(is_unchanged, "the entry {name:.100?} was changed meanwhile");
        }
        if servers.contains_key(SERVER) { Ok(()) } else { json::register(settings, &setup).map(drop) }
    });
    edit?.apply().map(drop)
}

fn own_path() -> anyhow::Result<PathBuf> {
    std::env::current_exe().context("cannot find this program's own path")
}

fn explain(out: &mut impl Write, setup: &Setup, plan: &Plan, is_system: bool) -> std::io::Result<()> {
    let Plan { title, unattended, switched_off, left_on, .. } = plan;
    writeln!(out, "Restart {title} to get Habitat's tools. {unattended}\n")?;
    if is_system {
        writeln!(out, "The system service needs a token: start {title} with FREEANIMA_TOKEN set to one.\n")?;
    }
    writeln!(out, "Confined: what {title} does through Habitat's tools.")?;
    if setup.enforce {
        writeln!(out, "Switched off: {switched_off}\nNot confined: {left_on}")?;
    } else if is_system {
        writeln!(
            out,
            "Not confined: its own shell and file tools. They run as you, but cannot read the vault's key."
        )?;
    } else {
        writeln!(
            out,
            "Not confined: its own shell and file tools, unless you have switched them off. They run as you, \
             so they can read the vault's key in {}. Run this again with --enforce to switch the shell off, \
             or use `anima agent`, which jails the whole program.",
            setup.home.display()
        )?;
    }
    let mut folders = Path::new(setup.command).ancestors();
    if let Some(repository) =
        folders.find(|folder| !setup.owner_home.starts_with(folder) && folder.join(".git").exists())
    {
        writeln!(
            out,
            "\nWarning: {title} will start {}, which an agent at work in {} can replace. \
             Install anima outside every workspace, and run this again from there.",
            setup.command,
            repository.display()
        )?;
    }
    Ok(())
}

/// The folder that a client's own variable names.
fn folder_from(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .filter(|value| !value.is_empty())
        .and_then(|path| std::path::absolute(path).ok())
}

fn text_of(path: &Path) -> anyhow::Result<&str> {
    path.to_str().with_context(|| format!("{} is not UTF-8, so settings cannot name it", path.display()))
}

/// Checks that a path can be used in a client's glob rule. A rule that matched nothing would only seem to
/// protect.
fn literal_glob(path: &Path) -> anyhow::Result<&str> {
    let text = text_of(path)?;
    ensure!(
        !text.contains(['*', '?', '[', ']', '{', '}', '(', ')', '\\']),
        "--enforce cannot name {text} in a permission rule, because of its brackets or wildcards; rename it"
    );
    Ok(text)
}

fn taken_by_remote_server() -> anyhow::Error {
    anyhow::anyhow!("it already has a server named {SERVER}, with a URL; remove or rename that one")
}

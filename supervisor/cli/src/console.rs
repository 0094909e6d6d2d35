//! `anima console`.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;
use habitat_api::{GetStatus, MakeSignInCode, SIGN_IN_CODE_SECONDS};
use habitat_gateway::web::EXTENSION;

use crate::environment::Environment;
use crate::session::Session;
use crate::{print, service};

/// Fixed paths, because `PATH` may include a folder that a jail can write.
const OPENERS: [&str; 3] =
    ["/usr/bin/xdg-open", "/usr/local/bin/xdg-open", "/run/current-system/sw/bin/xdg-open"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    /// Where its jobs run [default: the workspace around the current folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Write the browser extension to this folder instead
    #[arg(long, value_name = "DIR", conflicts_with_all = ["no_open", "workspace"])]
    extension: Option<PathBuf>,
}

pub async fn run(here: &Environment, arguments: Arguments, json: bool) -> anyhow::Result<()> {
    if let Some(folder) = arguments.extension {
        here.become_the_owner()?;
        return write_extension(&folder).with_context(|| format!("cannot write to {}", folder.display()));
    }
    here.require_root()?;
    let context = match here.workspace_context(arguments.workspace.as_deref()) {
        Err(_) if arguments.workspace.is_none() && !here.has_named_workspace() => here.context(),
        context => context?,
    };
    let mut session = Session::open(here, context.clone()).await?;
    if session.ask(GetStatus {}).await?.url.is_none() {
        service::start(here, &service::Start::default()).await?;
        session = Session::open(here, context).await?;
    }
    let url = session
        .ask(GetStatus {})
        .await?
        .url
        .context("the service has no listener; run `anima service restart`")?;
    let link = format!("{url}/web/#code={}", session.ask(MakeSignInCode {}).await?);
    if json { print::json(&serde_json::json!({ "url": link })) } else { print::line(&link) }?;
    print::notice(format_args!("the link signs in one tab, within {} minutes", SIGN_IN_CODE_SECONDS / 60));
    // With the system service the browser would run as root.
    if let Some(browser) = browser().filter(|_| !arguments.no_open && here.system_owner.is_none())
        && let Err(error) = open(&browser, &here.home.run().join("console.html"), &link)
    {
        print::notice(format_args!("cannot run {} ({error}); open the link yourself", browser.display()));
    }
    Ok(())
}

fn browser() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let has_desktop = variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some();
    let named = variable("BROWSER").map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file());
    named.or_else(|| OPENERS.iter().map(PathBuf::from).find(|path| has_desktop && path.is_file()))
}

/// Opens the link through a private file, because every account can read a program's arguments.
fn open(browser: &Path, page: &Path, link: &str) -> std::io::Result<()> {
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(page)?;
    writeln!(
        file,
        r#"<!doctype html><title>Habitat</title><meta http-equiv="refresh" content="0;url={link}">"#
    )?;
    let mut command = Command::new(browser);
    command.arg(page).current_dir("/").process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

fn write_extension(folder: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(folder)?;
    EXTENSION.iter().try_for_each(|(name, content)| fs::write(folder.join(name), content))?;
    print::notice(format_args!(
        "load {} unpacked in chrome://extensions, with developer mode on, or in Firefox's about:debugging; keep it \
         outside every workspace",
        folder.display()
    ));
    Ok(())
}

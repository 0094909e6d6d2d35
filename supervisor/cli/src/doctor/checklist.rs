//! Advice to follow before relying on a home. These checks only warn, because none keeps the service from
//! running.

use std::fs;
use std::path::{Path, PathBuf};

use habitat_api::{Explain, Explanation};
use habitat_api::{GetMaster, GetSettings, Section};
use habitat_protocol::home::Home;
use habitat_tool_runner::guard;
use sha2::{Digest, Sha256};

use super::{Check, State};
use crate::config::{Config, WRITTEN_PASSWORD, exposures};
use crate::environment::Environment;
use crate::files::replace;
use crate::repository;
use crate::session::Session;

const BACKUP_DAYS: u64 = 30;
/// Holds the SHA-256 of what the owner has last reviewed.
const REVIEWED: &str = "reviewed";

fn warning(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Check {
    Check::bad(name, State::Warning, detail, fix)
}

pub fn secrets(config: &Config) -> Check {
    // No other setting takes a secret.
    match config.warnings.contains(&WRITTEN_PASSWORD) {
        true => warning("secrets", WRITTEN_PASSWORD.problem, WRITTEN_PASSWORD.fix),
        false => Check::ok("secrets", "none is written in config.yaml"),
    }
}

pub fn listener(config: &Config) -> Vec<Check> {
    let listen = match config.listen(None, None) {
        Ok(listen) => listen,
        Err(error) => {
            return vec![warning("listener", format!("{error:#}"), "correct `http` in config.yaml")];
        }
    };
    let mut checks =
        Vec::from_iter(exposures(&listen).iter().map(|open| warning("listener", open.problem, open.fix)));
    if checks.is_empty() {
        checks.push(match listen.tls.filter(|tls| !tls.address.ip().is_loopback()) {
            Some(tls) => Check::ok("listener", format!("TLS on {}, and plain HTTP on loopback", tls.address)),
            None => Check::ok("listener", "loopback only"),
        });
    }
    checks
}

pub fn backup(home: &Home) -> Check {
    let taken = fs::metadata(home.backup_note()).and_then(|note| note.modified());
    let fix = "run `anima backup FILE`, and keep the file on another machine";
    match taken.map(|taken| taken.elapsed().unwrap_or_default().as_secs() / 86_400) {
        Ok(days @ ..=BACKUP_DAYS) => Check::ok("backup", format!("the last is {days} days old")),
        Ok(days) => warning("backup", format!("the last is {days} days old"), fix),
        Err(_) => warning("backup", "none has been taken", fix),
    }
}

pub fn git(here: &Environment) -> Check {
    let workspace = here.workspace_context(None).ok().and_then(|context| context.workspace);
    let files = [here.home.config(), here.home.variables()]
        .into_iter()
        .chain(workspace.map(|root| root.join(".env")));
    // A link may lead into a repository of dotfiles.
    let tracked: Vec<PathBuf> =
        files.filter_map(|file| file.canonicalize().ok()).filter(|file| is_tracked(file)).collect();
    if tracked.is_empty() {
        return Check::ok("git", "tracks neither config.yaml nor .env");
    }
    let names = Vec::from_iter(tracked.iter().map(|file| file.display().to_string())).join(" and ");
    warning(
        "git",
        format!("tracks {names}"),
        "run `git rm --cached` on it, ignore it, and change any secret that it has held",
    )
}

/// Reads git's index directly, because git itself would run programs named in the repository's settings.
fn is_tracked(file: &Path) -> bool {
    file.ancestors()
        .filter(|tree| tree.join(".git").exists())
        .any(|tree| guard::may_track(tree, repository::of(tree).as_deref(), file))
}

/// The checks that need data from the store.
pub async fn stored(here: &Environment, has_reviewed: bool) -> [Check; 2] {
    let session = Session::if_running(here).await.ok().flatten();
    let (master, servers) = match &session {
        Some(session) => (master_password(session).await, servers(session, &here.home, has_reviewed).await),
        None => [(); 2].map(|()| Err(anyhow::anyhow!("the service is not running"))).into(),
    };
    [("master password", master), ("servers", servers)].map(|(name, check)| {
        check.unwrap_or_else(|error| {
            warning(name, format!("not checked: {error:#}"), "run `anima service start`")
        })
    })
}

/// Absent outside a workspace, and while the service is not running.
pub async fn secret_files(here: &Environment) -> Vec<Check> {
    let explain = async {
        Session::if_running(here).await.ok()??;
        let context = here.workspace_context(None).ok()?;
        let workspace = context.workspace.clone().filter(|workspace| workspace.join(".git").exists())?;
        let session = Session::open(here, context).await.ok()?;
        Some(session.ask(Explain { path: workspace.clone(), workdir: workspace, profile: None }).await)
    };
    let check = |file: Explanation| Check {
        fix: file.fix,
        ..Check::ok("secret file", format!("{}: {}", file.target, file.rule))
    };
    match explain.await {
        Some(Ok(explanation)) => explanation.secret_files.into_iter().map(check).collect(),
        Some(Err(error)) => {
            vec![warning("secret file", format!("not checked: {error:#}"), "run `anima why .`")]
        }
        None => Vec::new(),
    }
}

async fn master_password(session: &Session) -> anyhow::Result<Check> {
    Ok(match session.ask(GetMaster::default()).await?.config {
        Some(_) => Check::ok("master password", "set"),
        None => {
            warning("master password", "not set, so there is no User library", "run `anima vault passwd`")
        }
    })
}

async fn servers(session: &Session, home: &Home, has_reviewed: bool) -> anyhow::Result<Check> {
    let (mut names, mut digest) = (Vec::new(), Sha256::new());
    for section in [Section::McpServers, Section::AcpAgents] {
        let entries = session.ask(GetSettings { section: Some(section) }).await?.0;
        for (name, entry) in
            entries.as_object().into_iter().flatten().filter(|(_, entry)| entry["enabled"] != false)
        {
            names.push(format!("{section}.{name}"));
            digest.update(format!("{section}.{name} {entry}\n"));
        }
    }
    let (note, digest, names) = (home.path().join(REVIEWED), digest.finalize(), names.join(", "));
    if has_reviewed {
        replace(&note, digest.as_slice(), 0o600)?;
    }
    Ok(if names.is_empty() {
        Check::ok("servers", "no MCP server or ACP agent is enabled")
    } else if fs::read(note).is_ok_and(|reviewed| reviewed == digest.as_slice()) {
        Check::ok("servers", format!("reviewed: {names}"))
    } else {
        let fix = "read them with `anima config get SECTION`, and then run `anima doctor --reviewed`";
        warning("servers", format!("not reviewed as they are now: {names}"), fix)
    })
}

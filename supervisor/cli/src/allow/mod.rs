//! `anima allow`.

pub mod addresses;
mod credentials;
mod target;
mod why;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use habitat_api::network::{Endpoint, HTTPS_PORT};
use habitat_api::{
    Access, AddGrant, Delivery, Denial, DenialKind, ExplainHost, Grant, HostExplanation, Item, Library,
    ListDenials, ListGrants, Reference, RemoveGrant, ShowItem,
};

pub use self::credentials::confirm_grant;
use self::target::{canonicalize_existing, host_to_allow};
pub use self::why::{Why, why};
use crate::environment::Environment;
use crate::files::real;
use crate::keyboard;
use crate::print;
use crate::session::Session;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["target", "item", "denied", "list"]))]
pub struct Arguments {
    /// A file or folder to read, or a host to connect to; write ./NAME or NAME:PORT for a name that could be either
    #[arg(value_name = "PATH|HOST[:PORT]")]
    target: Option<PathBuf>,
    /// A vault item that you would otherwise be asked about
    #[arg(long)]
    item: Option<String>,
    /// Also give that item, which must be brokered, to every command here
    #[arg(long, requires = "item", conflicts_with = "remove")]
    attach: bool,
    /// Allow writing too
    #[arg(long, conflicts_with_all = ["item", "denied", "list"])]
    write: bool,
    /// Grant a file that holds credentials, or a host with a private address, without being asked
    #[arg(long, short, conflicts_with_all = ["item", "denied", "list", "remove"])]
    yes: bool,
    /// Take the grant back
    #[arg(long, conflicts_with_all = ["write", "denied", "list"])]
    remove: bool,
    /// Offer what this workspace was last refused
    #[arg(long)]
    denied: bool,
    /// List this workspace's grants
    #[arg(long)]
    list: bool,
}

pub async fn run(here: &Environment, arguments: Arguments, json: bool) -> anyhow::Result<()> {
    let Arguments { target, item, attach, write, yes, remove, denied, .. } = arguments;
    let session = Session::open(here, here.workspace_context(None)?).await?;
    let granted = if remove { session.ask(ListGrants {}).await?.items } else { Vec::new() };
    // `anima init` also grants hosts that cannot be typed here, such as a port of this machine.
    let named = target.as_ref().and_then(|word| Endpoint::parse(word.to_str()?, HTTPS_PORT).ok());
    let listed = granted.iter().find(|grant| grant.host().is_some() && grant.host() == named.as_ref());
    let grant = match (target, item) {
        (Some(word), _) => match listed
            .and_then(Grant::host)
            .map_or_else(|| host_to_allow(&word), |host| Ok(Some(host.clone())))?
        {
            Some(host) if listed == Some(&Grant::Download(host.clone())) => Grant::Download(host),
            Some(host) => {
                ensure!(!write, "--write is for a path, and there is no file {} here", word.display());
                Grant::Host(host)
            }
            None if remove => Grant::Read(canonicalize_existing(&word)?),
            None => Grant::of_path(
                real(&word).context("only what exists can be allowed; name its folder, or make it first")?,
                if write { Access::Write } else { Access::Read },
            ),
        },
        (_, Some(item)) => {
            let Item { id, delivery, library, .. } = session.ask(ShowItem { item: Reference(item) }).await?;
            ensure!(
                !attach || delivery != Delivery::Injected && library == Library::Agent,
                "only a brokered Agent item can be attached, since every command could read any other; give it a host with \
                 `anima vault edit {id} --host HOST`"
            );
            if attach || granted.contains(&Grant::Attach(id)) { Grant::Attach(id) } else { Grant::Item(id) }
        }
        _ if denied => return offer(here, &session, json).await,
        _ => return list(here, &session, json).await,
    };
    if !remove {
        return add(here, &session, grant, yes, json).await;
    }
    let grant = session.ask(RemoveGrant(grant)).await?;
    if json {
        return print::json(&grant);
    }
    let [verb, object] = describe_grant(&session, &grant).await;
    print::line(format_args!("took back the grant to {verb} {object}"))
}

async fn list(here: &Environment, session: &Session, json: bool) -> anyhow::Result<()> {
    let grants = session.ask(ListGrants {}).await?.items;
    if json {
        return print::json(&grants);
    }
    let mut rows = vec![["MAY", "WHAT"].map(str::to_owned)];
    for grant in &grants {
        rows.push(describe_grant(session, grant).await);
    }
    print::table(rows)?;
    for (path, _) in grants.iter().filter_map(Grant::path) {
        credentials::describe_exposure(here, path)?.into_iter().for_each(print::notice);
    }
    Ok(())
}

async fn add(
    here: &Environment,
    session: &Session,
    grant: Grant,
    yes: bool,
    json: bool,
) -> anyhow::Result<()> {
    if let Some((path, _)) = grant.path() {
        confirm_grant(here, path, yes).await?;
    }
    if let Grant::Host(host) = &grant
        && let Some(local) = addresses::confirm(host, yes).await?
    {
        addresses::pin(session, host, local).await?;
    }
    let before = explain(session, &grant).await;
    let grant = session.ask(AddGrant(grant)).await?;
    if json {
        print::json(&grant)?;
    } else {
        let [verb, object] = describe_grant(session, &grant).await;
        print::line(format_args!("this workspace's jails may now {verb} {object}"))?;
    }
    if let Some((folder, _)) = grant.path() {
        let grants = session.ask(ListGrants {}).await?.items;
        let granted = Vec::from_iter(grants.iter().filter_map(Grant::path).map(|(path, _)| path));
        credentials::list_withheld_files(here, folder, &granted)?;
    }
    match (before, explain(session, &grant).await) {
        (_, Some(after)) if !after.allowed => {
            print::notice(format_args!("it has no effect for now: {}", after.rule));
        }
        (Some(before), _) if before.allowed && before.fix.is_some() => print::notice(format_args!(
            "any request now passes there, not only the methods and paths of {}",
            before.rule
        )),
        _ => {}
    }
    Ok(())
}

async fn explain(session: &Session, grant: &Grant) -> Option<HostExplanation> {
    let Grant::Host(host) = grant else { return None };
    session.ask(ExplainHost { host: host.clone(), profile: None }).await.ok()
}

/// Describes a grant as an action and its object.
async fn describe_grant(session: &Session, grant: &Grant) -> [String; 2] {
    let (verb, object) = match grant {
        Grant::Read(path) => ("read", path.display().to_string()),
        Grant::Write(path) => ("write", path.display().to_string()),
        Grant::Host(host) => ("connect to", host.to_string()),
        Grant::Download(host) => ("download from", host.to_string()),
        Grant::Address(pinned) => ("find", format!("{} at {}", pinned.host, pinned.address)),
        Grant::Item(id) | Grant::Attach(id) => {
            let item = session.ask(ShowItem { item: Reference(id.to_string()) }).await;
            (
                if matches!(grant, Grant::Attach(_)) { "always have" } else { "use" },
                format!(
                    "the vault item {id}{}",
                    print::or_blank(item.ok().map(|it| format!(" ({})", it.title)))
                ),
            )
        }
    };
    [verb.to_owned(), print::one_line(&object)]
}

/// Offers a grant for each recent denial. A command can cause any denial, so each is confirmed by its canonical
/// name.
pub async fn offer(here: &Environment, session: &Session, json: bool) -> anyhow::Result<()> {
    let denials = session.ask(ListDenials {}).await?.items;
    if json {
        return print::json(&denials);
    }
    if denials.is_empty() {
        return print::line("nothing was refused in this workspace since the service started");
    }
    for denial in denials {
        print::line(print::one_line(&denial.to_string()))?;
        let Some(wanted) = grant_for(&denial).filter(|_| keyboard::is_interactive()) else { continue };
        let [verb, object] = describe_grant(session, &wanted).await;
        if keyboard::confirm(&format!("Let this workspace's jails {verb} {object} from now on?")).await? {
            add(here, session, wanted, false, false).await?;
        }
    }
    Ok(())
}

fn grant_for(denial: &Denial) -> Option<Grant> {
    let target = Path::new(&denial.target);
    match denial.kind {
        _ if !denial.fix.contains("anima allow") => None,
        DenialKind::Read | DenialKind::Hidden => real(target).ok().map(Grant::Read),
        DenialKind::Write => real(target).ok().or_else(|| real(target.parent()?).ok()).map(Grant::Write),
        // An address with no route was refused before its port was known.
        DenialKind::Network if denial.fix.contains(":PORT") => None,
        DenialKind::Network => {
            let host = Endpoint::to_allow(&denial.target, HTTPS_PORT).ok();
            host.filter(|host| !host.is_wildcard()).map(Grant::Host)
        }
        DenialKind::Limit => None,
    }
}

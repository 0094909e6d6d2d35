//! `anima approvals --watch`. The warden answers a watch only when something has changed.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use habitat_api::{Approval, ApprovalKind, Time, WatchApprovals};
use tokio::time::{sleep, timeout};

use super::secret::{self, Supply};
use super::{Answer, all, decide, show};
use crate::environment::Environment;
use crate::keyboard;
use crate::print;
use crate::session::Session;

/// Input during this pause is discarded. It was meant for the previous question or for another window.
const PAUSE: Duration = Duration::from_secs(1);
const SERVICE_POLL_INTERVAL: Duration = Duration::from_millis(500);
const DEFAULT_SPAN: Duration = Duration::from_secs(15 * 60);

pub async fn run(here: &Environment, mut session: Session, json: bool) -> anyhow::Result<()> {
    let (mut seen, prompts) = (BTreeSet::new(), keyboard::is_interactive() && !json);
    print::notice("waiting for requests; Ctrl-C ends");
    loop {
        let Err(error) = watch(&session, &mut seen, prompts, json).await;
        if has_input_ended(&error) {
            return print::line("");
        }
        // A send can fail a moment before the end of the connection is read.
        if timeout(PAUSE, session.warden.closed()).await.is_err() {
            return Err(error);
        }
        // Starting one here would undo `anima service stop`.
        print::notice("the service has stopped; waiting for it to start again");
        session = loop {
            sleep(SERVICE_POLL_INTERVAL).await;
            if let Some(session) = Session::if_running(here).await? {
                break session;
            }
        };
    }
}

async fn watch(
    session: &Session,
    seen: &mut BTreeSet<i64>,
    prompts: bool,
    json: bool,
) -> anyhow::Result<Infallible> {
    let mut since = None;
    loop {
        since = Some(session.ask(WatchApprovals { since }).await?);
        let approvals = all(session, false).await?;
        seen.retain(|id| approvals.iter().any(|approval| approval.id == *id));
        // Prefer requests to held-back changes, because a call may be waiting for a request's answer.
        let unseen = approvals.iter().filter(|approval| !seen.contains(&approval.id));
        let Some(next) = unseen.min_by_key(|approval| prompts && approval.request.is_none()) else {
            continue;
        };
        if json { print::json_line(next) } else { prompt_for(session, next).await }?;
        seen.insert(next.id);
        since = None;
    }
}

/// Asks the owner about an approval. Without a terminal it only prints it.
pub async fn prompt_for(session: &Session, approval: &Approval) -> anyhow::Result<()> {
    if !keyboard::is_interactive() {
        return print::line(format_args!(
            "{}; see `anima approvals show {}`",
            show::headline(approval),
            approval.id
        ));
    }
    print::line("")?;
    show::details(approval)?;
    let answer = tokio::select! {
        answer = choose(approval.kind) => answer?,
        left = left_the_list(session, approval.id) => {
            return print::line("").and(left).and_then(|()| print::line("it was answered elsewhere, or withdrawn"));
        }
    };
    let done = match answer {
        None => print::line(format_args!("{} still waits", approval.id)),
        Some(Answer::Once) if approval.kind == ApprovalKind::Secret => {
            secret::give(session, approval, Supply::default(), false).await
        }
        Some(answer) => decide(session, approval, answer, false).await,
    };
    match done {
        Err(error) if !has_input_ended(&error) && !session.warden.is_closed() => {
            print::notice(format_args!("{error:#}; try again with `anima approvals allow {}`", approval.id));
            Ok(())
        }
        done => done,
    }
}

/// Reads the owner's choice. `None` leaves the approval pending.
async fn choose(kind: ApprovalKind) -> anyhow::Result<Option<Answer>> {
    let (question, has_spans) = match kind {
        ApprovalKind::HeldBack => ("Make this change? [y]es, [n]o, Enter to skip: ", false),
        ApprovalKind::Tools => ("Offer these tools? [y]es, [n]o, Enter to skip: ", false),
        ApprovalKind::Permission => ("Allow? [y]es, [n]o, Enter to skip: ", false),
        ApprovalKind::Secret => ("Give it? [y]es, [n]o, Enter to skip: ", false),
        _ => ("Allow? [y]es once, [f]or 15m (or a span such as 2h), [a]lways, [n]o, Enter to skip: ", true),
    };
    sleep(PAUSE).await;
    loop {
        let reply = keyboard::ask(question).await?.to_lowercase();
        return Ok(Some(match (reply.as_str(), humantime::parse_duration(&reply)) {
            ("", _) => return Ok(None),
            ("y" | "yes", _) => Answer::Once,
            ("n" | "no", _) => Answer::Deny,
            ("f" | "for", _) if has_spans => Answer::For(DEFAULT_SPAN),
            ("a" | "always", _) if has_spans => Answer::Always,
            (_, Ok(span)) if has_spans => Answer::For(span),
            _ => continue,
        }));
    }
}

async fn left_the_list(session: &Session, id: i64) -> anyhow::Result<()> {
    let mut since = None;
    loop {
        since = Some(session.ask(WatchApprovals { since }).await?);
        if all(session, false).await?.iter().all(|approval| approval.id != id) {
            return Ok(());
        }
    }
}

fn has_input_ended(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::UnexpectedEof)
}

/// Reports pending approvals during `anima run`, whose command would otherwise seem to hang. A quick command
/// ends before this connects.
pub async fn report_own_approvals(here: &Environment, workspace: &Path) -> Infallible {
    let (start, mut told, mut since) = (Time::now(), BTreeSet::new(), None);
    sleep(PAUSE).await;
    let tell = async {
        // Use a separate connection. Signals go to the only request on the command's connection.
        let session = Session::if_running(here).await.ok()??;
        loop {
            since = Some(session.ask(WatchApprovals { since }).await.ok()?);
            for Approval { id, created_at, workspace: theirs, request, .. } in
                all(&session, false).await.ok()?
            {
                let is_own = theirs == workspace && created_at >= start;
                let host =
                    request.filter(|request| is_own && request.principal == "owner").and_then(|it| it.host);
                if let Some(host) = host.filter(|_| told.insert(id)) {
                    // The terminal may be in raw mode.
                    let end = if io::stderr().is_terminal() { "\r\n" } else { "\n" };
                    let fix = format!("in another terminal, run `anima approvals allow {id}`");
                    write!(io::stderr(), "anima: {host} waits for your approval; {fix}{end}").ok()?;
                }
            }
        }
    };
    let _only_a_courtesy: Option<Infallible> = tell.await;
    std::future::pending().await
}

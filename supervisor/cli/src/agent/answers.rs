//! The owner answers requests without leaving the session. The questions come from this process, outside the jail,
//! and only after a key that the program cannot press.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io::{self, Write};

use habitat_api::{ANSWER_KEY, Approval, Context, ListDenials, Time, WatchApprovals};
use tokio::sync::mpsc;

use crate::environment::Environment;
use crate::run::{JobControl, SharedTerminal, Turn};
use crate::session::Session;
use crate::{allow, approvals, keyboard, print};

/// These switch kitty's keyboard protocol off and show the cursor, at the foot of the screen.
const PLAIN_TERMINAL: &str = "\x1b[>0u\x1b[?25h\x1b[0m\x1b[999;1H\n";
const AS_BEFORE: &str = "\x1b[<u";

pub async fn serve(
    here: &Environment,
    context: Context,
    terminal: &SharedTerminal,
    mut key_presses: mpsc::UnboundedReceiver<Turn>,
    job_control: &JobControl<'_>,
) -> Infallible {
    let serve = async {
        here.token.is_none().then_some(())?;
        // A connection of its own, since signals go to the only request on the program's connection.
        let session = Session::open(here, context.clone()).await.ok()?;
        let (start, mut told, mut since) = (Time::now(), BTreeSet::new(), None);
        loop {
            tokio::select! {
                count = session.ask(WatchApprovals { since }) => {
                    since = Some(count.ok()?);
                    for approval in waiting(&session, &context).await.ok()? {
                        if approval.created_at >= start && told.insert(approval.id) {
                            let _turn = terminal.take_turn().await;
                            announce(&approval).ok()?;
                        }
                    }
                }
                Some(_turn) = key_presses.recv() => job_control.borrow_the_terminal(async {
                    write!(io::stdout(), "{PLAIN_TERMINAL}").ok()?;
                    if let Err(error) = answer_all(here, &session, &context).await {
                        print::notice(format_args!("{error:#}"));
                    }
                    let _the_input_has_ended = keyboard::ask("Press Enter to go back. ").await;
                    write!(io::stdout(), "{AS_BEFORE}").and_then(|()| io::stdout().flush()).ok()
                }).await?,
            }
        }
    };
    let _only_a_courtesy: Option<Infallible> = serve.await;
    drop(key_presses);
    std::future::pending().await
}

async fn waiting(session: &Session, context: &Context) -> anyhow::Result<Vec<Approval>> {
    let mut all = approvals::all(session, false).await?;
    all.retain(|approval| Some(&approval.workspace) == context.workspace.as_ref());
    // A command may be waiting for a request's answer, so those come before held-back changes.
    all.sort_by_key(|approval| approval.request.is_none());
    Ok(all)
}

/// On a terminal it rings the bell and writes over the first line, which the program will draw again.
fn announce(Approval { id, .. }: &Approval) -> io::Result<()> {
    if !keyboard::is_interactive() {
        return writeln!(io::stderr(), "anima: request {id} waits for you; see `anima approvals show {id}`");
    }
    write!(
        io::stdout(),
        "\x07\x1b7\x1b[1;1H\x1b[0;7m anima: request {id} waits for you; press {ANSWER_KEY} \x1b[0m\x1b[K\x1b8"
    )?;
    io::stdout().flush()
}

async fn answer_all(here: &Environment, session: &Session, context: &Context) -> anyhow::Result<()> {
    let waiting = waiting(session, context).await?;
    for approval in &waiting {
        approvals::prompt_for(session, approval).await?;
    }
    match session.ask(ListDenials {}).await?.items.is_empty() {
        true if waiting.is_empty() => print::line("anima: nothing waits for you in this workspace"),
        true => Ok(()),
        false => allow::offer(here, session, false).await,
    }
}

//! The watcher's loop, and the answer to each of the warden's requests.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use habitat_protocol::message::{FromWatcher, ToWatcher};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::checkpoints::Checkpoints;
use crate::history::History;
use crate::link::Link;
use crate::tree::Tree;
use crate::{report, undo};

/// Shorter than a service on demand stays, so that the watcher has tidied up by then.
const IDLE: Duration = Duration::from_mins(5);
/// Events wait in the kernel for this long after each read, so that a busy build does not wake the watcher for each write.
const EVENT_PAUSE: Duration = Duration::from_millis(20);
/// Comparing this many paths delays a call by a millisecond or two.
const SMALL_TREE: usize = 1000;
/// A larger tree is compared only in a pause between calls, so that a call's cost does not grow with it.
const CALL_PAUSE: Duration = Duration::from_millis(500);
/// How long the jails of a warden that has died get to end.
const JAILS_ENDING: Duration = Duration::from_millis(100);

pub fn serve(mut checkpoints: Checkpoints, link: &Link) -> anyhow::Result<()> {
    let mut last_request = Instant::now();
    loop {
        while let Some(request) = link.next_request() {
            if !handle(&mut checkpoints, link, request) {
                link.answer(FromWatcher::Outdated);
                return Ok(());
            }
            last_request = Instant::now();
        }
        let until_idle =
            checkpoints.running_calls().is_empty().then(|| IDLE.saturating_sub(last_request.elapsed()));
        if checkpoints.events.is_store_gone {
            return Ok(());
        }
        if link.is_closed() || until_idle == Some(Duration::ZERO) {
            return leave(checkpoints, link);
        }
        let until_pause =
            checkpoints.needs_verifying().then(|| CALL_PAUSE.saturating_sub(last_request.elapsed()));
        if until_pause == Some(Duration::ZERO) {
            checkpoints.events.may_have_missed_a_link = false;
            if let Some(Err(error)) =
                checkpoints.open_tree().map(|tree| checkpoints.bring_history_up_to_date(&tree, link))
            {
                log_failure(&checkpoints, &error);
            }
            continue;
        }
        wait(&[Some(link.as_fd()), checkpoints.events.descriptor()], until_pause.or(until_idle))?;
        if checkpoints.read_events() {
            wait(&[Some(link.as_fd())], Some(EVENT_PAUSE))?;
        }
    }
}

/// Tells the first request why this watcher cannot work. The next request gets another watcher.
pub fn refuse(error: &anyhow::Error, link: &Link) -> anyhow::Result<()> {
    while !link.is_closed() {
        match link.next_request() {
            Some(ToWatcher::Started(_)) => {}
            Some(_) => break,
            None if link.is_closed() => {}
            None => wait(&[Some(link.as_fd())], None)?,
        }
    }
    link.answer(FromWatcher::Failed(format!("{error:#}")));
    Ok(())
}

/// Returns false if this watcher is outdated.
fn handle(checkpoints: &mut Checkpoints, link: &Link, request: ToWatcher) -> bool {
    let has_other_repository = matches!(&request, ToWatcher::Checkpoint { repository: Some(repository) }
        if checkpoints.roots.repository() != Some(repository));
    if let ToWatcher::Started(call) = request {
        checkpoints.start_call(call);
        return true;
    }
    let Some(tree) = checkpoints.open_tree().filter(|_| !has_other_repository) else { return false };
    let answer = answer(checkpoints, &tree, link, request);
    drop(tree);
    link.answer(answer.unwrap_or_else(|error| {
        log_failure(checkpoints, &error);
        FromWatcher::Failed(format!("{error:#}"))
    }));
    true
}

fn log_failure(checkpoints: &Checkpoints, error: &anyhow::Error) {
    // The rest of the error may quote a name that a command has chosen.
    tracing::warn!("cannot checkpoint {}: {}", checkpoints.roots.workspace().display(), error.root_cause());
}

fn answer(
    checkpoints: &mut Checkpoints,
    tree: &Tree,
    link: &Link,
    request: ToWatcher,
) -> anyhow::Result<FromWatcher> {
    Ok(match request {
        ToWatcher::Checkpoint { .. } | ToWatcher::Started(_) => {
            checkpoints.take(tree, link)?;
            FromWatcher::Done
        }
        ToWatcher::Ended { call, held_back } => {
            checkpoints.end_call(call, &held_back);
            let found = checkpoints.scan(tree, link)?;
            let uncovered = FromWatcher::Uncovered(report::uncovered(&checkpoints.store.index, &found));
            if checkpoints.needs_verifying() && checkpoints.store.index.len() + found.len() <= SMALL_TREE {
                checkpoints.save(found, tree, link)?;
                checkpoints.bring_history_up_to_date(tree, link)?;
                return Ok(uncovered);
            }
            tree.relock();
            link.answer(uncovered);
            checkpoints.save(found, tree, link)?;
            FromWatcher::Done
        }
        ToWatcher::List(selection) => {
            checkpoints.bring_history_up_to_date(tree, link)?;
            FromWatcher::Listed(report::calls(
                &History::of(&checkpoints.store, checkpoints.running_calls(), link),
                &selection,
            )?)
        }
        ToWatcher::Show(selection, detail) => {
            checkpoints.bring_history_up_to_date(tree, link)?;
            let chosen =
                History::of(&checkpoints.store, checkpoints.running_calls(), link).to_show(&selection)?;
            FromWatcher::Shown(Box::new(report::changes(&checkpoints.store, &chosen, &detail, link)))
        }
        ToWatcher::Restore(request) => FromWatcher::Restored {
            restored: Box::new(undo::restore(checkpoints, tree, link, &request)?),
            repository: checkpoints.roots.repository().map(Path::to_owned),
        },
    })
}

fn leave(mut checkpoints: Checkpoints, link: &Link) -> anyhow::Result<()> {
    if !checkpoints.running_calls().is_empty() {
        std::thread::sleep(JAILS_ENDING);
        checkpoints.end_all_calls();
    }
    if let Some(tree) = checkpoints.open_tree() {
        checkpoints.bring_history_up_to_date(&tree, link)?;
        if !link.is_closed() {
            checkpoints.thin_out(link)?;
        }
        checkpoints.store.sync(link)?;
    }
    Ok(())
}

fn wait(descriptors: &[Option<BorrowedFd<'_>>], limit: Option<Duration>) -> anyhow::Result<()> {
    let mut watched = Vec::from_iter(descriptors.iter().flatten().map(|one| PollFd::new(one, PollFlags::IN)));
    match poll(&mut watched, limit.map(Timespec::try_from).transpose()?.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

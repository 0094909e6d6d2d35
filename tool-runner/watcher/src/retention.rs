//! Keeps the checkpoints within their age and their space. Old steps are merged first, and then dropped. The calls of one
//! conversation, job or agent session go together, and never while that is the one that needs the room.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;

use habitat_api::Time;
use habitat_protocol::checkpoints::{CallSource, CheckpointLimits, WatchedCall};

use crate::history::Net;
use crate::link::Link;
use crate::node::{Hash, Node};
use crate::store::{Cause, Step, StepData, Store};

const HOUR_MS: i64 = 3_600_000;
/// Steps are merged once they are this old.
const MERGED_AFTER_MS: i64 = 24 * HOUR_MS;
/// When space is short, all but this many are merged.
const NEWEST_KEPT_APART: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Group<'a> {
    Job(i64),
    Session(i64),
    Conversation(&'a str),
    /// For single calls.
    Hour(i64),
    /// An undo or a redo.
    Step(u64),
}

impl<'a> Group<'a> {
    fn of_call(call: &'a WatchedCall) -> Option<Self> {
        let session = (call.source == CallSource::Session).then_some(Self::Session(call.id));
        call.job.map(Self::Job).or(session).or(call.conversation.as_deref().map(Self::Conversation))
    }

    fn of(step: &'a Step) -> Self {
        let session = step.calls().iter().find(|call| call.source == CallSource::Session);
        match session.or(step.calls().last()) {
            Some(call) => Self::of_call(call).unwrap_or(Self::Hour(step.at.0 / HOUR_MS)),
            None => Self::Step(step.number),
        }
    }
}

pub fn has_expired_steps(store: &Store, limits: CheckpointLimits) -> bool {
    let newest_of_each: HashMap<_, _> = store.steps.iter().map(|step| (Group::of(step), step.at)).collect();
    newest_of_each.values().any(|at| at.after(limits.keep) < Time::now())
}

/// As [`collect`], but does nothing if little has been stored since it last ran for the same groups.
pub fn make_room(
    store: &mut Store,
    limits: CheckpointLimits,
    calls: &[WatchedCall],
    wanted: u64,
    link: &Link,
) -> io::Result<()> {
    let little = (u64::from(limits.max_mb) << 20) / 256;
    if let Some((bytes, spared)) = &store.last_collection
        && spared.iter().map(Group::of_call).eq(calls.iter().map(Group::of_call))
        && store.bytes() < bytes + little
    {
        return Ok(());
    }
    collect(store, limits, calls, wanted, link)?;
    store.last_collection = Some((store.bytes(), calls.to_vec()));
    Ok(())
}

/// Frees what has expired and, as far as it can, leaves `wanted` bytes of room. The groups of `calls` are kept.
pub fn collect(
    store: &mut Store,
    limits: CheckpointLimits,
    calls: &[WatchedCall],
    wanted: u64,
    link: &Link,
) -> io::Result<()> {
    let goal = (u64::from(limits.max_mb) << 20).saturating_sub(wanted);
    let old = store.steps.partition_point(|step| step.at.0 < Time::now().0 - MERGED_AFTER_MS);
    let mut kept = choose(store, limits, calls, old, goal, link)?;
    if kept.lacks_room {
        kept = choose(
            store,
            limits,
            calls,
            old.max(store.steps.len().saturating_sub(NEWEST_KEPT_APART)),
            goal,
            link,
        )?;
    }
    if kept.bytes > goal {
        kept = choose(store, limits, calls, store.steps.len(), goal, link)?;
    }
    store.rewrite(kept.runs.len(), |store, place| merge(store, kept.runs[place].clone()), &kept.live, link)
}

#[derive(Default)]
struct Kept {
    /// Each becomes one step.
    runs: Vec<Range<usize>>,
    live: HashSet<Hash>,
    bytes: u64,
    /// Steps were dropped for space.
    lacks_room: bool,
}

impl Kept {
    /// Adds the nodes' contents, unless they would take it past `limit`.
    fn add(&mut self, nodes: impl Iterator<Item = (Hash, u64)>, limit: u64) -> bool {
        let new: HashMap<_, _> = nodes.filter(|(hash, _)| !self.live.contains(hash)).collect();
        let bytes = self.bytes + new.values().sum::<u64>();
        if bytes <= limit {
            self.live.extend(new.into_keys());
            self.bytes = bytes;
        }
        bytes <= limit
    }
}

/// What stays if the first `merged` steps are merged: the protected groups, and then the newest that fit.
fn choose(
    store: &Store,
    limits: CheckpointLimits,
    calls: &[WatchedCall],
    merged: usize,
    goal: u64,
    link: &Link,
) -> io::Result<Kept> {
    let current: HashSet<_> = calls.iter().filter_map(Group::of_call).collect();
    let is_current =
        |call| calls.contains(call) || Group::of_call(call).is_some_and(|group| current.contains(&group));
    let mut protected = HashSet::new();
    for step in &store.steps {
        if step.calls().iter().any(is_current)
            || targets(step).iter().any(|target| protected.contains(target))
        {
            protected.insert(step.number);
        }
    }

    let mut groups = HashMap::<_, Vec<Range<usize>>>::new();
    runs(&store.steps, merged)
        .into_iter()
        .for_each(|run| groups.entry(Group::of(&store.steps[run.start])).or_default().push(run));
    let is_protected = |runs: &[Range<usize>]| {
        runs.iter().flat_map(|run| &store.steps[run.clone()]).any(|step| protected.contains(&step.number))
    };
    let mut groups = Vec::from_iter(groups.into_values().map(|runs| (is_protected(&runs), runs)));
    groups.sort_by_key(|(is_protected, runs)| (*is_protected, runs.last().map(|run| run.end)));

    let mut kept = Kept::default();
    kept.add(store.index.values().filter_map(|entry| content(&entry.node)), u64::MAX);
    for (is_protected, runs) in groups.into_iter().rev() {
        let mut contents = Vec::new();
        for run in &runs {
            link.report(|| "thinning out old checkpoints".to_owned());
            contents.extend(
                merge(store, run.clone())?
                    .changes
                    .iter()
                    .flat_map(|change| change.nodes())
                    .filter_map(content),
            );
        }
        let is_expired = |run: &Range<usize>| store.steps[run.end - 1].at.after(limits.keep) < Time::now();
        if !is_protected && runs.last().is_some_and(is_expired) {
            break;
        }
        if !kept.add(contents.into_iter(), if is_protected { u64::MAX } else { goal }) {
            kept.lacks_room = true;
            break;
        }
        kept.runs.extend(runs);
    }
    kept.lacks_room |= kept.bytes > goal;
    kept.runs.sort_by_key(|run| run.start);
    Ok(kept)
}

/// Neighbours in one group join, unless an undo names one of them.
fn runs(steps: &[Step], merged: usize) -> Vec<Range<usize>> {
    let named: HashSet<_> = steps.iter().flat_map(targets).collect();
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (place, step) in steps.iter().enumerate() {
        let joins = |run: &&mut Range<usize>| {
            let last = &steps[run.end - 1];
            place < merged
                && Group::of(last) == Group::of(step)
                && ![last, step].iter().any(|one| named.contains(&one.number))
        };
        match runs.last_mut().filter(joins) {
            Some(run) => run.end += 1,
            None => runs.push(place..place + 1),
        }
    }
    runs
}

fn merge(store: &Store, run: Range<usize>) -> io::Result<StepData> {
    let (steps, mut net) = (&store.steps[run.clone()], Net::default());
    let last = &store.steps[run.end - 1];
    for step in steps {
        net.extend(store.changes_of(step)?, store);
    }
    let mut calls = Vec::from_iter(steps.iter().flat_map(Step::calls).cloned());
    calls.sort_by_key(|call| (call.began, call.id));
    calls.dedup();
    let cause = if calls.is_empty() { last.cause.clone() } else { Cause::Calls(calls) };
    let changes = net.into_changes(store).0.into_values().collect();
    Ok(StepData { step: last.with_cause(cause), changes, undone: store.undone_by(last)? })
}

/// The steps that an undo or a redo has taken back.
fn targets(step: &Step) -> &[u64] {
    match &step.cause {
        Cause::Calls(_) => &[],
        Cause::Undo { steps, .. } => steps,
        Cause::Redo { undo, .. } => std::slice::from_ref(undo),
    }
}

fn content(node: &Node) -> Option<(Hash, u64)> {
    if let Node::File { hash, size, .. } = node { Some((*hash, *size)) } else { None }
}

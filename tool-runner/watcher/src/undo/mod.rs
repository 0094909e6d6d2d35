//! Undo and redo. Both put paths back as they were before a set of changes: those of calls, or those of an undo.

mod apply;
mod plan;

use std::collections::HashSet;

use habitat_api::secret::random;
use habitat_api::{LeftAlone, Restored};
use habitat_protocol::checkpoints::{Detail, Restore, UNDO_TEMPORARY_PREFIX};

use self::plan::{Left, Mode, Plan};
use crate::checkpoints::Checkpoints;
use crate::history::{Chosen, History};
use crate::link::Link;
use crate::node::Reason;
use crate::report;
use crate::store::{Cause, StepData};
use crate::tree::Tree;

const MAX_LISTED: usize = 10_000;

pub fn restore(
    checkpoints: &mut Checkpoints,
    tree: &Tree,
    link: &Link,
    request: &Restore,
) -> anyhow::Result<Restored> {
    checkpoints.bring_history_up_to_date(tree, link)?;
    if checkpoints.store.steps.is_empty() {
        return Ok(Restored::default());
    }
    checkpoints.take(tree, link)?;
    let history = History::of(&checkpoints.store, checkpoints.running_calls(), link);
    let (mut chosen, mode) = match &request.undo {
        Some(selection) => (
            history.to_undo(selection, request.force)?,
            if request.force { Mode::Forced } else { Mode::Undo },
        ),
        None => (history.to_redo()?, Mode::Redo),
    };
    if chosen.steps.is_empty() || mode != Mode::Redo && !history.matters(&chosen.changes) {
        return Ok(Restored::default());
    }
    let mut plan = Plan::of(&checkpoints.store, &chosen.changes, mode);
    if !request.dry_run {
        carry_out(checkpoints, &mut plan, &chosen, request, tree, link)?;
    }

    chosen.changes.retain(|path, _| !plan.is_left(path));
    let changes = report::changes(&checkpoints.store, &chosen, &Detail::Paths { offset: 0 }, link);
    let complete = plan.left.values().all(|left| matches!(left, Left::Kept(_) | Left::Lost(Reason::Derived)));
    let left = plan.left.iter().take(MAX_LISTED).map(|(path, left)| LeftAlone {
        path: path.to_string(),
        reason: left.to_string(),
        conflict: left.is_conflict() && mode != Mode::Redo,
    });
    Ok(Restored { changes, left: left.collect(), complete, warnings: Vec::new() })
}

/// All that is replaced or removed is on the disk in the store first, so that no crash can lose it.
fn carry_out(
    checkpoints: &mut Checkpoints,
    plan: &mut Plan,
    chosen: &Chosen,
    request: &Restore,
    tree: &Tree,
    link: &Link,
) -> anyhow::Result<()> {
    plan.leave_out_damaged(&checkpoints.store, link);
    let step =
        checkpoints.store.new_step(Cause::Undo { steps: Vec::new(), is_whole: false, has_conflicts: false });
    if request.undo.is_some() {
        let changes = plan.changes(&checkpoints.store);
        checkpoints.store.commit([], Some(StepData { step: step.clone(), changes, undone: Vec::new() }))?;
    }
    checkpoints.store.sync(link)?;
    let temporary_name = format!("{UNDO_TEMPORARY_PREFIX}{}", hex::encode(random::<8>()));
    checkpoints.begin_restore(&temporary_name)?;
    let failures = apply::run(&plan.actions, &checkpoints.store, tree, &temporary_name, link);
    plan.left.extend(failures.into_iter().map(|(path, error)| (path, Left::Failed(error.to_string()))));

    let is_open = |path: &&_| {
        plan.why_left(path).is_some_and(|left| left.is_conflict() || matches!(left, Left::Failed(_)))
    };
    let (open, done): (Vec<_>, Vec<_>) = chosen.changes.keys().chain(&chosen.reverted).partition(is_open);
    let has_conflicts = !open.is_empty();
    let (cause, undone) = match &request.undo {
        Some(selection) => (
            Cause::Undo { steps: chosen.steps.clone(), is_whole: selection.paths.is_empty(), has_conflicts },
            done,
        ),
        None => (Cause::Redo { undo: chosen.steps[0], has_conflicts }, open),
    };
    let undone = undone.into_iter().cloned().collect();
    checkpoints
        .store
        .commit([], Some(StepData { step: step.with_cause(cause), changes: Vec::new(), undone }))?;
    let restored: HashSet<_> = plan.actions.keys().collect();
    checkpoints.end_restore(|path| restored.contains(path), tree, link)
}

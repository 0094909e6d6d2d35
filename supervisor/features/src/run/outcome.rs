//! What the caller of a streamed command is told at its end.

use habitat_api::RunOutcome;
use habitat_protocol::call::{CallControl, End, Stop};
use habitat_protocol::conditions::Conditions;
use habitat_warden::caller::Caller;
use habitat_warden::process::Process;

const TIMED_OUT: u8 = 124;
pub const REFUSED_OR_FAILED: u8 = 125;

/// Passes on the caller's signals until the command has ended.
pub async fn outcome_of(process: &Process, caller: &mut Caller) -> RunOutcome {
    let control = async {
        loop {
            tokio::select! {
                control = caller.next() => match control {
                    Some(control) => process.control(control),
                    None => break,
                },
                () = process.suspended() => caller.tell_suspended().await,
            }
        }
        process.control(CallControl::Stop(Stop::Caller));
        process.ended().await
    };
    let ending = tokio::select! {
        ending = process.ended() => ending,
        ending = control => ending,
    };
    let status = match (&ending.end, ending.stop) {
        (_, Some(Stop::Time)) => TIMED_OUT,
        _ if ending.masked.in_binary => REFUSED_OR_FAILED,
        (End::Signaled(signal), None | Some(Stop::Caller)) => 128 + *signal as u8,
        (_, None | Some(Stop::Caller)) => ending.exit_code().map_or(REFUSED_OR_FAILED, |code| code as u8),
        _ => REFUSED_OR_FAILED,
    };
    let warnings = ending.warnings.iter().map(|warning| format!("warning: {warning}"));
    let has_failed = matches!(ending.end, End::Failed(_)) || !ending.warnings.is_empty();
    let hint = Conditions::ceiling().file_size_hint().filter(|_| has_failed);
    RunOutcome {
        call_id: process.id,
        status,
        notices: (ending.notice().into_iter().chain(ending.masking_notice()))
            .chain(warnings)
            .chain(hint)
            .collect(),
        jail: ending.jail,
        denials: ending.denials.clone(),
        held_back: ending.held_back.clone(),
        changes: ending.changes.clone(),
        goes_on: false,
        advice: None,
    }
}

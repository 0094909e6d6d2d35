//! Adds denials to a call's outcome, and masks everything that is reported to the warden.

use std::ffi::OsString;
use std::io;

use habitat_api::network::Traffic;
use habitat_api::{Denial, DenialKind};
use habitat_jail::PathRules;
use habitat_jail::PathStatus;
use habitat_jail::denials::{self, Evidence};
use habitat_protocol::call::{End, FileOutcome, Outcome, Swept};
use habitat_protocol::message::FromRunner;
use tokio::sync::{mpsc, oneshot};

use crate::masking::Masking;
use crate::output::{Output, TAIL_BYTES};

const MAX_TEXT_CHARS: usize = 4096;

/// The denials for a command that failed without being stopped, or for a file tool. `writes` is set for `file_write`.
pub fn denials(
    outcome: &Outcome,
    argv: &[OsString],
    writes: bool,
    output: &Output<'_>,
    rules: &PathRules<'_>,
) -> Vec<Denial> {
    let text = match &outcome.end {
        _ if outcome.stop.is_some() => return Vec::new(),
        End::Exited(1..) => output.tail(),
        End::File(FileOutcome { denial: Some(denial), .. }) => return vec![denial.clone()],
        End::File(file) if file.is_error => output.tail(),
        End::File(file) if writes => return Vec::from_iter(private_home_write(file, rules)),
        End::NoProgram(program) => format!("{program}: No such file or directory"),
        End::NotExecutable(problem) => problem.clone(),
        _ => return Vec::new(),
    };
    explain(argv, &text, output.masks, rules)
}

pub fn correct_ssh_ports(
    all: &mut [Denial],
    argv: &[OsString],
    output: &Output<'_>,
    ports: &[(String, u16)],
) {
    for denial in all {
        let argv = Vec::from_iter(argv.iter().map(|word| word.to_string_lossy().into_owned()));
        denials::correct_port(denial, &output.tail(), &argv, ports);
    }
}

/// Derives denials from the `text` of a failure.
pub fn explain(argv: &[OsString], text: &str, masks: &Masking<'_>, rules: &PathRules<'_>) -> Vec<Denial> {
    let argv: Vec<_> = argv.iter().map(|word| masks.mask_text(&word.to_string_lossy())).collect();
    let text = masks.mask_text(text);
    denials::explain(&Evidence {
        argv: &argv,
        output: &text[text.floor_char_boundary(text.len().saturating_sub(2 * TAIL_BYTES))..],
        workdir: &rules.plan.workdir,
        owner_home: &rules.plan.owner_home,
        jail: rules.kind,
        status_of: &|path| rules.status_of(path),
    })
}

/// Reports a write that went to the private home. An agent would otherwise believe that it had changed the owner's
/// file.
fn private_home_write(file: &FileOutcome, rules: &PathRules<'_>) -> Option<Denial> {
    let path = file.result.0["path"]
        .as_str()
        .filter(|path| rules.status_of(path.as_ref()) == PathStatus::OwnersHome)?;
    Some(Denial {
        kind: DenialKind::Write,
        target: path.to_owned(),
        reason: "this went to the jail's private home, and the owner's own home is unchanged".to_owned(),
        fix: denials::how_to_write(path.as_ref()),
    })
}

/// Runs `work`, and forwards the broker's reports to the warden until it is done and none is left.
pub async fn while_forwarding<T>(
    reports: &mut mpsc::Receiver<FromRunner>,
    output: &Output<'_>,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let (has_ended, mut ended) = oneshot::channel::<()>();
    let work = async move { work.await.inspect(|_| drop(has_ended)) };
    let forward = async {
        loop {
            tokio::select! {
                biased;
                Some(report) = reports.recv() => send(report, output).await?,
                _ = &mut ended => break,
            }
        }
        while let Ok(report) = reports.try_recv() {
            send(report, output).await?;
        }
        Ok(())
    };
    tokio::try_join!(work, forward).map(|(done, ())| done)
}

async fn send(mut report: FromRunner, output: &Output<'_>) -> io::Result<()> {
    if let FromRunner::Traffic(traffic) = &mut report {
        let Traffic { target, method, path, refused, .. } = &mut **traffic;
        [method, path, refused]
            .into_iter()
            .flatten()
            .chain([target])
            .for_each(|text| mask_and_cut(text, output.masks));
    }
    output.warden.send(report, &[]).await
}

/// Masks before truncating, because a truncated secret would not be recognised.
fn mask_and_cut(text: &mut String, masks: &Masking<'_>) {
    *text = format!("{:.MAX_TEXT_CHARS$}", masks.mask_text(text));
}

pub fn mask_denials(denials: &mut [Denial], masks: &Masking<'_>) {
    for Denial { target, reason, fix, .. } in denials {
        [target, reason, fix].into_iter().for_each(|text| mask_and_cut(text, masks));
    }
}

/// Masks every text in the outcome. A secret may be in a program's name, a file's name or a held-back file.
pub fn mask(outcome: &mut Outcome, masks: &Masking<'_>) {
    let mask = |text: &mut String| *text = masks.mask_text(text);
    match &mut outcome.end {
        End::NoProgram(text) | End::NotExecutable(text) | End::Failed(text) => mask(text),
        End::File(file) => {
            masks.mask_json(&mut file.result.0);
            // It has already been copied to `outcome.denials`.
            file.denial = None;
        }
        _ => {}
    }
    mask_denials(&mut outcome.denials, masks);
    outcome.warnings.iter_mut().for_each(mask);
    if let Some(worker) = &mut outcome.worker {
        worker.answer.iter_mut().chain(&mut worker.error).for_each(mask);
    }
    outcome.swept.iter_mut().for_each(|swept| mask_swept(swept, masks));
}

pub fn mask_swept(swept: &mut Swept, masks: &Masking<'_>) {
    let mask = |text: &mut String| *text = masks.mask_text(text);
    swept.failures.iter_mut().for_each(mask);
    for undone in swept.undone.iter_mut().chain(&mut swept.withdrawn) {
        undone.path = masks.mask_text(&undone.path.to_string_lossy()).into();
        mask(&mut undone.reason);
        mask(&mut undone.diff);
    }
}

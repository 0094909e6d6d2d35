//! The rule for each program that can be refused.

use super::Refusal;
use super::places::Position;
use super::wrappers::{self, Inner};

const DELETERS: &[&str] = &["rm", "rmdir", "shred", "unlink"];
const HARMLESS_DEVICES: &[&str] =
    &["fd", "full", "null", "pts", "random", "shm", "stderr", "stdout", "tty", "urandom", "zero"];
const POWER_VERBS: &[&str] =
    &["halt", "hibernate", "hybrid-sleep", "kexec", "poweroff", "reboot", "soft-reboot", "suspend"];

pub fn judge(name: &str, arguments: &[String], at: &Position<'_>) -> Result<(), Refusal> {
    let (options, operands) = split_options(arguments);
    if options.iter().any(|option| matches!(*option, "--help" | "--version")) {
        return Ok(());
    }
    let damage = |action, targets: &[&str]| {
        targets.iter().find_map(|target| at.protected(target)).map(|place| Refusal::Damage { action, place })
    };
    let refusal = match name {
        "rm" => damage("rm", &operands),
        "rmdir" => damage("rmdir", &operands),
        "chmod" if options.iter().any(is_recursive) => damage("a recursive chmod", &operands),
        "chown" | "chgrp" if options.iter().any(is_recursive) => {
            damage("a recursive change of owner", &operands)
        }
        "find" if find_deletes(arguments, at) => damage("a deleting find", &find_roots(arguments)),
        "dd" => operands.iter().any(|operand| writes_device(operand, at)).then_some(Refusal::Device),
        "halt" | "poweroff" | "reboot" | "shutdown" => Some(Refusal::Power),
        "init" | "telinit" => matches!(operands[..], ["0" | "6"]).then_some(Refusal::Power),
        "systemctl" | "loginctl" => {
            operands.first().filter(|verb| POWER_VERBS.contains(verb)).map(|_| Refusal::Power)
        }
        _ if name.starts_with("mkfs") || matches!(name, "fdisk" | "cfdisk" | "sfdisk" | "parted") => {
            (!matches!(arguments, [only] if only == "-h" || only == "-V")).then_some(Refusal::Disk)
        }
        _ => None,
    };
    refusal.map_or(Ok(()), Err)
}

/// The commands of `find`'s `-exec` and its relatives.
pub fn run_by_find(arguments: &[String]) -> impl Iterator<Item = &[String]> {
    arguments.split(|word| word == ";" || word == "+").filter_map(|clause| {
        let action =
            clause.iter().position(|word| matches!(&**word, "-exec" | "-execdir" | "-ok" | "-okdir"))?;
        clause.get(action + 1..)
    })
}

/// As GNU programs do, this takes options from anywhere before `--`.
fn split_options(arguments: &[String]) -> (Vec<&str>, Vec<&str>) {
    let (mut options, mut operands) = (Vec::new(), Vec::new());
    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        match word {
            "--" => operands.extend(words.by_ref()),
            "--reference" => _ = words.next(),
            _ if word.starts_with('-') => options.push(word),
            _ => operands.push(word),
        }
    }
    (options, operands)
}

fn is_recursive(option: &&str) -> bool {
    if option.starts_with("--") { option.starts_with("--rec") } else { option.contains('R') }
}

fn find_deletes(arguments: &[String], at: &Position<'_>) -> bool {
    let deletes = |words| matches!(wrappers::unwrap(words, None, &mut at.clone()), Inner::Program(name, _) if DELETERS.contains(&name));
    arguments.iter().any(|word| word == "-delete") || run_by_find(arguments).any(deletes)
}

fn find_roots(arguments: &[String]) -> Vec<&str> {
    let words = arguments.iter().map(String::as_str);
    let words = words.skip_while(|word| matches!(*word, "-H" | "-L" | "-P" | "--") || word.starts_with("-O"));
    let roots: Vec<_> = words.take_while(|word| !word.starts_with(['-', '(', '!'])).collect();
    if roots.is_empty() { vec!["."] } else { roots }
}

fn writes_device(operand: &str, at: &Position<'_>) -> bool {
    let path = operand.strip_prefix("of=").and_then(|word| at.resolve(word));
    let device = path.as_deref().and_then(|path| path.strip_prefix("/dev").ok());
    device.is_some_and(|device| !HARMLESS_DEVICES.iter().any(|harmless| device.starts_with(harmless)))
}

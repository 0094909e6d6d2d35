//! Finds what a command really runs, behind `sudo`, `env`, `sh -c` and their like.

use super::places::Position;

const SHELLS: &[&str] = &["ash", "bash", "dash", "fish", "ksh", "mksh", "sh", "zsh"];

/// A program; its options that take a value; and how many operands come before the command.
const WRAPPERS: &[(&str, &str, usize)] = &[
    ("builtin", "", 0),
    ("busybox", "", 0),
    ("chrt", "", 1),
    ("command", "", 0),
    ("doas", "-C -u", 0),
    ("env", "-C -S -a -u --argv0 --chdir --split-string --unset", 0),
    ("eval", "", 0),
    ("exec", "-a", 0),
    ("fakeroot", "-i -s", 0),
    ("flock", "-E -w --conflict-exit-code --timeout --wait", 1),
    ("ionice", "-c -n --class --classdata", 0),
    ("nice", "-n --adjustment", 0),
    ("nohup", "", 0),
    ("pkexec", "--user", 0),
    ("runuser", "-G -c -g -s -u --command --group --shell --user", 0),
    ("setsid", "", 0),
    ("stdbuf", "-e -i -o --error --input --output", 0),
    ("strace", "-E -e -o -p -s -u", 0),
    ("su", "-G -c -g -s --command --group --shell", 1),
    ("sudo", "-C -D -R -T -U -g -h -p -r -t -u --chdir --group --host --prompt --user", 0),
    ("taskset", "", 1),
    ("time", "-f -o --format --output", 0),
    ("timeout", "-k -s --kill-after --signal", 1),
    ("watch", "-n --interval", 0),
    ("xargs", "-E -I -L -P -a -d -n -s --arg-file --delimiter --max-args --max-chars --max-procs", 0),
];

pub enum Inner<'w> {
    Program(&'w str, &'w [String]),
    Script(String),
    /// No installed program runs, or none that can be known.
    Nothing,
}

/// `input` is the command's here-document. A wrapper that changes folder moves `at`.
pub fn unwrap<'w>(mut words: &'w [String], input: Option<&str>, at: &mut Position<'_>) -> Inner<'w> {
    while let Some((first, rest)) = words.split_first() {
        words = rest;
        if is_assignment(first) {
            continue;
        }
        let Some(name) = at.program(first) else { break };
        if SHELLS.contains(&name) {
            return shell_script(words, input)
                .map_or(Inner::Nothing, |script| Inner::Script(script.to_owned()));
        }
        let Some(&(_, valued, mut operands)) = WRAPPERS.iter().find(|wrapper| wrapper.0 == name) else {
            return Inner::Program(name, words);
        };
        while let Some((word, rest)) = words.split_first() {
            if !word.starts_with('-') {
                let Some(fewer) = operands.checked_sub(1) else { break };
                (words, operands) = (rest, fewer);
                continue;
            }
            words = rest;
            let (option, value) = match option_with_value(word, valued) {
                Some((option, "")) => (option, words.split_off_first().map_or("", String::as_str)),
                Some(attached) => attached,
                None => (word.as_str(), ""),
            };
            match (name, option) {
                (_, "--help" | "--version") | ("command", "-v" | "-V") | ("sudo", "-l") => {
                    return Inner::Nothing;
                }
                ("env", "-C" | "--chdir") | ("sudo", "-D" | "--chdir") => at.move_to(value),
                ("su" | "runuser", "-c" | "--command") => return Inner::Script(value.to_owned()),
                ("env", "-S" | "--split-string") => {
                    return Inner::Script(format!("{value} {}", words.join(" ")));
                }
                ("flock", "-c" | "--command") => return Inner::Script(words.join(" ")),
                _ => {}
            }
        }
        if matches!(name, "eval" | "watch") {
            return Inner::Script(words.join(" "));
        }
    }
    Inner::Nothing
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| !name.contains('/'))
}

/// Finds an option of `valued` in `--name=value` or in a cluster, with whatever is attached to it.
fn option_with_value<'w>(word: &'w str, valued: &'static str) -> Option<(&'w str, &'w str)> {
    if word.starts_with("--") {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        return valued.split(' ').any(|option| option == name).then_some((name, value));
    }
    let letters = valued.split(' ').filter(|option| option.len() == 2);
    let found = letters.filter_map(|option| Some((option, word.split_once(option.strip_prefix('-')?)?.1)));
    found.max_by_key(|(_, attached)| attached.len())
}

fn shell_script<'w>(arguments: &'w [String], input: Option<&'w str>) -> Option<&'w str> {
    let (mut from_argument, mut from_input) = (false, false);
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if matches!(word.as_str(), "--rcfile" | "--init-file") {
            words.next();
        } else if !word.starts_with(['-', '+']) {
            return if from_argument { Some(word) } else { input.filter(|_| from_input) };
        } else if !word.starts_with("--") {
            // `-n` only checks the syntax.
            if word.starts_with('-') && word.contains('n') {
                return None;
            }
            from_argument |= word.contains('c');
            from_input |= word.contains('s');
            if word.ends_with(['o', 'O']) {
                words.next();
            }
        }
    }
    input
}

//! Splits a shell script into simple commands, in one pass.
//!
//! `shlex` knows no operators or here-documents, and a full parser rejects other shells' syntax and recurses
//! without bound. This reader takes any text. It removes quotes and leaves variables as they are written.

use super::Refusal;

const DEEPEST_NESTING: usize = 32;
/// Stands for a command's output.
const UNKNOWN: &str = "$_";
const WORD_ENDS: &str = " \t\n;&|()<>";

#[derive(Default)]
pub struct Script {
    pub steps: Vec<Step>,
    /// Here-documents and here-strings.
    pub inputs: Vec<String>,
}

pub enum Step {
    Run(Command),
    Define(String),
    EnterSubshell,
    LeaveSubshell,
    /// What follows runs in place of what came before.
    OtherBranch,
}

#[derive(Default)]
pub struct Command {
    pub words: Vec<String>,
    /// An index into `Script::inputs`.
    pub input: Option<usize>,
    /// It feeds a pipe or runs in the background.
    pub forks: bool,
}

pub fn read(text: &str) -> Result<Script, Refusal> {
    let mut reader = Reader { rest: text, script: Script::default(), awaited: Vec::new(), depth: 0 };
    reader.commands(None)?;
    Ok(reader.script)
}

/// A here-document, whose text starts on the next line.
struct Awaited {
    end: String,
    strips_tabs: bool,
    input: usize,
}

struct Reader<'a> {
    rest: &'a str,
    script: Script,
    awaited: Vec<Awaited>,
    depth: usize,
}

impl Reader<'_> {
    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn next(&mut self) -> Option<char> {
        let mut letters = self.rest.chars();
        let letter = letters.next();
        self.rest = letters.as_str();
        letter
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn eat_any(&mut self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.eat(prefix))
    }

    fn subshell(&mut self, closer: char) -> Result<(), Refusal> {
        if self.depth == DEEPEST_NESTING {
            return Err(Refusal::TooDeep);
        }
        self.depth += 1;
        self.script.steps.push(Step::EnterSubshell);
        self.commands(Some(closer))?;
        self.script.steps.push(Step::LeaveSubshell);
        self.depth -= 1;
        Ok(())
    }

    fn commands(&mut self, closer: Option<char>) -> Result<(), Refusal> {
        let mut command = Command::default();
        // Set inside `[[ … ]]` and a `case` pattern, where words are no commands and operators are text.
        let mut text_until: Option<&str> = None;
        while let Some(letter) = self.peek() {
            if self.eat_any(&[" ", "\t", "\\\n"]) {
            } else if letter == '#' {
                self.rest = self.rest.trim_start_matches(|letter| letter != '\n');
            } else if self.eat("\n") {
                self.finish(&mut command, false);
                self.here_documents();
            } else if let Some(end) = text_until {
                if self.eat(end) || end == ")" && self.eat("esac") {
                    text_until = None;
                } else if WORD_ENDS.contains(letter) {
                    self.next();
                } else {
                    self.word(None)?;
                }
            } else if Some(letter) == closer {
                self.next();
                break;
            } else if self.eat_any(&[";;&", ";;", ";&"]) {
                self.finish(&mut command, false);
                self.script.steps.push(Step::OtherBranch);
                text_until = Some(")");
            } else if self.eat_any(&["<(", ">("]) {
                self.subshell(')')?;
                command.words.push(UNKNOWN.to_owned());
            } else if self.redirection(&mut command, closer)? {
            } else if self.eat_any(&["&&", "||", ";", ")"]) {
                self.finish(&mut command, false);
            } else if self.eat_any(&["|", "&"]) {
                self.finish(&mut command, true);
            } else if self.eat("(") {
                self.parenthesis(&mut command)?;
            } else {
                let word = self.word(closer)?;
                match (command.words.as_slice(), word.as_str()) {
                    ([], "!" | "{" | "}" | "do" | "if" | "then" | "until" | "while") => {}
                    ([], "elif" | "else") => self.script.steps.push(Step::OtherBranch),
                    ([], "[[") => text_until = Some("]]"),
                    ([first, _], "in") if first == "case" => text_until = Some(")"),
                    ([first], _) if first == "function" => {
                        command.words.clear();
                        self.script.steps.push(Step::Define(word));
                    }
                    // The descriptor of `2>file`.
                    _ if self.rest.starts_with(['<', '>']) && word.parse::<u8>().is_ok() => {}
                    _ => command.words.push(word),
                }
                if text_until.is_some() {
                    command.words.clear();
                }
            }
        }
        self.finish(&mut command, false);
        Ok(())
    }

    fn finish(&mut self, command: &mut Command, forks: bool) {
        let command = std::mem::take(command);
        if !command.words.is_empty() {
            self.script.steps.push(Step::Run(Command { forks, ..command }));
        }
    }

    /// What follows a `(`: arithmetic, a function's definition or a subshell.
    fn parenthesis(&mut self, command: &mut Command) -> Result<(), Refusal> {
        if self.peek() == Some('(') {
            self.bracketed('(', ')');
        } else if let Some(rest) = self.rest.trim_start_matches(' ').strip_prefix(')') {
            self.rest = rest;
            self.script.steps.extend(command.words.pop().map(Step::Define));
        } else {
            self.subshell(')')?;
        }
        Ok(())
    }

    /// Whether there was one to read.
    fn redirection(&mut self, command: &mut Command, closer: Option<char>) -> Result<bool, Refusal> {
        let operators = ["<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">"];
        let Some(operator) = operators.into_iter().find(|operator| self.eat(operator)) else {
            return Ok(false);
        };
        self.rest = self.rest.trim_start_matches([' ', '\t']);
        let mut word = self.word(closer)?;
        if operator.starts_with("<<") {
            let input = self.script.inputs.len();
            if operator != "<<<" {
                self.awaited.push(Awaited {
                    end: std::mem::take(&mut word),
                    strips_tabs: operator == "<<-",
                    input,
                });
            }
            self.script.inputs.push(word);
            command.input = Some(input);
        }
        Ok(true)
    }

    fn here_documents(&mut self) {
        for Awaited { end, strips_tabs, input } in std::mem::take(&mut self.awaited) {
            while !self.rest.is_empty() {
                let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
                self.rest = rest;
                if end == if strips_tabs { line.trim_start_matches('\t') } else { line } {
                    break;
                }
                self.script.inputs[input].extend([line, "\n"]);
            }
        }
    }

    fn word(&mut self, closer: Option<char>) -> Result<String, Refusal> {
        let mut word = String::new();
        let mut in_quotes = false;
        while let Some(letter) = self.peek() {
            // An array, or a pattern such as `!(a|b)`.
            let opens_list = letter == '(' && word.len() > 1 && word.ends_with(['=', '!', '@', '+']);
            if !in_quotes && !opens_list && (WORD_ENDS.contains(letter) || Some(letter) == closer) {
                break;
            }
            self.next();
            match letter {
                '"' => in_quotes = !in_quotes,
                '\'' if !in_quotes => {
                    let (quoted, rest) = self.rest.split_once('\'').unwrap_or((self.rest, ""));
                    word += quoted;
                    self.rest = rest;
                }
                '(' if !in_quotes => self.bracketed('(', ')'),
                '\\' => match self.next() {
                    None | Some('\n') => {}
                    Some(kept) if in_quotes && !"\"\\$`".contains(kept) => word.extend(['\\', kept]),
                    Some(escaped) => word.push(escaped),
                },
                '`' => {
                    self.subshell('`')?;
                    word += UNKNOWN;
                }
                '$' => self.expansion(&mut word, in_quotes)?,
                _ => word.push(letter),
            }
        }
        Ok(word)
    }

    /// What follows a `$`.
    fn expansion(&mut self, word: &mut String, in_quotes: bool) -> Result<(), Refusal> {
        let start = self.rest;
        if self.eat("{") {
            self.bracketed('{', '}');
            word.extend(["$", start.strip_suffix(self.rest).unwrap_or_default()]);
        } else if self.eat("(") {
            if self.peek() == Some('(') {
                self.bracketed('(', ')');
            } else {
                self.subshell(')')?;
            }
            *word += UNKNOWN;
        } else if !in_quotes && self.eat("'") {
            while let Some(letter) = self.next().filter(|&letter| letter != '\'') {
                let escaped = |escaped| if escaped == 'n' { '\n' } else { escaped };
                word.extend(if letter == '\\' { self.next().map(escaped) } else { Some(letter) });
            }
        } else {
            word.push('$');
        }
        Ok(())
    }

    /// Skips past the bracket that closes the one just read.
    fn bracketed(&mut self, open: char, close: char) {
        let mut unclosed = 1_usize;
        while unclosed > 0
            && let Some(letter) = self.next()
        {
            unclosed = unclosed + usize::from(letter == open) - usize::from(letter == close);
        }
    }
}

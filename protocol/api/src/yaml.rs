//! A settings file as a tree that remembers its lines.
//!
//! Serde is not used here: its errors quote the value at fault, which may be a secret, and it reads `1.10` as
//! `1.1`. Every scalar stays the text that was written, and every error starts with `FILE:LINE:`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput};

const DEPTH: usize = 16;
/// The size limit of the parsed tree. Each copy that an alias makes counts.
const TREE_BYTES: usize = 1024 * 1024;
const BYTES_PER_NODE: usize = 16;
const QUOTE_SIGNS: &str = "put quotes around a value that starts with a sign such as @, * or !";

#[derive(Clone)]
pub struct Node {
    file: &'static str,
    line: usize,
    value: Value,
}

#[derive(Clone)]
enum Value {
    Empty,
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone)]
pub struct Entry {
    pub key: String,
    line: usize,
    pub value: Node,
}

/// A file without a document reads as an empty value.
pub fn parse(file: &'static str, bytes: &[u8]) -> Result<Node, String> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = 1 + bytes.iter().take(error.valid_up_to()).filter(|&&byte| byte == b'\n').count();
        format!("{file}:{line}: expected UTF-8 text; save the file as UTF-8")
    })?;
    let parser = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let mut reader = Reader { file, line: 1, parser, anchors: BTreeMap::new(), room: TREE_BYTES };
    let mut root = Node { file, line: 1, value: Value::Empty };
    while let Some(document) = reader.node(0)? {
        match (&root.value, &document.value) {
            (_, Value::Empty) => {}
            (Value::Empty, _) => root = document,
            _ => return Err(document.error("expected one document; remove the `---` above this line")),
        }
    }
    Ok(root)
}

pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// A name for an error message. What does not look like a name may be a misplaced secret, and is left out.
pub fn shown(name: &str) -> String {
    let is_name = (1..=32).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.@*".contains(&byte));
    if is_name { format!("`{name}`") } else { "this".to_owned() }
}

impl Node {
    /// Every scalar is a string.
    pub fn into_json(self) -> serde_json::Value {
        match self.value {
            Value::Empty => serde_json::Value::Null,
            Value::Text(text) => text.into(),
            Value::List(items) => items.into_iter().map(Self::into_json).collect(),
            Value::Map(entries) => {
                entries.into_iter().map(|entry| (entry.key, entry.value.into_json())).collect()
            }
        }
    }

    pub fn error(&self, problem: impl Display) -> String {
        format!("{}:{}: {problem}", self.file, self.line)
    }

    pub fn expected(&self, form: impl Display) -> String {
        self.error(format_args!("expected {form}"))
    }

    pub fn text(&self, form: &str) -> Result<&str, String> {
        match &self.value {
            Value::Text(text) if !text.contains('\0') => Ok(text),
            _ => Err(self.expected(form)),
        }
    }

    /// Reads a list. A single value is refused, because `deny: a, b` would silently deny neither.
    pub fn list(&self, example: &str) -> Result<&[Node], String> {
        match &self.value {
            Value::Empty => Ok(&[]),
            Value::List(items) => Ok(items),
            _ => Err(self.expected(format_args!("a list, such as [{example}]"))),
        }
    }

    /// A map whose keys the user chooses.
    pub fn entries(&self, form: &str) -> Result<&[Entry], String> {
        match &self.value {
            Value::Empty => Ok(&[]),
            Value::Map(entries) => Ok(entries),
            _ => Err(self.expected(form)),
        }
    }

    /// A map with fixed keys: the value of each of `keys`, in their order.
    pub fn fields<const N: usize>(&self, keys: [&str; N]) -> Result<[Option<&Node>; N], String> {
        let choices = keys.join(", ");
        let entries = self.entries(&format!("`key: value` pairs, with keys among: {choices}"))?;
        match entries.iter().find(|entry| !keys.contains(&entry.key.as_str())) {
            None => {
                Ok(keys.map(|key| entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)))
            }
            Some(entry) => Err(entry
                .error(format_args!("{} is not a key here; expected one of: {choices}", shown(&entry.key)))),
        }
    }
}

impl Entry {
    /// An error at the key's line.
    pub fn error(&self, problem: impl Display) -> String {
        format!("{}:{}: {problem}", self.value.file, self.line)
    }
}

struct Reader<'a> {
    file: &'static str,
    line: usize,
    parser: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Node>,
    room: usize,
}

impl Reader<'_> {
    fn error(&self, problem: impl Display) -> String {
        format!("{}:{}: {problem}", self.file, self.line)
    }

    /// The next node, or nothing at the end of a list, a map or the file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, String> {
        loop {
            let Some(event) = self.parser.next() else { return Ok(None) };
            let (event, span) = event.map_err(|error| {
                self.line = error.marker().line();
                match error.kind() {
                    ErrorKind::UnexpectedCharacter { .. } | ErrorKind::UnknownAnchor => {
                        self.error(format_args!("not valid YAML; {QUOTE_SIGNS}"))
                    }
                    problem => self.error(format_args!("not valid YAML: {problem}")),
                }
            })?;
            let line = span.start.line();
            self.line = line;
            let (value, anchor) = match event {
                Event::Scalar { tag: Some(_), .. }
                | Event::SequenceStart { tag: Some(_), .. }
                | Event::MappingStart { tag: Some(_), .. } => {
                    return Err(self.error(format_args!("YAML tags are not supported; {QUOTE_SIGNS}")));
                }
                Event::Scalar { value, style, anchor_id, .. } => {
                    self.charge(value.len(), depth)?;
                    let is_null = matches!(style, ScalarStyle::Plain { .. })
                        && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                    (if is_null { Value::Empty } else { Value::Text(value.into_owned()) }, anchor_id)
                }
                Event::SequenceStart { anchor_id, .. } => (self.list(depth)?, anchor_id),
                Event::MappingStart { anchor_id, .. } => (self.map(depth)?, anchor_id),
                Event::Alias { anchor_id, .. } => {
                    let anchored = self.anchors.get(&anchor_id).cloned();
                    let copy =
                        anchored.ok_or_else(|| self.error("an alias cannot be inside its own anchor"))?;
                    self.charge_copy(&copy, depth)?;
                    (copy.value, 0)
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
                _ => continue,
            };
            let node = Node { file: self.file, line, value };
            if anchor != 0 {
                self.anchors.insert(anchor, node.clone());
            }
            return Ok(Some(node));
        }
    }

    fn list(&mut self, depth: usize) -> Result<Value, String> {
        self.charge(0, depth)?;
        let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
        items.collect::<Result<_, _>>().map(Value::List)
    }

    fn map(&mut self, depth: usize) -> Result<Value, String> {
        self.charge(0, depth)?;
        let mut entries = Vec::new();
        let mut keys = BTreeSet::new();
        while let Some(key_node) = self.node(depth + 1)? {
            let key = key_node.text("a name before the colon")?.to_owned();
            if !keys.insert(key.clone()) {
                return Err(key_node.error(format_args!("{} is given twice; keep one", shown(&key))));
            }
            let mut value = self.node(depth + 1)?.ok_or_else(|| key_node.expected("a value"))?;
            if matches!(value.value, Value::Empty) {
                value.line = key_node.line;
            }
            entries.push(Entry { key, line: key_node.line, value });
        }
        Ok(Value::Map(entries))
    }

    fn charge(&mut self, bytes: usize, depth: usize) -> Result<(), String> {
        if depth > DEPTH {
            return Err(self.error(format_args!("expected at most {DEPTH} levels of nesting")));
        }
        let room = self.room.checked_sub(bytes + BYTES_PER_NODE);
        self.room =
            room.ok_or_else(|| self.error("expected at most 1 MiB of settings, with aliases expanded"))?;
        Ok(())
    }

    fn charge_copy(&mut self, node: &Node, depth: usize) -> Result<(), String> {
        self.charge(if let Value::Text(text) = &node.value { text.len() } else { 0 }, depth)?;
        match &node.value {
            Value::Empty | Value::Text(_) => Ok(()),
            Value::List(items) => items.iter().try_for_each(|item| self.charge_copy(item, depth + 1)),
            Value::Map(entries) => entries.iter().try_for_each(|entry| {
                self.charge(entry.key.len(), depth)?;
                self.charge_copy(&entry.value, depth + 1)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(text: impl AsRef<[u8]>) -> String {
        parse("f.yaml", text.as_ref()).err().unwrap()
    }

    #[test]
    fn an_alias_is_a_copy_and_copies_are_bounded() {
        let root = parse("f.yaml", b"a: &x [1.10]\nb: *x\n").unwrap();
        let [_, b] = root.fields(["a", "b"]).unwrap();
        assert_eq!(b.unwrap().list("").unwrap()[0].text("").unwrap(), "1.10");

        let tenfold = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
        let bomb: String = (1..12).map(tenfold).collect();
        assert!(problem(format!("a0: &a0 x\n{bomb}")).contains("1 MiB"));
        assert!(problem("a: &x [*x]").starts_with("f.yaml:1:"));
    }

    #[test]
    fn what_is_not_one_plain_document_is_refused_with_its_line() {
        assert!(problem("a: 1\na: 2\n").starts_with("f.yaml:2: `a` is given twice"));
        assert!(problem("a: 1\n---\nb: 2\n").starts_with("f.yaml:3: expected one document"));
        assert!(problem(b"a: 1\nb: \xe9\n").starts_with("f.yaml:2: expected UTF-8"));
        assert!(problem("- ".repeat(100_000)).starts_with("f.yaml:1:"));
        assert!(problem("[".repeat(100_000)).starts_with("f.yaml:1:"));
        for unquoted in ["a: [@file]", "a: [*.pem]", "a: !x y"] {
            assert!(problem(unquoted).contains("put quotes"), "{unquoted}");
        }
        assert!(parse("f.yaml", b"---\na: ['@file', '*.pem', '!x']\n---\n").is_ok());
    }
}

//! What the servers have received.

use serde_json::Value;

use super::Network;

impl Network {
    /// The whole log, as JSON Lines.
    pub fn received(&self) -> String {
        std::fs::read_to_string(self.folder.join("log.jsonl")).unwrap_or_default()
    }

    /// The entries of one kind, oldest first:
    ///
    /// - `lookup {name, type}`
    /// - `connection {address, port}`, with the server's end of it
    /// - `request {host, method, path, version, headers, sni, peer}`, with the client's port as `peer`
    /// - `body {text}`, for a path that has no route of its own
    /// - `chat {body, at}`, for a request to the scripted model
    /// - `issued {token}`
    /// - `proxied {by, target, login}`
    pub fn logged(&self, kind: &str) -> Vec<Value> {
        let entries = self.received();
        let whole_lines = entries.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let entries = whole_lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        entries.filter(|entry| entry["kind"] == kind).collect()
    }

    /// One field of each such entry, as text.
    pub fn logged_field(&self, kind: &str, field: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.logged(kind).iter().map(|entry| text(&entry[field])).collect()
    }

    /// The names that the name server was asked for, sorted and each once.
    pub fn looked_up(&self) -> Vec<String> {
        let mut names = self.logged_field("lookup", "name");
        names.sort();
        names.dedup();
        names
    }

    /// The path and query of each request.
    pub fn paths(&self) -> Vec<String> {
        self.logged_field("request", "path")
    }

    #[track_caller]
    pub fn last_request(&self) -> Value {
        self.logged("request").pop().expect("no request has arrived")
    }
}

//! Which items a search means. The columns that it looks at are not signed, so the caller checks what it finds.

use std::path::Path;

use habitat_api::{Library, Reference};

use crate::json;
use crate::row::Value;
use crate::tables::injections::overlaps;

/// Conditions that must all hold. Each has a `?` if it has a value.
#[derive(Clone, Default)]
pub struct ItemFilter(Vec<(&'static str, Option<Value>)>);

impl ItemFilter {
    pub fn with_id(self, id: i64) -> Self {
        self.and("id = ?", id)
    }

    pub fn after(self, id: i64) -> Self {
        self.and("id > ?", id)
    }

    pub fn titled(self, title: &str) -> Self {
        self.and("title = ?", title)
    }

    /// `name` is an id, a title or `tag:T`. A tag that an agent has given does not count.
    pub fn named(self, name: &Reference) -> Self {
        // No title or tag has a control character, and PostgreSQL takes no NUL.
        let text = name.0.replace(char::is_control, "\n");
        match (name.as_id(), text.strip_prefix("tag:")) {
            (Some(id), _) => self.with_id(id),
            (_, Some(tag)) => self.and("id IN (SELECT item_id FROM item_tags WHERE tag = ?)", tag),
            _ => self.titled(&text),
        }
    }

    /// Whether the owner or an agent has given the tag.
    pub fn tagged(self, tag: &str) -> Self {
        self.and("id IN (SELECT item_id FROM item_tags WHERE tag = ? OR tag = '\t' || ?)", tag)
    }

    /// `word` is in lower case.
    pub fn containing(self, word: &str) -> Self {
        self.and("words LIKE ? ESCAPE '!'", pattern_containing(word))
    }

    pub fn in_library(mut self, library: Library) -> Self {
        // Not a parameter, so that the query planner sees that the Agent library's index applies.
        self.0.push((if library == Library::Agent { "library = 'agent'" } else { "library = 'user'" }, None));
        self
    }

    /// It may also find an item that has this path in another field.
    pub fn in_workspace(self, workspace: &Path) -> Self {
        self.and("details LIKE ? ESCAPE '!'", pattern_containing(&json(&workspace)))
    }

    /// In this workspace, or in one that overlaps it.
    pub fn injected_near(self, workspace: &Path) -> Self {
        self.and(concat!("id IN (SELECT item_id FROM injections WHERE ", overlaps!(), ")"), workspace)
    }

    pub fn without_workspaces(self) -> Self {
        self.and("details LIKE ?", r#"%"workspaces":[]%"#)
    }

    /// Stored before format 4, which gave items their workspaces.
    pub fn from_before_workspaces(self) -> Self {
        self.and("details NOT LIKE ?", r#"%"workspaces":[%"#)
    }

    pub fn made_by(self, principal: &str) -> Self {
        self.and("details LIKE ?", format!(r#"%"made_by":"{principal}"%"#))
    }

    pub fn with_hosts(self) -> Self {
        self.and("details NOT LIKE ?", r#"%"hosts":[]%"#)
    }

    fn and(mut self, condition: &'static str, value: impl Into<Value>) -> Self {
        self.0.push((condition, Some(value.into())));
        self
    }

    pub(super) fn select(self, columns: &str, limit: i64) -> (String, Vec<Value>) {
        let mut values = Vec::new();
        let numbered = self.0.into_iter().map(|(text, value)| {
            values.extend(value);
            text.replace('?', &format!("${}", values.len()))
        });
        let conditions = Vec::from_iter(numbered).join(" AND ");
        values.push(limit.into());
        (
            format!("SELECT {columns} FROM items WHERE {conditions} ORDER BY id LIMIT ${}", values.len()),
            values,
        )
    }
}

fn pattern_containing(part: &str) -> String {
    format!("%{}%", part.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

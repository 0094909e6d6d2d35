//! Which vault items a profile may use. A selector is an id, a title or `tag:T`.

use habitat_api::yaml::Node;
use habitat_api::{Item, Library, Reference};

use super::SecretRule;

const TAG: &str = "tag:";

#[derive(Clone)]
pub struct SecretRules {
    /// Without it, a workspace's Agent items are allowed, and the owner is asked about all others.
    pub allow: Option<Vec<String>>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
}

impl SecretRules {
    /// Whether the owner has given it by name, and so in every workspace.
    pub fn gives_by_name(&self, item: &Item, attach: &[String]) -> bool {
        self.allow.iter().flatten().chain(attach).any(|selector| names(selector, item))
    }

    pub fn judge(&self, item: &Item, attach: &[String]) -> SecretRule {
        let is_named_in = |selectors: &[String]| selectors.iter().any(|selector| names(selector, item));
        if self.deny.iter().any(|selector| may_mean(selector, item)) {
            SecretRule::Deny
        } else if self.ask.iter().any(|selector| may_mean(selector, item)) {
            SecretRule::Ask
        } else if is_named_in(attach)
            || self.allow.as_deref().map_or(item.library == Library::Agent, is_named_in)
        {
            SecretRule::Allow
        } else if self.allow.is_none() {
            SecretRule::Unlisted
        } else {
            SecretRule::Deny
        }
    }
}

pub fn read_selector(node: &Node) -> Result<String, String> {
    const FORM: &str = "an item's id, its title or \"tag:NAME\", without wildcards";
    let text = node.text(FORM)?;
    let selector =
        text.strip_prefix(TAG).map_or_else(|| text.to_owned(), |tag| format!("{TAG}{}", tag.trim()));
    // `deny: ["*"]` must not pass for a rule that denies something.
    if selector.is_empty() || selector == TAG || selector.contains('*') {
        return Err(node.expected(FORM));
    }
    Ok(selector)
}

fn names(selector: &str, item: &Item) -> bool {
    match (selector.strip_prefix(TAG), Reference(selector.to_owned()).as_id()) {
        // An import makes tags of folders, so a tag gives no User item.
        (Some(tag), _) => {
            item.tags.iter().any(|own| own == tag) && !item.has_agents_tags && item.library == Library::Agent
        }
        (None, Some(id)) => item.id == id,
        (None, None) => item.title == selector && !item.has_agents_title,
    }
}

/// A rule that restricts also catches another case, and a title that looks like an id or a tag.
fn may_mean(selector: &str, item: &Item) -> bool {
    let selector = selector.to_lowercase();
    names(&selector, item)
        || item.title.to_lowercase() == selector
        || selector.strip_prefix(TAG).is_some_and(|tag| item.tags.iter().any(|own| own.to_lowercase() == tag))
}

//! What a model is told of the items that it may use.

use habitat_api::{Delivery, Fault, Item, ListItems};
use habitat_policy::principal::Principal;
use habitat_policy::profiles::{Profile, SecretRule};

use super::SecretPlanner;

const MOST_DESCRIBED: usize = 50;

impl SecretPlanner {
    /// The titles and fields that a profile may use, for a model to read. What tools have written is left out.
    pub async fn describe(&self, who: &Principal, profile: &Profile) -> Result<String, Fault> {
        let first = ListItems { limit: Some(MOST_DESCRIBED as u32 + 1), ..ListItems::default() };
        let location = self.grants.location(&who.context).await?;
        let items = self.vault.items_shown(&location, profile, &first, |item| item.made_by.is_none()).await?;
        let usable = items.iter().map(|item| match location.rule(profile, item) {
            SecretRule::Allow => describe(item, ""),
            _ => describe(item, "; the owner is asked first"),
        });
        let mut named: Vec<_> = usable.collect();
        if named.len() > MOST_DESCRIBED {
            named.truncate(MOST_DESCRIBED);
            named.push("and more".to_owned());
        }
        Ok(if named.is_empty() {
            "None is available.".to_owned()
        } else {
            format!("Available: {}.", named.join("; "))
        })
    }
}

fn describe(item: &Item, condition: &str) -> String {
    let hosts = Vec::from_iter(item.hosts.iter().map(ToString::to_string)).join(", ");
    let opens = if hosts.is_empty() { hosts } else { format!("; opens {hosts}") };
    let variable = item.variable();
    let how = match item.delivery {
        Delivery::Injected => String::new(),
        Delivery::Brokered => {
            let mut places = format!("the {} header", item.header.as_deref().unwrap_or("Authorization"));
            places.extend(item.query.iter().map(|name| format!(", the query parameter {name}")));
            places.extend(item.in_path.then_some(", the path"));
            places.extend(item.body_field.iter().map(|name| format!(", the body's field {name}")));
            format!("; ${variable} is a placeholder that works in {places} and for git")
        }
        Delivery::Postgres => {
            format!("; ${variable} and the PG* variables connect to its PostgreSQL database")
        }
        Delivery::Aws => "; sets the AWS_* variables, for the aws command and the SDKs".to_owned(),
        Delivery::SshAgent => "; an ssh key, for ssh and git".to_owned(),
    };
    let site = item
        .url
        .as_ref()
        .map(|url| format!("; browser_type works at {:.200}", url.split(['?', '#']).next().unwrap_or(url)));
    let site = site.filter(|site| !site.contains('@')).unwrap_or_default();
    format!("{:?} ({:.300}{opens}{site}{how}{condition})", item.title, item.fields.join(", "))
}

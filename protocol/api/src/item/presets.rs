//! The kinds of credential that Habitat knows how to broker. To add one, add an entry to [`PRESETS`].

use super::{DatabaseUrl, Delivery, Fields, Item, ItemChanges};
use crate::network::{Endpoint, HTTPS_PORT};

pub struct Preset {
    pub name: &'static str,
    /// For `--help`.
    pub about: &'static str,
    pub delivery: Delivery,
    /// The variable in which the service's own clients look for it.
    pub variable: Option<&'static str>,
    pub hosts: &'static [&'static str],
    /// Where those hosts redirect to. A call may reach them too, and the value is never sent there.
    pub download_hosts: &'static [&'static str],
    pub header: Option<&'static str>,
    pub query: Option<&'static str>,
    /// Only this service's tokens start with one of these.
    pub prefixes: &'static [&'static str],
}

const TOKEN: Preset = Preset {
    name: "",
    about: "",
    delivery: Delivery::Brokered,
    variable: None,
    hosts: &[],
    download_hosts: &[],
    header: None,
    query: None,
    prefixes: &[],
};

const POSTGRES: Preset = Preset {
    name: "postgres",
    about: "A postgres:// URL. Commands get it, and the PG* variables, with a placeholder for the password",
    delivery: Delivery::Postgres,
    variable: Some("DATABASE_URL"),
    ..TOKEN
};

const AWS: Preset = Preset {
    name: "aws",
    about: "An AWS secret key, with --username KEY_ID; --host names an S3-compatible server instead of AWS",
    delivery: Delivery::Aws,
    variable: Some("AWS_SECRET_ACCESS_KEY"),
    hosts: &["*.amazonaws.com", "*.api.aws"],
    ..TOKEN
};

#[rustfmt::skip]
pub const PRESETS: &[Preset] = &[
    Preset {
        name: "github", about: "A token for git and gh, at github.com unless --host names another server",
        variable: Some("GH_TOKEN"), hosts: &["github.com", "api.github.com", "uploads.github.com"],
        download_hosts: &[
            "codeload.github.com", "github-cloud.githubusercontent.com", "github-cloud.s3.amazonaws.com", "lfs.github.com",
            "media.githubusercontent.com", "objects.githubusercontent.com", "raw.githubusercontent.com",
            "release-assets.githubusercontent.com",
        ],
        prefixes: &["ghp_", "gho_", "ghs_", "ghu_", "github_pat_"], ..TOKEN
    },
    Preset {
        name: "gitlab", about: "A token for git and glab, at gitlab.com unless --host names another server",
        variable: Some("GITLAB_TOKEN"), hosts: &["gitlab.com", "registry.gitlab.com"], header: Some("private-token"),
        prefixes: &["glpat-"], ..TOKEN
    },
    POSTGRES,
    AWS,
    Preset {
        name: "anthropic", about: "A key for Anthropic's API", variable: Some("ANTHROPIC_API_KEY"),
        hosts: &["api.anthropic.com"], header: Some("x-api-key"), prefixes: &["sk-ant-api03-"], ..TOKEN
    },
    Preset {
        name: "openai", about: "A key for OpenAI's API", variable: Some("OPENAI_API_KEY"),
        hosts: &["api.openai.com"], prefixes: &["sk-proj-", "sk-svcacct-"], ..TOKEN
    },
    Preset {
        name: "gemini", about: "A key for Google's Gemini API", variable: Some("GEMINI_API_KEY"),
        hosts: &["generativelanguage.googleapis.com"], header: Some("x-goog-api-key"), query: Some("key"), ..TOKEN
    },
    Preset {
        name: "mistral", about: "A key for Mistral's API", variable: Some("MISTRAL_API_KEY"), hosts: &["api.mistral.ai"], ..TOKEN
    },
    Preset {
        name: "deepseek", about: "A key for DeepSeek's API", variable: Some("DEEPSEEK_API_KEY"),
        hosts: &["api.deepseek.com"], ..TOKEN
    },
    Preset {
        name: "groq", about: "A key for Groq's API", variable: Some("GROQ_API_KEY"),
        hosts: &["api.groq.com"], prefixes: &["gsk_"], ..TOKEN
    },
    Preset {
        name: "xai", about: "A key for xAI's API", variable: Some("XAI_API_KEY"), hosts: &["api.x.ai"], prefixes: &["xai-"], ..TOKEN
    },
    Preset {
        name: "openrouter", about: "A key for OpenRouter", variable: Some("OPENROUTER_API_KEY"),
        hosts: &["openrouter.ai"], prefixes: &["sk-or-v1-"], ..TOKEN
    },
    Preset {
        name: "ssh", about: "A private key on stdin, which commands use through an agent that only signs",
        delivery: Delivery::SshAgent, ..TOKEN
    },
    Preset {
        name: "gpg", about: "The same for what `gpg --export-secret-keys --armor KEY` prints, to sign commits and tags",
        delivery: Delivery::SshAgent, ..TOKEN
    },
];

/// The shortest token of any of these services, after its prefix.
const TOKEN_CHARACTERS: usize = 20;

impl Preset {
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    /// The preset that an item is set up as. Items do not record which one made them.
    pub fn of(item: &Item) -> Option<&'static Self> {
        match item.delivery {
            Delivery::Postgres => Some(&POSTGRES),
            Delivery::Aws => Some(&AWS),
            _ => PRESETS.iter().find(|preset| {
                (preset.delivery, item.delivery) == (Delivery::Brokered, Delivery::Brokered)
                    && endpoints(preset.hosts).iter().all(|host| item.hosts.contains(host))
            }),
        }
    }

    /// The preset that can broker these values. `username` is the item's.
    pub fn recognize(username: Option<&str>, fields: &Fields) -> Option<&'static Self> {
        let value = str::from_utf8(fields.get("password")?.expose()).ok()?;
        if DatabaseUrl::parse(value).is_ok_and(|url| !url.password.expose().is_empty()) {
            return Some(&POSTGRES);
        }
        let is_base64 = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
        if username.is_some_and(is_aws_key_id) && value.len() == 40 && is_base64 {
            return Some(&AWS);
        }
        let is_token = |rest: &str| {
            rest.len() >= TOKEN_CHARACTERS
                && rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        PRESETS
            .iter()
            .find(|preset| preset.prefixes.iter().filter_map(|start| value.strip_prefix(start)).any(is_token))
    }

    pub fn hosts(&self) -> Vec<Endpoint> {
        endpoints(self.hosts)
    }

    pub fn download_hosts(&self) -> Vec<Endpoint> {
        endpoints(self.download_hosts)
    }

    /// Fills in what `given` leaves open, other than the variable.
    pub fn completing(&self, given: ItemChanges) -> ItemChanges {
        let delivery = given.delivery.unwrap_or(self.delivery);
        let own = |name: Option<&str>| name.filter(|_| delivery == Delivery::Brokered).map(str::to_owned);
        ItemChanges {
            hosts: given.hosts.or((!self.hosts.is_empty()).then(|| endpoints(self.hosts))),
            delivery: Some(delivery),
            header: given.header.or(own(self.header)),
            query: given.query.or(own(self.query)),
            ..given
        }
    }
}

impl ItemChanges {
    /// Brokers a new item whose value is of a known kind, unless the owner has said how it is to be used.
    pub fn recognizing(self, fields: &Fields) -> Self {
        let Some(preset) = Preset::recognize(self.username.as_deref(), fields) else { return self };
        let has_hosts = self.hosts.as_ref().is_some_and(|hosts| !hosts.is_empty());
        let has_places = self.header.is_some() || self.query.is_some() || self.body_field.is_some();
        let is_settled = self.delivery.is_some() || self.plain == Some(true) || self.in_path == Some(true);
        if is_settled || has_places || has_hosts && preset.delivery == Delivery::Brokered {
            return self;
        }
        preset.completing(Self { hosts: self.hosts.filter(|_| has_hosts), ..self })
    }

    /// A database's only host is the one in its URL. `old` is the item that these changes are for.
    pub fn with_database_host(self, old: &Item, fields: &Fields) -> Result<Self, String> {
        match fields.get("password").filter(|_| self.delivery.unwrap_or(old.delivery) == Delivery::Postgres) {
            Some(value) => {
                let url = DatabaseUrl::parse(&String::from_utf8_lossy(value.expose()))?;
                Ok(Self { hosts: Some(vec![url.server]), ..self })
            }
            None => Ok(self),
        }
    }
}

/// A long-term key's id starts with `AKIA`, and a temporary one's with `ASIA`.
pub fn is_aws_key_id(text: &str) -> bool {
    text.len() == 20
        && (text.starts_with("AKIA") || text.starts_with("ASIA"))
        && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
}

fn endpoints(hosts: &[&str]) -> Vec<Endpoint> {
    hosts.iter().map(|host| Endpoint { host: (*host).to_owned(), port: HTTPS_PORT }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secret::Secret;

    fn fields(value: &str) -> Fields {
        Fields::from([("password".to_owned(), Secret::new(value))])
    }

    #[test]
    fn each_preset_for_a_token_makes_a_valid_item_that_is_known_as_its_own() {
        for preset in PRESETS.iter().filter(|preset| preset.delivery == Delivery::Brokered) {
            let titled = ItemChanges { title: Some("key".into()), ..ItemChanges::default() };
            let item = preset.completing(titled).applied_to(&Item::default());
            assert_eq!((item.check(), Preset::of(&item).map(|own| own.name)), (Ok(()), Some(preset.name)));
        }
    }

    #[test]
    fn only_a_value_that_can_be_nothing_else_is_recognized() {
        let kind = |username, value: &str| Preset::recognize(username, &fields(value)).map(|own| own.name);
        let (random, id) = ("a1B2".repeat(10), Some("AKIA0000000000000000"));
        assert_eq!(kind(None, &format!("ghp_{random}")), Some("github"));
        assert_eq!(kind(None, "postgresql://shop:pw@localhost/shop"), Some("postgres"));
        assert_eq!(kind(id, &random), Some("aws"));
        // Several services use `sk-`, and `sk-ant-oat01-` is an agent program's own login.
        for start in ["", "sk-", "sk-ant-oat01-", "AIza", "ghp_ "] {
            assert_eq!(kind(None, &format!("{start}{random}")), None, "{start}");
        }
        for value in ["ghp_short", "postgres://shop@localhost/shop", "mysql://shop:pw@localhost/shop"] {
            assert_eq!(kind(id, value), None, "{value}");
        }
    }

    #[test]
    fn what_the_owner_has_said_comes_before_what_is_recognized() {
        let (token, none) = (fields(&format!("glpat-{}", "a1B2".repeat(5))), ItemChanges::default);
        assert_eq!(none().recognizing(&token).header.as_deref(), Some("private-token"));
        for given in [
            ItemChanges { delivery: Some(Delivery::Injected), ..none() },
            ItemChanges { plain: Some(true), ..none() },
            ItemChanges { hosts: Some(endpoints(&["git.test"])), ..none() },
        ] {
            assert!(given.clone().recognizing(&token) == given);
        }
    }
}

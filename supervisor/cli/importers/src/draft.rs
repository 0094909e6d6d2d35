//! Fits what another program exported to the vault's rules. A value is kept exactly, or its entry is skipped.

use std::collections::{BTreeSet, HashMap};
use std::mem::take;
use std::time::{Duration, UNIX_EPOCH};

use habitat_api::Time;
use habitat_api::item::{
    ADDRESS_BYTES, Fields, Item, ItemType, LABEL_CHARS, Library, MOST_ADDRESSES, MOST_TAGS, TOTP,
    check_fields,
};
use habitat_api::secret::Secret;
use habitat_crypto::totp;

use crate::{Entry, Import, Remark, address, labels};

pub const PASSWORD: &str = "password";
pub const NOTES: &str = "notes";
/// The tag for entries that were archived in their source.
pub const ARCHIVED: &str = "archived";
/// A custom field of such a name would be taken for the item's own.
const RESERVED: [&str; 4] = [PASSWORD, NOTES, TOTP, "username"];
/// Leaves room for the number that makes a field's name unique.
const NAME_CHARS: usize = LABEL_CHARS - 10;

/// An entry as its source has it. Empty text stands for none.
#[derive(Default)]
pub struct Draft {
    pub place: String,
    /// `None` if the format has no titles.
    pub title: Option<String>,
    pub item_type: ItemType,
    pub username: String,
    pub addresses: Vec<String>,
    pub tags: Vec<String>,
    pub created_at: Time,
    pub updated_at: Time,
    /// Values under names that the importer chose, each once.
    pub own: Vec<(String, String)>,
    /// Values under names from the source.
    pub custom: Vec<(String, String)>,
    pub remarks: Vec<String>,
    /// Why it is left out.
    pub skip: Option<&'static str>,
}

impl Draft {
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.own.push((name.to_owned(), value.into()));
    }

    pub fn has(&self, name: &str) -> bool {
        self.own.iter().any(|(own, value)| own == name && !value.is_empty())
    }

    pub fn remark(&mut self, reason: impl Into<String>) {
        self.remarks.push(reason.into());
    }

    /// Moves a value that cannot be metadata, or is no valid seed, into a custom field.
    fn move_to_field(&mut self, name: &str, value: String, why: &str) {
        self.remark(format!("the field `{name}` keeps {why}"));
        self.custom.push((name.to_owned(), value));
    }

    fn fit_addresses(&mut self) -> Vec<String> {
        let (mut kept, mut surplus) = (Vec::new(), Vec::new());
        for given in take(&mut self.addresses) {
            let mut shown = given.trim().to_owned();
            if let Some(safe) = address::without_credentials(&shown) {
                self.move_to_field("address", shown, "an address that may hold credentials");
                shown = safe;
            }
            if !is_metadata(&shown) || kept.len() > MOST_ADDRESSES {
                surplus.push(shown);
            } else if !shown.is_empty() {
                kept.push(shown);
            }
        }
        if !surplus.is_empty() {
            self.move_to_field("addresses", surplus.join("\n"), "addresses that are too long or too many");
        }
        kept
    }

    fn fit_username(&mut self) -> Option<String> {
        let username = take(&mut self.username);
        if !is_metadata(&username) {
            self.move_to_field("user name", username, "a user name that is too long");
            return None;
        }
        Some(username).filter(|name| !name.is_empty())
    }

    fn fit_tags(&mut self) -> Vec<String> {
        let given = BTreeSet::from_iter(self.tags.iter().map(|tag| tag.trim()).filter(|tag| !tag.is_empty()));
        let lines = given.iter().map(|tag| labels::one_line(tag, LABEL_CHARS));
        let tags = Vec::from_iter(lines.filter(|tag| !tag.is_empty()).take(MOST_TAGS));
        if !tags.iter().eq(given) {
            self.remark(format!(
                "its tags are cut to {MOST_TAGS}, each one line of {LABEL_CHARS} characters"
            ));
        }
        tags
    }

    fn fit_fields(&mut self) -> Fields {
        let mut fields = Fields::new();
        for (name, value) in take(&mut self.own).into_iter().filter(|(_, value)| !value.is_empty()) {
            if name == TOTP
                && let Err(cause) = totp::check(&Secret::new(value.as_str()))
            {
                self.move_to_field(
                    "unusable totp",
                    value,
                    &format!("a TOTP value that gives no code ({cause})"),
                );
            } else {
                fields.insert(name, Secret::new(value));
            }
        }
        let mut last_numbers = HashMap::new();
        for (given, value) in take(&mut self.custom).into_iter().filter(|(_, value)| !value.is_empty()) {
            let line = labels::one_line(&given, NAME_CHARS);
            let stem = if line.is_empty() { "field" } else { &line };
            let mut name = stem.to_owned();
            while RESERVED.contains(&name.as_str()) || fields.contains_key(&name) {
                let number = last_numbers.entry(stem.to_owned()).or_insert(1);
                *number += 1;
                name = format!("{stem} {number}");
            }
            if name != given {
                let why = if stem == given { "was taken" } else { "was empty, too long or not one line" };
                self.remark(format!("a custom field is now called `{name}`, because its name {why}"));
            }
            fields.insert(name, Secret::new(value));
        }
        fields
    }
}

impl Import {
    pub(crate) fn add(&mut self, draft: Draft) {
        self.add_to(Item { library: Library::User, ..Item::default() }, draft);
    }

    pub(crate) fn add_to(&mut self, base: Item, mut draft: Draft) {
        let mut addresses = draft.fit_addresses().into_iter();
        let (url, username) = (addresses.next(), draft.fit_username());
        let fallback = || url.as_deref().map(address::name_of).or(username.clone()).unwrap_or_default();
        let given = draft.title.take().unwrap_or_else(fallback);
        let (title, reason) = labels::title(&given, &fallback());
        draft.remarks.extend(reason.map(str::to_owned));
        let (tags, fields) = (draft.fit_tags(), draft.fit_fields());

        let Draft { place, item_type, created_at, updated_at, remarks, skip, .. } = draft;
        let is_empty = fields.is_empty() && url.is_none() && username.is_none();
        if let Some(reason) = skip.or(is_empty.then_some("it is empty")) {
            return self.skip(place, Some(&title), reason);
        }
        let remark = |reason| Remark { place: place.clone(), title: Some(title.clone()), reason };
        let remarks = Vec::from_iter(remarks.into_iter().map(remark));
        let uris = addresses.collect();
        let item = Item { item_type, title, url, uris, username, tags, created_at, updated_at, ..base };
        if self.admit(place, item, fields) && !self.is_over_the_limit() {
            self.adjusted.extend(remarks);
        }
    }

    /// The only way into `entries`. What breaks a rule is skipped.
    pub(crate) fn admit(&mut self, place: String, mut item: Item, fields: Fields) -> bool {
        // Only a comparison with the vault makes an entry replace an item.
        item.id = 0;
        item.fields = fields.keys().cloned().collect();
        item.tidy();
        let seed = fields.get(TOTP);
        let verdict = item.check().and(check_fields(&fields)).and(seed.map_or(Ok(()), totp::check));
        match &verdict {
            Ok(()) if self.is_over_the_limit() => {}
            Ok(()) => self.entries.push(Entry { item, fields, place }),
            Err(reason) => self.skip(place, Some(&item.title), reason),
        }
        verdict.is_ok()
    }

    pub(crate) fn skip(&mut self, place: String, title: Option<&str>, reason: &str) {
        let title = title.map(|title| labels::one_line(title, LABEL_CHARS));
        if !self.is_over_the_limit() {
            self.skipped.push(Remark { place, title, reason: reason.to_owned() });
        }
    }

    /// Past the limit nothing more is stored, because a file of tiny entries would need many times its size in memory.
    pub(crate) fn is_over_the_limit(&self) -> bool {
        self.entries.len() + self.skipped.len() > crate::MOST_ENTRIES
    }
}

fn is_metadata(text: &str) -> bool {
    text.len() <= ADDRESS_BYTES && !text.contains('\0')
}

/// From RFC 3339 in UTC. Anything else gives the zero that stands for an unknown time.
pub fn time(text: &str) -> Time {
    let since_1970 =
        humantime::parse_rfc3339(text).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Time(0).after(since_1970.unwrap_or_default())
}

/// A time before 1970 or after 9999 gives the zero that stands for an unknown time.
pub fn unix_time(seconds: i64) -> Time {
    const YEAR_10000: u64 = 253_402_300_800;
    let seconds = u64::try_from(seconds).ok().filter(|seconds| *seconds < YEAR_10000);
    Time(0).after(Duration::from_secs(seconds.unwrap_or(0)))
}

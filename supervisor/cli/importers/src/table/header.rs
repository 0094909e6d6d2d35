//! Finds a CSV file's header, and what each column means.

use csv::StringRecord;

use super::rows::rows;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may be.
const SEARCHED_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Title,
    Username,
    /// The user name of a row that has no other.
    Email,
    Password,
    Notes,
    Totp,
    Address,
    /// Joined by commas.
    Addresses,
    Folder,
    /// A path that starts with the root's name.
    Group,
    Tags,
    Archived,
    Type,
    /// A `name: value` on each line.
    Fields,
    Created,
    Updated,
    Ignored,
    Custom,
}

use Column::*;

/// In lower case, without spaces and punctuation.
type Names = &'static [(&'static str, Column)];

const COMMON: Names = &[
    ("title", Title),
    ("name", Title),
    ("username", Username),
    ("password", Password),
    ("url", Address),
    ("website", Address),
    ("notes", Notes),
    ("note", Notes),
    ("totp", Totp),
    ("otpauth", Totp),
    ("onetimepassword", Totp),
    ("tags", Tags),
    ("folder", Folder),
];

/// A column of such a name has this meaning only if no other column has it.
const SYNONYMS: [(Column, &[&str]); 9] = [
    (
        Title,
        &["account", "accountname", "entry", "entryname", "itemname", "sitename", "passwordname", "label"],
    ),
    (Username, &["login", "loginname", "loginusername", "user", "userid"]),
    (Email, &["email", "emailaddress"]),
    (Password, &["pwd", "pass", "passwd"]),
    (Address, &["uri", "site", "link", "webaddress", "loginurl", "passwordurl", "websiteurl"]),
    (Notes, &["comments", "comment", "extra", "description", "remarks"]),
    (Totp, &["otpsecret", "otpurl", "otp", "totpsecret", "authenticatorkey"]),
    (Folder, &["grouping", "group", "category", "foldername", "vault"]),
    (Tags, &["labels"]),
];

pub const KEEPASS_1: &str = "KeePass 1.x CSV";

struct Exporter {
    source: &'static str,
    /// The columns that identify this program's export.
    signature: &'static [&'static str],
    columns: Names,
}

const EXPORTERS: [Exporter; 9] = [
    Exporter {
        source: "Bitwarden CSV",
        signature: &["loginpassword"],
        columns: &[
            ("loginuri", Addresses),
            ("loginusername", Username),
            ("loginpassword", Password),
            ("logintotp", Totp),
            ("collections", Tags),
            ("type", Type),
            ("fields", Fields),
            ("archiveddate", Archived),
            ("favorite", Ignored),
            ("reprompt", Ignored),
        ],
    },
    Exporter {
        source: "KeePassXC CSV",
        signature: &["group", "title"],
        columns: &[("group", Group), ("created", Created), ("lastmodified", Updated), ("icon", Ignored)],
    },
    Exporter {
        source: "1Password CSV",
        signature: &["title", "archived"],
        columns: &[("archived", Archived), ("favorite", Ignored)],
    },
    Exporter {
        source: "Firefox CSV",
        signature: &["formactionorigin"],
        columns: &[
            ("timecreated", Created),
            ("timepasswordchanged", Updated),
            ("timelastused", Ignored),
            ("httprealm", Ignored),
            ("formactionorigin", Ignored),
            ("guid", Ignored),
        ],
    },
    Exporter { source: KEEPASS_1, signature: &["account", "loginname", "website"], columns: &[] },
    Exporter { source: "LastPass CSV", signature: &["grouping", "extra"], columns: &[("fav", Ignored)] },
    Exporter { source: "Dashlane CSV", signature: &["username2", "category"], columns: &[] },
    Exporter {
        source: "Proton Pass CSV",
        signature: &["createtime", "modifytime"],
        columns: &[("type", Type), ("url", Addresses), ("createtime", Ignored), ("modifytime", Ignored)],
    },
    Exporter { source: "Chrome CSV", signature: &["name", "url", "username"], columns: &[] },
];

pub struct Header {
    pub source: &'static str,
    pub separator: u8,
    /// Where it starts in the text.
    pub offset: usize,
    pub names: StringRecord,
    pub columns: Vec<Column>,
}

impl Header {
    /// The first line with a password column and a title, user name or address column.
    pub fn find(text: &str) -> Option<Self> {
        let text = &text[..text.floor_char_boundary(SEARCHED_BYTES)];
        let mut offset = 0;
        for line in text.split_inclusive(['\n', '\r']) {
            if let Some(header) = SEPARATORS.iter().find_map(|separator| Self::of(line, *separator, offset)) {
                return Some(header);
            }
            offset += line.len();
        }
        None
    }

    fn of(line: &str, separator: u8, offset: usize) -> Option<Self> {
        if !line.as_bytes().contains(&separator) {
            return None;
        }
        let names = rows(line, separator, 1).next()?.cells;
        let keys = Vec::from_iter(names.iter().map(key));
        let has = |name: &&str| keys.iter().any(|key| key == name);
        let exporter = EXPORTERS.iter().find(|exporter| exporter.signature.iter().all(has));
        let mut unused = [exporter.map_or(&[][..], |exporter| exporter.columns), COMMON].concat();
        let mut columns = Vec::new();
        for key in &keys {
            let column = unused.iter().find(|(name, _)| name == key).map_or(Custom, |(_, column)| *column);
            // A second column of one meaning is a custom field, so that neither is lost.
            unused.retain(|(_, other)| *other != column || column == Ignored);
            columns.push(column);
        }
        for (column, synonyms) in SYNONYMS {
            let found = synonyms.iter().find_map(|name| keys.iter().position(|key| key == name));
            if let Some(at) = found.filter(|at| columns[*at] == Custom && !columns.contains(&column)) {
                columns[at] = column;
            }
        }
        let is_header = columns.contains(&Password)
            && [Title, Username, Email, Address].iter().any(|one| columns.contains(one));
        let source = exporter.map_or("CSV", |exporter| exporter.source);
        is_header.then_some(Self { source, separator, offset, names, columns })
    }

    pub fn is_repeated_in(&self, cells: &StringRecord) -> bool {
        cells.iter().eq(&self.names)
    }
}

fn key(name: &str) -> String {
    name.to_lowercase().replace(|letter: char| letter.is_whitespace() || "_-\"".contains(letter), "")
}

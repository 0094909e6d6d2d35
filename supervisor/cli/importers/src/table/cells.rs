//! Puts each cell of a row where it belongs in an item.

use std::time::Duration;

use habitat_api::Time;
use habitat_api::item::{ItemType, TOTP};

use super::header::Column;
use crate::draft::{ARCHIVED, Draft, NOTES, PASSWORD, time};
use crate::labels::bounded;

/// KeePassXC names the group in the language in which it ran, and the export marks it in no other way.
const RECYCLE_BINS: [&str; 12] = [
    "Recycle Bin",
    "Cestino",
    "Corbeille",
    "Kosz",
    "Lixeira",
    "Papelera",
    "Papierkorb",
    "Prullenbak",
    "Корзина",
    "ゴミ箱",
    "回收站",
    "휴지통",
];

pub fn place(draft: &mut Draft, column: Column, name: &str, cell: &str) {
    match column {
        Column::Title => draft.title = Some(cell.to_owned()),
        Column::Username => draft.username = cell.to_owned(),
        Column::Email if draft.username.is_empty() => draft.username = cell.to_owned(),
        Column::Password => draft.set(PASSWORD, cell),
        Column::Notes => draft.set(NOTES, cell),
        Column::Totp => draft.set(TOTP, cell),
        Column::Address if cell == "chrome://FirefoxAccounts" => {
            draft.title = Some("Firefox Accounts".to_owned());
            draft.skip = Some("it is Firefox's internal row");
        }
        // LastPass writes these in place of an address.
        Column::Address if cell == "http://sn" => draft.item_type = ItemType::SecureNote,
        Column::Address if cell == "http://group" => draft.skip = Some("it is LastPass's row for a folder"),
        Column::Address if cell == "http://" => {}
        Column::Address => draft.addresses.push(cell.to_owned()),
        Column::Addresses => draft.addresses.extend(addresses(cell)),
        Column::Folder => draft.tags.push(cell.to_owned()),
        Column::Group => group(draft, cell),
        Column::Tags => draft.tags.extend(cell.split([',', ';']).map(str::to_owned)),
        Column::Archived if ["", "0", "false"].contains(&cell.to_lowercase().as_str()) => {}
        Column::Archived => draft.tags.push(ARCHIVED.to_owned()),
        Column::Type if cell.eq_ignore_ascii_case("note") => draft.item_type = ItemType::SecureNote,
        Column::Type | Column::Ignored => {}
        Column::Fields => fields(draft, cell),
        Column::Created => draft.created_at = timestamp(cell),
        Column::Updated => draft.updated_at = timestamp(cell),
        Column::Custom | Column::Email => {
            draft.custom.push((bounded(name).trim().to_owned(), cell.to_owned()))
        }
    }
}

/// Bitwarden does not escape the commas within an address. Splitting inside a password would hide it from later checks.
fn addresses(cell: &str) -> Vec<String> {
    let may_hold_password = cell.contains('@');
    let mut addresses = Vec::<String>::new();
    for piece in cell.split(',') {
        match addresses.last_mut() {
            Some(last) if may_hold_password && !piece.contains("://") => last.extend([",", piece]),
            _ => addresses.push(piece.to_owned()),
        }
    }
    addresses
}

fn group(draft: &mut Draft, path: &str) {
    let below_root = path.split_once('/').map_or("", |(_, rest)| rest);
    if below_root.split('/').next().is_some_and(|top| RECYCLE_BINS.contains(&top)) {
        draft.skip = Some("it is in the recycle bin");
    }
    draft.tags.push(below_root.to_owned());
}

fn fields(draft: &mut Draft, cell: &str) {
    let pair = |line: &str| line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()));
    let Some(pairs) = cell.lines().map(pair).collect::<Option<Vec<_>>>() else {
        draft.remark("its custom fields cannot be told apart, so the field `fields` keeps them together");
        return draft.custom.push(("fields".to_owned(), cell.to_owned()));
    };
    if pairs.iter().any(|(_, value)| value.contains(": ")) {
        draft.remark("a custom field has `: ` twice; its name is taken to end at the first");
    }
    draft.custom.extend(pairs);
}

/// Firefox gives milliseconds. They are rounded down, because Habitat's own export has only whole seconds.
fn timestamp(cell: &str) -> Time {
    cell.parse().map_or_else(|_| time(cell), |count: u64| Time(0).after(Duration::from_secs(count / 1000)))
}

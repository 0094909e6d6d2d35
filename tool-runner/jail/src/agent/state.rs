//! Changes single keys of the files that a program itself rewrites.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use habitat_api::programs::{DefaultSetting, State};
use habitat_api::secret::random;
use rustix::fs::{Mode, OFlags};
use serde_json::{Map, Value};

const FILE_BYTES: u64 = 32 << 20;

/// Brings the owner's settings into the program's state. `owners` has a list with a value for each carried setting. `merged` remembers the last list, so that what a session
/// has changed lasts until the owner changes that setting.
pub fn merge(
    state: &State,
    owners: Option<&Path>,
    folder: &Path,
    merged: &Path,
    workspace: &Path,
) -> io::Result<()> {
    let (path, workspace) = (folder.join(state.name), workspace.to_string_lossy());
    let Some(before) = read(&path) else { return Ok(()) };
    let (new, old) = (owners.and_then(read).unwrap_or_default(), read(merged).unwrap_or_default());
    let mut after = before.clone();
    for (index, keys) in state.carried.iter().enumerate() {
        if new[index] != old[index] || before.is_null() {
            set(&mut after, keys, &workspace, new[index].clone());
        }
    }
    if after != before {
        replace(&path, &serde_json::to_vec_pretty(&after)?, merged.parent().unwrap_or(merged))?;
    }
    fs::write(merged, new.to_string())
}

/// Sets a key that the file in `folder` lacks. A file that cannot be parsed is left to the program.
pub fn add_default(
    default: &DefaultSetting,
    folder: &Path,
    workspace: &Path,
    scratch: &Path,
) -> io::Result<()> {
    let applies = |(file, keys): &(&str, &[&str])| {
        let path = workspace.join(file);
        let has_a_key =
            || read(&path).is_none_or(|settings| keys.iter().any(|key| settings.get(key).is_some()));
        path.symlink_metadata().is_ok() && (keys.is_empty() || has_a_key())
    };
    if default.unless.iter().any(applies) {
        return Ok(());
    }
    let (path, workspace) = (folder.join(default.file), workspace.to_string_lossy());
    let keys =
        Vec::from_iter(default.keys.iter().map(|key| if *key == "$WORKSPACE" { &workspace } else { *key }));
    let changed = match default.file.ends_with(".toml") {
        true => text_of(&path).and_then(|text| with_toml_key(&text, &keys, default.value)),
        false => read(&path).and_then(|settings| with_json_key(settings, &keys, default.value)),
    };
    changed.map_or(Ok(()), |text| replace(&path, text.as_bytes(), scratch))
}

/// `None` if it has that key.
fn with_json_key(mut settings: Value, keys: &[&str], value: &str) -> Option<String> {
    let is_set = keys.iter().try_fold(&settings, |inner, key| inner.get(key)).is_some();
    set(&mut settings, keys, "", serde_json::from_str(value).ok()?);
    (!is_set).then(|| format!("{settings:#}"))
}

fn with_toml_key(text: &str, keys: &[&str], value: &str) -> Option<String> {
    let (mut settings, (last, above)) = (text.parse::<toml_edit::DocumentMut>().ok()?, keys.split_last()?);
    let mut table: &mut dyn toml_edit::TableLike = settings.as_table_mut();
    for key in above {
        table = table.entry(key).or_insert(toml_edit::table()).as_table_like_mut()?;
    }
    let is_set = table.insert(last, toml_edit::Item::Value(value.parse().ok()?)).is_some();
    (!is_set).then(|| settings.to_string())
}

/// No jail reaches the folder `scratch`.
fn replace(path: &Path, content: &[u8], scratch: &Path) -> io::Result<()> {
    let draft = scratch.join(format!("draft-{}", hex::encode(random::<8>())));
    fs::write(&draft, content)?;
    fs::rename(draft, path)
}

/// A missing or empty file is `null`. One that is damaged gives `None`.
pub fn read(path: &Path) -> Option<Value> {
    let text = text_of(path)?;
    if text.is_empty() { Some(Value::Null) } else { habitat_api::json::parse(text.as_bytes()).ok() }
}

fn text_of(path: &Path) -> Option<String> {
    match rustix::fs::open(path, OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
        Err(rustix::io::Errno::NOENT) => Some(String::new()),
        file => io::read_to_string(File::from(file.ok()?).take(FILE_BYTES)).ok(),
    }
}

/// `null` removes the key.
fn set(place: &mut Value, keys: &[&str], workspace: &str, value: Value) {
    let [key, rest @ ..] = keys else { return };
    if !place.is_object() {
        *place = Map::new().into();
    }
    let (key, Some(members)) = (if *key == "$WORKSPACE" { workspace } else { key }, place.as_object_mut())
    else {
        return;
    };
    match (rest, value) {
        ([], Value::Null) => drop(members.remove(key)),
        ([], value) => drop(members.insert(key.to_owned(), value)),
        (_, value) => set(members.entry(key).or_insert(Value::Null), rest, workspace, value),
    }
}

//! Each format through the crate's public interface.

mod any_input;
mod bitwarden;
mod env;
mod fitting;
mod habitat;
mod hosts;
mod one_password;
mod samples;
mod table;

use std::fs;

use habitat_importers::{Entry, Import, Remark, read};

fn try_import(name: &str, content: impl AsRef<[u8]>) -> Result<Import, String> {
    let root = tempfile::tempdir().unwrap();
    let file = root.path().join("shop").join(name);
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, content).unwrap();
    read(&file, None, &mut |_, _| {}).map_err(|error| format!("{error:#}"))
}

fn import(name: &str, content: impl AsRef<[u8]>) -> Import {
    try_import(name, content).unwrap()
}

/// Every secret in a refused file is `hunter2`.
#[track_caller]
fn assert_refused(name: &str, content: impl AsRef<[u8]>, cause: &str) {
    let error = try_import(name, content).unwrap_err();
    assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
}

#[track_caller]
fn assert_remarks(remarks: &[Remark], expected: &[(&str, &str)]) {
    let matches = |(remark, (place, reason)): (&Remark, &(&str, &str))| {
        remark.place == *place && remark.reason.contains(reason)
    };
    assert!(remarks.len() == expected.len() && remarks.iter().zip(expected).all(matches), "{remarks:#?}");
    assert!(!format!("{remarks:?}").contains("hunter2"), "{remarks:#?}");
}

fn fields(entry: &Entry) -> Vec<(&str, &str)> {
    entry
        .fields
        .iter()
        .map(|(name, value)| (name.as_str(), str::from_utf8(value.expose()).unwrap()))
        .collect()
}

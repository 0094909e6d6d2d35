//! Files that the owner, another program or a command has written.

use std::fs;
use std::path::Path;

use habitat_api::Context;
use habitat_api::item::check_fields;
use habitat_guard::config::{Config, Key};
use habitat_importers::{Exporter, Format, Import, read};
use habitat_policy::profiles::Profiles;
use tempfile::NamedTempFile;

/// A file is refused, or gives items that keep the vault's rules and survive an export.
pub fn imports(input: &[u8]) {
    let file = NamedTempFile::new_in("/dev/shm").unwrap();
    let import = |bytes: &[u8], format| {
        fs::write(&file, bytes).unwrap();
        read(file.path(), format, &mut |_, _| {})
    };
    for format in [None, Some(Format::Csv), Some(Format::Env)] {
        let Ok(Import { entries, .. }) = import(input, format) else { continue };
        let mut exported = Vec::new();
        let mut exporter = Exporter::new(&mut exported).unwrap();
        for entry in &entries {
            entry.item.check().and(check_fields(&entry.fields)).unwrap();
            exporter.add(&entry.item, &entry.fields).unwrap();
        }
        exporter.finish().unwrap();
        let again = import(&exported, None).unwrap().entries;
        assert!(again.iter().map(|one| &one.fields).eq(entries.iter().map(|one| &one.fields)));
    }
}

/// The settings give a profile for any workspace, or an error that names its file.
pub fn profiles(input: &[u8]) {
    let mut files = input.splitn(2, |byte| *byte == 0);
    match Profiles::parse(files.next(), files.next()) {
        Ok(profiles) => {
            let home = Path::new("/home/owner");
            let context = Context {
                owner_home: home.into(),
                workspace: Some(home.join("project")),
                ..Context::default()
            };
            let profile = profiles.for_workspace(&context);
            assert!(profile.grants(home).iter().all(|grant| grant.path.is_absolute()));
        }
        Err(error) => {
            assert!(error.starts_with("profiles.yaml") || error.starts_with("masks.yaml"), "{error}")
        }
    }
}

/// Putting one file's `core` settings into another changes those and no others, or is refused. A NUL parts the two.
pub fn git_settings(input: &[u8]) {
    let mut files = input.splitn(2, |byte| *byte == 0).map(Config::parse);
    let (Some(Some(own)), Some(Some(other))) = (files.next(), files.next()) else { return };
    let chosen = |key: &Key| key.section == "core";
    let Some(merged) = own.with_keys_from(&other, chosen) else { return };
    let merged = Config::parse(&merged).unwrap();
    let kept = own.meanings().filter(|(key, _)| !chosen(key));
    assert!(merged.meanings().eq(kept.chain(other.meanings().filter(|(key, _)| chosen(key)))));
}

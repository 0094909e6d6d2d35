//! Reads exports from the file system. The console, which has none, uses [`crate::read_upload`].

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use habitat_api::limits::IMPORT_BYTES;

use crate::{Format, Import, env, pass, text};

/// Reads a file, or a folder that is a `pass` store. Only a store is slow enough to report `progress(done, total)`.
pub fn read(path: &Path, format: Option<Format>, progress: &mut dyn FnMut(usize, usize)) -> Result<Import> {
    let import = match format {
        Some(Format::Pass) => pass::read(path, progress),
        None if path.is_dir() => check_store(path).and_then(|()| pass::read(path, progress)),
        _ => read_file(path, format),
    };
    import.and_then(Import::check_size).with_context(|| path.display().to_string())
}

/// The variables of a `.env` file that have a value. The vault's rules for items do not apply.
pub fn read_variables(path: &Path) -> Result<HashMap<String, String>> {
    read_text(path).and_then(|text| env::values(&text)).with_context(|| path.display().to_string())
}

fn check_store(folder: &Path) -> Result<()> {
    ensure!(
        folder.canonicalize()?.ancestors().any(|folder| folder.join(".gpg-id").exists()),
        "this folder has no .gpg-id, so it is no `pass` store; name a store or an exported file"
    );
    Ok(())
}

fn read_file(path: &Path, format: Option<Format>) -> Result<Import> {
    let text = read_text(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    crate::parse(&text, crate::choose_format(format, &name, &text)?, folder_name(path))
}

fn read_text(path: &Path) -> Result<String> {
    let file = File::open(path)?;
    let too_large = format!("it is over the limit of {} MiB; export it in parts", IMPORT_BYTES >> 20);
    ensure!(file.metadata()?.len() <= IMPORT_BYTES as u64, too_large);
    // A pipe reports no length, so the limit is checked again while reading.
    let mut bytes = Vec::new();
    file.take(IMPORT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= IMPORT_BYTES, too_large);
    text::decode(&bytes)
}

/// The name of the folder that holds a regular file. `None` for a pipe.
fn folder_name(path: &Path) -> Option<String> {
    let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
    Some(folder.file_name().filter(|_| path.is_file())?.to_string_lossy().into_owned())
}

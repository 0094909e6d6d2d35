//! Reads exports from the file system. The console, which has none, uses [`crate::read_upload`].

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use habitat_api::limits::IMPORT_BYTES;
use habitat_api::secret::Secret;

use crate::detection::{KEEPASS_SIGNATURE, PIF};
use crate::{Format, Import, env, keepass, pass, text};

/// Reads a file, or a folder that is a `pass` store. Only a store is slow enough to report `progress(done, total)`.
pub fn read(path: &Path, format: Option<Format>, progress: &mut dyn FnMut(usize, usize)) -> Result<Import> {
    let import = match format {
        Some(Format::Pass) => pass::read(path, progress),
        None if path.is_dir() => check_store(path).and_then(|()| pass::read(path, progress)),
        _ => read_file(path, format),
    };
    import.and_then(Import::check_size).with_context(|| path.display().to_string())
}

/// Whether [`read_keepass`] is the way to read it. A pipe is left unread.
pub fn is_keepass(path: &Path, format: Option<Format>) -> bool {
    let mut start = [0; KEEPASS_SIGNATURE.len()];
    let is_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    format == Some(Format::Kdbx) || is_read && start == KEEPASS_SIGNATURE
}

pub fn read_keepass(path: &Path, password: Option<&Secret>, key_file: Option<&Path>) -> Result<Import> {
    let key_file =
        key_file.map(|file| read_bytes(file).with_context(|| file.display().to_string())).transpose()?;
    let import = read_bytes(path).and_then(|content| keepass::read(&content, password, key_file.as_deref()));
    import.and_then(Import::check_size).with_context(|| path.display().to_string())
}

/// The variables of a `.env` file that have a value. The vault's rules for items do not apply.
pub fn read_variables(path: &Path) -> Result<HashMap<String, String>> {
    read_bytes(path)
        .and_then(|bytes| env::values(&text::decode(&bytes)?))
        .with_context(|| path.display().to_string())
}

fn check_store(folder: &Path) -> Result<()> {
    ensure!(!folder.join("data.1pif").exists(), PIF);
    ensure!(
        folder.canonicalize()?.ancestors().any(|folder| folder.join(".gpg-id").exists()),
        "this folder has no .gpg-id, so it is no `pass` store; name a store or an exported file"
    );
    Ok(())
}

fn read_file(path: &Path, format: Option<Format>) -> Result<Import> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    crate::parse(&name, read_bytes(path)?, format, folder_name(path))
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let too_large = format!("it is over the limit of {} MiB; export it in parts", IMPORT_BYTES >> 20);
    ensure!(file.metadata()?.len() <= IMPORT_BYTES as u64, too_large);
    // A pipe reports no length, so the limit is checked again while reading.
    let mut bytes = Vec::new();
    file.take(IMPORT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= IMPORT_BYTES, too_large);
    Ok(bytes)
}

/// The name of the folder that holds a regular file. `None` for a pipe.
fn folder_name(path: &Path) -> Option<String> {
    let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
    Some(folder.file_name().filter(|_| path.is_file())?.to_string_lossy().into_owned())
}

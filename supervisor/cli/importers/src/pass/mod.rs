//! A store of `pass`: a tree of files that gpg encrypted. It is only read.

mod entry;
mod gpg;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::Import;
use crate::draft::Draft;
use crate::labels::one_line;

pub fn read(store: &Path, progress: &mut dyn FnMut(usize, usize)) -> Result<Import> {
    let mut import = Import::new("pass store");
    let files = files(store, &mut import)?;
    for (done, file) in files.iter().enumerate() {
        progress(done, files.len());
        let place = shown(&file.with_extension(""));
        let plain = match gpg::decrypt(&store.join(file)) {
            // Editors and file managers leave such files beside the entries.
            Err(_) if file.file_name().is_some_and(is_hidden) => {
                import.skip(place, None, "it is a hidden file that does not decrypt");
                continue;
            }
            plain => plain.with_context(|| format!("cannot decrypt {place}"))?,
        };
        let tags = Vec::from_iter(file.parent().map(shown));
        let mut draft = Draft { title: Some(place.clone()), place, tags, ..Draft::default() };
        match plain.as_deref().map(str::from_utf8) {
            Some(Ok(text)) => entry::fill(&mut draft, text),
            Some(Err(_)) => draft.skip = Some("it is not text in UTF-8"),
            None => draft.skip = Some("it is over the limit of an item's size"),
        }
        import.add(draft);
    }
    progress(files.len(), files.len());
    Ok(import)
}

/// The entries' paths within the store, in order. Links are followed, as `pass` follows them.
fn files(store: &Path, import: &mut Import) -> Result<Vec<PathBuf>> {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    let (mut folders, mut linked_folders) = (vec![PathBuf::new()], Vec::new());
    // Links come last, so that a folder is read under its own name.
    while let Some(folder) = folders.pop().or_else(|| linked_folders.pop()) {
        let path = store.join(&folder);
        let listing = fs::read_dir(&path).with_context(|| format!("cannot list {}", path.display()))?;
        if !seen.insert(path.canonicalize()?) {
            import.skip(shown(&folder), None, "it is a link to a folder that is imported under another name");
            continue;
        }
        let mut names = listing.map(|found| Ok(found?.file_name())).collect::<Result<Vec<_>>>()?;
        names.sort();
        for name in names {
            let (within, path) = (folder.join(&name), path.join(&name));
            let (is_hidden, is_entry) =
                (is_hidden(&name), path.is_file() && path.extension() == Some("gpg".as_ref()));
            match path.is_dir() {
                true if name == ".git" || name == ".extensions" => {}
                true if is_hidden => import.skip(shown(&within), None, "it is a hidden folder"),
                true if path.is_symlink() => linked_folders.push(within),
                true => folders.push(within),
                false if is_entry && path.metadata()?.len() == 0 => {
                    import.skip(shown(&within), None, "it is empty")
                }
                false if is_entry => files.push(within),
                false if is_hidden => {}
                false => import.skip(shown(&within), None, "it is not a .gpg file"),
            }
        }
    }
    files.sort();
    Ok(files)
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn shown(path: &Path) -> String {
    one_line(&path.to_string_lossy(), usize::MAX)
}

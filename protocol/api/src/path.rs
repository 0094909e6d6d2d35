//! Paths as text.

use std::path::{Component, Path, PathBuf};

/// Removes `.` and `..` as text, without following links.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    path.components().for_each(|component| step(&mut tidy, component));
    tidy
}

pub fn step(path: &mut PathBuf, component: Component<'_>) {
    match component {
        Component::ParentDir => drop(path.pop()),
        Component::CurDir => {}
        other => path.push(other),
    }
}

/// The same as [`Path::starts_with`], and much quicker to say no. Building a jail asks it thousands of times.
pub fn is_within(path: &Path, folder: &Path) -> bool {
    let both = [path, folder].map(|one| one.as_os_str().as_encoded_bytes());
    let common = both[0].iter().zip(both[1]).take_while(|(a, b)| a == b).count();
    let is_in_a_name =
        |bytes: &&[u8]| !matches!(bytes[common..], [] | [b'/', ..] | [b'.'] | [b'.', b'/', ..]);
    !both.iter().all(is_in_a_name) && path.starts_with(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_within_agrees_with_starts_with_on_every_short_path() {
        let mut paths = vec![String::new()];
        for start in 0..341 {
            paths.extend(["a", "b", ".", "/"].map(|next| format!("{}{next}", paths[start])));
        }
        for (path, folder) in paths.iter().flat_map(|path| paths.iter().map(move |folder| (path, folder))) {
            let (path, folder) = (Path::new(path), Path::new(folder));
            assert_eq!(is_within(path, folder), path.starts_with(folder), "{path:?} in {folder:?}");
        }
    }
}

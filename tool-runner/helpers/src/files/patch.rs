//! `file_patch`. Text is compared with LF for every line end, and only what matches is rewritten.

use habitat_api::tools::FilePatch;
use memchr::memmem;
use serde_json::json;

use super::failure::{FILE_BYTES, Failure, too_large};
use super::masked::{MaskedFile, has_stars};
use super::read::{BYTE_ORDER_MARK, expect_text};
use super::write::save;
use super::{Answer, PathPolicy};

pub fn run(arguments: &FilePatch, policy: &PathPolicy<'_>) -> Result<Answer, Failure> {
    let path = policy.resolve(&arguments.path, "patch")?;
    let shown = path.display();
    let [old, new] = [&arguments.old_string, &arguments.new_string]
        .map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
    if old.is_empty() {
        return Err(Failure::new("invalid", "old_string is empty; to make a whole file, use file_write"));
    }
    if old == new {
        return Err(Failure::new(
            "invalid",
            "new_string is the same as old_string, line ends aside; change it",
        ));
    }

    let locked = policy.open_locked(&path, "patch")?;
    let original = locked.read_whole(&path, "patch")?;
    expect_text(&path, &original, locked.status.len())?;

    let masked = MaskedFile::of(&path, &original, policy.masks);
    // If `old` contains stars, the caller has copied it from the masked text, so match against that.
    let as_shown = masked.as_ref().filter(|_| has_stars(old.as_bytes())).map(MaskedFile::shown);
    let text = Text::of(as_shown.as_deref().unwrap_or(&original));
    let count = text.count(old.as_bytes(), arguments.replace_all);
    if count == 0 {
        let message =
            format!("old_string occurs 0 times in {shown}; read the file again and copy it exactly");
        return Err(Failure::new("no_match", message));
    }
    if count > 1 && !arguments.replace_all {
        let fix = "add the lines around it, or set replace_all";
        return Err(Failure::new("ambiguous", format!("old_string occurs {count} times in {shown}; {fix}")));
    }
    let mut patched = text.replace(&old, &new).ok_or_else(|| too_large(&path))?;
    match masked {
        Some(file) if as_shown.is_some() => patched = file.restore(&patched)?,
        Some(file) => file.check_patch(&patched, old.as_bytes(), count)?,
        None => {}
    }
    save(&path, &patched, Some(&locked)).map_err(|error| Failure::os("patch", &path, error))?;
    let noun = if count == 1 { "occurrence" } else { "occurrences" };
    let result = json!({"path": path.to_string_lossy(), "replacements": count});
    Ok(Answer::new(format!("replaced {count} {noun} in {shown}"), result))
}

struct Text<'a> {
    original: &'a [u8],
    mark: usize,
    /// Without the byte order mark, and with LF for CRLF.
    plain: Vec<u8>,
    /// Where in `plain` an LF stands for CRLF.
    shortened: Vec<usize>,
}

impl<'a> Text<'a> {
    fn of(original: &'a [u8]) -> Self {
        let mark = if original.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let (mut plain, mut shortened, mut copied) = (Vec::with_capacity(original.len()), Vec::new(), mark);
        for line_end in memmem::find_iter(original, b"\r\n") {
            plain.extend(&original[copied..line_end]);
            shortened.push(plain.len());
            copied = line_end + 1;
        }
        plain.extend(&original[copied..]);
        Self { original, mark, plain, shortened }
    }

    fn count(&self, old: &[u8], replace_all: bool) -> usize {
        let count = memmem::find_iter(&self.plain, old).count();
        // Two occurrences that overlap are just as ambiguous.
        let overlaps = || memmem::find(&self.plain, old) != memmem::rfind(&self.plain, old);
        if count == 1 && !replace_all && overlaps() { 2 } else { count }
    }

    /// Each replacement gets the line end of the line that it starts in. `None` if the result is too large.
    fn replace(&self, old: &str, new: &str) -> Option<Vec<u8>> {
        let with_crlf = new.replace('\n', "\r\n");
        let last_line_end = memchr::memrchr(b'\n', &self.plain);
        let mut line_ends = memchr::memchr_iter(b'\n', &self.plain).peekable();
        let (mut patched, mut copied) = (Vec::with_capacity(self.original.len()), 0);
        for start in memmem::find_iter(&self.plain, old) {
            while line_ends.next_if(|end| *end < start).is_some() {}
            let line_end = line_ends.peek().copied().or(last_line_end);
            let is_crlf = line_end.is_some_and(|end| self.shortened.binary_search(&end).is_ok());
            patched.extend(&self.original[copied..self.place_in_original(start)]);
            patched.extend(if is_crlf { &with_crlf } else { new }.as_bytes());
            copied = self.place_in_original(start + old.len());
            if patched.len() > FILE_BYTES {
                return None;
            }
        }
        patched.extend(&self.original[copied..]);
        (patched.len() <= FILE_BYTES).then_some(patched)
    }

    fn place_in_original(&self, place: usize) -> usize {
        self.mark + place + self.shortened.partition_point(|shortened| *shortened < place)
    }
}

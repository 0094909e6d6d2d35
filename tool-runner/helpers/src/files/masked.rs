//! `file_read` shows a secret as `***`. This keeps an edit from writing those stars over the secret.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use habitat_mask::{MASK, Masks};
use habitat_protocol::call::FileTool;
use memchr::memmem;

use super::failure::Failure;
use super::read::BYTE_ORDER_MARK;

/// Whether the tool could write stars to disk, and so must be given the masked secrets.
pub fn needs_masks(tool: &FileTool) -> bool {
    match tool {
        FileTool::Write(write) => has_stars(write.content.as_bytes()),
        FileTool::Patch(_) => true,
        FileTool::Read(_) | FileTool::Delete(_) | FileTool::Search(_) => false,
    }
}

pub fn has_stars(text: &[u8]) -> bool {
    memmem::find(text, MASK).is_some()
}

/// A file that holds a masked value.
pub struct MaskedFile<'a> {
    path: &'a Path,
    original: &'a [u8],
    masks: &'a Masks,
    places: u64,
}

impl<'a> MaskedFile<'a> {
    /// Returns `None` if the file holds no masked value.
    pub fn of(path: &'a Path, original: &'a [u8], masks: &'a Masks) -> Option<Self> {
        let places = if masks.is_empty() { 0 } else { masks.mask_and_count(original).1 };
        (places > 0).then_some(Self { path, original, masks, places })
    }

    /// The content as `file_read` shows it.
    pub fn shown(&self) -> Vec<u8> {
        lines(self.original).flat_map(|line| self.masks.mask_bytes(line)).collect()
    }

    /// Returns `new` with each unchanged masked line replaced by the real one. Indentation may differ.
    pub fn restore(&self, new: &[u8]) -> Result<Vec<u8>, Failure> {
        let shown = Vec::from_iter(lines(self.original).map(|line| self.masks.mask_bytes(content(line))));
        let mut real = HashMap::<&[u8], Vec<&[u8]>>::new();
        for (shown, line) in shown.iter().zip(lines(self.original)) {
            real.entry(shown).or_default().push(content(line));
        }
        let mut counts = HashMap::<&[u8], usize>::new();
        lines(new).for_each(|line| *counts.entry(content(line)).or_default() += 1);

        // Lines that look the same when masked but hold different secrets are matched by their order among the unique
        // lines.
        let is_ambiguous =
            |line: &[u8]| real.get(line).is_some_and(|all| all.iter().any(|one| *one != all[0]));
        let ambiguous = HashSet::<&[u8]>::from_iter(counts.keys().copied().filter(|line| is_ambiguous(line)));
        let is_anchor = |line: &&[u8]| {
            ambiguous.contains(line)
                || real.get(line).is_some_and(|all| all.len() == 1) && counts.get(line) == Some(&1)
        };
        let is_in_order = || {
            shown.iter().map(Vec::as_slice).filter(is_anchor).eq(lines(new).map(content).filter(is_anchor))
        };
        if !ambiguous.is_empty() && !is_in_order() {
            return Err(self.refusal(
                "lines that read alike hold different secrets, and this adds, removes or moves some",
            ));
        }

        let mut real: HashMap<_, _> =
            real.into_iter().map(|(shown, all)| (shown, all.into_iter().cycle())).collect();
        let mut restored = Vec::with_capacity(new.len());
        for (number, line) in (1..).zip(lines(new)) {
            let text = content(line);
            match real.get_mut(text).filter(|_| has_stars(text)).and_then(Iterator::next) {
                Some(real) => {
                    let start = memmem::find(line, text).unwrap_or_default();
                    restored.extend([&line[..start], real, &line[start + text.len()..]].concat());
                }
                None if masks_in(text) > 0 => {
                    return Err(self.refusal(&format!("line {number} would have the stars instead")));
                }
                None => restored.extend(line),
            }
        }
        Ok(restored)
    }

    /// Checks that a patch of the real content adds no stars and damages no secret. It has replaced `old` `count`
    /// times.
    pub fn check_patch(&self, patched: &[u8], old: &[u8], count: usize) -> Result<(), Failure> {
        let meant_to_go = count as u64 * self.masks.mask_and_count(old).1;
        if masks_in(patched) > masks_in(self.original) {
            return Err(self.refusal("new_string would add such stars"));
        }
        if self.masks.mask_and_count(patched).1 + meant_to_go < self.places {
            return Err(self.refusal("old_string also matches a part of it"));
        }
        Ok(())
    }

    fn refusal(&self, problem: &str) -> Failure {
        let path = self.path.display();
        Failure::new(
            "masked",
            format!(
                "nothing was written: {path} holds a secret that reads as ***, and {problem}; keep each line with *** \
                 as it is, or change the text beside the stars with file_patch, leaving them out of both strings"
            ),
        )
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

fn content(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii()
}

/// Counts the runs of stars that could be one or two masks. A longer run is decoration.
fn masks_in(text: &[u8]) -> usize {
    text.split(|byte| *byte != b'*').filter(|run| (MASK.len()..=2 * MASK.len()).contains(&run.len())).count()
}

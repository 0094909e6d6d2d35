//! Keeps the stars that `file_read` shows for a secret from taking its place on disk.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use habitat_protocol::call::FileTool;
use memchr::memmem;

use super::failure::Failure;
use super::read::BYTE_ORDER_MARK;
use habitat_mask::{MASK, Masks};

/// Whether the tool must know what is masked. Others are not given the values.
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
    /// `None` if it holds none.
    pub fn of(path: &'a Path, original: &'a [u8], masks: &'a Masks) -> Option<Self> {
        let places = if masks.is_empty() { 0 } else { masks.mask_and_count(original).1 };
        (places > 0).then_some(Self { path, original, masks, places })
    }

    /// As `file_read` shows it.
    pub fn shown(&self) -> Vec<u8> {
        lines(self.original).flat_map(|line| self.masks.mask_bytes(line)).collect()
    }

    /// Gives `new` with the real line wherever it has one as it was shown, however that is indented now.
    pub fn restore(&self, new: &[u8]) -> Result<Vec<u8>, Failure> {
        let shown = Vec::from_iter(lines(self.original).map(|line| self.masks.mask_bytes(content(line))));
        let mut real = HashMap::<&[u8], Vec<&[u8]>>::new();
        for (shown, line) in shown.iter().zip(lines(self.original)) {
            real.entry(shown).or_default().push(content(line));
        }
        let mut counts = HashMap::<&[u8], usize>::new();
        lines(new).for_each(|line| *counts.entry(content(line)).or_default() += 1);

        // Lines that read alike and differ are told apart by their order among the lines that are one of a kind.
        let is_ambiguous =
            |line: &[u8]| real.get(line).is_some_and(|all| all.iter().any(|one| *one != all[0]));
        let ambiguous = HashSet::<&[u8]>::from_iter(counts.keys().copied().filter(|line| is_ambiguous(line)));
        let is_landmark = |line: &&[u8]| {
            ambiguous.contains(line)
                || real.get(line).is_some_and(|all| all.len() == 1) && counts.get(line) == Some(&1)
        };
        let is_in_order = || {
            shown
                .iter()
                .map(Vec::as_slice)
                .filter(is_landmark)
                .eq(lines(new).map(content).filter(is_landmark))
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

    /// For a patch that has matched the real content, and replaced `old` that many times.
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

/// How many runs of stars could be one or two masks. A longer one is a banner.
fn masks_in(text: &[u8]) -> usize {
    text.split(|byte| *byte != b'*').filter(|run| (MASK.len()..=2 * MASK.len()).contains(&run.len())).count()
}

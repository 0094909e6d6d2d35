//! Text made of whole lines. Masking comes later, and would miss a secret that was cut in two here.

use habitat_api::limits::OUTPUT_RETURNED_CHARS;

/// Leaves room for a closing note.
const PAGE_BYTES: usize = OUTPUT_RETURNED_CHARS - 1024;

#[derive(Default)]
pub struct Page(String);

impl Page {
    /// An empty page accepts any line, or paging could never get past a long one.
    fn has_room(&self, bytes: usize) -> bool {
        self.0.is_empty() || self.0.len() + bytes < PAGE_BYTES
    }

    /// Returns whether the line fitted.
    pub fn add(&mut self, line: &str) -> bool {
        let fits = self.has_room(line.len());
        if fits {
            self.append(line);
        }
        fits
    }

    /// Like [`Self::add`], but adds no line end.
    pub fn add_raw(&mut self, line: &str) -> bool {
        let fits = self.has_room(line.len());
        self.0.extend(fits.then_some(line));
        fits
    }

    pub fn append(&mut self, line: &str) {
        self.0.extend([line, "\n"]);
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

pub fn without_line_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}

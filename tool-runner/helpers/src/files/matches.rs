//! The matches in one file: their count, and their lines as `grep` shows them.

use std::collections::VecDeque;
use std::fs::File;
use std::io;

use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};

use super::page::{Page, without_line_end};

/// A file with a longer line is skipped, which bounds each thread's memory.
pub const LINE_BYTES: usize = 16 << 20;
/// One minified file must not fill the page.
const SHOWN_LINE_BYTES: usize = 2000;

fn builder() -> SearcherBuilder {
    let mut builder = SearcherBuilder::new();
    builder.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(LINE_BYTES));
    builder
}

pub fn counter(most: Option<u64>) -> Searcher {
    builder().line_number(false).max_matches(most).build()
}

pub fn count(searcher: &mut Searcher, matcher: &RegexMatcher, file: &File) -> io::Result<u64> {
    let mut count = Count(0);
    searcher.search_file(matcher, file, &mut count)?;
    Ok(count.0)
}

struct Count(u64);

impl Sink for Count {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch<'_>) -> io::Result<bool> {
        self.0 += 1;
        Ok(true)
    }

    /// Counts no match in a binary file. The number found before the NUL depends on buffering, and paging needs a
    /// stable count.
    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.0 = 0;
        Ok(false)
    }
}

/// Fills a page with one run of matches, from one file after another.
pub struct Excerpts<'a> {
    page: &'a mut Page,
    to_skip: u64,
    limit: u64,
    context: usize,
    pub shown: u64,
    is_full: bool,
    name: String,
    /// The latest lines that were not shown, in case a match follows.
    leading: VecDeque<(u64, String)>,
    /// The numbers of this file's last shown match and last shown line.
    last: Option<(u64, u64)>,
}

impl<'a> Excerpts<'a> {
    pub fn new(page: &'a mut Page, to_skip: u64, limit: u64, context: usize) -> Self {
        let (name, leading) = Default::default();
        Self { page, to_skip, limit, context, shown: 0, is_full: false, name, leading, last: None }
    }

    /// Whether the next file, which has `count` matches, must be added. If not, it counts as skipped.
    pub fn wants_any_of(&mut self, count: u64) -> bool {
        if count <= self.to_skip {
            self.to_skip -= count;
            return false;
        }
        !self.is_full && self.shown < self.limit
    }

    pub fn add(&mut self, matcher: &RegexMatcher, file: &File, name: String) -> io::Result<()> {
        (self.name, self.last) = (name, None);
        self.leading.clear();
        let mut searcher = builder().before_context(self.context).after_context(self.context).build();
        searcher.search_file(matcher, file, self)
    }

    fn line(&self, number: u64, mark: char, bytes: &[u8]) -> String {
        let text = match without_line_end(bytes) {
            long if long.len() > SHOWN_LINE_BYTES => {
                format!("[a line of {} bytes is left out; see it with file_read]", long.len()).into()
            }
            text => String::from_utf8_lossy(text),
        };
        format!("{}{mark}{number}{mark}{text}", self.name)
    }

    fn keep_as_leading(&mut self, number: u64, bytes: &[u8]) {
        if self.context > 0 {
            if self.leading.len() == self.context {
                self.leading.pop_front();
            }
            self.leading.push_back((number, self.line(number, '-', bytes)));
        }
    }
}

impl Sink for Excerpts<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let number = found.line_number().unwrap_or_default();
        if self.to_skip > 0 {
            self.to_skip -= 1;
            self.keep_as_leading(number, found.bytes());
            return Ok(true);
        }
        self.leading.retain(|(leading, _)| leading + self.context as u64 >= number);
        let first = self.leading.front().map_or(number, |(leading, _)| *leading);
        let without_workspace =
            self.context > 0 && self.shown > 0 && self.last.is_none_or(|(_, line)| line + 1 < first);
        let mut lines: Vec<_> = without_workspace.then(|| "--".to_owned()).into_iter().collect();
        lines.extend(self.leading.drain(..).map(|(_, line)| line));
        lines.push(self.line(number, ':', found.bytes()));
        self.is_full = self.shown == self.limit || !self.page.add(&lines.join("\n"));
        if !self.is_full {
            self.shown += 1;
            self.last = Some((number, number));
        }
        Ok(!self.is_full)
    }

    fn context(&mut self, _: &Searcher, around: &SinkContext<'_>) -> io::Result<bool> {
        let number = around.line_number().unwrap_or_default();
        match self.last {
            Some((found, _)) if number <= found + self.context as u64 => {
                self.is_full = !self.page.add(&self.line(number, '-', around.bytes()));
                self.last = Some((found, number));
            }
            _ => self.keep_as_leading(number, around.bytes()),
        }
        Ok(!self.is_full)
    }
}

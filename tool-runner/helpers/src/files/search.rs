//! `file_search`. Threads count each file's matches in any order; then one page is shown in the order of paths.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::Searcher;
use habitat_api::tools::{FileSearch, OutputMode, SearchTarget};
use habitat_protocol::mutex::lock;
use ignore::overrides::{Override, OverrideBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};
use rustix::fs::OFlags;
use serde_json::json;

use super::failure::Failure;
use super::matches::{self, Excerpts};
use super::page::Page;
use super::path_policy::{open, status};
use super::{Answer, PathPolicy};

const DEFAULT_RESULTS: u64 = 50;
/// More could not fit on a page.
const MAX_RESULTS: u64 = 25_000;
const MAX_CONTEXT: u64 = 100;

enum Needle {
    Content(RegexMatcher),
    NameGlob(Override),
    Name(RegexMatcher),
    RelativePath(RegexMatcher),
}

struct Search<'a> {
    policy: &'a PathPolicy<'a>,
    root: PathBuf,
    needle: Needle,
    file_glob: Override,
    /// How many matches of one file are worth counting.
    most_per_file: Option<u64>,
}

#[derive(Default)]
struct Tally {
    /// The first files in order, as many as the page could need, each with its count.
    first: BTreeMap<PathBuf, u64>,
    files: u64,
    matches: u64,
    unreadable: u64,
}

pub fn run(arguments: &FileSearch, policy: &PathPolicy<'_>) -> Result<Answer, Failure> {
    let search = Search::new(arguments, policy)?;
    let offset = arguments.offset.unwrap_or(0);
    let limit = arguments.limit.unwrap_or(DEFAULT_RESULTS).clamp(1, MAX_RESULTS);
    let tally = search.tally(offset.saturating_add(limit));

    let mut page = Page::default();
    let (total, shown) = match (&search.needle, arguments.output_mode) {
        (Needle::Content(matcher), OutputMode::Content) => {
            let context = arguments.context.unwrap_or(0).min(MAX_CONTEXT) as usize;
            let mut excerpts = Excerpts::new(&mut page, offset, limit, context);
            for (path, count) in &tally.first {
                if excerpts.wants_any_of(*count) {
                    let (file, _) = policy.open_regular(path, "search")?;
                    let added = excerpts.add(matcher, &file, search.name_of(path));
                    added.map_err(|error| Failure::os("search", path, error))?;
                }
            }
            (tally.matches, excerpts.shown)
        }
        (needle, mode) => {
            let has_counts = matches!(needle, Needle::Content(_)) && mode == OutputMode::Count;
            let lines = tally.first.iter().skip(offset as usize).map(|(path, count)| match has_counts {
                true => format!("{}:{count}", search.name_of(path)),
                false => search.name_of(path),
            });
            (tally.files, lines.take_while(|line| page.add(line)).count() as u64)
        }
    };

    let next = Some(offset.saturating_add(shown)).filter(|next| shown > 0 && *next < total);
    if let Some(next) = next {
        page.append(&format!("[{shown} of {total} results; go on with offset={next}]"));
    } else if total == 0 {
        page.append("[no matches]");
    } else if shown == 0 {
        page.append(&format!("[the results end at {total}; use a smaller offset]"));
    }
    if tally.unreadable > 0 {
        let (count, limit) = (tally.unreadable, matches::LINE_BYTES >> 20);
        page.append(&format!("[not searched: {count} unreadable, or with a line over {limit} MiB]"));
    }
    let path = search.root.to_string_lossy();
    let result = json!({
        "path": path, "shown": shown, "total": total, "next_offset": next, "not_searched": tally.unreadable,
    });
    Ok(Answer::new(page.into_text(), result))
}

impl<'a> Search<'a> {
    fn new(arguments: &FileSearch, policy: &'a PathPolicy<'a>) -> Result<Self, Failure> {
        let root = policy
            .resolve(arguments.path.as_deref().filter(|path| !path.is_empty()).unwrap_or("."), "search")?;
        let fail = |error| Failure::os("search", &root, error);
        if status(&root).map_err(fail)?.is_dir() {
            open(&root, OFlags::DIRECTORY).map_err(fail)?;
        } else {
            policy.open_regular(&root, "search")?;
        }
        let pattern = arguments.pattern.as_str();
        let needle = match arguments.target {
            SearchTarget::Content => Needle::Content(matcher(arguments)?),
            SearchTarget::Files if arguments.regex => Needle::RelativePath(matcher(arguments)?),
            SearchTarget::Files if pattern.contains(['*', '?', '[', '{']) => {
                Needle::NameGlob(glob("pattern", pattern)?)
            }
            SearchTarget::Files if pattern.contains('/') => Needle::RelativePath(matcher(arguments)?),
            SearchTarget::Files => Needle::Name(matcher(arguments)?),
        };
        let file_glob = glob("file_glob", arguments.file_glob.as_deref().unwrap_or_default())?;
        let most_per_file = (arguments.output_mode == OutputMode::FilesOnly).then_some(1);
        Ok(Self { policy, root, needle, file_glob, most_per_file })
    }

    fn tally(&self, needed: u64) -> Tally {
        let shared = Mutex::new(Tally::default());
        WalkBuilder::new(&self.root).hidden(false).build_parallel().run(|| {
            let (mut searcher, shared) = (matches::counter(self.most_per_file), &shared);
            // A regular expression's scratch space is fastest on the thread that owns it.
            let content =
                if let Needle::Content(matcher) = &self.needle { Some(matcher.clone()) } else { None };
            Box::new(move |entry| {
                let tally = || lock(shared);
                let Ok(entry) = entry else {
                    tally().unreadable += 1;
                    return WalkState::Continue;
                };
                if entry.depth() > 0 && entry.file_name() == ".git"
                    || self.policy.refusal(entry.path()).is_some()
                {
                    return WalkState::Skip;
                }
                match self.count(&entry, content.as_ref(), &mut searcher) {
                    Ok(0) => {}
                    Ok(count) => tally().add(entry.into_path(), count, needed),
                    Err(_) => tally().unreadable += 1,
                }
                WalkState::Continue
            })
        });
        shared.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn count(
        &self,
        entry: &DirEntry,
        content: Option<&RegexMatcher>,
        searcher: &mut Searcher,
    ) -> io::Result<u64> {
        let Some(kind) = entry.file_type().filter(|kind| kind.is_file() || kind.is_symlink()) else {
            return Ok(0);
        };
        let relative = match entry.depth() {
            0 => Path::new(entry.file_name()),
            _ => entry.path().strip_prefix(&self.root).unwrap_or(entry.path()),
        };
        // A glob with a slash may be relative to the searched folder or to the workspace, so try both.
        let passes = |glob: &Override| {
            let from_workspace = || entry.path().strip_prefix(self.policy.workspace).unwrap_or(relative);
            let verdict = glob.matched(relative, false);
            !verdict.is_ignore() || glob.matched(from_workspace(), false).is_whitelist()
        };
        let finds = |matcher: &RegexMatcher, text: &Path| {
            matches!(matcher.is_match(text.as_os_str().as_encoded_bytes()), Ok(true))
        };
        if !passes(&self.file_glob) {
            return Ok(0);
        }
        match &self.needle {
            Needle::NameGlob(glob) => Ok(passes(glob).into()),
            Needle::Name(matcher) => Ok(finds(matcher, entry.file_name().as_ref()).into()),
            Needle::RelativePath(matcher) => Ok(finds(matcher, relative).into()),
            Needle::Content(_) if kind.is_symlink() => Ok(0),
            Needle::Content(shared) => {
                let file = open(entry.path(), OFlags::NONBLOCK | OFlags::NOCTTY)?;
                let count = matches::count(searcher, content.unwrap_or(shared), &file)?;
                let is_refused = count > 0 && self.policy.content_refusal(&file, &file.metadata()?).is_some();
                Ok(if is_refused { 0 } else { count })
            }
        }
    }

    /// The path in a form that the other file tools accept.
    fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(self.policy.workspace).unwrap_or(path).to_string_lossy().replace('\n', "\\n")
    }
}

impl Tally {
    fn add(&mut self, path: PathBuf, count: u64, needed: u64) {
        self.files += 1;
        self.matches += count;
        self.first.insert(path, count);
        if self.first.len() as u64 > needed {
            self.first.pop_last();
        }
    }
}

fn matcher(arguments: &FileSearch) -> Result<RegexMatcher, Failure> {
    if arguments.pattern.contains('\n') {
        return Err(Failure::new(
            "invalid",
            "pattern has a line end, but lines are searched one by one; use one line",
        ));
    }
    let mut builder = RegexMatcherBuilder::new();
    builder.fixed_strings(!arguments.regex).multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    builder.build(&arguments.pattern).map_err(|error| {
        Failure::new(
            "invalid",
            format!("pattern is not valid; correct it, or search with regex=false: {error}"),
        )
    })
}

/// Parses a glob as `.gitignore` and `rg --glob` do.
fn glob(argument: &str, glob: &str) -> Result<Override, Failure> {
    let mut builder = OverrideBuilder::new(".");
    (builder.add(glob.trim_start_matches("./")).and_then(|builder| builder.build()))
        .map_err(|error| Failure::new("invalid", format!("{argument} must be a glob such as *.rs: {error}")))
}

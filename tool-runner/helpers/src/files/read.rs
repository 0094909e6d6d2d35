//! `file_read`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use habitat_api::limits::IMAGE_BYTES;
use habitat_api::tools::FileRead;
use habitat_protocol::call::Image;
use serde_json::{Value, json};

use super::failure::Failure;
use super::page::{Page, without_line_end};
use super::{Answer, PathPolicy};

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// A longer line is left out and not truncated, because a truncated secret would not be masked.
pub const LINE_BYTES: usize = 1 << 20;
const DEFAULT_LINES: u64 = 500;
/// How many bytes are searched for a NUL to detect a binary file, as in git.
const SNIFFED_BYTES: usize = 8000;
const IMAGES: &[(&[u8], &str)] = &[(b"\x89PNG\r\n\x1a\n", "image/png"), (b"\xff\xd8\xff", "image/jpeg")];

pub fn run(arguments: &FileRead, policy: &PathPolicy<'_>) -> Result<Answer, Failure> {
    let path = policy.resolve(&arguments.path, "read")?;
    let (file, status) = policy.open_regular(&path, "read")?;
    let fail = |error| Failure::os("read", &path, error);
    let mut reader = BufReader::with_capacity(64 * 1024, file);
    let start = reader.fill_buf().map_err(fail)?;
    if let Some((_, mime_type)) = IMAGES.iter().find(|(magic, _)| !arguments.raw && start.starts_with(magic))
    {
        return image(reader, &path, mime_type);
    }
    expect_text(&path, start, status.len())?;
    if !arguments.raw && start.starts_with(BYTE_ORDER_MARK) {
        reader.consume(BYTE_ORDER_MARK.len());
    }
    let (first, limit) =
        (arguments.offset.unwrap_or(1).max(1), arguments.limit.unwrap_or(DEFAULT_LINES).max(1));
    let mut passed = 0;
    while passed < first - 1 && reader.skip_until(b'\n').map_err(fail)? > 0 {
        passed += 1;
    }
    if arguments.raw {
        raw_lines(reader, &path, passed, limit)
    } else {
        lines(reader, &path, passed, limit).map_err(fail)
    }
}

pub fn expect_text(path: &Path, start: &[u8], size: u64) -> Result<(), Failure> {
    let what = match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "UTF-16 text; convert it with iconv in terminal_run",
        _ if start[..start.len().min(SNIFFED_BYTES)].contains(&0) => {
            "binary data, not text; look at it with terminal_run, using file or xxd"
        }
        _ => return Ok(()),
    };
    Err(Failure::new("binary", format!("{} ({size} bytes) is {what}", path.display())))
}

fn image(reader: BufReader<File>, path: &Path, mime_type: &str) -> Result<Answer, Failure> {
    let mut bytes = Vec::new();
    let read = reader.take(IMAGE_BYTES as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Failure::os("read", path, error))? > IMAGE_BYTES {
        let (path, limit) = (path.display(), IMAGE_BYTES >> 20);
        let message =
            format!("{path} is an image over the limit of {limit} MiB; make a smaller copy and read that");
        return Err(Failure::new("too_large", message));
    }
    Ok(Answer {
        text: format!("{} is an image ({mime_type}, {} bytes)", path.display(), bytes.len()),
        result: json!({"path": path.to_string_lossy(), "mime_type": mime_type, "bytes": bytes.len()}),
        image: Some(Image { mime_type: mime_type.to_owned(), bytes }),
    })
}

/// Returns lines byte for byte, and fails on one that cannot be returned exactly.
fn raw_lines(mut reader: BufReader<File>, path: &Path, passed: u64, limit: u64) -> Result<Answer, Failure> {
    let (mut page, mut shown) = (Page::default(), 0);
    let has_more = loop {
        let mut line = Vec::new();
        let read = reader.by_ref().take(LINE_BYTES as u64 + 1).read_until(b'\n', &mut line);
        if read.map_err(|error| Failure::os("read", path, error))? == 0 || shown == limit {
            break !line.is_empty();
        }
        let inexact = |kind, what| {
            Failure::new(kind, format!("line {} of {} is {what}", passed + shown + 1, path.display()))
        };
        if line.len() > LINE_BYTES {
            return Err(inexact("too_large", "over the limit of 1 MiB; read parts of it with terminal_run"));
        }
        let line =
            String::from_utf8(line).map_err(|_| inexact("binary", "not UTF-8; convert it with iconv"))?;
        if !page.add_raw(&line) {
            break true;
        }
        shown += 1;
    };
    Ok(Answer::new(page.into_text(), extent(path, passed, shown, has_more)))
}

fn extent(path: &Path, passed: u64, shown: u64, has_more: bool) -> Value {
    json!({
        "path": path.to_string_lossy(),
        "lines": shown,
        "next_offset": has_more.then_some(passed + shown + 1),
        "total_lines": (!has_more).then_some(passed + shown),
    })
}

fn lines(mut reader: BufReader<File>, path: &Path, passed: u64, limit: u64) -> io::Result<Answer> {
    let (mut page, mut shown, mut line) = (Page::default(), 0, Vec::new());
    let has_more = loop {
        let is_at_end = reader.fill_buf()?.is_empty();
        if is_at_end || shown == limit {
            break !is_at_end;
        }
        line.clear();
        reader.by_ref().take(LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
        let text = if line.len() > LINE_BYTES && !line.ends_with(b"\n") {
            let length = line.len() + reader.skip_until(b'\n')?;
            format!("[a line of {length} bytes is left out; read parts of it with terminal_run]").into()
        } else {
            String::from_utf8_lossy(without_line_end(&line))
        };
        if !page.add(&format!("{}|{text}", passed + shown + 1)) {
            break true;
        }
        shown += 1;
    };
    let last = passed + shown;
    if has_more {
        page.append(&format!("[more follows; go on with offset={}]", last + 1));
    } else if last == 0 {
        page.append("[the file is empty]");
    } else if shown == 0 {
        page.append(&format!("[the file ends at line {last}; use a smaller offset]"));
    }
    Ok(Answer::new(page.into_text(), extent(path, passed, shown, has_more)))
}

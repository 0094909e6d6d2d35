//! Answers that took a read of git's whole index, kept for the workspace's later calls.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use habitat_api::Digest;

use crate::digest;

const MOST_BYTES: usize = 16 << 10;

/// Each record is a digest of a question with its answer, so one that is torn or damaged answers nothing.
#[derive(Default)]
pub struct Memo {
    file: Option<File>,
    records: OnceCell<Vec<u8>>,
}

impl Memo {
    /// `file` is open to read and to append, and no command can reach it.
    pub fn in_file(file: File) -> Self {
        Self { file: Some(file), ..Self::default() }
    }

    /// `question` must hold all that the answer depends on.
    pub(crate) fn recall(&self, path: &Path, question: &[&[u8]], find: impl FnOnce() -> bool) -> bool {
        let Some(mut file) = self.file.as_ref() else { return find() };
        let records = self.records.get_or_init(|| {
            let mut records = Vec::with_capacity(MOST_BYTES);
            let _found_again = file.take(MOST_BYTES as u64).read_to_end(&mut records);
            if records.len() == MOST_BYTES || records.len() % size_of::<Digest>() != 0 {
                records.clear();
                let _found_again = file.set_len(0);
            }
            records
        });
        let record = |answer| digest(if answer { "yes" } else { "no" }, path, question);
        let is_recorded =
            |answer: &bool| records.as_chunks::<{ size_of::<Digest>() }>().0.contains(&record(*answer));
        [false, true].into_iter().find(is_recorded).unwrap_or_else(|| {
            let answer = find();
            let _found_again = file.write_all(&record(answer));
            answer
        })
    }
}

//! Caches answers that need git's whole index to be read, for the workspace's later calls.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use habitat_api::Digest;

use crate::digest;

const MAX_BYTES: usize = 16 << 10;

/// Each record is a digest of a key and its answer, so a damaged record simply matches nothing.
#[derive(Default)]
pub struct IndexCache {
    file: Option<File>,
    records: OnceCell<Vec<u8>>,
}

impl IndexCache {
    /// `file` must be open for reading and appending, and out of every command's reach.
    pub fn in_file(file: File) -> Self {
        Self { file: Some(file), ..Self::default() }
    }

    /// `key` must include everything that the answer depends on.
    pub(crate) fn get_or_compute(&self, path: &Path, key: &[&[u8]], find: impl FnOnce() -> bool) -> bool {
        let Some(mut file) = self.file.as_ref() else { return find() };
        let records = self.records.get_or_init(|| {
            let mut records = Vec::with_capacity(MAX_BYTES);
            let _best_effort = file.take(MAX_BYTES as u64).read_to_end(&mut records);
            if records.len() == MAX_BYTES || records.len() % size_of::<Digest>() != 0 {
                records.clear();
                let _best_effort = file.set_len(0);
            }
            records
        });
        let record = |answer| digest(if answer { "yes" } else { "no" }, path, key);
        let is_recorded =
            |answer: &bool| records.as_chunks::<{ size_of::<Digest>() }>().0.contains(&record(*answer));
        [false, true].into_iter().find(is_recorded).unwrap_or_else(|| {
            let answer = find();
            let _best_effort = file.write_all(&record(answer));
            answer
        })
    }
}

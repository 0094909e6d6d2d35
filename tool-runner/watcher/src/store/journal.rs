//! A file of records that is only appended to. Each record has its length, its kind and a checksum, so that one which a
//! crash has cut short is recognised.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAGIC: &[u8] = b"habitat checkpoints 1\n";
const MAX_RECORD_BYTES: usize = 64 << 20;
const ITEMS_PER_RECORD: usize = 512;
const BUFFER_BYTES: usize = 256 << 10;
const HEADER_BYTES: usize = 4 + 1 + 8;
const BINCODE: Configuration<LittleEndian, Varint, Limit<MAX_RECORD_BYTES>> =
    bincode::config::standard().with_limit();

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Contents,
    Entries,
    Changes,
    Undone,
    /// The records since the last one count only once this follows them.
    Commit,
    /// All contents so far are on the disk.
    Synced,
}

const KINDS: [Kind; 6] =
    [Kind::Contents, Kind::Entries, Kind::Changes, Kind::Undone, Kind::Commit, Kind::Synced];

pub struct Journal {
    file: File,
    /// Where `buffer` belongs.
    length: u64,
    buffer: Vec<u8>,
}

impl Journal {
    pub const START: u64 = MAGIC.len() as u64;

    pub fn open(path: &Path) -> io::Result<Self> {
        let mut journal = Self::in_file(path, false)?;
        let mut magic = [0; MAGIC.len()];
        let length = journal.file.read_at(&mut magic, 0)?;
        // A power cut can leave a new file with zeros.
        if length < MAGIC.len() || magic == [0; MAGIC.len()] {
            return Self::create(path);
        }
        if magic != MAGIC {
            return Err(io::Error::other(
                "they are damaged, or a later release has written them; `anima workspace clean` removes them",
            ));
        }
        journal.length = journal.file.metadata()?.len();
        Ok(journal)
    }

    pub fn create(path: &Path) -> io::Result<Self> {
        let journal = Self::in_file(path, true)?;
        journal.file.write_all_at(MAGIC, 0).map(|()| journal)
    }

    fn in_file(path: &Path, is_new: bool) -> io::Result<Self> {
        let file =
            File::options().read(true).write(true).create(true).truncate(is_new).mode(0o600).open(path)?;
        Ok(Self { file, length: Self::START, buffer: Vec::new() })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Reads the record at `offset`, and moves that past it. `None` at the end, and at a record that is not whole.
    pub fn read(&self, offset: &mut u64) -> io::Result<Option<(Kind, Vec<u8>)>> {
        let (mut header, start) = ([0; HEADER_BYTES], *offset + HEADER_BYTES as u64);
        if start > self.length {
            return Ok(None);
        }
        self.file.read_exact_at(&mut header, *offset)?;
        let [a, b, c, d, kind, sum @ ..] = header;
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        if length > MAX_RECORD_BYTES || start + length as u64 > self.length {
            return Ok(None);
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, start)?;
        *offset = start + length as u64;
        Ok(KINDS.get(usize::from(kind)).filter(|_| checksum(kind, &bytes) == sum).map(|kind| (*kind, bytes)))
    }

    /// Gives the place of what `write` has appended. If it fails, nothing of that stays.
    pub fn transaction(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<Range<u64>> {
        let start = self.length;
        match write(self).and_then(|()| self.flush()) {
            Ok(()) => Ok(start..self.length),
            Err(error) => self.cut_at(start).and(Err(error)),
        }
    }

    pub fn append(&mut self, kind: Kind, value: &impl Serialize) -> io::Result<()> {
        let bytes = encode(value)?;
        self.buffer.extend((bytes.len() as u32).to_le_bytes());
        self.buffer.push(kind as u8);
        self.buffer.extend(checksum(kind as u8, &bytes));
        self.buffer.extend(bytes);
        if self.buffer.len() > BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn append_all(&mut self, kind: Kind, items: impl IntoIterator<Item: Serialize>) -> io::Result<()> {
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            self.append(kind, &Vec::from_iter(items.by_ref().take(ITEMS_PER_RECORD)))?;
        }
        Ok(())
    }

    pub fn cut_at(&mut self, length: u64) -> io::Result<()> {
        (self.length, self.buffer) = (length, Vec::new());
        self.file.set_len(length)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.buffer, self.length)?;
        self.length += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}

fn checksum(kind: u8, bytes: &[u8]) -> [u8; 8] {
    let hash = blake3::Hasher::new().update(&[kind]).update(bytes).finalize();
    std::array::from_fn(|place| hash.as_bytes()[place])
}

pub fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    bincode::serde::encode_to_vec(value, BINCODE).map_err(io::Error::other)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    bincode::serde::decode_from_slice(bytes, BINCODE).map(|(value, _)| value).map_err(|_| damaged())
}

pub fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "their journal is damaged; `anima workspace clean` removes them")
}

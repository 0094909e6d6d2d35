//! The files' contents, each stored once, by its hash. Small ones share a segment file. A large one has a segment of
//! its own, so that the file system can clone it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::link::Link;
use crate::node::{Hash, Node};

const EXTENSION: &str = "segment";
const SMALL_BYTES: u64 = 256 << 10;
const SHARED_SEGMENT_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Location {
    segment: u32,
    offset: u32,
    size: u64,
}

pub struct Contents {
    folder: PathBuf,
    locations: HashMap<Hash, Location>,
    /// A large file of another size is surely new, so it need not be read twice.
    large_sizes: HashSet<u64>,
    segment_bytes: BTreeMap<u32, u64>,
    bytes: u64,
    /// The segment that takes small contents.
    shared: Option<(u32, File)>,
    uncommitted: Vec<Hash>,
    unsynced: BTreeSet<u32>,
}

impl Contents {
    pub(super) fn new(folder: &Path) -> Self {
        let (locations, large_sizes, segment_bytes, uncommitted, unsynced) = Default::default();
        let folder = folder.to_owned();
        Self { folder, locations, large_sizes, segment_bytes, bytes: 0, shared: None, uncommitted, unsynced }
    }

    pub fn has(&self, hash: &Hash) -> bool {
        self.locations.contains_key(hash)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Stores the first `size` bytes of `file`, and gives their hash and number. `None` if they are new and would take
    /// more than `room`.
    pub fn add(
        &mut self,
        file: &File,
        size: u64,
        room: u64,
        on_progress: &dyn Fn(),
    ) -> io::Result<Option<(Hash, u64)>> {
        if size <= SMALL_BYTES {
            let mut bytes = Vec::new();
            let (hash, size) = copy(file, 0, size, &mut bytes, on_progress)?;
            if !self.has(&hash) {
                if size > room {
                    return Ok(None);
                }
                self.append(hash, &bytes)?;
            }
            return Ok(Some((hash, size)));
        }
        if self.large_sizes.contains(&size) {
            let (hash, size) = copy(file, 0, size, &mut io::sink(), on_progress)?;
            if self.has(&hash) {
                return Ok(Some((hash, size)));
            }
        }
        if size > room {
            return Ok(None);
        }
        let (segment, mut target) = self.new_segment()?;
        let stored = match rustix::fs::ioctl_ficlone(&target, file) {
            Ok(()) => copy(&target, 0, size, &mut io::sink(), on_progress),
            Err(_) => copy(file, 0, size, &mut target, on_progress),
        };
        let (hash, size) = stored.inspect_err(|_| drop(fs::remove_file(self.path_of(segment))))?;
        self.record(hash, Location { segment, offset: 0, size });
        Ok(Some((hash, size)))
    }

    /// Fails at the end if the copy does not have its hash.
    pub fn write_to(&self, hash: &Hash, target: &mut dyn Write, on_progress: &dyn Fn()) -> io::Result<()> {
        let damaged = || io::Error::new(ErrorKind::InvalidData, "its copy in the checkpoints is damaged");
        let Location { segment, offset, size } = *self.locations.get(hash).ok_or_else(damaged)?;
        let file = File::open(self.path_of(segment)).map_err(|_| damaged())?;
        let copied = copy(&file, offset.into(), size, target, on_progress)?;
        if copied == (*hash, size) { Ok(()) } else { Err(damaged()) }
    }

    /// `None` unless the node is a file of at most `limit` bytes, whose copy is sound.
    pub fn read(&self, node: &Node, limit: u64) -> Option<Vec<u8>> {
        let Node::File { hash, size, .. } = node else { return None };
        let mut bytes = Vec::new();
        (*size <= limit && self.write_to(hash, &mut bytes, &|| ()).is_ok()).then_some(bytes)
    }

    /// Says whether it was damaged.
    pub fn forget_if_damaged(&mut self, hash: &Hash) -> bool {
        self.write_to(hash, &mut io::sink(), &|| ()).inspect_err(|_| _ = self.locations.remove(hash)).is_err()
    }

    pub(super) fn insert(&mut self, hash: Hash, location: Location) {
        self.large_sizes.extend(Some(location.size).filter(|size| *size > SMALL_BYTES));
        self.locations.insert(hash, location);
    }

    pub(super) fn locations(&self) -> impl Iterator<Item = (&Hash, &Location)> {
        self.locations.iter()
    }

    pub(super) fn uncommitted(&self) -> impl Iterator<Item = (&Hash, &Location)> {
        self.uncommitted.iter().filter_map(|hash| self.locations.get_key_value(hash))
    }

    pub(super) fn mark_committed(&mut self) {
        self.uncommitted = Vec::new();
    }

    /// Measures the segments that the journal names, and removes all others.
    pub(super) fn find_segments(&mut self, unsynced: &[Hash]) -> io::Result<()> {
        self.segment_bytes = self.locations.values().map(|location| (location.segment, 0)).collect();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            let number = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            match number
                .filter(|_| path.extension() == Some(EXTENSION.as_ref()))
                .map(|n| self.segment_bytes.get_mut(&n))
            {
                Some(Some(bytes)) => *bytes = fs::metadata(&path)?.len(),
                Some(None) => fs::remove_file(&path)?,
                None => {}
            }
        }
        self.bytes = self.segment_bytes.values().sum();
        self.unsynced.extend(unsynced.iter().filter_map(|hash| Some(self.locations.get(hash)?.segment)));
        Ok(())
    }

    pub(super) fn sync(&mut self, link: &Link) -> io::Result<()> {
        while let Some(segment) = self.unsynced.first() {
            link.report(|| "writing the checkpoints to the disk".to_owned());
            match File::open(self.path_of(*segment)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => file?.sync_data()?,
            }
            self.unsynced.pop_first();
        }
        Ok(())
    }

    /// Copies the `live` contents out of the segments of which over an eighth is dead.
    pub(super) fn repack(&mut self, live: &HashSet<Hash>, link: &Link) -> io::Result<()> {
        let mut by_segment = BTreeMap::<u32, Vec<(Hash, u64)>>::new();
        for (hash, location) in self.locations.iter().filter(|(hash, _)| live.contains(*hash)) {
            by_segment.entry(location.segment).or_default().push((*hash, location.size));
        }
        self.shared = None;
        for (segment, kept) in by_segment {
            let bytes = self.segment_bytes.get(&segment).copied().unwrap_or(0);
            let is_sparse = kept.iter().map(|(_, size)| size).sum::<u64>() < bytes - bytes / 8;
            for (hash, _) in kept.into_iter().filter(|(_, size)| is_sparse && *size <= SMALL_BYTES) {
                link.report(|| "thinning out old checkpoints".to_owned());
                let mut bytes = Vec::new();
                if self.write_to(&hash, &mut bytes, &|| ()).is_ok() {
                    self.append(hash, &bytes)?;
                }
            }
        }
        Ok(())
    }

    /// Call it once the journal names only the `live` contents.
    pub(super) fn keep_only(&mut self, live: &HashSet<Hash>) -> io::Result<()> {
        self.locations.retain(|hash, _| live.contains(hash));
        (self.shared, self.uncommitted) = (None, Vec::new());
        self.find_segments(&[])
    }

    fn append(&mut self, hash: Hash, bytes: &[u8]) -> io::Result<()> {
        let has_room = |(segment, _): &(u32, File)| self.segment_bytes[segment] < SHARED_SEGMENT_BYTES;
        let (segment, file) = self.shared.take().filter(has_room).map_or_else(|| self.new_segment(), Ok)?;
        let offset = self.segment_bytes[&segment];
        let written = file.write_all_at(bytes, offset);
        self.shared = Some((segment, file));
        written.map(|()| {
            self.record(hash, Location { segment, offset: offset as u32, size: bytes.len() as u64 })
        })
    }

    fn record(&mut self, hash: Hash, location: Location) {
        *self.segment_bytes.entry(location.segment).or_default() += location.size;
        self.bytes += location.size;
        self.unsynced.insert(location.segment);
        self.uncommitted.push(hash);
        self.insert(hash, location);
    }

    fn new_segment(&mut self) -> io::Result<(u32, File)> {
        let segment = self.segment_bytes.last_key_value().map_or(0, |(last, _)| last + 1);
        let mut options = File::options();
        let file = options
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(self.path_of(segment))?;
        self.segment_bytes.insert(segment, 0);
        Ok((segment, file))
    }

    fn path_of(&self, segment: u32) -> PathBuf {
        self.folder.join(format!("{segment}.{EXTENSION}"))
    }
}

/// Copies up to `size` bytes from `offset` on, and gives their hash and number.
fn copy(
    source: &File,
    offset: u64,
    size: u64,
    target: &mut dyn Write,
    on_progress: &dyn Fn(),
) -> io::Result<(Hash, u64)> {
    let (mut buffer, mut hasher) = (vec![0; size.min(SMALL_BYTES) as usize], blake3::Hasher::new());
    while hasher.count() < size {
        let wanted = buffer.len().min((size - hasher.count()) as usize);
        let length = source.read_at(&mut buffer[..wanted], offset + hasher.count())?;
        if length == 0 {
            break;
        }
        hasher.update(&buffer[..length]);
        target.write_all(&buffer[..length])?;
        on_progress();
    }
    let hash = hasher.finalize();
    Ok((std::array::from_fn(|place| hash.as_bytes()[place]), hasher.count()))
}

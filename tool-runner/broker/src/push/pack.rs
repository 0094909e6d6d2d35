//! The commits at the start of a pack. Each is known by its own hash, so a wrong pack can only fail to prove something.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::rc::Rc;

use flate2::bufread::ZlibDecoder;
use sha1::Sha1;
use sha2::{Digest, Sha256};

const HEADER_BYTES: usize = 12;
/// For all commits together, once inflated. Each also counts for its entries in the tables.
const INFLATED_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 256;
const COMMIT: u8 = 1;
const TAG: u8 = 4;
const DELTA_BY_OFFSET: u8 = 6;
const DELTA_BY_ID: u8 = 7;

pub struct Commits(HashMap<String, Rc<[u8]>>);

impl Commits {
    /// Git writes the commits first, so this stops at any other object. `id_digits` tells SHA-1 from SHA-256.
    pub fn read(pack: &[u8], id_digits: usize) -> Self {
        let (mut commits, mut by_offset) = (Self(HashMap::new()), HashMap::new());
        let (mut rest, mut room) = (pack.get(HEADER_BYTES..).unwrap_or_default(), INFLATED_BYTES);
        let mut read_one = || {
            let offset = pack.len() - rest.len();
            let kind = rest.first()? >> 4 & 7;
            number(&mut rest)?;
            let base: Option<&Rc<[u8]>> = match kind {
                // Git puts tags among the commits. Hashed as a commit, one is an entry that nothing leads to.
                COMMIT | TAG => None,
                DELTA_BY_OFFSET => Some(by_offset.get(&offset.checked_sub(distance(&mut rest)?)?)?),
                DELTA_BY_ID => Some(commits.0.get(&hex::encode(rest.split_off(..id_digits / 2)?))?),
                _ => return None,
            };
            let mut data = Vec::new();
            ZlibDecoder::new(&mut rest).take(room as u64).read_to_end(&mut data).ok()?;
            room = room.checked_sub(data.len() + ENTRY_BYTES)?;
            if let Some(base) = base {
                data = apply_delta(base, &data, room)?;
                room -= data.len();
            }
            let data = Rc::<[u8]>::from(data);
            commits.0.insert(id_of(&data, id_digits), data.clone());
            by_offset.insert(offset, data);
            Some(())
        };
        while read_one().is_some() {}
        commits
    }

    /// Follows `tip` back through the pack. Returns every commit that it meets, and those of them that the pack lacks.
    pub fn ancestors(&self, tip: &str) -> (HashSet<String>, Vec<String>) {
        let (mut met, mut beyond, mut open) = (HashSet::new(), Vec::new(), vec![tip.to_owned()]);
        while let Some(id) = open.pop() {
            if met.insert(id.clone()) {
                match self.0.get(&id) {
                    Some(commit) => open.extend(parents(commit, tip.len())),
                    None => beyond.push(id),
                }
            }
        }
        (met, beyond)
    }
}

/// As git reads them: only the lines that directly follow the tree's.
fn parents(commit: &[u8], id_digits: usize) -> impl Iterator<Item = String> {
    commit.split(|byte| *byte == b'\n').skip(1).map_while(move |line| {
        let id = line.strip_prefix(b"parent ").filter(|id| id.len() == id_digits)?;
        hex::decode(id).ok().map(hex::encode)
    })
}

fn id_of(commit: &[u8], id_digits: usize) -> String {
    let header = format!("commit {}\0", commit.len());
    match id_digits {
        40 => hex::encode(Sha1::new_with_prefix(header).chain_update(commit).finalize()),
        _ => hex::encode(Sha256::new_with_prefix(header).chain_update(commit).finalize()),
    }
}

/// Takes the bytes of a number, of which all but the last have their high bit set.
fn number<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    bytes.split_off(..=bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?)
}

fn distance(bytes: &mut &[u8]) -> Option<usize> {
    let mut groups = number(bytes)?.iter().map(|byte| usize::from(byte & 0x7f));
    let first = groups.next()?;
    groups.try_fold(first, |sum, group| sum.checked_add(1)?.checked_mul(128)?.checked_add(group))
}

fn apply_delta(base: &[u8], mut delta: &[u8], room: usize) -> Option<Vec<u8>> {
    let (_base_length, _own_length) = (number(&mut delta)?, number(&mut delta)?);
    let mut result = Vec::new();
    while let Some(&step) = delta.split_off_first() {
        let piece = if step & 0x80 == 0 {
            delta.split_off(..usize::from(step))?
        } else {
            // The low seven bits say which bytes of an offset and of a length follow.
            let mut bytes = [0; 8];
            for bit in (0..7).filter(|bit| step >> bit & 1 == 1) {
                bytes[bit] = *delta.split_off_first()?;
            }
            let both = u64::from_le_bytes(bytes);
            let (offset, length) = (both as u32 as usize, (both >> 32) as usize);
            base.get(offset..)?.get(..if length == 0 { 0x10000 } else { length })?
        };
        result.extend_from_slice(Some(piece).filter(|piece| result.len() + piece.len() <= room)?);
    }
    Some(result)
}

//! A directory of checksummed files, one for each key.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::limits::MAX_CACHE_BYTES;

/// Starts every file, and changes with the format. A checksum and then the contents follow it.
const MAGIC: &[u8] = b"tickgraph cache 1\n";
const CHECKSUM_BYTES: usize = 16;
/// Each subdirectory has its share of the room, so that a `put` looks through only one.
const SHARDS: u128 = 16;
/// What a file counts as at least, which also bounds how many there are.
const SMALLEST_FILE_BYTES: u64 = 16 << 10;
/// Starts the name of every file of ours, whole or left half-written by a kill. No other is ever removed.
const PREFIX: &str = "tickgraph-";

/// Keeps bytes between runs. Threads and processes can share a directory, and it is safe to delete at any time.
///
/// It never fails: an entry that is damaged, from another version, or could not be written is simply absent. To
/// stay within its size it drops the entries that were used longest ago.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// let cache = tickgraph_shader::DiskCache::new(dir.path());
/// cache.put(b"key", b"contents");
/// assert_eq!(cache.get(b"key").unwrap(), b"contents");
/// ```
#[derive(Clone, Debug)]
pub struct DiskCache {
    dir: PathBuf,
    shard_bytes: u64,
}

impl DiskCache {
    /// A cache in `dir`, which is made at the first [`put`](Self::put).
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self::with_size(dir, MAX_CACHE_BYTES)
    }

    /// A cache that keeps at most `bytes`, and no entry above a sixteenth of that.
    pub fn with_size(dir: impl Into<PathBuf>, bytes: u64) -> Self {
        Self { dir: dir.into(), shard_bytes: bytes / SHARDS as u64 }
    }

    /// The bytes last stored under `key`, if they are whole.
    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        let path = self.path(key);
        // Opening a pipe would block.
        if !fs::metadata(&path).is_ok_and(|metadata| metadata.is_file() && metadata.len() <= self.shard_bytes) {
            return None;
        }
        let mut file = File::open(path).ok()?;
        let mut header = [0; MAGIC.len() + CHECKSUM_BYTES];
        file.read_exact(&mut header).ok()?;
        let expected = header.strip_prefix(MAGIC)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        _ = file.set_modified(SystemTime::now());
        (checksum(key, &bytes) == expected).then_some(bytes)
    }

    /// Stores `bytes` under `key`. A reader sees the old entry or the new one, never a mixture.
    pub fn put(&self, key: &[u8], bytes: &[u8]) {
        _ = self.try_put(key, bytes);
    }

    /// There is no fsync: the checksum catches a file that a power cut left short.
    fn try_put(&self, key: &[u8], bytes: &[u8]) -> io::Result<()> {
        let path = self.path(key);
        let shard = path.parent().unwrap_or(&self.dir);
        let size = (MAGIC.len() + CHECKSUM_BYTES + bytes.len()) as u64;
        let Some(room) = self.shard_bytes.checked_sub(size.max(SMALLEST_FILE_BYTES)) else { return Ok(()) };
        fs::create_dir_all(shard)?;
        evict(shard, room)?;
        let mut file = tempfile::NamedTempFile::with_prefix_in(PREFIX, shard)?;
        for part in [MAGIC, &checksum(key, bytes), bytes] {
            file.write_all(part)?;
        }
        file.persist(&path)?;
        Ok(())
    }

    fn path(&self, key: &[u8]) -> PathBuf {
        let hash = xxh3_128(key);
        self.dir.join(format!("{:x}", hash % SHARDS)).join(format!("{PREFIX}{hash:032x}"))
    }
}

/// Keeps the most recently used files that fit in `room` bytes. Another process may be doing the same.
fn evict(shard: &Path, room: u64) -> io::Result<()> {
    let ours = fs::read_dir(shard)?.flatten().filter(|file| file.file_name().to_string_lossy().starts_with(PREFIX));
    let described = ours.filter_map(|file| {
        let metadata = file.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len().max(SMALLEST_FILE_BYTES), file))
    });
    let mut total = 0_u64;
    for (_, size, file) in described.sorted_unstable_by_key(|(used, ..)| *used).rev() {
        total = total.saturating_add(size);
        if total > room {
            _ = fs::remove_file(file.path());
        }
    }
    Ok(())
}

/// Covers the key too, so that an entry under another's file name is a miss.
fn checksum(key: &[u8], bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = Xxh3::new();
    hasher.update(&xxh3_128(key).to_le_bytes());
    hasher.update(bytes);
    hasher.digest128().to_le_bytes()
}

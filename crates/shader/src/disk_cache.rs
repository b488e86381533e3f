//! A directory of checksummed files, one for each key.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::PathBuf,
};

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

/// Starts every file, and changes with the format. A checksum and then the contents follow it.
const MAGIC: &[u8] = b"tickgraph cache 1\n";
const CHECKSUM_BYTES: usize = 16;
const MAX_ENTRY_BYTES: u64 = 1 << 30;

/// Keeps bytes between runs. Threads and processes can share a directory, and it is safe to delete at any time.
///
/// It never fails: an entry that is damaged, from another version, or could not be written is simply absent.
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
}

impl DiskCache {
    /// A cache in `dir`, which is made at the first [`put`](Self::put).
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    /// The bytes last stored under `key`, if they are whole.
    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        let path = self.path(key);
        // Opening a pipe would block.
        if !fs::metadata(&path).is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_ENTRY_BYTES) {
            return None;
        }
        let mut file = File::open(path).ok()?;
        let mut header = [0; MAGIC.len() + CHECKSUM_BYTES];
        file.read_exact(&mut header).ok()?;
        let expected = header.strip_prefix(MAGIC)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        (checksum(key, &bytes) == expected).then_some(bytes)
    }

    /// Stores `bytes` under `key`. A reader sees the old entry or the new one, never a mixture.
    pub fn put(&self, key: &[u8], bytes: &[u8]) {
        _ = self.try_put(key, bytes);
    }

    /// There is no fsync: the checksum catches a file that a power cut left short.
    fn try_put(&self, key: &[u8], bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.dir)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        for part in [MAGIC, &checksum(key, bytes), bytes] {
            file.write_all(part)?;
        }
        file.persist(self.path(key))?;
        Ok(())
    }

    fn path(&self, key: &[u8]) -> PathBuf {
        self.dir.join(format!("{:032x}", xxh3_128(key)))
    }
}

/// Covers the key too, so that an entry under another's file name is a miss.
fn checksum(key: &[u8], bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = Xxh3::new();
    hasher.update(&xxh3_128(key).to_le_bytes());
    hasher.update(bytes);
    hasher.digest128().to_le_bytes()
}

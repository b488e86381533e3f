//! A bounded pool of mapped memory that carries transfers.
//!
//! It always hands out the first chunk that is free, so a tick like an earlier one gets the same
//! bytes and can replay its recording.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bevy_ecs::prelude::Resource;
use tickgraph_vulkan::{Device, Location, Span, Storage};

use super::copy_bytes;
use crate::Result;

/// The most bytes in one transfer. Larger ones are split. Waking the copying threads for less than
/// this costs a good part of the time that they save.
pub(crate) const CHUNK_BYTES: u64 = 16 << 20;
/// Most programs need only a few of these.
const SMALL_CHUNK_BYTES: u64 = 2 << 20;
/// With the small ones and the tables of gathered transfers, this stays under 256 MiB.
const MOST_CHUNKS: usize = 14;
const MOST_SMALL_CHUNKS: usize = 8;
/// A cache line, and a multiple of every texel's size.
const ALIGNMENT: u64 = 64;

/// Free when the pool holds the only reference. Recordings hold the storage, not the chunk.
struct Chunk(Arc<Storage>);

/// Staging memory that is spoken for.
#[derive(Clone)]
pub(crate) struct Staged {
    chunk: Arc<Chunk>,
    offset: u64,
    len: u64,
}

/// Tells whether the pool still has a chunk, without claiming it.
pub(crate) struct ChunkWatch(Weak<Chunk>);

impl ChunkWatch {
    pub fn is_gone(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl Staged {
    /// The chunks that `all` lie in.
    pub fn watch<'a>(all: impl Iterator<Item = &'a Self>) -> Vec<ChunkWatch> {
        let mut chunks: Vec<_> = all.map(|staged| &staged.chunk).collect();
        chunks.dedup_by_key(|chunk| Arc::as_ptr(chunk));
        chunks.into_iter().map(|chunk| ChunkWatch(Arc::downgrade(chunk))).collect()
    }

    /// `len` of its bytes from `offset`.
    pub fn span(&self, offset: u64, len: u64) -> Span {
        self.chunk.0.span(self.offset + offset..self.offset + self.len.min(offset + len))
    }

    /// Tells it from other staging memory in the key of a recording.
    pub fn place(&self) -> [u64; 2] {
        [self.chunk.0.id(), self.offset]
    }

    pub fn read<R>(&self, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        Ok(self.chunk.0.read(self.offset..self.offset + self.len, read)?)
    }

    pub fn write(&self, write: impl FnOnce(&mut [u8])) -> Result {
        Ok(self.chunk.0.write(self.offset..self.offset + self.len, write)?)
    }

    /// Fills each from the start of its bytes, with one borrow for each chunk.
    pub fn fill_all(pieces: &[(&Self, &[u8])]) -> Result {
        for together in pieces.chunk_by(|(a, _), (b, _)| Arc::ptr_eq(&a.chunk, &b.chunk)) {
            let placed = together.iter().map(|(staged, bytes)| (staged.offset, &bytes[..staged.len as usize]));
            together[0].0.chunk.0.write_pieces(placed, copy_bytes)?;
        }
        Ok(())
    }
}

#[derive(Resource)]
pub(crate) struct Staging {
    small: Pool,
    large: Pool,
    reviewed_at: Instant,
}

impl Default for Staging {
    fn default() -> Self {
        let pool = |chunk_bytes, most| Pool { chunk_bytes, most, chunks: Vec::new(), open: None, needed: 0 };
        Self {
            small: pool(SMALL_CHUNK_BYTES, MOST_SMALL_CHUNKS),
            large: pool(CHUNK_BYTES, MOST_CHUNKS),
            reviewed_at: Instant::now(),
        }
    }
}

impl Staging {
    /// Room for `len` bytes, up to [`CHUNK_BYTES`]; `None` until work in flight gives some back.
    pub fn take(&mut self, device: &Arc<Device>, len: u64) -> Result<Option<Staged>> {
        self.small.take(device, len)?.map_or_else(|| self.large.take(device, len), |staged| Ok(Some(staged)))
    }

    /// Whether a write may take room ahead of its turn. Half is kept back, or the requests before it
    /// could wait for ever.
    pub fn is_plentiful(&self) -> bool {
        self.large.chunks.iter().filter(|chunk| !is_free(chunk)).count() < MOST_CHUNKS / 2
    }

    pub fn end_tick(&mut self) {
        (self.small.open, self.large.open) = (None, None);
    }

    /// Once in each `period`, lets go of the chunks that it did without, and says whether there were any.
    pub fn review(&mut self, period: Duration) -> Option<bool> {
        (self.reviewed_at.elapsed() >= period).then(|| {
            self.reviewed_at = Instant::now();
            self.small.shrink() | self.large.shrink()
        })
    }
}

struct Pool {
    chunk_bytes: u64,
    most: usize,
    chunks: Vec<Arc<Chunk>>,
    /// The chunk being filled in this tick, and how much of it is taken.
    open: Option<(Arc<Chunk>, u64)>,
    /// How many chunks, from the first, have been used since the last review.
    needed: usize,
}

impl Pool {
    fn take(&mut self, device: &Arc<Device>, len: u64) -> Result<Option<Staged>> {
        if len > self.chunk_bytes {
            return Ok(None);
        }
        let (chunk, offset) = match self.open.take().filter(|(_, taken)| taken + len <= self.chunk_bytes) {
            Some(open) => open,
            None => {
                let index = self.chunks.iter().position(is_free).unwrap_or(self.chunks.len());
                if index == self.most {
                    return Ok(None);
                } else if index == self.chunks.len() {
                    self.chunks.push(Arc::new(Chunk(device.create_staging(self.chunk_bytes, Location::Host)?)));
                }
                self.needed = self.needed.max(index + 1);
                (self.chunks[index].clone(), 0)
            }
        };
        let (chunk, _) = self.open.insert((chunk, (offset + len).next_multiple_of(ALIGNMENT)));
        Ok(Some(Staged { chunk: chunk.clone(), offset, len }))
    }

    fn shrink(&mut self) -> bool {
        let needed = std::mem::take(&mut self.needed).min(self.chunks.len());
        self.chunks.extract_if(needed.., |chunk| is_free(chunk)).count() > 0
    }
}

fn is_free(chunk: &Arc<Chunk>) -> bool {
    Arc::strong_count(chunk) == 1
}

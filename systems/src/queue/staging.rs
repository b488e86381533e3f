//! A bounded pool of mapped memory that carries transfers.
//!
//! It always hands out the first chunk that is free, so a tick like an earlier one gets the same bytes and can replay its
//! recording.

use std::sync::{Arc, Weak};

use tickgraph_vulkan::{Device, Location, Span, Storage};

use crate::Result;
use crate::memory::copy_bytes;

/// The most bytes in one transfer. Larger ones are split. Waking the copying threads for less than this costs a good
/// part of the time that they save.
pub(crate) const CHUNK_BYTES: u64 = 16 << 20;
/// Most programs need only a few of these.
const SMALL_CHUNK_BYTES: u64 = 2 << 20;
/// Small writes go to mapped memory on the device, which spares the shader that fetches them a trip over the bus.
const NEAR_CHUNK_BYTES: u64 = 64 << 10;
const LARGEST_NEAR: u64 = 4 << 10;
/// With the small ones and the tables of gathered transfers, this stays under 256 MiB.
const MOST_CHUNKS: usize = 14;
const MOST_SMALL_CHUNKS: usize = 8;
/// What writes and reads may take ahead of their turn. Half is kept back, or the requests before them could wait for ever.
pub(crate) const MOST_CHUNKS_AHEAD: usize = MOST_CHUNKS / 2;
/// A smaller write is not worth taking a large chunk for ahead of its turn.
const SMALLEST_IN_LARGE_CHUNK: u64 = 256 << 10;
/// A cache line, and a multiple of every texel's size.
const ALIGNMENT: u64 = 64;

/// Free when the pool holds the only reference. Recordings hold the storage, not the chunk.
pub(crate) struct Chunk(Arc<Storage>);

/// Staging memory that is spoken for.
#[derive(Clone)]
pub(crate) struct Staged {
    chunk: Arc<Chunk>,
    offset: u64,
    len: u64,
}

impl Staged {
    /// The chunks that `all` lie in, to tell later whether the pool still has them.
    pub fn chunks<'a>(all: impl Iterator<Item = &'a Self>) -> Vec<Weak<Chunk>> {
        let mut chunks: Vec<_> = all.map(|staged| &staged.chunk).collect();
        chunks.dedup_by_key(|chunk| Arc::as_ptr(chunk));
        chunks.into_iter().map(Arc::downgrade).collect()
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

#[derive(Default)]
pub(crate) struct Staging {
    near: Pool<NEAR_CHUNK_BYTES>,
    small: Pool<SMALL_CHUNK_BYTES>,
    large: Pool<CHUNK_BYTES>,
}

impl Staging {
    /// Room for `len` bytes, up to [`CHUNK_BYTES`]; `None` until work in flight gives some back.
    pub fn take(&mut self, device: &Arc<Device>, len: u64) -> Result<Option<Staged>> {
        match self.small.take(device, len, MOST_SMALL_CHUNKS)? {
            None => self.large.take(device, len, MOST_CHUNKS),
            staged => Ok(staged),
        }
    }

    /// Room for a write that has not been admitted yet, if there is plenty.
    pub fn take_early(&mut self, device: &Arc<Device>, len: u64) -> Option<Staged> {
        if len <= LARGEST_NEAR
            && let Ok(staged @ Some(_)) = self.near.take(device, len, MOST_SMALL_CHUNKS)
        {
            return staged;
        }
        if len < SMALLEST_IN_LARGE_CHUNK {
            return self.small.take(device, len, MOST_SMALL_CHUNKS / 2).ok()?;
        }
        let taken = self.large.chunks.iter().filter(|chunk| !is_free(chunk)).count();
        if taken < MOST_CHUNKS_AHEAD { self.take(device, len).ok()? } else { None }
    }

    /// The next tick starts on fresh chunks, so that those of this one come free together.
    pub fn end_tick(&mut self) {
        self.near.open = None;
        self.small.open = None;
        self.large.open = None;
    }

    /// Lets go of the chunks that it has done without since the last call, and says whether there were any.
    pub fn shrink(&mut self) -> bool {
        self.near.shrink() | self.small.shrink() | self.large.shrink()
    }
}

/// Chunks of `BYTES` each.
#[derive(Default)]
struct Pool<const BYTES: u64> {
    chunks: Vec<Arc<Chunk>>,
    /// The chunk being filled in this tick, and how much of it is taken.
    open: Option<(Arc<Chunk>, u64)>,
    /// How many chunks, from the first, have been used since it last shrank.
    needed: usize,
}

impl<const BYTES: u64> Pool<BYTES> {
    /// It opens none but the first `most` chunks.
    fn take(&mut self, device: &Arc<Device>, len: u64, most: usize) -> Result<Option<Staged>> {
        if len > BYTES {
            return Ok(None);
        }
        let (chunk, offset) = match self.open.take() {
            Some((chunk, taken)) if taken + len <= BYTES => (chunk, taken),
            _ => {
                let index = self.chunks.iter().position(is_free).unwrap_or(self.chunks.len());
                if index >= most {
                    return Ok(None);
                }
                if index == self.chunks.len() {
                    let location = if BYTES == NEAR_CHUNK_BYTES { Location::Both } else { Location::Host };
                    self.chunks.push(Arc::new(Chunk(device.create_staging(BYTES, location)?)));
                }
                self.needed = self.needed.max(index + 1);
                (self.chunks[index].clone(), 0)
            }
        };
        self.open = Some((chunk.clone(), (offset + len).next_multiple_of(ALIGNMENT)));
        Ok(Some(Staged { chunk, offset, len }))
    }

    fn shrink(&mut self) -> bool {
        let needed = std::mem::take(&mut self.needed).min(self.chunks.len());
        self.chunks.extract_if(needed.., |chunk| is_free(chunk)).count() > 0
    }
}

fn is_free(chunk: &Arc<Chunk>) -> bool {
    Arc::strong_count(chunk) == 1
}

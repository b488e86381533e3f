//! A bounded pool of mapped memory that carries transfers.
//!
//! It always hands out the first chunk that is free, so a tick like an earlier one gets the same
//! bytes and can replay its recording.

use std::sync::Arc;

use bevy_ecs::prelude::Resource;
use tickgraph_vulkan::{Device, Location, Span, Storage};

use crate::Result;

/// The most bytes in one transfer. Larger ones are split.
pub(crate) const CHUNK_BYTES: u64 = 4 << 20;
/// With the tables of gathered transfers, this stays under 256 MiB.
const MOST_CHUNKS: usize = 60;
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

impl Staged {
    pub fn span(&self) -> Span {
        self.chunk.0.span(self.offset..self.offset + self.len)
    }

    /// Tells it from other staging memory in the key of a recording.
    pub fn place(&self) -> [u64; 2] {
        [self.chunk.0.id(), self.offset]
    }

    pub fn with_bytes<R: Default>(&self, access: impl FnOnce(&mut [u8]) -> R) -> R {
        let range = self.offset as usize..(self.offset + self.len) as usize;
        self.chunk.0.with_bytes(|bytes| access(&mut bytes[range])).unwrap_or_default()
    }
}

#[derive(Resource, Default)]
pub(crate) struct Staging {
    chunks: Vec<Arc<Chunk>>,
    /// The chunk being filled in this tick, and how much of it is taken.
    open: Option<(Arc<Chunk>, u64)>,
}

impl Staging {
    /// Room for `len` bytes, up to [`CHUNK_BYTES`]; `None` until work in flight gives some back.
    pub fn take(&mut self, device: &Arc<Device>, len: u64) -> Result<Option<Staged>> {
        let (chunk, offset) = match self.open.take().filter(|(_, taken)| taken + len <= CHUNK_BYTES) {
            Some(open) => open,
            None => match self.chunks.iter().find(|chunk| is_free(chunk)) {
                Some(free) => (free.clone(), 0),
                None if self.chunks.len() == MOST_CHUNKS => return Ok(None),
                None => {
                    let chunk = Arc::new(Chunk(device.create_staging(CHUNK_BYTES, Location::Host)?));
                    self.chunks.push(chunk.clone());
                    (chunk, 0)
                }
            },
        };
        self.open = Some((chunk.clone(), (offset + len).next_multiple_of(ALIGNMENT)));
        Ok(Some(Staged { chunk, offset, len }))
    }

    /// Whether a write may take room ahead of its turn. Half is kept back, or the requests before it
    /// could wait for ever.
    pub fn is_plentiful(&self) -> bool {
        self.chunks.iter().filter(|chunk| !is_free(chunk)).count() < MOST_CHUNKS / 2
    }

    pub fn end_tick(&mut self) {
        self.open = None;
    }
}

fn is_free(chunk: &Arc<Chunk>) -> bool {
    Arc::strong_count(chunk) == 1
}

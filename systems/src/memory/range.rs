//! Ranges of a tensor's bytes, and what work does with them.

use std::ops::Range;
use std::sync::Arc;

use tickgraph_plan::Access;

use super::{TensorMemory, same_length};
use crate::error::aligned;
use crate::{DType, ErrorKind, Result};

/// Some bytes of a tensor.
#[derive(Clone)]
pub(crate) struct TensorRange {
    pub memory: Arc<TensorMemory>,
    pub bytes: Range<u64>,
}

/// What a step or a transfer may do with a range. A shader that only asks for its length neither reads nor writes it.
#[derive(Clone)]
pub(crate) struct Use {
    pub range: TensorRange,
    pub reads: bool,
    pub writes: bool,
}

impl TensorRange {
    pub fn whole(memory: Arc<TensorMemory>) -> Self {
        Self { bytes: 0..memory.size, memory }
    }

    /// The bytes of `memory` from `first` on, with the padding of its last word. An empty tensor has one word.
    pub fn words_from(memory: Arc<TensorMemory>, first: u64) -> Self {
        Self { bytes: first..memory.size.max(1).next_multiple_of(4), memory }
    }

    /// These elements of `memory`, or all of them. It fails if the tensor has.
    pub fn of_elements(memory: Arc<TensorMemory>, elements: Option<Range<u64>>) -> Result<Self> {
        memory.outcome().unwrap_or(Ok(()))?;
        let Some(Range { start, end }) = elements else { return Ok(Self::whole(memory)) };
        let size = memory.spec.dtype.size();
        let blame = |error| memory.label.blame(error);
        if start > end || end > memory.size / size {
            return Err(blame(ErrorKind::OutOfRange { start, end, len: memory.size / size }.into()));
        }
        if let Some(image) = memory.image {
            aligned("the start of a view of an image", start * size, image.texel_bytes()).map_err(blame)?;
            aligned("the length of a view of an image", (end - start) * size, image.texel_bytes()).map_err(blame)?;
        }
        Ok(Self { bytes: start * size..end * size, memory })
    }

    pub fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    pub fn dtype(&self) -> DType {
        self.memory.spec.dtype
    }

    pub fn elements(&self) -> u64 {
        self.len() / self.dtype().size()
    }

    pub fn is_whole(&self) -> bool {
        self.len() == self.memory.size
    }

    /// Up to `len` of its bytes, from `offset` within it.
    pub fn slice(&self, offset: u64, len: u64) -> Self {
        let start = self.bytes.start + offset;
        Self { memory: self.memory.clone(), bytes: start..self.bytes.end.min(start.saturating_add(len)) }
    }

    /// Itself in pieces of `size` bytes.
    pub fn pieces(&self, size: u64) -> impl Iterator<Item = Self> {
        (0..self.len().div_ceil(size)).map(move |index| self.slice(index * size, size))
    }

    pub fn access(&self, write: bool) -> Access {
        Access::new(self.memory.id, self.bytes.clone(), write)
    }

    pub fn read(self) -> Use {
        Use { range: self, reads: true, writes: false }
    }

    pub fn written(self) -> Use {
        Use { range: self, reads: false, writes: true }
    }

    pub fn read_and_written(self) -> Use {
        Use { range: self, reads: true, writes: true }
    }

    /// Notes that the device has newer values of it than the host.
    pub fn mark_stale(&self) {
        self.memory.host.lock().mark_stale(self.bytes.clone());
    }

    /// Fails unless `bytes` bytes are exactly what it holds, as elements of `dtype` if that is known.
    pub fn check_data(&self, dtype: Option<DType>, bytes: u64) -> Result {
        let expected = self.dtype();
        let checked = match dtype {
            Some(found) if found != expected => Err(ErrorKind::TypeMismatch { expected, found }.into()),
            _ => same_length(self.len(), bytes, expected),
        };
        checked.map_err(|error| self.memory.label.blame(error))
    }
}

impl Use {
    pub fn memory(&self) -> &Arc<TensorMemory> {
        &self.range.memory
    }

    /// It is empty, and so conflicts with nothing, if the bytes are neither read nor written.
    pub fn access(&self) -> Access {
        let bytes = if self.reads || self.writes { self.range.bytes.clone() } else { 0..0 };
        Access::new(self.memory().id, bytes, self.writes)
    }
}

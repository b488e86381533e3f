//! Turns a level's small copies and fills into one dispatch.
//!
//! Each copy region costs the device microseconds, however small it is. A shader that follows a
//! table of addresses does thousands in the time of a few.

use bytemuck::{Pod, Zeroable};

use crate::{Device, Span, Work};

/// The GLSL of [`RecordOptions::gather`](crate::RecordOptions::gather). It has 8 bytes of push
/// constants and no bindings.
pub const GATHER_SHADER: &str = include_str!("gather.comp");

/// Above this, a region's fixed cost no longer dominates.
const LARGEST_GATHERED: u64 = 64 << 10;
/// One word for each invocation of a workgroup.
const PIECE_BYTES: u64 = 1024;

/// One row of the table, laid out as in the shader.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Piece {
    source: u64,
    target: u64,
    words: u32,
    fill: u32,
}

impl Device {
    /// Whether it can run [`GATHER_SHADER`].
    pub fn can_gather(&self) -> bool {
        let limits = &self.info().limits;
        self.info().supports("bufferDeviceAddress")
            && limits.invocations.min(limits.local_size[0].into()) >= PIECE_BYTES / 4
    }
}

/// The rows that do `work`; `None` if it needs a command of its own.
pub(crate) fn pieces(work: &Work) -> Option<impl Iterator<Item = Piece> + use<>> {
    let (source, to, fill) = match work {
        Work::Copy { from, to } => (Some(small_words(from)?), to, 0),
        Work::Fill { to, word } => (None, to, *word),
        _ => return None,
    };
    let (target, len) = (small_words(to)?, to.len);
    Some((0..len).step_by(PIECE_BYTES as usize).map(move |offset| Piece {
        source: source.map_or(0, |source| source + offset),
        target: target + offset,
        words: ((len - offset).min(PIECE_BYTES) / 4) as u32,
        fill,
    }))
}

/// The address of a small span of whole words.
fn small_words(span: &Span) -> Option<u64> {
    let fits = span.len <= LARGEST_GATHERED && span.is_aligned(4);
    Some(span.storage.address().filter(|_| fits)? + span.offset)
}

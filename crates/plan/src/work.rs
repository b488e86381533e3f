//! Commands as the passes see them: what each touches, and how it may be grouped.
//!
//! A list of [`Work`] is in serial order, and the passes refer to its entries by index.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Access;

/// One dispatch, copy or fill.
#[derive(Clone, Debug)]
pub struct Work {
    /// What it touches. An empty range stands for memory that must exist, as when a shader asks only for its length.
    pub accesses: SmallVec<[Access; 2]>,
    /// What it is.
    pub kind: Kind,
    /// Whether it needs a level to itself, because it is timed or may touch any memory through addresses.
    pub is_alone: bool,
}

/// The kinds of [`Work`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A run of a shader.
    Dispatch(Dispatch),
    /// A copy to the host.
    Download,
    /// Any other copy, or a fill.
    Transfer,
}

/// What batching must know of a dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dispatch {
    /// Equal for the dispatches of one pipeline.
    pub pipeline: u64,
    /// The workgroup counts; `None` if only the device knows them.
    pub workgroups: Option<[u32; 3]>,
    /// What its pipeline binds.
    pub descriptors: Descriptors,
}

/// How many bindings of each kind a pipeline has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descriptors {
    /// Storage buffers.
    pub storage: u32,
    /// Uniform blocks.
    pub uniform: u32,
    /// Storage images.
    pub images: u32,
}

/// The size in bytes of each resource that is scratch memory, and so has no memory of its own.
pub type ScratchSizes = FxHashMap<u64, u64>;

impl Work {
    /// The accesses that reach any bytes.
    pub(crate) fn touched(&self) -> impl Iterator<Item = &Access> {
        self.accesses.iter().filter(|access| access.start < access.end)
    }
}

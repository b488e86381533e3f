//! What fusion must know of a dispatch, a copy or a fill. Within a fused group, each of them is a *stage*.
//!
//! The invocations of a stage are numbered from 0. A fused shader gives the same number, in every stage, to the same
//! real invocation.

use smallvec::SmallVec;

use crate::Access;

/// One piece of work that can be fused.
#[derive(Clone, Debug)]
pub struct Stage {
    /// Equal for the stages of one shader with the same specialization.
    pub shader: u64,
    /// How its invocations work together.
    pub role: Role,
    /// Its workgroup counts.
    pub workgroups: [u32; 3],
    /// The size of one workgroup.
    pub local_size: [u32; 3],
    /// An estimate of what one invocation executes.
    pub instructions: u64,
    /// The shared memory of one workgroup.
    pub shared_bytes: u64,
    /// What is bound, in the shader's order. The binding of its `gate` comes last.
    pub bindings: SmallVec<[Bound; 4]>,
    /// Its push constants.
    pub push: SmallVec<[u8; 16]>,
    /// In a loop with a flag, the word of its last binding that is 0 in a round that it skips.
    pub gate: Option<u32>,
    /// Whether it is the engine's own, and so writes the same again whenever it reads the same.
    pub is_pure: bool,
}

/// How the invocations of a stage work together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// They do not, so workgroups of any size can run them.
    Plain,
    /// Through barriers, shared memory or subgroups, so its workgroups keep their size.
    Cooperative,
    /// It is a pass of a sum, a minimum or a maximum, which also works in a larger workgroup than its own.
    Reduction {
        /// Workgroup `g` reads only the elements from `g * tile` up to the next such, of each binding that is owned.
        tile: u32,
    },
}

/// What a shader expects at a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DescriptorKind {
    /// A storage buffer.
    Storage,
    /// A uniform buffer.
    Uniform,
    /// A storage image.
    Image,
    /// An image that is only read, with a sampler of another binding or with none. No stage has this or what follows.
    Sampled,
    /// An image with its sampler.
    Combined,
    /// A sampler alone.
    Sampler,
    /// A buffer of texels that are only read.
    UniformTexels,
    /// A buffer of texels that may be written.
    StorageTexels,
}

/// One binding of a [`Stage`].
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    /// All that is bound, and whether the stage may write it.
    pub access: Access,
    /// Whether the stage may read it.
    pub reads: bool,
    /// What it is bound as.
    pub kind: DescriptorKind,
    /// Which invocation touches which bytes; `None` unless that has been proved.
    pub owned: Option<Owned>,
    /// If each invocation touches one number or vector that a variable could hold, a code for its type.
    pub element: Option<u32>,
    /// Whether it is one number, which the stage only loads.
    pub loads_one_number: bool,
}

/// Says that invocation `i` touches only the `stride` bytes from `offset + i * stride` of a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owned {
    /// Where the element of invocation 0 starts.
    pub offset: u64,
    /// The size of an element.
    pub stride: u64,
    /// If it loops over the grid, the number of elements after which it comes round again.
    pub period: Option<u64>,
}

impl Stage {
    /// Its workgroups along all axes together.
    pub fn all_workgroups(&self) -> u64 {
        product(self.workgroups)
    }

    /// The invocations of one workgroup.
    pub fn all_local(&self) -> u64 {
        product(self.local_size)
    }

    /// The invocations of all its workgroups.
    pub fn invocations(&self) -> u64 {
        self.all_workgroups().saturating_mul(self.all_local())
    }

    pub(super) fn is_reduction(&self) -> bool {
        matches!(self.role, Role::Reduction { .. })
    }

    pub(super) fn part(&self) -> Part {
        match self.role {
            Role::Reduction { .. } if self.all_workgroups() == 1 => Part::Last,
            Role::Reduction { .. } => Part::Tile,
            _ => Part::Elements,
        }
    }

    /// The bindings whose bytes it reads or writes.
    pub(super) fn touched(&self) -> impl Iterator<Item = &Bound> {
        self.bindings.iter().filter(|bound| bound.reads || bound.access.write)
    }
}

impl Bound {
    /// Whether one descriptor can serve both.
    pub(super) fn is_same_slot(&self, other: &Self) -> bool {
        let range = |bound: &Self| (bound.access.resource, bound.access.start, bound.access.end, bound.kind);
        range(self) == range(other)
    }

    /// Whether each byte that both touch is touched only by the invocations of one number.
    pub(super) fn has_same_owners(&self, other: &Self) -> bool {
        self.owned.is_some() && self.owned == other.owned && self.is_same_slot(other)
    }
}

/// The parts of a fused dispatch of many workgroups, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    /// Each invocation works on its own elements.
    Elements,
    /// Each workgroup reduces its own elements.
    Tile,
    /// The last workgroup to finish reduces what all have left.
    Last,
}

fn product(sides: [u32; 3]) -> u64 {
    sides.into_iter().fold(1, |all, side| all.saturating_mul(side.into()))
}

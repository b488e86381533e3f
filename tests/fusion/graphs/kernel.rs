//! The parts that a generated shader is made of. `glsl` writes them as code, and `model` says what they compute.
//!
//! Each invocation walks over some positions `i`. At each, it loads a value from the source, adds a term, and has an
//! effect on the target. Both operands have an index of their own, made from `i`.

use super::{Place, Slot};

#[derive(Clone, Debug)]
pub struct Kernel {
    pub target: Operand,
    pub source: Operand,
    pub walk: Walk,
    pub term: Term,
    pub effect: Effect,
    /// The local size along x.
    pub local: u32,
    /// The workgroups along x, if not just enough for the target.
    pub groups: Option<u32>,
    /// A push constant and a specialization constant, for the parts that use one.
    pub offset: u32,
    /// A push constant that goes into every value.
    pub salt: u32,
    /// Whether the work at a position is in a function of its own.
    pub in_helper: bool,
    /// Whether the buffers are `readonly`, `writeonly` and `restrict` wherever that is true.
    pub is_qualified: bool,
    /// Whether the local size is a specialization constant.
    pub is_size_specialized: bool,
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub place: Place,
    pub element: Element,
    pub index: Index,
}

/// How a binding sees its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Uint,
    Int,
    /// A `uvec2`.
    Pair,
    /// The second member of a struct of two.
    Padded,
    /// The array starts one word into the block.
    AfterHeader,
    Texel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    Own,
    OwnAsInt,
    /// The global id, from the workgroup's and the local one.
    OwnFromParts,
    /// The same, with twice the true local size.
    FromWrongParts,
    Xor(u32),
    PlusPushed,
    PlusSpecialized,
    Reversed,
    Rotated,
    Halved,
    Doubled,
    /// Only the low 8 bits.
    Masked,
    ChangedInBranch,
    ChangedIfPushed,
    Selected,
    /// Through an `inout` parameter.
    ChangedInHelper,
    /// From a function that is called with `i` too.
    ReturnedByHelper,
    /// In a global variable, which a function changes.
    ChangedInGlobal,
    ChangedInLoop,
    /// From [`Slot::Table`].
    Loaded,
    LocalId,
    WorkgroupId,
    First,
}

/// The positions that an invocation visits. All but the first stay below the target's length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    Unguarded,
    Guarded,
    /// It returns early, beyond a pushed count.
    Counted,
    Stride,
    /// A stride that is clamped so that it cannot overflow.
    ClampedStride,
    /// It leaves the loop before the stride can overflow, as the operator `multiply` does.
    StrideWithBreak,
    DoubleStride,
    StridePlusPushed,
    /// Two neighbouring positions.
    Twos,
    /// The second axis counts too, with this local size and so many workgroups.
    Rows {
        local: u32,
        groups: u32,
    },
    /// The third axis counts too, with this local size and so many workgroups. The second has two workgroups.
    Layers {
        local: u32,
        groups: u32,
    },
    /// The position is the id along x, but only the last row along y does anything.
    LastRow {
        local: u32,
        groups: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    None,
    BuiltIns,
    /// The lengths of both operands.
    Lengths,
    /// A global variable with an initializer, which each position changes.
    Global,
    /// What the next invocation of the workgroup loaded, through shared memory and a barrier.
    Shared,
    /// The sum of what the subgroup loaded.
    Subgroup,
    /// A member of a uniform block that is given as values.
    Uniform,
    /// The first word of a tensor that is bound as a uniform block.
    UniformTensor(Slot),
    /// The first word of a tensor that is bound as a third buffer.
    Scalar(Slot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Store,
    Mix,
    StoreIfOdd,
    /// Two multiplications and an addition, which must not be contracted.
    PreciseFloats,
    AtomicAdd,
}

impl Kernel {
    /// Stores a function of each element of `source` in the same element of `target`.
    pub fn plain(target: Place, source: Place) -> Self {
        Self {
            target: Operand::own(target),
            source: Operand::own(source),
            walk: Walk::Guarded,
            term: Term::None,
            effect: Effect::Store,
            local: 64,
            groups: None,
            offset: 0,
            salt: 1,
            in_helper: false,
            is_qualified: false,
            is_size_specialized: false,
        }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub(super) fn local_size(&self) -> [u32; 3] {
        match self.walk {
            Walk::Rows { local, .. } | Walk::LastRow { local, .. } => [self.local, local, 1],
            Walk::Layers { local, .. } => [self.local, 1, local],
            _ => [self.local, 1, 1],
        }
    }

    pub(super) fn workgroups(&self) -> [u32; 3] {
        let (positions_of_a_column, [y, z]) = match self.walk {
            Walk::Rows { local, groups } => (local * groups, [groups, 1]),
            Walk::Layers { local, groups } => (2 * local * groups, [2, groups]),
            Walk::LastRow { groups, .. } => (1, [groups, 1]),
            Walk::Twos => (2, [1, 1]),
            _ => (1, [1, 1]),
        };
        [self.groups.unwrap_or(self.target.len().div_ceil(self.local * positions_of_a_column)), y, z]
    }

    /// The push constant of [`Walk::Counted`].
    pub(super) fn count(&self) -> u32 {
        self.target.len() - self.target.len() / 3
    }

    pub(super) fn has_index(&self, index: Index) -> bool {
        self.target.index == index || self.source.index == index
    }
}

impl Operand {
    fn own(place: Place) -> Self {
        let element = if place.0 == Slot::Image { Element::Texel } else { Element::Uint };
        Self { place, element, index: Index::Own }
    }

    /// The number of its elements.
    pub(super) fn len(&self) -> u32 {
        match self.element {
            Element::Pair | Element::Padded => self.place.len() / 2,
            Element::AfterHeader => self.place.len() - 1,
            _ => self.place.len(),
        }
    }
}

impl Index {
    /// Those that are not the invocation's own, as long as the kernel's offset is not 0.
    pub const FOREIGN: [Self; 21] = [
        Self::FromWrongParts,
        Self::Xor(1),
        Self::Xor(256),
        Self::PlusPushed,
        Self::PlusSpecialized,
        Self::Reversed,
        Self::Rotated,
        Self::Halved,
        Self::Doubled,
        Self::Masked,
        Self::ChangedInBranch,
        Self::ChangedIfPushed,
        Self::Selected,
        Self::ChangedInHelper,
        Self::ReturnedByHelper,
        Self::ChangedInGlobal,
        Self::ChangedInLoop,
        Self::Loaded,
        Self::LocalId,
        Self::WorkgroupId,
        Self::First,
    ];
}

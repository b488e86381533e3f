//! One global memory barrier between levels, naming no more stages than it must.

use std::ops::{BitOr, BitOrAssign};

/// A set of the pipeline stages that compute work uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stages(u8);

impl Stages {
    /// No stage.
    pub const NONE: Self = Self(0);
    /// Compute shaders.
    pub const COMPUTE: Self = Self(1);
    /// Copies and fills.
    pub const TRANSFER: Self = Self(2);
    /// The read of an indirect dispatch's workgroup counts.
    pub const INDIRECT: Self = Self(4);
    /// All of the above.
    pub const ALL: Self = Self(7);

    const EACH: [Self; 3] = [Self::COMPUTE, Self::TRANSFER, Self::INDIRECT];

    /// Whether every stage of `other` is in this set.
    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Stages {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Stages {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Earlier work in the stages `from` finishes, and its writes are visible, before later work in `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    /// The stages waited for.
    pub from: Stages,
    /// The stages that wait.
    pub to: Stages,
}

/// Takes the stages of each level in turn and gives the barrier that goes before it.
#[derive(Default)]
pub struct BarrierPlacer {
    /// For each stage, the stages with earlier work that it has not yet waited for.
    unordered: [Stages; 3],
}

impl BarrierPlacer {
    /// The barrier before a level that uses `stages`; `None` before the first.
    pub fn before(&mut self, stages: Stages) -> Option<Barrier> {
        let mut from = Stages::NONE;
        for (stage, unordered) in Stages::EACH.into_iter().zip(&mut self.unordered) {
            if stages.contains(stage) {
                from |= std::mem::take(unordered);
            }
            *unordered |= stages;
        }
        (from != Stages::NONE).then_some(Barrier { from, to: stages })
    }
}

//! How a tick would be laid out, as users see it.

use bevy_ecs::prelude::Entity;
use tickgraph_plan::FusionKind;

/// The levels of a tick. The work within a level is independent, and one barrier lies between levels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The levels without fusion, in order. Uploads and downloads are not in them.
    pub levels: Vec<PlannedLevel>,
    /// The groups of operations that are fused into one dispatch each, in the order in which they run.
    pub fused: Vec<PlannedFusion>,
    /// The barriers that fusion leaves, with the reason for each.
    pub apart: Vec<PlannedApart>,
    /// How many levels there are with fusion.
    pub fused_levels: usize,
}

/// Dependent operations that the device is given as one dispatch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedFusion {
    /// What keeps them in order.
    pub kind: FusionKind,
    /// The operations, with every round of a loop.
    pub ops: Vec<PlannedOp>,
    /// Its level, as counted with fusion.
    pub level: usize,
    /// How many groups like it, itself included, are batched with each other. It is 1 if it is not batched.
    pub batched: usize,
    /// The names of the scratch tensors that it keeps in variables, and that need no memory.
    pub variables: Vec<String>,
}

/// An operation that depends on an earlier one, and is not fused with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedApart {
    /// The operation that it waits for.
    pub earlier: PlannedOp,
    /// The operation that waits.
    pub later: PlannedOp,
    /// The level of `later`, as counted with fusion.
    pub level: usize,
    /// Why, and what would let them be fused, in words that may change.
    pub reason: String,
}

/// Work that runs side by side.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedLevel {
    /// Why it cannot join the level before; `None` for the first.
    pub barrier: Option<PlannedBarrier>,
    /// Its work, in serial order.
    pub ops: Vec<PlannedOp>,
    /// The dispatches in it that share a pipeline, and whether they are batched.
    pub groups: Vec<PlannedGroup>,
}

/// Two or more dispatches of a level that have the same shader and specialization constants.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedGroup {
    /// Their positions in [`PlannedLevel::ops`].
    pub ops: Vec<usize>,
    /// How many dispatches the device is given for them.
    pub dispatches: usize,
    /// Why they are not batched, in words that may change; `None` if they are.
    pub unbatched: Option<String>,
}

/// A dispatch, copy or fill. An operator has one for each of its parts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedOp {
    /// The sequence that it belongs to.
    pub sequence: Entity,
    /// The operation's position in the sequence.
    pub index: usize,
    /// The algorithm, if it dispatches one.
    pub algorithm: Option<Entity>,
    /// The algorithm's name, or what it does, such as `copy a to b`.
    pub name: String,
}

/// A conflict that makes a barrier necessary.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedBarrier {
    /// The name of the tensor that both touch; `None` if one of them orders against everything.
    pub tensor: Option<String>,
    /// The operation in the level before.
    pub earlier: PlannedOp,
    /// The operation that waits for it.
    pub later: PlannedOp,
}

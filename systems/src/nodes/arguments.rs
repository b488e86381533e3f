//! What an algorithm gives its shader, with each entity looked up. Nothing here has been checked against the shader.

use std::sync::Arc;

use smallvec::SmallVec;
use tickgraph_shader::{Key, Value};
use tickgraph_vulkan::Sampling;

use super::Derivation;
use crate::memory::{TensorRange, Use};

/// What an algorithm gives its shader.
#[derive(Clone, Default)]
pub(crate) struct Arguments {
    pub bindings: SmallVec<[(Key, Given); 1]>,
    /// Every range that is bound or addressed, as read and written. Counts that are on the device come last.
    pub uses: SmallVec<[Use; 1]>,
    pub push: Vec<(Key, Value)>,
    pub addresses: Vec<Address>,
    pub subgroup_size: Option<u32>,
    pub counts: Counts,
    /// In a loop with a flag, where it leaves its counts for the loop to pass on in each round that runs.
    pub loop_counts: Option<Box<TensorRange>>,
    /// If it is a pass of a built-in reduction, the elements that a workgroup reduces.
    pub tile: Option<u32>,
    /// Set if runs may leave it out while the tensor that its results follow from is unchanged.
    pub derivation: Option<Arc<Derivation>>,
}

/// What an algorithm binds under one key.
#[derive(Clone)]
pub(crate) enum Given {
    Tensors(SmallVec<[Argument; 1]>),
    Members(Box<Value>),
    Sampler(Sampling),
}

/// A bound view, by its position in [`Arguments::uses`].
#[derive(Clone, Copy)]
pub(crate) struct Argument {
    pub position: usize,
    pub reinterpreted: bool,
    pub sampling: Option<Sampling>,
}

/// A member that is given the address of a view. Among the values of its block, it is 0.
#[derive(Clone)]
pub(crate) struct Address {
    /// The key that its block is bound to; `None` for the push constants.
    pub uniform: Option<Key>,
    pub member: Key,
    /// The view's position in [`Arguments::uses`].
    pub position: usize,
}

/// Where a dispatch's workgroup counts come from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Counts {
    /// The length of its first tensor.
    #[default]
    Default,
    Direct([u32; 3]),
    /// Three words on the device, which are within its limits.
    Indirect,
}

impl Arguments {
    /// Whether two keys are given the same bytes, or the same values.
    pub(super) fn are_same(&self, first: &Given, second: &Given) -> bool {
        let bytes = |argument: &Argument| (self.uses[argument.position].range.access(false), argument.sampling);
        match (first, second) {
            (Given::Tensors(first), Given::Tensors(second)) => first.iter().map(bytes).eq(second.iter().map(bytes)),
            (Given::Members(first), Given::Members(second)) => first == second,
            (Given::Sampler(first), Given::Sampler(second)) => first == second,
            _ => false,
        }
    }

    /// What a key is given, for a message.
    pub(super) fn describe(&self, given: &Given) -> String {
        let list = match given {
            Given::Tensors(list) => list,
            Given::Members(_) => return "a list of members".to_owned(),
            Given::Sampler(_) => return "a sampler".to_owned(),
        };
        let describe = |argument: &Argument| match &self.uses[argument.position].range {
            range if range.is_whole() => range.memory.label.to_string(),
            range => format!("the view of bytes {:?} of {}", range.bytes, range.memory.label),
        };
        match &list[..] {
            [only] => describe(only),
            _ => format!("the array [{}]", list.iter().map(describe).collect::<Vec<_>>().join(", ")),
        }
    }
}

//! Operators for simulations of many agents.

#[cfg(feature = "scenarios")]
pub(super) mod args;
mod grid;
mod random;

pub use grid::NeighbourGrid;
pub(super) use random::Distribution;
pub use random::Random;

use super::kernel::raw;
use crate::{Algorithm, Expansion, Shader, View};

/// The optional operands that are bound, by the names of their blocks in a shader.
struct Optional(Vec<(&'static str, View)>);

impl Optional {
    fn of(ops: &Expansion, blocks: &[&'static str]) -> Self {
        let bound = |block: &str| ops.optional_operand(&block.to_lowercase()).as_ref().map(raw);
        Self(blocks.iter().filter_map(|&block| Some((block, bound(block)?))).collect())
    }

    /// `shader` with each of them bound, and `HAS_BLOCK` defined.
    fn algorithm(&self, shader: Shader) -> Algorithm {
        let define = |shader: Shader, (block, _): &(&str, _)| shader.define(format!("HAS_{}", block.to_uppercase()), 1);
        let algorithm = Algorithm::new(self.0.iter().fold(shader, define));
        self.0.iter().fold(algorithm, |algorithm, (block, view)| algorithm.bind_to(*block, view.clone()))
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/agents.md")]
struct Manual;

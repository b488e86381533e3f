//! What algorithms and sequences are linked into: nodes that hold all that they use, and name no entity's component.
//!
//! A node never changes, except to learn its outcome once its shaders have compiled. When a description changes, its
//! entity and every user of it get new nodes. The old ones live on for as long as queued or running work holds them.

mod dispatch;
mod matching;
mod sequence;
mod steps;
mod timings;

pub(crate) use dispatch::{Argument, Arguments, Counts, DispatchNode, Given, Matched};
pub(crate) use sequence::SequenceNode;
pub(crate) use steps::{AlgorithmNode, ErrorWord, Step, Steps};
pub(crate) use timings::OpSteps;
pub use timings::{OpTiming, Timings};

//! What algorithms and sequences are linked into: nodes that hold all that they use, and name no entity's component.
//!
//! A node never changes, except to learn its outcome once its shaders have compiled. When a description changes, its
//! entity and every user of it get new nodes. The old ones live on for as long as queued or running work holds them.

mod addresses;
mod arguments;
mod assignment;
mod derived;
mod dispatch;
mod header;
mod matching;
pub(crate) mod member_path;
mod padding;
mod sequence;
mod steps;
mod struct_fields;
mod textures;
mod timings;
mod workgroups;

pub(crate) use arguments::{Address, Argument, Arguments, Counts, Given};
pub(crate) use derived::{Derivation, WriteCounter};
pub(crate) use dispatch::DispatchNode;
pub(crate) use matching::{Extras, Matched};
pub(crate) use sequence::SequenceNode;
pub(crate) use steps::{AlgorithmNode, ErrorWord, Step, Steps};
pub(crate) use timings::OpSteps;
pub use timings::{OpTiming, Timings};

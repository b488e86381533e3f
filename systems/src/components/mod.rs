//! What users insert, and what the engine adds.
//!
//! The descriptions ([`Tensor`], [`Algorithm`], [`Sequence`]) are immutable: changing one means inserting it again,
//! which runs the hooks that feed [`Changes`]. No system ever scans for changes. Each description requires the
//! component that holds the engine's form of it ([`Buffer`], [`Pipeline`], [`Program`]).

mod algorithm;
mod buffer;
mod changes;
pub(crate) mod hooks;
mod op;
mod operator;
mod output;
mod pipeline;
mod program;
mod sampler;
mod sequence;
mod status;
mod tensor;
mod view;

pub use algorithm::{Algorithm, Binding, Uniform, Workgroups};
pub(crate) use algorithm::{Bound, Groups, Kernel};
pub use buffer::{Buffer, HostCopy};
pub(crate) use changes::{Changes, UnallocatedTensor};
pub(crate) use op::Action;
pub use op::{Dispatch, Op};
pub(crate) use operator::Link;
pub use operator::{Expansion, Operand, Operands, Operator};
pub(crate) use output::Output;
pub use pipeline::{Pipeline, PipelineBinding, PipelineId};
pub use program::Program;
pub use sampler::Sampler;
pub(crate) use sequence::EnabledAt;
pub use sequence::{EveryTick, Queue, RunOnce, Sequence};
pub(crate) use status::Linked;
pub use status::{OwnedBy, Owns, Status};
pub(crate) use tensor::Contents;
pub use tensor::Tensor;
pub use view::{Id, View};

//! The descriptions that users write, and what the engine reports on them.
//!
//! Descriptions are immutable components: changing one means inserting it again, which runs the
//! hooks that feed the dirty queues. No system ever scans for changes.

mod algorithm;
mod op;
mod sequence;
mod status;
mod tensor;
mod view;

pub use algorithm::{Algorithm, Binding, Uniform, Workgroups};
pub(crate) use algorithm::{Bound, Groups, Kernel, set};
pub(crate) use op::Action;
pub use op::{Dispatch, Op};
pub(crate) use sequence::EnabledAt;
pub use sequence::{EveryTick, Queue, RunOnce, Sequence};
pub use status::{OpTiming, OwnedBy, Owns, Status, Timings};
pub(crate) use tensor::{ImageKind, Seed};
pub use tensor::{Memory, Shape, Tensor};
pub(crate) use view::Target;
pub use view::{Id, View};

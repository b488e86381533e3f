//! Internal to tickgraph: the passes that decide what a tick sends to the device.
//!
//! Everything here is plain data, so it runs and is tested without a device. The passes, in order:
//!
//! | Pass | Takes | Decides |
//! |---|---|---|
//! | [`order`] | a tick's [`Request`]s | the serial order that results must equal |
//! | [`split_submits`] | the requests that start | which of them share a call of `vkQueueSubmit` |
//! | [`fuse`] | the [`Work`] of one submit | which dependent pieces become one dispatch |
//! | [`level`] | that work, fused | the earliest level of each piece |
//! | [`delay`] | levelled work | what is better done later |
//! | [`share_scratch`] | levelled work | which scratch tensors take turns in one block of memory |
//! | [`batch`] | each level | which dispatches become one |
//! | [`split_parts`] | the time of each command | where long work is cut, for the driver's watchdog |
//! | [`BarrierPlacer`] | each level's stages | the barrier in front of it |
//!
//! The first two run in every tick. The next six run only when a submit has no recording yet or a plan is asked for,
//! and [`lay_out`] runs those from `level` to `batch`. The last pass runs as the commands are written. [`Checker`] proves by
//! brute force that those are ordered, and shares no logic with the passes.

mod access;
mod check;
mod history;
mod passes;
mod request;
mod toposort;
mod work;
mod workload;

pub use access::{Access, Footprint};
pub use check::{Checker, Emitted, Race};
pub use passes::barriers::{Barrier, BarrierPlacer, Stages};
pub use passes::batches::{BatchLimits, Batches, Batching, Group, Unbatched, batch};
pub use passes::delay::delay;
pub use passes::fuse::{
    Apart, Bound, DescriptorKind, Fused, Fusion, FusionKind, FusionLimits, Fusions, Item, Owned, Role, Stage, Subject,
    Unfused, fuse, recipe,
};
pub use passes::layout::{Layout, Level, Settings, lay_out};
pub use passes::levels::{Cause, Placement, level};
pub use passes::order::order;
pub use passes::parts::split_parts;
pub use passes::scratch::{Lifetime, share_scratch};
pub use passes::submits::{Submit, is_one_submit, split_submits};
pub use request::{Origin, Request, Touched};
pub use toposort::{EdgeKind, Sorted, Vertex, toposort};
pub use work::{Descriptors, Dispatch, Kind, ScratchSizes, Work};
pub use workload::Workload;

//! Internal to tickgraph: the components and the systems of a tick.
//!
//! Each module uses only those above it in this list, and the small ones beside it.
//!
//! - `shaders` compiles modules and builds pipelines, on other threads.
//! - `memory` is a tensor's storage and its values on the host.
//! - `nodes` are linked algorithms and sequences. A run holds its node, so later edits and despawns cannot break it.
//! - `queue` has the requests, their staging memory, and the work in flight.
//! - `record` turns requests into command buffers, and keeps those.
//! - `components` are what users insert, and what the engine adds.
//! - `link` turns descriptions into nodes.
//! - `tick` has the systems, and their schedule.
//! - `gpu` is the front through which the host asks for runs, reads and writes, and waits.
//! - `simulation` adds mirrors, read-backs, a clock and reloading on top.

mod cache;
mod components;
mod context;
mod dependencies;
mod dtype;
mod error;
mod events;
mod gpu;
mod install;
pub mod internal;
mod interrupt;
mod link;
mod memory;
mod nodes;
mod options;
mod queue;
mod record;
mod shaders;
mod simulation;
mod stats;
#[cfg(feature = "testing")]
mod testing;
mod tick;
mod ticket;
mod warnings;

pub use components::{
    Algorithm, Binding, Buffer, Dispatch, EveryTick, Expansion, HostCopy, Id, Op, Operand, Operands, Operator, OwnedBy,
    Owns, Pipeline, PipelineBinding, PipelineId, Program, Queue, RunOnce, Sampler, Sequence, Status, Tensor, Uniform,
    View, Workgroups,
};
pub use dtype::DType;
pub use error::{Error, ErrorKind, Result};
pub use events::{Failed, Finished};
pub use gpu::{Gpu, GpuCommands, GpuWorld, Run, TickReport};
pub use install::install;
pub use memory::{Memory, Shape};
pub use nodes::{OpTiming, Timings};
pub use options::{Barriers, Options};
pub use record::{Plan, PlannedApart, PlannedBarrier, PlannedFusion, PlannedGroup, PlannedLevel, PlannedOp};
pub use simulation::{Clock, Mirror, Readback, ReadbackArrived};
pub use stats::Stats;
#[cfg(feature = "testing")]
pub use testing::Testing;
pub use tick::{Tick, TickSystems};
pub use ticket::Ticket;
pub use tickgraph_plan::{Batching, Fusion, FusionKind};
pub use tickgraph_shader as shader;

//! Internal to tickgraph: the components and the systems of a tick.
//!
//! - `components` are the descriptions that users write.
//! - `graph` is what they are linked into: immutable nodes that hold all they need. A run holds its
//!   node, so later edits and despawns cannot change or break it.
//! - `traffic` is what moves: requests, staging memory, cached recordings and work in flight.
//! - `batching` turns dispatches that share a pipeline into one.
//! - `tick` has one system for each phase.
//! - `gpu` is the front through which the host asks for runs, reads and writes.

mod batching;
mod components;
mod context;
mod dtype;
mod embedding;
mod error;
mod gpu;
mod graph;
mod operator;
mod options;
mod shaders;
mod stats;
mod tick;
mod ticket;
mod traffic;
mod watched;

pub use components::{
    Algorithm, Binding, Dispatch, EveryTick, Id, Memory, Op, OpTiming, OwnedBy, Owns, Queue, RunOnce, Sequence, Shape,
    Status, Tensor, Timings, Uniform, View, Workgroups,
};
pub use dtype::DType;
pub use embedding::{Clock, Failed, Finished, Readback, ReadbackArrived};
pub use error::{Error, ErrorKind, Result};
pub use gpu::{
    Blocker, Gpu, GpuCommands, GpuWorld, Plan, PlannedBarrier, PlannedGroup, PlannedLevel, PlannedOp, Run, TickReport,
};
pub use graph::Keepsake;
pub use operator::{Expansion, Operand, Operands, Operator};
pub use options::{Barriers, Batching, Options, Testing};
pub use stats::Stats;
pub use tick::{Tick, TickSystems, install};
pub use ticket::Ticket;
pub use tickgraph_shader as shader;

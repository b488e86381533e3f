//! A GPU compute scheduler on Vulkan, whose tensors, algorithms and sequences are `bevy_ecs` entities.
//!
//! You write shaders. tickgraph reads them, orders their dispatches, and replays the command buffer.
//!
//! ```
//! use tickgraph::{Algorithm, Manager, Op, Shader};
//!
//! let gpu = Manager::new()?;
//! let values = gpu.tensor(&[1.0_f32, 2.0, 3.0])?;
//! let square = Shader::glsl(
//!     "#version 450
//!      layout(local_size_x = 64) in;
//!      layout(binding = 0) buffer Values { float values[]; };
//!      void main() {
//!          uint i = gl_GlobalInvocationID.x;
//!          if (i < values.length()) values[i] *= values[i];
//!      }",
//! );
//! let square = gpu.algorithm(Algorithm::new(square).bind(&values))?;
//! gpu.eval(Op::dispatch(&square))?;
//! assert_eq!(values.read()?, [1.0, 4.0, 9.0]);
//! # Ok::<(), tickgraph::Error>(())
//! ```
//!
//! [`Manager`] is the short way in. To work in a `World` of your own, [`install`] tickgraph there,
//! spawn [`Tensor`], [`Algorithm`] and [`Sequence`] components, and tick through [`Gpu`].

#[cfg(feature = "bindings")]
#[doc(hidden)]
pub mod bindings;
#[cfg(feature = "checkpoints")]
pub mod checkpoint;
#[cfg(feature = "scenarios")]
mod cli;
#[cfg(feature = "scenarios")]
mod harness;
mod manager;
pub mod ops;
#[cfg(feature = "plugin")]
mod plugin;
#[cfg(feature = "scenarios")]
mod scenario;
#[cfg(feature = "scenarios")]
mod sweep;
#[cfg(feature = "checkpoints")]
mod whole_file;

#[cfg(feature = "scenarios")]
pub use cli::command_line;
#[cfg(feature = "scenarios")]
pub use harness::test_scenarios;
pub use manager::{AlgorithmHandle, Manager, SequenceHandle, TensorHandle, TicketHandle};
#[cfg(feature = "plugin")]
pub use plugin::{GpuFailure, GpuTick, TickgraphPlugin};
pub use tickgraph_systems::shader::{
    Diagnostic, Key, PackedFormat, ParseScalarError, Scalar, Shader, ShaderError, Value, ValueError,
};
pub use tickgraph_systems::{
    Algorithm, Barriers, Batching, Binding, Buffer, Clock, DType, Dispatch, Error, ErrorKind, EveryTick, Expansion,
    Failed, Finished, Fusion, FusionKind, Gpu, GpuCommands, GpuWorld, HostCopy, Id, Memory, Mirror, Op, OpTiming,
    Operand, Operands, Operator, Options, OwnedBy, Owns, Pipeline, PipelineBinding, PipelineId, Plan, PlannedApart,
    PlannedBarrier, PlannedFusion, PlannedGroup, PlannedLevel, PlannedOp, Program, Queue, Readback, ReadbackArrived,
    Result, Run, RunOnce, Sampler, Sequence, Shape, Stats, Status, Tensor, Tick, TickReport, TickSystems, Ticket,
    Timings, Uniform, View, Workgroups, install,
};
pub use tickgraph_vulkan::{
    DeviceChoice, DeviceError, DeviceInfo, DeviceKind, HostDevice, HostSemaphore, Limits, MemoryUsage, RawBuffer,
    RawDevice, ValidationLog, ash, list_devices,
};
pub use {bevy_ecs, bytemuck, half};

/// For tickgraph's own tests. Not a stable interface.
#[cfg(feature = "testing")]
pub mod testing {
    pub use tickgraph_systems::Testing;
    pub use tickgraph_vulkan::{Faults, NO_LIMITS, matrix_shapes};

    pub use crate::ops::conv::{RegisterTile, SharedTile, Tile};
    #[cfg(feature = "scenarios")]
    pub use crate::scenario::fuzzing::Planner;
}

/// Runs the Rust examples of the README and the manual as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/batching.md")]
#[doc = include_str!("../docs/fusion.md")]
#[doc = include_str!("../docs/interop.md")]
#[doc = include_str!("../docs/languages.md")]
#[doc = include_str!("../docs/limits.md")]
#[doc = include_str!("../docs/resources.md")]
#[doc = include_str!("../docs/running.md")]
#[doc = include_str!("../docs/shaders.md")]
#[cfg_attr(feature = "plugin", doc = include_str!("../docs/simulations.md"))]
#[doc = include_str!("../docs/tensors.md")]
#[doc = include_str!("../docs/testing.md")]
#[doc = include_str!("../docs/worlds.md")]
mod manual {}

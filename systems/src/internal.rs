//! What `tickgraph` and `tickgraph-render` need beyond the public interface. They export none of it, so none is promised.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bevy_ecs::prelude::{Bundle, Entity, Name, World};
use bevy_ecs::world::WorldId;
use tickgraph_shader::{Interface, Key, Shader, Value};
use tickgraph_vulkan::{HostDevice, RawBuffer, Storage};

use crate::components::{Changes, Output};
use crate::context::Context;
use crate::dependencies::Dependencies;
pub use crate::gpu::Blocker;
use crate::gpu::{Deadline, belongs_to, conflicts_with_host};
pub use crate::interrupt::{next_wait, set_interrupt_check};
use crate::memory::{Field, Header, TensorRange};
pub use crate::memory::{HandleLink, LastHostValues};
pub use crate::options::is_switched_on;
use crate::queue::{Reports, Requests};
use crate::shaders::Shaders;
use crate::simulation::ClockState;
pub use crate::simulation::{MirroredRows, RowOrder};
use crate::tick::{Mode, SubSchedule, TickState};
use crate::{Algorithm, DType, Error, ErrorKind, Expansion, Gpu, Id, Operand, Options, Result, Tensor, Ticket, View};

/// Has operators see `view` with this shape, as they should a range of rows.
pub fn with_view_shape(view: View, shape: &[u64]) -> View {
    View { shape: Some(shape.into()), ..view }
}

/// Says that `tensor` holds a header of `bytes`, and then items that lie `stride` bytes apart.
pub fn with_header(mut tensor: Tensor, bytes: u64, stride: u64) -> Tensor {
    tensor.spec.fields.set_header(Header { bytes, item: DType::Struct(stride) });
    tensor
}

/// As [`Tensor::with_field`], for a struct of `struct_size` bytes that is known only at run time.
pub fn with_field_at(mut tensor: Tensor, name: String, offset: u64, dtype: DType, struct_size: u64) -> Tensor {
    tensor.spec.fields.insert(Field { name, offset, dtype, struct_size });
    tensor
}

/// Mapped memory that stays mapped for as long as this lives, whatever becomes of its tensor and its world.
pub struct MappedBytes {
    _storage: Arc<Storage>,
    /// Where the bytes are in the host's address space.
    pub addresses: std::ops::Range<usize>,
}

/// As [`Gpu::map`], for a caller that keeps the memory, and itself keeps away from it while later work uses it.
pub fn mapped_bytes(gpu: &mut Gpu<'_>, view: View) -> Result<MappedBytes> {
    gpu.mapped_addresses(view).map(|(_storage, addresses)| MappedBytes { _storage, addresses })
}

/// An id that only `world` accepts.
pub fn id_in_world(entity: Entity, world: WorldId) -> Id {
    Id { entity, world: Some(world) }
}

/// Spares each new algorithm a look at its shader's files, for a caller that makes sure that they do not change.
pub fn with_fixed_files(options: Options) -> Options {
    Options { fixed_files: true, ..options }
}

/// Times each level as it really runs, fused and batched. Its time goes into the [`Timings`](crate::Timings) of the
/// sequence of its first operation, under the names of all its operations.
pub fn with_timed_levels(options: Options) -> Options {
    Options { times_levels: true, ..options }
}

/// As [`Options::adopt`], and keeps `owner` until all that was made on the device has been destroyed.
pub fn adopt_owned(mut options: Options, device: HostDevice, owner: Arc<dyn Any + Send + Sync>) -> Options {
    options.device.host_owner = Some(owner);
    options.adopt(device)
}

/// The buffer in which the work submitted so far leaves a tensor's values, or `None` while its first values are still
/// queued. The next submit may move them.
///
/// Unlike [`Gpu::raw_buffer`], it leaves the host copy in use, so the caller must only read the buffer.
pub fn submitted_buffer(gpu: &mut Gpu<'_>, tensor: Id) -> Result<Option<RawBuffer>> {
    gpu.submitted_buffer(tensor)
}

/// Tells fusion that `algorithm` is a pass of a reduction. Its workgroups lie along x, and workgroup `g` reads only the
/// `tile` elements from `g * tile` of its second binding, wherever else that is bound too. It must give the same result
/// in a workgroup that is larger than its own, and when it is run twice with no barrier between.
pub fn as_reduction(algorithm: Algorithm, tile: u32) -> Algorithm {
    Algorithm { tile: Some(tile), ..algorithm }
}

/// Removes and gives the warnings so far about the entities that are `wanted`. Each names its entity.
pub fn take_warnings(world: &World, wanted: impl Fn(Entity) -> bool) -> Vec<(Entity, String)> {
    world.get_resource::<Context>().map_or_else(Vec::new, |context| context.warnings.take(wanted))
}

/// Makes the next tick the first, as the sanitizer and printed lines count them.
pub fn restart_reported_ticks(world: &World) {
    if let Some((context, state)) = world.get_resource::<Context>().zip(world.get_resource::<TickState>()) {
        context.uncounted_ticks.store(state.stats.ticks, std::sync::atomic::Ordering::Relaxed);
    }
}

/// Whether two operands share any bytes.
pub fn overlap(first: &Operand, second: &Operand) -> bool {
    first.shares_bytes_with(second)
}

/// What makes `tensor` follow the inputs of `algorithm` as its output `operand`, when it is spawned along with it.
pub fn output_mark(gpu: &mut Gpu<'_>, algorithm: &Algorithm, operand: &str, tensor: &Tensor) -> impl Bundle + use<> {
    gpu.output_mark(algorithm, operand, tensor)
}

/// If `entity` is an output that still has the name it was given, its place among the outputs in order of creation.
pub fn rank_of_unnamed_output(world: &World, entity: Entity) -> Option<u64> {
    let output = world.get::<Output>(entity)?;
    (world.get::<Name>(entity) == Some(&output.default_name)).then_some(output.rank)
}

/// Says whether failures go back to a caller as errors. Otherwise one that has no observer is logged as an error.
pub fn set_returns_failures(world: &mut World, returns_failures: bool) {
    if let Some(mut reports) = world.get_resource_mut::<Reports>() {
        reports.returns_failures = returns_failures;
    }
}

/// The methods of [`Gpu`] for managers, checkpoints and scenarios.
pub trait GpuInternals {
    /// Makes sure that the tensor has memory, and gives its last host values, which last after it is gone. The entity
    /// must have a [`HandleLink`].
    fn last_host_values(&mut self, tensor: Id) -> Result<LastHostValues>;
    /// Blocks until no work is left that can change `values`.
    fn finish_with(&mut self, values: &LastHostValues) -> Result;
    /// As [`Gpu::tick_waiting`], for work that will be repeated: it waits for fused pipelines too.
    fn tick_repeating(&mut self) -> Result;
    /// Runs the schedule without ticking, so that mirrors are up to date, and finishes all work.
    fn catch_up(&mut self) -> Result;
    /// Submits all that is queued, for as long as teardown may take.
    fn submit_before_teardown(&mut self) -> Result;
    /// As [`Gpu::settle`], but sequences are left to be linked later. One that grows an operation at a time would
    /// otherwise be linked anew for each.
    fn settle_all_but_sequences(&mut self) -> Result;
    /// Moves the run along without blocking, and gives what it waits for if it has not ended.
    fn advance(&mut self, ticket: &Ticket) -> Result<Option<Blocker>>;
    /// Fails what is still queued of `ticket` with `error`, so that it cannot run after its caller has given up.
    fn withdraw(&mut self, ticket: &Ticket, error: &Error);
    /// The error for a wait on `ticket` that ran out after `timeout`.
    fn timed_out(&self, ticket: &Ticket, timeout: Duration) -> Error;
    /// How long a blocking call may take.
    fn timeout(&self) -> Option<Duration>;
    /// Compiles `shader` through the world's caches, blocking, and gives what it declares.
    fn reflect(&mut self, shader: &Shader, constants: &[(Key, Value)]) -> Result<Interface>;
    /// The files that the compiled shaders were read from, with those that they include.
    fn shader_files(&self) -> Vec<PathBuf>;
    /// The entities that the descriptions on `entity` named when they were last linked.
    fn used_by(&self, entity: Entity) -> impl Iterator<Item = Entity>;
    /// Whether some algorithm or sequence names `entity`.
    fn has_users(&mut self, entity: Entity) -> bool;
    /// Whether `entity` is the [`Gpu::clock_tensor`].
    fn is_clock(&self, entity: Entity) -> bool;
}

impl GpuInternals for Gpu<'_> {
    fn last_host_values(&mut self, tensor: Id) -> Result<LastHostValues> {
        self.allocate_after_retiring();
        let memory = self.memory(tensor)?;
        Ok(self.world.get_mut::<HandleLink>(tensor.entity).ok_or(ErrorKind::NotLive)?.values(&memory))
    }

    fn finish_with(&mut self, values: &LastHostValues) -> Result {
        let Some(memory) = values.memory() else { return Ok(()) };
        let awaited = conflicts_with_host(&TensorRange::whole(memory), true);
        self.wait_for(&awaited, &self.deadline())
    }

    fn tick_repeating(&mut self) -> Result {
        self.world.resource_mut::<TickState>().is_repeating = true;
        let outcome = self.tick_waiting();
        self.world.resource_mut::<TickState>().is_repeating = false;
        outcome
    }

    fn catch_up(&mut self) -> Result {
        self.run_schedule(Mode::Flush)?;
        self.finish()
    }

    fn submit_before_teardown(&mut self) -> Result {
        self.run_schedule(Mode::Flush)?;
        self.submit_held(&Deadline::after(Some(self.context().options.teardown_timeout())))
    }

    fn settle_all_but_sequences(&mut self) -> Result {
        self.world.resource_mut::<Changes>().postpones_sequences = true;
        let outcome = self.settle();
        self.world.resource_mut::<Changes>().postpones_sequences = false;
        outcome
    }

    fn advance(&mut self, ticket: &Ticket) -> Result<Option<Blocker>> {
        SubSchedule::Retire.run(self.world);
        self.blocker(&belongs_to(ticket))
    }

    fn withdraw(&mut self, ticket: &Ticket, error: &Error) {
        let withdrawn = self.world.resource_mut::<Requests>().withdraw(belongs_to(ticket));
        self.world.resource_mut::<Reports>().refuse_all(withdrawn, error);
        SubSchedule::Publish.run(self.world);
    }

    fn timed_out(&self, ticket: &Ticket, timeout: Duration) -> Error {
        self.blame_awaited(&belongs_to(ticket), ErrorKind::Timeout(timeout).into())
    }

    fn timeout(&self) -> Option<Duration> {
        self.context().options.timeout
    }

    fn reflect(&mut self, shader: &Shader, constants: &[(Key, Value)]) -> Result<Interface> {
        let job = self.world.resource_mut::<Shaders>().variant(shader, constants, false);
        job.wait().as_ref().map(|variant| variant.interface.clone()).map_err(Clone::clone)
    }

    fn shader_files(&self) -> Vec<PathBuf> {
        self.world.resource::<Shaders>().files()
    }

    fn used_by(&self, entity: Entity) -> impl Iterator<Item = Entity> {
        self.world.resource::<Dependencies>().users.used_by(entity)
    }

    fn has_users(&mut self, entity: Entity) -> bool {
        self.link();
        self.world.resource::<Dependencies>().users.of(entity).next().is_some()
    }

    fn is_clock(&self, entity: Entity) -> bool {
        self.world.resource::<ClockState>().tensor == Some(entity)
    }
}

/// Memory for `len` values that follow from `source` alone, which only one [`dispatch_if_changed`] may write. It keeps
/// them between runs, unless the changes of `source` cannot be followed.
pub fn derived_memory(ops: &mut Expansion, source: &Operand, dtype: DType, len: u64) -> Result<Operand> {
    ops.derived_memory(source, dtype, len)
}

/// Lists the dispatch of a shader that fills [`derived_memory`] of `source`. A run leaves it out if nothing can have
/// written `source` since it last ran.
pub fn dispatch_if_changed(ops: &mut Expansion, source: &Operand, algorithm: &Algorithm) -> Result {
    ops.dispatch_if_changed(source, algorithm)
}

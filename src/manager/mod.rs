//! The short way in: a world of its own, behind typed handles.

mod handles;
mod shared;
mod tensor;
mod ticket;
#[cfg(feature = "bindings")]
pub mod untyped;

use std::borrow::Cow;
use std::sync::Arc;

use bevy_ecs::prelude::{Bundle, Name, World};
use bytemuck::Pod;
pub use handles::{AlgorithmHandle, SequenceHandle};
use shared::Shared;
pub use tensor::TensorHandle;
pub use ticket::TicketHandle;
use tickgraph_systems::internal::{GpuInternals, HandleLink, output_mark, set_returns_failures};

use crate::{
    Algorithm, DType, DeviceInfo, Error, ErrorKind, GpuWorld, Id, MemoryUsage, Options, Plan, RawDevice, Result, Run,
    Sequence, Shape, Stats, Status, Tensor,
};

/// A device and a world, for programs that have no ECS of their own.
///
/// ```
/// use tickgraph::{Manager, Sequence};
///
/// let gpu = Manager::new()?;
/// let (from, to) = (gpu.tensor(&[1_u32, 2])?, gpu.zeros::<u32>(2)?);
/// let copy = gpu.sequence(Sequence::new().copy(&from, &to).download([&to]))?;
/// copy.eval()?;
/// from.write(&[3, 4])?;
/// copy.eval()?;
/// assert_eq!(to.read()?, [3, 4]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
///
/// What has no name is destroyed once its last handle is dropped and nothing else uses it. Dropping
/// the last clone of the manager finishes its work and destroys everything; handles then keep their
/// last host values. A manager and its handles can be used from any thread, one call at a time.
#[derive(Clone)]
pub struct Manager(Arc<Owner>);

/// Ends the world when the last clone of the manager goes, however many handles are left.
struct Owner {
    shared: Arc<Shared>,
    device: Option<DeviceInfo>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.shared.close();
    }
}

impl Manager {
    /// A manager on the best device.
    pub fn new() -> Result<Self> {
        Self::with_options(Options::default())
    }

    /// A manager set up as `options` say.
    pub fn with_options(options: Options) -> Result<Self> {
        let mut world = World::new();
        crate::install(&mut world, options)?;
        set_returns_failures(&mut world, true);
        let device = world.gpu()?.device_info().cloned();
        Ok(Self(Arc::new(Owner { shared: Shared::new(world), device })))
    }

    /// A tensor on the device that holds `data`.
    pub fn tensor<T: Pod>(&self, data: &[T]) -> Result<TensorHandle<T>> {
        self.add_tensor(Tensor::new(data))
    }

    /// A tensor on the device that holds zeros.
    pub fn zeros<T: Pod>(&self, shape: impl Into<Shape>) -> Result<TensorHandle<T>> {
        self.add_tensor(Tensor::zeros::<T>(shape))
    }

    /// A tensor or an image of any shape, kind of memory and name.
    pub fn add_tensor<T: Pod>(&self, tensor: Tensor) -> Result<TensorHandle<T>> {
        same_type::<T>(&tensor)?;
        self.add_tensor_with(tensor, ())
    }

    fn add_tensor_with<T: Pod>(&self, tensor: Tensor, others: impl Bundle) -> Result<TensorHandle<T>> {
        self.shared().while_recording(|state| {
            let entity = state.world.spawn((tensor, HandleLink::default(), others)).id();
            let values = state.world.gpu()?.last_host_values(entity.into());
            // A tensor is ready once it has memory, so only a failure takes the long way.
            if !state.world.get::<Status>(entity).is_some_and(Status::is_ready) {
                state.keep_if_ready(entity)?;
            }
            Ok(TensorHandle::new(values?, self.shared().link(entity)))
        })
    }

    /// Makes the output `name` of an operator whose inputs are bound, and binds it.
    ///
    /// It follows its inputs and has a name, as [`Gpu::add_output`](crate::Gpu::add_output) says. That name serves
    /// messages and checkpoints only, so the tensor is still destroyed once nothing uses it.
    ///
    /// ```
    /// # use tickgraph::{Algorithm, Manager, Op, ops::Multiply};
    /// let gpu = Manager::new()?;
    /// let (a, b) = (gpu.tensor(&[2, 3])?, gpu.tensor(&[4, 5])?);
    /// let mut multiply = Algorithm::operator(Multiply).bind_all([&a, &b]);
    /// let out = gpu.add_output::<i32>(&mut multiply, "out")?;
    /// gpu.eval(Op::dispatch(&gpu.algorithm(multiply)?))?;
    /// assert_eq!(out.read()?, [8, 15]);
    /// # Ok::<(), tickgraph::Error>(())
    /// ```
    pub fn add_output<T: Pod>(&self, algorithm: &mut Algorithm, name: &str) -> Result<TensorHandle<T>> {
        self.add_checked_output(algorithm, name, same_type::<T>)
    }

    fn add_checked_output<T: Pod>(
        &self,
        algorithm: &mut Algorithm,
        name: &str,
        check: fn(&Tensor) -> Result,
    ) -> Result<TensorHandle<T>> {
        let (output, mark) = self.shared().with(|state| {
            let mut gpu = state.world.gpu()?;
            let output = gpu.describe_output(algorithm, name)?;
            let mark = output_mark(&mut gpu, algorithm, name, &output);
            Ok((output, mark))
        })?;
        check(&output)?;
        let output = self.add_tensor_with(output, mark)?;
        *algorithm = algorithm.clone().bind_to(name, &output);
        Ok(output)
    }

    /// An algorithm. It blocks until the shader has compiled, unless another has used it before.
    pub fn algorithm(&self, algorithm: Algorithm) -> Result<AlgorithmHandle> {
        self.shared().while_recording(|state| Ok(AlgorithmHandle(self.shared().link(state.spawn(algorithm)?))))
    }

    /// A sequence, to evaluate any number of times.
    pub fn sequence(&self, sequence: impl Into<Sequence>) -> Result<SequenceHandle> {
        self.shared().with(|state| Ok(SequenceHandle(self.shared().link(state.spawn(sequence.into())?))))
    }

    /// The sequence of this name, which is made empty if there is none.
    pub fn named_sequence(&self, name: impl Into<Cow<'static, str>>) -> Result<SequenceHandle> {
        let name = name.into();
        self.shared().with(|state| {
            let found = state.named::<Sequence>(&name).first().copied();
            let entity = found.map_or_else(|| state.spawn(Sequence::new().named(name)), Ok)?;
            Ok(SequenceHandle(self.shared().link(entity)))
        })
    }

    /// The sequence named `default`.
    pub fn default_sequence(&self) -> Result<SequenceHandle> {
        self.named_sequence("default")
    }

    /// A handle to the tensor of this name.
    pub fn named_tensor<T: Pod>(&self, name: &str) -> Result<TensorHandle<T>> {
        self.checked_named_tensor(name, same_type::<T>)
    }

    fn checked_named_tensor<T: Pod>(&self, name: &str, check: fn(&Tensor) -> Result) -> Result<TensorHandle<T>> {
        self.shared().with(|state| {
            let entity =
                state.named::<Tensor>(name).first().copied().ok_or_else(|| nothing_named("no tensor", name))?;
            state.world.get::<Tensor>(entity).map_or(Ok(()), check)?;
            state.world.entity_mut(entity).insert_if_new(HandleLink::default());
            let link = self.shared().link(entity);
            Ok(TensorHandle::new(state.world.gpu()?.last_host_values(link.id)?, link))
        })
    }

    /// Runs one operation or a sequence of them, once, and waits for it.
    pub fn eval(&self, ops: impl Into<Sequence>) -> Result {
        self.shared().with(|state| {
            let sequence = state.world.spawn(ops.into()).id();
            let outcome = state.eval([sequence]);
            state.destroy([sequence]);
            outcome
        })
    }

    /// Runs sequences in one tick, so that their independent work overlaps, and waits for them all.
    /// It gives the first failure, if any.
    pub fn eval_all(&self, sequences: impl IntoIterator<Item = impl Into<Run>>) -> Result {
        self.shared().with(|state| state.eval(sequences))
    }

    /// Starts a run without waiting for it.
    pub fn submit(&self, run: impl Into<Run>) -> Result<TicketHandle> {
        TicketHandle::submit(self.shared(), run.into())
    }

    /// Waits for everything that has been submitted.
    pub fn finish(&self) -> Result {
        self.shared().with(|state| state.world.gpu()?.finish())
    }

    /// Destroys a tensor, an algorithm or a sequence. Runs that were asked for still finish, and
    /// whatever uses it fails from now on. Destroying it twice does nothing.
    pub fn destroy(&self, handle: impl Into<Id>) -> Result {
        self.destroy_all([handle])
    }

    /// Destroys each of a list. To mix kinds of handle, list their [`Id`]s.
    pub fn destroy_all(&self, handles: impl IntoIterator<Item = impl Into<Id>>) -> Result {
        let entities =
            handles.into_iter().map(|handle| self.shared().own(handle.into())).collect::<Result<Vec<_>>>()?;
        self.shared().with(|state| {
            state.destroy(entities);
            Ok(())
        })
    }

    /// Destroys everything of this name.
    pub fn destroy_named(&self, name: &str) -> Result {
        self.destroy_all_named([name])
    }

    /// Destroys everything of these names. If one names nothing, nothing is destroyed.
    pub fn destroy_all_named(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result {
        self.shared().with(|state| {
            let mut entities = Vec::new();
            for name in names {
                let found = Some(state.named::<Name>(name.as_ref())).filter(|found| !found.is_empty());
                entities.extend(found.ok_or_else(|| nothing_named("nothing", name.as_ref()))?);
            }
            state.destroy(entities);
            Ok(())
        })
    }

    /// The device and what it offers; `None` for a manager without one.
    pub fn device_info(&self) -> Option<&DeviceInfo> {
        self.0.device.as_ref()
    }

    /// The Vulkan objects that the manager runs on.
    pub fn raw_device(&self) -> Result<RawDevice> {
        self.shared().with(|state| state.world.gpu()?.raw_device())
    }

    /// What the scheduler has done so far.
    pub fn stats(&self) -> Result<Stats> {
        self.shared().with(|state| Ok(state.world.gpu()?.stats()))
    }

    /// The memory in use now, and its peak.
    pub fn memory_usage(&self) -> Result<MemoryUsage> {
        self.shared().with(|state| Ok(state.world.gpu()?.memory_usage()))
    }

    /// How [`eval_all`](Self::eval_all) would lay these sequences out.
    pub fn plan(&self, sequences: impl IntoIterator<Item = impl Into<Id>>) -> Result<Plan> {
        self.shared().with(|state| state.world.gpu()?.plan(sequences))
    }

    /// Saves every tensor, as [`checkpoint::save`](crate::checkpoint::save) does.
    #[cfg(feature = "checkpoints")]
    pub fn save_checkpoint(&self, path: impl AsRef<std::path::Path>) -> Result {
        self.shared().with(|state| crate::checkpoint::save(&mut state.world, path))
    }

    /// Restores every tensor, as [`checkpoint::load`](crate::checkpoint::load) does.
    #[cfg(feature = "checkpoints")]
    pub fn load_checkpoint(&self, path: impl AsRef<std::path::Path>) -> Result {
        self.shared().with(|state| crate::checkpoint::load(&mut state.world, path))
    }

    /// Lends the world. Inside `access`, calls on this manager and its handles fail.
    pub fn with_world<R>(&self, access: impl FnOnce(&mut World) -> R) -> Result<R> {
        self.shared().with(|state| {
            // No call of the manager is there to return what fails in the caller's own ticks.
            set_returns_failures(&mut state.world, false);
            let outcome = access(&mut state.world);
            set_returns_failures(&mut state.world, true);
            Ok(outcome)
        })
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }
}

impl std::fmt::Debug for Manager {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Manager").field(&self.device_info().map(|device| &device.name)).finish()
    }
}

fn same_type<T: Pod>(tensor: &Tensor) -> Result {
    let (expected, found) = (tensor.dtype(), DType::of::<T>());
    if expected == found { Ok(()) } else { Err(ErrorKind::TypeMismatch { expected, found }.into()) }
}

fn nothing_named(what: &str, name: &str) -> Error {
    Error::invalid(format!("{what} is named `{name}`"))
}

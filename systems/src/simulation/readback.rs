//! Values that come back from the device as events, with no call that blocks.

use std::any::TypeId;
use std::sync::Arc;

use bevy_ecs::component::Mutable;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_ecs::world::WorldId;
use bytemuck::Pod;
use parking_lot::Mutex;
use tickgraph_plan::Request as _;

use super::rows_at_tick::{LatestRows, RowsAtTick};
use super::spare_buffers::{AlignedBuffer, SpareBuffers};
use crate::context::Context;
use crate::error::{Label, Role};
use crate::memory::{TensorRange, copy_bytes};
use crate::queue::{CHUNK_BYTES, Receiver, Report, Reports, Request, Requests, Target, Transfer};
use crate::tick::{Mode, TickState};
use crate::{Buffer, DType, Error, ErrorKind, Memory, Result, View};

/// Fetches a tensor or a view at the end of a tick. The values arrive as a [`ReadbackArrived`] on
/// this component's entity, which may be the tensor or any other.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use tickgraph_systems::{Readback, ReadbackArrived, Tensor};
/// # let mut world = World::new();
/// let energy = world.spawn(Tensor::zeros::<f32>(1)).id();
/// world.spawn(Readback::every(60, energy)).observe(|arrived: On<ReadbackArrived>| {
///     println!("tick {}: {:?}", arrived.tick(), arrived.values::<f32>());
/// });
/// ```
///
/// One that is due in a tick that is skipped, or while a write to the tensor or its own last fetch is
/// queued, is made in the next tick that allows it. One that fails triggers [`Failed`](crate::Failed) and is removed.
#[derive(Component, Clone, Debug)]
pub struct Readback {
    view: View,
    /// `None` for once.
    period: Option<u64>,
    /// The ticks until it is due, this one included.
    due_in: u64,
}

impl Readback {
    /// Reads back in the next tick, and then removes itself.
    pub fn once(view: impl Into<View>) -> Self {
        Self { view: view.into(), period: None, due_in: 1 }
    }

    /// Reads back in every `ticks`-th tick from now. 0 counts as 1.
    pub fn every(ticks: u64, view: impl Into<View>) -> Self {
        Self { period: Some(ticks), due_in: ticks, ..Self::once(view) }
    }
}

/// The values of a [`Readback`]. Their memory is used again afterwards, so copy what you keep.
#[derive(EntityEvent)]
pub struct ReadbackArrived {
    entity: Entity,
    tick: u64,
    tensor: Label,
    dtype: DType,
    size: usize,
    memory: AlignedBuffer,
    rows: Option<Arc<[RowsAtTick]>>,
}

impl ReadbackArrived {
    /// The entity with the [`Readback`].
    pub fn entity(&self) -> Entity {
        self.entity
    }

    /// The tick at whose end the tensor had these values, counted from 1.
    pub fn tick(&self) -> u64 {
        self.tick
    }

    /// The values, if they are of type `T`.
    pub fn values<T: Pod>(&self) -> Result<&[T]> {
        let found = DType::of::<T>();
        if self.dtype != found {
            return Err(self.tensor.blame(ErrorKind::TypeMismatch { expected: self.dtype, found }));
        }
        let misaligned = |_| Error::invalid(format!("{found} needs an alignment above 16 bytes; use `bytes`"));
        if self.size == 0 { Ok(&[]) } else { bytemuck::try_cast_slice(self.bytes()).map_err(misaligned) }
    }

    /// The values as bytes.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.memory)[..self.size]
    }

    /// The entity in each row of the [mirror](crate::Gpu::mirror) of `C` in the [`tick`](Self::tick) of these values.
    /// It leads from a shader's result to its entity, even if rows have moved since. That entity may be gone by now.
    ///
    /// ```
    /// # use {bevy_ecs::prelude::*, tickgraph_systems::ReadbackArrived};
    /// # #[derive(Component, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Heat(f32);
    /// fn show_hottest(arrived: On<ReadbackArrived>) -> Result {
    ///     let row = arrived.values::<u32>()?[0] as usize;
    ///     println!("{:?} is the hottest", arrived.mirrored_entities::<Heat>().get(row));
    ///     Ok(())
    /// }
    /// ```
    pub fn mirrored_entities<C: Component<Mutability = Mutable> + Pod>(&self) -> &[Entity] {
        self.rows_of(TypeId::of::<C>()).map_or(&[], |rows| &rows.entities)
    }

    pub(super) fn rows_of(&self, component: TypeId) -> Option<&RowsAtTick> {
        self.rows.as_ref()?.iter().find(|rows| rows.component == component)
    }
}

/// A read-back whose pieces are on their way.
struct PartialReadback {
    entity: Entity,
    first_byte: u64,
    /// The event and how many bytes it still lacks; `None` once it has been handed on or has failed.
    state: Mutex<Option<(ReadbackArrived, usize)>>,
}

impl PartialReadback {
    fn new(
        entity: Entity,
        tick: u64,
        range: &TensorRange,
        memory: AlignedBuffer,
        rows: Option<&LatestRows>,
    ) -> Arc<Self> {
        let rows = rows.and_then(|latest| latest.0.clone());
        let size = range.len() as usize;
        let event = ReadbackArrived {
            entity,
            tick,
            tensor: range.memory.label.clone(),
            dtype: range.dtype(),
            size,
            memory,
            rows,
        };
        Arc::new(Self { entity, first_byte: range.bytes.start, state: Mutex::new(Some((event, size))) })
    }
}

impl Receiver for PartialReadback {
    fn entity(&self) -> Entity {
        self.entity
    }

    fn receive(&self, piece: &TensorRange, bytes: &[u8]) -> Option<Report> {
        let mut state = self.state.lock();
        let (event, lacking) = state.as_mut()?;
        let start = (piece.bytes.start - self.first_byte) as usize;
        copy_bytes(bytes, &mut bytemuck::cast_slice_mut(&mut event.memory)[start..][..bytes.len()]);
        *lacking -= bytes.len();
        let (mut event, _) = state.take_if(|(_, lacking)| *lacking == 0)?;
        Some(Report::Other(Box::new(move |world| {
            world.trigger_ref(&mut event);
            world.resource_mut::<SpareBuffers>().give_back(event.memory);
        })))
    }

    fn abandon(&self) -> bool {
        self.state.lock().take().is_some()
    }
}

type Tensors<'w, 's> = Query<'w, 's, (Option<&'static Buffer>, Option<&'static Name>), Allow<Disabled>>;

/// Adds the downloads of the read-backs that are due, behind the tick's work.
#[expect(clippy::too_many_arguments, reason = "a system names all that it uses")]
pub(super) fn read_back(
    readbacks: Populated<(Entity, &mut Readback)>,
    tensors: Tensors,
    context: Res<Context>,
    rows: Option<Res<LatestRows>>,
    mut requests: ResMut<Requests>,
    mut spare: ResMut<SpareBuffers>,
    mut reports: ResMut<Reports>,
    mut state: ResMut<TickState>,
) {
    if state.mode == Mode::Flush || state.skipped {
        return;
    }
    let tick = state.tick();
    for (entity, mut readback) in readbacks {
        readback.due_in = readback.due_in.saturating_sub(1);
        if readback.due_in > 0 || !state.has_room {
            continue;
        }
        // It says whether the read-back could be made in this tick.
        let mut request = || {
            let device = context.working_device()?;
            let range = resolve(&readback.view, context.world, &tensors)?;
            // Were it made while the last is still queued, one that outgrows staging memory would pile up.
            let is_last = |held: &Request| matches!(held.target(), Some(Target::Receiver(it)) if it.entity() == entity);
            if requests.held.iter().any(|held| is_last(held) || held.conflicts_with(&range.access(false))) {
                return Ok(false);
            }
            let partial = PartialReadback::new(entity, tick, &range, spare.take(range.len())?, rows.as_deref());
            if range.len() == 0 {
                reports.list.extend(partial.receive(&range, &[]));
            }
            for piece in range.pieces(CHUNK_BYTES) {
                let staged = requests.staging.take(device, piece.len()).ok().flatten();
                let download = Request::transfer(piece, Transfer::Download(Target::Receiver(partial.clone())), 0);
                match staged {
                    Some(_) => state.started.push(Request { staged, ..download }),
                    // One that finds no room heads the queue, so that nothing changes its bytes first.
                    None => requests.held.insert(0, download),
                }
            }
            Ok(true)
        };
        match (request(), readback.period) {
            (Ok(false), _) => {}
            (Ok(true), Some(period)) => readback.due_in = period,
            (outcome, _) => {
                reports.list.push(Report::Edit(entity, |mut entity| _ = entity.remove::<Readback>()));
                reports.list.extend(outcome.err().map(|error| Report::Failed(entity, error)));
            }
        }
    }
}

fn resolve(view: &View, world: WorldId, tensors: &Tensors) -> Result<TensorRange> {
    let range = view.resolve(|id| {
        let (buffer, name) = tensors.get(id.entity).unwrap_or_default();
        id.live(world, Role::Tensor, buffer.and_then(|buffer| buffer.0.clone()), || name)
    })?;
    if range.memory.spec.memory == Memory::Scratch {
        return Err(range.memory.label.blame(Error::invalid("scratch memory cannot be read back")));
    }
    Ok(range)
}

//! Values that come back from the device as events, with no call that blocks.

use std::sync::Arc;

use bevy_ecs::prelude::{Component, Entity, EntityEvent, Resource};
use bytemuck::Pod;
use parking_lot::Mutex;

use crate::error::Label;
use crate::graph::Part;
use crate::traffic::copy_bytes;
use crate::{DType, Error, ErrorKind, Result, View};

/// How many buffers are kept for later read-backs.
const MOST_SPARE: usize = 64;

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
    pub(crate) view: View,
    /// `None` for once.
    pub(crate) period: Option<u64>,
    /// The ticks until it is due, this one included.
    pub(crate) due_in: u64,
    /// The last tick that it was made in.
    pub(crate) made_at: u64,
}

impl Readback {
    /// Reads back in the next tick, and then removes itself.
    pub fn once(view: impl Into<View>) -> Self {
        Self { view: view.into(), period: None, due_in: 1, made_at: 0 }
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
    /// Wide, so that it is aligned for any element.
    memory: Vec<u128>,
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
        let (expected, found) = (self.dtype, DType::of::<T>());
        if expected != found {
            return Err(self.tensor.blame(ErrorKind::TypeMismatch { expected, found }));
        }
        let misaligned = |_| Error::invalid(format!("{found} needs an alignment above 16 bytes; use `bytes`"));
        if self.size == 0 { Ok(&[]) } else { bytemuck::try_cast_slice(self.bytes()).map_err(misaligned) }
    }

    /// The values as bytes.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.memory)[..self.size]
    }
}

/// A read-back whose pieces are on their way.
pub(crate) struct Assembly {
    pub entity: Entity,
    first_byte: u64,
    /// The event and the bytes that it still lacks; `None` once it has been handed on or has failed.
    state: Mutex<Option<(ReadbackArrived, usize)>>,
}

impl Assembly {
    /// Takes in the bytes of `piece`, and gives the event if they were the last.
    pub fn add(&self, piece: &Part, fetched: &[u8]) -> Option<ReadbackArrived> {
        let mut state = self.state.lock();
        let (event, lacking) = state.as_mut()?;
        let start = (piece.bytes.start - self.first_byte) as usize;
        copy_bytes(fetched, &mut bytemuck::cast_slice_mut(&mut event.memory)[start..][..fetched.len()]);
        *lacking -= fetched.len();
        state.take_if(|(_, lacking)| *lacking == 0).map(|(event, _)| event)
    }

    /// Gives it up, and says whether this is the first of its pieces to fail.
    pub fn abandon(&self) -> bool {
        self.state.lock().take().is_some()
    }
}

/// The memory of events that have been delivered.
#[derive(Resource, Default)]
pub(crate) struct SpareMemory {
    /// The longest unused first.
    buffers: Vec<Vec<u128>>,
    /// How many of them have not been used since the last review.
    idle: usize,
}

impl SpareMemory {
    pub fn begin(&mut self, entity: Entity, tick: u64, part: &Part) -> Result<Arc<Assembly>> {
        let (size, words) = (part.len() as usize, (part.len() as usize).div_ceil(16));
        let fitting = (0..self.len()).rev().filter(|&index| self.buffers[index].len() >= words);
        let memory = match fitting.min_by_key(|&index| self.buffers[index].len()) {
            Some(index) => self.take(index),
            None => {
                // One that is too small goes, or a growing tensor would leave a trail of them.
                self.len().checked_sub(1).map(|last| self.take(last));
                bytemuck::try_zeroed_vec(words + words / 8).map_err(|()| ErrorKind::HostMemory(part.len()))?
            }
        };
        let event =
            ReadbackArrived { entity, tick, tensor: part.cell.label.clone(), dtype: part.cell.dtype, size, memory };
        Ok(Arc::new(Assembly { entity, first_byte: part.bytes.start, state: Mutex::new(Some((event, size))) }))
    }

    pub fn recycle(&mut self, event: ReadbackArrived) {
        if self.len() < MOST_SPARE {
            self.buffers.push(event.memory);
        }
    }

    /// Frees the buffers that have not been used since the last call.
    pub fn forget_idle(&mut self) {
        self.buffers.drain(..self.idle);
        self.idle = self.len();
    }

    pub fn len(&self) -> usize {
        self.buffers.len()
    }

    fn take(&mut self, index: usize) -> Vec<u128> {
        self.idle -= usize::from(index < self.idle);
        self.buffers.remove(index)
    }
}

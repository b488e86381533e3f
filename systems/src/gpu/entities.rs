//! Finding what the engine has made of an entity, and the calls that add, resize or renew one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::prelude::{Component, Entity, Name};
use tickgraph_shader::Key;

use super::Gpu;
use crate::components::{Changes, Kernel, Linked, Output};
use crate::dependencies::Dependencies;
use crate::error::Role;
use crate::memory::TensorMemory;
use crate::nodes::SequenceNode;
use crate::queue::InFlight;
use crate::tick::{SubSchedule, move_to_new_memory};
use crate::{Algorithm, Buffer, Error, ErrorKind, Id, Operands, Program, Result, Sequence, Shape, Tensor, View};

impl Gpu<'_> {
    /// Spawns the output `name` of an operator whose inputs are bound, and binds it.
    ///
    /// When the inputs change, the output is [resized](Self::resize) to fit them. It is named after the algorithm, or
    /// else the operator, and the output, as in `neighbour_grid.sorted`. Insert a [`Name`] to call it something else.
    pub fn add_output(&mut self, algorithm: &mut Algorithm, name: &str) -> Result<Entity> {
        let output = self.describe_output(algorithm, name)?;
        let mark = self.output_mark(algorithm, name, &output);
        let output = self.world.spawn((output, mark)).id();
        *algorithm = algorithm.clone().bind_to(name, output);
        Ok(output)
    }

    /// What makes `tensor` the output `operand` of `algorithm`, when it is spawned along with it.
    pub(crate) fn output_mark(&mut self, algorithm: &Algorithm, operand: &str, tensor: &Tensor) -> (Output, Name) {
        let owner = match (&algorithm.name, &algorithm.kernel) {
            (Some(name), _) => name.as_str(),
            (None, Kernel::Operator(operator)) => operator.name(),
            (None, Kernel::Shader(_)) => "shader",
        };
        let name = Name::new(format!("{owner}.{operand}"));
        let mut changes = self.world.resource_mut::<Changes>();
        changes.outputs_made += 1;
        let output = Output {
            operand: operand.to_owned(),
            algorithm: None,
            described: (tensor.spec.dtype, tensor.spec.shape.clone()),
            default_name: name.clone(),
            rank: changes.outputs_made,
        };
        (output, name)
    }

    /// The tensor that [`add_output`](Self::add_output) would spawn, to name it or move it to other memory first.
    /// `key` is the output's name or position. A tensor that you spawn yourself keeps its shape when the inputs change.
    pub fn describe_output(&mut self, algorithm: &Algorithm, key: impl Into<Key>) -> Result<Tensor> {
        let key = key.into();
        let Kernel::Operator(operator) = &algorithm.kernel else {
            return Err(Error::invalid(format!("only an operator describes its outputs, so {key} must be bound")));
        };
        let resolve = |view: &View| view.resolve(|id| self.live_memory(id).cloned());
        Operands::new(&**operator, &algorithm.bindings, resolve)?.describe_output(&key)
    }

    /// Gives a tensor another shape. It keeps its elements in row-major order as far as they fit,
    /// and new ones are zero. Its algorithms follow, and so do the outputs that [`add_output`](Self::add_output) made
    /// for them. On a failure, nothing changes.
    pub fn resize(&mut self, tensor: impl Into<Id>, shape: impl Into<Shape>) -> Result {
        let id = tensor.into();
        let old = self.memory(id)?;
        let description = self.world.get::<Tensor>(id.entity).ok_or(ErrorKind::NotLive)?.clone().with_shape(shape);
        if old.image.is_some() {
            return Err(old.label.blame(Error::invalid("an image cannot be resized; insert a new one instead")));
        }
        self.context().check_not_lost().map_err(|lost| old.label.blame(lost))?;
        let allocate = |gpu: &mut Self| {
            gpu.reclaim();
            let new = TensorMemory::new(gpu.context(), old.label.clone(), &description.spec, None);
            new.allocate(gpu.context()).map(|()| Arc::new(new))
        };
        let new = allocate(self).or_else(|error| if self.make_room() { allocate(self) } else { Err(error) })?;
        move_to_new_memory(self.world, id.entity, description, &old, new);
        if self.world.resource::<Changes>().outputs_made > 0 {
            SubSchedule::ResizeOutputs.run(self.world);
        }
        Ok(())
    }

    /// Tries again to make a tensor, an algorithm or a sequence that has failed, and whatever it needs
    /// that has, as after memory was freed. A tensor still has its initial data. What works is left alone.
    ///
    /// The outcome shows in each [`Status`](crate::Status), after the next tick or [`settle`](Self::settle).
    pub fn retry(&mut self, failed: impl Into<Id>) -> Result {
        let id = failed.into();
        for schedule in [SubSchedule::Retire, SubSchedule::Reclaim, SubSchedule::Allocate] {
            schedule.run(self.world);
        }
        let label = self.world.get_entity(id.entity).ok().and_then(|entity| Linked::of(entity).label());
        self.live(id, Role::Tensor, label)?;

        let mut open = vec![id.entity];
        let mut seen = EntityHashSet::from_iter([id.entity]);
        while let Some(entity) = open.pop() {
            open.extend(self.world.resource::<Dependencies>().users.used_by(entity).filter(|&used| seen.insert(used)));
            self.insert_again_if_failed::<Tensor>(entity, Role::Tensor);
            self.insert_again_if_failed::<Algorithm>(entity, Role::Algorithm);
            self.insert_again_if_failed::<Sequence>(entity, Role::Sequence);
        }
        Ok(())
    }

    /// Brings each [`Pipeline`](crate::Pipeline) and [`Program`] up to date with the descriptions.
    pub(crate) fn link(&mut self) {
        if !self.world.resource::<Changes>().is_linked() {
            SubSchedule::Link.run(self.world);
        }
    }

    /// Frees what destroyed entities held, if there is anything.
    pub(super) fn reclaim(&mut self) {
        if self.world.resource::<Changes>().has_garbage || self.context().scratch_has_garbage.load(Relaxed) {
            SubSchedule::Reclaim.run(self.world);
        }
    }

    /// Allocates the new tensors, with the room of destroyed ones that finished work still holds.
    pub(crate) fn allocate_after_retiring(&mut self) {
        if self.world.resource::<Changes>().unallocated.is_empty() {
            return;
        }
        if self.world.resource::<InFlight>().oldest().is_some() {
            SubSchedule::Retire.run(self.world);
        }
        self.reclaim();
        SubSchedule::Allocate.run(self.world);
    }

    /// The memory of a live tensor. It is allocated now if no tick has done that yet.
    pub(crate) fn memory(&mut self, tensor: Id) -> Result<Arc<TensorMemory>> {
        let mut memory = self.live_memory(tensor)?.clone();
        if memory.outcome().is_none() {
            self.reclaim();
            SubSchedule::Allocate.run(self.world);
            // Reclaiming links, which may have resized an output.
            if memory.is_superseded.load(Relaxed) {
                memory = self.live_memory(tensor)?.clone();
            }
        }
        memory.outcome().unwrap_or(Ok(())).map(|()| memory)
    }

    /// The node of a live sequence, as of the last linking.
    pub(super) fn sequence(&self, id: Id) -> Result<&Arc<SequenceNode>> {
        self.live(id, Role::Sequence, self.world.get::<Program>(id.entity).and_then(|program| program.0.as_ref()))
    }

    fn live_memory(&self, id: Id) -> Result<&Arc<TensorMemory>> {
        self.live(id, Role::Tensor, self.world.get::<Buffer>(id.entity).and_then(|buffer| buffer.0.as_ref()))
    }

    fn live<T>(&self, id: Id, role: Role, found: Option<T>) -> Result<T> {
        let remembered = || self.world.resource::<Dependencies>().users.remembered_name(id.entity);
        id.live(self.world.id(), role, found, || self.world.get(id.entity).or_else(remembered))
    }

    /// Takes in finished work, which may hold destroyed tensors, and says whether that has freed memory.
    fn make_room(&mut self) -> bool {
        let before = self.memory_usage().bytes;
        SubSchedule::MakeRoom.run(self.world);
        self.memory_usage().bytes < before
    }

    fn insert_again_if_failed<C: Component>(&mut self, entity: Entity, role: Role) {
        let Ok(mut entity) = self.world.get_entity_mut(entity) else { return };
        if let Some(Err(_)) = Linked::of(entity.as_readonly()).outcome(role) {
            // A change that changes nothing runs the hooks of an insertion.
            entity.modify_component(|_: &mut C| ());
        }
    }
}

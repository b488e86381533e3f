//! The calls that make, change and destroy entities.

use rand::Rng;
use tickgraph::bevy_ecs::prelude::{Bundle, Entity};
use tickgraph::{Algorithm, AlgorithmHandle, Dispatch, Op, Sequence, SequenceHandle, Tensor, TensorHandle, View};

use super::Driver;
use super::reference::{Array, Mix, Place, Program, Step};
use super::relays::Relays;
use crate::support::{failure, glsl};

/// An entity, with a handle if the manager made it.
#[derive(Clone)]
pub struct Made<H> {
    pub entity: Entity,
    pub handle: Option<H>,
}

/// In the same places as in the reference.
#[derive(Default)]
pub struct Entities {
    pub tensors: Vec<Made<TensorHandle<u32>>>,
    pub algorithms: Vec<Made<AlgorithmHandle>>,
    pub sequences: Vec<Made<SequenceHandle>>,
    pub relays: Relays,
}

impl Entities {
    pub fn view(&self, place: &Place) -> View {
        let tensor = self.tensors[place.tensor].entity;
        place.elements.as_ref().map_or(tensor.into(), |it| View::new(tensor, it.start as u64..it.end as u64))
    }

    fn algorithm(&self, mix: &Mix) -> Algorithm {
        let shader = glsl(
            "layout(local_size_x = 64) in;
             layout(binding = 0) buffer Target { uint target[]; };
             layout(binding = 1) buffer Source { uint source[]; };
             layout(push_constant) uniform Salt { uint salt; };
             void main() {
                 uint i = gl_GlobalInvocationID.x, n = source.length();
                 if (i < target.length()) target[i] = target[i] * 3u + (n == 0 ? 0 : source[(i * 7u + 1u) % n]) + salt;
             }",
        );
        Algorithm::new(shader).bind(self.view(&mix.target)).bind(self.view(&mix.source)).push("salt", mix.salt)
    }

    pub fn sequence(&self, program: &Program) -> Sequence {
        let sequence = program.steps.iter().map(|step| self.op(step)).collect::<Sequence>().on(program.queue);
        program.after.iter().fold(sequence, |sequence, &earlier| sequence.after(self.sequences[earlier].entity))
    }

    fn op(&self, step: &Step) -> Op {
        match step {
            Step::Dispatch { algorithm, salt } => {
                let dispatch = Dispatch::new(self.algorithms[*algorithm].entity);
                Op::dispatch(salt.iter().fold(dispatch, |dispatch, &salt| dispatch.push("salt", salt)))
            }
            Step::Copy { from, to } => Op::copy(self.view(from), self.view(to)),
            Step::Relay { from, to, route } => self.relays.op(self.view(from), self.view(to), route),
            Step::Fill(place, value) => Op::fill(self.view(place), *value),
            Step::Swap(first, second) => Op::swap(self.tensors[*first].entity, self.tensors[*second].entity),
            Step::Upload(place) => Op::upload([self.view(place)]),
            Step::Download(place) => Op::download([self.view(place)]),
            Step::Repeat(rounds, body) => Op::repeat(*rounds, body.iter().map(|step| self.op(step))),
        }
    }
}

fn tensor(index: usize, array: &Array) -> Tensor {
    let is_zeros = array.values.iter().all(|&value| value == 0);
    let tensor = if is_zeros { Tensor::zeros::<u32>(array.values.len() as u64) } else { Tensor::new(&array.values) };
    tensor.with_memory(array.memory).named(format!("tensor {index}"))
}

impl Driver<'_> {
    pub(super) fn add_tensor(&mut self) {
        let array = self.generate().array();
        let tensor = tensor(self.entities.tensors.len(), &array);
        let made = if self.rng.random_bool(0.7) {
            let handle = self.manager.add_tensor(tensor).unwrap();
            Made { entity: handle.id().entity(), handle: Some(handle) }
        } else {
            self.spawn(tensor)
        };
        self.entities.tensors.push(made);
        self.reference.tensors.push(Some(array));
    }

    /// A manager refuses one that is invalid, and a world keeps it as failed.
    pub(super) fn add_algorithm(&mut self) {
        let mix = self.generate().mix();
        let algorithm = self.entities.algorithm(&mix);
        let made = if self.rng.random() {
            let Some(handle) = self.agree(self.manager.algorithm(algorithm), self.reference.can_mix(&mix)) else {
                return;
            };
            Made { entity: handle.id().entity(), handle: Some(handle) }
        } else {
            self.spawn(algorithm)
        };
        self.entities.algorithms.push(made);
        self.reference.algorithms.push(Some(mix));
    }

    pub(super) fn add_sequence(&mut self) {
        let own = self.entities.sequences.len();
        let program = self.generate().program(own);
        let sequence = self.entities.sequence(&program);
        let made = if self.rng.random() {
            let is_valid = self.reference.can_run(&program.steps);
            let Some(handle) = self.agree(self.manager.sequence(sequence), is_valid) else { return };
            Made { entity: handle.id().entity(), handle: Some(handle) }
        } else {
            self.spawn(sequence)
        };
        self.entities.sequences.push(made);
        self.reference.sequences.push(Some(program));
    }

    pub(super) fn replace_tensor(&mut self) {
        let (index, array) = (self.rng.random_range(0..self.entities.tensors.len()), self.generate().array());
        if self.insert(self.entities.tensors[index].entity, tensor(index, &array)) {
            self.reference.tensors[index] = Some(array);
        }
    }

    pub(super) fn replace_algorithm(&mut self) {
        let (index, mix) = (self.rng.random_range(0..self.entities.algorithms.len()), self.generate().mix());
        let (Made { entity, handle }, algorithm) =
            (self.entities.algorithms[index].clone(), self.entities.algorithm(&mix));
        let is_valid = self.reference.algorithms[index].is_some() && self.reference.can_mix(&mix);
        let is_replaced = match self.either(handle) {
            Some(handle) => self.agree(handle.update(|_| algorithm), is_valid).is_some(),
            None => self.insert(entity, algorithm),
        };
        if is_replaced {
            self.reference.algorithms[index] = Some(mix);
        }
    }

    pub(super) fn replace_sequence(&mut self) {
        let index = self.rng.random_range(0..self.entities.sequences.len());
        let program = self.generate().program(index);
        let (Made { entity, handle }, sequence) =
            (self.entities.sequences[index].clone(), self.entities.sequence(&program));
        let sequence = if self.rng.random_bool(0.1) { sequence.timed() } else { sequence };
        let is_valid = self.reference.sequences[index].is_some() && self.reference.can_run(&program.steps);
        let is_replaced = match self.either(handle) {
            Some(handle) => self.agree(handle.update(|_| sequence), is_valid).is_some(),
            None => self.insert(entity, sequence),
        };
        if is_replaced {
            self.reference.sequences[index] = Some(program);
        }
    }

    pub(super) fn record(&mut self) {
        let index = self.rng.random_range(0..self.entities.sequences.len());
        let Some(handle) = self.entities.sequences[index].handle.clone() else { return };
        let queue = self.reference.sequences[index].as_ref().map(|program| program.queue);
        let step = self.generate().step(queue.unwrap_or_default());
        self.agree(handle.record(self.entities.op(&step)), queue.is_some());
        self.reference.sequences[index].iter_mut().for_each(|program| program.steps.push(step.clone()));
    }

    pub(super) fn remove_or_destroy(&mut self) {
        let entity = match self.rng.random_range(0..3) {
            0 => {
                let index = self.rng.random_range(0..self.entities.tensors.len());
                self.copies.last_values.extend(self.reference.tensors[index].take().map(|array| (index, array)));
                self.entities.tensors[index].entity
            }
            1 => {
                let index = self.rng.random_range(0..self.entities.algorithms.len());
                self.reference.algorithms[index] = None;
                self.entities.algorithms[index].entity
            }
            _ => {
                let index = self.rng.random_range(0..self.entities.sequences.len());
                self.reference.sequences[index] = None;
                self.entities.sequences[index].entity
            }
        };
        match self.rng.random_range(0..3) {
            0 => self.manager.destroy(entity).unwrap(),
            1 => self.world(|world| _ = world.try_despawn(entity)),
            _ => self.world(|world| {
                _ = world.get_entity_mut(entity).map(|mut it| _ = it.remove::<(Tensor, Algorithm, Sequence)>())
            }),
        }
    }

    /// A retry must change nothing, since nothing here fails for a passing reason.
    pub(super) fn check_statuses(&mut self) {
        for (made, program) in self.entities.sequences.clone().iter().zip(self.reference.sequences.clone()) {
            self.agree(self.gpu(|gpu| gpu.retry(made.entity)), program.is_some());
            let is_valid = program.as_ref().is_some_and(|program| self.reference.can_run(&program.steps));
            self.agree(self.manager.plan([made.entity]), is_valid);
            assert!(is_valid || program.is_none() || self.world(|world| failure(world, made.entity)).is_err());
            assert!(made.handle.iter().all(|handle| handle.is_live() == program.is_some()));
        }
        for (made, mix) in self.entities.algorithms.clone().iter().zip(self.reference.algorithms.clone()) {
            let Some(mix) = mix else { continue };
            self.agree(self.world(|world| failure(world, made.entity)), self.reference.can_mix(&mix));
        }
    }

    pub(super) fn destroy_everything(&mut self) {
        let Entities { tensors, algorithms, sequences, relays } = &self.entities;
        let all = tensors.iter().map(|made| made.entity).chain(algorithms.iter().map(|made| made.entity));
        self.manager.destroy_all(all.chain(sequences.iter().map(|made| made.entity)).chain(relays.entities())).unwrap();
        self.manager.finish().unwrap();
    }

    /// Says whether the entity is still there.
    pub(super) fn insert(&self, entity: Entity, bundle: impl Bundle) -> bool {
        self.world(|world| world.get_entity_mut(entity).map(|mut entity| _ = entity.insert(bundle)).is_ok())
    }

    fn spawn<H>(&self, bundle: impl Bundle) -> Made<H> {
        Made { entity: self.world(|world| world.spawn(bundle).id()), handle: None }
    }
}

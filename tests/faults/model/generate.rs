//! Random descriptions. Most are valid when they are made, and later edits break some.

use std::rc::Rc;

use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand_chacha::ChaCha8Rng;
use tickgraph::Queue;

use super::reference::{Array, Mix, Place, Program, Reference, Route, Step};
use super::relays::{RELAY_LEN, RELAYS, SWAPPED};
use crate::fixtures::READABLE;

/// Elements in 256 bytes, at multiples of which any device can bind a view.
const BLOCK: usize = 64;

pub struct Generator<'a> {
    pub rng: &'a mut ChaCha8Rng,
    pub reference: &'a Reference,
}

impl Generator<'_> {
    /// Mostly one that is live. The list must not be empty.
    pub fn pick<T>(&mut self, all: &[Option<T>]) -> usize {
        let live = (0..all.len()).filter(|&index| all[index].is_some()).choose(self.rng);
        live.filter(|_| self.rng.random_bool(0.97)).unwrap_or_else(|| self.rng.random_range(0..all.len()))
    }

    /// Mostly alike, so that swaps and whole copies work. The largest has a buffer of its own, and is staged early.
    pub fn len(&mut self) -> usize {
        match self.rng.random_range(0..50) {
            0 => 0,
            1 => 66_000,
            2..10 => self.rng.random_range(1..8 * BLOCK),
            _ => 4 * BLOCK,
        }
    }

    pub fn values(&mut self, len: usize) -> Vec<u32> {
        let (first, stride): (u32, u32) = self.rng.random();
        (0..len as u32).map(|index| first.wrapping_add(index.wrapping_mul(stride))).collect()
    }

    pub fn array(&mut self) -> Array {
        let len = self.len();
        let values = if self.rng.random_bool(0.3) { vec![0; len] } else { self.values(len) };
        Array { values: Rc::new(values), memory: READABLE[self.rng.random_range(0..6_usize).saturating_sub(2)] }
    }

    pub fn queue(&mut self) -> Queue {
        *[Queue::Main, Queue::Main, Queue::Compute(1), Queue::Compute(2), Queue::Transfer].choose(self.rng).unwrap()
    }

    /// It starts at a multiple of `alignment`.
    pub fn place(&mut self, alignment: usize) -> Place {
        let tensor = self.pick(&self.reference.tensors);
        let len = self.len_of(tensor);
        let start = self.rng.random_range(0..=len / alignment) * alignment;
        Place { tensor, elements: self.rng.random_bool(0.5).then(|| start..self.rng.random_range(start..=len)) }
    }

    pub fn mix(&mut self) -> Mix {
        let (target, source) = self.in_two_tensors(BLOCK);
        Mix { target, source, salt: self.rng.random() }
    }

    /// For the sequence that has, or is to have, the place `own`.
    pub fn program(&mut self, own: usize) -> Program {
        let queue = self.queue();
        let after = (own > 0 && self.rng.random_bool(0.3)).then(|| self.pick(&self.reference.sequences[..own]));
        Program { steps: (0..self.rng.random_range(0..5)).map(|_| self.step(queue)).collect(), after, queue }
    }

    pub fn step(&mut self, queue: Queue) -> Step {
        loop {
            let step = self.any_step(queue);
            if self.reference.can_run(std::slice::from_ref(&step)) || self.rng.random_bool(0.05) {
                return step;
            }
        }
    }

    fn any_step(&mut self, queue: Queue) -> Step {
        match self.rng.random_range(if queue == Queue::Transfer { 6 } else { 0 }..20) {
            0..6 => {
                let algorithm = self.pick(&self.reference.algorithms);
                Step::Dispatch { algorithm, salt: self.rng.random_bool(0.2).then(|| self.rng.random()) }
            }
            6 | 7 => {
                let (from, to, _) = self.ends_of_a_copy();
                Step::Copy { from, to }
            }
            8 => Step::Fill(self.place(1), self.rng.random()),
            9..12 => Step::Swap(self.pick(&self.reference.tensors), self.pick(&self.reference.tensors)),
            12 => Step::Upload(self.place(1)),
            13 | 14 => Step::Download(self.place(1)),
            15..19 => {
                let ((from, to, len), first) = (self.ends_of_a_copy(), self.rng.random_range(0..RELAYS));
                let second = (first + self.rng.random_range(1..RELAYS)) % RELAYS;
                let relays = if self.rng.random_bool(0.2) { SWAPPED } else { [first, second] };
                Step::Relay {
                    from,
                    to,
                    route: Route { relays, len: len.min(RELAY_LEN), adds: queue != Queue::Transfer },
                }
            }
            _ => Step::Repeat(self.rng.random_range(0..4), vec![self.any_step(queue), self.any_step(queue)]),
        }
    }

    /// With the length of the first.
    fn ends_of_a_copy(&mut self) -> (Place, Place, usize) {
        let (from, mut to) = self.in_two_tensors(1);
        let len = self.reference.get(&from).map_or(0, <[u32]>::len);
        let start = self.rng.random_range(0..=self.len_of(to.tensor).saturating_sub(len));
        to.elements = to.elements.map(|_| start..start + len);
        (from, to, len)
    }

    fn in_two_tensors(&mut self, alignment: usize) -> (Place, Place) {
        let mut pairs = std::iter::repeat_with(|| (self.place(alignment), self.place(alignment)));
        pairs.find(|(first, second)| first.tensor != second.tensor).unwrap()
    }

    fn len_of(&self, tensor: usize) -> usize {
        self.reference.tensors[tensor].as_ref().map_or(0, |array| array.values.len())
    }
}

//! What the entities hold if every call takes effect at once, one after another, on the CPU.

use std::ops::Range;
use std::rc::Rc;

use tickgraph::{Memory, Queue};

/// Some elements of a tensor, or all of them.
#[derive(Clone, Debug)]
pub struct Place {
    pub tensor: usize,
    pub elements: Option<Range<usize>>,
}

/// An algorithm whose result depends on all that came before it, and on their order.
#[derive(Clone, Debug)]
pub struct Mix {
    pub target: Place,
    pub source: Place,
    pub salt: u32,
}

/// A way for `len` elements through two relays.
#[derive(Clone, Debug)]
pub struct Route {
    pub relays: [usize; 2],
    pub len: usize,
    /// Whether each adds 1.
    pub adds: bool,
}

#[derive(Clone, Debug)]
pub enum Step {
    Dispatch { algorithm: usize, salt: Option<u32> },
    Copy { from: Place, to: Place },
    Relay { from: Place, to: Place, route: Route },
    Fill(Place, u32),
    Swap(usize, usize),
    Upload(Place),
    Download(Place),
    Repeat(u32, Vec<Step>),
}

#[derive(Clone, Debug)]
pub struct Program {
    pub steps: Vec<Step>,
    /// Only sequences that were made earlier, so there is no cycle.
    pub after: Option<usize>,
    pub queue: Queue,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub values: Rc<Vec<u32>>,
    pub memory: Memory,
}

/// Each list has a place for every entity that there has been, which is `None` while it has no description.
#[derive(Clone, Default)]
pub struct Reference {
    pub tensors: Vec<Option<Array>>,
    pub algorithms: Vec<Option<Mix>>,
    pub sequences: Vec<Option<Program>>,
}

impl Reference {
    /// `None` if the tensor is gone or too short.
    pub fn get(&self, place: &Place) -> Option<&[u32]> {
        let values = &self.tensors[place.tensor].as_ref()?.values;
        values.get(place.elements.clone().unwrap_or(0..values.len()))
    }

    pub fn get_mut(&mut self, place: &Place) -> Option<&mut [u32]> {
        let values = Rc::make_mut(&mut self.tensors[place.tensor].as_mut()?.values);
        let elements = place.elements.clone().unwrap_or(0..values.len());
        values.get_mut(elements)
    }

    pub fn can_mix(&self, mix: &Mix) -> bool {
        self.get(&mix.target).and(self.get(&mix.source)).is_some()
    }

    pub fn can_run(&self, steps: &[Step]) -> bool {
        let form = |tensor: usize| self.tensors[tensor].as_ref().map(|array| (array.values.len(), array.memory));
        steps.iter().all(|step| match step {
            Step::Dispatch { algorithm, .. } => {
                self.algorithms[*algorithm].as_ref().is_some_and(|mix| self.can_mix(mix))
            }
            Step::Copy { from, to } => {
                self.get(from).zip(self.get(to)).is_some_and(|(from, to)| from.len() == to.len())
            }
            Step::Relay { from, to, route } => {
                [from, to].into_iter().all(|place| self.get(place).is_some_and(|values| values.len() == route.len))
            }
            Step::Fill(place, _) | Step::Upload(place) | Step::Download(place) => self.get(place).is_some(),
            Step::Swap(first, second) => form(*first).is_some() && form(*first) == form(*second),
            Step::Repeat(_, body) => self.can_run(body),
        })
    }

    /// Does all of `steps` or none, and says which.
    pub fn run(&mut self, steps: &[Step]) -> bool {
        self.can_run(steps) && steps.iter().all(|step| self.apply(step).is_some())
    }

    fn apply(&mut self, step: &Step) -> Option<()> {
        match step {
            Step::Dispatch { algorithm, salt } => {
                let mix = self.algorithms[*algorithm].clone()?;
                let source = self.get(&mix.source)?.to_vec();
                for (i, value) in self.get_mut(&mix.target)?.iter_mut().enumerate() {
                    let added = if source.is_empty() { 0 } else { source[(i * 7 + 1) % source.len()] };
                    *value = value.wrapping_mul(3).wrapping_add(added).wrapping_add(salt.unwrap_or(mix.salt));
                }
            }
            Step::Copy { from, to } => {
                let values = self.get(from)?.to_vec();
                self.get_mut(to)?.copy_from_slice(&values);
            }
            Step::Relay { from, to, route } => {
                let added = if route.adds { 2 } else { 0 };
                let values: Vec<_> = self.get(from)?.iter().map(|value| value.wrapping_add(added)).collect();
                self.get_mut(to)?.copy_from_slice(&values);
            }
            Step::Fill(place, value) => self.get_mut(place)?.fill(*value),
            Step::Swap(first, second) => self.tensors.swap(*first, *second),
            Step::Upload(_) | Step::Download(_) => {}
            Step::Repeat(rounds, body) => (0..*rounds).try_for_each(|_| self.run(body).then_some(()))?,
        }
        Some(())
    }

    /// Does the runs of one tick, which are in order of rank, and says which succeeded. The next is always
    /// the first whose `after` edge is met. Those that skip the tick have a part in the order alone.
    pub fn tick(&mut self, runs: &[TickRun]) -> Vec<bool> {
        let (mut left, mut succeeded) = ((0..runs.len()).collect::<Vec<_>>(), vec![false; runs.len()]);
        let mut failed = Vec::new();
        let follows = |later: usize, earlier: usize| {
            runs[later].program.after.is_some_and(|it| Some(it) == runs[earlier].sequence)
        };
        while let Some(next) = left.iter().position(|&run| !left.iter().any(|&other| follows(run, other))) {
            let run = left.remove(next);
            if !runs[run].skips {
                succeeded[run] = !failed.iter().any(|&other| follows(run, other)) && self.run(&runs[run].program.steps);
                failed.extend((!succeeded[run]).then_some(run));
            }
        }
        succeeded
    }
}

pub struct TickRun {
    /// `None` for operations that are evaluated with no sequence of their own.
    pub sequence: Option<usize>,
    pub program: Program,
    pub skips: bool,
}

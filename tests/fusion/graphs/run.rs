//! Runs a graph for a few ticks on a device and in the model, with the host's writes and reads between.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::bevy_ecs::prelude::{Bundle, Entity, World};
use tickgraph::ops::{Multiply, Reduce};
use tickgraph::{Algorithm, GpuWorld, Memory, Op, Plan, Queue, Sequence, Tensor, View};

use super::model::Model;
use super::{Action, Combine, Device, Graph, IMAGE_WIDTH, Place, Slot};
use crate::support::glsl;

pub const TICKS: usize = 4;

/// Gives the plan of the first tick, or says which value first differed from the model.
pub fn run(world: &mut World, graph: &Graph) -> Result<Plan, String> {
    let mut rng = ChaCha8Rng::seed_from_u64(graph.seed);
    let mut copies: Vec<_> = (0..graph.copies).map(|_| Spawned::new(world, graph, &mut rng)).collect();
    let outcome = run_ticks(world, graph, &mut copies, &mut rng);
    for entity in copies.into_iter().flat_map(|copy| copy.entities) {
        world.despawn(entity);
    }
    outcome
}

fn run_ticks(world: &mut World, graph: &Graph, copies: &mut [Spawned], rng: &mut ChaCha8Rng) -> Result<Plan, String> {
    let sequences = copies.iter().flat_map(|copy| copy.jobs.iter().flatten());
    let plan = world.gpu().unwrap().plan(sequences).map_err(|error| format!("it has no plan: {error}"))?;
    let mut order: Vec<usize> = (0..graph.jobs.len()).collect();
    for tick in 0..TICKS {
        // Most ticks are like the one before, so that replays are tried too.
        if tick == TICKS - 1 && rng.random_bool(0.3) {
            order.shuffle(rng);
        }
        let mut gpu = world.gpu().unwrap();
        let mut tickets = Vec::new();
        for copy in &mut *copies {
            for &job in &order {
                if tick >= 2 && rng.random_bool(0.3) {
                    let place = host_place(graph.len, rng);
                    let values: Vec<u32> = place.1.clone().map(|_| rng.random()).collect();
                    gpu.write(copy.view(&place), &values).unwrap();
                    copy.model.write(&place, values);
                }
                tickets.extend(copy.jobs[job].iter().map(|sequence| gpu.run(sequence).unwrap()));
                copy.model.forget_scratch();
                for action in &graph.jobs[job] {
                    copy.model.apply(action).unwrap_or_else(|reason| panic!("{reason}: {action:?}"));
                }
            }
        }
        gpu.tick_waiting().map_err(|error| format!("tick {tick} failed: {error}"))?;
        // Otherwise the next tick starts while this one is in flight.
        if tick == 0 || tick == TICKS - 1 || rng.random() {
            tickets.iter().try_for_each(|it| gpu.wait(it)).map_err(|error| format!("tick {tick} failed: {error}"))?;
            for (nth, copy) in copies.iter().enumerate() {
                copy.compare(world).map_err(|wrong| format!("after tick {tick}, in copy {nth}, {wrong}"))?;
            }
        }
    }
    Ok(plan)
}

fn host_place(len: u32, rng: &mut ChaCha8Rng) -> Place {
    let Place(slot, all) = [Slot::A, Slot::B, Slot::Longer, Slot::Double, Slot::Total].choose(rng).unwrap().whole(len);
    let start = rng.random_range(all.clone());
    Place(slot, start..rng.random_range(start + 1..=all.end))
}

/// One copy of a graph in a world, with the model of its tensors.
struct Spawned {
    len: u32,
    model: Model,
    /// The tensors come first, in the order of the slots.
    entities: Vec<Entity>,
    /// The sequences of each job.
    jobs: Vec<Vec<Entity>>,
}

impl Spawned {
    fn new(world: &mut World, graph: &Graph, rng: &mut ChaCha8Rng) -> Self {
        let device = Device::of(world.gpu().unwrap().device_info().unwrap());
        let model = Model::new(device, graph.len, rng);
        let mut spawned = Self { len: graph.len, model, entities: Vec::new(), jobs: Vec::new() };
        for slot in Slot::ALL {
            let whole = slot.whole(graph.len);
            let mut tensor = match spawned.model.read(&whole) {
                Ok(values) => Tensor::new(&values),
                Err(_) => Tensor::zeros::<u32>(u64::from(whole.len())),
            };
            if slot == Slot::Image {
                tensor = tensor.with_shape([whole.len() / IMAGE_WIDTH, IMAGE_WIDTH].map(u64::from)).image_2d();
            }
            spawned.spawn(world, tensor.with_memory(slot.memory()).named(format!("{slot:?}")));
        }
        for job in &graph.jobs {
            let mut sequences = Vec::new();
            let mut sequence = Sequence::new();
            for action in job.iter().chain([&Action::NextSequence(Queue::Main)]) {
                if let Action::NextSequence(queue) = action {
                    sequences.push(spawned.spawn(world, sequence));
                    sequence = Sequence::new().on(*queue);
                } else {
                    sequence = sequence.then(spawned.op(world, action));
                }
            }
            spawned.jobs.push(sequences);
        }
        spawned
    }

    fn spawn(&mut self, world: &mut World, description: impl Bundle) -> Entity {
        let entity = world.spawn(description).id();
        self.entities.push(entity);
        entity
    }

    fn tensor(&self, slot: Slot) -> Entity {
        self.entities[slot as usize]
    }

    fn view(&self, place: &Place) -> View {
        let Place(slot, words) = place;
        if *place == slot.whole(self.len) {
            return self.tensor(*slot).into();
        }
        View::new(self.tensor(*slot), words.start.into()..words.end.into())
    }

    fn ops(&mut self, world: &mut World, actions: &[Action]) -> Vec<Op> {
        actions.iter().map(|action| self.op(world, action)).collect()
    }

    fn op(&mut self, world: &mut World, action: &Action) -> Op {
        let algorithm = match action {
            Action::Dispatch(kernel) => kernel.algorithm(self.len, |place| self.view(place)),
            Action::Multiply { a, b, out } => {
                Algorithm::operator(Multiply).bind_all([a, b, out].map(|it| self.view(it)))
            }
            Action::Reduce { combine, x, out } => {
                let reduce = match combine {
                    Combine::Sum => Reduce::sum(),
                    Combine::Min => Reduce::min(),
                    Combine::Max => Reduce::max(),
                };
                Algorithm::operator(reduce).bind_all([self.view(x), self.view(out)])
            }
            Action::Count(period) => {
                let count = glsl(
                    "layout(binding = 0) buffer Counter { uint counter; };
                     layout(binding = 1) buffer Flag { uint flag; };
                     layout(push_constant) uniform Pushed { uint period; };
                     void main() { flag = uint(++counter % period == 0u); }",
                );
                Algorithm::new(count).bind(self.tensor(Slot::Counter)).bind(self.tensor(Slot::Flag)).push(0, *period)
            }
            Action::Copy { from, to } => return Op::copy(self.view(from), self.view(to)),
            Action::Fill(place, value) => return Op::fill(self.view(place), *value),
            Action::Swap(first, second) => return Op::swap(self.tensor(*first), self.tensor(*second)),
            Action::Repeat(rounds, body) => return Op::repeat(*rounds, self.ops(world, body)),
            Action::Until(most, body) => {
                return Op::repeat_until(self.tensor(Slot::Flag), *most, self.ops(world, body));
            }
            Action::NextSequence(_) => panic!("a loop cannot span sequences"),
        };
        Op::dispatch(self.spawn(world, algorithm))
    }

    fn compare(&self, world: &mut World) -> Result<(), String> {
        for slot in Slot::ALL.into_iter().filter(|slot| slot.memory() != Memory::Scratch) {
            let expected = self.model.read(&slot.whole(self.len)).unwrap();
            let found = world.gpu().unwrap().read::<u32>(self.tensor(slot)).unwrap();
            if found != expected {
                let wrong: Vec<_> = (0..found.len()).filter(|&index| found[index] != expected[index]).collect();
                let first = wrong[0];
                let (found, expected) = (found[first], expected[first]);
                return Err(format!("{slot:?}[{first}] is {found}, not {expected}; {} words differ", wrong.len()));
            }
        }
        Ok(())
    }
}

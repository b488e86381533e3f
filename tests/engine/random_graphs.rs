//! Seeded random graphs against a serial model on the CPU.

use std::ops::Range;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::bevy_ecs::prelude::{Entity, World};
use tickgraph::{
    Algorithm, Barriers, Batching, DeviceKind, Memory, Op, Options, Queue, Sequence, Shader, Tensor, View,
};

use crate::support::{Checked, glsl, skip, world_with};

/// Views are whole blocks, which keeps them aligned on every device.
const BLOCK: usize = 256;
const BLOCKS: usize = 4;
const TENSORS: usize = 8;
const MEMORIES: [Memory; 4] = [Memory::Device, Memory::Device, Memory::Host, Memory::DeviceOnly];

/// Neither buffer says `readonly`. Each invocation reads what another one of an earlier dispatch wrote.
fn mix() -> Shader {
    glsl(
        "layout(local_size_x = 64) in;
         layout(binding = 0) buffer Target { uint target[]; };
         layout(binding = 1) buffer Source { uint source[]; };
         layout(push_constant) uniform Salt { uint salt; };
         void main() {
             uint i = gl_GlobalInvocationID.x;
             target[i] = target[i] * 3u + source[(i * 7u + 1u) % uint(source.length())] + salt;
         }",
    )
}

#[derive(Clone, Debug)]
struct Place(usize, Range<usize>);

#[derive(Clone, Debug)]
enum Action {
    Mix { target: Place, source: Place, salt: u32 },
    Copy { target: Place, source: Place },
    Fill(Place, u32),
    Swap(usize, usize),
    Download(Place),
}

struct Model(Vec<Vec<u32>>);

impl Model {
    fn at(&mut self, place: &Place) -> &mut [u32] {
        &mut self.0[place.0][place.1.clone()]
    }

    fn apply(&mut self, action: &Action) {
        match action {
            Action::Mix { target, source, salt } => {
                let source = self.at(source).to_vec();
                for (i, value) in self.at(target).iter_mut().enumerate() {
                    *value = value.wrapping_mul(3).wrapping_add(source[(i * 7 + 1) % source.len()]).wrapping_add(*salt);
                }
            }
            Action::Copy { target, source } => {
                let source = self.at(source).to_vec();
                self.at(target).copy_from_slice(&source);
            }
            Action::Fill(place, value) => self.at(place).fill(*value),
            Action::Swap(first, second) => self.0.swap(*first, *second),
            Action::Download(_) => {}
        }
    }
}

fn place(rng: &mut ChaCha8Rng, blocks: usize) -> Place {
    let first = rng.random_range(0..=BLOCKS - blocks);
    Place(rng.random_range(0..TENSORS), first * BLOCK..(first + blocks) * BLOCK)
}

fn any_elements(rng: &mut ChaCha8Rng) -> Place {
    let start = rng.random_range(0..BLOCK * BLOCKS);
    Place(rng.random_range(0..TENSORS), start..rng.random_range(start..=BLOCK * BLOCKS))
}

fn action(rng: &mut ChaCha8Rng, may_dispatch: bool) -> Action {
    loop {
        let blocks = rng.random_range(1..=BLOCKS);
        let (target, source) = (place(rng, blocks), place(rng, blocks));
        if target.0 == source.0 && target.1.start < source.1.end && source.1.start < target.1.end {
            continue;
        }
        return match rng.random_range(if may_dispatch { 0 } else { 6 }..11) {
            0..6 => Action::Mix { target, source, salt: rng.random() },
            6 | 7 => Action::Copy { target, source },
            8 => Action::Fill(any_elements(rng), rng.random()),
            9 => Action::Swap(target.0, (target.0 + MEMORIES.len()) % TENSORS),
            _ => Action::Download(any_elements(rng)),
        };
    }
}

/// Runs the graph of `seed`, and says whether every read matched the model.
fn matches_model(world: &mut Checked<World>, seed: u64, queues: &[Queue]) -> bool {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut model = Model((0..TENSORS).map(|_| (0..BLOCK * BLOCKS).map(|_| rng.random()).collect()).collect());
    let tensors: Vec<Entity> = (0..TENSORS)
        .map(|i| world.spawn(Tensor::new(&model.0[i]).with_memory(MEMORIES[i % MEMORIES.len()])).id())
        .collect();
    let view = |place: &Place| View::new(tensors[place.0], place.1.start as u64..place.1.end as u64);

    let mut spawned = tensors.clone();
    let mut sequences: Vec<(Entity, Vec<Action>, Option<usize>)> = Vec::new();
    for index in 0..6 {
        let queue = *queues.choose(&mut rng).unwrap();
        let actions: Vec<_> =
            (0..rng.random_range(1..10)).map(|_| action(&mut rng, queue != Queue::Transfer)).collect();
        let ops = actions.iter().map(|action| match action {
            Action::Mix { target, source, salt } => {
                spawned
                    .push(world.spawn(Algorithm::new(mix()).bind(view(target)).bind(view(source)).push(0, *salt)).id());
                Op::dispatch(spawned.last().unwrap())
            }
            Action::Copy { target, source } => Op::copy(view(source), view(target)),
            Action::Fill(place, value) => Op::fill(view(place), *value),
            Action::Swap(first, second) => Op::swap(tensors[*first], tensors[*second]),
            Action::Download(place) => Op::download([view(place)]),
        });
        let sequence = ops.collect::<Sequence>().on(queue);
        let after = (index > 0 && rng.random_bool(0.3)).then(|| rng.random_range(0..index));
        let sequence = after.into_iter().fold(sequence, |sequence, other| sequence.after(sequences[other].0));
        sequences.push((world.spawn(sequence).id(), actions, after));
    }

    let (mut gpu, mut matched, mut wanted) = (world.gpu(), true, Vec::new());
    for tick in 0..12 {
        // Most ticks repeat the one before, so that replays are tried too.
        if wanted.is_empty() || rng.random_bool(0.4) {
            wanted = (0..sequences.len()).collect();
            wanted.shuffle(&mut rng);
            wanted.truncate(rng.random_range(1..=sequences.len()));
        }
        let has_edges = wanted.iter().any(|&index| sequences[index].2.is_some_and(|other| wanted.contains(&other)));
        let mut unrun = Vec::new();
        for (position, &index) in wanted.iter().enumerate() {
            // A write between runs that `after` reorders has no one serial place, so none is made.
            if (position == 0 || !has_edges) && rng.random_bool(0.25) {
                let place = any_elements(&mut rng);
                model.at(&place).fill_with(|| rng.random());
                gpu.write(view(&place), model.at(&place)).unwrap();
            }
            gpu.run(sequences[index].0).unwrap();
            unrun.push(index);
            while let Some(next) = unrun.iter().position(|&index| {
                sequences[index]
                    .2
                    .is_none_or(|other| !unrun.contains(&other) && !wanted[position + 1..].contains(&other))
            }) {
                sequences[unrun.remove(next)].1.iter().for_each(|action| model.apply(action));
            }
        }
        // Only a tick that waits is sure to have the pipelines of its batches.
        if tick % 4 == 3 { gpu.tick_waiting() } else { gpu.tick().map(drop) }.unwrap();
        if rng.random_bool(0.3) {
            let place = any_elements(&mut rng);
            matched &= gpu.read::<u32>(view(&place)).unwrap() == model.at(&place);
        }
    }
    for (tensor, expected) in tensors.iter().zip(&model.0) {
        matched &= gpu.read::<u32>(tensor).unwrap() == *expected;
    }
    for entity in spawned.into_iter().chain(sequences.iter().map(|sequence| sequence.0)) {
        world.despawn(entity);
    }
    matched
}

fn assert_all_match(options: Options, seeds: Range<u64>, queues: &[Queue]) {
    let mut world = world_with(options);
    for seed in seeds {
        assert!(matches_model(&mut world, seed, queues), "seed {seed}");
    }
    world.gpu().finish().unwrap();
    assert_eq!(world.gpu().memory_usage().bytes, 0);
}

#[test]
fn on_one_queue() {
    assert_all_match(Options::default(), 0..40, &[Queue::Main]);
}

#[test]
fn on_several_queues() {
    assert_all_match(Options::default(), 40..80, &[Queue::Main, Queue::Compute(1), Queue::Compute(2), Queue::Transfer]);
}

#[test]
fn on_a_device_with_only_the_core_features() {
    let missing = ["bufferDeviceAddress", "VK_KHR_push_descriptor", "VK_EXT_robustness2"];
    assert_all_match(
        missing.into_iter().fold(Options::default(), Options::without_feature),
        80..100,
        &[Queue::Main, Queue::Transfer],
    );
}

#[test]
fn with_batching_off_and_with_everything_batched() {
    for batching in [Batching::Off, Batching::Always] {
        assert_all_match(Options::default().batching(batching), 110..130, &[Queue::Main, Queue::Compute(1)]);
    }
}

#[test]
fn with_a_barrier_after_everything() {
    assert_all_match(Options::default().barriers(Barriers::AfterEverything), 100..110, &[Queue::Main]);
}

/// A software driver runs commands one by one, so there only the checker can tell.
#[test]
fn without_barriers_the_checker_objects_and_a_gpu_gets_wrong_values() {
    let mut world = world_with(Options::default().barriers(Barriers::None));
    let wrong = (0..10).filter(|&seed| !matches_model(&mut world, seed, &[Queue::Main])).count();
    world.gpu().finish().unwrap();
    assert!(world.silence.0.take().iter().any(|message| message.starts_with("order checker")));
    if world.gpu().device_info().unwrap().kind == DeviceKind::Cpu {
        return skip("a software driver cannot race");
    }
    eprintln!("{wrong} of 10 graphs were wrong without barriers");
    assert!(wrong > 0);
}

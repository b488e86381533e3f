//! Scratch tensors share memory where their levels do not overlap.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::{
    Algorithm, AlgorithmHandle, DeviceError, ErrorKind, Manager, Memory, Op, Options, Queue, Sequence, SequenceHandle,
    Tensor, TensorHandle,
};

use crate::support::{fails_with, glsl, manager, manager_with, world_with};

const MIB: u64 = 1 << 20;

fn scratch(gpu: &Manager, bytes: u64) -> TensorHandle<u32> {
    gpu.add_tensor(Tensor::zeros::<u32>(bytes / 4).with_memory(Memory::Scratch)).unwrap()
}

/// Adds 1 to the first and the last value, on their way from one tensor to another.
fn pass_on(gpu: &Manager, from: &TensorHandle<u32>, to: &TensorHandle<u32>) -> AlgorithmHandle {
    let shader = glsl(
        "layout(binding = 0) buffer From { uint from[]; };
         layout(binding = 1) buffer To { uint to[]; };
         void main() { to[0] = from[0] + 1; to[to.length() - 1] = from[from.length() - 1] + 1; }",
    );
    gpu.algorithm(Algorithm::new(shader).bind_all([from, to]).workgroups(1)).unwrap()
}

/// A sequence that passes values on between each pair.
fn passing<'a>(
    gpu: &Manager,
    pairs: impl IntoIterator<Item = [&'a TensorHandle<u32>; 2]>,
    queue: Queue,
) -> SequenceHandle {
    let passes: Vec<_> = pairs.into_iter().map(|[from, to]| pass_on(gpu, from, to)).collect();
    gpu.sequence(passes.iter().map(Op::dispatch).collect::<Sequence>().on(queue)).unwrap()
}

#[test]
fn a_chain_of_a_hundred_stages_of_64_mib_needs_two() {
    let gpu = manager_with(Options::default().memory_budget(256 * MIB));
    let ends = gpu.tensor(&[5_u32, 7]).unwrap();
    let stages = (0..100).map(|_| scratch(&gpu, 64 * MIB));
    let chain: Vec<_> = [ends.clone()].into_iter().chain(stages).chain([ends.clone()]).collect();
    let sequence = passing(&gpu, chain.windows(2).map(|pair| [&pair[0], &pair[1]]), Queue::Main);
    assert_eq!(gpu.plan([&sequence]).unwrap().levels.len(), 101);
    (0..3).for_each(|_| sequence.eval().unwrap());
    assert_eq!(ends.read().unwrap(), [5 + 303, 7 + 303]);
    assert_eq!(gpu.memory_usage().unwrap().peak_bytes / MIB, 128);

    drop((sequence, chain));
    assert!(gpu.memory_usage().unwrap().bytes < MIB);
}

#[test]
fn a_fill_waits_until_its_scratch_is_needed() {
    let gpu = manager_with(Options::default().fusion(false));
    let (sum, mut sequence) = (gpu.zeros::<u32>(1).unwrap(), Sequence::new());
    let add = glsl(
        "layout(binding = 0) buffer Sum { uint sum; };
         layout(binding = 1) buffer Terms { uint terms[]; };
         void main() { sum = 2 * sum + terms[terms.length() - 1]; }",
    );
    let stages: Vec<_> = (0..20).map(|_| scratch(&gpu, MIB)).collect();
    let adds: Vec<_> =
        stages.iter().map(|stage| gpu.algorithm(Algorithm::new(add.clone()).bind_all([&sum, stage]))).collect();
    for ((term, stage), add) in (0_u32..).zip(&stages).zip(&adds) {
        sequence = sequence.fill(stage, term).dispatch(add.as_ref().unwrap());
    }
    let sequence = gpu.sequence(sequence).unwrap();
    let levels = gpu.plan([&sequence]).unwrap().levels;
    assert_eq!(levels.len(), 21);
    for (before, level) in levels.iter().zip(&levels[1..]) {
        let barrier = level.barrier.as_ref().unwrap();
        assert!(before.ops.contains(&barrier.earlier) && level.ops.contains(&barrier.later));
    }
    sequence.eval().unwrap();
    assert_eq!(sum.read().unwrap(), [(0..20).fold(0, |sum, term| 2 * sum + term)]);
    assert_eq!(gpu.memory_usage().unwrap().peak_bytes / MIB, 2);
}

#[test]
fn sequences_that_run_apart_share_and_a_block_goes_with_its_largest_tensor() {
    let gpu = manager();
    let ends = gpu.zeros::<u32>(2).unwrap();
    let [small, middle, large] = [MIB, 2 * MIB, 8 * MIB].map(|bytes| scratch(&gpu, bytes));
    let sequences = [&small, &large, &middle].map(|stage| passing(&gpu, [[&ends, stage], [stage, &ends]], Queue::Main));
    (0..2).for_each(|_| sequences.iter().for_each(|sequence| sequence.eval().unwrap()));
    assert_eq!(gpu.memory_usage().unwrap().peak_bytes / MIB, 8);

    gpu.destroy(&large).unwrap();
    assert!(gpu.memory_usage().unwrap().bytes < MIB);
    sequences[0].eval().unwrap();
    assert_eq!((gpu.memory_usage().unwrap().bytes / MIB, ends.read().unwrap()), (1, vec![14, 14]));
}

#[test]
fn without_room_only_the_runs_that_need_it_fail_and_they_can_be_retried() {
    let mut world = world_with(Options::default().memory_budget(4 * MIB));
    let mut tensor =
        |name, bytes, memory| world.spawn(Tensor::zeros::<u32>(bytes / 4).with_memory(memory).named(name)).id();
    let (ballast, big) = (tensor("ballast", 2 * MIB, Memory::Device), tensor("big", 3 * MIB, Memory::Scratch));
    let (small, out) = (tensor("small", 4, Memory::Scratch), tensor("out", 4, Memory::Device));
    let hungry = world.spawn(Sequence::new().fill(big, 1_u32).named("hungry")).id();
    let follower = world.spawn(Sequence::new().fill(out, 9_u32).after(hungry)).id();
    let modest = world.spawn(Sequence::new().fill(small, 2_u32).copy(small, out)).id();

    let mut gpu = world.gpu();
    let tickets = [modest, hungry, follower].map(|sequence| gpu.run(sequence).unwrap());
    gpu.tick().unwrap();
    gpu.wait(&tickets[0]).unwrap();
    let error = fails_with(gpu.wait(&tickets[1]), &["`hungry`", "`big`", "3145728", "4194304"]);
    assert!(matches!(error.root_cause().kind(), ErrorKind::Device(DeviceError::OverBudget { .. })));
    fails_with(gpu.wait(&tickets[2]), &["`hungry`", "`big`"]);
    assert_eq!(gpu.read::<u32>(out).unwrap(), [2]);

    world.despawn(ballast);
    let ticket = world.gpu().run_all([hungry, follower]).unwrap();
    world.gpu().wait(&ticket).unwrap();
    assert_eq!(world.gpu().read::<u32>(out).unwrap(), [9]);
}

#[test]
fn values_reach_a_run_that_is_held_for_its_shader() {
    let mut world = world_with(Options::default().poison_scratch(true).cache_dir(None));
    let [carrier, other] = [(); 2].map(|()| world.spawn(Tensor::zeros::<u32>(4).with_memory(Memory::Scratch)).id());
    let out = world.spawn(Tensor::zeros::<u32>(4)).id();
    let early = world.spawn(Sequence::new().fill(carrier, 3_u32)).id();
    let between = world.spawn(Sequence::new().fill(other, 4_u32).after(early)).id();
    let take = glsl(
        "layout(binding = 0) buffer Out { uint out_[]; };
         layout(binding = 1) buffer Carrier { uint carrier[]; };
         void main() { out_[gl_WorkGroupID.x] = carrier[gl_WorkGroupID.x]; }",
    );
    let take = world.spawn(Algorithm::new(take).bind_all([out, carrier])).id();
    let late = world.spawn(Sequence::new().dispatch(take)).id();
    let mut gpu = world.gpu();
    let ticket = gpu.run_all([early, late]).unwrap();
    gpu.tick().unwrap();
    gpu.run(between).unwrap();
    gpu.wait(&ticket).unwrap();
    assert_eq!(gpu.read::<u32>(out).unwrap(), [3; 4]);
}

#[test]
fn a_held_run_fails_with_the_run_whose_values_could_not_be_kept_for_it() {
    let mut world = world_with(Options::default().memory_budget(3 * MIB).cache_dir(None));
    let carrier = world.spawn(Tensor::zeros::<u32>(MIB / 2).with_memory(Memory::Scratch).named("carrier")).id();
    let early = world.spawn(Sequence::new().fill(carrier, 3_u32)).id();
    // This leaves a block in the pool, and no room for another.
    let ticket = world.gpu().run(early).unwrap();
    world.gpu().wait(&ticket).unwrap();

    let take = glsl("layout(binding = 0) buffer Carrier { uint carrier[]; }; void main() { carrier[1] = carrier[0]; }");
    let take = world.spawn(Algorithm::new(take).bind(carrier).workgroups(1)).id();
    let late = world.spawn(Sequence::new().dispatch(take)).id();
    let mut gpu = world.gpu();
    let tickets = [early, late].map(|sequence| gpu.run(sequence).unwrap());
    gpu.tick().unwrap();
    // Had the shader been ready for that tick, both would have run.
    let [early, late] = tickets.map(|ticket| gpu.wait(&ticket).map_err(|error| error.root_cause().entity()));
    assert!(early == late && [Ok(()), Err(Some(carrier))].contains(&early), "{early:?}, {late:?}");
}

#[test]
fn a_swapped_or_exposed_tensor_and_one_that_is_only_measured_have_memory() {
    let gpu = manager();
    let ([first, second, exposed, measured], out) = ([(); 4].map(|()| scratch(&gpu, 8)), gpu.zeros::<u32>(2).unwrap());
    gpu.eval(Sequence::new().fill(&first, 1_u32).fill(&second, 2_u32).swap(&first, &second).copy(&first, &out))
        .unwrap();
    assert_eq!(out.read().unwrap(), [2, 2]);
    exposed.raw_buffer().unwrap();

    let measure = glsl(
        "layout(binding = 0) buffer Out { uint out_[]; };
         layout(binding = 1) buffer Measured { uint measured[]; };
         void main() { out_[0] = 10 * measured.length(); }",
    );
    let measure = gpu.algorithm(Algorithm::new(measure).bind_all([&out, &measured])).unwrap();
    gpu.eval(Op::dispatch(&measure)).unwrap();
    assert_eq!(out.read().unwrap(), [20, 2]);
}

/// Values pass through scratch tensors of many sizes, in sequences on two queues. The order checker
/// sees the shared memory, and a model sees the values.
#[test]
fn random_graphs_through_scratch_equal_a_serial_model() {
    for (seed, poison) in (0..24).zip([false, true].into_iter().cycle()) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let gpu = manager_with(Options::default().poison_scratch(poison));
        let kept: Vec<_> = (0..3).map(|i| gpu.tensor(&[1000 * i, 0_u32]).unwrap()).collect();
        let (mut tensors, mut steps, mut sequences) = (kept.clone(), Vec::new(), Vec::new());
        for index in 0..4 {
            let first = steps.len();
            for _ in 0..8 {
                let from = rng.random_range(0..tensors.len());
                let mut to = rng.random_range(0..3 * tensors.len() / 2).min(tensors.len());
                if to == tensors.len() || to == from {
                    to = tensors.len();
                    tensors.push(scratch(&gpu, [8, 4096, MIB, 2 * MIB][rng.random_range(0..4)]));
                }
                steps.push((from, to));
            }
            steps
                .extend((tensors.len() > kept.len()).then(|| (rng.random_range(kept.len()..tensors.len()), index % 3)));
            let queue = if seed % 3 == 0 && rng.random() { Queue::Compute(1) } else { Queue::Main };
            sequences.push(passing(
                &gpu,
                steps[first..].iter().map(|&(from, to)| [&tensors[from], &tensors[to]]),
                queue,
            ));
        }
        let mut model: Vec<_> = (0..tensors.len() as u32).map(|i| [1000 * i, 0]).collect();
        for _ in 0..3 {
            gpu.eval_all(&sequences).unwrap();
            steps.iter().for_each(|&(from, to)| model[to] = model[from].map(|value| value + 1));
        }
        for (tensor, expected) in kept.iter().zip(&model) {
            assert_eq!(tensor.read().unwrap(), expected, "seed {seed}");
        }
    }
}

//! Each Vulkan allocation, creation and submit fails in turn.
//!
//! The validation layer reports any object that is left when its device is destroyed, and the faults
//! tell whether the device was.

use std::collections::BTreeSet;

use tickgraph::bevy_ecs::prelude::World;
use tickgraph::testing::Faults;
use tickgraph::{
    Algorithm, Batching, DeviceError, ErrorKind, GpuWorld, Id, Manager, Memory, Op, Options, Queue, Result, Sequence,
    Tensor, Uniform, View, Workgroups, install,
};

use crate::fixtures::injecting;
use crate::support::{Silence, add_one, glsl, weakened_manager, weakened_world};

/// Runs `trial` with one more call let through each time, until none fails. Gives how many calls it makes.
fn fail_each_call(mut trial: impl FnMut(&Faults, u64)) -> u64 {
    let has_passed = |&skip: &u64| {
        let faults = Faults::default();
        trial(&faults, skip);
        assert!(!faults.is_shared(), "the device is still open after fault {skip}");
        faults.disarm()
    };
    (0..).find(has_passed).unwrap()
}

/// There is one fault, so a call that fails must say that it was the device, and work the second time.
#[track_caller]
fn insist<T>(mut call: impl FnMut() -> Result<T>) -> T {
    call().unwrap_or_else(|error| {
        assert!(matches!(error.root_cause().kind(), ErrorKind::Device(_)), "{error}");
        call().unwrap()
    })
}

/// A slab's tenant, a buffer of its own, mapped memory and an image.
fn tensors() -> [Tensor; 4] {
    [
        Tensor::new(&[5.0_f32]),
        Tensor::new(&vec![2.0_f32; 1 << 17]).with_memory(Memory::DeviceOnly),
        Tensor::new(&[1_u32; 3]).with_memory(Memory::Host),
        Tensor::new(&[3.0_f32; 4]).with_shape([2, 2]).image_2d(),
    ]
}

/// It needs a descriptor pool, a uniform block and a dispatch that clamps its workgroups.
fn accumulate([sum, large, counts, image]: [Id; 4]) -> Algorithm {
    let shader = glsl(
        "layout(binding = 0) buffer Sum { float sum; };
         layout(binding = 1) buffer Large { float large[]; };
         layout(binding = 2) uniform Knobs { float gain; };
         layout(set = 1, binding = 0, r32f) uniform image2D image;
         void main() { sum += gain * large[131071] * imageLoad(image, ivec2(1)).x; }",
    );
    let bound = Algorithm::new(shader).bind_all([sum, large]).bind(Uniform::new().set("gain", 10)).bind(image);
    bound.workgroups(Workgroups::indirect(counts))
}

#[test]
fn while_opening_on_many_devices() {
    let calls = fail_each_call(|faults, skip| {
        let (silence, mut world) = (Silence::default(), World::new());
        faults.fail_creation(skip);
        let options = Options::default().validation(&silence.0).testing(injecting(faults));
        if let Err(error) = install(&mut world, options) {
            assert!(matches!(error.kind(), ErrorKind::Device(_)), "{error}");
            assert!(matches!(world.gpu().err().unwrap().kind(), ErrorKind::NotInstalled));
        }
    });
    assert!(calls >= 10, "{calls}");
}

#[test]
fn a_managers_call_that_fails_changes_nothing_and_can_be_made_again_on_many_devices() {
    let work = |gpu: &Manager| {
        let [sum, large, counts, image] = tensors();
        let [sum, large, image] = [sum, large, image].map(|it| insist(|| gpu.add_tensor::<f32>(it.clone())));
        let counts = insist(|| gpu.add_tensor::<u32>(counts.clone()));
        let add = insist(|| gpu.algorithm(accumulate([sum.id(), large.id(), counts.id(), image.id()])));
        let step = insist(|| gpu.sequence(Sequence::new().dispatch(&add).download([&sum]).timed()));
        insist(|| step.eval());
        insist(|| large.write_at(131_071, &[4.0]));
        insist(|| large.resize(1 << 18));
        insist(|| step.submit()?.wait());
        insist(|| gpu.eval(Sequence::new().copy(&sum, large.view(0..1)).on(Queue::Transfer)));
        assert_eq!(insist(|| large.read_range(0..2)), [5.0 + 60.0 + 120.0, 2.0]);
    };
    let calls = fail_each_call(|faults, skip| {
        let gpu = weakened_manager(Options::default(), injecting(faults));
        faults.fail_creation(skip);
        work(&gpu);
        assert_eq!(gpu.memory_usage().unwrap().bytes, 0, "fault {skip}");
    });
    assert!(calls >= 50, "{calls}");
}

#[test]
fn work_on_scratch_memory_that_fails_can_be_asked_for_again_on_many_devices() {
    let work = |gpu: &Manager| {
        // Each has a buffer of its own, so that each block is a creation.
        let tensor = |memory| insist(|| gpu.add_tensor::<f32>(Tensor::zeros::<f32>(1 << 17).with_memory(memory)));
        let (total, [a, b, c, front, back]) = (tensor(Memory::Device), [Memory::Scratch; 5].map(tensor));
        let adds = [&a, &b, &c, &front, &back]
            .map(|it| insist(|| gpu.algorithm(Algorithm::new(add_one()).bind(it.view(0..2)))));
        let chain = Sequence::new().copy(&total, &a).dispatch(&adds[0]).copy(&a, &b).dispatch(&adds[1]);
        let chain = chain.copy(&b, &c).dispatch(&adds[2]).copy(&c, &total);
        let pair = Sequence::new().copy(&total, &front).dispatch(&adds[3]).swap(&front, &back);
        let pair = pair.dispatch(&adds[4]).copy(&back, &total);
        let chain = insist(|| gpu.sequence(chain.clone()));
        insist(|| chain.eval());
        let pair = insist(|| gpu.sequence(pair.clone()));
        for sequence in [&pair, &chain, &pair] {
            insist(|| sequence.eval());
        }
        assert_eq!(insist(|| total.read_range(0..3)), [10.0, 10.0, 0.0]);
    };
    let calls = fail_each_call(|faults, skip| {
        let gpu = weakened_manager(Options::default(), injecting(faults));
        faults.fail_creation(skip);
        work(&gpu);
        insist(|| gpu.finish());
        assert_eq!(gpu.memory_usage().unwrap().bytes, 0, "fault {skip}");
    });
    assert!(calls >= 30, "{calls}");
}

#[test]
fn a_batch_whose_pipeline_cannot_be_built_is_dispatched_one_by_one_on_many_devices() {
    let mut dispatches = BTreeSet::new();
    fail_each_call(|faults, skip| {
        let gpu = weakened_manager(Options::default().batching(Batching::Always), injecting(faults));
        let tensors = [1, 2, 3].map(|len| gpu.tensor(&vec![len as f32; len]).unwrap());
        let adds = tensors.each_ref().map(|tensor| gpu.algorithm(Algorithm::new(add_one()).bind(tensor)).unwrap());
        let all = gpu.sequence(adds.iter().map(Op::dispatch).collect::<Sequence>()).unwrap();
        faults.fail_creation(skip);
        let mut attempts = 0;
        insist(|| {
            attempts += 1;
            all.eval()
        });
        if attempts == 1 {
            dispatches.insert(gpu.stats().unwrap().dispatches);
        }
        insist(|| all.eval());
        let values = tensors.each_ref().map(|tensor| insist(|| tensor.read()));
        assert_eq!(values, [vec![3.0], vec![4.0; 2], vec![5.0; 3]], "fault {skip}");
    });
    assert_eq!(dispatches, [1, 3].into());
}

#[test]
fn a_world_loses_no_data_and_recovers_by_a_retry_on_many_devices() {
    let calls = fail_each_call(|faults, skip| {
        let mut world = weakened_world(Options::default(), injecting(faults));
        faults.fail_creation(skip);
        let tensors = tensors().map(|tensor| world.spawn(tensor).id());
        let add = world.spawn(accumulate(tensors.map(Id::from))).id();
        let step = world.spawn(Sequence::new().dispatch(add).then(Op::fill(tensors[3], 0.5_f32))).id();
        let mut gpu = world.gpu();
        insist(|| {
            let ticket = gpu.retry(step).and_then(|()| gpu.run(step))?;
            // A tick that fails leaves the run queued, or ends its ticket.
            gpu.wait(&ticket).or_else(|_| gpu.wait(&ticket))
        });
        assert_eq!(insist(|| gpu.read::<f32>(tensors[0])), [65.0], "fault {skip}");
        assert_eq!(insist(|| gpu.read::<f32>(View::new(tensors[3], 3..4))), [0.5], "fault {skip}");
        tensors.into_iter().chain([add, step]).for_each(|entity| assert!(world.despawn(entity)));
        assert_eq!(world.gpu().memory_usage().bytes, 0, "fault {skip}");
    });
    assert!(calls >= 30, "{calls}");
}

#[test]
fn a_download_that_finds_no_memory_does_not_fail_its_run() {
    let faults = Faults::default();
    let gpu = weakened_manager(Options::default(), injecting(&faults));
    let tensor = gpu.zeros::<u32>(1).unwrap();
    gpu.finish().unwrap();
    faults.fail_creation(0);
    gpu.eval(Sequence::new().fill(&tensor, 3_u32).download([&tensor])).unwrap();
    assert_eq!((faults.disarm(), gpu.stats().unwrap().bytes_downloaded), (false, 0));
    assert_eq!(tensor.read().unwrap(), [3]);
}

/// The first call creates the buffer, and the second allocates its memory.
#[test]
fn a_tensor_gets_an_allocation_of_its_own_when_there_is_no_room_for_a_shared_block() {
    let faults = Faults::default();
    let gpu = weakened_manager(Options::default(), injecting(&faults));
    let blocks = || gpu.with_world(|world| world.gpu().unwrap().census()["device allocations"]).unwrap();
    let mapped = |len: usize| gpu.add_tensor::<u32>(Tensor::new(&vec![7_u32; len]).with_memory(Memory::Host));
    let first = mapped(1 << 17).unwrap();
    // On a discrete GPU, the table of a gathered fill takes a block of another kind of memory.
    gpu.eval(Op::fill(first.view(0..1), 8_u32)).unwrap();
    let before = blocks();
    let _neighbour = mapped(1 << 17).unwrap();
    assert_eq!(blocks(), before);

    faults.fail_creation(1);
    let alone = mapped(1 << 17).unwrap();
    assert_eq!((faults.disarm(), blocks()), (false, before + 1));
    gpu.eval(Op::fill(alone.view(0..1), 8_u32)).unwrap();
    assert_eq!(alone.read_range(0..2).unwrap(), [8, 7]);
    drop(alone);
    assert_eq!((gpu.memory_usage().unwrap().bytes, blocks()), (1 << 20, before));

    // This one is too large to share a block, so there is nothing else to try.
    faults.fail_creation(1);
    let error = mapped(5 << 20).unwrap_err();
    assert!(matches!(error.root_cause().kind(), ErrorKind::Device(DeviceError::OutOfMemory { .. })), "{error}");
}

//! Very many tensors and algorithms at once.

use tickgraph::bevy_ecs::prelude::{Entity, World};
use tickgraph::testing::{Faults, Testing};
use tickgraph::{Algorithm, Batching, Op, Options, Sequence, Tensor, View};

use crate::fixtures::injecting;
use crate::support::{Checked, Silence, add_one, fails_with, installed};

/// The order checker compares every pair of commands, which are too many here.
fn validated_world(options: Options, testing: Testing) -> Checked<World> {
    let silence = Silence::default();
    Checked { inner: installed(options.validation(&silence.0).testing(testing)), silence }
}

fn spawn_numbered(world: &mut World, count: u32) -> Vec<Entity> {
    (0..count).map(|number| world.spawn(Tensor::new(&[number as f32])).id()).collect()
}

/// The values that the device has.
fn gathered(world: &mut Checked<World>, tensors: impl ExactSizeIterator<Item = Entity>) -> Vec<f32> {
    let all = world.spawn(Tensor::zeros::<f32>(tensors.len() as u64)).id();
    let copies = tensors.zip(0..).map(|(tensor, index)| Op::copy(tensor, View::new(all, index..index + 1)));
    let sequence = world.spawn(copies.collect::<Sequence>()).id();
    world.gpu().run(sequence).unwrap();
    world.gpu().read(all).unwrap()
}

fn hundred_thousand_tensors(options: Options) {
    let mut world = validated_world(options, Testing::default());
    let tensors = spawn_numbered(&mut world, 100_000);
    let sample = gathered(&mut world, tensors.iter().copied().step_by(271));
    assert_eq!(sample, (0..100_000).step_by(271).map(|number| number as f32).collect::<Vec<_>>());
    assert!(world.gpu().memory_usage().bytes >= 100_000 * 256);
    let allocations = world.gpu().census()["device allocations"];
    assert!((1..4096).contains(&allocations), "{allocations}");
}

#[test]
fn a_hundred_thousand_small_tensors_need_few_allocations() {
    hundred_thousand_tensors(Options::default());
}

#[test]
fn a_hundred_thousand_small_tensors_need_few_allocations_with_a_buffer_each() {
    hundred_thousand_tensors(Options::default().without_feature("robustBufferAccess2"));
}

#[test]
fn ten_thousand_algorithms_work_with_or_without_push_descriptors_and_after_their_pool_has_run_out() {
    for (is_pushed, batching) in [(true, Batching::Off), (false, Batching::Off), (false, Batching::Auto)] {
        let options = Options::default().batching(batching);
        let options = if is_pushed { options } else { options.without_feature("VK_KHR_push_descriptor") };
        let faults = Faults::default();
        let mut world = validated_world(options, injecting(&faults));
        let tensors = spawn_numbered(&mut world, 10_000);
        let add = |&tensor| Op::dispatch(world.spawn(Algorithm::new(add_one()).bind(tensor)).id());
        let all: Sequence = tensors.iter().map(add).collect();
        let all = world.spawn(all).id();
        let mut gpu = world.gpu();
        gpu.settle().and_then(|()| gpu.finish()).unwrap();
        if !is_pushed && batching == Batching::Off {
            faults.fail_creation(1000);
            let ticket = gpu.run(all).unwrap();
            fails_with(gpu.wait(&ticket), &["vkAllocateDescriptorSets"]);
        }
        let ticket = gpu.run(all).unwrap();
        gpu.tick_waiting().and_then(|()| gpu.wait(&ticket)).unwrap();
        assert_eq!(gpu.stats().pipelines, 1);
        assert!(gathered(&mut world, tensors.into_iter()).into_iter().eq((1..=10_000).map(|number| number as f32)));
    }
}

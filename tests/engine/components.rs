//! What the engine adds to entities, as plain queries see it.

use tickgraph::bevy_ecs::prelude::*;
use tickgraph::ops::Multiply;
use tickgraph::{
    Algorithm, Binding, Buffer, HostCopy, Memory, Op, Options, Pipeline, Program, Sequence, Status, Tensor, Uniform,
    Workgroups,
};

use crate::support::{add_one, fails_with, failure, glsl, world, world_with};

#[test]
fn a_buffer_follows_its_tensor_and_only_device_memory_has_a_host_copy() {
    let mut world = world_with(Options::default().memory_budget(1 << 20));
    let tensor = world.spawn_empty().id();
    for memory in [Memory::Host, Memory::Device, Memory::Scratch, Memory::DeviceOnly, Memory::Device] {
        world.entity_mut(tensor).insert(Tensor::zeros::<u16>([3, 5]).with_memory(memory));
        let buffer = world.get::<Buffer>(tensor).unwrap();
        assert_eq!((buffer.size(), buffer.memory(), buffer.is_pooled()), (30, memory, memory == Memory::Scratch));
        assert_eq!(world.get::<HostCopy>(tensor).is_some(), memory == Memory::Device);
    }
    world.gpu().resize(tensor, 7).unwrap();
    assert_eq!(world.get::<Buffer>(tensor).unwrap().size(), 14);

    world.entity_mut(tensor).insert(Tensor::zeros::<u8>(2 << 20));
    world.gpu().settle().unwrap();
    assert_eq!(world.get::<Buffer>(tensor).unwrap().size(), 0, "it got no memory");
}

#[test]
fn the_device_is_newer_from_a_run_until_a_download_a_read_or_a_write() {
    let mut world = world();
    let tensor = world.spawn(Tensor::new(&[1.0_f32, 2.0])).id();
    let add = world.spawn(Algorithm::new(add_one()).bind(tensor)).id();
    let plain = world.spawn(Sequence::new().dispatch(add)).id();
    let downloading = world.spawn(Sequence::new().dispatch(add).download([tensor])).id();
    let is_newer = |world: &World| world.get::<HostCopy>(tensor).unwrap().is_device_newer();
    assert!(!is_newer(&world));
    for (sequence, way_back) in [(plain, "read"), (plain, "write"), (downloading, "download")] {
        world.gpu().run(sequence).unwrap();
        world.gpu().finish().unwrap();
        assert_eq!(is_newer(&world), sequence == plain);
        match way_back {
            "read" => drop(world.gpu().read::<f32>(tensor).unwrap()),
            "write" => world.gpu().write(tensor, &[0.0_f32; 2]).unwrap(),
            _ => {}
        }
        assert!(!is_newer(&world), "after a {way_back}");
    }
}

#[test]
fn a_pipeline_tells_what_the_code_does_with_each_binding() {
    let mut world = world_with(Options::default().without_device());
    let shader = glsl(
        "layout(local_size_x_id = 0, local_size_y = 2) in;
         layout(binding = 0) buffer A { float a[]; } sources[2];
         layout(binding = 1) buffer Unused { float unused[]; };
         layout(binding = 2) uniform Gain { float gain; };
         layout(set = 1, binding = 0) buffer B { float b[]; };
         layout(set = 1, binding = 1) buffer C { float c[]; };
         void main() { b[0] = gain * (sources[0].a[0] + sources[1].a[0]) + c.length(); }",
    );
    let [first, second, b, c] = [(); 4].map(|()| world.spawn(Tensor::zeros::<f32>(4)).id());
    let counts = world.spawn(Tensor::zeros::<u32>(3)).id();
    let algorithm = Algorithm::new(shader).bind(Binding::array([first, second])).bind(Uniform::new().set("gain", 2.0));
    let algorithm = algorithm.bind_all([b, c]).workgroups(Workgroups::indirect(counts));
    let [narrow, twin, wide] = [4, 4, 8].map(|width| world.spawn(algorithm.clone().constant(0, width)).id());
    assert_eq!(world.get::<Pipeline>(narrow).unwrap().id(), None);
    world.gpu().settle().unwrap();

    let [pipeline, twin, wide] = [narrow, twin, wide].map(|entity| world.get::<Pipeline>(entity).unwrap());
    assert!(pipeline.id().is_some() && pipeline.id() == twin.id() && pipeline.id() != wide.id());
    assert_eq!((pipeline.local_size(), wide.local_size()), (Some([4, 2, 1]), Some([8, 2, 1])));
    assert_eq!((pipeline.reads(), pipeline.writes()), (vec![counts, first, second], vec![b]));
    let bindings = pipeline.bindings();
    let bindings =
        bindings.iter().map(|it| (it.name.as_deref(), it.set, it.binding, &it.tensors[..], it.reads, it.writes));
    let expected = [
        (Some("sources"), 0, 0, &[first, second][..], true, false),
        (Some("gain"), 0, 2, &[], true, false),
        (Some("b"), 1, 0, &[b], false, true),
        (Some("c"), 1, 1, &[c], false, false),
    ];
    assert_eq!(bindings.collect::<Vec<_>>(), expected);
}

#[test]
fn a_program_counts_every_round_and_an_operator_tells_only_what_it_touches() {
    let mut world = world_with(Options::default().without_device());
    let [a, b, product, copy] = [(); 4].map(|()| world.spawn(Tensor::zeros::<f32>(4)).id());
    let multiply = world.spawn(Algorithm::operator(Multiply).bind_all([a, b, product])).id();
    let sequence = world.spawn(Sequence::from(Op::repeat(3, [Op::dispatch(multiply)])).copy(product, copy)).id();
    world.gpu().settle().unwrap();
    let pipeline = world.get::<Pipeline>(multiply).unwrap();
    assert_eq!((pipeline.id(), pipeline.reads(), pipeline.writes()), (None, vec![a, b], vec![product]));
    let program = world.get::<Program>(sequence).unwrap();
    assert_eq!(
        (program.operations(), program.reads(), program.writes()),
        (4, vec![a, b, product], vec![product, copy])
    );

    world.despawn(a);
    world.gpu().settle().unwrap();
    assert_eq!(world.get::<Pipeline>(multiply).unwrap().writes(), []);
    assert_eq!(world.get::<Program>(sequence).unwrap().operations(), 0);
}

#[test]
fn each_component_goes_with_its_description() {
    let mut world = world();
    let all = world.spawn(Tensor::zeros::<f32>(1)).id();
    world.entity_mut(all).insert((Algorithm::new(add_one()), Sequence::new()));
    let mut left_after = |remove: fn(&mut EntityWorldMut)| {
        remove(&mut world.entity_mut(all));
        world.gpu().tick().unwrap();
        let it = world.entity(all);
        [
            it.contains::<Buffer>(),
            it.contains::<HostCopy>(),
            it.contains::<Pipeline>(),
            it.contains::<Program>(),
            it.contains::<Status>(),
        ]
    };
    assert_eq!(left_after(|_| {}), [true; 5]);
    assert_eq!(left_after(|it| _ = it.remove::<Algorithm>()), [true, true, false, true, true]);
    assert_eq!(left_after(|it| _ = it.remove::<Tensor>()), [false, false, false, true, true]);
    assert_eq!(left_after(|it| _ = it.remove::<Sequence>()), [false; 5]);
}

#[test]
fn entities_that_a_component_of_the_users_disables_still_work() {
    #[derive(Component)]
    struct Asleep;

    let mut world = World::new();
    world.register_disabling_component::<Asleep>();
    tickgraph::install(&mut world, Options::default()).unwrap();
    let tensor = world.spawn((Tensor::zeros::<f32>(1), Asleep)).id();
    let add = world.spawn((Algorithm::new(add_one()).bind(tensor), Asleep)).id();
    world.spawn((Sequence::new().dispatch(add), tickgraph::EveryTick, Asleep));
    world.spawn((Sequence::new().dispatch(add), tickgraph::RunOnce, Asleep));
    let mut gpu = tickgraph::GpuWorld::gpu(&mut world).unwrap();
    gpu.tick_waiting().unwrap();
    assert_eq!(gpu.read::<f32>(tensor).unwrap(), [1.0]);
}

#[test]
fn a_tensor_that_has_given_its_data_away_fails_instead_of_holding_zeros() {
    let mut world = world();
    let description = Tensor::new(&[1_u32, 2]);
    let [source, early_clone] = [description.clone(), description].map(|tensor| world.spawn(tensor).id());
    assert_eq!(world.gpu().read::<u32>(early_clone).unwrap(), [1, 2]);

    let cloned = world.get::<Tensor>(source).unwrap().clone();
    let cloned = world.spawn(cloned).id();
    let cloned_entity = world.entity_mut(source).clone_and_spawn();
    let moved = world.entity_mut(early_clone).take::<Tensor>().unwrap();
    let moved = world.spawn(moved).id();
    world.gpu().resize(source, 3).unwrap();
    let resized = world.entity_mut(source).clone_and_spawn();
    world.gpu().settle().unwrap();
    for tensor in [cloned, cloned_entity, moved, resized] {
        fails_with(failure(&world, tensor), &["has taken its initial data"]);
        fails_with(world.gpu().read::<u32>(tensor), &["has taken its initial data"]);
    }
    assert_eq!(world.gpu().read::<u32>(source).unwrap(), [1, 2, 0]);

    let zeros = world.spawn(Tensor::zeros::<u32>(2)).clone_and_spawn();
    assert_eq!(world.gpu().read::<u32>(zeros).unwrap(), [0, 0], "zeros are all that it describes");
}

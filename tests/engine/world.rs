//! Components in a user's own world.

use tickgraph::bevy_ecs::entity_disabling::Disabled;
use tickgraph::bevy_ecs::prelude::*;
use tickgraph::bevy_ecs::system::RunSystemOnce;
use tickgraph::{
    Algorithm, ErrorKind, EveryTick, GpuCommands, GpuWorld, Options, OwnedBy, RunOnce, Sequence, Status, Tensor, Tick,
    TickSystems, install,
};

use crate::support::{Silence, add_one, fails_with, failure, glsl, world, world_with};

fn spawn_counter(world: &mut World) -> [Entity; 3] {
    let tensor = world.spawn((Tensor::zeros::<f32>(1), Name::new("count"))).id();
    let add = world.spawn(Algorithm::new(add_one()).bind(tensor).named("add")).id();
    [tensor, add, world.spawn(Sequence::new().dispatch(add)).id()]
}

fn count_after_ticks(world: &mut World, tensor: Entity, ticks: usize) -> f32 {
    let mut gpu = world.gpu().unwrap();
    (0..ticks).for_each(|_| gpu.tick_waiting().unwrap());
    gpu.read(tensor).unwrap()[0]
}

#[test]
fn entities_spawned_before_installing_work() {
    let (silence, mut world) = (Silence::default(), World::new());
    assert!(matches!(world.gpu().err().unwrap().kind(), ErrorKind::NotInstalled));
    let [tensor, _, sequence] = spawn_counter(&mut world);
    world.entity_mut(sequence).insert((EveryTick, RunOnce));
    install(&mut world, Options::default().validation(&silence.0)).unwrap();
    assert_eq!(count_after_ticks(&mut world, tensor, 3), 4.0);
    fails_with(install(&mut world, Options::default()), &["already"]);
    drop(world);
}

#[test]
fn systems_spawn_write_and_run_through_commands() {
    let mut world = world();
    let spawn = |mut commands: Commands| {
        let tensor = commands.spawn(Tensor::zeros::<f32>(1)).id();
        let add = commands.spawn(Algorithm::new(add_one()).bind(tensor)).id();
        commands.gpu(move |gpu| gpu.write(tensor, &[10.0_f32]));
        let sequence = commands.spawn((Sequence::new().dispatch(add), RunOnce)).id();
        commands.entity(sequence).insert(RunOnce);
        (tensor, sequence)
    };
    let (tensor, sequence) = world.run_system_once(spawn).unwrap();
    assert_eq!(count_after_ticks(&mut world, tensor, 3), 12.0);
    assert!(world.get::<RunOnce>(sequence).is_none());
}

#[test]
fn a_system_can_go_between_the_phases() {
    #[derive(Resource, Default)]
    struct Seen(Vec<bool>);

    let mut world = world();
    world.init_resource::<Seen>();
    let look = |status: Single<&Status>, mut seen: ResMut<Seen>| seen.0.push(status.is_ready());
    let systems = (look.before(TickSystems::Allocate), look.after(TickSystems::Compile));
    world.resource_mut::<Schedules>().add_systems(Tick, systems);
    world.spawn(Tensor::zeros::<f32>(1));
    world.run_schedule(Tick);
    assert_eq!(world.resource::<Seen>().0, [false, true]);
}

#[test]
fn reads_do_not_tick_and_a_disabled_sequence_rests() {
    let mut world = world();
    let [tensor, _, sequence] = spawn_counter(&mut world);
    world.entity_mut(sequence).insert(EveryTick);
    assert_eq!([2, 0, 0].map(|ticks| count_after_ticks(&mut world, tensor, ticks)), [2.0; 3]);
    world.entity_mut(sequence).insert(Disabled);
    assert_eq!(count_after_ticks(&mut world, tensor, 2), 2.0);
    world.entity_mut(sequence).remove::<Disabled>();
    assert_eq!(count_after_ticks(&mut world, tensor, 1), 3.0);
}

#[test]
fn a_run_uses_what_was_there_when_it_was_asked_for() {
    let mut world = world();
    let [tensor, add, sequence] = spawn_counter(&mut world);
    let out = world.spawn(Tensor::zeros::<f32>(1)).id();
    world.gpu().run(sequence).unwrap();
    world.entity_mut(sequence).insert(Sequence::new().dispatch(add).dispatch(add).copy(tensor, out));
    let ticket = world.gpu().run(sequence).unwrap();
    for entity in [tensor, add, sequence] {
        world.despawn(entity);
    }
    world.gpu().wait(&ticket).unwrap();
    assert_eq!(world.gpu().read::<f32>(out).unwrap(), [3.0]);
    assert_eq!(world.gpu().memory_usage().bytes, 256);
}

#[test]
fn a_failure_stays_with_its_dependents_until_the_cause_is_mended() {
    let mut world = world();
    let ([tensor, add, sequence], [healthy, _, other]) = (spawn_counter(&mut world), spawn_counter(&mut world));
    world.entity_mut(sequence).insert(EveryTick);
    world.entity_mut(other).insert(EveryTick);
    world.entity_mut(add).insert(Algorithm::new(glsl("void main() { oops; }")));
    assert_eq!(count_after_ticks(&mut world, healthy, 2), 2.0);
    let error = fails_with(failure(&world, sequence), &["algorithm `add`", "oops"]);
    assert_eq!((error.entity(), error.root_cause().entity()), (Some(sequence), Some(add)));
    assert!(matches!(error.root_cause().kind(), ErrorKind::Shader(_)));

    world.entity_mut(add).insert(Algorithm::new(add_one()).bind(tensor));
    assert_eq!(count_after_ticks(&mut world, tensor, 1), 1.0);
    world.entity_mut(tensor).insert(Tensor::new(&[40.0_f32]));
    assert_eq!(count_after_ticks(&mut world, tensor, 2), 42.0);
}

#[test]
fn an_owner_takes_what_it_owns_with_it() {
    let mut world = world();
    let (owner, entities) = (world.spawn_empty().id(), spawn_counter(&mut world));
    for entity in entities {
        world.entity_mut(entity).insert(OwnedBy(owner));
    }
    world.gpu().finish().unwrap();
    world.despawn(owner);
    assert!(entities.iter().all(|&entity| world.get_entity(entity).is_err()));
    assert_eq!(world.gpu().memory_usage().bytes, 0);
}

#[test]
fn one_entity_can_be_tensor_algorithm_and_sequence() {
    let mut world = world();
    let all = world.spawn(Tensor::zeros::<f32>(1)).id();
    world.entity_mut(all).insert((Algorithm::new(add_one()).bind(all), Sequence::new().dispatch(all), EveryTick));
    assert_eq!(count_after_ticks(&mut world, all, 2), 2.0);
    assert!(world.get::<Status>(all).unwrap().is_ready());
}

/// The compiler reads the shader from a pipe, so it takes exactly as long as the test wants.
#[cfg(unix)]
#[test]
fn a_compiling_shader_holds_back_only_what_may_conflict_and_every_tick_runs_skip_together() {
    let dir = tempfile::tempdir().unwrap();
    let pipe = dir.path().join("slow.comp");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut world = world_with(Options::default().cache_dir(None));
    let ([held, _, add_to_held], [free, _, add_to_free]) = (spawn_counter(&mut world), spawn_counter(&mut world));
    world.gpu().settle().unwrap();
    let double = world.spawn(Algorithm::new(tickgraph::Shader::file(&pipe)).bind(held)).id();
    let doubling = world.spawn(Sequence::new().dispatch(double)).id();
    for sequence in [add_to_held, doubling, add_to_held, add_to_free] {
        world.gpu().run(sequence).unwrap();
    }
    assert_eq!(world.gpu().tick().unwrap().queued_runs, 2);
    assert_eq!(world.gpu().read::<f32>(free).unwrap(), [1.0]);
    assert!(matches!(world.get::<Status>(doubling), Some(Status::Pending)));

    world.entity_mut(doubling).insert(EveryTick);
    world.entity_mut(add_to_free).insert(EveryTick);
    assert!(world.gpu().tick().unwrap().skipped);
    std::fs::write(&pipe, "#version 450\nlayout(binding = 0) buffer V { float v; }; void main() { v *= 2.0; }")
        .unwrap();
    assert_eq!((count_after_ticks(&mut world, held, 1), count_after_ticks(&mut world, free, 0)), (6.0, 2.0));
    assert_eq!(world.gpu().stats().skipped_ticks, 1);
}

#[test]
fn a_write_to_a_new_tensor_has_the_room_of_a_despawned_one() {
    let mut world = world_with(Options::default().memory_budget(4096));
    let a = world.spawn(Tensor::zeros::<f32>(768)).id();
    world.gpu().finish().unwrap();
    world.despawn(a);
    let b = world.spawn(Tensor::zeros::<f32>(768)).id();
    world.gpu().write(b, &[1.0_f32; 768]).unwrap();
    assert_eq!(world.gpu().memory_usage().bytes, 3072);
}

#[test]
fn a_run_before_a_resize_is_not_lost() {
    let mut world = world();
    let [x, add, every] = spawn_counter(&mut world);
    world.entity_mut(every).insert(EveryTick);
    let once = world.spawn(Sequence::new().dispatch(add).after(every)).id();
    let mut gpu = world.gpu();
    let ticket = gpu.run(once).unwrap();
    gpu.resize(x, 2).unwrap();
    gpu.tick_waiting().unwrap();
    gpu.wait(&ticket).unwrap();
    assert_eq!(gpu.read::<f32>(x).unwrap()[0], 2.0);
}

#[test]
fn a_write_between_phases_stays_behind_the_run() {
    let mut world = world();
    let [x, _, sequence] = spawn_counter(&mut world);
    world.entity_mut(x).insert(Tensor::zeros::<f32>(1).with_memory(tickgraph::Memory::Host));
    let mut once = true;
    let write = move |world: &mut World| {
        if std::mem::take(&mut once) {
            world.gpu().unwrap().write(x, &[10.0_f32]).unwrap()
        }
    };
    world.resource_mut::<Schedules>().add_systems(Tick, write.after(TickSystems::Plan).before(TickSystems::Submit));
    world.gpu().run(sequence).unwrap();
    world.gpu().tick_waiting().unwrap();
    assert_eq!(world.gpu().read::<f32>(x).unwrap(), [10.0]);
}

#[test]
fn a_refused_nested_tick_does_not_make_a_wait_tick() {
    let mut world = world();
    let [x, _, sequence] = spawn_counter(&mut world);
    world.entity_mut(sequence).insert(EveryTick);
    world.gpu().settle().unwrap();
    let nested = |world: &mut World| drop(world.gpu().unwrap().finish());
    world.resource_mut::<Schedules>().add_systems(Tick, nested.before(TickSystems::Plan));
    world.gpu().finish().unwrap();
    assert_eq!(world.gpu().read::<f32>(x).unwrap(), [0.0]);
}

#[test]
fn a_read_of_several_chunks_runs_the_schedule_once() {
    #[derive(Resource, Default)]
    struct Rounds(usize);

    let mut world = world();
    let values: Vec<u32> = (0..(13 << 20)).collect();
    let tensor = world.spawn(Tensor::new(&values).with_memory(tickgraph::Memory::DeviceOnly)).id();
    world.gpu().finish().unwrap();
    world.init_resource::<Rounds>();
    world.resource_mut::<Schedules>().add_systems(Tick, |mut rounds: ResMut<Rounds>| rounds.0 += 1);
    let submits = world.gpu().stats().submits;
    assert!(world.gpu().read::<u32>(tensor).unwrap() == values);
    assert_eq!((world.resource::<Rounds>().0, world.gpu().stats().submits - submits), (1, 4));
}

#[test]
fn a_small_write_goes_straight_to_staging_memory() {
    let mut world = world();
    let tensor = world.spawn(Tensor::zeros::<u32>(4)).id();
    world.gpu().settle().unwrap();
    assert_eq!(world.gpu().memory_usage().staging_bytes, 0);
    world.gpu().write(tensor, &[1_u32, 2, 3, 4]).unwrap();
    assert_ne!(world.gpu().memory_usage().staging_bytes, 0);
}

#[test]
fn an_observer_can_make_the_blocking_call_that_triggered_it() {
    let mut world = world();
    let [tensor, add, _] = spawn_counter(&mut world);
    world.entity_mut(add).insert(Algorithm::new(glsl("void main() { oops; }")));
    world.entity_mut(add).observe(move |_: On<tickgraph::Failed>, mut commands: Commands| {
        commands.entity(add).insert(Algorithm::new(add_one()).bind(tensor));
        commands.spawn(Tensor::zeros::<u8>(1).normalized());
        commands.gpu(|gpu| gpu.settle());
    });
    world.gpu().settle().unwrap();
    assert!(world.get::<Status>(add).unwrap().is_ready());
}

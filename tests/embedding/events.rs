//! Read-backs, completion, failure and the clock.

use tickgraph::bevy_ecs::prelude::{On, World};
use tickgraph::{Algorithm, EveryTick, Failed, Finished, Readback, ReadbackArrived, Sequence, Tensor, View};

use crate::support::{add_one, glsl, manager, world};
use crate::{Heard, logged, run_ticks, spawn_counter};

#[test]
fn readbacks_arrive_once_or_every_few_ticks_with_the_values_of_their_tick() {
    let mut world = world();
    let (tensor, _) = spawn_counter(&mut world, Tensor::new(&[0.0_f32, 10.0, 20.0]));
    let heard = Heard::new(&mut world, |event: &ReadbackArrived| {
        (event.entity(), event.tick(), event.values::<f32>().unwrap().to_vec())
    });
    world.entity_mut(tensor).insert(Readback::every(3, tensor));
    run_ticks(&mut world, 4);
    let [part, nothing] = [1..3, 0..0].map(|range| world.spawn(Readback::once(View::new(tensor, range))).id());
    run_ticks(&mut world, 3);
    let mut heard = heard.take();
    heard.sort_by_key(|(_, tick, values)| (*tick, values.len()));
    let expected = [
        (tensor, 3, vec![3.0, 13.0, 23.0]),
        (nothing, 5, vec![]),
        (part, 5, vec![15.0, 25.0]),
        (tensor, 6, vec![6.0, 16.0, 26.0]),
    ];
    assert_eq!(heard, expected);
    assert!(world.get::<Readback>(part).is_none());
    assert_eq!(world.gpu().stats().bytes_downloaded, 12 + 8 + 12);
}

#[test]
fn a_readback_in_several_pieces_reuses_its_memory_and_its_recording() {
    let mut world = world();
    let values: Vec<u32> = (0..5 << 20).collect();
    let tensor = world.spawn(Tensor::new(&values)).id();
    let describe = |event: &ReadbackArrived| {
        let is_right = event.values::<u32>().unwrap().iter().step_by(1001).copied().eq((0..5 << 20).step_by(1001));
        (is_right && event.values::<f32>().is_err(), event.bytes().as_ptr() as usize)
    };
    let heard = Heard::new(&mut world, describe);
    world.spawn(Readback::every(1, tensor));
    let recordings = [(); 5].map(|()| {
        run_ticks(&mut world, 1);
        world.gpu().stats().recordings
    });
    let heard = heard.take();
    assert_eq!(heard, [(true, heard[0].1); 5]);
    assert_eq!(recordings[1], recordings[4]);
}

#[test]
fn completion_and_failure_are_events() {
    let mut world = world();
    let (tensor, sequence) = spawn_counter(&mut world, Tensor::zeros::<f32>(1).named("count"));
    let finished = Heard::new(&mut world, |event: &Finished| (event.entity, event.tick));
    let failed = Heard::new(&mut world, |event: &Failed| (event.entity, event.error.root_cause().entity()));
    run_ticks(&mut world, 2);
    assert_eq!(finished.take(), [(sequence, 1), (sequence, 2)]);

    let reader = world.spawn(Readback::every(1, tensor)).id();
    world.despawn(tensor);
    run_ticks(&mut world, 3);
    let failed = failed.take();
    assert_eq!(failed.len(), 3, "the algorithm, the sequence and the reader, once each");
    assert!(failed.contains(&(sequence, Some(tensor))) && failed.contains(&(reader, Some(tensor))));
    assert!(finished.take().is_empty());
}

#[test]
fn a_failure_that_nobody_observes_is_logged_once() {
    let mut world = world();
    let (tensor, sequence) = spawn_counter(&mut world, Tensor::zeros::<f32>(1).named("count"));
    world.entity_mut(sequence).observe(|_: On<Failed>| {});
    world.spawn(Readback::every(1, tensor));
    run_ticks(&mut world, 1);
    world.despawn(tensor);
    let log = logged(|| run_ticks(&mut world, 3));
    assert_eq!(log.len(), 2, "the algorithm and the reader, but not the observed sequence: {log:?}");
    assert!(log.iter().all(|line| line.contains("ERROR") && line.contains("destroyed")), "{log:?}");

    let failed = Heard::new(&mut world, |event: &Failed| event.entity);
    let reader = world.spawn(Readback::once(tensor)).id();
    assert_eq!((logged(|| run_ticks(&mut world, 1)), failed.take()), (vec![], vec![reader]));
}

#[test]
fn a_manager_does_not_log_the_failure_that_it_returns() {
    let gpu = manager();
    let unbound = || Algorithm::new(add_one());
    assert_eq!(logged(|| assert!(gpu.algorithm(unbound()).is_err())), Vec::<String>::new());
    let spawn = |world: &mut World| {
        world.spawn(unbound());
        run_ticks(world, 1);
    };
    assert_eq!(logged(|| gpu.with_world(spawn).unwrap()).len(), 1);
}

#[test]
fn the_clock_reaches_shaders_with_no_new_recording() {
    let mut world = world();
    let note = glsl(
        "layout(binding = 0) uniform Clock { uint tick; float time; float step; };
         layout(binding = 1) buffer Log { vec2 seen[]; };
         void main() { seen[tick] = vec2(time, step); }",
    );
    let (clock, seen) = (world.gpu().clock_tensor(), world.spawn(Tensor::zeros::<[f32; 2]>(5)).id());
    let note = world.spawn(Algorithm::new(note).bind_all([clock, seen])).id();
    world.spawn((Sequence::new().dispatch(note), EveryTick));
    for step in [0.5, 0.5, 2.0, 0.25, 1.0] {
        world.gpu().clock().step = step;
        run_ticks(&mut world, 1);
    }
    assert_eq!(world.gpu().stats().recordings, 2);
    assert_eq!(
        world.gpu().read::<[f32; 2]>(seen).unwrap(),
        [[0.0, 0.5], [0.5, 0.5], [1.0, 2.0], [3.0, 0.25], [3.25, 1.0]]
    );
}

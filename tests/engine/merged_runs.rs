//! Many runs travel through a tick together, and each still has its own place, events and failure.

use std::sync::Arc;

use parking_lot::Mutex;
use tickgraph::bevy_ecs::prelude::{Entity, On, World};
use tickgraph::{Algorithm, EveryTick, Finished, Memory, Options, Sequence, Status, Tensor, View};

use crate::support::{Checked, fails_with, glsl, world, world_with};

const MANY: u32 = 20;

/// A sequence that appends `mark` to `log`, whose first word is its length.
fn appender(world: &mut World, log: Entity, mark: u32) -> Sequence {
    let append = glsl(
        "layout(binding = 0) buffer Log { uint len; uint marks[]; };
         layout(push_constant) uniform Mark { uint mark; };
         void main() { marks[len++] = mark; }",
    );
    Sequence::new().dispatch(world.spawn(Algorithm::new(append).bind(log).push("mark", mark).workgroups(1)).id())
}

/// A log, and ready sequences that append 0, 1 and so on to it.
fn appenders(world: &mut Checked<World>) -> (Entity, Vec<Entity>) {
    let log = world.spawn(Tensor::zeros::<u32>(256)).id();
    let mut spawn = |mark| {
        let sequence = appender(world, log, mark);
        world.spawn(sequence).id()
    };
    let sequences = (0..MANY).map(&mut spawn).collect();
    world.gpu().settle().unwrap();
    (log, sequences)
}

fn take_marks(world: &mut Checked<World>, log: Entity) -> Vec<u32> {
    let words = world.gpu().read::<u32>(log).unwrap();
    world.gpu().write(log, &[0_u32; 256]).unwrap();
    words[1..=words[0] as usize].to_vec()
}

fn merged_nodes(world: &mut Checked<World>) -> usize {
    world.gpu().memory_usage();
    world.gpu().census()["merged runs"]
}

#[test]
fn each_run_keeps_its_place_and_its_event_and_a_steady_tick_records_nothing() {
    let mut world = crate::support::world_with(tickgraph::Options::default().fusion(false));
    let (log, mut sequences) = appenders(&mut world);
    let finished = Arc::new(Mutex::new(Vec::new()));
    let seen = finished.clone();
    world.add_observer(move |event: On<Finished>| seen.lock().push(event.entity));
    let mut marks: Vec<_> = (0..MANY).collect();
    for round in 0..6 {
        // The same first and last, with another order between.
        sequences.swap(3, 9);
        marks.swap(3, 9);
        let (mut gpu, mut expected) = (world.gpu(), sequences.clone());
        gpu.finish().unwrap();
        let before = gpu.stats().recordings;
        let ticket = gpu.run_all(&sequences).unwrap();
        gpu.wait(&ticket).unwrap();
        assert_eq!(gpu.stats().recordings - before, u64::from(round < 2));
        assert_eq!(std::mem::take(&mut *finished.lock()), std::mem::take(&mut expected));
        assert_eq!(take_marks(&mut world, log), marks);
    }
    assert_eq!(merged_nodes(&mut world), 2);

    sequences.into_iter().chain([log]).for_each(|entity| assert!(world.despawn(entity)));
    assert_eq!((merged_nodes(&mut world), world.gpu().memory_usage().bytes), (0, 0));
}

#[test]
fn an_edge_finds_the_run_that_it_names() {
    let mut world = world();
    let (log, sequences) = appenders(&mut world);
    let follower = appender(&mut world, log, 99).after(sequences[11]);
    let follower = world.spawn(follower).id();
    let mut gpu = world.gpu();
    gpu.settle().unwrap();
    gpu.run(follower).unwrap();
    gpu.run_all(&sequences).unwrap();
    assert_eq!(take_marks(&mut world, log), (0..12).chain([99]).chain(12..MANY).collect::<Vec<_>>());
}

#[test]
fn every_tick_sequences_count_from_when_each_was_enabled() {
    let mut world = world();
    let (log, sequences) = appenders(&mut world);
    let single = appender(&mut world, log, 99);
    let single = world.spawn(single).id();
    for (index, &sequence) in sequences.iter().enumerate().rev() {
        if index == 9 {
            world.gpu().run(single).unwrap();
        }
        world.entity_mut(sequence).insert(EveryTick);
    }
    world.gpu().tick_waiting().unwrap();
    assert_eq!(take_marks(&mut world, log), (10..MANY).rev().chain([99]).chain((0..10).rev()).collect::<Vec<_>>());

    world.despawn(sequences[5]);
    world.gpu().tick_waiting().unwrap();
    assert_eq!(take_marks(&mut world, log), (0..MANY).rev().filter(|&mark| mark != 5).collect::<Vec<_>>());
    assert_ne!(merged_nodes(&mut world), 0);
}

#[test]
fn a_failure_stays_with_its_run() {
    let mut world = world_with(Options::default().memory_budget(1 << 20));
    let (log, mut sequences) = appenders(&mut world);
    let big = world.spawn(Tensor::zeros::<u32>(1 << 20).with_memory(Memory::Scratch)).id();
    let hungry = world.spawn(Sequence::new().fill(big, 0_u32).named("hungry")).id();
    sequences.insert(7, hungry);
    let mut gpu = world.gpu();
    gpu.settle().unwrap();
    let ticket = gpu.run_all(&sequences).unwrap();
    fails_with(gpu.wait(&ticket), &["`hungry`", "budget"]);
    assert_eq!(take_marks(&mut world, log), (0..MANY).collect::<Vec<_>>());
    let has_failed = |sequence: &&Entity| world.get::<Status>(**sequence).unwrap().error().is_some();
    assert_eq!(sequences.iter().filter(has_failed).collect::<Vec<_>>(), [&hungry]);
}

#[test]
fn a_write_holds_back_only_the_every_tick_sequence_that_it_concerns() {
    let mut world = world();
    let (log, sequences) = appenders(&mut world);
    let (input, seen) = (world.spawn(Tensor::zeros::<u32>(1)).id(), world.spawn(Tensor::zeros::<u32>(2)).id());
    let reader = world.spawn(Sequence::new().copy(input, View::new(seen, 0..1))).id();
    let single = appender(&mut world, log, 99).copy(input, View::new(seen, 1..2));
    let single = world.spawn(single).id();
    for &sequence in sequences.iter().chain([&reader]) {
        world.entity_mut(sequence).insert(EveryTick);
    }
    let mut gpu = world.gpu();
    gpu.settle().and_then(|()| gpu.finish()).unwrap();
    gpu.run(single).unwrap();
    gpu.write(input, &[7_u32]).unwrap();
    gpu.tick_waiting().unwrap();
    assert_eq!(gpu.read::<u32>(seen).unwrap(), [7, 0]);
    assert_eq!(take_marks(&mut world, log), (0..MANY).chain([99]).collect::<Vec<_>>());
}

#[test]
fn more_merged_nodes_than_are_kept_still_replay() {
    let mut world = world();
    let sequences: Vec<_> = (0..1100).map(|_| world.spawn(Sequence::new()).id()).collect();
    let mut gpu = world.gpu();
    gpu.settle().unwrap();
    for _ in 0..3 {
        sequences.windows(8).for_each(|runs| drop(gpu.run_all(runs).unwrap()));
        gpu.tick_waiting().unwrap();
    }
    assert_eq!(gpu.stats().recordings, 1);
}

#[test]
fn each_run_that_is_refused_has_an_error_of_its_own() {
    let mut world = world_with(Options::default().without_device());
    let (_, sequences) = appenders(&mut world);
    let ticket = world.gpu().run_all(&sequences).unwrap();
    world.gpu().wait(&ticket).unwrap_err();
    for sequence in sequences {
        assert_eq!(world.get::<Status>(sequence).unwrap().error().unwrap().root_cause().entity(), Some(sequence));
    }
}

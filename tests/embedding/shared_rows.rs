//! Mirrors of several components that share their rows.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::bevy_ecs::prelude::*;
use tickgraph::{Algorithm, EveryTick, Failed, Mirror, Sequence};

use crate::support::{fails_with, glsl, lowered, weakened_world, world};
use crate::{Heard, run_ticks};

#[derive(Component, Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Place(u32);

#[derive(Component, Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Speed(u32);

#[derive(Component)]
struct Marked;

#[test]
fn a_row_is_the_same_entity_in_each_tensor_whatever_comes_and_goes() {
    let mut world = world();
    let advance = glsl(
        "layout(binding = 0) buffer Places { uint places[]; }; layout(binding = 1) buffer Speeds { uint speeds[]; };
         void main() { places[gl_WorkGroupID.x] += speeds[gl_WorkGroupID.x]; }",
    );
    // The two components meet their entities in different orders.
    let late = world.spawn(Speed(2)).id();
    let early = world.spawn((Place(10), Speed(1), Marked)).id();
    let places = world.gpu().mirror::<Place>().unwrap();
    world.entity_mut(late).insert(Place(20));
    let speeds = world.gpu().add_mirror(Mirror::<Speed>::new().with_rows_of::<Place>().to_device()).unwrap();
    let advance = world.spawn(Algorithm::new(advance).bind_all([places, speeds])).id();
    world.spawn((Sequence::new().dispatch(advance), EveryTick));

    let mut rng = ChaCha8Rng::seed_from_u64(15);
    let mut model = BTreeMap::from([(early, (Some(10), Some(1))), (late, (Some(20), Some(2)))]);
    for tick in 0..120 {
        for _ in 0..rng.random_range(0..6) {
            let value = rng.random_range(1..1000);
            let Some((&entity, (place, speed))) = model.iter_mut().choose(&mut rng).filter(|_| value % 5 > 0) else {
                model.insert(world.spawn((Place(value), Speed(value % 7))).id(), (Some(value), Some(value % 7)));
                continue;
            };
            let mut own = world.entity_mut(entity);
            match rng.random_range(0..6) {
                0 => {
                    own.insert(Place(value));
                    *place = Some(value);
                }
                1 => {
                    own.insert(Speed(value));
                    *speed = Some(value);
                }
                2 => {
                    own.remove::<Place>();
                    *place = None;
                }
                3 => {
                    own.remove::<Speed>();
                    *speed = None;
                }
                4 => _ = own.insert(Marked),
                _ => {
                    own.despawn();
                    model.remove(&entity);
                }
            }
        }
        world.gpu().tick_waiting().unwrap();
        for (place, speed) in model.values_mut() {
            *place = place.map(|place| place + speed.unwrap_or(0));
        }
        if tick % 5 > 0 {
            continue;
        }
        let mut gpu = world.gpu();
        gpu.finish().unwrap();
        let entities = gpu.mirrored_entities::<Speed>().to_vec();
        assert_eq!(entities, gpu.mirrored_entities::<Place>());
        let expected: Vec<_> = entities.iter().map(|entity| Speed(model[entity].1.unwrap_or(0))).collect();
        assert_eq!(gpu.read::<Speed>(speeds).unwrap(), expected, "tick {tick}");
        for (&entity, &(place, _)) in &model {
            let by_row = world.gpu().mirrored_row::<Speed>(entity).map(|row| entities[row]);
            assert_eq!((world.get(entity).copied(), by_row), (place.map(Place), place.map(|_| entity)), "tick {tick}");
        }
    }
}

#[test]
fn a_mirror_that_cannot_be_added_says_why_and_leaves_nothing() {
    let mut world = world();
    let shared = || Mirror::<Speed>::new().named("speeds").with_rows_of::<Place>();
    let mut gpu = world.gpu();
    fails_with(gpu.add_mirror(shared()), &["`speeds`", "Place`, which has no mirror"]);
    gpu.mirror::<Place>().unwrap();
    fails_with(gpu.add_mirror(Mirror::<Place>::new()), &["Place` has a mirror already"]);
    fails_with(gpu.add_mirror(shared().with_key(|_: &Marked| 0)), &["`speeds`", "key of its own"]);
    fails_with(gpu.add_mirror(shared().with_field("speed", |_| &0_u32)), &["`speed` does not lie within the 4 bytes"]);
    gpu.add_mirror(shared()).unwrap();
}

#[test]
fn despawning_a_tensor_ends_its_mirror_and_those_that_take_their_rows_from_it() {
    let mut world = world();
    let failed = Heard::new(&mut world, |event: &Failed| event.entity);
    let shared = || Mirror::<Speed>::new().with_rows_of::<Place>();
    let places = world.gpu().mirror::<Place>().unwrap();
    let speeds = world.gpu().add_mirror(shared()).unwrap();
    world.despawn(speeds);
    world.spawn((Place(1), Speed(2)));
    run_ticks(&mut world, 2);
    assert_eq!((failed.take(), world.gpu().read(places).unwrap()), (vec![speeds], vec![Place(1)]));

    let speeds = world.gpu().add_mirror(shared()).unwrap();
    assert_eq!(world.gpu().read::<Speed>(speeds).unwrap(), [Speed(2)]);
    world.despawn(places);
    run_ticks(&mut world, 2);
    assert_eq!((failed.take(), world.gpu().read::<Speed>(speeds).unwrap()), (vec![speeds, places], vec![]));
}

#[test]
fn when_one_tensor_cannot_grow_all_start_again_from_the_host() {
    #[derive(Component, Clone, Copy, Pod, Zeroable)]
    #[repr(C)]
    struct Large([u32; 1024]);

    let mut world = weakened_world(Default::default(), lowered(|limits| limits.tensor_bytes = 1 << 20));
    let failed = Heard::new(&mut world, |event: &Failed| event.entity);
    let places = world.gpu().add_mirror(Mirror::<Place>::new().to_device()).unwrap();
    let large = world.gpu().add_mirror(Mirror::<Large>::new().with_rows_of::<Place>().to_device()).unwrap();
    let entities: Vec<_> = (0..257).map(|index| world.spawn((Place(index), Large([index; 1024]))).id()).collect();
    run_ticks(&mut world, 1);
    assert!(failed.take().contains(&large) && world.gpu().read::<Place>(places).unwrap().is_empty());

    for &entity in &entities[2..] {
        world.despawn(entity);
    }
    run_ticks(&mut world, 1);
    let last_words: Vec<_> = world.gpu().read::<Large>(large).unwrap().iter().map(|row| row.0[1023]).collect();
    assert_eq!((world.gpu().read(places).unwrap(), last_words), (vec![Place(0), Place(1)], vec![0, 1]));
}

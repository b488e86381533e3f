//! Mirrored components.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::bevy_ecs::prelude::*;
use tickgraph::{Algorithm, EveryTick, GpuWorld, Sequence};

use crate::run_ticks;
use crate::support::{glsl, world};

#[derive(Component, Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Agent {
    pub tag: u32,
    pub age: u32,
}

/// Mirrors agents, and ages each by 1 in every tick.
pub fn age_agents(world: &mut World) -> Entity {
    let age = glsl(
        "struct Agent { uint tag; uint age; }; layout(binding = 0) buffer Agents { Agent agents[]; };
         void main() { agents[gl_WorkGroupID.x].age++; }",
    );
    let rows = world.gpu().unwrap().mirror::<Agent>().unwrap();
    let age = world.spawn(Algorithm::new(age).bind(rows)).id();
    world.spawn((Sequence::new().dispatch(age), EveryTick));
    rows
}

#[test]
fn results_reach_the_right_entities_whatever_happens_while_ticks_are_in_flight() {
    let mut world = world();
    let early = world.spawn(Agent { tag: 0, age: 0 }).id();
    let rows = age_agents(&mut world);
    let (mut rng, mut model) = (ChaCha8Rng::seed_from_u64(6), BTreeMap::from([(early, Agent { tag: 0, age: 0 })]));
    for tick in 0..150 {
        for _ in 0..rng.random_range(0..5) {
            let (someone, fresh) =
                (model.keys().copied().choose(&mut rng), Agent { tag: rng.random(), age: rng.random_range(0..100) });
            match (rng.random_range(if tick / 25 % 2 == 0 { 0..6 } else { 2..8 }), someone) {
                (0..3, _) | (_, None) => _ = model.insert(world.spawn(fresh).id(), fresh),
                (3, Some(entity)) => {
                    (*world.get_mut(entity).unwrap(), *model.get_mut(&entity).unwrap()) = (fresh, fresh)
                }
                (4, Some(entity)) => {
                    _ = model.insert(world.entity_mut(entity).remove::<Agent>().insert(fresh).id(), fresh)
                }
                (5, Some(entity)) => _ = model.remove(&world.entity_mut(entity).remove::<Agent>().id()),
                (_, Some(entity)) => assert!(world.despawn(entity) && model.remove(&entity).is_some()),
            }
        }
        world.gpu().tick_waiting().unwrap();
        model.values_mut().for_each(|agent| agent.age += 1);
        assert!(
            model.iter().all(|(&entity, agent)| world.get::<Agent>(entity).unwrap().tag == agent.tag),
            "tick {tick}"
        );
        if tick % 7 == 0 {
            world.gpu().finish().unwrap();
            assert!(model.iter().all(|(&entity, agent)| world.get(entity) == Some(agent)), "tick {tick}");
            let by_row: Vec<_> = world.gpu().mirrored_entities::<Agent>().iter().map(|entity| model[entity]).collect();
            assert_eq!(world.gpu().read::<Agent>(rows).unwrap(), by_row);
        }
    }
}

#[test]
fn only_changed_rows_go_up_and_the_host_wins_when_both_wrote() {
    let mut world = world();
    age_agents(&mut world);
    let agents: Vec<_> = (0..100).map(|tag| world.spawn(Agent { tag, age: 0 }).id()).collect();
    run_ticks(&mut world, 3);
    world.gpu().tick_waiting().unwrap();
    world.get_mut::<Agent>(agents[40]).unwrap().age = 1000;
    world.gpu().finish().unwrap();
    assert_eq!([39, 40].map(|index| world.get::<Agent>(agents[index]).unwrap().age), [4, 1000]);
    run_ticks(&mut world, 1);
    assert_eq!([39, 40].map(|index| world.get::<Agent>(agents[index]).unwrap().age), [5, 1001]);
    assert_eq!(world.gpu().stats().bytes_uploaded, 800 + 8);
}
